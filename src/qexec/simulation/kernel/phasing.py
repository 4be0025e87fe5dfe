"""A long run of diagonal gates in one pass. A Walsh transform adds up their signed angles."""

from typing import Any

from qexec.simulation.instructions import PHASE_BITS, SIGNS
from qexec.simulation.kernel.lanes import as_lanes, compiled, cos_sin, inlined, load, parity, store


@compiled
def _walsh_transform(memory: Any, start: int, size: int) -> None:
    gap = 1
    while gap < size:
        for k in range(size >> 1):
            i = start + k + (k & -gap)
            a, b = load(memory, i), load(memory, i + gap)
            store(memory, i, a + b)
            store(memory, i + gap, a - b)
        gap *= 2


@inlined
def _turn(memory: Any, at: int, cos: Any, sin: Any) -> None:
    a, b = load(memory, at), load(memory, at + 1)
    store(memory, at, cos * a + sin * b)
    store(memory, at + 1, cos * b - sin * a)


@compiled
def phase(op: Any, code: Any, memory: Any, scratch: int, part: int) -> None:
    """A gate is the address of its angle, and its signs on vectors and on lanes."""
    state, bar, bits, sums = op[2], op[3], op[4], op[5] * (1 + part)
    size, each = 1 << min(bits, PHASE_BITS), (1 << bits) // op[1]
    for origin in range(part * each, (part + 1) * each, size):
        for k in range(size):
            store(memory, scratch + k, as_lanes(memory, 0.0))
        for gate in range(op[6], op[7], 3):
            sign = load(memory, SIGNS + 2 * code[gate + 2] + parity(origin & code[gate + 1]))
            at = scratch + (code[gate + 1] & size - 1)
            store(memory, at, load(memory, at) + sign * load(memory, code[gate]))
        _walsh_transform(memory, scratch, size)
        for k in range(size):
            (cos, sin), i = cos_sin(load(memory, scratch + k)), 2 * (origin + k)
            if sums:
                slope = load(memory, bar + i) * load(memory, state + i + 1)
                store(
                    memory, scratch + k, slope - load(memory, bar + i + 1) * load(memory, state + i)
                )
                sin = -1.0 * sin
                _turn(memory, bar + i, cos, sin)
            _turn(memory, state + i, cos, sin)
        if sums:
            _walsh_transform(memory, scratch, size)
            for gate in range(op[6], op[7], 3):
                sign = load(memory, SIGNS + 2 * code[gate + 2] + parity(origin & code[gate + 1]))
                at, slope = code[gate] + sums, load(memory, scratch + (code[gate + 1] & size - 1))
                store(memory, at, load(memory, at) + sign * slope)
