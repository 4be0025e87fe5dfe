"""Replacing the gates of a compiled circuit, while its barriers and conditions stay."""

from collections.abc import Callable, Iterable
from typing import Any

from pytket.circuit import Circuit, Conditional, Op, OpType

from qexec.circuits.convert import empty_circuit

Step = tuple[Op | None, list[Any]]
"""A gate, or `None` for a barrier, and the qubits and bits that it acts on."""


def rewritten(circuit: Circuit, steps_for: Callable[[Op, list[Any]], Iterable[Step]]) -> Circuit:
    """Each gate gives way to its steps, whose gates take over its condition."""
    result = empty_circuit(circuit.qubits, circuit.bits)
    for command in circuit.get_commands():
        op, units, condition = command.op, command.args, dict[str, Any]()
        if op.type == OpType.Barrier:
            result.add_barrier(units)
            continue
        if isinstance(op, Conditional):
            condition = {"condition_bits": units[: op.width], "condition_value": op.value}
            units, op = units[op.width :], op.op
        for part, own in steps_for(op, units):
            if part is None:
                result.add_barrier(own)
            else:
                result.add_gate(part, own, **condition)
    return result
