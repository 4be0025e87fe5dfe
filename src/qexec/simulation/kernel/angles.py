"""From a row's slots to one-qubit unitaries, and from their slopes back to the slots.

A unitary `w - i(xX + yY + zZ)` is kept as the four vectors `w, x, y, z`.
"""

import math
from typing import Any

from numba import types

from qexec.simulation.instructions import (
    FIRST_SLOT,
    LANES,
    LEAST_KEPT,
    LEAST_PAIR,
    LOG_SCALE,
    ONE,
    PHASE_AXIS,
    SCALE,
    SIGNS,
)
from qexec.simulation.kernel.lanes import (
    as_lanes,
    compiled,
    cos_sin,
    floor,
    inlined,
    load,
    parity,
    store,
)


@compiled
def set_constants(memory: Any) -> None:
    for mask in range(2 * LANES):
        for lane in range(LANES):
            memory[(SIGNS + mask) * LANES + lane] = 1 - 2 * (parity(mask >> 1 & lane) ^ mask & 1)
    store(memory, ONE, as_lanes(memory, 1.0))
    store(memory, ONE + 1, as_lanes(memory, 0.0))


@compiled
def prepare(
    op: Any, code: Any, numbers: Any, memory: Any, exact: Any, angles: Any, rows: Any
) -> None:
    """A turn's entry is its axis, its unitary, whether it is that one's first, and its terms."""
    n_slots, n_turns, entry, trigonometry, slots = op[2], op[3], op[4], op[5], op[6]
    store(exact, LEAST_KEPT, as_lanes(exact, 1.0))
    store(exact, LEAST_PAIR, as_lanes(exact, 1.0))
    store(exact, SCALE, as_lanes(exact, 1.0))
    store(exact, LOG_SCALE, as_lanes(exact, 0.0))
    if _side_by_side(angles, rows):
        for slot in range(n_slots):
            store(exact, FIRST_SLOT + slot, load(angles[rows[0] :, slot], 0))
    else:
        for lane in range(LANES):
            row = angles[rows[min(lane, len(rows) - 1)]]
            for slot in range(n_slots):
                exact[types.uintp((FIRST_SLOT + slot) * LANES + lane)] = row[slot]
    zero, one = as_lanes(memory, 0.0), as_lanes(memory, 1.0)
    w, x, y, z = one, zero, zero, zero
    for turn in range(n_turns):
        axis, unitary, first, term, end = _entry(code, types.uintp(entry + 5 * turn))
        angle = as_lanes(exact, numbers[turn])
        for at in range(term, end):
            angle = angle + numbers[types.uintp(at)] * load(
                exact, FIRST_SLOT + code[types.uintp(slots + at)]
            )
        # Every gate repeats after four half-turns, and what is left of an angle fits in float32.
        half = as_lanes(memory, 0.5 * angle - 2.0 * floor(0.25 * angle + 0.5))
        if axis == PHASE_AXIS:
            store(memory, unitary, half)
            continue
        c, s = cos_sin(half)
        store(memory, trigonometry + 2 * turn, c * c - s * s)
        store(memory, trigonometry + 2 * turn + 1, 2.0 * c * s)
        if first:
            w, x, y, z = one, zero, zero, zero
        if axis == 0:
            w, x, y, z = c * w - s * x, c * x + s * w, c * y - s * z, c * z + s * y
        elif axis == 1:
            w, x, y, z = c * w - s * y, c * x + s * z, c * y + s * w, c * z - s * x
        else:
            w, x, y, z = c * w - s * z, c * x - s * y, c * y + s * x, c * z + s * w
        store(memory, unitary, w)
        store(memory, unitary + 1, x)
        store(memory, unitary + 2, y)
        store(memory, unitary + 3, z)


@inlined
def _side_by_side(array: Any, rows: Any) -> bool:
    """Whether these rows of a column are one vector."""
    return bool(array.strides[0] == array.itemsize and rows[-1] - rows[0] + 1 == len(rows) == LANES)


@inlined
def _entry(code: Any, at: Any) -> tuple[int, int, int, int, int]:
    u = types.uintp  # Numba would test a signed index for counting from the end.
    return code[at], code[at + u(1)], code[at + u(2)], code[at + u(3)], code[at + u(4)]


@compiled
def pull(op: Any, code: Any, numbers: Any, memory: Any, exact: Any, slopes: Any, rows: Any) -> None:
    """Each unitary has the slopes of turns about X, Y and Z just after it, `stride` further on.

    Walking back through its turns rotates them.
    """
    n_slots, n_turns, entry, trigonometry, slots = op[2], op[3], op[4], op[5], op[6]
    stride, n_parts, wide = op[7], op[8], op[9]
    zero = as_lanes(memory, 0.0)
    for slot in range(n_slots):
        store(exact, FIRST_SLOT + slot, as_lanes(exact, 0.0))
    x, y, z, last = zero, zero, zero, 1
    for turn in range(n_turns - 1, -1, -1):
        axis, unitary, first, term, end = _entry(code, types.uintp(entry + 5 * turn))
        if last:
            x, y, z = zero, zero, zero
            for part in range(1, n_parts + 1):
                at = unitary + part * stride
                x, y, z = x + load(memory, at), y + load(memory, at + 1), z + load(memory, at + 2)
        c, s = load(memory, trigonometry + 2 * turn), load(memory, trigonometry + 2 * turn + 1)
        if axis == 1:
            slope, z, x = y, c * z + s * x, c * x - s * z
        elif axis == 2:
            slope, x, y = z, c * x + s * y, c * y - s * x
        else:
            slope, y, z = x, c * y + s * z, c * z - s * y
        last, wanted = first, (math.pi / 2) * as_lanes(exact, slope)
        for at in range(term, end):
            slot = FIRST_SLOT + code[types.uintp(slots + at)]
            store(exact, slot, load(exact, slot) + numbers[types.uintp(at)] * wanted)
    if _side_by_side(slopes, rows):
        for slot in range(n_slots):
            store(slopes[rows[0] :, slot], 0, load(exact, FIRST_SLOT + slot))
        return
    for lane in range(len(rows)):
        row = slopes[rows[lane]]
        for slot in range(n_slots):
            at = (FIRST_SLOT + slot) * LANES + lane
            total = exact[types.uintp(at)]
            if wide:
                for other in range(1, LANES):
                    total += exact[at + other]
            row[slot] = total
