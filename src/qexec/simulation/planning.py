"""Planning a simulation as small registers that are joined late and shrunk early.

A register is pure, with one index bit for each wire, or mixed. In a mixed one, a wire that is still
in use has a ket and a bra bit, one that is waiting to be read has a single bit, and a discarded one
has none.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from qexec.circuits.lowering import Op
from qexec.circuits.memo import memoised
from qexec.circuits.observables import Observables
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Template
from qexec.simulation.scheduling import finishing_early
from qexec.simulation.unitary import Unitary, as_unitary

_KET, _BRA, _VALUE = range(3)
_Leg = tuple[int, int]
"""A wire, and which of those three its bit is."""

# Up to here, searching for a plan takes longer than it could save.
_FEW_WIRES = 5
NARROW_BITS, NARROW_BITS_WITH_MANY_ROWS = 9, 12
"""Up to so many, a vector holds eight rows."""
# In elements that one gate passes over: a term of a sum in each layout, and any instruction.
_NARROW_TERM, _WIDE_TERM, _OVERHEAD = 1, 16, 8


class Source(NamedTuple):
    """How a register comes from one or two others, or from the first and its own conjugate."""

    inputs: tuple["Register", ...]
    columns: list[tuple[int, int, int]]
    """For each binary variable, the bits that it sets in the result and in each factor."""
    squares: bool = False
    projection: tuple[int, int] = (0, 0)
    """A mask of bits of the input, and their required value."""


@dataclass(eq=False)
class Register:
    legs: list[_Leg]
    """From the lowest bit up."""
    mixed: bool
    source: Source | None = None
    """`None` for the zero state."""
    ops: list[Op] = field(default_factory=list)
    """On its bits."""


class Plan(NamedTuple):
    registers: list[Register]
    """Each comes after its inputs. The last holds the probabilities or, if coherent, the state."""
    bits: int
    """Of the largest."""
    wide: bool

    @property
    def cost(self) -> int:
        """For one row, in elements that a gate passes over."""
        term, total = _WIDE_TERM if self.wide else _NARROW_TERM, 0
        for each in self.registers:
            total += sum(op.name != "CX" for op in each.ops) * ((1 << len(each.legs)) + _OVERHEAD)
            total += (term << len(each.source.columns)) + _OVERHEAD if each.source else 0
        return total


def cost_of(plan: Plan, observed: Observables | None) -> int:
    """With the terms of any observables, which cost about a third of a gate each."""
    terms = np.count_nonzero(observed.weights) if observed else 0
    return plan.cost + (int(terms) << len(plan.registers[-1].legs)) // 3


@memoised
def plan_of(template: Template, narrow_bits: int = NARROW_BITS) -> Plan:
    circuit = as_unitary(simplify(template))
    planner = partial(_Planner, circuit, template.coherent)
    together = partial(planner(circuit.ops, early=True, mixing=False).plan, narrow_bits)
    if circuit.n_wires <= _FEW_WIRES or len(circuit.readout) == circuit.n_wires > narrow_bits:
        return together()
    ops, discards = finishing_early(circuit), circuit.n_wires > len(template.measured)
    ways = {False, discards and not template.coherent}
    plans = [planner(ops, False, mixing).plan(narrow_bits) for mixing in ways]
    if circuit.n_wires <= min(plan.bits for plan in plans) + _FEW_WIRES:
        plans.append(together())
    return min(plans, key=lambda plan: plan.cost)


class _Planner:
    """`early` starts connected wires in one register. `mixing` traces out what is discarded."""

    def __init__(
        self, circuit: Unitary, coherent: bool, ops: list[Op], early: bool, mixing: bool
    ) -> None:
        self._coherent = coherent
        self._circuit, self._ops, self._early, self._mixing = circuit, ops, early, mixing
        self._rank = {wire: at for at, wire in enumerate(reversed(circuit.readout))}
        self._registers: list[Register] = []
        self._home: dict[int, Register] = {}
        self._finished: set[int] = set()
        self._results: list[Register] = []

    def plan(self, narrow_bits: int) -> Plan:
        last = {wire: at for at, op in enumerate(self._ops) for wire in op.qubits}
        idle = [wire for wire in (*self._rank, *self._circuit.postselect) if wire not in last]
        for wires in _connected(self._ops) if self._early else ():
            self._add(Register(self._sorted([(wire, _KET) for wire in wires]), False))
        for at, op in enumerate(self._ops):
            self._apply(op)
            for wire in op.qubits:
                if last[wire] == at:
                    self._finish(wire)
        for wire in idle:
            self._of(wire)
            self._finish(wire)
        result, *others = sorted(self._results, key=lambda each: len(each.legs)) or [
            self._mixed(self._of(0), True)
        ]
        for other in others:
            result = self._joined(result, other)
        bits = max(len(register.legs) for register in self._registers)
        return Plan(self._registers, bits, bits > narrow_bits)

    def _apply(self, op: Op) -> None:
        register = self._of(op.qubits[0])
        for wire in op.qubits[1:]:
            if (other := self._of(wire)) is not register:
                register = self._joined(register, other)
        for side in (_KET, _BRA)[: 1 + register.mixed]:
            bits = tuple(register.legs.index((wire, side)) for wire in op.qubits)
            conjugate = side == _BRA and op.name in ("Rx", "Rz")
            register.ops.append(Op(op.name, bits, op.angle.scaled(-1) if conjugate else op.angle))

    def _finish(self, wire: int) -> None:
        register, value = self._home[wire], self._circuit.postselect.get(wire)
        self._finished.add(wire)
        if value is not None or register.mixed:
            kept = [leg for leg in register.legs if leg[0] != wire]
            kept += [(wire, _VALUE)] * (wire in self._rank)
            own = [(wire, _VALUE) if leg[0] == wire else leg for leg in register.legs]
            mask = _bits(own, (wire, _VALUE)) * (value is not None)
            named = [None if mask >> bit & 1 else leg for bit, leg in enumerate(own)]
            register = self._derived(
                kept, register.mixed, [register], [named], (mask, mask * (value or 0))
            )
        wires = {wire for wire, _ in register.legs}
        live = len(wires - self._finished)
        if not live:
            self._results.append(register if self._coherent else self._mixed(register))
        elif self._mixing and len((wires & self._finished) - self._rank.keys()) > live:
            self._mixed(register)

    def _of(self, wire: int) -> Register:
        return self._home.get(wire) or self._add(Register([(wire, _KET)], False))

    def _mixed(self, register: Register, finished: bool = False) -> Register:
        if register.mixed:
            return register
        kets, bras = (
            [(w, _VALUE if finished or w in self._finished else side) for w, _ in register.legs]
            for side in (_KET, _BRA)
        )
        legs = [leg for leg in {*kets, *bras} if leg[1] != _VALUE or leg[0] in self._rank]
        return self._derived(legs, True, [register], [kets, bras])

    def _joined(self, a: Register, b: Register) -> Register:
        if a.mixed or b.mixed:
            a, b = self._mixed(a), self._mixed(b)
        return self._derived(a.legs + b.legs, a.mixed, [a, b], [a.legs, b.legs])

    def _derived(
        self,
        legs: list[_Leg],
        mixed: bool,
        inputs: list[Register],
        factors: Sequence[Sequence[_Leg | None]],
        projection: tuple[int, int] = (0, 0),
    ) -> Register:
        """`factors` names the variable of each factor's bits. Those not in `legs` are summed."""
        legs, columns = self._sorted(legs), dict[Hashable, list[int]]()
        for role, variables in enumerate([legs, *factors]):
            for bit, variable in enumerate(variables):
                columns.setdefault(variable, [0, 0, 0])[role] |= 1 << bit
        used = [(a, b, c) for variable, (a, b, c) in columns.items() if variable is not None]
        source = Source(tuple(inputs), used, len(factors) > len(inputs), projection)
        return self._add(Register(legs, mixed, source))

    def _sorted(self, legs: list[_Leg]) -> list[_Leg]:
        """Readout comes first, in the order of the result, which then needs no rearranging."""
        return sorted(legs, key=lambda leg: (self._rank.get(leg[0], len(self._rank)), leg))

    def _add(self, register: Register) -> Register:
        self._registers.append(register)
        self._home.update((wire, register) for wire, _ in register.legs)
        return register


def _bits(legs: Sequence[_Leg], wanted: _Leg) -> int:
    return sum(1 << bit for bit, leg in enumerate(legs) if leg == wanted)


def _connected(ops: list[Op]) -> list[list[int]]:
    groups: dict[int, list[int]] = {}
    for op in ops:
        first = groups.setdefault(op.qubits[0], [op.qubits[0]])
        for wire in op.qubits[1:]:
            if (other := groups.setdefault(wire, [wire])) is not first:
                first += other
                groups.update(dict.fromkeys(other, first))
    return list({id(group): group for group in groups.values()}.values())
