"""Telling Qiskit's objects without loading Qiskit, and reading the names of symbols."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from qexec.errors import InputError, listing


def is_qiskit(value: Any, kind: str) -> bool:
    """Whether `value` is of this class of `qiskit.circuit`, which its maker must have loaded."""
    return isinstance(value, getattr(sys.modules.get("qiskit.circuit"), kind, ()))


def is_several(key: Any) -> bool:
    """Whether a key of `values` or `init` stands for several symbols."""
    return isinstance(key, tuple) or is_qiskit(key, "ParameterVector")


def names_of(symbols: Any) -> tuple[str, ...]:
    """The names in a name, a symbol, a Parameter, a ParameterVector or any collection of those."""
    if isinstance(symbols, str) or not isinstance(symbols, Iterable):
        return (str(getattr(symbols, "name", symbols)),)
    return tuple(name for symbol in symbols for name in names_of(symbol))


def listed_names(symbols: Any) -> tuple[str, ...]:
    """`names_of`, for an option whose order matters, and which may be text such as `a,b`."""
    if isinstance(symbols, set | frozenset):
        raise ValueError("a set has no order, so give a list")
    if isinstance(symbols, str):
        symbols = map(str.strip, symbols.split(","))
    return names_of(symbols)


def by_name(values: Mapping[Any, Any]) -> dict[str, Any]:
    """One value under each symbol's name. A key for several symbols has as many values."""
    named: dict[str, Any] = {}
    for key, given in values.items():
        names, is_list = names_of(key), isinstance(given, Iterable) and getattr(given, "ndim", True)
        parts = list(given) if is_several(key) and is_list else [given]
        if len(parts) != len(names):
            raise InputError(f"Give {len(names)} values for {listing(names)}, one for each.")
        if twice := named.keys() & names:
            raise InputError(f"Values for {listing(sorted(twice))} are given twice.")
        named.update(zip(names, parts, strict=True))
    return named
