"""The noisy simulator's one compiled function, which runs any program on any rows.

It is compiled and cached apart from the ideal one, so that neither waits for the other.
"""

import math
from functools import cache
from pathlib import Path
from typing import Any

from numba import types

from qexec.simulation.compiling import compiled_once, one_at_a_time
from qexec.simulation.density.chains import chain, chain_back
from qexec.simulation.density.instructions import (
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
from qexec.simulation.density.passes import block, block_back, item, join, join_back, scale, times
from qexec.simulation.instructions import LANES
from qexec.simulation.kernel.lanes import as_lanes, compiled, lowest_bit, store

_SOURCES = "kernel.py", "chains.py", "passes.py", "instructions.py", "../kernel/lanes.py"


@compiled
def _prepare(mapping: Any, given: Any, angles: Any, slopes: Any) -> None:
    """Spare lanes keep the constants."""
    targets, sources, factors, constants = mapping
    for at in range(len(constants)):
        store(angles, at, as_lanes(angles, constants[at]))
        store(slopes, at, as_lanes(slopes, 0.0))
    for term in range(len(targets)):
        at, source, factor = targets[term] * LANES, types.uintp(sources[term]), factors[term]
        for lane in range(len(given)):
            angles[types.uintp(at + lane)] += factor * given[lane, source]


@compiled
def _pull(mapping: Any, slopes: Any, found: Any) -> None:
    targets, sources, factors, _ = mapping
    for term in range(len(targets)):
        at, source, factor = targets[term] * LANES, types.uintp(sources[term]), factors[term]
        for lane in range(len(found)):
            found[lane, source] += factor * item(slopes, at + lane)


@compiled
def _read(op: Any, code: Any, memory: Any, joint: Any, accounts: Any) -> None:
    for lane in range(len(joint)):
        at, log_scale, least = 0, 0.0, 1.0
        for outcome in range(joint.shape[1]):
            joint[lane, outcome] = max(item(memory, (op[1] + at) * LANES + lane), 0)
            at ^= item(code, op[2] + lowest_bit(outcome + 1))
        for address in range(ONE + 1, ONE + 1 + op[3]):
            kept = 1.0 / item(memory, address * LANES + lane)
            log_scale, least = log_scale + math.log(kept), min(least, kept)
        accounts[lane, 0], accounts[lane, 1] = log_scale, least


@compiled
def _seed(op: Any, code: Any, memory: Any, joint: Any, cotangent: Any, conditional: bool) -> None:
    for at in range(joint.shape[1]):
        store(memory, op[1] + at, as_lanes(memory, 0.0))
    for lane in range(len(joint)):
        row, slopes, at, mean, factor = joint[lane], cotangent[lane], 0, 0.0, 1.0
        if conditional:
            total = 0.0
            for outcome in range(len(row)):
                total, mean = total + row[outcome], mean + row[outcome] * slopes[outcome]
            factor = 1 / total if total > 0 else 0.0
        for outcome in range(len(row)):
            memory[(op[1] + at) * LANES + lane] = (slopes[outcome] - mean * factor) * factor
            at ^= item(code, op[2] + lowest_bit(outcome + 1))


def _kernel(source: tuple[int, ...]) -> Any:
    def evolve(  # type: ignore[no-untyped-def]
        code, weights, n_instructions, mapping, given, cotangent, conditional,
        joint, accounts, found, memory, exact,
    ):  # fmt: skip
        """Run a program on every row. `found` takes the slopes, and has no rows if none are due."""
        angles, slopes = exact, exact[len(mapping[3]) * LANES :]
        store(memory, ONE, as_lanes(memory, 1.0))
        for first in range(0, len(given), LANES):
            last = first + LANES
            _prepare(mapping, given[first:last], angles, slopes)
            for at in range(n_instructions):
                op = code[at * WIDTH :]
                if op[0] == BLOCK:
                    block(op, code, weights, memory)
                elif op[0] == BLOCK + BACK:
                    block_back(op, code, weights, memory)
                elif op[0] == CHAIN:
                    chain(op, code, weights, memory, angles)
                elif op[0] == CHAIN + BACK:
                    chain_back(op, code, weights, memory, slopes)
                elif op[0] == JOIN:
                    join(op, memory)
                elif op[0] == JOIN + BACK:
                    join_back(op, memory)
                elif op[0] == SCALE:
                    scale(op, memory)
                elif op[0] == READ:
                    _read(op, code, memory, joint[first:last], accounts[first:last])
                elif op[0] == SEED:
                    _seed(op, code, memory, joint[first:last], cotangent[first:last], conditional)
                else:
                    times(memory, op[4], op[3], op[1], op[5])
            _pull(mapping, slopes, found[first:last])
        return source[0]  # As `compiled_once` asks.

    return evolve


@cache
def _compile(float64: bool) -> Any:
    real, exact = types.float64 if float64 else types.float32, types.float64
    files = [Path(__file__).parent / name for name in _SOURCES]

    def read_only(kind: Any, axes: int, layout: str) -> Any:
        return types.Array(kind, axes, layout, readonly=True)

    mapping = types.Tuple([read_only(kind, 1, "A") for kind in (*[types.int32] * 2, exact, exact)])
    arguments = (
        *(types.int64[::1], real[::1], types.int64, mapping, read_only(exact, 2, "A")),
        *(read_only(real, 2, "C"), types.boolean, real[:, ::1], exact[:, ::1], exact[:, ::1]),
        *(real[::1], exact[::1]),
    )
    return compiled_once(_kernel, files, arguments, f"noisy {real}")


def kernel(float64: bool) -> Any:
    with one_at_a_time:
        return _compile(float64)
