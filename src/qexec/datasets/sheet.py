"""The rows of a table: read in bulk by NumPy, and cell by cell where a block is irregular."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qexec.datasets.cells import may_be_thousands, shown, shows_decimal_comma, to_number
from qexec.datasets.columns import Heading
from qexec.datasets.text_records import SPACES, WHOLE_LINE, Records, unquoted
from qexec.errors import InputError
from qexec.support.arrays import Floats, row_blocks

Texts: TypeAlias = NDArray[np.object_]
_BLOCK_CELLS = 50_000


@dataclass(frozen=True)
class Sheet:
    rows: Records
    names: tuple[str, ...] | None
    width: int

    @cached_property
    def sample(self) -> list[list[str]]:
        """The first rows' cells, column by column."""
        rows = [row + [""] * self.width for row in self.rows.sample()]
        return [[row[column] for row in rows] for column in range(self.width)]

    @property
    def heading(self) -> Heading:
        return Heading(self.rows.source, self.names, self.width, self.sample.__getitem__)

    def where(self, row: int, column: int) -> str:
        name = f" ({shown(self.names[column])})" if self.names and self.names[column] else ""
        return f"{self.rows.where(row)}, column {column + 1}{name}"

    def read(self, numeric: Sequence[int], textual: Sequence[int] = ()) -> tuple[Floats, Texts]:
        """The finite numbers in some columns, and the text in others, each as (rows, columns)."""
        reader = _BlockReader(self, list(numeric), list(textual))
        numbers = np.empty((len(self.rows), len(numeric)))
        texts = np.empty((len(self.rows), len(textual)), object)
        for block in row_blocks(len(self.rows), _BLOCK_CELLS // self.width + 1):
            numbers[block], texts[block] = reader.in_bulk(block) or reader.by_cell(block)
        return numbers, texts

    def cells(self, row: int) -> list[str]:
        cells = self.rows.cells(row)
        # Between spaces, nothing shows which cell is the missing one.
        if len(cells) > self.width or (len(cells) < self.width and self._is_cut_short(row)):
            raise InputError(
                f"{self.rows.where(row)}: found {len(cells)} cells, and the table has {self.width} "
                f"columns. {shown(self.rows.texts[row])} must be a row like the others."
            )
        return cells + [""] * (self.width - len(cells))

    def _is_cut_short(self, row: int) -> bool:
        separator = self.rows.separator
        spaced = separator == SPACES and self.width > 1
        return spaced or self.rows.texts[row].count(separator) < self.width - 1


@dataclass
class _BlockReader:
    sheet: Sheet
    numeric: list[int]
    textual: list[int]

    def in_bulk(self, block: slice) -> tuple[Floats, Texts] | None:
        """What `by_cell` would give, or `None` if the block needs a closer look."""
        separator, width = self.sheet.rows.separator, self.sheet.width
        lines = self.sheet.rows.texts[block]
        if separator == WHOLE_LINE:
            return None
        commas = self._sample_has_decimal_commas
        if commas:
            if separator == "," or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        if lines[0].endswith(separator) and lines[0].count(separator) >= width:
            lines = [line.rstrip(separator) for line in lines]
        codes: dict[str, int] = defaultdict(count().__next__)
        converters: dict[int | str, Callable[[str], Any]] = dict.fromkeys(
            set(range(width)).difference(self.numeric), len
        )
        converters |= dict.fromkeys(self.textual, codes.__getitem__)
        delimiter = None if separator == SPACES else separator
        try:
            table = np.loadtxt(
                lines, float, None, delimiter, converters, ndmin=2, quotechar='"', encoding=None
            )
        except (ValueError, IndexError):
            return None
        if table.shape != (len(lines), width) or not np.isfinite(table).all():
            return None
        texts = [unquoted((text.replace(".", ",") if commas else text).strip()) for text in codes]
        return table[:, self.numeric], np.array(texts, object)[table[:, self.textual].astype(int)]

    def by_cell(self, block: slice) -> tuple[Any, Any]:
        numbers, texts = [], []
        for row in range(block.start, block.stop):
            cells = self.sheet.cells(row)
            numbers.append([self._number(cells[column], row, column) for column in self.numeric])
            texts.append([cells[column] for column in self.textual])
        return numbers, texts

    def _number(self, cell: str, row: int, column: int) -> float:
        try:
            if may_be_thousands(cell) and ("," in cell) != self._decimal_comma_for(cell):
                raise ValueError(
                    f"{shown(cell)} may be a fraction or a number in thousands. "
                    "Use decimal points throughout, and no thousands separators."
                )
            return to_number(cell)
        except ValueError as error:
            raise InputError(f"{self.sheet.where(row, column)}: {error}") from None

    def _decimal_comma_for(self, cell: str) -> bool:
        """Only a comma is worth a search of the whole file."""
        return self._commas_are_decimal if "," in cell else self._sample_has_decimal_commas

    @cached_property
    def _sample_has_decimal_commas(self) -> bool:
        cells = (cell for column in self.numeric for cell in self.sheet.sample[column])
        return any(map(shows_decimal_comma, cells))

    @cached_property
    def _commas_are_decimal(self) -> bool:
        rows = (self.sheet.cells(row) for row in range(len(self.sheet.rows)))
        return any(shows_decimal_comma(row[column]) for row in rows for column in self.numeric)
