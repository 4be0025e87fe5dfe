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

from qexec.circuits.template import Gate, Template
from qexec.imports import import_in_turn


@cache
def _converted(name: str, n_qubits: int, n_angles: int) -> list[Any]:
    import_in_turn("pytket.extensions.qiskit")
    from pytket.extensions.qiskit.qiskit_convert import tk_to_qiskit

    circuit = Circuit(n_qubits).add_gate(OpType[name], [0.25] * n_angles, list(range(n_qubits)))
    return [instruction.operation for instruction in tk_to_qiskit(circuit).data]


def qiskit_name(gate: Gate) -> str:
    """Qiskit's name for the gate, or pytket's in lower case if Qiskit has no such gate."""
    operations = _converted(gate.name, len(gate.qubits), len(gate.angles))
    return str(operations[0].name) if len(operations) == 1 else gate.name.lower()


def to_measured_qiskit(template: Template) -> Any:
    """`parameters` are the slots, in radians; `metadata["outcome_bits"]` says where wires are read.

    Only for gates whose Qiskit twin takes the same angles, as those of a simplified template do.
    """
    circuit, qubits = QuantumCircuit(template.n_qubits, template.n_bits), range(template.n_qubits)
    append_gates(circuit, template.gates, qubits, iter(ParameterVector("slot", template.n_slots)))
    circuit.add_register(ClassicalRegister(len(template.measured), "result"))
    circuit.metadata = {"outcome_bits": measure_wires(circuit, template, qubits, template.n_bits)}
    return circuit


def append_gates(
    circuit: Any,
    gates: Iterable[Gate],
    qubits: Sequence[int],
    slots: Iterator[Any],
    label: str | None = None,
) -> None:
    """Put the gates' qubit `i` on `qubits[i]`, and take a parameter for each variable angle."""
    for gate in gates:
        with under_condition(circuit, gate):
            if gate.bit is not None:
                circuit.measure(qubits[gate.qubits[0]], gate.bit)
                continue
            angles = [next(slots) if angle is None else math.pi * angle for angle in gate.angles]
            kind = _converted(gate.name, len(gate.qubits), len(angles))[0].base_class
            circuit.append(kind(*angles, label=label), [qubits[q] for q in gate.qubits], copy=False)


def under_condition(circuit: Any, gate: Gate) -> ExitStack:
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
