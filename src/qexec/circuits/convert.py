"""Building pytket circuits, from templates or gate by gate."""

from collections.abc import Iterable, Mapping
from typing import Any

from pytket.circuit import Bit, Circuit, OpType, Qubit

from qexec.circuits.template import Template


def wire_bit(template: Template, wire: int) -> Bit:
    """The bit of `to_pytket(template)` that holds a measured wire."""
    if wire >= template.n_qubits:
        return Bit(wire - template.n_qubits)
    final = [other for other in template.measured if other < template.n_qubits]
    return Bit(template.n_bits + final.index(wire))


def add_gate(
    circuit: Circuit,
    kind: OpType,
    angles: list[Any],
    units: list[Any],
    condition: Mapping[Bit, int],
    data: str = "",
) -> None:
    """Append a gate, or a barrier with `data`, that acts if the bits hold `condition`'s values."""
    bits, value = list(condition), sum(bit << at for at, bit in enumerate(condition.values()))
    if kind == OpType.Barrier and bits:
        circuit.add_conditional_barrier(units, bits, value, data)
    elif kind == OpType.Barrier:
        circuit.add_barrier(units, data)
    elif bits:
        circuit.add_gate(kind, angles, units, condition_bits=bits, condition_value=value)
    else:
        circuit.add_gate(kind, angles, units)


def to_pytket(template: Template, angles: Iterable[float]) -> Circuit:
    """Make the pytket circuit of one row of a request, with its final measurements.

    Args:
        template: The circuit's shape.
        angles: A value for each of its slots, in half-turns.
    """
    values, circuit = iter(angles), Circuit(template.n_qubits, template.n_bits)
    for gate in template.gates:
        units = [*map(Qubit, gate.qubits), *([] if gate.bit is None else [Bit(gate.bit)])]
        parameters = [next(values) if angle is None else angle for angle in gate.angles]
        condition = {Bit(bit): value for bit, value in gate.condition if gate.name != "Barrier"}
        # pytket has no delay, so a barrier's data holds it, in the words of OpenQASM 3.
        data = f"delay[{gate.wait.amount}{gate.wait.unit}]" if gate.wait else ""
        add_gate(circuit, OpType[gate.name], parameters, units, condition, data)
    for wire in template.measured:
        if wire < template.n_qubits:
            circuit.add_bit(wire_bit(template, wire))
            circuit.Measure(Qubit(wire), wire_bit(template, wire))
    return circuit


def empty_circuit(qubits: Iterable[Qubit], bits: Iterable[Bit] = ()) -> Circuit:
    """A circuit with no gates, on qubits and bits that already have their names."""
    circuit = Circuit()
    for qubit in qubits:
        circuit.add_qubit(qubit)
    for bit in bits:
        circuit.add_bit(bit)
    return circuit
