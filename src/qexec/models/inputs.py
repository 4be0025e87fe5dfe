"""Which symbols of a user's circuit are inputs, and which column each takes."""

import re
from collections import defaultdict
from collections.abc import Sequence

from qexec.datasets.dataset import Dataset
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


def input_columns(symbols: Sequence[str], train: Dataset, from_file: bool) -> dict[str, int]:
    """The column of each input symbol, by its name, its number or Qiskit's spelling of it."""
    names, width = list(train.feature_names or ()), train.inputs.shape[1]
    folded = [name.strip().casefold() for name in names]
    by_name = {symbol: names.index(symbol) for symbol in symbols if symbol in names}
    by_name |= {
        symbol: folded.index(symbol.casefold())
        for symbol in symbols
        if symbol.casefold() in folded and folded.index(symbol.casefold()) not in by_name.values()
    }
    by_name |= _escaped([symbol for symbol in symbols if symbol not in by_name], train)
    numbered = {symbol: at for symbol in symbols if (at := _number(symbol)) is not None}
    if from_file:
        renamed = _renamed(symbols, folded, numbered, by_name, train)
        by_name |= renamed
        numbered = {symbol: at for symbol, at in numbered.items() if symbol not in renamed}
    by_number = {symbol: column for symbol, column in numbered.items() if symbol not in by_name}
    if by_number and any(by_name.get(symbol, at) != at for symbol, at in numbered.items()):
        raise InputError(
            f"The symbols {listing(by_number)} count columns from 0, but others like them are "
            f"column names in {train.source}. Name every input after its column."
        )
    if beyond := [symbol for symbol, column in by_number.items() if column >= width]:
        raise InputError(
            f"The circuit has the inputs {listing(beyond)}, "
            f"but {train.source} has only x0 to x{width - 1}."
        )
    return by_name | by_number


def _number(symbol: str) -> int | None:
    match = _NUMBERED.fullmatch(symbol)
    return int(match[1] or match[2] or match[3]) if match else None


def _escaped(symbols: Sequence[str], train: Dataset) -> dict[str, int]:
    """The columns that Qiskit has escaped, such as `petal width` to `_petal_width`."""
    names = train.feature_names or ()
    columns: dict[str, list[int]] = defaultdict(list)
    for column, name in enumerate(map(str.strip, names)):
        if _ESCAPED.search(name) or name[:1].isdigit():
            columns["_" + _ESCAPED.sub("_", name).casefold()].append(column)
    found = {symbol: columns[symbol.casefold()] for symbol in symbols}
    for symbol, alike in found.items():
        if len(alike) > 1:
            raise InputError(
                f"The symbol {symbol!r} could be any of the columns "
                f"{listing(names[column] for column in alike)} in {train.source}, which Qiskit "
                "exports alike. Give the columns and their symbols plain names."
            )
    return {symbol: alike[0] for symbol, alike in found.items() if alike}


def _renamed(
    symbols: Sequence[str],
    folded: list[str],
    numbered: dict[str, int],
    by_name: dict[str, int],
    train: Dataset,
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
                f"The symbol {symbol!r} could be column {other} of {train.source}, or Qiskit's "
                f"export of its column 'x'. Rename it x{other} or x{column}."
            )
    return found
