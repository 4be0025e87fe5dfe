"""The native engine: runs the programs of a batch's shapes on its rows, on every core."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.request import Batch
from qexec.simulation.assembling import program_of
from qexec.simulation.instructions import FIRST_SLOT, LANES, SCRATCH_VECTORS, WIDTH
from qexec.simulation.planning import plan_of
from qexec.support.arrays import Floats, Ints
from qexec.support.caching import recalled
from qexec.support.imports import import_in_turn
from qexec.support.limits import check_limit, check_memory

# Less work than this, in a program's units, is done before another thread could wake.
_WORK_PER_THREAD = 600_000
# Threads work on one row together where each would need this much memory for its own.
_MOST_BYTES_EACH = 256 << 20
_KEPT_BYTES = 64 << 20
_MOST_BITS = 40

_threads_own = threading.local()


class Simulated(NamedTuple):
    joint: Floats
    """(rows, outcomes), of the order of 1. The true chances are `exp(log_scale)` times these."""
    log_scale: Floats
    least_kept: Floats
    """The smallest share of a register's squared length that any projection has kept."""
    least_pair: Floats
    """The smallest product of two such shares."""
    slopes: Floats
    """(rows, slots), if a cotangent was given."""


class _Programs(NamedTuple):
    code: Ints
    numbers: Floats
    facts: Ints
    """For each shape: where those begin, and its instructions, rows at once and cost."""
    vectors: int
    n_slots: int


def check_fits(template: Template, float64: bool) -> None:
    plan = plan_of(template)
    what = f"Simulating {plan.bits} qubits at once"
    check_memory((32 if float64 else 16) << plan.bits, what, "Use fewer qubits, or a device.")
    sums = max(len(each.source.columns) for each in plan.registers if each.source)
    check_limit(sums, _MOST_BITS, "qubits to simulate at once")


def simulate(
    batch: Batch,
    float64: bool,
    cotangent: Floats | None = None,
    conditional: bool = False,
) -> Simulated:
    """`cotangent` is slopes in `joint` or, if `conditional`, in each row's shares of its sum."""
    templates, shapes, angles, columns = batch
    real, rows, gradient = np.float64 if float64 else np.float32, len(angles), cotangent is not None
    programs = _programs(templates, gradient, columns, rows >= 2 * LANES * len(templates))
    angles = np.asarray(angles, float)
    if angles.shape[1] < programs.n_slots or len(shapes) != rows:
        raise InputError("The batch lacks angles for its circuits.")
    joint, accounts = np.empty((rows, templates[0].n_outcomes), real), np.ones((3, rows))
    accounts[0] = 0
    slopes = np.zeros_like(angles) if gradient else np.empty((0, 0))
    given = joint if cotangent is None else np.ascontiguousarray(cotangent, real)
    if given.shape != joint.shape:
        raise ValueError("The cotangent does not fit the outcomes.")
    order, chunks, work = _chunks(programs, shapes)
    interpret = load_interpreter(float64)
    n_bytes = programs.vectors * LANES * joint.itemsize
    check_memory(n_bytes, "This gradient" if gradient else "This circuit", "Use fewer qubits.")
    n_threads = max(min(thread_count(), work[-1] // _WORK_PER_THREAD), 1)

    def run(own: Ints, memories: Any, first: int, last: int, member: int, team: int) -> None:
        data = order, angles, given, conditional, joint, accounts, slopes, *memories
        scratch = programs.vectors + member * SCRATCH_VECTORS
        interpret(programs.code, programs.numbers, own, *data, scratch, first, last, member, team)

    def alone(own: Ints) -> None:
        run(own, _memories(programs, real, 1), 0, len(programs.code), 0, 1)

    if n_threads == 1:
        alone(chunks)
    elif len(chunks) < n_threads or n_bytes > _MOST_BYTES_EACH:
        memories = _memories(programs, real, n_threads)
        for chunk in chunks[:, None]:
            for first, last, team in _stretches(programs, chunk[0], n_threads):
                _on_threads(lambda member: run(chunk, memories, first, last, member, team), team)  # noqa: B023
    else:
        # This thread takes more, for the time that the others need to wake.
        each = (work[-1] - _WORK_PER_THREAD) // n_threads
        ends = work.searchsorted(
            [_WORK_PER_THREAD + each * n for n in range(1, n_threads)], "right"
        )
        edges = [0, *ends.tolist(), len(chunks)]
        _on_threads(lambda member: alone(chunks[edges[member] : edges[member + 1]]), n_threads)
    return Simulated(joint, accounts[0], accounts[1], accounts[2], slopes)


@cache
def load_interpreter(float64: bool) -> Any:
    """Numba takes a while to load, and forecasts and shots on other backends never need it."""
    return import_in_turn("qexec.simulation.kernel.interpreter").interpreter(float64)


@recalled(64, size=lambda programs: 4096 + programs.code.nbytes * 16, always_kept=6)
def _programs(
    templates: tuple[Template, ...],
    gradient: bool,
    columns: tuple[int, ...] | None,
    many_rows: bool,
) -> _Programs:
    each = [program_of(template, gradient, columns, many_rows) for template in templates]
    lengths = np.array([(len(program.code), len(program.numbers)) for program in each])
    facts = [(program.n_instructions, program.rows_at_once, program.cost) for program in each]
    return _Programs(
        np.concatenate([program.code for program in each]),
        np.concatenate([program.numbers for program in each]),
        np.column_stack([lengths.cumsum(0) - lengths, facts]),
        max(program.vectors for program in each),
        max(program.n_slots for program in each),
    )


def _chunks(programs: _Programs, shapes: Ints) -> tuple[Ints, Ints, Ints]:
    """The rows by shape, the interpreter's chunks of them, and the work up to each one's end."""
    if len(programs.facts) == 1 and len(shapes) <= 1 << 16:
        return _chunks_of_one_shape(tuple(programs.facts[0].tolist()), len(shapes))
    counts = np.bincount(shapes, minlength=len(programs.facts))
    return np.argsort(shapes, kind="stable"), *_cut(programs.facts, counts)


@lru_cache(maxsize=16)
def _chunks_of_one_shape(facts: tuple[int, ...], rows: int) -> tuple[Ints, Ints, Ints]:
    return np.arange(rows), *_cut(np.array([facts]), np.array([rows]))


def _cut(facts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    n_chunks = -(-counts // facts[:, 3])
    own, ends = np.repeat(facts, n_chunks, 0), np.repeat(counts.cumsum(), n_chunks)
    within = np.arange(len(own)) - np.repeat(n_chunks.cumsum() - n_chunks, n_chunks)
    begins = ends - np.repeat(counts, n_chunks) + within * own[:, 3]
    chunks = np.column_stack([own[:, :3], begins, np.minimum(begins + own[:, 3], ends)])
    return chunks, np.append(0, own[:, 4].cumsum())[bool(len(own)) :]


def _stretches(programs: _Programs, chunk: Ints, n_threads: int) -> list[tuple[int, int, int]]:
    """Ranges of instructions, and how many threads share each."""
    shared = np.flatnonzero(programs.code[chunk[0] + 1 :: WIDTH][: chunk[2]] > 1).tolist()
    edges = sorted({0, chunk[2], *shared, *(at + 1 for at in shared)})
    return [(a, b, n_threads if a in shared else 1) for a, b in pairwise(edges)]


def _memories(programs: _Programs, real: type, team: int) -> tuple[Floats, Floats]:
    """Aligned to cache lines. A thread keeps a small one, as fresh pages are slow to touch."""
    exact = 64 * (FIRST_SLOT + programs.n_slots + 2)
    size = exact + (programs.vectors + team * SCRATCH_VECTORS) * LANES * np.dtype(real).itemsize
    room = getattr(_threads_own, "room", None)
    if room is None or len(room) < size:
        room = np.zeros(size + 64, np.uint8)
        room = room[-room.ctypes.data % 64 :]
        if size <= _KEPT_BYTES:
            _threads_own.room = room
    return room[exact:size].view(real), room[:exact].view(float)


def thread_count() -> int:
    """`QEXEC_THREADS`, or the cores that this process may use."""
    if given := os.environ.get("QEXEC_THREADS"):
        if not given.isdecimal() or not int(given):
            raise InputError(f"QEXEC_THREADS is a number of threads, not {given!r}.")
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=1)
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because a fork leaves the threads behind."""
    return ThreadPoolExecutor(max(os.cpu_count() or 1, thread_count()), "qexec")


def _on_threads(work: Callable[[int], None], count: int) -> None:
    others = [_pool(os.getpid()).submit(work, member) for member in range(1, count)]
    try:
        work(0)
    finally:  # They write to memory that this thread would use again.
        for other in others:
            other.result()
