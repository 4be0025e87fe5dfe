"""From a template back to a pytket circuit."""

from collections.abc import Iterable
from typing import Any

import sympy
from pytket.circuit import Bit, Circuit, OpType, Qubit

from qexec.circuits.template import Template, Wait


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
            _add_barrier(circuit, units, gate.wait)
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


def _add_barrier(circuit: Circuit, units: list[Any], wait: Wait | None) -> None:
    """pytket has no delay. It writes a wait as a barrier on one qubit, with `sleep(seconds)`."""
    if not wait or len(units) > 1:
        circuit.add_barrier(units)
    if wait:
        text = f"sleep({wait.amount})" if wait.unit == "s" else f"delay({wait.amount} dt)"
        for unit in units:
            circuit.add_barrier([unit], text)
