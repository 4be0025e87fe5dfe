"""A noisy circuit as channels, and fusing those into a few passes over its state.

A qubit has four coefficients, those of I, X, Y and Z. A classical bit has two, the chances of 0
and of 1. In a matrix on several wires, the first is the most significant.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qexec.support.arrays import Floats

ZERO_STATE = np.array([[1.0], [0], [0], [1]])
DISCARD = np.array([[1.0, 0, 0, 0]])
_IDENTITY = np.eye(4)


class Fixed(NamedTuple):
    """A constant channel, which keeps the trace."""

    wires: tuple[int, ...]
    matrix: Floats


class Turn(NamedTuple):
    """A variable Rz on one qubit, by `factor` times the angle in `slot`."""

    wires: tuple[int]
    slot: int
    factor: float = 1.0


class _End(NamedTuple):
    wires: tuple[int]
    matrix: Floats


Step = Fixed | Turn


class Channels(NamedTuple):
    """Wires from `n_qubits` up are bits. All start at 0."""

    n_qubits: int
    steps: Sequence[Step]
    readout: Mapping[int, Floats]
    """In order, each wire's matrix to the chances of reading 0 and 1."""
    postselect: Mapping[int, Floats]
    """Each wire's matrix to the chance of the value that it must have."""

    def size(self, wire: int) -> int:
        return 4 if wire < self.n_qubits else 2


@dataclass
class Chain:
    """What happens to one qubit by itself: constant channels, with a turn between any two."""

    matrices: list[Floats] = field(default_factory=lambda: [_IDENTITY])
    turns: list[Turn] = field(default_factory=list)


@dataclass
class Block:
    """One pass: the chains of some of its wires, and then a constant map."""

    wires: tuple[int, ...]
    chains: dict[int, Chain]
    tensor: Floats
    """An output axis for each wire, and then the input axis."""
    projects: bool = False

    def absorb(self, wires: tuple[int, ...], matrix: Floats) -> None:
        axes, front = [self.wires.index(wire) for wire in wires], range(len(wires))
        moved = np.moveaxis(self.tensor, axes, front)
        sizes = moved.shape[: len(wires)] if len(wires) > 1 else (len(matrix),)
        product = matrix @ moved.reshape(matrix.shape[1], -1)
        self.tensor = np.moveaxis(product.reshape(*sizes, *moved.shape[len(wires) :]), front, axes)


def fused(circuit: Channels) -> list[Block]:
    """A constant step joins the block before it, if that has all its wires and no turn between."""
    blocks: list[Block] = []
    waiting: dict[int, Chain] = defaultdict(Chain)
    latest: dict[int, int] = {}
    for step in _in_narrow_order(_light_cone(circuit)):
        wires = step.wires
        if isinstance(step, Turn):
            waiting[wires[0]].turns.append(step)
            waiting[wires[0]].matrices.append(_IDENTITY)
            continue
        if isinstance(step, Fixed) and len(wires) == 1 and wires[0] < circuit.n_qubits:
            matrices = waiting[wires[0]].matrices
            matrices[-1] = step.matrix @ matrices[-1]
            continue
        chains = {wire: waiting.pop(wire) for wire in wires if wire in waiting}
        at, *others = {latest.get(wire, -1) for wire in wires}
        if at >= 0 and not others and not any(chain.turns for chain in chains.values()):
            for wire, chain in chains.items():
                blocks[at].absorb((wire,), chain.matrices[0])
            blocks[at].absorb(wires, step.matrix)
        else:
            at, sizes = len(blocks), map(circuit.size, wires) if len(wires) > 1 else [-1]
            blocks.append(Block(wires, chains, step.matrix.reshape(*sizes, step.matrix.shape[1])))
            latest |= dict.fromkeys(wires, at)
        blocks[at].projects |= isinstance(step, _End) and wires[0] in circuit.postselect
    return blocks


def _light_cone(circuit: Channels) -> list[Step | _End]:
    """Last first, the steps that can change what is read. Other wires end by being discarded."""
    ends = {**circuit.readout, **circuit.postselect}
    kept: list[Step | _End] = [_End((wire,), matrix) for wire, matrix in ends.items()]
    needed = set(ends)
    for step in reversed(circuit.steps):
        if not needed.isdisjoint(step.wires):
            for wire in sorted(set(step.wires) - needed):
                kept.append(_End((wire,), DISCARD if wire < circuit.n_qubits else np.ones((1, 2))))
            needed.update(step.wires)
            kept.append(step)
    return kept


def _in_narrow_order(last_first: list[Step | _End]) -> Iterator[Step | _End]:
    """One-wire steps as early as possible. Of the others, first those that open no new wire."""
    queues: dict[int, list[int]] = defaultdict(list)
    for at, step in enumerate(last_first):
        for wire in step.wires:
            queues[wire].append(at)
    touched, opened = tuple(queues), set[int]()
    ready: dict[int, tuple[int, ...]] = {}
    while True:
        for queue in map(queues.__getitem__, touched):
            while queue and len(last_first[queue[-1]].wires) == 1:
                yield last_first[queue.pop()]
        for at in (queues[wire][-1] for wire in touched if queues[wire]):
            if all(queues[wire][-1] == at for wire in last_first[at].wires):
                ready[at] = last_first[at].wires
        if not ready:
            return
        at = min(ready, key=lambda at: (len(set(ready[at]) - opened), min(ready[at])))
        yield last_first[at]
        opened.update(touched := ready.pop(at))
        for wire in touched:
            queues[wire].pop()
