"""Examples, as they reach a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from qexec.datasets.cells import has_words
from qexec.support.arrays import Floats, Ints

Label: TypeAlias = str | int | float | bool


class Layout(NamedTuple):
    """Where the inputs stood among a table's columns, not counting its label."""

    positions: tuple[int, ...]
    width: int


@dataclass(frozen=True)
class Dataset:
    inputs: Any
    """A (rows, features) float array; or a list of sentences, pairs of them, diagrams or circuits.

    Until it is coded, the array has NaN for a missing cell.
    """
    labels: Any = None
    """A (rows,) array of labels as they were given, or `None`."""
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None
    source: str = "the data"
    """The file or built-in name, for messages."""
    lines: Ints | None = None
    """Each row's line in its file, for messages."""
    lexicon: Sequence[tuple[str, str]] | None = None
    """Words and their tags, where a built-in set of sentences brings its own."""
    weights: Floats | None = None
    """The number of rows that each row stands for, where they differ."""
    categories: Mapping[int, tuple[str, ...]] | None = None
    """For each column of text, what its numbers stand for. Coding replaces them by indicators."""
    indicators: tuple[int, ...] = ()
    """The columns of 0 and 1 that coding has made."""
    layout: Layout | None = None
    """`None` if the inputs were all the columns, in their order."""
    left_out: tuple[tuple[str, str], ...] = ()
    """The other columns, each with the reason."""
    rows_left_out: int = 0
    encoding: str | None = None
    """Of its file."""

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def kind(self) -> Literal["table", "sentences"]:
        return "table" if isinstance(self.inputs, np.ndarray) else "sentences"

    def where(self, row: int) -> str:
        place = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.source}, {place}"

    @property
    def wordless(self) -> Any:
        """Which rows have a sentence that is empty, or only punctuation."""
        if self.kind == "table" or not isinstance(self.inputs[0], str | tuple):
            return np.zeros(len(self), bool)
        sides = (
            zip(*self.inputs, strict=True) if isinstance(self.inputs[0], tuple) else [self.inputs]
        )
        return ~np.all([[*map(has_words, side)] for side in sides], 0)

    def feature_name(self, column: int) -> str:
        """Without a name, its number as `--features` counts."""
        if self.feature_names:
            return self.feature_names[column]
        number = 1 + (self.layout.positions[column] if self.layout else column)
        label = str(self.label_name).removeprefix("column ")
        return f"column {number + (label.isdecimal() and int(label) <= number)}"

    def cells(self, column: int) -> Any:
        """A column as it was given, with its categories' names."""
        values, names = self.inputs[:, column], (self.categories or {}).get(column)
        if names is None:
            return values
        return np.array([*names, None])[np.nan_to_num(values, nan=len(names)).astype(int)]

    def take(self, rows: Ints) -> "Dataset":
        inputs = self.inputs[rows] if self.kind == "table" else [self.inputs[row] for row in rows]
        by_row: tuple[Any, ...] = self.labels, self.lines, self.weights
        labels, lines, weights = (None if a is None else a[rows] for a in by_row)
        return replace(self, inputs=inputs, labels=labels, lines=lines, weights=weights)


class Splits(NamedTuple):
    train: Dataset
    test: Dataset
