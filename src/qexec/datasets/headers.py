"""Where a table's title ends, which line is its header, and where its rows begin."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from statistics import multimode

from qexec.datasets.amounts import is_formatted
from qexec.datasets.cells import folded, is_number, is_value
from qexec.datasets.decoding import PARQUET
from qexec.datasets.guessing import LABEL_NAMES, TEXT_NAMES
from qexec.datasets.text_records import (
    SPACES,
    WHOLE_LINE,
    Records,
    later_half,
    with_quoted_lines_joined,
)
from qexec.errors import InputError
from qexec.support.limits import MAX_FEATURES, check_limit

_COMMENT = re.compile(r"^#\s*(?=\S)")


def lay_out(records: Records, known: Iterable[str]) -> tuple[Records, tuple[str, ...] | None, int]:
    """A table's rows, names and width. A line with one of the `known` names is its header."""
    known = {folded(name) for name in known}
    records = with_quoted_lines_joined(_one_column_if_headed_so(records, known))
    body = _Body(records)
    check_limit(body.width - 1, MAX_FEATURES, f"feature columns in {records.source}")
    header, start = (0, 1) if records.encoding == PARQUET else _top(records, body, known)
    if start == len(records) or (len(records) == 1 and not any(body.numeric) and not known):
        raise InputError(f"{records.source} has no rows of data.")
    for record in range(start if header is None else header):
        # A skipped line that is as wide as the table might have been a header or a row.
        filled = sum(map(bool, body.sample[record]))
        if filled == body.width and not records.texts[record].startswith("#"):
            records.warn_of_title(record)
    if header is None:
        return records.after(start), None, body.width
    names = _names(records, header, body)
    return records.after(start), names, len(names)


class _Body:
    """What the rows of a table look like, judged from the later half of its first lines."""

    def __init__(self, records: Records) -> None:
        self.sample = [row or [""] for row in records.sample()]
        rows, texts = later_half(self.sample), later_half(records.texts[: len(self.sample)])
        # Separators show a row's width even where its last cells are empty.
        sizes = [
            max(len(row), 1 + _bare_separators(t, records))
            for row, t in zip(rows, texts, strict=True)
        ]
        usual = max(multimode(sizes))
        rows = [row for row, size in zip(rows, sizes, strict=True) if size == usual]
        self.width = max(map(len, rows))
        self.rows = [row + [""] * (self.width - len(row)) for row in rows]
        columns = list(zip(*self.rows, strict=True))
        self.formatted = [sum(map(is_formatted, column)) for column in columns]
        self.numeric = [
            2 * (sum(map(is_value, column)) + formatted) >= max(sum(map(bool, column)), 1)
            for column, formatted in zip(columns, self.formatted, strict=True)
        ]

    def has_values_like(self, row: list[str]) -> bool:
        """Above plain numbers, 95% is a name."""
        return any(
            number and (is_value(cell) or (formatted and is_formatted(cell)))
            for cell, number, formatted in zip(row, self.numeric, self.formatted, strict=False)
        )

    def repeats_a_word_of(self, row: list[str]) -> bool:
        """A label comes again in its column, and a column's name does not."""
        others = [other for other in self.sample if other != row and len(other) == self.width]
        return len(row) == self.width and any(
            cell and not is_number(cell) and any(other[at] == cell for other in others)
            for at, cell in enumerate(row)
            if not self.numeric[at]
        )

    def resembles(self, row: list[str]) -> bool:
        filled = [cell for cell in row if cell]
        if len(row) != self.width and filled and not is_value(filled[0]):
            # A note such as "Rows:, 150", unless it is mostly numbers.
            return 2 * sum(map(is_value, filled)) > len(filled)
        return self.has_values_like(row) or self.repeats_a_word_of(row)

    def is_numbered_by(self, row: list[str]) -> bool:
        """pandas names the columns of an array 0, 1, 2 and so on."""
        numbered = [at for at, cell in enumerate(row) if is_number(cell)]
        counting = [row[at] for at in numbered] == [str(n) for n in range(len(numbered))]
        if not counting or len(row) != self.width or self.repeats_a_word_of(row):
            return False
        whole = [all(other[at].isdecimal() for other in self.rows) for at in numbered]
        return len(numbered) > 1 and (not row[0] or not any(whole[:2]))


def _bare_separators(text: str, records: Records) -> int:
    return 0 if records.separator == SPACES or '"' in text else text.count(records.separator)


def _top(records: Records, body: _Body, known: set[str]) -> tuple[int | None, int]:
    """The header's record, if there is one, and the first record of data."""
    for at, row in enumerate(body.sample):
        if _is_surely_header(row, body, known):
            return at, at + 1
        if body.resembles(row) or (len(row) == body.width and not any(body.numeric)):
            if not any(body.numeric) and _is_header_of_words(row, body):
                return at, at + 1
            if not at or not _may_be_header(records, at - 1, body):
                return None, at
            if at > 1 and len(body.sample[at - 2]) == body.width > len(body.sample[at - 1]):
                return at - 2, at - 1  # A row of units follows, to be refused like any other.
            return at - 1, at
    return None, len(records) if len(records) == len(body.sample) else 0


def _is_surely_header(row: list[str], body: _Body, known: set[str]) -> bool:
    names = {folded(_COMMENT.sub("", cell)) for cell in row if not is_number(cell)}
    if body.is_numbered_by(row):
        return True
    if len(row) < body.width or body.repeats_a_word_of(row):
        return False
    if body.has_values_like(row):  # Names that are numbers, such as years or wavelengths.
        named = not names.isdisjoint((LABEL_NAMES | known) - {"y"})
        return named and len(set(row)) == len(row)
    return not names.isdisjoint(known | TEXT_NAMES | LABEL_NAMES)


def _is_header_of_words(row: list[str], body: _Body) -> bool:
    """No name comes again in its column; and above sentences, each name is one word."""
    if any(" " in cell for cell in body.rows[-1]) and not any(" " in cell for cell in row):
        return not body.repeats_a_word_of(row)
    repeating = [len(set(column)) < len(column) for column in zip(*body.rows, strict=True)]
    return all(repeating) and not body.repeats_a_word_of(row)


def _may_be_header(records: Records, record: int, body: _Body) -> bool:
    cells = _header_cells(records, record, body)
    if records.separator == SPACES:
        return len(cells) == body.width or _lacks_index_name(cells, body)
    return sum(map(bool, cells)) >= min(2, body.width) or (len(cells) == body.width)


def _header_cells(records: Records, record: int, body: _Body) -> list[str]:
    text = records.texts[record].strip(" ")
    if text.startswith("#"):  # As numpy.savetxt writes a header.
        uncommented = replace(records, texts=[_COMMENT.sub("", text)]).cells(0)
        if len(uncommented) >= body.width:
            return uncommented
    aligned = re.split(r"\s{2,}|\t", text.strip())
    if records.separator == SPACES and len(aligned) == body.width and '"' not in text:
        return aligned
    return records.cells(record)


def _lacks_index_name(cells: list[str], body: _Body) -> bool:
    """R's write.table gives its row names no cell in the header."""
    first = [row[0] for row in body.rows]
    counting = all(cell.isdecimal() and len(cell) < 19 for cell in first) and all(
        int(cell) == int(first[0]) + at for at, cell in enumerate(first)
    )
    return len(cells) == body.width - 1 and counting and len(first) > 1


def _names(records: Records, header: int, body: _Body) -> tuple[str, ...]:
    cells = _header_cells(records, header, body)
    if _lacks_index_name(cells, body):
        return "", *cells
    if len(cells) < body.width:
        raise InputError(
            f"{records.where(header)}: the header has {len(cells)} names, and the rows have "
            f"{body.width} cells. Name every column, and quote any cell that holds the separator."
        )
    return tuple(cells)


def _one_column_if_headed_so(records: Records, known: set[str]) -> Records:
    """Under a header of one name, 0,5 is one number and not two."""
    if records.separator != ",":
        return records
    sample = records.texts[:3]
    for above, below in pairwise(sample):
        if folded(above.strip('" ')) in known and is_number(below.strip()):
            return replace(records, separator=WHOLE_LINE)
    return records
