"""A text file as numbered, non-blank records, and the separator that divides them into cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from statistics import mode
from typing import TypeVar

import numpy as np

from qexec.datasets.cells import is_number, shown
from qexec.datasets.decoding import PARQUET, WORKBOOK, decode
from qexec.errors import InputError, warn
from qexec.support.arrays import Ints
from qexec.support.files import PathLike
from qexec.support.limits import MAX_ROWS, check_limit

SAMPLE = 200
"""How many records decide a file's layout. Every record is then checked against it."""
MOST_TITLE_LINES = 5
MAX_LINE_CHARACTERS = 1_000_000
SPACES = " "
WHOLE_LINE = "\n"
_SEPARATORS = "\t;|,"
_PADDING = _SEPARATORS + " \xa0\f\x1a"
_FILLER = _PADDING + '"'
_DECLARED = re.compile(r'"?sep=(.)"?[\t;, ]*', re.IGNORECASE)
_JSON = re.compile(r'[\s\[]*\{\s*"[^"]*"\s*:')
_Line = TypeVar("_Line")


@dataclass(frozen=True)
class Records:
    source: str
    texts: list[str]
    lines: Ints
    separator: str
    """One character; `SPACES` for any run of white space; or `WHOLE_LINE` for one column."""
    encoding: str
    quoting: bool = True
    """Whether quotation marks may enclose separators and line breaks."""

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
            return split_cells(self.texts[record], self.separator, self.quoting)
        except csv.Error as error:
            raise InputError(f"{self.where(record)}: {error}.") from error

    def sample(self) -> list[list[str]]:
        return [self.cells(record) for record in range(min(len(self), SAMPLE))]


def read_records(path: PathLike, encoding: str | None = None, sheet: str | None = None) -> Records:
    """A file's non-blank lines, with the separator that it declares or seems to use."""
    text, encoding = decode(path, encoding, sheet)
    check_limit(text.count("\n") - 1, MAX_ROWS, f"lines in {path}")
    texts = text.split("\n")
    del text
    check_limit(max(map(len, texts)), MAX_LINE_CHARACTERS, f"characters in one line of {path}")
    filled = np.fromiter(map(_is_filled, texts), bool, len(texts))
    lines = np.flatnonzero(filled) + 1
    records = Records(str(path), list(compress(texts, filled)), lines, SPACES, encoding)
    declared = _DECLARED.fullmatch(records.texts[0]) if records else None
    records = records.after(1) if declared else records
    if not records:
        raise InputError(f"{path} is empty.")
    if _JSON.match("".join(records.texts[:3])):
        raise InputError(f"{path} holds JSON. Save it as CSV, or pass its rows from Python.")
    records = replace(records, separator=declared[1] if declared else _separator(records))
    return replace(records, quoting=not _has_stray_quotes(records))


def later_half(sample: list[_Line]) -> list[_Line]:
    """The part of a sample that shows what a file holds, since a title may look like anything."""
    return sample[len(sample) // 2 :]


def split_cells(text: str, separator: str, quoting: bool = True) -> list[str]:
    """A line's cells, without quotes, surrounding spaces or trailing empty cells."""
    if separator == WHOLE_LINE:
        return [whole_line(text)]
    if separator == SPACES:
        text = " ".join(text.split())
    if '"' not in text:
        cells = text.split(separator)
    elif quoting:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = [unquoted(cell.strip()) for cell in text.split(separator)]
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def whole_line(text: str) -> str:
    """A line as one cell, without the empty ones that a spreadsheet adds."""
    return unquoted(text.strip(_PADDING).strip())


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
    if not unbalanced or records.separator == WHOLE_LINE or not records.quoting:
        return records
    texts, kept = list(records.texts), np.ones(len(records), bool)
    for start in unbalanced:
        if kept[start]:
            end = _end_of_record(records, start)
            texts[start], kept[start + 1 : end] = " ".join(texts[start:end]), False
    return replace(records, texts=list(compress(texts, kept)), lines=records.lines[kept])


def _has_stray_quotes(records: Records) -> bool:
    """Quotation marks are plain text if some are unpaired, yet each line is a whole row."""
    separator, sample = records.separator, later_half(records.texts[:SAMPLE])
    quoted = [text for text in records.texts if '"' in text] if separator != SPACES else []
    if not any(text.count('"') % 2 for text in quoted):
        return False
    usual = mode(text.count(separator) for text in sample)
    whole = all(text.count(separator) == usual for text in quoted)
    # Sentences hold commas too, so there each line must also show its label.
    ends = ((text.partition(separator)[0], text.rpartition(separator)[2]) for text in quoted)
    inner = not any(re.search(f'(^|{re.escape(separator)}) *"', text) for text in quoted)
    labelled = all(is_number(first.strip()) or is_number(last.strip()) for first, last in ends)
    worded = all(" " in text for text in quoted)
    return inner or (whole and (separator == "\t" or (labelled and worded)))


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
    if records.encoding == PARQUET or (records.encoding == WORKBOOK and _is_wide(records)):
        return ","
    body = [re.sub(r'"[^"]*"', "0", text).strip() for text in later_half(records.texts[:SAMPLE])]
    for separator in _SEPARATORS:
        if 2 * sum(separator in text for text in body) > len(body):
            if separator == "," and _share_of_numbers(body, SPACES) > _share_of_numbers(body, ","):
                return SPACES  # Such as "1,5 2,5".
            return separator
    return SPACES


def _is_wide(records: Records) -> bool:
    return len(split_cells(records.texts[-1], ",")) > 1


def _share_of_numbers(texts: list[str], separator: str) -> float:
    cells = [cell.strip() for text in texts for cell in text.split(separator) if cell.strip()]
    return sum(is_number(cell) and not cell.endswith(",") for cell in cells) / max(len(cells), 1)
