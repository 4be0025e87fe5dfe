"""What can be measured: probabilities, expectation values or samples.

A backend answers in the form that comes naturally to it, and each kind is read from either form.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from qexec.measurements.samples import Samples
from qexec.measurements.tally import Tally, gather
from qexec.support.arrays import Array

Reading: TypeAlias = Tally | list[Samples]
"""Each row's outcomes, counted or exact; or the bits of its shots, shape by shape."""


@dataclass(frozen=True)
class Probabilities:
    """Of every outcome of the readout."""

    def read(self, reading: Reading) -> Tally:
        if isinstance(reading, Tally):
            return reading
        return gather([part.rows for part in reading], [part.tally() for part in reading])

    def in_outcomes(self, slopes: Array, n_outcomes: int) -> Array:
        """From slopes in the columns of its tally to slopes in the outcomes."""
        return slopes


@dataclass(frozen=True)
class Expectations:
    """Of products of Z on the readout. From plain shots, no array of all outcomes is made.

    Its tally has an even and an odd column for each product, which share each shot equally. So
    whatever pools or differentiates probabilities serves these too.
    """

    masks: tuple[int, ...]
    """For each product, the bits of an outcome that it multiplies."""

    def read(self, reading: Reading) -> Tally:
        if not isinstance(reading, Tally) and all(part.flips is None for part in reading):
            parts = [part.summed(self._columns(part.outcomes)) for part in reading]
            return gather([part.rows for part in reading], parts)
        counts, shots, *_, log_scale = PROBABILITIES.read(reading)
        columns = self._columns(np.arange(counts.shape[1]))
        columns = columns.astype(counts.dtype) if shots is None else columns
        return Tally(counts @ columns, shots, log_scale=log_scale)

    def in_outcomes(self, slopes: Array, n_outcomes: int) -> Array:
        return slopes @ self._columns(np.arange(n_outcomes)).T

    def values(self, tally: Tally) -> Array:
        """(rows, products), conditional on post-selection."""
        return len(self.masks) * (tally.shares[:, ::2] - tally.shares[:, 1::2])

    def _columns(self, outcomes: Array) -> Array:
        odd = np.bitwise_count(outcomes[:, None] & np.array(self.masks)) & 1
        return np.eye(2)[odd].reshape(len(outcomes), -1) / len(self.masks)


PROBABILITIES = Probabilities()
Measurement: TypeAlias = Probabilities | Expectations
"""Sums over shots, which have slopes. The samples themselves are a backend's `Reading`."""
