"""Taking in the diagrams that users build with lambeq."""

import sys
from typing import Any

from qexec.errors import InputError
from qexec.support.imports import import_in_turn
from qexec.text.diagram import Box, Diagram
from qexec.text.types import Atom, Type


def _is_from(module_name: str, item: Any) -> bool:
    """Whoever holds one of lambeq's objects has imported lambeq already."""
    if sys.modules.get(name := f"lambeq.backend.{module_name}") is None:
        return False
    module = import_in_turn(name)  # Another thread may be halfway through loading it.
    return isinstance(item, module.Diagram | module.Box)


def is_circuit(item: Any) -> bool:
    return _is_from("quantum", item)


def read_diagram(item: Any) -> Diagram:
    if not _is_from("grammar", item) or _is_from("tensor", item):
        raise InputError(_why_no_diagram(item))
    diagram = item.to_diagram()
    if diagram.dom or diagram.has_frames:
        raise InputError("The diagram has input wires or frames. Use one that has neither.")
    boxes = tuple(_box(layer.box, len(layer.left)) for layer in diagram.layers)
    pairs = zip(boxes, diagram.boxes, strict=True)
    return Diagram(boxes, tuple(_name(theirs) for box, theirs in pairs if box.role == "word"))


def _why_no_diagram(item: Any) -> str:
    if is_circuit(item):
        return "This is a lambeq circuit. Give circuits in every row, and not to a spider model."
    if _is_from("tensor", item):
        return "This is a tensor network. Give the diagram that it was made from, and ansatz=."
    kind = "None" if item is None else f"{type(item).__module__}.{type(item).__name__}"
    return f"Expected a sentence, a lambeq diagram or a lambeq circuit, not {kind}."


def _type(ty: Any) -> Type:
    return tuple(Atom(atom.name, atom.z) for atom in ty)


def _box(box: Any, offset: int) -> Box:
    from lambeq.backend import grammar

    dom, cod = _type(box.dom), _type(box.cod)
    if isinstance(box, grammar.Cup | grammar.Cap | grammar.Swap | grammar.Spider):
        role: Any = box.name.lower()
        return Box(role, offset, dom, cod)
    return Box("word", offset, dom, cod, box.z, isinstance(box, grammar.Daggered))


def _name(box: Any) -> str:
    from lambeq.backend import grammar

    return str(box.box.name if isinstance(box, grammar.Daggered) else box.name)


def lambeq_type(type_: Type) -> Any:
    from lambeq.backend import grammar

    return grammar.Ty().tensor([grammar.Ty(atom.name, z=atom.z) for atom in type_])


def lambeq_word(name: str, box: Box) -> Any:
    from lambeq.backend import grammar

    dom, cod = lambeq_type(box.dom), lambeq_type(box.cod)
    if box.daggered:
        return grammar.Box(name, cod, dom, box.z).dagger().to_diagram()
    return grammar.Box(name, dom, cod, box.z).to_diagram()
