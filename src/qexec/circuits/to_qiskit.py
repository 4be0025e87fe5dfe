"""From a simplified template to a Qiskit circuit with one bare parameter per slot.

pytket-qiskit converts each kind of gate. It refuses symbols, so the parameters are put in here.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any

from pytket.circuit import Circuit, OpType
from qiskit import QuantumCircuit
from qiskit.circuit import ClassicalRegister, ParameterVector
from qiskit.circuit.library import IGate

from qexec.circuits.template import Gate, Template, Wait
from qexec.support.imports import import_in_turn

SAMPLE_ANGLE = 0.25


@cache
def converted(name: str, n_qubits: int, n_angles: int) -> Any:
    """One gate as a Qiskit circuit, with `SAMPLE_ANGLE` for each of its angles."""
    tk_to_qiskit = import_in_turn("pytket.extensions.qiskit").tk_to_qiskit
    angles, qubits = [SAMPLE_ANGLE] * n_angles, list(range(n_qubits))
    return tk_to_qiskit(Circuit(n_qubits).add_gate(OpType[name], angles, qubits))


@cache
def _twin(name: str, n_qubits: int, n_angles: int) -> Any:
    return converted(name, n_qubits, n_angles).data[0].operation.base_class


def delay_label(wait: Wait) -> str:
    """The label by which a noise model tells the lengths of a circuit's delays apart."""
    return f"delay {wait.amount} {wait.unit}"


def to_measured_qiskit(template: Template) -> Any:
    """A template as a Qiskit circuit with its final measurements.

    `parameters` are the slots, in radians; `metadata["outcome_bits"]` says where wires are read.

    Only for gates whose Qiskit twin takes the same angles, as those of a simplified template do.
    """
    circuit, qubits = QuantumCircuit(template.n_qubits, template.n_bits), range(template.n_qubits)
    slots = iter(ParameterVector("slot", template.n_slots))
    append_gates(circuit, template.gates, qubits, slots, label_delays=True)
    circuit.add_register(ClassicalRegister(len(template.measured), "result"))
    circuit.metadata = {"outcome_bits": measure_wires(circuit, template, qubits, template.n_bits)}
    return circuit


def append_gates(
    circuit: Any,
    gates: Iterable[Gate],
    qubits: Sequence[int],
    slots: Iterator[Any],
    label_delays: bool = False,
) -> None:
    """Add gates to a Qiskit circuit.

    Put the gates' qubit `i` on `qubits[i]`, and take a parameter for each variable angle.
    """
    for gate in gates:
        places = [qubits[qubit] for qubit in gate.qubits]
        with under_condition(circuit, gate):
            if gate.bit is not None:
                circuit.measure(places[0], gate.bit)
            elif gate.wait:
                amount, unit = gate.wait
                circuit.delay(round(amount) if unit == "dt" else amount, places, unit)
                if label_delays:  # A delay's own label is lost in a circuit with conditions.
                    circuit.append(IGate(label=delay_label(gate.wait)), [places])
            elif gate.name == "Barrier":
                circuit.barrier(*places)
            else:
                angles = [next(slots) if a is None else math.pi * a for a in gate.angles]
                kind = _twin(gate.name, len(places), len(angles))
                circuit.append(kind(*angles), places, copy=False)


def under_condition(circuit: Any, gate: Gate) -> ExitStack:
    """A context in which what is added to `circuit` acts only under the gate's condition."""
    conditions = ExitStack()
    for bit, value in gate.condition:
        conditions.enter_context(circuit.if_test((circuit.clbits[bit], value)))
    return conditions


def measure_wires(circuit: Any, template: Template, qubits: Sequence[int], first: int) -> list[int]:
    """Measure into the bits from `first` on. Gives the bit of each of `template.measured`."""
    bits = []
    for bit, wire in enumerate(template.measured, first):
        if wire < template.n_qubits:
            circuit.measure(qubits[wire], bit)
        bits.append(bit if wire < template.n_qubits else wire - template.n_qubits)
    return bits
