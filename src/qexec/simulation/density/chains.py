"""The kernel's work on one qubit's chain: from angles to its matrix, and from slopes back."""

import math
from typing import Any

from qexec.simulation.density.instructions import AFFINE, PER_TURN
from qexec.simulation.density.passes import item, three
from qexec.simulation.kernel.lanes import as_lanes, compiled, cos_sin, floor, inlined, load, store


@inlined
def _dot(weights: Any, at: int, step: int, x: Any, y: Any, z: Any) -> Any:
    return item(weights, at) * x + item(weights, at + step) * y + item(weights, at + 2 * step) * z


@compiled
def chain(op: Any, code: Any, weights: Any, memory: Any, angles: Any) -> None:
    matrix, slots, own = op[1], op[3], op[4]
    for at in range(AFFINE):
        store(memory, matrix + at, as_lanes(memory, item(weights, own + at)))
    for turn in range(op[2]):
        angle = item(weights, own + AFFINE) * load(angles, item(code, slots + turn))
        # What is left of an angle after whole turns fits in float32.
        c, s = cos_sin(as_lanes(memory, angle - 2.0 * floor(0.5 * angle + 0.5)))
        kept, own = matrix + AFFINE + PER_TURN * turn, own + AFFINE + 1
        store(memory, kept, c)
        store(memory, kept + 1, s)
        for column in range(4):
            x, y, z = three(memory, matrix + 3 * column, 1)
            x, y = c * x - s * y, s * x + c * y
            store(memory, kept + 2 + 2 * column, x)
            store(memory, kept + 3 + 2 * column, y)
            for row in range(3):
                found = _dot(weights, own + 3 + row, 3, x, y, z)
                found = found if column else found + item(weights, own + row)
                store(memory, matrix + 3 * column + row, found)


@compiled
def chain_back(op: Any, code: Any, weights: Any, memory: Any, slopes: Any) -> None:
    given, slots, matrix = op[1], op[3], op[5]
    for turn in range(op[2] - 1, -1, -1):
        kept, own = matrix + AFFINE + PER_TURN * turn, op[4] + (AFFINE + 1) * (turn + 1)
        c, s, total = load(memory, kept), load(memory, kept + 1), as_lanes(memory, 0.0)
        for column in range(4):
            u, v, w = three(memory, given + 3 * column, 1)
            x, y = _dot(weights, own + 3, 1, u, v, w), _dot(weights, own + 6, 1, u, v, w)
            at = kept + 2 + 2 * column
            total = total + (y * load(memory, at) - x * load(memory, at + 1))
            store(memory, given + 3 * column, c * x + s * y)
            store(memory, given + 3 * column + 1, c * y - s * x)
            store(memory, given + 3 * column + 2, _dot(weights, own + 9, 1, u, v, w))
        slot, factor = item(code, slots + turn), math.pi * item(weights, own - 1)
        store(slopes, slot, load(slopes, slot) + factor * as_lanes(slopes, total))
