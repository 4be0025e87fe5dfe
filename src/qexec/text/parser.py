"""The cheapest pregroup reduction of words that may each have several types.

Every choice of types is a path through one lattice of atoms. A table holds the cost of cancelling
all atoms between any two of its points, so time is cubic in the atoms however many parses exist.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from qexec.support.caching import recalled
from qexec.support.limits import check_limit
from qexec.text.diagram import Shape, pregroup_shape
from qexec.text.types import Atom, Type

MAX_ATOMS = 2_000

Choices: TypeAlias = tuple[tuple[Type, int], ...]
"""The types that one word may have, each with its cost."""


class _Edge(NamedTuple):
    start: int
    end: int
    atom: Atom
    cost: int
    word: int
    type: Type


@recalled(mebibytes=32)
def parse(words: tuple[Choices, ...], targets: tuple[Atom, ...]) -> Shape | None:
    """The shape that reduces to the earliest of `targets` that can be reached, if any can."""
    atoms = sum(len(type_) for choices in words for type_, _ in choices)
    check_limit(atoms, MAX_ATOMS, "wires among the possible types of one sentence's words")
    chart = _Chart(list(_lattice(words)))
    for target in targets:
        if (output := chart.cheapest_output(target)) is not None:
            cups = chart.cups(0, output.start) + chart.cups(output.end, chart.last)
            return _shape(output, cups)
    return None


def _lattice(words: tuple[Choices, ...]) -> Iterator[_Edge]:
    """Points are numbered from left to right, and a word's types share their first and last."""
    first = 0
    for word, choices in enumerate(words):
        inner = first + 1
        last = inner + sum(len(type_) - 1 for type_, _ in choices)
        for type_, cost in choices:
            points = [first, *range(inner, inner + len(type_) - 1), last]
            inner += len(type_) - 1
            for at, atom in enumerate(type_):
                yield _Edge(points[at], points[at + 1], atom, 0 if at else cost, word, type_)
        first = last


class _Chart:
    def __init__(self, edges: list[_Edge]) -> None:
        self.last = max(edge.end for edge in edges)
        self._by_atom: dict[Atom, list[_Edge]] = defaultdict(list)
        self._by_start: dict[int, list[_Edge]] = defaultdict(list)
        for edge in edges:
            self._by_atom[edge.atom].append(edge)
            self._by_start[edge.start].append(edge)
        self._cost = np.full((self.last + 1, self.last + 1), np.inf, np.float32)
        np.fill_diagonal(self._cost, 0)
        for start in reversed(range(self.last)):
            for _, right, cost in self._first_cups(start):
                np.minimum(self._cost[start], cost + self._cost[right.end], out=self._cost[start])

    def _first_cups(self, start: int) -> Iterator[tuple[_Edge, _Edge, float]]:
        """Each cup that can open at a point, with the cost of itself and all that it encloses."""
        for left in self._by_start[start]:
            inside = self._cost[left.end].tolist()
            for right in self._by_atom[left.atom.adjoint(1)]:
                if inside[right.start] < np.inf:
                    yield left, right, left.cost + inside[right.start] + right.cost

    def cheapest_output(self, target: Atom) -> _Edge | None:
        def total(edge: _Edge) -> float:
            return float(self._cost[0, edge.start] + edge.cost + self._cost[edge.end, self.last])

        best = min(self._by_atom[target], key=total, default=None)
        return best if best is not None and total(best) < np.inf else None

    def cups(self, start: int, end: int) -> list[tuple[_Edge, _Edge]]:
        """The cups of the cheapest way to cancel a span. Among equals, the shortest come first."""
        found, spans = [], [(start, end)]
        while spans:
            start, end = spans.pop()
            if start != end:
                left, right, _ = min(
                    self._first_cups(start), key=lambda cup: cup[2] + self._cost[cup[1].end, end]
                )
                found.append((left, right))
                spans += [(left.end, right.start), (right.end, end)]
        return found


def _shape(output: _Edge, cups: list[tuple[_Edge, _Edge]]) -> Shape:
    path = sorted([output, *(edge for cup in cups for edge in cup)])
    wire = {edge.start: at for at, edge in enumerate(path)}
    types = list({edge.word: edge.type for edge in path}.values())
    return pregroup_shape(types, [(wire[left.start], wire[right.start]) for left, right in cups])
