"""From any pytket circuit to a template and the expressions of its angles."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from pytket.circuit import Bit, Circuit, Command, Conditional, OpType, Qubit

from qexec.arrays import Ints
from qexec.circuits.boxes import flatten
from qexec.circuits.expressions import Expression, from_sympy, symbols_of
from qexec.circuits.template import Gate, Template
from qexec.errors import InputError, listing
from qexec.limits import MAX_GATES, MAX_QUBITS, MAX_READOUT_QUBITS, check_limit

QubitLike = int | Qubit
_NOT_UNITARY = {OpType.Measure, OpType.Reset, OpType.Barrier}


@dataclass(frozen=True, eq=False)
class Normalised:
    template: Template
    expressions: tuple[Expression, ...]
    """One for each of the template's slots."""
    symbols: tuple[str, ...]
    """Every symbol of the circuit, sorted, including any that no angle depends on."""
    requested: tuple[int, ...]
    """The wires to read as the user listed them, who may repeat one or list a post-selected one."""

    @cached_property
    def outcome_positions(self) -> Ints:
        """Where each of the template's outcomes lies among those of the requested wires."""
        template, outcomes = self.template, np.arange(self.template.n_outcomes)
        values: dict[int, Any] = dict(template.postselect)
        values |= {wire: outcomes >> at & 1 for at, wire in enumerate(reversed(template.readout))}
        places = enumerate(reversed(self.requested))
        return sum((values[wire] << at for at, wire in places), np.zeros_like(outcomes))


def normalise(
    circuit: Circuit,
    readout: Sequence[QubitLike] | None = None,
    postselect: Mapping[QubitLike, int] | None = None,
) -> Normalised:
    """Flatten a circuit, keeping its gates and barriers as written."""
    if not isinstance(circuit, Circuit):
        raise InputError(f"Expected a pytket Circuit, not {type(circuit).__name__}.")
    if not circuit.n_qubits:
        raise InputError("The circuit has no qubits.")
    check_limit(circuit.n_qubits, MAX_QUBITS, "qubits")
    check_limit(circuit.n_gates, MAX_GATES, "gates")
    flat, permutation = flatten(circuit)
    wires = {qubit: position for position, qubit in enumerate(circuit.qubits)}
    commands, final = _split_final_measurements(flat)
    bits = _mid_circuit_bits(commands)
    expressions: list[Expression] = []
    gates = [gate for command in commands for gate in _gates(command, wires, bits, expressions)]

    # Commands name a wire by the qubit it starts on, and users name it by the one it ends on.
    ending_on = {end: wires[start] for start, end in permutation.items()}
    selected = _selection(circuit, ending_on, postselect or {})
    written = {gate.bit for gate in gates}
    holding = {bit: len(wires) + at for bit, at in bits.items() if at in written}
    holding |= {bit: wires[qubit] for bit, qubit in final.items()}
    if readout is not None:
        requested = [ending_on[_qubit(circuit, qubit)] for qubit in _as_list(readout)]
    elif holding:
        requested = [holding[bit] for bit in circuit.bits if bit in holding]
    else:
        requested = [ending_on[q] for q in circuit.qubits if ending_on[q] not in selected]
    check_limit(len(requested), MAX_READOUT_QUBITS, "readout qubits")
    distinct = tuple(wire for wire in dict.fromkeys(requested) if wire not in selected)
    template = Template(len(wires), tuple(gates), distinct, tuple(selected.items()), len(bits))
    names = {symbol.name for symbol in circuit.free_symbols()}
    names.update(name for expression in expressions for name in symbols_of(expression))
    return Normalised(template, tuple(expressions), tuple(sorted(names)), tuple(requested))


def _split_final_measurements(commands: list[Command]) -> tuple[list[Command], dict[Bit, Qubit]]:
    """A measurement is final if nothing later acts on its qubit or depends on its bit."""
    used: set[Any] = set()
    final: dict[Bit, Qubit] = {}
    rest = []
    for command in reversed(commands):
        kind = command.op.type
        if (
            kind == OpType.Measure
            and used.isdisjoint(command.args)
            and command.bits[0] not in final
        ):
            final[command.bits[0]] = command.qubits[0]
            continue
        rest.append(command)
        if kind != OpType.Barrier:
            used.update(command.args)
    return rest[::-1], final


def _mid_circuit_bits(commands: list[Command]) -> dict[Bit, int]:
    acting = (command for command in commands if command.op.type != OpType.Barrier)
    bits = {unit for command in acting for unit in command.args if isinstance(unit, Bit)}
    return {bit: position for position, bit in enumerate(sorted(bits))}


def _gates(
    command: Command, wires: dict[Qubit, int], bits: dict[Bit, int], expressions: list[Expression]
) -> list[Gate]:
    """The command as a gate, if it has any effect. Appends its variable angles to `expressions`."""
    op: Any = command.op
    units: list[Any] = command.args
    condition: list[tuple[int, int]] = []
    while isinstance(op, Conditional):
        condition += [(bits[bit], op.value >> at & 1) for at, bit in enumerate(units[: op.width])]
        op, units = op.op, units[op.width :]
    qubits = tuple(wires[unit] for unit in units if isinstance(unit, Qubit))
    if op.type == OpType.Phase or (op.type == OpType.Barrier and not qubits):
        return []
    if op.type not in _NOT_UNITARY and (not op.is_gate() or op.type == OpType.Collapse):
        raise InputError(
            f"The operation {op.type.name} is not supported. Circuits may hold unitary gates, "
            "boxes, barriers, Measure, Reset and conditions on bits."
        )
    angles = [] if op.type in _NOT_UNITARY else [from_sympy(angle) for angle in op.params]
    if any(isinstance(angle, float) and not math.isfinite(angle) for angle in angles):
        raise InputError(f"The gate {command} has an angle that is not finite.")
    expressions += [angle for angle in angles if not isinstance(angle, float)]
    constants = tuple(angle if isinstance(angle, float) else None for angle in angles)
    bit = bits[units[1]] if op.type == OpType.Measure else None
    return [Gate(op.type.name, qubits, constants, bit, tuple(condition))]


def _selection(
    circuit: Circuit, ending_on: dict[Qubit, int], postselect: Mapping[QubitLike, int]
) -> dict[int, int]:
    if not isinstance(postselect, Mapping):
        raise InputError("postselect maps each qubit to its required bit, such as {1: 0}.")
    selected: dict[int, int] = {}
    for qubit, value in postselect.items():
        if value not in (0, 1):
            raise InputError(f"Qubit {qubit} is post-selected on {value!r}. Use 0 or 1.")
        if selected.setdefault(ending_on[_qubit(circuit, qubit)], int(value)) != value:
            raise InputError(f"Qubit {qubit} is post-selected on both 0 and 1.")
    return selected


def _as_list(readout: Any) -> list[QubitLike]:
    return list(readout) if np.iterable(readout) else [readout]


def _qubit(circuit: Circuit, qubit: QubitLike) -> Qubit:
    qubits = circuit.qubits
    if isinstance(qubit, Qubit) and qubit in qubits:
        return qubit
    if isinstance(qubit, Integral) and 0 <= int(qubit) < len(qubits):
        return qubits[int(qubit)]
    raise InputError(
        f"The circuit has no qubit {qubit!r}. Give a position from 0 to {len(qubits) - 1}, "
        f"or one of {listing(qubits)}."
    )
