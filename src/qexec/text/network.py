"""A sentence under lambeq's `SpiderAnsatz`, and the order in which to contract it.

The ansatz splits a word into a chain of matrices over its wires. Cups and spiders make wires share
an index. Summing out indices one at a time then needs only matrix and entrywise products, so every
shape is a list of such steps, and one compiled loop runs them all.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from qexec.errors import InputError
from qexec.text.diagram import Node, Shape, upright, wiring
from qexec.text.symbol_names import kind_of
from qexec.text.types import Atom
from qexec.text.vocabulary import MISSING, Part, WeightLayout

# Steps read registers: these two constants, then the earlier steps' results, and, counting
# backwards from the end, the words' matrices. A vector is held as a diagonal matrix.
ONES, IDENTITY = 0, 1
N_CONSTANTS = 2


class Factor(NamedTuple):
    """A vector or a matrix of one word."""

    word: int
    kind: str
    atoms: tuple[Atom, ...]
    indices: tuple[int, ...]


class Step(NamedTuple):
    left: int
    left_transposed: bool
    right: int
    right_transposed: bool
    entrywise: bool


class Network(NamedTuple):
    factors: tuple[Factor, ...]
    output: int
    """The index that is left open."""
    steps: tuple[Step, ...]
    """The diagonal of the last result is the sentence's vector."""
    layout: WeightLayout
    """The entries of each factor in turn, padded to a square."""


def network(shape: Shape, dimension: Callable[[Atom], int], side: int) -> Network:
    """A shape's tensors, padded to `side` by `side`, and the steps that contract them."""
    nodes, outputs, _ = wiring(shape)
    if len(outputs) != 1:
        raise InputError(f"The spider ansatz reads one output wire, and this has {len(outputs)}.")
    index = _shared_indices(nodes)
    factors = tuple(f for node in nodes if node.box.role == "word" for f in _factors(node, index))
    if set(index.values()) != {at for factor in factors for at in factor.indices}:
        raise InputError("A wire of the diagram touches no word. Remove it.")
    sizes = [[dimension(atom) for atom in factor.atoms] for factor in factors]
    parts = tuple(Part(f.word, f.kind, prod(size)) for f, size in zip(factors, sizes, strict=True))
    slots = tuple(slot for at, size in enumerate(sizes) for slot in _padded(at, size, side))
    output = index[outputs[0]]
    return Network(
        factors, output, _Contraction(factors).contract(output), WeightLayout(parts, slots)
    )


def _shared_indices(nodes: tuple[Node, ...]) -> dict[int, int]:
    index = {wire: wire for node in nodes for wire in node.outputs}
    for node in nodes:
        if node.box.role != "word":
            joined = {index[wire] for wire in node.inputs + node.outputs}
            index = {wire: min(joined) if at in joined else at for wire, at in index.items()}
    return index


def _factors(node: Node, index: dict[int, int]) -> Iterator[Factor]:
    box, inputs, outputs, word = upright(node)
    if len(inputs + outputs) in (1, 2):
        indices = tuple(index[wire] for wire in inputs + outputs)
        yield Factor(word, f"0_{kind_of(box.dom, box.cod)}", box.dom + box.cod, indices)
        return
    # lambeq first bends a large box's inputs round to its left.
    atoms = tuple(atom.adjoint(1) for atom in reversed(box.dom)) + box.cod
    legs = [index[wire] for wire in inputs[::-1] + outputs]
    for at, (pair, indices) in enumerate(zip(pairwise(atoms), pairwise(legs), strict=True)):
        yield Factor(word, f"{at}_{kind_of((), pair)}", pair, indices)


def _padded(part: int, size: list[int], side: int) -> Iterator[tuple[int, int]]:
    for row, column in product(range(side), repeat=2):
        if len(size) == 1:
            yield (part, row) if row == column < size[0] else (MISSING, MISSING)
        elif row < size[0] and column < size[1]:
            yield part, row * size[1] + column
        else:
            yield MISSING, MISSING


_Operand = tuple[int, bool]
"""A register, and whether it is read transposed."""


class _Contraction:
    def __init__(self, factors: tuple[Factor, ...]) -> None:
        self._steps: list[Step] = []
        self._vectors: dict[int, _Operand] = {}
        self._edges: dict[int, dict[int, _Operand]] = {at: {} for f in factors for at in f.indices}
        for at, factor in enumerate(factors):
            matrix = -1 - at, False
            first, last = factor.indices[0], factor.indices[-1]
            if first != last:
                self._connect(first, last, matrix)
            else:
                self._weigh(first, matrix if len(factor.indices) == 1 else self._diagonal(matrix))

    def contract(self, output: int) -> tuple[Step, ...]:
        scalar: _Operand = ONES, False
        while others := [index for index in self._edges if index != output]:
            index = min(others, key=lambda other: len(self._edges[other]))
            if self._edges[index]:
                self._sum_out(index)
            else:
                del self._edges[index]
                total = self._step(self._step((ONES, False), self._vectors[index]), (ONES, False))
                scalar = self._step(scalar, total, entrywise=True)
        self._step(self._vectors[output], scalar, entrywise=True)
        return tuple(self._steps)

    def _sum_out(self, index: int) -> None:
        neighbours = self._edges.pop(index)
        if len(neighbours) > 2:
            raise InputError("Its wires are too tangled for the spider ansatz. Use a circuit one.")
        first, *rest = neighbours
        matrix = self._edges[first].pop(index)
        if index in self._vectors:
            matrix = self._step(matrix, self._vectors[index])
        if rest:
            del self._edges[rest[0]][index]
            self._connect(first, rest[0], self._step(matrix, neighbours[rest[0]]))
        else:
            self._weigh(first, self._diagonal(self._step(matrix, (ONES, False))))

    def _connect(self, first: int, second: int, matrix: _Operand) -> None:
        if second in self._edges[first]:
            matrix = self._step(matrix, self._edges[first][second], entrywise=True)
        self._edges[first][second] = matrix
        self._edges[second][first] = matrix[0], not matrix[1]

    def _weigh(self, index: int, vector: _Operand) -> None:
        if index in self._vectors:
            vector = self._step(vector, self._vectors[index], entrywise=True)
        self._vectors[index] = vector

    def _diagonal(self, matrix: _Operand) -> _Operand:
        return self._step(matrix, (IDENTITY, False), entrywise=True)

    def _step(self, left: _Operand, right: _Operand, entrywise: bool = False) -> _Operand:
        self._steps.append(Step(*left, *right, entrywise))
        return N_CONSTANTS + len(self._steps) - 1, False
