"""The rows of a file as columns: split in bulk by Arrow, or one by one if they are irregular."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from qexec.datasets.cells import shown
from qexec.datasets.headers import lay_out
from qexec.datasets.table import Column, Table
from qexec.datasets.text_records import MAX_LINE_CHARACTERS, SPACES, WHOLE_LINE, Records
from qexec.errors import InputError
from qexec.support.imports import import_in_turn

_BLOCK = 8 * MAX_LINE_CHARACTERS


def split_table(records: Records, known: Iterable[str]) -> Table:
    """The table in `records`. A line that holds one of the `known` names is surely its header."""
    rows, names, width = lay_out(records, known)
    columns = (
        _in_bulk(rows, width)
        or np.array([_cells(rows, row, width) for row in range(len(rows))], object).transpose()
    )
    return Table(rows.source, names, [Column(cells) for cells in columns], rows.lines)


def _in_bulk(rows: Records, width: int) -> list[Any] | None:
    separator, texts = rows.separator, rows.texts
    text = "\n".join([" ".join(line.split()) for line in texts] if separator == SPACES else texts)
    plain = separator != WHOLE_LINE and rows.quoting and separator.isascii()
    if not plain or (separator != SPACES and '"' in text and f'{separator} "' in text):
        return None
    arrow, csv = import_in_turn("pyarrow"), import_in_turn("pyarrow.csv")
    keys = [f"f{at}" for at in range(max(width, texts[0].count(separator)) + 1)]
    with suppress(arrow.ArrowInvalid):
        table = csv.read_csv(
            arrow.py_buffer((text + "\n").encode()),
            csv.ReadOptions(use_threads=False, block_size=_BLOCK, autogenerate_column_names=True),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, "string")),
        )
        columns = [column.combine_chunks() for column in table.columns]
        surplus = any(cell for column in columns[width:] for cell in Column(column).distinct[0])
        if len(table) == len(rows) and len(columns) >= width and not surplus:
            return columns[:width]
    return None


def _cells(rows: Records, row: int, width: int) -> list[str]:
    cells, text = rows.cells(row), rows.texts[row]
    # Between spaces, nothing shows which cell is the missing one.
    cut_short = (rows.separator == SPACES and width > 1) or text.count(rows.separator) < width - 1
    if len(cells) > width or (len(cells) < width and cut_short):
        raise InputError(
            f"{rows.where(row)}: found {len(cells)} cells, and the table has {width} "
            f"columns. {shown(text)} must be a row like the others."
        )
    return cells + [""] * (width - len(cells))
