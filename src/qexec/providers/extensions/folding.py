"""Amplifying the noise of a circuit that an extension has already compiled."""

from collections.abc import Iterator
from typing import Any

from pytket.circuit import Circuit, Op, OpType

from qexec.providers.extensions.rewriting import Step, rewritten

# Each is inverted by half-turns about Z on its qubits: on both sides of it, or on one.
_Z_AROUND, _Z_BEFORE = {OpType.SX, OpType.SXdg, OpType.V, OpType.Vdg}, {OpType.ZZMax}
_LEFT_ALONE = {OpType.Measure, OpType.Reset, OpType.Rz, OpType.Phase}


def folded(circuit: Circuit, factor: int, fenced: bool) -> Circuit:
    """Each gate is undone and done again. Barriers keep a service from cancelling them."""

    def steps_for(op: Op, units: list[Any]) -> Iterator[Step]:
        yield op, units
        inverse = _inverse(op) if factor > 1 else []
        for parts in (inverse, [op]) * (factor // 2 if inverse else 0):
            if fenced:
                yield None, units
            for part in parts:
                for own in [units] if part.n_qubits == len(units) else zip(units):
                    yield part, list(own)

    return rewritten(circuit, steps_for)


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
