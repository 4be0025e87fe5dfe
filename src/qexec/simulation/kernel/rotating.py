"""Applying one-qubit unitaries, and undoing them on a state and its cotangent.

CX takes no step: it only changes the masks of later ones. A step pairs element `i` with
`i ^ flips`, and the parity of `i & signs` says which of the two is the qubit's 1.
"""

from typing import Any

from qexec.simulation.instructions import BLOCK_BITS, SIGNS
from qexec.simulation.kernel.lanes import (
    as_lanes,
    compiled,
    crossed,
    inlined,
    load,
    lowest_bit,
    parity,
    store,
)


@inlined
def _turned(w: Any, x: Any, y: Any, z: Any, pair: Any) -> tuple[Any, Any, Any, Any]:
    a, b, c, d = pair
    return (
        w * a + z * b - y * c + x * d,
        w * b - z * a - y * d - x * c,
        y * a + x * b + w * c - z * d,
        y * b - x * a + w * d + z * c,
    )


@inlined
def _load_pair(
    memory: Any, i: int, j: int, cross: int, crossing: bool
) -> tuple[Any, Any, Any, Any]:
    c, d = load(memory, j), load(memory, j + 1)
    if crossing:
        c, d = crossed(c, cross), crossed(d, cross)
    return load(memory, i), load(memory, i + 1), c, d


@inlined
def _store_pair(memory: Any, i: int, j: int, cross: int, crossing: bool, pair: Any) -> None:
    a, b, c, d = pair
    if crossing:
        c, d = crossed(c, cross), crossed(d, cross)
    store(memory, j, c)
    store(memory, j + 1, d)
    store(memory, i, a)
    store(memory, i + 1, b)


@inlined
def _step(
    memory: Any,
    state: int,
    bar: int,
    size: int,
    step: Any,
    sign: int,
    sums: int,
    crossing: bool,
    back: bool,
) -> None:
    """`crossing` and `back` are constants, so each of their values gets a loop of its own."""
    unitary, flips, signs, cross = step[0], 2 * step[1], 2 * step[2], step[3]
    lanes, direction = load(memory, sign), -1.0 if back else 1.0
    w, x = load(memory, unitary), direction * load(memory, unitary + 1)
    y, z = (
        direction * lanes * load(memory, unitary + 2),
        direction * lanes * load(memory, unitary + 3),
    )
    about_x = about_y = about_z = as_lanes(memory, 0.0)
    above = -(flips & -flips)
    for k in range(0, size if flips else 2 * size, 2):
        i = k + (k & above)
        odd, own_y, own_z = parity(i & signs), y, z
        if crossing:
            own_y, own_z = y * load(memory, SIGNS + odd), z * load(memory, SIGNS + odd)
        else:
            i ^= flips & -odd
        j = i ^ flips
        pair = _load_pair(memory, state + i, state + j, cross, crossing)
        _store_pair(
            memory, state + i, state + j, cross, crossing, _turned(w, x, own_y, own_z, pair)
        )
        if back:
            slopes = _load_pair(memory, bar + i, bar + j, cross, crossing)
            (a, b, c, d), (p, q, r, s) = pair, slopes
            about_x = about_x + (p * d - q * c + r * b - s * a)
            more_y, more_z = r * a + s * b - p * c - q * d, p * b - q * a - r * d + s * c
            if crossing:
                more_y, more_z = (
                    more_y * load(memory, SIGNS + odd),
                    more_z * load(memory, SIGNS + odd),
                )
            about_y, about_z = about_y + more_y, about_z + more_z
            _store_pair(
                memory, bar + i, bar + j, cross, crossing, _turned(w, x, own_y, own_z, slopes)
            )
    if back:
        share = 1.0 if flips else 0.5  # A pair within one vector is met twice.
        at = unitary + sums
        store(memory, at, load(memory, at) + share * about_x)
        store(memory, at + 1, load(memory, at + 1) + share * lanes * about_y)
        store(memory, at + 2, load(memory, at + 2) + share * lanes * about_z)


@compiled
def _steps(
    memory: Any, state: int, bar: int, size: int, steps: Any, origin: int, sums: int
) -> None:
    """A step is its unitary, its masks on these vectors, on lanes, and its signs on all vectors."""
    for at in range(0, len(steps), 6):
        step = steps[len(steps) - 6 - at :] if sums else steps[at:]
        sign = SIGNS + 2 * step[4] + parity(origin & step[5])
        if sums and step[3]:
            _step(memory, state, bar, size, step, sign, sums, True, True)
        elif sums:
            _step(memory, state, bar, size, step, sign, sums, False, True)
        elif step[3]:
            _step(memory, state, bar, size, step, sign, sums, True, False)
        else:
            _step(memory, state, bar, size, step, sign, sums, False, False)


@compiled
def _copy_block(
    memory: Any, register: int, block: int, origin: int, jumps: Any, back: bool
) -> None:
    for k in range(1 << BLOCK_BITS):
        there, here = register + 2 * origin, block + 2 * k
        source, target = (here, there) if back else (there, here)
        store(memory, target, load(memory, source))
        store(memory, target + 1, load(memory, source + 1))
        origin ^= jumps[lowest_bit(~k)]


@compiled
def rotate(op: Any, code: Any, memory: Any, scratch: int, part: int) -> None:
    """A large register runs block by block, each closed under the flips of all the steps."""
    state, bar, bits, sums = op[2], op[3], op[4], op[5] * (1 + part)
    steps = code[op[6] : op[7]]
    if not op[8]:
        _steps(memory, state, bar, 1 << bits, steps, 0, sums)
        return
    jumps, outer, each = code[op[8] :], code[op[9] :], (1 << bits - BLOCK_BITS) // op[1]
    block, block_bar = scratch, scratch + (2 << BLOCK_BITS)
    for number in range(part * each, (part + 1) * each):
        origin = 0
        for bit in range(bits - BLOCK_BITS):
            origin ^= outer[bit] * (number >> bit & 1)
        _copy_block(memory, state, block, origin, jumps, False)
        if sums:
            _copy_block(memory, bar, block_bar, origin, jumps, False)
        _steps(memory, block, block_bar, 1 << BLOCK_BITS, steps, origin, sums)
        _copy_block(memory, state, block, origin, jumps, True)
        if sums:
            _copy_block(memory, bar, block_bar, origin, jumps, True)
