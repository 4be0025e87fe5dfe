"""The circuits of the sequence and tree readers, for one sentence or a pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from qexec.circuits.reuse import reusing_qubits
from qexec.circuits.template import Gate, Template
from qexec.support.arrays import Floats, Ints
from qexec.text.fragment import Fragment
from qexec.text.word_boxes import sim4

SHARED = -1
"""In place of a word's position, for an angle that all sentences share."""
# Enough to give each class its own direction among those in which words can turn the state.
_SHARED_LAYERS = 4

Outline: TypeAlias = int | tuple[int, ...]
"""All that a sentence's circuit depends on: its number of words, or the head of each."""
_Tree: TypeAlias = "int | tuple[_Tree, _Tree, str]"
"""A word's position; or the branch that goes on, the one that it takes in, and their box."""


class WordCircuit(NamedTuple):
    """A template, and for each of its slots where the angle comes from."""

    template: Template
    words: Ints
    """A position among the row's words, or `SHARED`."""
    symbols: Ints
    """A position among that word's angles, or among the shared ones."""
    scales: Floats


@dataclass(frozen=True)
class Design:
    """How words become a circuit."""

    word: Fragment
    n_readout: int
    merge: Fragment | None = None
    """On two wires. Without it, words follow one another on one wire."""
    discard: bool = True
    pairs: bool = False

    @cached_property
    def shared(self) -> dict[str, Fragment]:
        """The boxes that are no word, in the order of their weights."""
        width = self.word.n_qubits
        boxes = dict.fromkeys(("START", "END"), sim4(width, _SHARED_LAYERS))
        if self.merge:
            boxes |= dict.fromkeys(("MERGE", "MERGE-LEFT"), self.merge)
        if self.pairs:
            boxes |= dict.fromkeys(("ALIGN", "COMPARE"), sim4(2 * width, 2))
        return boxes

    @cached_property
    def starts(self) -> dict[str, int]:
        """Of each shared box's angles."""
        sizes = (box.n_weights for box in self.shared.values())
        return dict(zip(self.shared, accumulate(sizes, initial=0), strict=False))

    @cached_property
    def n_shared(self) -> int:
        return sum(box.n_weights for box in self.shared.values())

    def box_of(self, symbol: int) -> str:
        """The name of the box that a shared angle belongs to."""
        return [name for name, start in self.starts.items() if start <= symbol][-1]

    def circuit(self, outlines: Sequence[Outline]) -> WordCircuit:
        """For a row with a sentence of each outline."""
        builder = _Builder(self)
        firsts = accumulate(map(n_words, outlines), initial=0)
        one, *others = map(builder.sentence, outlines, firsts)
        for other in others:
            builder.compare(one, other)
        return builder.finish(one)


def n_words(outline: Outline) -> int:
    return outline if isinstance(outline, int) else len(outline)


def _balanced(start: int, stop: int) -> _Tree:
    if stop - start == 1:
        return start
    middle = (start + stop + 1) // 2
    return _balanced(start, middle), _balanced(middle, stop), "MERGE"


def _along(heads: tuple[int, ...], word: int, first: int) -> _Tree:
    """A head takes in its dependents on the right, and then those on the left, nearest first."""
    tree: _Tree = first + word
    for other in (*range(word + 1, len(heads)), *reversed(range(word))):
        if heads[other] == word:
            tree = tree, _along(heads, other, first), "MERGE" if other > word else "MERGE-LEFT"
    return tree


def _wires_needed(tree: _Tree) -> int:
    if isinstance(tree, int):
        return 1
    one, other = _wires_needed(tree[0]), _wires_needed(tree[1])
    return max(one, other) + (one == other)


class _Builder:
    def __init__(self, design: Design) -> None:
        self._design, self._n_qubits = design, 0
        self._gates: list[Gate] = []
        self._slots: list[tuple[int, int, float]] = []
        self._spare: list[int] = []

    def sentence(self, outline: Outline, first: int) -> list[int]:
        """Add a sentence whose words are numbered from `first`, and give its wire."""
        if not isinstance(outline, int):
            root = next(word for word, head in enumerate(outline) if word == head)
            return self._onto_equator(self._branch(_along(outline, root, first)))
        if self._design.merge and outline:
            return self._onto_equator(self._branch(_balanced(first, first + outline)))
        wire = self._onto_equator(self._wire())
        for word in range(first, first + outline):
            self._place(self._design.word, wire, word)
        return wire

    def compare(self, one: list[int], other: list[int]) -> None:
        """Untrained, this leaves on the first wire where the two differ."""
        self._place_shared("ALIGN", one + other)
        self._gates += [Gate("CX", pair) for pair in zip(other, one, strict=True)]
        self._place_shared("COMPARE", one + other)

    def finish(self, wire: list[int]) -> WordCircuit:
        self._place_shared("END", wire)
        selected = () if self._design.discard else tuple((q, 0) for q in sorted(self._spare))
        readout = wire[: self._design.n_readout]
        template = reusing_qubits(self._gates, readout, selected)
        words, symbols, scales = np.array(self._slots).T
        return WordCircuit(template, words.astype(int), symbols.astype(int), scales)

    def _branch(self, tree: _Tree) -> list[int]:
        """The branch that needs more wires goes first, so that n words need about log2(n)."""
        if isinstance(tree, int):
            self._place(self._design.word, wire := self._wire(), tree)
            return wire
        order = -1 if _wires_needed(tree[1]) > _wires_needed(tree[0]) else 1
        kept, spare = [self._branch(branch) for branch in tree[:2][::order]][::order]
        self._place_shared(tree[2], kept + spare)
        for one, other in zip(kept, spare, strict=True):
            self._gates += _beam_splitter(one, other)
        self._spare += spare
        return kept

    def _wire(self) -> list[int]:
        first, self._n_qubits = self._n_qubits, self._n_qubits + self._design.word.n_qubits
        return list(range(first, self._n_qubits))

    def _onto_equator(self, wire: list[int]) -> list[int]:
        """There the outcomes are equally likely, and most sensitive to a small turn."""
        turns = [("Rx", 0.5)]
        if any(gate.name == "Ry" for gate in self._design.word.gates):  # Or it would do nothing.
            turns.insert(not self._design.merge, ("Rz", 0.25))
        self._gates += [Gate(name, (qubit,), (angle,)) for name, angle in turns for qubit in wire]
        self._place_shared("START", wire)
        return wire

    def _place_shared(self, name: str, qubits: list[int]) -> None:
        self._place(self._design.shared[name], qubits, SHARED, self._design.starts[name])

    def _place(self, box: Fragment, qubits: list[int], word: int, start: int = 0) -> None:
        self._gates += [
            Gate(gate.name, tuple(qubits[qubit] for qubit in gate.qubits), gate.angles)
            for gate in box.gates
        ]
        self._slots += [(word, start + symbol, scale) for symbol, scale in box.slots]


def _beam_splitter(kept: int, spare: int) -> list[Gate]:
    """50:50. It leaves 00 alone, so small turns from there add up on the kept qubit."""
    turns = [Gate("Ry", (qubit,), (0.25,)) for qubit in (kept, spare)]
    link = Gate("CX", (kept, spare))
    return [Gate("Ry", (kept,), (0.5,)), link, *turns, link, Gate("Ry", (kept,), (-0.5,))]
