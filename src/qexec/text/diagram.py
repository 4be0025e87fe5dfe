"""String diagrams as plain tuples, which need no lambeq and compare by shape."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Literal, NamedTuple, TypeAlias

from qexec.support.caching import recalled
from qexec.text.types import Type

# Generous. Measuring a shape for a cache would take longer than making it.
BYTES_PER_BOX = 400


class Box(NamedTuple):
    role: Literal["word", "cup", "cap", "swap", "spider"]
    """A word is any box that has weights."""
    offset: int
    """The number of wires that pass on its left."""
    dom: Type
    cod: Type
    z: int = 0
    """How often a word has been rotated."""
    daggered: bool = False


Shape: TypeAlias = tuple[Box, ...]


class Diagram(NamedTuple):
    shape: Shape
    words: tuple[str, ...]
    """The name of each word of the shape, in order."""


class Node(NamedTuple):
    """A box, with the numbers of its wires."""

    box: Box
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    word: int
    """Its position among the diagram's words, if it is one."""


class Wiring(NamedTuple):
    nodes: tuple[Node, ...]
    """Without the swaps, which only reorder wires."""
    outputs: tuple[int, ...]
    output_type: Type


def _n_bytes(found: Wiring) -> int:
    """An estimate, since walking every object costs more than wiring them. Names are the user's."""
    names = {atom.name for node in found.nodes for atom in node.box.cod}
    return 2 * BYTES_PER_BOX * (len(found.nodes) + 1) + sum(map(len, names))


@recalled(32, size=_n_bytes)
def wiring(shape: Shape) -> Wiring:
    """Which wires each box of a shape joins, and which stay open."""
    fresh, words = count(), count()
    wires: list[int] = []
    atoms: Type = ()
    nodes = []
    for box in shape:
        span = slice(box.offset, box.offset + len(box.dom))
        atoms = atoms[: span.start] + box.cod + atoms[span.stop :]
        if box.role == "swap":
            wires[span] = wires[span][::-1]
            continue
        outputs = tuple(next(fresh) for _ in box.cod)
        word = next(words) if box.role == "word" else -1
        nodes.append(Node(box, tuple(wires[span]), outputs, word))
        wires[span] = outputs
    return Wiring(tuple(nodes), tuple(wires), atoms)


def upright(node: Node) -> Node:
    """A word as it was before any rotation or dagger. That is the form which owns the weights."""
    box = node.box
    if box.role == "word" and not (box.z or box.daggered):
        return node
    sides = [(box.dom, node.inputs), (box.cod, node.outputs)][:: -1 if box.daggered else 1]
    order = -1 if box.z % 2 else 1
    dom, cod = (tuple(atom.adjoint(-box.z) for atom in atoms[::order]) for atoms, _ in sides)
    inputs, outputs = (wires[::order] for _, wires in sides)
    return Node(Box("word", box.offset, dom, cod), inputs, outputs, node.word)


def pregroup_shape(types: Sequence[Type], cups: Iterable[tuple[int, int]]) -> Shape:
    """Words side by side, and cups between their wires. Cups that cross get swaps."""
    boxes, atoms = [], [atom for type_ in types for atom in type_]
    offset = 0
    for type_ in types:
        boxes.append(Box("word", offset, (), type_))
        offset += len(type_)
    open_wires = list(range(len(atoms)))
    for left, right in sorted(cups, key=lambda cup: (cup[1], -cup[0])):
        start, end = open_wires.index(left), open_wires.index(right)
        for at in range(start, end - 1):
            pair = atoms[left], atoms[open_wires[at + 1]]
            boxes.append(Box("swap", at, pair, pair[::-1]))
        boxes.append(Box("cup", end - 1, (atoms[left], atoms[right]), ()))
        del open_wires[end], open_wires[start]
    return tuple(boxes)
