"""From any pytket circuit to a template and the expressions of its angles."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from pytket.circuit import Circuit, OpType, Qubit

from qexec.circuits.boxes import flatten
from qexec.circuits.classical import Action, BitVersion, resolve
from qexec.circuits.delays import wait_of
from qexec.circuits.diagram_outputs import Attached, attached_to
from qexec.circuits.expressions import Expression, from_sympy, symbols_of
from qexec.circuits.template import Gate, Template
from qexec.errors import InputError, listing
from qexec.support.arrays import Ints
from qexec.support.limits import MAX_GATES, MAX_QUBITS, check_limit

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
    readout: Sequence[QubitLike] | QubitLike | None = None,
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
    actions, versions = resolve(flat)
    actions, final = _split_final_measurements(actions)
    bits = _mid_circuit_bits(actions)
    expressions: list[Expression] = []
    gates = [gate for action in actions for gate in _gates(action, wires, bits, expressions)]

    # Commands name a wire by the qubit it starts on, and users name it by the one it ends on.
    ending_on = {end: wires[start] for start, end in permutation.items()}
    kept = {version: len(wires) + at for version, at in bits.items()}
    kept |= {version: wires[qubit] for version, qubit in final.items()}
    holding = {bit: kept[versions[bit]] for bit in circuit.bits if versions.get(bit) in kept}
    selected = _selection(circuit, ending_on, postselect or {})
    measured = list(holding.values())
    if attached := attached_to(circuit):
        ends = {qubit: wire for qubit, wire in ending_on.items() if wire in measured}
        measured = _select_as_attached(attached, {**ends, **holding}, selected)
    if readout is not None:
        requested = [ending_on[_qubit(circuit, qubit)] for qubit in _as_list(readout)]
    else:
        free = (ending_on[q] for q in circuit.qubits if ending_on[q] not in selected)
        requested = measured or list(free)
    check_limit(len(requested), 2 * MAX_QUBITS, "readout qubits and bits")
    distinct = tuple(wire for wire in dict.fromkeys(requested) if wire not in selected)
    template = Template(len(wires), tuple(gates), distinct, tuple(selected.items()), len(bits))
    names = {symbol.name for symbol in circuit.free_symbols()}
    names.update(name for expression in expressions for name in symbols_of(expression))
    return Normalised(template, tuple(expressions), tuple(sorted(names)), tuple(requested))


def _split_final_measurements(
    actions: list[Action],
) -> tuple[list[Action], dict[BitVersion, Qubit]]:
    """A measurement is final if nothing later acts on its qubit or depends on its bit."""
    used: set[Any] = set()
    final: dict[BitVersion, Qubit] = {}
    moved: dict[Qubit, int] = {}
    rest = []
    for at, action in reversed(list(enumerate(actions))):
        version = action.target
        if (
            version
            and not action.condition
            and version not in final
            and used.isdisjoint([version, *action.qubits])
        ):
            final[version], moved[action.qubits[0]] = action.qubits[0], at
            continue
        rest.append((at, action))
        used.update(action.condition)
        if action.op.type != OpType.Barrier:
            used.update([version, *action.qubits])

    def before_measurement(at: int, action: Action) -> Action:
        """A final measurement moves to the end, so a wait after it would let its qubit decay."""
        if action.op.type != OpType.Barrier or not wait_of(action.op.data):
            return action
        return action._replace(qubits=[q for q in action.qubits if at < moved.get(q, math.inf)])

    return [before_measurement(*each) for each in reversed(rest)], final


def _mid_circuit_bits(actions: list[Action]) -> dict[BitVersion, int]:
    versions = {
        version for action in actions for version in (action.target, *action.condition) if version
    }
    return {version: position for position, version in enumerate(sorted(versions))}


def _gates(
    action: Action,
    wires: dict[Qubit, int],
    bits: dict[BitVersion, int],
    expressions: list[Expression],
) -> list[Gate]:
    """As a gate, if it has any effect. Appends its variable angles to `expressions`."""
    op, qubits = action.op, tuple(wires[qubit] for qubit in action.qubits)
    # A phase under a condition is global as well, since measured branches never interfere.
    if op.type == OpType.Phase or (op.type == OpType.Barrier and not qubits):
        return []
    if op.type not in _NOT_UNITARY and (not op.is_gate() or op.type == OpType.Collapse):
        raise InputError(
            f"The operation {op.type.name} is not supported. Circuits may hold unitary gates, "
            "boxes, barriers, Measure, Reset and conditions on bits and their logic."
        )
    angles = [] if op.type in _NOT_UNITARY else [from_sympy(angle) for angle in op.params]
    if any(isinstance(angle, float) and not math.isfinite(angle) for angle in angles):
        raise InputError(
            f"The gate {op} on {listing(action.qubits)} has an angle that is not finite."
        )
    expressions += [angle for angle in angles if not isinstance(angle, float)]
    constants = tuple(angle if isinstance(angle, float) else None for angle in angles)
    bit = bits[action.target] if action.target else None
    condition = tuple((bits[version], value) for version, value in action.condition.items())
    wait = wait_of(op.data) if op.type == OpType.Barrier else None
    return [Gate(op.type.name, qubits, constants, bit, condition, wait)]


def _select_as_attached(
    attached: Attached, wires: Mapping[Any, int], selected: dict[int, int]
) -> list[int]:
    """Add a diagram's post-selection to `selected`, and give the wires of its measured outputs."""
    for unit, value in attached.post_selection:
        if unit not in wires or value not in (0, 1):
            raise InputError(
                f"The circuit's post_selection asks {value!r} of {unit}. "
                "It must ask 0 or 1 of something that is measured last."
            )
        if selected.setdefault(wires[unit], int(value)) != value:
            raise InputError(f"postselect contradicts the circuit's post_selection on {unit}.")
    return [wires[unit] for unit in attached.outputs if unit in wires]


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
