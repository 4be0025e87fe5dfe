"""Files of values for a circuit's symbols: a column for each symbol, and a row for each run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from qexec.datasets.cells import folded
from qexec.datasets.headers import lay_out
from qexec.datasets.sheet import Sheet
from qexec.datasets.text_records import read_records
from qexec.errors import InputError, listing
from qexec.support.arrays import Floats
from qexec.support.files import PathLike


def read_values(path: PathLike, symbols: Iterable[object]) -> dict[str, Floats]:
    """Each symbol's values, by its name. Columns that name no symbol are ignored."""
    names = [str(symbol) for symbol in symbols]
    if not names:
        raise InputError(f"The circuit has no symbols, so it takes no values from {path}.")
    sheet = lay_out(read_records(path), names)
    numbers, _ = sheet.read(_columns(sheet, names))
    return {name: numbers[:, at] for at, name in enumerate(names)}


def _columns(sheet: Sheet, symbols: Sequence[str]) -> list[int]:
    source = sheet.rows.source
    if sheet.names is None:
        if sheet.width == len(symbols) == 1:
            return [0]
        raise InputError(f"{source} needs a header that names the symbols: {listing(symbols)}.")
    heading, exact = sheet.heading, set(sheet.names).intersection(symbols)
    # Symbols are case-sensitive, so a column that is exactly one symbol's serves no other.
    loose = replace(heading, names=["" if name in exact else name for name in sheet.names])
    inexact = [folded(symbol) for symbol in symbols if symbol not in exact]
    columns = {symbol: (heading if symbol in exact else loose).find(symbol) for symbol in symbols}
    missing = [
        symbol
        for symbol, column in columns.items()
        if column is None or (symbol not in exact and inexact.count(folded(symbol)) > 1)
    ]
    if missing:
        raise InputError(
            f"{source} has no column for {listing(missing)}. Its header has {listing(sheet.names)}."
        )
    return [column for column in columns.values() if column is not None]
