"""Files of values for a circuit's symbols: a column for each symbol, and a row for each run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from qexec.datasets.cells import folded
from qexec.datasets.sheet import split_table
from qexec.datasets.table import Table
from qexec.datasets.text_records import read_records
from qexec.errors import InputError, listing
from qexec.support.arrays import Floats
from qexec.support.files import PathLike


def read_values(path: PathLike, symbols: Iterable[object]) -> dict[str, Floats]:
    """Each symbol's values, by its name. Columns that name no symbol are ignored."""
    names = [str(symbol) for symbol in symbols]
    if not names:
        raise InputError(f"The circuit has no symbols, so it takes no values from {path}.")
    table, values = split_table(read_records(path), names), {}
    for name, column in zip(names, _columns(table, names), strict=True):
        values[name], _ = table.read(column, text=False)
        if (missing := np.isnan(values[name])).any():
            place = table.where(int(missing.argmax()), column)
            raise InputError(f"{place}: the value is missing. Fill it in, or remove the row.")
    return values


def _columns(table: Table, symbols: Sequence[str]) -> list[int]:
    source = table.source
    if table.names is None:
        if len(table.columns) == len(symbols) == 1:
            return [0]
        raise InputError(f"{source} needs a header that names the symbols: {listing(symbols)}.")
    exact = set(table.names).intersection(symbols)
    # Symbols are case-sensitive, so a column that is exactly one symbol's serves no other.
    loose = replace(table, names=["" if name in exact else name for name in table.names])
    inexact = [folded(symbol) for symbol in symbols if symbol not in exact]
    columns = {symbol: (table if symbol in exact else loose).find(symbol) for symbol in symbols}
    missing = [
        symbol
        for symbol, column in columns.items()
        if column is None or (symbol not in exact and inexact.count(folded(symbol)) > 1)
    ]
    if missing:
        raise InputError(
            f"{source} has no column for {listing(missing)}. Its header has {listing(table.names)}."
        )
    return [column for column in columns.values() if column is not None]
