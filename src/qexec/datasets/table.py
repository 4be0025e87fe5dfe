"""A table's columns, from a file or from memory, and what their cells hold."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from qexec.datasets import cells
from qexec.datasets.amounts import is_formatted, read_formatted
from qexec.datasets.cells import folded, is_absent, is_number, shown
from qexec.errors import InputError, listing, warn
from qexec.support.arrays import Floats, Ints
from qexec.support.imports import import_in_turn

FEW = 20
"""Up to this many different values may be classes or categories, even if they are numbers."""
SAMPLED, _STRETCH = 400, 50
_BLANK = r"^(|NA|\?)$"
_NUMBERED = re.compile(r"(?:column )?([0-9]{1,9})")


@dataclass(frozen=True, eq=False)
class Column:
    cells: Any
    """A NumPy array or, from a file, Arrow's array of strings."""
    categorical: bool = False
    """Whether its data frame says that it holds categories."""

    @cached_property
    def sample(self) -> list[str]:
        """Filled cells from all over the column, since files are often sorted."""
        starts = range(0, len(self.cells), max(_STRETCH, len(self.cells) * _STRETCH // SAMPLED))
        parts = (self.cells[at : at + _STRETCH].tolist() for at in starts)
        texts = (str(cell).strip() for part in parts for cell in part)
        return [text for text in texts if not is_absent(text)]

    @cached_property
    def distinct(self) -> tuple[list[str], Ints]:
        """The different cells as text, and each row's position among them."""
        if isinstance(self.cells, np.ndarray):
            seen: dict[str, int] = defaultdict(count().__next__)
            texts = ("" if cell is None else str(cell) for cell in self.cells)
            codes = np.fromiter(map(seen.__getitem__, texts), int, len(self.cells))
            return [text.strip() for text in seen], codes
        coded = self.cells.dictionary_encode()
        return [text.strip() for text in coded.dictionary.tolist()], _array(coded.indices)

    @cached_property
    def plain(self) -> Floats | None:
        """Its numbers, if every cell is one as it stands. Most columns need no other look."""
        with suppress(ValueError, TypeError, OverflowError):
            if not isinstance(self.cells, np.ndarray):
                self.cells[:SAMPLED].cast("float64")  # Failing is slow, so fail on a few.
                return np.asarray(_array(self.cells.cast("float64")))
            if self.cells.dtype.kind in "biuf" or str not in set(map(type, self.cells)):
                return np.asarray(self.cells, float)
        return None

    @cached_property
    def is_numeric(self) -> bool:
        if self.plain is not None:
            return True
        return 2 * sum(is_number(c) or is_formatted(c) for c in self.sample) > len(self.sample)

    def in_bulk(self, decimal_commas: bool) -> Floats | None:
        """Its numbers, with NaN for a missing one; or `None` if its cells need a closer look."""
        numbers, texts = None if decimal_commas else self.plain, self.cells
        if numbers is None and not isinstance(texts, np.ndarray) and self.is_numeric:
            compute = import_in_turn("pyarrow.compute")
            texts = compute.ascii_trim_whitespace(texts)
            if decimal_commas:  # A point may now separate thousands, so it must not pass.
                texts = compute.replace_substring(texts, ".", "_")
                texts = compute.replace_substring(texts, ",", ".")
            if (numbers := Column(texts).plain) is None:
                numbers = Column(compute.replace_substring_regex(texts, _BLANK, "nan")).plain
        return None if numbers is None or np.isinf(numbers).any() else numbers


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    names: Sequence[str] | None
    columns: Sequence[Column]
    lines: Ints | None = None
    """Each row's line, if it is from a file."""

    def name(self, column: int) -> str:
        return self.names[column] if self.names and self.names[column] else f"column {column + 1}"

    def where(self, row: int, column: int) -> str:
        name = shown(self.names[column]) if self.names and self.names[column] else None
        if self.lines is None:
            return f"{self.source}, row {row}, column {name or column}"
        return f"{self.source}, line {self.lines[row]}, column {column + 1}" + (
            f" ({name})" if name else ""
        )

    def find(self, name: str) -> int | None:
        """An exact match, or else one that differs only in case and spaces."""
        for spelling in (str, folded, lambda text: folded(text.replace("_", " "))):
            wanted = spelling(name)
            found = [at for at, own in enumerate(self.names or ()) if spelling(own) == wanted]
            if len(found) > 1:
                raise InputError(f"{self.source} has several columns named {name!r}. Keep one.")
            if found:
                return found[0]
        return None

    def locate(self, wanted: str | int) -> int | None:
        """By name, or by number counting from 1."""
        column = self.find(wanted) if isinstance(wanted, str) else None
        number = _NUMBERED.fullmatch(str(wanted).strip())
        if column is None and number and 1 <= int(number[1]) <= len(self.columns):
            return int(number[1]) - 1
        return column

    def demand(self, wanted: str | int, flag: str) -> int:
        if (column := self.locate(wanted)) is not None:
            return column
        choices = f"one of {listing(filter(None, self.names), FEW)}, or " if self.names else ""
        raise InputError(
            f"{self.source} has no column {wanted!r}. "
            f"For {flag} give {choices}a number from 1 to {len(self.columns)}."
        )

    def read(self, column: int, text: bool | None) -> tuple[Floats, tuple[str, ...] | None]:
        """Numbers, or else positions among the categories that follow. NaN is a missing cell.

        `text` says which the column must hold, and `None` leaves that to its cells.
        """
        own = self.columns[column]
        if not text and (numbers := own.in_bulk(self._decimal_commas)) is not None:
            return numbers, None
        values, codes = own.distinct
        amounts = None if text else read_formatted(values, self._decimal_commas, text is False)
        if text or (text is None and not amounts and _are_categories(values, codes)):
            filled = [math.nan if cells.is_missing(v) else at for at, v in enumerate(values)]
            return np.array(filled, float)[codes], tuple(values)
        parsed = np.array(amounts) if amounts else np.empty(len(values))
        for code, value in enumerate([] if amounts else values):
            try:
                parsed[code] = cells.to_number(value, self._decimal_commas)
            except ValueError as error:
                place = self.where(int(np.argmax(codes == code)), column)
                raise InputError(f"{place}: {error}") from None
        if errors := [code for code, value in enumerate(values) if cells.is_error(value)]:
            place = self.where(int(np.argmax(codes == errors[0])), column)
            warn(f"{place}: {shown(values[errors[0]])} and any other error cell count as missing.")
        return parsed[codes], None

    @cached_property
    def _decimal_commas(self) -> bool:
        """Only a comma is worth a search of a whole column."""
        if self.lines is None:
            return False
        doubtful = [
            c for c in self.columns if c.plain is None and "," in "".join(c.sample) and c.is_numeric
        ]
        return any(any(map(cells.shows_decimal_comma, c.sample)) for c in doubtful) or any(
            any(map(cells.shows_decimal_comma, c.distinct[0])) for c in doubtful
        )


def _array(numbers: Any) -> Any:
    """Arrow's own conversion would import pandas."""
    return np.from_dlpack(numbers)


def _are_categories(values: list[str], codes: Ints) -> bool:
    """Not so for numbers with a few stray words, or with units, which are mistakes to point out."""
    numbers = [value for value in values if is_number(value)]
    worded = [not (is_number(v) or cells.is_value(v) or is_absent(v)) for v in values]
    words = [value for value, word in zip(values, worded, strict=True) if word]
    if all(word.casefold() in cells.TRUTH for word in words):
        return False
    amounts = list(filter(cells.is_amount, words))
    if 2 * len(amounts) > len(words) and (
        len(amounts) > FEW or any(map(cells.is_measured, amounts))
    ):
        return False
    rows = int(np.array(worded)[codes].sum())
    if len(numbers) <= len(words) and rows > np.array([*map(is_number, values)])[codes].sum():
        return True
    # Such as the doors 2, 4 and 5more, or tickets of which some have letters.
    whole = all(number.lstrip("+-").isdecimal() for number in numbers)
    return whole and rows >= max(3, len(codes) / 10) and (len(numbers) <= FEW or len(words) > FEW)
