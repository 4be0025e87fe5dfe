"""From OpenQASM text to a pytket circuit. The file's radians become half-turns."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import sympy
from pytket.circuit import Bit, Circuit, OpType, Qubit
from pytket.qasm.qasm import NOPARAM_COMMANDS, PARAM_COMMANDS

from qexec.circuits.angle_syntax import MAX_TOTAL_TERMS, Angle, evaluate
from qexec.circuits.qasm_syntax import Call, Definition, Parser, Program
from qexec.errors import InputError
from qexec.limits import check_limit

# What the standard libraries have beside qelib1.inc: pytket's name, angles and qubits.
_OTHER_GATES = {
    "U": ("U3", 3, 1), "CX": ("CX", 0, 2), "gphase": ("Phase", 1, 0), "phase": ("U1", 1, 1),
    "cphase": ("CU1", 1, 2), "Rz": ("Rz", 1, 1), "U1q": ("PhasedX", 2, 1), "ZZ": ("ZZMax", 0, 2),
    "RZZ": ("ZZPhase", 1, 2), "Rxxyyzz": ("TK2", 3, 2),
}  # fmt: skip


def from_qasm(text: str, source: str) -> Circuit:
    parser = Parser(text, _standard_gates())
    builder = None
    try:
        builder = _Builder(parser.parse())
        return builder.build()
    except InputError as error:
        offset = builder.offset if builder else parser.tokens.offset
        line = text.count("\n", 0, offset) + 1
        raise InputError(f"{source}, line {line}: {error}") from None


@cache
def _standard_gates() -> dict[str, Definition]:
    """The gates of pytket's copy of qelib1.inc, as pytket's own gates wherever it has one."""
    others = {name: Definition(a, q, OpType[kind]) for name, (kind, a, q) in _OTHER_GATES.items()}
    library = files("pytket.qasm").joinpath("includes/qelib1.inc").read_text(encoding="utf-8")
    gates = Parser(library, others).parse().gates
    for name, kind in (NOPARAM_COMMANDS | PARAM_COMMANDS | {"cp": OpType.CU1}).items():
        if name in gates:
            gates[name] = Definition(gates[name].n_angles, gates[name].n_qubits, kind)
    return gates


class _Builder:
    def __init__(self, program: Program) -> None:
        self._program, self._circuit, self._terms = program, Circuit(), 0
        self.offset = 0

    def build(self) -> Circuit:
        for unit in (unit for units in self._program.registers.values() for unit in units):
            (self._circuit.add_qubit if isinstance(unit, Qubit) else self._circuit.add_bit)(unit)
        for call in self._program.calls:
            self.offset = call.offset
            self._expand(call, self._program.constants, call.units, call.condition)
        return self._circuit

    def _expand(
        self,
        call: Call,
        known: Mapping[str, Angle],
        units: Sequence[Any],
        condition: Mapping[Bit, int],
    ) -> None:
        gate, angles = call.gate, [evaluate(angle, known) for angle in call.angles]
        self._terms += sum(angle.terms for angle in angles)
        check_limit(self._terms, MAX_TOTAL_TERMS, "terms in the circuit's angles")
        if gate.native is not None:
            self._add(gate.native, [_half_turns(a.value) for a in angles], list(units), condition)
            return
        inner = {**self._program.constants, **dict(zip(gate.parameters, angles, strict=True))}
        for part in gate.body:
            self._expand(part, inner, [units[at] for at in part.units], condition)

    def _add(
        self, kind: OpType, angles: list[Any], units: list[Any], condition: Mapping[Bit, int]
    ) -> None:
        options: dict[str, Any] = {}
        if condition:
            value = sum(bit << at for at, bit in enumerate(condition.values()))
            options = {"condition_bits": list(condition), "condition_value": value}
        try:
            if kind == OpType.Barrier:
                self._circuit.add_barrier(units)
            elif kind != OpType.Phase:
                self._circuit.add_gate(kind, angles, units, **options)
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"pytket cannot hold this {kind.name} gate: {error}") from error


def _half_turns(radians: Any) -> Any:
    return radians / math.pi if isinstance(radians, float) else sympy.Mul(radians, 1 / math.pi)
