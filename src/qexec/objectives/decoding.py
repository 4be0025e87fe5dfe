"""Which class each readout outcome stands for. Training and predicting both decode here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from qexec.measurements.tally import Tally, as_probabilities
from qexec.support.arrays import Array, Floats, namespace, pad_to

Owners: TypeAlias = tuple[tuple[int, ...], ...]
"""For each outcome, the classes that share it evenly."""
OutcomeMap: TypeAlias = Literal["even", "modulo"] | Owners
"""Under both rules, outcome `i` stands for class `i mod classes`. They differ in the spare
outcomes, too few to go round once more: `even` shares these among all classes, so that noise
favours none."""


@dataclass(frozen=True)
class Decoding:
    """Turns tallies of outcomes into figures by class."""

    n_classes: int
    outcome_map: OutcomeMap = "even"

    def by_class(self, values: Array, power: int = 1) -> Array:
        """From (rows, outcomes) to (rows, classes), by each class's part raised to `power`."""
        if not isinstance(self.outcome_map, str):
            precisely = {} if namespace(values) is np else {"precision": "highest"}
            return namespace(values).matmul(values, self._parts.T**power, **precisely)
        owned = self._n_owned(values.shape[1])
        rounds = -(-owned // self.n_classes)
        padded = pad_to(values[:, :owned], rounds * self.n_classes, axis=1)
        totals = padded.reshape(len(values), rounds, self.n_classes).sum(1)
        if owned == values.shape[1]:
            return totals
        return totals + values[:, owned:].sum(1, keepdims=True) / self.n_classes**power

    def by_outcome(self, slopes: Floats, n_outcomes: int) -> Floats:
        """The pull-back of `by_class`: from (rows, classes) slopes to (rows, outcomes)."""
        if not isinstance(self.outcome_map, str):
            return slopes @ self._parts
        spread = slopes[:, np.arange(n_outcomes) % self.n_classes]
        if (owned := self._n_owned(n_outcomes)) < n_outcomes:
            spread[:, owned:] = slopes.mean(1, keepdims=True)
        return spread

    def shares(self, tally: Tally) -> Array:
        """Estimates of the class probabilities, for costs. Mitigation can take them past 0 or 1."""
        found = self.by_class(tally.shares)
        return namespace(found).where(tally.empty[:, None], 1 / self.n_classes, found)

    def probabilities(self, tally: Tally) -> Floats:
        """The class probabilities that users see: from 0 to 1, and uniform for an empty row."""
        shares = np.asarray(self.shares(tally), float)
        return as_probabilities(shares) if tally.mitigated else shares.clip(0, 1)

    def scatter(self, tally: Tally) -> Floats:
        """(rows, classes): the sum of the shots' squared deviations from the estimate."""
        shares = self.shares(tally)
        if tally.mitigated:
            parts = (self._part(at, tally.counts.shape[1]) for at in range(self.n_classes))
            return np.column_stack([*map(tally.scatter, parts, shares.T)])
        return np.asarray(self.by_class(tally.counts, 2) - tally.kept[:, None] * shares**2)

    def check(self, n_outcomes: int) -> None:
        """Raise `ValueError` unless every class can win on a readout of this size."""
        if isinstance(self.outcome_map, str):
            if n_outcomes < self.n_classes:
                raise ValueError(f"{self.n_classes} classes do not fit {n_outcomes} outcomes")
            return
        named = {at for owners in self.outcome_map for at in owners}
        whole = len(self.outcome_map) == n_outcomes and all(self.outcome_map)
        if not whole or named != set(range(self.n_classes)):
            raise ValueError("the map of outcomes does not fit the readout and the classes")
        common = np.sign(self._parts) @ np.sign(self._parts).T
        within = (common == common.diagonal()[:, None]) & ~np.eye(self.n_classes, dtype=bool)
        if within.any():
            first, second = np.argwhere(within)[0]
            raise ValueError(f"class {first} has no outcome that class {second} lacks")

    def _n_owned(self, n_outcomes: int) -> int:
        """How many of the first outcomes belong to one class each."""
        return n_outcomes - (n_outcomes % self.n_classes if self.outcome_map == "even" else 0)

    def _part(self, at: int, n_outcomes: int) -> Floats:
        """(outcomes,): one class's part of each."""
        if not isinstance(self.outcome_map, str):
            return np.asarray(self._parts[at])
        part = np.zeros(n_outcomes)
        part[at :: self.n_classes] = 1
        part[self._n_owned(n_outcomes) :] = 1 / self.n_classes
        return part

    @cached_property
    def _parts(self) -> Floats:
        """(classes, outcomes). Only for a map from a table of distances, which is as large."""
        owns = np.array([np.isin(range(self.n_classes), owners) for owners in self.outcome_map])
        return np.asarray(owns.T / owns.sum(1))


def is_by_outcome(distances: Floats, n_outcomes: int) -> bool:
    """Whether the columns of a table of distances are outcomes, and not classes.

    Where there are as many of each, they are classes if every class is nearest to itself.
    """
    rows, columns = distances.shape
    by_class = rows == columns and (distances.diagonal() == distances.min(1)).all()
    return columns == n_outcomes and not by_class


def nearest_classes(distances: Floats) -> Owners:
    """The map that a table of distances by outcome defines.

    A constant added to a row changes nothing in training, so it must change nothing here.
    """
    excess = distances - distances.min(1, keepdims=True)
    nearest = excess <= excess.min(0) + 1e-12 * excess.max()
    return tuple(tuple(np.flatnonzero(column).tolist()) for column in nearest.T)
