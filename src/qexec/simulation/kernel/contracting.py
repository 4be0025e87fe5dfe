"""What changes the size of a register: joining, projecting, tracing out and squaring.

All are one sum of products, `target[t] = sum of first[u] * second[v]`, and so are their adjoints.
"""

import math
from typing import Any

from numba import types
from numba.extending import overload

from qexec.simulation.instructions import LANE_BITS, LANES, LEAST_KEPT, LEAST_PAIR, LOG_SCALE, SCALE
from qexec.simulation.kernel.lanes import (
    OPTIONS,
    as_lanes,
    compiled,
    inlined,
    load,
    lowest_bit,
    store,
)

_SMALLEST_SCALE = 1e-200


def _fetch(memory: Any, register: int, element: int, zero: Any) -> Any:
    """An element as vectors if `zero` is one, and otherwise as numbers of a wide program."""


def _put(memory: Any, register: int, element: int, real: Any, imaginary: Any) -> None:
    """Its inverse."""


@inlined
def place(register: int, element: int) -> int:
    """Of an element's real part, among the numbers of a wide program."""
    return register * LANES + element + (element & -LANES)


@overload(_fetch, jit_options={"forceinline": True, **OPTIONS})
def _choose_fetch(memory, register, element, zero):  # type: ignore[no-untyped-def]
    def numbers(memory, register, element, zero):  # type: ignore[no-untyped-def]
        at = types.uintp(place(register, element))
        return types.float64(memory[at]), types.float64(memory[at + types.uintp(LANES)])

    def vectors(memory, register, element, zero):  # type: ignore[no-untyped-def]
        return load(memory, register + 2 * element), load(memory, register + 2 * element + 1)

    return numbers if isinstance(zero, types.Float) else vectors


@overload(_put, jit_options={"forceinline": True, **OPTIONS})
def _choose_put(memory, register, element, real, imaginary):  # type: ignore[no-untyped-def]
    def numbers(memory, register, element, real, imaginary):  # type: ignore[no-untyped-def]
        at = types.uintp(place(register, element))
        memory[at], memory[at + types.uintp(LANES)] = real, imaginary

    def vectors(memory, register, element, real, imaginary):  # type: ignore[no-untyped-def]
        store(memory, register + 2 * element, real)
        store(memory, register + 2 * element + 1, imaginary)

    return numbers if isinstance(real, types.Float) else vectors


@compiled
def _contract(op: Any, code: Any, memory: Any, part: int, zero: Any) -> None:
    """Counting up flips a run of low bits, and `jumps` has what each run does to the indices."""
    target, first, second, t, u = op[2], op[3], op[4], op[5], op[6]
    summed, each, jumps = (1 << op[7]) - 1, (1 << op[8]) // op[1], code[op[9] :]
    conjugation, factor, begin, v = zero + op[10], zero + op[11], part * each, 0
    for bit in range(op[8]):
        if (begin ^ begin >> 1) >> bit & 1:
            t, u, v = t ^ jumps[3 * bit], u ^ jumps[3 * bit + 1], v ^ jumps[3 * bit + 2]
    real, imaginary = zero, zero
    for count in range(begin, begin + each):
        (a, b), (c, d) = _fetch(memory, first, u, zero), _fetch(memory, second, v, zero)
        d = conjugation * d
        real, imaginary = real + (a * c - b * d), imaginary + (a * d + b * c)
        if count & summed == summed:
            _put(memory, target, t, factor * real, factor * imaginary)
            real, imaginary = zero, zero
        jump = types.uintp(3 * lowest_bit(~count))
        t, u = t ^ jumps[jump], u ^ jumps[jump + types.uintp(1)]
        v ^= jumps[jump + types.uintp(2)]


@compiled
def contract(op: Any, code: Any, memory: Any, part: int) -> None:
    if op[12]:
        _contract(op, code, memory, part, 0.0)
    else:
        _contract(op, code, memory, part, as_lanes(memory, 0.0))


@compiled
def norm(op: Any, memory: Any, exact: Any) -> None:
    """Find the factor that makes what a projection keeps a unit vector, and take note of it."""
    register, size, mask, value, factor, power, wide = (
        op[2],
        op[3],
        op[4],
        op[5],
        op[6],
        op[7],
        op[8],
    )
    shift, kept, lost = LANE_BITS * wide, as_lanes(exact, 0.0), as_lanes(exact, 0.0)
    for k in range(size):
        a = as_lanes(exact, load(memory, register + 2 * k))
        b = as_lanes(exact, load(memory, register + 2 * k + 1))
        if k & mask >> shift == value >> shift:
            kept = kept + (a * a + b * b)
        else:
            lost = lost + (a * a + b * b)
    spare = op[9]
    store(exact, spare, kept)
    store(exact, spare + 1, kept + lost)
    for lane in range(1 if wide else LANES):
        own, whole = 0.0, 0.0
        for other in range(lane, LANES if wide else lane + 1):
            passes = not wide or other & mask == value & LANES - 1
            own += exact[spare * LANES + other] * passes
            whole += exact[(spare + 1) * LANES + other]
        share = own / whole if own > 1e-60 else 0.0
        least, pair = LEAST_KEPT * LANES + lane, LEAST_PAIR * LANES + lane
        exact[least], exact[pair] = min(exact[least], share), min(exact[pair], exact[least] * share)
        length = math.sqrt(own) if share else 1.0
        memory[factor * LANES + lane], memory[(factor + 1) * LANES + lane] = 1 / length, 0
        scale = exact[SCALE * LANES + lane] * (length if power == 1 else length * length)
        if scale < _SMALLEST_SCALE:  # Logarithms are too slow to take every time.
            exact[LOG_SCALE * LANES + lane] += math.log(scale)
            scale = 1.0
        exact[SCALE * LANES + lane] = scale
