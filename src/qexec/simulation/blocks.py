"""Grouping a large register's steps, so that many run on each block while it is in the cache."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from qexec.simulation.instructions import BLOCK_BITS
from qexec.simulation.steps import Turns

# The lowest bits always lie within a block, so that it is read in runs of whole cache lines.
_RUN_BITS = 2
# The bound keeps grouping linear in the depth.
_MOST_PASSED_OVER = 48


class Group(NamedTuple):
    steps: list[Turns]
    basis: dict[int, int]
    """Spans a block's vector indices. Each mask is under its highest bit, which no other has."""


def grouped(steps: list[Turns], vector_bits: int, lane_bits: int) -> Iterator[Group]:
    waiting = deque(steps)
    while waiting:
        group, passed = Group([], {bit: 1 << bit for bit in range(_RUN_BITS)}), list[Turns]()
        while waiting and len(passed) < _MOST_PASSED_OVER:
            step = waiting.popleft()
            fits = all(map(step.commutes_with, passed)) and _extend(
                group.basis, step.flips >> lane_bits
            )
            (group.steps if fits else passed).append(step)
        waiting.extendleft(reversed(passed))
        for bit in range(vector_bits):
            _extend(group.basis, 1 << bit)
        yield group


def _extend(basis: dict[int, int], mask: int) -> bool:
    """Make the basis span `mask`, if there is room."""
    for bit, known in basis.items():
        mask ^= known * (mask >> bit & 1)
    if mask and len(basis) < BLOCK_BITS:
        top = mask.bit_length() - 1
        basis.update({bit: known ^ mask for bit, known in basis.items() if known >> top & 1})
        basis[top], mask = mask, 0
    return not mask
