"""Examples, as they reach a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from qexec.support.arrays import Floats, Ints

Label: TypeAlias = str | int | float | bool


@dataclass(frozen=True)
class Dataset:
    inputs: Any
    """A (rows, features) float array; or a list of sentences, lambeq diagrams or circuits."""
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

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def kind(self) -> Literal["table", "sentences"]:
        return "table" if isinstance(self.inputs, np.ndarray) else "sentences"

    def where(self, row: int) -> str:
        place = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.source}, {place}"

    def take(self, rows: Ints) -> "Dataset":
        inputs = self.inputs[rows] if self.kind == "table" else [self.inputs[row] for row in rows]
        by_row = self.labels, self.lines, self.weights
        labels, lines, weights = (None if a is None else a[rows] for a in by_row)
        return replace(self, inputs=inputs, labels=labels, lines=lines, weights=weights)


class Splits(NamedTuple):
    train: Dataset
    test: Dataset
