"""What a training run works on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qexec.backends.open_backend import OpenBackend
from qexec.budget.usage import Usage
from qexec.measurements.tally import Tally
from qexec.models import inference
from qexec.models.model import Encoded, Model
from qexec.objectives.objective import Objective
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.randomness import Key


class Split(NamedTuple):
    encoded: Encoded
    targets: Array
    """What the objective compares each row with."""
    weights: Floats | None = None
    """What each row counts for in the mean cost, where they differ."""

    def take(self, rows: Ints) -> "Split":
        templates, every = self.encoded
        weights = None if self.weights is None else self.weights[rows]
        return Split(Encoded(templates, every.take(rows)), self.targets[rows], weights)

    def mean(self, values: Array) -> float:
        """Of one value for each row."""
        return float(np.average(np.asarray(values, float), weights=self.weights))

    def sample(self, most: int | None, seed: int) -> "Split":
        """At most so many rows, drawn at random, and the same ones each time."""
        if most is None or most >= len(self.targets):
            return self
        return self.take(
            np.sort(Key(seed, "scored").generator().permutation(len(self.targets))[:most])
        )


class Problem(NamedTuple):
    """The test split is not here, so training cannot see it."""

    model: Model
    train: Split
    validation: Split | None
    objective: Objective
    backend: OpenBackend
    seed: int
    uncounted: Usage = Usage()
    """The run's spending less the backend's, which differ where the user holds the backend."""
    start: tuple[Model, Floats] | None = None
    """The model and weights that the run was given."""

    @property
    def spent(self) -> Usage:
        return self.backend.spent + self.uncounted

    @property
    def stepping(self) -> OpenBackend:
        """For gradients. An energy's need no --zne, since noise barely moves its minimum."""
        plain = self.backend.zne and self.objective.linear
        return replace(self.backend, zne=False) if plain else self.backend

    def delivered(self, weights: Floats) -> Model:
        """The model that goes with these weights. Until they move, it gives its old answers."""
        if self.start is not None and np.array_equal(weights, self.start[1]):
            return self.start[0]
        return self.model.held(weights, self.train.encoded.rows)

    def measure(self, weights: Floats, splits: Sequence[Split], shots: int, key: Key) -> Tally:
        parts = [split.encoded for split in splits]
        return inference.measure(self.delivered(weights), weights, parts, self.backend, shots, key)


def batch_rows(n_rows: int, size: int, seed: int, step: int) -> Ints:
    """The rows of one step. Each pass over the data takes every row once, in a fresh order."""
    if size >= n_rows:
        return np.arange(n_rows)
    epoch, start = divmod(step * size, n_rows)
    rows = _order(n_rows, seed, epoch)[start : start + size]
    if len(rows) < size:
        rows = np.concatenate([rows, _order(n_rows, seed, epoch + 1)[: size - len(rows)]])
    return rows


class WeightedDraw:
    """Draws a step's rows in proportion to their weights, so that each then counts once.

    The rows are lined up by target, and each draw comes from its own stretch of the line. So a
    class has its share of every step, and not only on average.
    """

    def __init__(self, targets: Array, weights: Floats, seed: int) -> None:
        shuffled = _order(len(targets), seed, 0)
        self._line, self._seed = shuffled[np.argsort(targets[shuffled], kind="stable")], seed
        self._ends = np.cumsum(weights[self._line] / weights.sum())[:-1]

    def rows(self, size: int, step: int) -> Ints:
        places = np.arange(size) + Key(self._seed, "draw", step).generator().random(size)
        return self._line[np.searchsorted(self._ends, places / size)]


@lru_cache(maxsize=2)
def _order(n_rows: int, seed: int, epoch: int) -> Ints:
    return Key(seed, "order", epoch).generator().permutation(n_rows)
