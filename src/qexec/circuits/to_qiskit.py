"""From a simplified template to a Qiskit circuit with one bare parameter per slot.

pytket-qiskit converts each kind of gate. It refuses symbols, so the parameters are put in here.
"""

import math
from contextlib import ExitStack
from functools import cache
from typing import Any

from pytket.circuit import Circuit, OpType
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qexec.circuits.template import Template


@cache
def _gate_class(name: str, n_qubits: int, n_angles: int) -> Any:
    from pytket.extensions.qiskit.qiskit_convert import tk_to_qiskit

    circuit = Circuit(n_qubits).add_gate(OpType[name], [0.25] * n_angles, list(range(n_qubits)))
    return tk_to_qiskit(circuit).data[0].operation.base_class


def to_qiskit(template: Template) -> Any:
    """Without the final measurements. `circuit.parameters` are the slots in order, in radians.

    Only for gates whose Qiskit twin takes the same angles, as those of a simplified template do.
    """
    circuit = QuantumCircuit(template.n_qubits, template.n_bits)
    slots = iter(ParameterVector("slot", template.n_slots))
    for gate in template.gates:
        with ExitStack() as conditions:
            for bit, value in gate.condition:
                conditions.enter_context(circuit.if_test((circuit.clbits[bit], value)))
            if gate.bit is not None:
                circuit.measure(gate.qubits[0], gate.bit)
                continue
            angles = [next(slots) if angle is None else math.pi * angle for angle in gate.angles]
            kind = _gate_class(gate.name, len(gate.qubits), len(angles))
            circuit.append(kind(*angles), gate.qubits, copy=False)
    return circuit
