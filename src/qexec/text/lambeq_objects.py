"""Taking in the diagrams that users build with lambeq."""

import sys
from typing import Any

from qexec.errors import InputError
from qexec.support.imports import import_in_turn
from qexec.text.diagram import Box, Diagram
from qexec.text.types import Atom, Type


def lambeq_module(name: str) -> Any:
    """A module of `lambeq.backend`, which another thread may be halfway through loading."""
    return import_in_turn(f"lambeq.backend.{name}")


def _is_from(name: str, item: Any) -> bool:
    """Whoever holds one of lambeq's objects has imported lambeq already."""
    if sys.modules.get(f"lambeq.backend.{name}") is None:
        return False
    module = lambeq_module(name)
    return isinstance(item, module.Diagram | module.Box)


def is_circuit(item: Any) -> bool:
    """Whether it is a lambeq circuit."""
    return _is_from("quantum", item)


def read_diagram(item: Any) -> Diagram:
    """A lambeq diagram as plain tuples."""
    if not _is_from("grammar", item) or _is_from("tensor", item):
        raise InputError(_why_no_diagram(item))
    diagram = item.to_diagram()
    if diagram.dom or diagram.has_frames:
        raise InputError("The diagram has input wires or frames. Use one that has neither.")
    boxes = tuple(_box(layer.box, len(layer.left)) for layer in diagram.layers)
    words = (
        theirs.box if box.daggered else theirs
        for box, theirs in zip(boxes, diagram.boxes, strict=True)
        if box.role == "word"
    )
    return Diagram(boxes, tuple(str(word.name) for word in words))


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
    grammar = lambeq_module("grammar")
    dom, cod = _type(box.dom), _type(box.cod)
    if isinstance(box, grammar.Cup | grammar.Cap | grammar.Swap | grammar.Spider):
        role: Any = box.name.lower()
        return Box(role, offset, dom, cod)
    return Box("word", offset, dom, cod, box.z, isinstance(box, grammar.Daggered))


def lambeq_type(type_: Type) -> Any:
    """A type as lambeq's `Ty`."""
    grammar = lambeq_module("grammar")
    return grammar.Ty().tensor([grammar.Ty(atom.name, z=atom.z) for atom in type_])


def lambeq_word(name: str, box: Box) -> Any:
    """One word as a lambeq diagram, for an ansatz to turn into a circuit."""
    grammar = lambeq_module("grammar")
    dom, cod = lambeq_type(box.dom), lambeq_type(box.cod)
    if box.daggered:
        return grammar.Box(name, cod, dom, box.z).dagger().to_diagram()
    return grammar.Box(name, dom, cod, box.z).to_diagram()
