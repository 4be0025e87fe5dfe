"""The native engine: runs the programs of a batch's shapes on its rows, on every core."""

from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.request import Batch
from qexec.simulation.assembling import program_of
from qexec.simulation.instructions import FIRST_SLOT, LANES, READ, SCRATCH_VECTORS, WIDTH
from qexec.simulation.planning import plan_of
from qexec.simulation.threads import aligned, on_threads, own_room, thread_count
from qexec.support.arrays import Floats, Ints
from qexec.support.caching import recalled
from qexec.support.imports import import_in_turn
from qexec.support.limits import check_limit, check_memory

# Less work than this, in a program's units, is done before another thread could wake.
_WORK_PER_THREAD = 600_000
# Threads work on one row together where each would need this much memory for its own.
_MOST_BYTES_EACH = 256 << 20
_PAUSED_BYTES = 16 << 20
_MOST_BITS = 40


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
    turning_point: int
    """Where the first shape's instructions begin to go backwards."""


def check_fits(template: Template, float64: bool) -> None:
    plan = plan_of(template)
    what = f"Simulating {plan.bits} qubits at once"
    check_memory((32 if float64 else 16) << plan.bits, what, "Use fewer qubits, or a device.")
    sums = max(len(each.source.columns) if each.source else 0 for each in plan.registers)
    check_limit(sums, _MOST_BITS, "qubits to simulate at once")


def simulate(
    batch: Batch,
    float64: bool,
    cotangent: Floats | None = None,
    conditional: bool = False,
) -> Simulated:
    """`cotangent` is slopes in `joint` or, if `conditional`, in each row's shares of its sum."""
    return Simulation(batch, float64, cotangent is not None).run(cotangent, conditional)


class Simulation:
    """One batch, ready to run."""

    def __init__(self, batch: Batch, float64: bool, gradient: bool) -> None:
        templates, shapes, angles, columns = batch
        rows, self._real = len(angles), np.float64 if float64 else np.float32
        self._programs = _programs(templates, gradient, columns, rows >= 2 * LANES * len(templates))
        self._angles, self._interpret = np.asarray(angles, float), load_interpreter(float64)
        if angles.shape[1] < self._programs.n_slots or len(shapes) != rows:
            raise InputError("The batch lacks angles for its circuits.")
        self._bytes = self._programs.vectors * LANES * (8 if float64 else 4)
        check_memory(
            self._bytes, "This gradient" if gradient else "This circuit", "Use fewer qubits."
        )
        self._order, self._chunks, self._work = _chunks(self._programs, shapes)
        self._accounts = np.ones((3, rows))
        self._accounts[0] = 0
        slopes = np.zeros_like(self._angles) if gradient else np.empty((0, 0))
        joint = np.empty((rows, templates[0].n_outcomes), self._real)
        self._found = Simulated(
            joint, self._accounts[0], self._accounts[1], self._accounts[2], slopes
        )
        self._n_threads = max(min(thread_count(), self._work[-1] // _WORK_PER_THREAD), 1)
        self._kept: Floats | None = None

    @property
    def can_pause(self) -> bool:
        return len(self._programs.facts) == 1 and len(self._chunks) * self._bytes <= _PAUSED_BYTES

    def pause(self) -> Simulated:
        """Run a gradient's forward half, and keep every row's states. `run` then does the rest."""
        vectors = len(self._chunks) * self._programs.vectors + self._n_threads * SCRATCH_VECTORS
        self._kept = aligned(vectors * LANES * self._found.joint.itemsize).view(self._real)
        return self._execute(0, self._programs.turning_point, self._found.joint, False)

    def run(self, cotangent: Floats | None, conditional: bool = False) -> Simulated:
        joint = self._found.joint
        given: Any = joint if cotangent is None else np.ascontiguousarray(cotangent, self._real)
        if given.shape != joint.shape:
            raise ValueError("The cotangent does not fit the outcomes.")
        first = 0 if self._kept is None else self._programs.turning_point
        return self._execute(first, len(self._programs.code), given, conditional)

    def _execute(self, first: int, last: int, given: Floats, conditional: bool) -> Simulated:
        programs, chunks, n_threads, kept = (
            self._programs,
            self._chunks,
            self._n_threads,
            self._kept,
        )
        data = self._order, self._angles, given, conditional, self._found.joint, self._accounts
        stride, copies = (0, 1) if kept is None else (programs.vectors, len(chunks))

        def memories(team: int) -> tuple[Floats, Floats]:
            memory, exact = _memories(programs, self._real, team)
            return memory if kept is None else kept, exact

        def call(own: Ints, room: Any, scratch: int, *span: int) -> None:
            where = *room, stride, copies * programs.vectors + scratch * SCRATCH_VECTORS
            self._interpret(
                programs.code, programs.numbers, own, *data, self._found.slopes, *where, *span
            )

        def alone(member: int) -> None:
            own = chunks[edges[member] : edges[member + 1]]
            call(own, memories(1), member if stride else 0, first, last, 0, 1)

        def together(chunk: Ints, room: Any, begin: int, end: int, team: int, member: int) -> None:
            call(chunk, room, member, max(begin, first), min(end, last), member, team)

        if n_threads > 1 and (len(chunks) < n_threads or self._bytes > _MOST_BYTES_EACH):
            room = memories(n_threads)
            for chunk in chunks[:, None]:
                for begin, end, team in _stretches(programs, chunk[0], n_threads):
                    if begin < last and end > first:
                        on_threads(partial(together, chunk, room, begin, end, team), team)
        else:
            # This thread takes more, for the time that the others need to wake.
            each = (self._work[-1] - _WORK_PER_THREAD) // n_threads
            ends = (
                self._work.searchsorted(_WORK_PER_THREAD + each * n, "right")
                for n in range(1, n_threads)
            )
            edges = [0, *ends, len(chunks)]
            on_threads(alone, n_threads)
        return self._found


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
        each[0].code[::WIDTH].tolist().index(READ) + 1,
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
    chunks = np.column_stack([own[:, :3], begins, np.minimum(begins + own[:, 3], ends), within])
    return chunks, np.append(0, own[:, 4].cumsum())[bool(len(own)) :]


def _stretches(programs: _Programs, chunk: Ints, n_threads: int) -> list[tuple[int, int, int]]:
    """Ranges of instructions, and how many threads share each."""
    shared = np.flatnonzero(programs.code[chunk[0] + 1 :: WIDTH][: chunk[2]] > 1).tolist()
    edges = sorted({0, chunk[2], *shared, *(at + 1 for at in shared)})
    return [(a, b, n_threads if a in shared else 1) for a, b in pairwise(edges)]


def _memories(programs: _Programs, real: type, team: int) -> tuple[Floats, Floats]:
    exact = 64 * (FIRST_SLOT + programs.n_slots + 2)
    size = exact + (programs.vectors + team * SCRATCH_VECTORS) * LANES * np.dtype(real).itemsize
    room = own_room(size)
    return room[exact:].view(real), room[:exact].view(float)
