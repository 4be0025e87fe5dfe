"""Angles as files write them, parsed here so that no library sees a file's text.

`sympify` runs Python. pytket's parser reads `3d` as `3*d` and `e` as 2.718, computes `9^9^9` in
full, and ends the process at an unknown function.
"""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

import sympy

from qexec.circuits.expressions import Expression
from qexec.errors import InputError
from qexec.support.limits import check_limit

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
MAX_ANGLE_TERMS = 10_000
MAX_ANGLE_DEPTH = 64
MAX_TOTAL_TERMS = 10_000_000
_IS_NUMBER = re.compile(NUMBER).fullmatch
_PUNCTUATION = set("+-*/^(),;[]{}=<>!@")
_SAME_NAME = ["sin", "cos", "tan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]
_SAME_NAME += ["asin", "acos", "atan", "atan2", "exp", "log", "sqrt", "cot", "sec", "csc", "coth"]
_FUNCTIONS = {name: name for name in _SAME_NAME} | {
    "ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "abs": "Abs",
    "conj": "conj",
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add, "*": operator.mul, "/": operator.truediv, "^": operator.pow,
    "-": operator.neg,
}  # fmt: skip


class Tokens:
    """The tokens of a text, with one of look-ahead. `pattern`'s first group is a token."""

    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        self._text, self._pattern, self._start, self._taken = text, pattern, 0, 0
        self.next = ""
        self.go_to(0)

    def go_to(self, position: int) -> None:
        self._matches = self._from(position)
        self.take()

    def _from(self, position: int) -> Iterator[re.Match[str]]:
        return (match for match in self._pattern.finditer(self._text, position) if match[1])

    @property
    def position(self) -> int:
        """Where the next token begins."""
        return self._start

    @property
    def following(self) -> str:
        """The token after the next."""
        return next((match[1] for match in self._from(self._start + len(self.next))), "")

    @property
    def offset(self) -> int:
        """Where the token taken last begins."""
        return self._taken

    def since(self, offset: int) -> str:
        return self._text[offset : self._start]

    def take(self) -> str:
        taken, match = self.next, next(self._matches, None)
        self._taken = self._start
        self.next, self._start = (match[1], match.start()) if match else ("", self._start)
        return taken

    def accept(self, *options: str) -> str:
        return self.take() if self.next in options else ""

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def unexpected(self, wanted: str) -> InputError:
        found = repr(self.next[:40]) if self.next else "the end"
        return InputError(f"expected {wanted}, and found {found}.")

    def listed(self, item: Callable[[], Any]) -> list[Any]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items


class Angle(NamedTuple):
    """A float or a sympy expression, and how large it is when written out."""

    value: Any
    terms: int = 1
    depth: int = 0


def parse(tokens: Tokens) -> Expression:
    """The sum that comes next. Whole numbers stay `int`, and a name is any other word."""
    terms = [_product(tokens)]
    while sign := tokens.accept("+", "-"):
        terms.append(_product(tokens) if sign == "+" else ("-", _product(tokens)))
    return terms[0] if len(terms) == 1 else ("+", *terms)


def evaluate(expression: Expression, known: Mapping[str, Angle]) -> Angle:
    """Constants are computed as floats, so that no power can take long. Other names are symbols."""
    if isinstance(expression, str):
        return known.get(expression) or Angle(sympy.Symbol(expression))
    if isinstance(expression, int | float):
        return Angle(_real(expression))
    name, arguments = expression[0], [evaluate(part, known) for part in expression[1:]]
    values = [argument.value for argument in arguments]
    terms = sum(argument.terms for argument in arguments) + 1
    depth = max(argument.depth for argument in arguments) + 1
    if name == "^" and not isinstance(values[0], float) and _is_whole(values[1]):
        values[1] = int(values[1])
        terms *= max(abs(values[1]), 1)
    check_limit(terms, MAX_ANGLE_TERMS, "terms in one angle")
    check_limit(depth, MAX_ANGLE_DEPTH, "levels of nesting in one angle")
    value = _apply(name, values)
    return Angle(value) if isinstance(value, float) else Angle(value, terms, depth)


def _product(tokens: Tokens) -> Expression:
    product = _signed(tokens)
    while operation := tokens.accept("*", "/"):
        product = (operation, product, _signed(tokens))
    return product


def _signed(tokens: Tokens) -> Expression:
    if sign := tokens.accept("+", "-"):
        return _signed(tokens) if sign == "+" else ("-", _signed(tokens))
    base = _atom(tokens)
    return ("^", base, _signed(tokens)) if tokens.accept("^", "**") else base


def _atom(tokens: Tokens) -> Expression:
    if tokens.accept("("):
        inner = parse(tokens)
        tokens.expect(")")
        return inner
    if not tokens.next or tokens.next[0] in _PUNCTUATION:
        raise tokens.unexpected("a number or a symbol")
    word = tokens.take()
    if _IS_NUMBER(word):
        return int(word) if word.isdigit() and len(word) < 16 else float(word)
    if tokens.accept("["):
        word += f"[{tokens.take()}]"
        tokens.expect("]")
    if not tokens.accept("("):
        return word
    if word not in _FUNCTIONS:
        raise InputError(f"unknown function {word[:40]!r}. Use: {', '.join(_FUNCTIONS)}.")
    arguments = tokens.listed(lambda: parse(tokens))
    tokens.expect(")")
    if len(arguments) != (2 if word == "atan2" else 1):
        raise InputError(f"{word} has the wrong number of arguments.")
    return _FUNCTIONS[word], *arguments


def _apply(name: str, values: list[Any]) -> Any:
    constant = all(isinstance(value, float) for value in values)
    try:
        if name == "+" and not constant:
            value = sympy.Add(*values)
        elif name == "-":
            value = -values[0]
        elif name == "conj":  # Symbols are real.
            value = values[0]
        elif name in _ARITHMETIC:
            value = reduce(_ARITHMETIC[name], values)
        else:
            value = getattr(sympy, name)(*values)
    except ArithmeticError:
        value = math.nan
    if not getattr(value, "free_symbols", None):
        return _real(value)
    for number in value.atoms() - value.free_symbols:
        _real(number)
    return value


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer()


def _real(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError("an angle is not a finite real number.")
    return number
