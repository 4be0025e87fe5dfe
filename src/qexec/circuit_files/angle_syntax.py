"""Angles as files write them, parsed here so that no library sees a file's text.

`sympify` runs Python. pytket's parser reads `3d` as `3*d` and `e` as 2.718, computes `9^9^9` in
full, and ends the process at an unknown function.

They become expressions like any other, with a few more operations, which `evaluate` resolves:
"Neg" and "Div" as written, "conj", and the functions that sympy rewrites.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import sympy

from qexec.circuit_files.token_stream import TokenStream
from qexec.circuits.expressions import Expression, terms_of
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
    "Add": operator.add, "Mul": operator.mul, "Div": operator.truediv, "Pow": operator.pow,
}  # fmt: skip


class Angle(NamedTuple):
    """A float or a sympy expression, and how large it is when written out."""

    value: Any
    terms: int = 1
    depth: int = 0


def parse_angle(tokens: TokenStream) -> Expression:
    """Read the angle that comes next. Whole numbers stay `int`, and any other word is a name."""
    terms = [_product(tokens)]
    while sign := tokens.accept("+", "-"):
        terms.append(_product(tokens) if sign == "+" else ("Neg", _product(tokens)))
    return terms[0] if len(terms) == 1 else ("Add", *terms)


def evaluate(expression: Expression, known: Mapping[str, Angle]) -> Angle:
    """An angle's value. Names that are not `known` are symbols.

    Constants are computed as floats, so that no power can take long.
    """
    if isinstance(expression, str):
        return known.get(expression) or Angle(sympy.Symbol(expression))
    if isinstance(expression, int | float):
        return Angle(_real(expression))
    name, arguments = expression[0], [evaluate(part, known) for part in expression[1:]]
    values = [argument.value for argument in arguments]
    terms = sum(argument.terms for argument in arguments) + 1
    depth = max(argument.depth for argument in arguments) + 1
    if name == "Pow" and not isinstance(values[0], float) and _is_whole(values[1]):
        values[1] = int(values[1])
        terms *= max(abs(values[1]), 1)
    check_limit(terms, MAX_ANGLE_TERMS, "terms in one angle")
    check_limit(depth, MAX_ANGLE_DEPTH, "levels of nesting in one angle")
    value = _apply(name, values)
    return Angle(value) if isinstance(value, float) else Angle(value, terms, depth)


def _product(tokens: TokenStream) -> Expression:
    product = _signed(tokens)
    while operation := tokens.accept("*", "/"):
        product = ("Mul" if operation == "*" else "Div", product, _signed(tokens))
    return product


def _signed(tokens: TokenStream) -> Expression:
    if sign := tokens.accept("+", "-"):
        return _signed(tokens) if sign == "+" else ("Neg", _signed(tokens))
    base = _atom(tokens)
    return ("Pow", base, _signed(tokens)) if tokens.accept("^", "**") else base


def _atom(tokens: TokenStream) -> Expression:
    if tokens.accept("("):
        return tokens.closed(parse_angle(tokens), ")")
    if not tokens.next or tokens.next[0] in _PUNCTUATION:
        raise tokens.unexpected("a number or a symbol")
    word = tokens.take()
    if _IS_NUMBER(word):
        return int(word) if word.isdigit() and len(word) < 16 else float(word)
    if tokens.accept("["):
        word += tokens.closed(f"[{tokens.take()}]", "]")
    if not tokens.accept("("):
        return word
    if word not in _FUNCTIONS:
        raise InputError(f"unknown function {word[:40]!r}. Use: {', '.join(_FUNCTIONS)}.")
    arguments = tokens.closed(tokens.listed(lambda: parse_angle(tokens)), ")")
    if len(arguments) != (2 if word == "atan2" else 1):
        raise InputError(f"{word} has the wrong number of arguments.")
    return _FUNCTIONS[word], *arguments


def _apply(name: str, values: list[Any]) -> Any:
    constant = all(isinstance(value, float) for value in values)
    try:
        if name == "Add" and not constant:
            value = sympy.Add(*values)
        elif name == "Neg":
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


def with_values(expression: Expression, values: Mapping[str, int]) -> Expression:
    """The expression with whole numbers in place of some names."""
    if isinstance(expression, str):
        return values.get(expression, expression)
    if isinstance(expression, int | float):
        return expression
    return expression[0], *(with_values(part, values) for part in expression[1:])


def divides_integers(expression: Expression) -> bool:
    """Whether it holds a division such as 1/2, which OpenQASM 3 rounds down."""
    terms = (term for term in terms_of(expression) if isinstance(term, tuple))
    return any(term[0] == "Div" and all(map(_keeps_whole, terms_of(term))) for term in terms)


def _keeps_whole(term: Expression) -> bool:
    return term[0] in (*_ARITHMETIC, "Neg") if isinstance(term, tuple) else isinstance(term, int)
