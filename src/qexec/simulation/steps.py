"""A register's gates as few steps: one-qubit gates fuse, CX is free, and phases form runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Op

_AXES = {"Rx": 0, "Ry": 1, "Rz": 2}
# One pass over a diagonal run costs about as much as this many steps.
_LEAST_RUN = 4


@dataclass(eq=False)
class Turns:
    """Rotations of one qubit, or of the parity of several. They make one step."""

    bits: tuple[int, ...]
    turns: list[tuple[int, Affine]] = field(default_factory=list)
    """Each one's axis and angle."""
    flips: int = 0
    signs: int = 0

    def commutes_with(self, other: "Turns") -> bool:
        return (
            not ((self.flips & other.signs).bit_count() | (self.signs & other.flips).bit_count())
            & 1
        )


class Stretch(NamedTuple):
    steps: list[Turns]
    diagonal: bool


def stretches_of(ops: list[Op], n_bits: int) -> tuple[list[Stretch], list[int]]:
    """Also gives the index at which each bit of the first state must be put.

    Masks are worked out from the end backwards, so that the last state is in plain order.
    """
    items = list(_fused(ops))
    flips = [1 << bit for bit in range(n_bits)]
    signs, stretches = flips.copy(), list[Stretch]()
    for item, diagonal in reversed(items):
        if isinstance(item, Op):
            control, target = item.qubits
            flips[control] ^= flips[target]
            signs[target] ^= signs[control]
            continue
        item.flips = flips[item.bits[0]]
        for bit in item.bits:
            item.signs ^= signs[bit]
        if not stretches or stretches[-1].diagonal != diagonal:
            stretches.append(Stretch([], diagonal))
        stretches[-1].steps.append(item)
    return [Stretch(steps[::-1], diagonal) for steps, diagonal in reversed(stretches)], flips


def _fused(ops: list[Op]) -> Iterator[tuple[Op | Turns, bool]]:
    unfinished: dict[int, Turns] = {}
    for stage in _stages(ops):
        in_a_run = sum(op.name == "Rz" and len(op.qubits) > 1 for op in stage) >= _LEAST_RUN
        for op in stage:
            alone = len(op.qubits) == 1
            if alone and op.qubits[0] in unfinished:
                unfinished[op.qubits[0]].turns.append((_AXES[op.name], op.angle))
                continue
            for bit in op.qubits:
                unfinished.pop(bit, None)
            if op.name == "CX":
                yield op, False
                continue
            step = Turns(op.qubits, [(_AXES[op.name], op.angle)])
            if alone and not in_a_run:
                unfinished[op.qubits[0]] = step
            yield step, in_a_run


def _stages(ops: list[Op]) -> list[list[Op]]:
    """Each gate goes to the earliest stage that it can. Odd stages are diagonal."""
    if sum(op.name == "Rz" and len(op.qubits) > 1 for op in ops) < _LEAST_RUN:
        return [ops]
    stages: dict[int, list[Op]] = defaultdict(list)
    reached: dict[int, int] = defaultdict(int)
    for op in ops:
        stage = max(reached[bit] for bit in op.qubits)
        stage += stage % 2 != (op.name == "Rz")
        stages[stage].append(op)
        reached.update(dict.fromkeys(op.qubits, stage))
    return [stages[stage] for stage in sorted(stages)]
