"""The one compiled function, which runs any program on any rows."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from numba import types

from qexec.simulation.compiling import compiled_once, one_at_a_time
from qexec.simulation.instructions import (
    APPLY,
    COLLECT,
    CONTRACT,
    LANE_BITS,
    LANES,
    LEAST_KEPT,
    LEAST_PAIR,
    LOG_SCALE,
    NORM,
    PHASE,
    PREPARE,
    READ,
    ROTATE,
    SCALE,
    SEED,
    WEIGH,
    WIDTH,
    ZERO,
)
from qexec.simulation.kernel.angles import prepare, pull, set_constants
from qexec.simulation.kernel.contracting import contract, norm, place
from qexec.simulation.kernel.lanes import (
    as_lanes,
    compiled,
    inlined,
    load,
    magnitude,
    store,
)
from qexec.simulation.kernel.observing import apply, collect, weigh
from qexec.simulation.kernel.phasing import phase
from qexec.simulation.kernel.rotating import rotate


@compiled
def _zero(op: Any, memory: Any, part: int) -> None:
    start, each = op[2], op[3] // op[1]
    for at in range(start + part * each, start + (part + 1) * each):
        store(memory, at, as_lanes(memory, 0.0))
    for lane in range(0 if part else op[4]):
        memory[start * LANES + lane] = 1


@inlined
def _outcome(op: Any, outcome: int, lane: int) -> Any:
    return types.uintp(place(op[2], outcome) if op[4] else (op[2] + 2 * outcome) * LANES + lane)


@inlined
def _read_amplitudes(op: Any, memory: Any, row: Any, lane: int) -> None:
    for element in range(op[3]):
        at = _outcome(op, element, lane)
        row[element], row[op[3] + element] = memory[at], memory[at + types.uintp(LANES)]


@inlined
def _read_probabilities(op: Any, memory: Any, row: Any, lane: int) -> None:
    whole = op[3] * op[4] >> LANE_BITS
    for vector in range(whole):
        found = load(memory, op[2] + 2 * vector)
        store(row, vector, 0.5 * (found + magnitude(found)))
    for outcome in range(whole << LANE_BITS, op[3]):
        row[outcome] = max(memory[_outcome(op, outcome, lane)], 0)


@compiled
def _read(op: Any, memory: Any, exact: Any, joint: Any, accounts: Any, rows: Any) -> None:
    for lane in range(len(rows)):
        row, scale = joint[rows[lane]], exact[SCALE * LANES + lane]
        if op[5]:
            _read_amplitudes(op, memory, row, lane)
        else:
            _read_probabilities(op, memory, row, lane)
        if scale != 1 or exact[LOG_SCALE * LANES + lane] or exact[LEAST_KEPT * LANES + lane] != 1:
            accounts[0, rows[lane]] = exact[LOG_SCALE * LANES + lane] + math.log(scale)
            accounts[1, rows[lane]] = exact[LEAST_KEPT * LANES + lane]
            accounts[2, rows[lane]] = exact[LEAST_PAIR * LANES + lane]


@compiled
def _seed(op: Any, memory: Any, joint: Any, cotangent: Any, conditional: bool, rows: Any) -> None:
    for vector in range(op[3] + LANES - 1 >> LANE_BITS if op[4] else op[3]):
        store(memory, op[2] + 2 * vector + 1, as_lanes(memory, 0.0))  # It holds rounding error.
    for lane in range(len(rows)):
        row, slopes, mean, factor = joint[rows[lane]], cotangent[rows[lane]], 0.0, 1.0
        if conditional:
            total = 0.0
            for outcome in range(op[3]):
                total, mean = total + row[outcome], mean + row[outcome] * slopes[outcome]
            factor = 1 / total if total > 0 else 0.0
        whole = op[3] * op[4] >> LANE_BITS
        for vector in range(whole):
            store(memory, op[2] + 2 * vector, (load(slopes, vector) - mean * factor) * factor)
        for outcome in range(whole << LANE_BITS, op[3]):
            memory[_outcome(op, outcome, lane)] = (slopes[outcome] - mean * factor) * factor


def _interpreter(source: tuple[int, ...]) -> Any:
    def interpret(  # type: ignore[no-untyped-def]
        codes, all_numbers, chunks, order, angles, cotangent, conditional,
        joint, accounts, slopes, memories, exact, stride, all_scratch, first, last, member, team,
    ):  # fmt: skip
        """Run instructions `first` to `last`, or this member's parts of them, on each chunk.

        A chunk is where its program's integers and numbers begin, how many instructions that has,
        a range of `order`, which lists rows, and its number. With a `stride`,
        each has its own memory.
        """
        for chunk in range(len(chunks)):
            code, numbers = codes[chunks[chunk, 0] :], all_numbers[chunks[chunk, 1] :]
            rows = order[chunks[chunk, 3] : chunks[chunk, 4]]
            start = stride * chunks[chunk, 5]
            memory, scratch = memories[start * LANES :], all_scratch - start
            if not first and (stride or not chunk):
                set_constants(memory)
            for at in range(first, min(last, chunks[chunk, 2])):
                op = code[at * WIDTH :]
                for part in range(member, op[1], team):
                    if op[0] == ROTATE:
                        rotate(op, code, memory, scratch, part)
                    elif op[0] == CONTRACT:
                        contract(op, code, memory, part)
                    elif op[0] == ZERO:
                        _zero(op, memory, part)
                    elif op[0] == PHASE:
                        phase(op, code, memory, scratch, part)
                    elif op[0] == NORM:
                        norm(op, memory, exact)
                    elif op[0] == PREPARE:
                        prepare(op, code, numbers, memory, exact, angles, rows)
                    elif op[0] == READ:
                        _read(op, memory, exact, joint, accounts, rows)
                    elif op[0] == SEED:
                        _seed(op, memory, joint, cotangent, conditional, rows)
                    elif op[0] == APPLY:
                        apply(op, code, memory, exact, part)
                    elif op[0] == WEIGH:
                        weigh(op, code, numbers, memory)
                    elif op[0] == COLLECT:
                        collect(op, memory)
                    else:
                        pull(op, code, numbers, memory, exact, slopes, rows)
        return source[0]  # As `compiled_once` asks.

    return interpret


@cache
def _compile(float64: bool) -> Any:
    real, whole = types.float64 if float64 else types.float32, types.int64
    files = [
        *sorted(Path(__file__).parent.glob("*.py")),
        Path(__file__).parents[1] / "instructions.py",
    ]
    angles = types.Array(types.float64, 2, "A", readonly=True)
    given = angles, types.Array(real, 2, "C", readonly=True)
    arguments = (
        *(whole[::1], types.float64[::1], whole[:, ::1], whole[::1], *given, types.boolean),
        *(real[:, ::1], types.float64[:, ::1], types.float64[:, :], real[::1], types.float64[::1]),
        *[whole] * 6,
    )
    return compiled_once(_interpreter, files, arguments, str(real))


def interpreter(float64: bool) -> Any:
    with one_at_a_time:
        return _compile(float64)
