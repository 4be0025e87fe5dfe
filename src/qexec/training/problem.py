"""What a training run works on."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qexec.backends.contract import Backend
from qexec.models.model import Encoded, Model
from qexec.objectives.costs import Cost
from qexec.support.arrays import Ints
from qexec.support.randomness import Key


class Split(NamedTuple):
    encoded: Encoded
    labels: Ints
    """Class indices."""

    def take(self, rows: Ints) -> "Split":
        templates, every = self.encoded
        return Split(Encoded(templates, every.take(rows)), self.labels[rows])

    def sample(self, most: int | None, seed: int) -> "Split":
        """At most so many rows, drawn at random, and the same ones each time."""
        if most is None or most >= len(self.labels):
            return self
        return self.take(
            np.sort(Key(seed, "scored").generator().permutation(len(self.labels))[:most])
        )


class Problem(NamedTuple):
    """The test split is not here, so training cannot see it."""

    model: Model
    train: Split
    validation: Split | None
    cost: Cost
    backend: Backend
    seed: int


def batch_rows(n_rows: int, size: int, seed: int, step: int) -> Ints:
    """The rows of one step. Each pass over the data takes every row once, in a fresh order."""
    if size >= n_rows:
        return np.arange(n_rows)
    epoch, start = divmod(step * size, n_rows)
    rows = _order(n_rows, seed, epoch)[start : start + size]
    if len(rows) < size:
        rows = np.concatenate([rows, _order(n_rows, seed, epoch + 1)[: size - len(rows)]])
    return rows


@lru_cache(maxsize=2)
def _order(n_rows: int, seed: int, epoch: int) -> Ints:
    return Key(seed, "order", epoch).generator().permutation(n_rows)
