"""Any circuit as a unitary one, of rotations, phases and CX.

A measurement copies its qubit to a new wire, a reset moves on to a new wire, and a condition is a
control. Each wire ends by being read, post-selected or discarded.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Op, Rewritten
from qexec.support.limits import MAX_GATES, check_limit

_FORTH, _BACK = Affine(0.5), Affine(-0.5)
_Condition = Sequence[tuple[int, int]]


class Unitary(NamedTuple):
    ops: list[Op]
    """Rx, Ry, CX, and Rz about the parity of any number of wires. Angles are in the first slots."""
    n_wires: int
    readout: tuple[int, ...]
    postselect: dict[int, int]


def as_unitary(circuit: Rewritten) -> Unitary:
    form, variables = circuit[0], iter(circuit.angles)
    builder = _Builder(form.n_qubits + form.n_bits)
    wire, written = list(range(builder.n_wires)), set()
    for gate in form.gates:
        angle = (
            Affine()
            if not gate.angles
            else next(variables)
            if gate.angles[0] is None
            else Affine(gate.angles[0])
        )
        on = tuple(wire[qubit] for qubit in gate.qubits)
        condition = [(wire[form.n_qubits + bit], value) for bit, value in gate.condition]
        if gate.name == "SWAP" and not condition:
            wire[gate.qubits[1]], wire[gate.qubits[0]] = on
        elif gate.name not in ("Measure", "Reset"):
            builder.gate(gate.name, on, angle, condition)
        elif (
            gate.bit is not None
            and gate.bit not in written
            and gate.bit not in dict(gate.condition)
        ):
            builder.gate("CX", (on[0], wire[form.n_qubits + gate.bit]), angle, condition)
        else:
            holder = gate.qubits[0] if gate.bit is None else form.n_qubits + gate.bit
            old, fresh = wire[holder], builder.fresh()
            if gate.name == "Measure":
                builder.gate("CX", (on[0], fresh), angle, condition)
            if condition:
                copied = [(builder.fresh(w) if w == old else w, value) for w, value in condition]
                builder.gate("SWAP", (old, fresh), angle, copied)
            else:
                wire[holder] = fresh
        written.add(gate.bit)
    selected = {wire[at]: value for at, value in form.postselect}
    ops = [op for op in builder.ops if op]
    return Unitary(ops, builder.n_wires, tuple(wire[at] for at in form.readout), selected)


class _Builder:
    def __init__(self, n_wires: int) -> None:
        self.n_wires = n_wires
        self.ops: list[Op | None] = []
        self._history: dict[int, list[int]] = {}

    def fresh(self, copy_of: int | None = None) -> int:
        self.n_wires += 1
        if copy_of is not None:
            self._add(Op("CX", (copy_of, self.n_wires - 1)))
        return self.n_wires - 1

    def gate(self, name: str, on: tuple[int, ...], angle: Affine, condition: _Condition) -> None:
        if name == "SWAP":
            self._add(Op("CX", on[::-1]))
            self.gate("CX", on, angle, condition)
            self._add(Op("CX", on[::-1]))
        elif not condition and name == "CZ":
            # The turns cost nothing beside other one-qubit gates, and cancel between two CZ.
            control, target = sorted(on, key=self._welcome)
            self._between_turns(target, "Ry", [Op("CX", (control, target))], _FORTH)
        elif not condition:
            self._add(Op("Rz" if name == "ZZPhase" else name, on, angle))
        elif name == "CZ":
            self._add_all(_phases((), Affine(-2.0), [*condition, *((wire, 1) for wire in on)]))
        elif name == "CX":
            controls = [*condition, *((wire, 1) for wire in on)]
            self._between_turns(on[1], "Ry", _phases((), Affine(-2.0), controls), _BACK)
        elif name in ("Rz", "ZZPhase"):
            self._add_all(_phases(on, angle, condition))
        else:
            axis, turn = ("Ry", _BACK) if name == "Rx" else ("Rx", _FORTH)
            self._between_turns(on[0], axis, _phases(on, angle, condition), turn)

    def _between_turns(
        self, wire: int, axis: str, ops: Iterator[Op] | list[Op], turn: Affine
    ) -> None:
        self._add_all([Op(axis, (wire,), turn), *ops, Op(axis, (wire,), turn.scaled(-1))])

    def _add_all(self, ops: Iterator[Op] | list[Op]) -> None:
        for op in ops:
            self._add(op)
        check_limit(len(self.ops), 4 * MAX_GATES, "gates, once conditions are written out")

    def _last(self, wire: int, depth: int = 1) -> Op | None:
        history = self._history.get(wire, ())
        return self.ops[history[-depth]] if len(history) >= depth else None

    def _welcome(self, wire: int) -> int:
        last = self._last(wire)
        return 1 if last is None else (len(last.qubits) == 1) + (last == Op("Ry", (wire,), _BACK))

    def _take_back(self, wire: int) -> None:
        at = self._history[wire][-1]
        op, self.ops[at] = self.ops[at], None
        for other in op.qubits if op else ():
            self._history[other].pop()

    def _add(self, op: Op) -> None:
        wire, last = op.qubits[-1], self._last(op.qubits[-1])
        if (
            last
            and op.name in ("Rx", "Ry")
            and last[:2] == op[:2]
            and not (op.angle.terms or last.angle.terms)
        ):
            self._take_back(wire)
            op = op._replace(angle=Affine(op.angle.constant + last.angle.constant))
            if not op.angle.constant:
                return
        elif last and op.name == "CX" and last[:2] == ("Rz", (wire,)) and self._is_last_but_one(op):
            self._take_back(wire)  # CX, Rz, CX is diagonal, and may join a run.
            self._take_back(wire)
            op = Op("Rz", op.qubits, last.angle)
        for each in op.qubits:
            self._history.setdefault(each, []).append(len(self.ops))
        self.ops.append(op)

    def _is_last_but_one(self, cx: Op) -> bool:
        return self._last(cx.qubits[1], 2) == cx and self._last(cx.qubits[1], 2) is self._last(
            cx.qubits[0]
        )


def _phases(on: tuple[int, ...], angle: Affine, controls: _Condition) -> Iterator[Op]:
    """A turn about the parity of `on` where the controls hold, as turns about other parities."""
    check_limit(1 << len(controls), MAX_GATES, "gates, once conditions are written out")
    for size in range(not on, len(controls) + 1):
        for chosen in combinations(controls, size):
            sign = (-1) ** sum(value for _, value in chosen)
            wires = (*(wire for wire, _ in chosen), *on)
            yield Op("Rz", wires, angle.scaled(sign / (1 << len(controls))))
