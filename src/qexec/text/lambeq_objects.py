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


def lambeq_box(name: str, box: Box) -> Any:
    """One box as lambeq's. Only a word uses the `name`."""
    grammar = lambeq_module("grammar")
    dom, cod = lambeq_type(box.dom), lambeq_type(box.cod)
    match box.role:
        case "cup":
            return grammar.Cup(dom[0], dom[1], box.dom[0].z > box.dom[1].z)
        case "cap":
            return grammar.Cap(cod[0], cod[1], box.cod[0].z < box.cod[1].z)
        case "swap":
            return grammar.Swap(dom[0], dom[1])
        case "spider":
            return grammar.Spider((dom @ cod)[0], len(dom), len(cod))
    if box.daggered:
        return grammar.Box(name, cod, dom, box.z).dagger()
    return grammar.Box(name, dom, cod, box.z) if box.dom else grammar.Word(name, cod, z=box.z)


def lambeq_diagram(diagram: Diagram) -> Any:
    """The reverse of `read_diagram`."""
    grammar, words = lambeq_module("grammar"), iter(diagram.words)
    wires, layers = grammar.Ty(), []
    for box in diagram.shape:
        theirs = lambeq_box(next(words) if box.role == "word" else "", box)
        left, right = wires[: box.offset], wires[box.offset + len(box.dom) :]
        layers.append(grammar.Layer(left, theirs, right))
        wires = left @ theirs.cod @ right
    return grammar.Diagram(grammar.Ty(), wires, layers)


def lambeq_word(name: str, box: Box) -> Any:
    """One word as a lambeq diagram, for an ansatz to turn into a circuit."""
    return lambeq_box(name, box).to_diagram()


def is_like(given: Any, own: Any) -> bool:
    """Whether an object is one of lambeq's `own`, or a copy such as scikit-learn makes."""
    return type(given) is type(own) and vars(given) == vars(own)
