"""A text file as numbered, non-blank records, and the separator that divides them into cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypeVar

import numpy as np

from qexec.datasets.cells import is_number, shown
from qexec.errors import InputError, warn
from qexec.support.arrays import Ints
from qexec.support.files import PathLike, read_text
from qexec.support.limits import MAX_DATA_BYTES, MAX_ROWS, check_limit

SAMPLE = 200
"""How many records decide a file's layout. Every record is then checked against it."""
MOST_TITLE_LINES = 5
MAX_LINE_CHARACTERS = 1_000_000
SPACES = " "
WHOLE_LINE = "\n"
_SEPARATORS = "\t;|,"
_FILLER = _SEPARATORS + ' "\xa0\f\x1a'
_DECLARED = re.compile(r'"?sep=(.)"?[\t;, ]*', re.IGNORECASE)
_Line = TypeVar("_Line")


@dataclass(frozen=True)
class Records:
    source: str
    texts: list[str]
    lines: Ints
    separator: str
    """One character; `SPACES` for any run of white space; or `WHOLE_LINE` for one column."""

    def __len__(self) -> int:
        return len(self.texts)

    def where(self, record: int) -> str:
        return f"{self.source}, line {self.lines[record]}"

    def warn_of_title(self, record: int) -> None:
        warn(f"{self.where(record)}: skipped {shown(self.texts[record])} as a title.")

    def after(self, count: int) -> "Records":
        return replace(self, texts=self.texts[count:], lines=self.lines[count:])

    def cells(self, record: int) -> list[str]:
        """Without quotes, surrounding spaces or trailing empty cells."""
        try:
            return split_cells(self.texts[record], self.separator)
        except csv.Error as error:
            raise InputError(f"{self.where(record)}: {error}.") from error

    def sample(self) -> list[list[str]]:
        return [self.cells(record) for record in range(min(len(self), SAMPLE))]


def read_records(path: PathLike) -> Records:
    """A file's non-blank lines, with the separator that it declares or seems to use."""
    text = read_text(path, MAX_DATA_BYTES)
    check_limit(text.count("\n") - 1, MAX_ROWS, f"lines in {path}")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    texts = text.split("\n")
    del text
    check_limit(max(map(len, texts)), MAX_LINE_CHARACTERS, f"characters in one line of {path}")
    filled = np.fromiter(map(_is_filled, texts), bool, len(texts))
    records = Records(str(path), list(compress(texts, filled)), np.flatnonzero(filled) + 1, SPACES)
    declared = _DECLARED.fullmatch(records.texts[0]) if records else None
    records = records.after(1) if declared else records
    if not records:
        raise InputError(f"{path} is empty.")
    return replace(records, separator=declared[1] if declared else _separator(records))


def later_half(sample: list[_Line]) -> list[_Line]:
    """The part of a sample that shows what a file holds, since a title may look like anything."""
    return sample[len(sample) // 2 :]


def split_cells(text: str, separator: str) -> list[str]:
    """A line's cells, without quotes, surrounding spaces or trailing empty cells."""
    if separator == WHOLE_LINE:
        return [unquoted(text.strip(_FILLER.replace('"', "")))]
    if separator == SPACES:
        text = " ".join(text.split())
    if '"' in text:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = text.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def unquoted(cell: str) -> str:
    """A cell without the quotation marks around it, if it is quoted as a whole."""
    quoted = (
        len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    )
    return cell[1:-1].replace('""', '"').strip() if quoted else cell


def with_quoted_lines_joined(records: Records) -> Records:
    """Records that are whole rows. The line breaks in a quoted cell become spaces."""
    unbalanced = [
        at for at, text in enumerate(records.texts) if '"' in text and text.count('"') % 2
    ]
    if not unbalanced or records.separator == WHOLE_LINE:
        return records
    texts, kept = list(records.texts), np.ones(len(records), bool)
    for start in unbalanced:
        if kept[start]:
            end = _end_of_record(records, start)
            texts[start], kept[start + 1 : end] = " ".join(texts[start:end]), False
    return replace(records, texts=list(compress(texts, kept)), lines=records.lines[kept])


def _is_filled(line: str) -> bool:
    # Two quotation marks are how a table of one column writes a missing value.
    return bool(line.strip(_FILLER)) or line == '""'


def _end_of_record(records: Records, start: int) -> int:
    rest: Iterator[str] = (records.texts[at] for at in range(start, len(records)))
    reader = csv.reader(rest, delimiter=records.separator, skipinitialspace=True, strict=True)
    try:
        next(reader)
    except csv.Error as error:
        raise InputError(
            f"{records.where(start)}: a quotation mark is not closed. Close it, or remove it."
        ) from error
    return start + reader.line_num


def _separator(records: Records) -> str:
    body = [re.sub(r'"[^"]*"', "0", text).strip() for text in later_half(records.texts[:SAMPLE])]
    for separator in _SEPARATORS:
        if 2 * sum(separator in text for text in body) > len(body):
            if separator == "," and _share_of_numbers(body, SPACES) > _share_of_numbers(body, ","):
                return SPACES  # Such as "1,5 2,5".
            return separator
    return SPACES


def _share_of_numbers(texts: list[str], separator: str) -> float:
    cells = [cell.strip() for text in texts for cell in text.split(separator) if cell.strip()]
    return sum(is_number(cell) and not cell.endswith(",") for cell in cells) / max(len(cells), 1)
