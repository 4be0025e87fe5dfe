"""Writing a plan's instructions, and giving each value memory for as long as it is needed.

Noise cannot be undone, so a gradient needs the states that it passed through. Where those are
many, it keeps a few, and works out the others again, one stretch at a time.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from operator import xor
from typing import Any, NamedTuple

import numpy as np

from qexec.circuits.memo import memoised
from qexec.simulation.density.instructions import (
    AFFINE,
    BACK,
    BLOCK,
    CHAIN,
    JOIN,
    ONE,
    READ,
    SCALE,
    SEED,
    WIDTH,
)
from qexec.simulation.density.planning import Node, Pass, Plan
from qexec.support.arrays import Floats, Ints

# States of this many vectors in all stay in the cache, so storing them is quickest.
_STORED_VECTORS = 1 << 19
_NEGLIGIBLE = 1e-15


class Program(NamedTuple):
    code: Ints
    weights: Floats
    n_instructions: int
    vectors: int
    """Its memory."""
    cost: int
    """The vectors that it writes."""


@dataclass(eq=False)
class _Value:
    size: int
    address: int = -1


class _Table(NamedTuple):
    """A position among the integers that follow the instructions."""

    at: int


@memoised
def program_of(plan: Plan, gradient: bool, float64: bool) -> Program:
    writer, every = _Writer(plan), range(len(plan.nodes))
    writer.forward(every)
    writer.read(gradient)
    for stretch in reversed(_stretches(plan)) if gradient else ():
        writer.forward(stretch if stretch.stop < every.stop else ())
        writer.backward(at for at in reversed(stretch) if plan.nodes[at].varies)
    return writer.finished(np.float64 if float64 else np.float32)


def _stretches(plan: Plan) -> list[range]:
    """About as many as each has states, which takes the least memory. The last is full."""
    most = max(_STORED_VECTORS, math.isqrt(plan.peak * sum(node.size for node in plan.nodes)))
    edges, held = [len(plan.nodes)], 0
    for at in range(len(plan.nodes) - 1, 0, -1):
        if (held := held + plan.nodes[at].size) > most:
            edges.append(at)
            held = 0
    return [range(*ends) for ends in pairwise([0, *reversed(edges)])]


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._instructions = plan, list[tuple[Any, ...]]()
        self._integers, self._weights = _Pool(np.int64), _Pool(np.float64)
        self._values: dict[int, Any] = {-1: ONE}
        self._slopes: dict[int, Any] = defaultdict(lambda: ONE)
        scales = [at for at, node in enumerate(plan.nodes) if node.kind == SCALE]
        self._factors = {at: address for address, at in enumerate(scales, ONE + 1)}
        tiles = (node.detail.bits for node in plan.nodes if node.kind == BLOCK)
        self._scratch, self._tile = ONE + 1 + len(scales), 1 << max(map(len, tiles))

    def forward(self, nodes: Iterable[int]) -> None:
        for at in nodes:
            node = self._plan.nodes[at]
            self._values[at] = _Value(node.size)
            self._instructions.append((node.kind, self._values[at], *self._arguments(at, False)))

    def read(self, gradient: bool) -> None:
        last = len(self._plan.nodes) - 1
        # From one outcome's address to the next one's, by the lowest bit that the count sets.
        moves = self._table([*accumulate((1 << bit for bit in self._plan.read), xor), 0])
        self._instructions.append((READ, self._values[last], moves, len(self._factors)))
        if gradient:
            self._slopes[last] = _Value(self._plan.nodes[last].size)
            self._instructions.append((SEED, self._slopes[last], moves))

    def backward(self, nodes: Iterable[int]) -> None:
        for at in nodes:
            node = self._plan.nodes[at]
            for source in node.inputs:
                if (before := self._plan.nodes[source]).kind != CHAIN or before.varies:
                    self._slopes[source] = _Value(AFFINE if before.kind == CHAIN else before.size)
            arguments = *self._arguments(at, True), *(self._slopes[each] for each in node.inputs)
            own = [self._values[at]] if node.kind == CHAIN else []
            self._instructions.append((node.kind + BACK, self._slopes[at], *arguments, *own))

    def _arguments(self, at: int, back: bool) -> tuple[Any, ...]:
        """Going back, a state that is not needed is not named, so that its memory is free."""
        node, nodes = self._plan.nodes[at], self._plan.nodes
        given = [self._values[source] for source in node.inputs]
        if node.kind == CHAIN:
            return self._chain(node)
        if node.kind == JOIN:
            return *given, *(nodes[source].size for source in node.inputs)
        if node.kind == SCALE:
            return ONE if back else given[0], node.size, self._factors[at]
        if back and not any(nodes[chain].varies for chain in node.inputs[1:]):
            given[0] = ONE
        return *(*given, ONE, ONE)[:3], *self._pass(node.detail, back)

    def _chain(self, node: Node) -> tuple[Any, ...]:
        """Its weights are its matrices, column by column, with each turn's factor between."""
        turns, weights = node.detail.turns, np.zeros((len(node.detail.matrices), AFFINE + 1))
        weights[:, :AFFINE] = np.array(node.detail.matrices)[:, 1:].mT.reshape(-1, AFFINE)
        weights[:-1, AFFINE] = [turn.factor for turn in turns]
        return len(turns), self._table([turn.slot for turn in turns]), self._weights.add(weights)

    def _pass(self, step: Pass, back: bool) -> tuple[Any, ...]:
        """Its table has the sizes, the tile's addresses, and the matrix row by row."""
        matrix = step.matrix.T if back else step.matrix
        kept = abs(matrix) > _NEGLIGIBLE
        kept[:, 0] |= ~kept.any(1)  # A row's first entry is what clears it.
        mask = sum(1 << bit for bit in step.bits)
        sizes = step.n_tiles, mask, 1 << step.tile_bits, *step.matrix.shape
        sparse = np.concatenate([kept.sum(1), kept.nonzero()[1] << step.tile_bits])
        tables = map(self._table, (sizes, _addresses(step.bits), sparse))
        return *(*step.strides, 0, 0)[:2], *tables, self._weights.add(matrix[kept])

    def _table(self, integers: Any) -> _Table:
        return _Table(self._integers.add(integers))

    def finished(self, real: type) -> Program:
        top, count = self._allocate(self._scratch + 3 * self._tile), len(self._instructions)
        code = np.zeros((count, WIDTH), np.int64)
        for row, fields in zip(code, self._instructions, strict=True):
            row[: len(fields)] = [
                f.address if type(f) is _Value else f.at + code.size if type(f) is _Table else f
                for f in fields
            ]
        code[:, -1] = self._scratch
        cost = sum(fields[1].size for fields in self._instructions)
        integers = np.concatenate([code.ravel(), *self._integers.parts])
        return Program(integers, np.concatenate(self._weights.parts).astype(real), count, top, cost)

    def _allocate(self, top: int) -> int:
        """Give every value an address from `top` up, and return the first that none has."""
        used = [[f for f in fields if type(f) is _Value] for fields in self._instructions]
        last = {value: at for at, values in enumerate(used) for value in values}
        free: dict[int, list[int]] = defaultdict(list)
        for at, values in enumerate(used):
            for value in (value for value in values if value.address < 0):
                if not free[value.size]:
                    free[value.size].append(top)
                    top += value.size
                value.address = free[value.size].pop()
            for value in (value for value in values if last[value] == at):
                free[value.size].append(value.address)
        return top


class _Pool:
    """Arrays end to end, each distinct one once."""

    def __init__(self, dtype: type) -> None:
        self.parts: list[Any] = []
        self._dtype, self._places, self._length = dtype, dict[bytes, int](), 0

    def add(self, values: Any) -> int:
        flat: Any = np.asarray(values, self._dtype).ravel()
        if (key := flat.tobytes()) not in self._places:
            self._places[key] = self._length
            self.parts.append(flat)
            self._length += len(flat)
        return self._places[key]


@lru_cache(maxsize=256)
def _addresses(bits: tuple[int, ...]) -> Ints:
    """Every number that has no other bits, as counting with these gives them."""
    counted = np.arange(1 << len(bits))[:, None] >> np.arange(len(bits)) & 1
    return np.asarray(counted @ (1 << np.array(bits, np.int64)))
