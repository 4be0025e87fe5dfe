"""From OpenQASM text to a pytket circuit. The file's radians become half-turns."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import sympy
from pytket.circuit import Bit, Circuit, ClBitVar, ClExpr, ClOp, OpType, Qubit, WiredClExpr
from pytket.qasm.qasm import NOPARAM_COMMANDS, PARAM_COMMANDS

from qexec.circuit_files.angle_syntax import MAX_TOTAL_TERMS, Angle, evaluate
from qexec.circuit_files.qasm_program import Assignment, Call, Definition, QasmProgram
from qexec.circuit_files.qasm_syntax import Parser
from qexec.circuits.conditions import Truth, bits_of, cases
from qexec.circuits.convert import add_gate, empty_circuit
from qexec.errors import InputError
from qexec.support.limits import check_limit

# What the standard libraries have beside qelib1.inc: pytket's name, angles and qubits.
_OTHER_GATES = {
    "U": ("U3", 3, 1), "CX": ("CX", 0, 2), "gphase": ("Phase", 1, None), "phase": ("U1", 1, 1),
    "cphase": ("CU1", 1, 2), "Rz": ("Rz", 1, 1), "U1q": ("PhasedX", 2, 1), "ZZ": ("ZZMax", 0, 2),
    "RZZ": ("ZZPhase", 1, 2), "Rxxyyzz": ("TK2", 3, 2),
}  # fmt: skip


def from_qasm(text: str, source: str) -> Circuit:
    """The circuit that OpenQASM 2 or 3 describes. Errors name `source` and the line."""
    parser = Parser(text, _standard_gates())
    builder = None
    try:
        builder = _CircuitBuilder(parser.parse())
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


class _CircuitBuilder:
    def __init__(self, program: QasmProgram) -> None:
        self._program, self._terms, self.offset = program, 0, 0
        declared = program.registers.declared
        self._qubits = [unit for unit in declared if isinstance(unit, Qubit)]
        self._bits = [unit for unit in declared if isinstance(unit, Bit)]
        self._circuit = empty_circuit(self._qubits, self._bits)

    def build(self) -> Circuit:
        for call in self._program.calls:
            self.offset = call.offset
            if isinstance(call, Assignment):
                self._assign(call.bit, call.value)
                continue
            for case in cases(call.condition):
                self._expand(call, self._program.constants, call.units, case)
        self._keep_in_order(self._qubits)
        self._keep_in_order(self._bits)
        return self._circuit

    def _keep_in_order(self, units: list[Any]) -> None:
        """pytket sorts by name, so where that is not the file's order, names get a number."""
        if units != sorted(units):
            places = {name: at for at, name in enumerate(dict.fromkeys(u.reg_name for u in units))}
            self._circuit.rename_units(
                {u: type(u)(f"r{places[u.reg_name]:03}_{u.reg_name}", u.index) for u in units}
            )

    def _assign(self, bit: Bit, value: Truth) -> None:
        read = bits_of(value)
        bits = sorted(read | {bit})
        places = {at: at for at, each in enumerate(bits) if each in read}
        wired = WiredClExpr(_logic(value, bits), places, {}, [bits.index(bit)])
        self._circuit.add_clexpr(wired, bits)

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
        if gate.native is None:
            inner = {**self._program.constants, **dict(zip(gate.parameters, angles, strict=True))}
            for part in gate.body:
                self._expand(part, inner, [units[at] for at in part.units], condition)
        elif (kind := gate.native) != OpType.Phase:
            turns = [half_turns(angle.value) for angle in angles]
            try:
                add_gate(self._circuit, kind, turns, list(units), condition, gate.data)
            except (RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"pytket cannot hold this {kind.name} gate: {error}") from error


def _logic(truth: Truth, bits: list[Bit]) -> ClExpr:
    if isinstance(truth, bool):
        return ClExpr(ClOp.BitOne if truth else ClOp.BitZero, [])
    bit = ClBitVar(bits.index(truth.bit))
    if_zero = ClExpr(ClOp.BitAnd, [ClExpr(ClOp.BitNot, [bit]), _logic(truth.if_zero, bits)])
    return ClExpr(ClOp.BitOr, [if_zero, ClExpr(ClOp.BitAnd, [bit, _logic(truth.if_one, bits)])])


def half_turns(radians: Any) -> Any:
    """A number or a sympy expression in pytket's unit."""
    return radians / math.pi if isinstance(radians, float) else sympy.Mul(radians, 1 / math.pi)
