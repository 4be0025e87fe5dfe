"""From a plan to the instructions of a program, and the addresses of all that it holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import accumulate
from operator import xor
from typing import NamedTuple

import numpy as np

from qexec.circuits.memo import memoised
from qexec.circuits.observables import Observables
from qexec.circuits.template import Template
from qexec.simulation.blocks import grouped
from qexec.simulation.instructions import (
    APPLY,
    BLOCK_BITS,
    COLLECT,
    CONTRACT,
    FIRST_FREE,
    FIRST_SLOT,
    LANE_BITS,
    LANES,
    NORM,
    ONE,
    PHASE,
    PHASE_AXIS,
    PREPARE,
    PULL,
    READ,
    ROTATE,
    SEED,
    WEIGH,
    WIDTH,
    ZERO,
)
from qexec.simulation.pauli_tables import pauli_tables
from qexec.simulation.planning import (
    NARROW_BITS,
    NARROW_BITS_WITH_MANY_ROWS,
    Plan,
    Register,
    cost_of,
    plan_of,
)
from qexec.simulation.steps import Stretch, Turns, stretches_of
from qexec.support.arrays import Floats, Ints

# Sums are taken part by part, however many threads there are, so results do not depend on those.
_PARTS, _LEAST_BITS_FOR_PARTS = 16, 14
_POINTERS = {PREPARE: (4, 6), PULL: (4, 6), ROTATE: (6, 7, 8, 9), PHASE: (6, 7), CONTRACT: (9,)}
_POINTERS |= {WEIGH: (2,), APPLY: (6, 7, 8)}


class Program(NamedTuple):
    code: Ints
    numbers: Floats
    n_instructions: int
    vectors: int
    """Of memory."""
    n_slots: int
    rows_at_once: int
    cost: int
    """Of one chunk of rows."""


@memoised
def program_of(
    template: Template, gradient: bool, columns: tuple[int, ...] | None, many_rows: bool
) -> Program:
    """`columns` says where each slot is among the angles, if they are not in order."""
    plan = plan_of(template)
    if many_rows and NARROW_BITS < plan.bits <= NARROW_BITS_WITH_MANY_ROWS:
        plan = plan_of(template, NARROW_BITS_WITH_MANY_ROWS)
    return _Assembler(plan, columns or range(template.n_slots), gradient).program(template)


class _Assembler:
    def __init__(self, plan: Plan, columns: Sequence[int], gradient: bool) -> None:
        self._plan, self._gradient, self._wide = plan, gradient, plan.wide
        self._slot_columns, self._n_slots = columns, max(columns, default=-1) + 1
        self._shift = LANE_BITS * plan.wide
        self._instructions: list[list[int]] = []
        self._tables = [0]  # No table is at 0, which stands for none.
        self._top, self._spare = FIRST_FREE, defaultdict[int, list[int]](list)
        self._stretches = {each: stretches_of(each.ops, len(each.legs)) for each in plan.registers}
        steps = [
            (s, run.diagonal)
            for own, _ in self._stretches.values()
            for run in own
            for s in run.steps
        ]
        self._steps, self._stride = steps, 4 * len(steps) + 4
        # Each part's slopes lie a further stride after their unitaries.
        self._n_parts = self._parts(plan.bits - self._shift) * gradient
        self._first = self._reserve(self._stride * (1 + self._n_parts))
        self._unitaries = {step: self._first + 4 * at for at, (step, _) in enumerate(steps)}

    def program(self, template: Template) -> Program:
        numbers, about_angles = self._angles()
        self._emit(PREPARE, 1, *about_angles)
        states, factors, passes = dict[Register, int](), dict[Register, int](), {}
        for register in self._plan.registers:
            states[register] = self._allocate(register)
            factors[register] = self._produce(register, states)
            passes[register] = [
                each for run in self._stretches[register][0] for each in self._passes(run, register)
            ]
            for kind, parts, *rest in passes[register]:
                self._emit(kind, parts, states[register], 0, self._bits(register), 0, *rest)
            for used in register.source.inputs if register.source and not self._gradient else ():
                self._spare[self._bits(used)].append(states[used])
        result = self._plan.registers[-1]
        if template.observed:
            seed = self._observe(template.observed, result, states[result], numbers)
        else:
            seed = self._read(result, states[result], template.amplitudes)
        if self._gradient:
            self._emit(ZERO, 1, self._first + self._stride, self._stride * self._n_parts)
            bars = {result: seed()}
            for register in reversed(self._plan.registers):
                where = states[register], bars[register], self._bits(register), self._stride
                for kind, parts, *rest in reversed(passes[register]):
                    self._emit(kind, parts, *where, *rest)
                self._pull_back(register, states, bars, factors[register])
                self._spare[self._bits(register)].append(bars[register])
            self._emit(PULL, 1, *about_angles, self._stride, self._n_parts, self._wide)
        return self._linked(numbers, cost_of(self._plan, template.observed))

    def _read(self, result: Register, state: int, amplitudes: bool) -> Callable[[], int]:
        """Gives what makes the result's cotangent, and says where that is."""
        where = state, 1 << len(result.legs), self._wide
        self._emit(READ, 1, *where, amplitudes)

        def seed() -> int:
            self._emit(SEED, 1, *where)
            return state  # No step needs the probabilities themselves.

        return seed

    def _observe(
        self, observed: Observables, result: Register, state: int, numbers: list[float]
    ) -> Callable[[], int]:
        """Like `_read`, for the expectations of a pure register. It appends their weights."""
        terms, weights, groups = pauli_tables(observed, self._shift)
        n_sums, size, parts = (
            len(observed),
            1 << self._bits(result),
            self._parts(self._bits(result)),
        )
        factors, columns = self._reserve(2 * len(weights)), self._reserve(4 * n_sums)
        totals, entries = self._reserve((n_sums + 1) * parts), self._table(terms)
        weighing = WEIGH, 1, entries, len(weights), len(numbers), factors
        numbers += weights
        spans = [self._span(own) for own in groups]
        self._emit(*weighing, 0, n_sums, self._wide)
        for own, span in enumerate(spans):
            self._emit(APPLY, parts, state, 0, size, totals + own * parts, entries, *span, factors)
        self._emit(COLLECT, 1, totals, parts, n_sums, columns, self._wide)
        self._emit(READ, 1, columns, 2 * n_sums)

        def seed() -> int:
            bar, every = self._allocate(result), (spans[0][0], spans[-1][1])
            self._emit(SEED, 1, columns, 2 * n_sums)
            self._emit(*weighing, columns, n_sums, self._wide)
            self._emit(APPLY, parts, state, bar, size, 0, entries, *every, factors)
            return bar

        return seed

    def _linked(self, numbers: list[float], cost: int) -> Program:
        count = len(self._instructions)
        for op in self._instructions:
            for field in _POINTERS.get(op[0], ()):
                op[field] += count * WIDTH * (op[field] != 0 or op[0] != ROTATE)
        code = np.array([n for op in self._instructions for n in op] + self._tables, np.int64)
        rows = 1 if self._wide else LANES
        cost *= rows * (4 if self._gradient else 1)
        return Program(code, np.array(numbers, float), count, self._top, self._n_slots, rows, cost)

    def _angles(self) -> tuple[list[float], tuple[int, ...]]:
        """The numbers are each turn's constant, and then the weights of all their terms."""
        turns = [
            (PHASE_AXIS if diagonal else axis, self._unitaries[step], at == 0, angle)
            for step, diagonal in self._steps
            for at, (axis, angle) in enumerate(step.turns)
        ]
        numbers, entries, slots = [turn[3].constant for turn in turns], list[int](), list[int]()
        for *head, angle in turns:
            entries += *head, len(numbers), len(numbers) + len(angle.terms)
            numbers += angle.terms.values()
            slots += (self._slot_columns[slot] for slot in angle.terms)
        tables = (
            self._table(entries),
            self._reserve(2 * len(turns)),
            self._table(slots) - len(turns),
        )
        return numbers, (self._n_slots, len(turns), *tables)

    def _produce(self, register: Register, states: dict[Register, int]) -> int:
        """Gives the address of the second factor."""
        if (source := register.source) is None:
            self._zero(states[register], register, 1 if self._wide else LANES)
            return ONE
        first, (mask, value) = source.inputs[0], source.projection
        second = states[source.inputs[-1]] if source.squares or len(source.inputs) > 1 else ONE
        if mask:
            second, size = self._reserve(2), 1 << self._bits(first)
            rest = 2 - first.mixed, self._wide, FIRST_SLOT + self._n_slots
            self._emit(NORM, 1, states[first], size, mask, value, second, *rest)
        addresses = states[register], states[first], second
        self._contract(register, addresses, (0, value), self._columns(register), source.squares, 1)
        return second

    def _pull_back(
        self,
        register: Register,
        states: dict[Register, int],
        bars: dict[Register, int],
        second: int,
    ) -> None:
        if (source := register.source) is None:
            return
        columns, offsets = self._columns(register), (source.projection[1], 0)
        for role, used in enumerate(source.inputs, 1):
            bars[used] = self._allocate(used)
            addresses = (
                bars[used],
                bars[register],
                second if role == 1 else states[source.inputs[0]],
            )
            turned = [(column[role], column[0], column[3 - role]) for column in columns]
            # A register that is squared is both factors, and the cotangent is Hermitian.
            self._contract(used, addresses, offsets, turned, not source.squares, 1 + source.squares)

    def _columns(self, register: Register) -> list[tuple[int, int, int]]:
        places = self._stretches[register][1]
        return [
            (reduce(xor, (place for bit, place in enumerate(places) if own >> bit & 1), 0), a, b)
            for own, a, b in (register.source.columns if register.source else ())
        ]

    def _contract(
        self,
        target: Register,
        addresses: tuple[int, int, int],
        offsets: tuple[int, int],
        columns: list[tuple[int, int, int]],
        conjugate: bool,
        factor: int,
    ) -> None:
        summed = sum(not column[0] for column in columns)
        if len(columns) - summed < max(len(target.legs), self._shift):
            self._zero(addresses[0], target, 0)
        low = sorted(column for column in columns if any(mask % LANES for mask in column))
        # Whole vectors will do where the lanes line up, and float32 sums stay short.
        aligned = low == [(1, 1, 1), (2, 2, 2), (4, 4, 4)] and summed <= 8
        if self._wide and aligned:
            columns = [
                (a >> LANE_BITS, b >> LANE_BITS, c >> LANE_BITS)
                for a, b, c in columns
                if (a, b, c) not in low
            ]
            offsets = offsets[0] >> LANE_BITS, offsets[1] >> LANE_BITS
        columns = sorted(columns, key=lambda column: (column[0] != 0, max(column[1:]) or column[0]))
        runs = accumulate(columns, lambda a, b: (a[0] ^ b[0], a[1] ^ b[1], a[2] ^ b[2]))
        jumps = self._table([*(mask for run in runs for mask in run), 0, 0, 0])
        parts = min(self._parts(len(columns)), 1 << len(columns) - summed)
        rest = -1 if conjugate else 1, factor, self._wide and not aligned
        self._emit(CONTRACT, parts, *addresses, *offsets, summed, len(columns), jumps, *rest)

    def _passes(self, stretch: Stretch, register: Register) -> Iterable[tuple[int, ...]]:
        """Each one's kind and parts, and where its tables are."""
        bits, shift, lanes = self._bits(register), self._shift, (1 << self._shift) - 1

        def row(step: Turns, flips: int, signs: int) -> tuple[int, ...]:
            return (
                self._unitaries[step],
                flips,
                signs,
                step.flips & lanes,
                step.signs & lanes,
                step.signs >> shift,
            )

        if stretch.diagonal:
            gates = ((self._unitaries[s], s.signs >> shift, s.signs & lanes) for s in stretch.steps)
            yield PHASE, self._parts(bits), *self._span(gates)
        elif bits <= BLOCK_BITS:
            yield (
                ROTATE,
                1,
                *self._span(row(s, s.flips >> shift, s.signs >> shift) for s in stretch.steps),
            )
        else:
            for steps, basis in grouped(stretch.steps, bits, shift):
                tops = sorted(basis)
                local = (
                    row(
                        step,
                        sum((step.flips >> shift + top & 1) << at for at, top in enumerate(tops)),
                        sum(
                            ((step.signs >> shift & basis[top]).bit_count() & 1) << at
                            for at, top in enumerate(tops)
                        ),
                    )
                    for step in steps
                )
                table, jumps = (
                    self._span(local),
                    self._table([*accumulate(map(basis.get, tops), xor), 0]),
                )
                outer = self._table([1 << bit for bit in range(bits) if bit not in basis])
                yield ROTATE, self._parts(bits), *table, jumps, outer

    def _zero(self, address: int, register: Register, ones: int) -> None:
        bits = self._bits(register)
        self._emit(ZERO, self._parts(bits), address, 2 << bits, ones)

    def _bits(self, register: Register) -> int:
        """Of its vector indices."""
        return max(len(register.legs) - self._shift, 0)

    def _parts(self, bits: int) -> int:
        return _PARTS if self._wide and bits >= _LEAST_BITS_FOR_PARTS else 1

    def _allocate(self, register: Register) -> int:
        spare = self._spare[self._bits(register)]
        return spare.pop() if spare else self._reserve(2 << self._bits(register))

    def _reserve(self, vectors: int) -> int:
        self._top += vectors
        return self._top - vectors

    def _table(self, entries: list[int]) -> int:
        self._tables += entries
        return len(self._tables) - len(entries)

    def _span(self, rows: Iterable[Sequence[int]]) -> tuple[int, int]:
        return self._table([n for row in rows for n in row]), len(self._tables)

    def _emit(self, *fields: int) -> None:
        self._instructions.append([*fields] + [0] * (WIDTH - len(fields)))
