"""From a template back to a pytket circuit."""

from collections.abc import Iterable
from typing import Any

import sympy
from pytket.circuit import Bit, Circuit, OpType, Qubit

from qexec.circuits.template import Template


def slot_symbols(template: Template) -> list[Any]:
    """Plain names, which survive pytket's parser as users' names may not."""
    return [sympy.Symbol(f"p{slot}") for slot in range(template.n_slots)]


def wire_bit(template: Template, wire: int) -> Bit:
    """The bit of `to_pytket(template)` that holds a measured wire."""
    if wire >= template.n_qubits:
        return Bit(wire - template.n_qubits)
    final = [other for other in template.measured if other < template.n_qubits]
    return Bit(template.n_bits + final.index(wire))


def to_pytket(
    template: Template, angles: Iterable[Any] | None = None, measure: bool = True
) -> Circuit:
    """The circuit with `angles` in its slots, or `slot_symbols` by default."""
    values = iter(slot_symbols(template) if angles is None else angles)
    circuit = Circuit(template.n_qubits, template.n_bits)
    for gate in template.gates:
        units: list[Any] = [Qubit(qubit) for qubit in gate.qubits]
        if gate.name == "Barrier":
            # pytket has no delay, so a barrier's data holds it, in the words of OpenQASM 3.
            data = f"delay[{gate.wait.amount}{gate.wait.unit}]" if gate.wait else ""
            circuit.add_barrier(units, data)
            continue
        condition: dict[str, Any] = {}
        if gate.condition:
            condition["condition_bits"] = [Bit(bit) for bit, _ in gate.condition]
            condition["condition_value"] = sum(v << at for at, (_, v) in enumerate(gate.condition))
        units += [] if gate.bit is None else [Bit(gate.bit)]
        parameters = [next(values) if angle is None else angle for angle in gate.angles]
        circuit.add_gate(OpType[gate.name], parameters, units, **condition)
    for wire in template.measured if measure else ():
        if wire < template.n_qubits:
            circuit.add_bit(wire_bit(template, wire))
            circuit.Measure(Qubit(wire), wire_bit(template, wire))
    return circuit
