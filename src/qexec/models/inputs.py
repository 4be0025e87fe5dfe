"""Which symbols of a user's circuit are inputs, and which column each takes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, takewhile
from typing import NamedTuple

from qexec.errors import InputError, listing

_NUMBERED = re.compile(r"x_?(\d+)|x\[(\d+)\]|_x_(\d+)_")
# Qiskit's OpenQASM 3 keeps ASCII and Greek letters, digits and underscores.
_ESCAPED = re.compile(r"[^a-zA-Z\u0370-\u03ff_0-9]")
# It adds a running number to a name that the language or its standard gates have taken.
_TAKEN = re.compile(
    "(OPENQASM|angle|array|barrier|bit|bool|box|break|cal|complex|const|continue|creg|ctrl|def"
    "|defcal|defcalgrammar|delay|duration|durationof|else|end|extern|float|for|gate|gphase|if|in"
    "|include|input|int|inv|let|measure|mutable|negctrl|output|pow|qreg|qubit|reset|return|sizeof"
    "|stretch|uint|while|pi|\u03c0|tau|\u03c4|euler|U|CX|id|[st]dg|[st]|sx|ccx|cu|u[123]"
    "|c?(?:r?[xyz]|h|p|phase|swap))_[0-9]+"
)


class Columns(NamedTuple):
    """What is known of the features. Before any row is seen, that may be nothing."""

    width: int | None = None
    names: Sequence[str] | None = None
    source: str = "the data"


def input_columns(
    symbols: Sequence[str], data: Columns, listed: Sequence[str] | None, from_file: bool
) -> dict[str, int]:
    """The column of each input symbol.

    Unless they are `listed`, inputs are told by a column's name, its number or, in a circuit from a
    file, Qiskit's spelling of either.
    """
    if listed is not None:
        return _as_listed(symbols, data, listed)
    names, width = list(data.names or ()), data.width
    folded = [name.strip().casefold() for name in names]
    by_name = {symbol: names.index(symbol) for symbol in symbols if symbol in names}
    by_name |= {
        symbol: folded.index(symbol.casefold())
        for symbol in symbols
        if symbol.casefold() in folded and folded.index(symbol.casefold()) not in by_name.values()
    }
    by_name |= _escaped([symbol for symbol in symbols if symbol not in by_name], data)
    numbered = {symbol: at for symbol in symbols if (at := _number(symbol)) is not None}
    if from_file:
        renamed = _renamed(symbols, folded, numbered, by_name, data)
        by_name |= renamed
        numbered = {symbol: at for symbol, at in numbered.items() if symbol not in renamed}
    by_number = {symbol: column for symbol, column in numbered.items() if symbol not in by_name}
    if by_number and any(by_name.get(symbol, at) != at for symbol, at in numbered.items()):
        raise InputError(
            f"The symbols {listing(by_number)} count columns from 0, but others like them are "
            f"column names in {data.source}. Name every input after its column."
        )
    if width is not None and (beyond := [name for name, at in by_number.items() if at >= width]):
        raise InputError(
            f"The circuit has the inputs {listing(beyond)}, "
            f"but {data.source} has only x0 to x{width - 1}."
        )
    return by_name | by_number


def _as_listed(symbols: Sequence[str], data: Columns, listed: Sequence[str]) -> dict[str, int]:
    known = set(symbols)
    inputs = [symbol for name in listed for symbol in _meant_by(name, known)]
    if len(set(inputs)) < len(inputs):
        raise InputError(f"--inputs names {max(inputs, key=inputs.count)!r} twice. List it once.")
    if data.width not in (None, len(inputs)):
        raise InputError(
            f"--inputs names {len(inputs)} symbols, and {data.source} has {data.width} features. "
            "List one symbol for each feature, in order."
        )
    return {symbol: column for column, symbol in enumerate(inputs)}


def _meant_by(name: str, symbols: set[str]) -> list[str]:
    """The symbol of that name, or the elements of that vector, as they are or as exported."""

    def spelt(name: str) -> str | None:
        return next((s for s in (name, "_" + _ESCAPED.sub("_", name)) if s in symbols), None)

    if symbol := spelt(name):
        return [symbol]
    if elements := list(takewhile(bool, (spelt(f"{name}[{at}]") or "" for at in count()))):
        return elements
    raise InputError(
        f"--inputs names {name!r}, but the circuit has {listing(sorted(symbols)) or 'no symbols'}."
    )


def _number(symbol: str) -> int | None:
    match = _NUMBERED.fullmatch(symbol)
    return int(match[1] or match[2] or match[3]) if match else None


def _escaped(symbols: Sequence[str], data: Columns) -> dict[str, int]:
    """The columns that Qiskit has escaped, such as `petal width` to `_petal_width`."""
    names = data.names or ()
    columns: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(map(str.strip, names)):
        if _ESCAPED.search(name) or name[:1].isdigit():
            columns["_" + _ESCAPED.sub("_", name).casefold()].append(column)
    found = {symbol: columns[symbol.casefold()] for symbol in symbols}
    for symbol, alike in found.items():
        if len(alike) > 1:
            raise InputError(
                f"The symbol {symbol!r} could be any of the columns "
                f"{listing(names[column] for column in alike)} in {data.source}, which Qiskit "
                "exports alike. Give the columns and their symbols plain names."
            )
    return {symbol: alike[0] for symbol, alike in found.items() if alike}


def _renamed(
    symbols: Sequence[str],
    folded: list[str],
    numbered: dict[str, int],
    by_name: dict[str, int],
    data: Columns,
) -> dict[str, int]:
    """The columns that Qiskit has numbered, such as `y` to `y_1`, and that nothing else takes."""
    like: dict[int, list[str]] = defaultdict(list)
    for symbol in symbols:
        match = _TAKEN.fullmatch(symbol)
        if match and match[1].casefold() in folded and symbol not in by_name:
            like[folded.index(match[1].casefold())].append(symbol)
    # Qiskit gives one name one number, so x_0 beside x_1 is the user's own.
    found = {alike[0]: column for column, alike in like.items() if len(alike) == 1}
    taken = {column for symbol, column in (numbered | by_name).items() if symbol not in found}
    found = {symbol: column for symbol, column in found.items() if column not in taken}
    for symbol, column in found.items():
        if len(found) == 1 and column != (other := numbered.get(symbol, column)) < len(folded):
            raise InputError(
                f"The symbol {symbol!r} could be column {other} of {data.source}, or Qiskit's "
                f"export of its column 'x'. Rename it x{other} or x{column}."
            )
    return found
