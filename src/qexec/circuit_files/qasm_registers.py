"""OpenQASM's qubits and bits: their declarations, their uses, and logic on bits."""

import re
from typing import Any

from pytket.circuit import Bit, Qubit

from qexec.circuit_files.token_stream import TokenStream
from qexec.circuits.classical import SCRATCH
from qexec.circuits.conditions import OPERATORS, Unsigned, constant, is_set, nonzero, resized
from qexec.errors import InputError
from qexec.support.limits import MAX_QUBITS, check_limit

_LOOSEST_FIRST = [("||",), ("&&",), ("|",), ("^",), ("&",), ("==", "!="), ("<", ">", "<=", ">=")]
_LOOSEST_FIRST += [(">>",)]
_INTEGER = re.compile(r"[0-9]{1,300}|0b(_?[01]){1,1000}|0x(_?[0-9a-fA-F]){1,250}")


class Registers:
    """Reads whatever names qubits or bits from `tokens`."""

    def __init__(self, tokens: TokenStream) -> None:
        self._tokens, self._counts = tokens, {Qubit: 0, Bit: 0}
        self._declared: list[Any] = []
        self._physical: list[Qubit] = []
        self.named: dict[str, list[Any]] = {}
        self.integers: dict[str, int] = {}
        """The constants that may stand for a size or an index."""

    @property
    def declared(self) -> list[Any]:
        """In the file's order, and then physical qubits by number."""
        return self._declared + sorted(self._physical)

    def declare(self, name: str, kind: Any, size: int, variable: bool = False) -> None:
        if not size:
            raise InputError(f"the register {name!r} is empty.")
        self._counts[kind] += size
        check_limit(self._counts[kind], MAX_QUBITS, "qubits" if kind is Qubit else "bits")
        if name.startswith("$"):
            self.name_units(name, [Qubit("node", int(name[1:]))])
            self._physical += self.named[name]
        else:
            register = f"{SCRATCH}_{name}" if variable else name
            self.name_units(name, [kind(register, at) for at in range(size)])
            self._declared += self.named[name]

    def name_units(self, name: str, units: list[Any]) -> None:
        if name in self.named:
            raise InputError(f"the register {name!r} is declared twice.")
        self.named[name] = units

    def holds_bits(self, name: str) -> bool:
        return isinstance(self.named.get(name, [None])[0], Bit)

    def operand(self, kind: type = object) -> list[Any]:
        if re.fullmatch(r"\$[0-9]{1,6}", self._tokens.next):
            name = self._tokens.take()
            if name not in self.named:
                self.declare(name, Qubit, 1)
        else:
            name = self.name()
        units = self.named.get(name)
        if not units or not isinstance(units[0], kind):
            what = "" if kind is object else f" of {kind.__name__.lower()}s"
            raise InputError(f"{name[:40]!r} is not a declared register{what}.")
        if not self._tokens.accept("["):
            return units
        places = self._tokens.closed(self.places(len(units)), "]")
        if not places:
            raise InputError(f"the slice of {name!r} is empty.")
        for at in places:
            if not -len(units) <= at < len(units):
                raise InputError(f"{name}[{at}] is past the end of a register of {len(units)}.")
        return [units[at] for at in places]

    def alias(self) -> list[Any]:
        """The right-hand side of `let`."""
        units: list[Any] = []
        while not units or self._tokens.accept("++"):
            if self._tokens.accept("{"):
                units += [unit for part in self._tokens.listed(self.operand) for unit in part]
                self._tokens.expect("}")
            else:
                units += self.operand()
            if len(set(units)) < len(units) or len({type(unit) for unit in units}) > 1:
                raise InputError("an alias names something twice, or mixes qubits and bits.")
        return units

    def places(self, length: int | None = None) -> range | list[int]:
        """A number, `{a, b}`, `first:last` or `first:step:last`, in a register or in a loop."""
        tokens = self._tokens
        if tokens.accept("{"):
            return tokens.closed(tokens.listed(self._signed), "}")
        numbers = [0 if length and tokens.next == ":" else self._signed()]
        while len(numbers) < 3 and tokens.accept(":"):
            numbers.append(-1 if length and tokens.next == "]" else self._signed())
        if len(numbers) == 1:
            return numbers
        first, last = (at + length if length and at < 0 else at for at in (numbers[0], numbers[-1]))
        step = numbers[1] if len(numbers) == 3 else 1
        if not step or (length and min(first, last) < 0):
            raise InputError("the range has a step of 0, or starts before its register.")
        return range(first, last + (1 if step > 0 else -1), step)

    def logic(self, level: int = 0) -> Unsigned:
        """An expression of bits, registers and whole numbers."""
        if level == len(_LOOSEST_FIRST):
            return self._term()
        left = self.logic(level + 1)
        while sign := self._tokens.accept(*_LOOSEST_FIRST[level]):
            literal = _INTEGER.fullmatch(self._tokens.next)
            right = self.logic(level + 1)
            if sign == "==" and literal and len(right) > len(left):
                raise InputError("the condition's value does not fit its bits.")
            left = OPERATORS[sign](left, right)
        if self._tokens.next in ("+", "-", "*", "/", "%", "**", "<<"):
            raise InputError(
                f"`{self._tokens.next}` on bits is not supported. Use comparisons and logic."
            )
        return left

    def size(self) -> int | None:
        return self._tokens.closed(self.integer(), "]") if self._tokens.accept("[") else None

    def integer(self) -> int:
        if self._tokens.next in self.integers:
            return self.integers[self._tokens.take()]
        if not _INTEGER.fullmatch(word := self._tokens.next):
            raise self._tokens.unexpected("a whole number")
        self._tokens.take()
        return int(word, 10 if word.isdigit() else 0)

    def name(self) -> str:
        if not self._tokens.next.isidentifier():
            raise self._tokens.unexpected("a name")
        return self._tokens.take()

    def _signed(self) -> int:
        return -self.integer() if self._tokens.accept("-") else self.integer()

    def _term(self) -> Unsigned:
        tokens = self._tokens
        if sign := tokens.accept("!", "~"):
            return OPERATORS[sign](self._term())
        if tokens.accept("("):
            return tokens.closed(self.logic(), ")")
        if tokens.next in self.named:
            return [is_set(bit) for bit in self.operand(Bit)]
        if tokens.accept("bool"):
            return [nonzero(self._term())]
        if tokens.accept("uint"):
            width, inner = self.size(), self._term()
            return resized(inner, min(width or len(inner), MAX_QUBITS))
        if truth := tokens.accept("true", "false"):
            return [truth == "true"]
        if re.fullmatch(r'"[01_]{1,2000}"', tokens.next):
            return [digit == "1" for digit in reversed(tokens.take()) if digit in "01"]
        if tokens.next.isidentifier() and tokens.next not in self.integers:
            raise InputError(f"{tokens.next[:40]!r} is not a declared register of bits.")
        return constant(self.integer()) or [False]
