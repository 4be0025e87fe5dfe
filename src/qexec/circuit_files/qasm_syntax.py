"""The statements of OpenQASM 2, and those of OpenQASM 3 that unroll to conditional gates."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from pytket.circuit import Bit, OpType, Qubit

from qexec.circuit_files.angle_syntax import (
    NUMBER,
    Angle,
    divides_integers,
    evaluate,
    parse_angle,
    with_values,
)
from qexec.circuit_files.qasm_program import (
    BARRIER,
    MEASURE,
    RESET,
    Assignment,
    Call,
    Definition,
    QasmProgram,
    checked,
)
from qexec.circuit_files.qasm_registers import Registers
from qexec.circuit_files.token_stream import TokenStream
from qexec.circuits import conditions as logic
from qexec.circuits.conditions import Truth
from qexec.circuits.delays import wait_of
from qexec.circuits.expressions import Expression, symbols_of
from qexec.errors import InputError, listing
from qexec.support.limits import MAX_GATES, check_limit

# A pragma or an annotation is one token, to the end of its line.
_TOKEN = re.compile(
    rf"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|(#?pragma[ \t][^\n]*|(?m:^[ \t]*@\w[^\n]*)|{NUMBER}(?!\w)"
    r'|\$?\w+|"[^"\n]*"|->|[=!<>]=|\*\*|\+\+|&&|\|\||<<|>>|\S)'
)
_REMARK = re.compile(r"#?pragma\s|\s*@\w")
_ACTING_PRAGMA = re.compile(r"#?pragma\s+braket\s+(noise|unitary)")
_SYMBOL = re.compile(r"([^\W\d]\w*)(\[[0-9]+\])?")
_VERSION_OF_LIBRARY = {"qelib1.inc": 2, "stdgates.inc": 3, "hqslib1.inc": 2}
_CONSTANTS_OF_3 = {"tau": math.tau, "τ": math.tau, "euler": math.e, "ℇ": math.e}
_UNSUPPORTED = {
    "ctrl", "negctrl", "inv", "pow", "while", "break", "continue", "def", "defcal", "cal",
    "defcalgrammar", "extern", "float", "angle", "array", "stretch", "duration",
}  # fmt: skip
_QISKITS_DELAY = re.compile(r"delay(_[0-9]+)?")


class Parser:
    """Checks every size as it reads. After an error, `tokens.offset` is near its cause."""

    def __init__(self, text: str, gates: Mapping[str, Definition]) -> None:
        self.tokens = TokenStream(text, _TOKEN)
        self._registers = Registers(self.tokens)
        self.program = QasmProgram(dict(gates), self._registers)
        self._name = self._registers.name
        self._version: int | None = None
        self._opaque: set[str] = set()
        self._unsized: set[str] = set()

    def parse(self) -> QasmProgram:
        declarations: dict[str, Callable[[str], None]] = {
            "OPENQASM": self._header, "include": self._include, "opaque": self._opaque_gate,
            "input": self._number, "const": self._number, "let": self._alias,
            **dict.fromkeys(["qreg", "creg", "qubit", "bit"], self._register),
            **dict.fromkeys(["bool", "int", "uint"], self._variable),
        }  # fmt: skip
        while self.tokens.next:
            if not self._is_keyword(*declarations, "gate", "output"):
                self._statement(True)
            elif (keyword := self.tokens.take()) == "gate":
                self._definition()
            elif keyword != "output":
                declarations[keyword](keyword)
                self.tokens.expect(";")
        return self.program

    def _is_keyword(self, *words: str) -> bool:
        """OpenQASM 2 leaves most of version 3's words free, for gates and registers."""
        word = self.tokens.next
        return (
            word in words and word not in self.program.gates and word not in self._registers.named
        )

    def _settle(self, version: int) -> None:
        """Version 3 makes the header optional, so the first telling statement decides."""
        self._version = self._version or version
        if self._version == 3:
            constants = {name: Angle(value) for name, value in _CONSTANTS_OF_3.items()}
            self.program.constants = constants | self.program.constants

    def _header(self, _: str) -> None:
        major = self.tokens.take().partition(".")[0]
        if major not in ("2", "3"):
            raise InputError("only OpenQASM 2 and 3 are supported.")
        self._settle(int(major))

    def _include(self, _: str) -> None:
        if (name := self.tokens.take().strip('"')) not in _VERSION_OF_LIBRARY:
            raise InputError(
                f"cannot include {name[:80]!r}. Paste its gates into this file: "
                f"only {listing(_VERSION_OF_LIBRARY)} are known."
            )
        self._settle(_VERSION_OF_LIBRARY[name])

    def _register(self, keyword: str) -> None:
        self._settle(2 if keyword.endswith("reg") else 3)
        size = self._registers.size()
        name = self._name()
        size = self._registers.size() if size is None else size
        kind = Qubit if keyword[0] == "q" else Bit
        self._registers.declare(name, kind, 1 if size is None else size)
        if kind is Bit and self.tokens.accept("="):
            self._assign(self._registers.named[name], True)

    def _variable(self, keyword: str) -> None:
        """Qiskit writes an `int` with no size before a `switch`. Its first value sizes it."""
        size, name = 1 if keyword == "bool" else self._registers.size(), self._name()
        if size is not None and keyword == "int":
            raise InputError("signed integers are not supported. Use uint.")
        if size is None:
            self._unsized.add(name)
        else:
            self._registers.declare(name, Bit, size, variable=True)
        if self.tokens.accept("="):
            self._assign(self._registers.named.get(name, name), True)

    def _alias(self, _: str) -> None:
        name = self.tokens.closed(self._name(), "=")
        self._registers.name_units(name, self._registers.alias())

    def _number(self, keyword: str) -> None:
        self._settle(3)
        whole = keyword == "const" and self.tokens.accept("int", "uint")
        if not whole and not self.tokens.accept("float", "angle"):
            raise self.tokens.unexpected("the type float or angle")
        self._registers.size()
        name = self._name()
        if name in self.program.constants:
            raise InputError(f"{name!r} is already a constant. Choose another name.")
        if keyword == "const":
            self.tokens.expect("=")
            if whole:
                self._registers.integers[name] = self._registers.integer()
            value = self._registers.integers[name] if whole else self._angle()
            self.program.constants[name] = evaluate(value, self.program.constants)

    def _signature(self) -> tuple[str, list[str], list[str]]:
        name, parameters = self._name(), self._in_brackets(self._name)
        return name, parameters, [] if self.tokens.next == "{" else self.tokens.listed(self._name)

    def _opaque_gate(self, _: str) -> None:
        self._opaque.add(self._signature()[0])

    def _definition(self) -> None:
        name, parameters, arguments = self._signature()
        qubits = {qubit: at for at, qubit in enumerate(arguments)}
        self.tokens.expect("{")
        body = []
        while not self.tokens.accept("}"):
            gate, angles = self._gate(parameters)
            free = {s for angle in angles for s in symbols_of(angle)} - {*parameters}
            names = [] if self.tokens.next == ";" else self.tokens.listed(self._name)
            unknown = (free - self.program.constants.keys()) | ({*names} - qubits.keys())
            if unknown:
                raise InputError(f"{listing(sorted(unknown))} is no argument of the gate {name!r}.")
            self.tokens.expect(";")
            names = names or arguments * (gate.native == OpType.Barrier)
            body.append(checked(Call(gate, angles, [qubits[qubit] for qubit in names])))
        size = min(1 + sum(call.gate.size for call in body), 10**18)
        self.program.gates[name] = Definition(
            len(parameters), len(qubits), None, parameters, body, size
        )

    def _statement(self, condition: Truth) -> None:
        blocks = {"if": self._if, "switch": self._switch, "for": self._for, "box": self._box}
        word = self.tokens.next
        if self._is_keyword(*blocks):
            blocks[self.tokens.take()](condition)
        elif _REMARK.match(word):
            if acting := _ACTING_PRAGMA.match(self.tokens.take()):
                raise InputError(f"`{acting[0]}` acts on the qubits. Write it as plain gates.")
        elif not self.tokens.accept(";"):
            self._operation(condition)
            self.tokens.expect(";")

    def _operation(self, condition: Truth) -> None:
        registers, word = self._registers, self.tokens.next
        if self.tokens.accept("measure"):
            qubits = self.tokens.closed(registers.operand(Qubit), "->")
            self._add(MEASURE, [], [qubits, registers.operand(Bit)], condition)
        elif word in self._unsized or (registers.holds_bits(word) and not self._names_gate()):
            target = registers.operand(Bit) if word in registers.named else self.tokens.take()
            self.tokens.expect("=")
            self._assign(target, condition)
        else:
            gate, angles = self._gate([])
            listed = self.tokens.next != ";"
            operands = self.tokens.listed(lambda: registers.operand(Qubit)) if listed else []
            self._add(gate, angles, operands, condition)

    def _names_gate(self) -> bool:
        """A register of bits may share a gate's name, as in `creg x[1]; x q;`."""
        return self.tokens.next in self.program.gates and self.tokens.following not in ("=", "[")

    def _assign(self, target: list[Bit] | str, condition: Truth) -> None:
        """After the `=`. A name as `target` is a variable that has no size yet."""
        registers = self._registers
        if not isinstance(target, str) and self.tokens.accept("measure"):
            self._add(MEASURE, [], [registers.operand(Qubit), target], condition)
            return
        number = registers.logic()
        if isinstance(target, str):
            registers.declare(target, Bit, len(number), variable=True)
            target = registers.named[target]
        if logic.nonzero(number[len(target) :]) is not False:
            raise InputError("the value does not fit the bits that it is assigned to.")
        for at, new in enumerate(logic.resized(number, len(target))):
            value = logic.choose(condition, new, logic.is_set(target[at]))
            if not logic.bits_of(value).isdisjoint(target[:at]):
                raise InputError("the assignment mixes its own bits. Assign to another register.")
            self.program.add(Assignment(target[at], value, self.tokens.offset))

    def _add(
        self,
        gate: Definition,
        angles: list[Expression],
        operands: list[list[Any]],
        condition: Truth,
    ) -> None:
        """A gate on whole registers is one call for each of their positions."""
        if gate.native in (OpType.Barrier, OpType.Phase):
            units = (unit for group in operands or [self._registers.declared] for unit in group)
            operands = [[unit] for unit in dict.fromkeys(units) if isinstance(unit, Qubit)]
            if not operands:
                return
        if gate.native == OpType.noop and operands:  # PennyLane lists many qubits after one `id`.
            operands = [[unit for group in operands for unit in group]]
        lengths = {len(operand) for operand in operands}
        if len(lengths if gate is MEASURE else lengths - {1}) > 1:
            raise InputError("the registers differ in size.")
        for at in range(max(lengths, default=1)):
            on = [operand[at % len(operand)] for operand in operands]
            self.program.add(Call(gate, angles, on, condition, self.tokens.offset))

    def _if(self, outer: Truth) -> None:
        start, truth = len(self.program.calls), logic.nonzero(self._tested())
        self._block(logic.both(outer, truth))
        if self.tokens.accept("else"):
            self._block(logic.both(outer, logic.negated(truth)))
        self.program.check_unchanged(start, truth)

    def _switch(self, outer: Truth) -> None:
        start, number, unmatched = len(self.program.calls), self._tested(), outer
        self.tokens.expect("{")
        while self.tokens.accept("case"):
            values = self.tokens.listed(self._registers.integer)
            matches = (logic.equal(number, logic.constant(value)) for value in values)
            truth = reduce(logic.either, matches)
            self._block(logic.both(unmatched, truth))
            unmatched = logic.both(unmatched, logic.negated(truth))
        if self.tokens.accept("default"):
            self._block(unmatched)
        self.tokens.expect("}")
        for bit in number:
            self.program.check_unchanged(start, bit)

    def _for(self, condition: Truth) -> None:
        """The body is read again for each value, which stands in it as a constant."""
        if not self.tokens.accept("int", "uint"):
            raise self.tokens.unexpected("the type int or uint")
        self._registers.size()
        name, integers = self._name(), self._registers.integers
        self.tokens.expect("in")
        bracket = self.tokens.accept("[")
        values = self._registers.places()
        if bracket:
            self.tokens.expect("]")
        outer, body, start = dict(integers), self.tokens.position, len(self.program.calls)
        for value in values or [0]:
            self.tokens.go_to(body)
            integers[name] = value
            self._block(condition)
            # Reading takes time even where it adds no gate.
            self.program.size += 1 + (self.tokens.position - body) // 64
            check_limit(self.program.size, MAX_GATES, "gates")
        if not values:
            del self.program.calls[start:]
        integers.clear()
        integers.update(outer)

    def _box(self, condition: Truth) -> None:
        """Nothing moves into or out of a box, as between two barriers."""
        if self.tokens.next == "[":
            raise InputError("a `box` with a duration is not supported. Use `delay`.")
        calls, start = self.program.calls, len(self.program.calls)
        self._block(condition)
        inside = [list(call.units) for call in calls[start:] if isinstance(call, Call)]
        if any(inside):
            self._add(BARRIER, [], inside, condition)
            calls.insert(start, calls[-1])

    def _tested(self) -> logic.Unsigned:
        self.tokens.expect("(")
        return self.tokens.closed(self._registers.logic(), ")")

    def _block(self, condition: Truth) -> None:
        if not self.tokens.accept("{"):
            self._statement(condition)
            return
        while not self.tokens.accept("}"):
            self._statement(condition)

    def _gate(self, parameters: list[str]) -> tuple[Definition, list[Expression]]:
        name = self._name()
        if name in ("barrier", "reset"):
            return BARRIER if name == "barrier" else RESET, []
        if name in self.program.gates:
            return self.program.gates[name], self._in_brackets(lambda: self._angle(parameters))
        if _QISKITS_DELAY.fullmatch(name):
            return self._delay(), []
        if name in self._opaque:
            raise InputError(f"the gate {name!r} is `opaque`. Define it with `gate`.")
        if name in _UNSUPPORTED:
            raise InputError(f"`{name}` is not supported. Write the circuit as plain gates.")
        raise InputError(f"unknown gate {name[:40]!r}. Define it with `gate` before its use.")

    def _delay(self) -> Definition:
        """Qiskit's OpenQASM 2 leaves the unit out, and reads whole numbers back as ticks."""
        if self.tokens.accept("("):
            ticks = evaluate(self._angle(), self.program.constants).value
            if not isinstance(ticks, float) or not ticks.is_integer():
                raise InputError("this delay has lost its unit. Export it as OpenQASM 3.")
            self.tokens.expect(")")
            data = f"delay[{ticks:.0f}dt]"
        else:
            start = self.tokens.position
            self.tokens.expect("[")
            while self.tokens.next not in ("]", ";", ""):
                self.tokens.take()
            data = f"delay{self.tokens.since(start)}]"
            self.tokens.expect("]")
        wait_of(data)
        return BARRIER._replace(data=data)

    def _angle(self, parameters: Sequence[str] = ()) -> Expression:
        start, integers = self.tokens.offset, self._registers.integers
        angle = parse_angle(self.tokens)
        if integers:
            angle = with_values(angle, {n: v for n, v in integers.items() if n not in parameters})
        for symbol in symbols_of(angle):
            if not (match := _SYMBOL.fullmatch(symbol)):
                raise InputError(
                    "a symbol's name must be letters, digits and _, with no digit first, "
                    "and at most one whole number in brackets."
                )
            classical = self._registers.holds_bits(match[1]) or match[1] in self._unsized
            if self._version == 3 and classical and symbol not in parameters:
                raise InputError(f"an angle cannot depend on the bits {symbol!r}. Use `if`.")
        if self._version != 2 and ("^" in self.tokens.since(start) or divides_integers(angle)):
            raise InputError("in OpenQASM 3, ^ is no power and 1/2 is 0. Write ** and 1.0/2.")
        return angle

    def _in_brackets(self, item: Callable[[], Any]) -> list[Any]:
        if not self.tokens.accept("(") or self.tokens.accept(")"):
            return []
        return self.tokens.closed(self.tokens.listed(item), ")")
