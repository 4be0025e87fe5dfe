"""Amplifying the noise of a circuit that an extension has already compiled."""

from typing import Any

from pytket.circuit import Circuit, Conditional, Op, OpType

from qexec.circuits.convert import empty_circuit

# Each is inverted by half-turns about Z on its qubits: on both sides of it, or on one.
_Z_AROUND, _Z_BEFORE = {OpType.SX, OpType.SXdg, OpType.V, OpType.Vdg}, {OpType.ZZMax}
_LEFT_ALONE = {OpType.Measure, OpType.Reset, OpType.Rz, OpType.Phase}


def folded(circuit: Circuit, factor: int, fenced: bool) -> Circuit:
    """Each gate is undone and done again. Barriers keep a service from cancelling them."""
    result = empty_circuit(circuit.qubits, circuit.bits)
    for command in circuit.get_commands():
        op, units, condition = command.op, command.args, dict[str, Any]()
        if op.type == OpType.Barrier:
            result.add_barrier(units)
            continue
        if isinstance(op, Conditional):
            condition = {"condition_bits": units[: op.width], "condition_value": op.value}
            units, op = units[op.width :], op.op
        result.add_gate(op, units, **condition)
        inverse = _inverse(op) if factor > 1 else []
        for parts in (inverse, [op]) * (factor // 2 if inverse else 0):
            if fenced:
                result.add_barrier(units)
            for part in parts:
                for own in [units] if part.n_qubits == len(units) else zip(units):
                    result.add_gate(part, list(own), **condition)
    return result


def _inverse(op: Op) -> list[Op]:
    """By a gate of the same kind, which has the same noise. Empty if it is not to be folded."""
    turn = Op.create(OpType.Rz, 1)
    if op.type in _LEFT_ALONE or not op.is_gate():
        return []
    if op.type in _Z_AROUND | _Z_BEFORE:
        return [turn, op, *[turn] * (op.type in _Z_AROUND)]
    if op.dagger.type == op.type:
        return [op.dagger]
    if op.n_qubits > 1:
        raise ValueError(f"its {op.type.name} gate has no inverse of the same kind")
    return []
