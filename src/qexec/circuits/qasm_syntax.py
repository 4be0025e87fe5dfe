"""OpenQASM 2, and the straight-line part of OpenQASM 3, as a list of calls."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytket.circuit import Bit, OpType, Qubit

from qexec.circuits.angle_syntax import NUMBER, Angle, Tokens, evaluate, parse
from qexec.circuits.expressions import Expression, symbols_of
from qexec.errors import InputError, listing
from qexec.limits import MAX_GATES, MAX_QUBITS, check_limit

_TOKEN = re.compile(
    rf'//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|({NUMBER}(?!\w)|\$?\w+|"[^"\n]*"|->|==|\*\*|\S)'
)
_LIBRARIES = ("qelib1.inc", "stdgates.inc", "hqslib1.inc")
_CONSTANTS_OF_3 = {"π": math.pi, "tau": math.tau, "τ": math.tau, "euler": math.e}
_UNSUPPORTED = {
    "opaque", "ctrl", "negctrl", "inv", "pow", "for", "while", "switch", "def", "defcal", "cal",
    "extern", "let", "box", "delay", "int", "uint", "float", "angle", "bool", "array", "output",
}  # fmt: skip


class Definition(NamedTuple):
    """A gate: one of pytket's, or else a body of calls."""

    n_angles: int | None
    n_qubits: int | None
    native: OpType | None = None
    parameters: Sequence[str] = ()
    body: Sequence["Call"] = ()
    size: int = 1
    """The calls that one use makes, known before any is expanded."""


class Call(NamedTuple):
    gate: Definition
    angles: Sequence[Expression]
    units: Sequence[Any]
    """Qubits and bits; or, in a gate's body, positions among the gate's qubits."""
    condition: Mapping[Bit, int] = {}
    offset: int = 0


_MEASURE = Definition(0, 2, OpType.Measure)
_RESET = Definition(0, 1, OpType.Reset)
_BARRIER = Definition(0, None, OpType.Barrier)


@dataclass
class Program:
    gates: dict[str, Definition]
    version: int = 2
    registers: dict[str, list[Any]] = field(default_factory=dict)
    constants: dict[str, Angle] = field(default_factory=lambda: {"pi": Angle(math.pi)})
    calls: list[Call] = field(default_factory=list)


class Parser:
    """Checks every size as it reads. After an error, `tokens.offset` is near its cause."""

    def __init__(self, text: str, gates: Mapping[str, Definition]) -> None:
        self.tokens, self.program = Tokens(text, _TOKEN), Program(dict(gates))
        self._size, self._declared = 0, {Qubit: 0, Bit: 0}

    def parse(self) -> Program:
        declarations: dict[str, Callable[[str], None]] = {
            "OPENQASM": self._version, "include": self._include, "gate": self._definition,
            "input": self._number, "const": self._number,
            **dict.fromkeys(["qreg", "creg", "qubit", "bit"], self._register),
        }  # fmt: skip
        while self.tokens.next:
            if keyword := self.tokens.accept(*declarations):
                declarations[keyword](keyword)
            elif not self.tokens.accept(";"):
                self._statement({})
        return self.program

    def _version(self, _: str) -> None:
        major = self.tokens.take().partition(".")[0]
        if major not in ("2", "3"):
            raise InputError("only OpenQASM 2 and 3 are supported.")
        self.program.version = int(major)
        if major == "3":
            self.program.constants |= {name: Angle(at) for name, at in _CONSTANTS_OF_3.items()}
        self.tokens.expect(";")

    def _include(self, _: str) -> None:
        if (name := self.tokens.take().strip('"')) not in _LIBRARIES:
            raise InputError(
                f"cannot include {name[:80]!r}. Paste its gates into this file: "
                f"only {listing(_LIBRARIES)} are known."
            )
        self.tokens.expect(";")

    def _register(self, keyword: str) -> None:
        size = self._index()
        name = self._name()
        size = self._index() if size is None else size
        self._declare(name, Qubit if keyword[0] == "q" else Bit, 1 if size is None else size)
        self.tokens.expect(";")

    def _declare(self, name: str, kind: Any, size: int) -> None:
        if name in self.program.registers or not size:
            raise InputError(f"the register {name!r} is empty, or is declared twice.")
        self._declared[kind] += size
        check_limit(self._declared[kind], MAX_QUBITS, "qubits" if kind is Qubit else "bits")
        physical = name.startswith("$")
        units = (
            [Qubit("node", int(name[1:]))] if physical else [kind(name, at) for at in range(size)]
        )
        self.program.registers[name] = units

    def _number(self, keyword: str) -> None:
        if not self.tokens.accept("float", "angle"):
            raise self.tokens.unexpected("the type float or angle")
        self._index()
        name = self._name()
        if name in self.program.constants:
            raise InputError(f"{name!r} is already a constant. Choose another name.")
        if keyword == "const":
            self.tokens.expect("=")
            self.program.constants[name] = evaluate(self._angle(), self.program.constants)
        self.tokens.expect(";")

    def _definition(self, _: str) -> None:
        name, parameters = self._name(), self._in_brackets(self._name)
        qubits = {qubit: at for at, qubit in enumerate(self.tokens.listed(self._name))}
        self.tokens.expect("{")
        body = []
        while not self.tokens.accept("}"):
            gate, angles = self._gate()
            free = {s for angle in angles for s in symbols_of(angle)} - {*parameters}
            names = [] if self.tokens.next == ";" else self.tokens.listed(self._name)
            unknown = (free - self.program.constants.keys()) | ({*names} - qubits.keys())
            if unknown:
                raise InputError(f"{listing(sorted(unknown))} is no argument of the gate {name!r}.")
            self.tokens.expect(";")
            body.append(_checked(Call(gate, angles, [qubits[qubit] for qubit in names])))
        size = min(1 + sum(call.gate.size for call in body), 10**18)
        self.program.gates[name] = Definition(
            len(parameters), len(qubits), None, parameters, body, size
        )

    def _statement(self, condition: Mapping[Bit, int]) -> None:
        if self.tokens.accept("if"):
            self._conditional(condition)
            return
        angles: list[Expression] = []
        if self.tokens.accept("measure"):
            gate, operands = _MEASURE, [self._operand(Qubit)]
            self.tokens.expect("->")
            operands.append(self._operand(Bit))
        elif isinstance(self.program.registers.get(self.tokens.next, [None])[0], Bit) and (
            self.program.version == 3
        ):
            bits = self._operand(Bit)
            self.tokens.expect("=")
            self.tokens.expect("measure")
            gate, operands = _MEASURE, [self._operand(Qubit), bits]
        else:
            gate, angles = (_RESET, []) if self.tokens.accept("reset") else self._gate()
            operands = (
                [] if self.tokens.next == ";" else self.tokens.listed(lambda: self._operand(Qubit))
            )
        self._add(gate, angles, operands, condition)
        self.tokens.expect(";")

    def _add(
        self,
        gate: Definition,
        angles: list[Expression],
        operands: list[list[Any]],
        condition: Mapping[Bit, int],
    ) -> None:
        """A gate on whole registers is one call for each of their positions."""
        if gate is _BARRIER:
            units = (u for group in operands or self.program.registers.values() for u in group)
            operands = [[unit] for unit in dict.fromkeys(units) if isinstance(unit, Qubit)]
        lengths = {len(operand) for operand in operands}
        if len(lengths if gate is _MEASURE else lengths - {1}) > 1:
            raise InputError("the registers differ in size.")
        if gate is _MEASURE and not condition.keys().isdisjoint(operands[1]):
            raise InputError("a measurement under `if` may not write to the condition's own bits.")
        repeats = max(lengths, default=1)
        self._size += repeats * max(gate.size, len(operands) // 5)
        check_limit(self._size, MAX_GATES, "gates")
        for at in range(repeats):
            on = [operand[at % len(operand)] for operand in operands]
            self.program.calls.append(
                _checked(Call(gate, angles, on, condition, self.tokens.offset))
            )

    def _conditional(self, outer: Mapping[Bit, int]) -> None:
        self.tokens.expect("(")
        negated = self.tokens.accept("!")
        bits = self._operand(Bit)
        if not negated and self.tokens.accept("=="):
            truth = self.tokens.accept("true", "false")
            value = int(truth == "true") if truth else self._integer()
        elif len(bits) == 1:
            value = int(not negated)
        else:
            raise self.tokens.unexpected("'=='")
        self.tokens.expect(")")
        if value >> len(bits) or not outer.keys().isdisjoint(bits):
            raise InputError("the condition's value does not fit its bits, or tests a bit twice.")
        self._block({**outer, **{bit: value >> at & 1 for at, bit in enumerate(bits)}})
        if self.tokens.accept("else"):
            if len(bits) > 1:
                raise InputError("`else` is supported only after a condition on one bit.")
            self._block({**outer, bits[0]: 1 - value})

    def _block(self, condition: Mapping[Bit, int]) -> None:
        if not self.tokens.accept("{"):
            self._statement(condition)
            return
        while not self.tokens.accept("}"):
            self._statement(condition)

    def _gate(self) -> tuple[Definition, list[Expression]]:
        name = self._name()
        if name == "barrier":
            return _BARRIER, []
        if name not in self.program.gates:
            if name in _UNSUPPORTED:
                raise InputError(f"`{name}` is not supported. Write the circuit as plain gates.")
            raise InputError(f"unknown gate {name[:40]!r}. Define it with `gate` before its use.")
        return self.program.gates[name], self._in_brackets(self._angle)

    def _angle(self) -> Expression:
        start = self.tokens.offset
        angle = parse(self.tokens)
        if not all(map(str.isidentifier, symbols_of(angle))):
            raise InputError("a symbol's name must be letters, digits and _, with no digit first.")
        if self.program.version == 3 and (
            "^" in self.tokens.since(start) or _divides_integers(angle)
        ):
            raise InputError("in OpenQASM 3, ^ is no power and 1/2 is 0. Write ** and 1.0/2.")
        return angle

    def _operand(self, kind: type) -> list[Any]:
        if re.fullmatch(r"\$[0-9]{1,6}", self.tokens.next):
            name = self.tokens.take()
            if name not in self.program.registers:
                self._declare(name, Qubit, 1)
        else:
            name = self._name()
        units, index = self.program.registers.get(name, [None]), self._index()
        if not isinstance(units[0], kind):
            raise InputError(
                f"{name[:40]!r} is not a declared register of {kind.__name__.lower()}s."
            )
        if index is not None and index >= len(units):
            raise InputError(f"{name}[{index}] is past the end of a register of {len(units)}.")
        return units if index is None else [units[index]]

    def _in_brackets(self, item: Callable[[], Any]) -> list[Any]:
        if not self.tokens.accept("(") or self.tokens.accept(")"):
            return []
        items = self.tokens.listed(item)
        self.tokens.expect(")")
        return items

    def _index(self) -> int | None:
        if not self.tokens.accept("["):
            return None
        index = self._integer()
        self.tokens.expect("]")
        return index

    def _integer(self) -> int:
        if not re.fullmatch(r"[0-9]{1,300}", self.tokens.next):
            raise self.tokens.unexpected("a whole number")
        return int(self.tokens.take())

    def _name(self) -> str:
        if not self.tokens.next.isidentifier():
            raise self.tokens.unexpected("a name")
        return self.tokens.take()


def _checked(call: Call) -> Call:
    gate = call.gate
    if gate.n_angles not in (None, len(call.angles)) or gate.n_qubits not in (
        None,
        len(call.units),
    ):
        raise InputError(
            f"the gate takes {gate.n_angles} angles and {gate.n_qubits} qubits, "
            f"and has {len(call.angles)} and {len(call.units)}."
        )
    if len(set(call.units)) < len(call.units):
        raise InputError("the gate names a qubit twice.")
    return call


def _divides_integers(expression: Expression) -> bool:
    if isinstance(expression, str | int | float):
        return False
    return (expression[0] == "/" and _is_integer(expression)) or any(
        map(_divides_integers, expression[1:])
    )


def _is_integer(expression: Expression) -> bool:
    if isinstance(expression, str | int | float):
        return isinstance(expression, int)
    return expression[0] in "+-*/^" and all(map(_is_integer, expression[1:]))
