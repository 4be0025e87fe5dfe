"""Feature scaling, learned from training rows alone.

A column's shape is judged by its distinct values. So a code such as -9999 counts once however
often it stands, and the rare level of an indicator is never taken for a wild cell.
"""

from typing import NamedTuple, Self

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.formats.table_models import StoredScaling
from qexec.models.model import Rows
from qexec.support.arrays import Floats

# A value is wild at this many times the distance from the median that three quarters keep within.
_WILD = 8
# Wild cells are held this share of the range beyond the rest, so that they stay apart from it.
_MARGIN = 0.25
_FARTHEST_DEVIATIONS = 4
_SKEWED, _VALUES_TO_TELL_SKEW = 5, 30


class Scaling(NamedTuple):
    """A feature is bent, held within its limits, centred and multiplied, in that order."""

    centres: tuple[float, ...]
    factors: tuple[float, ...]
    limits: tuple[tuple[int, float, float], ...] = ()
    """A column, and its lowest and highest value."""
    bends: tuple[tuple[int, float, float], ...] = ()
    """A column, an origin and a width, beyond which it goes over into its logarithm."""

    @classmethod
    def learn(cls, train: Dataset, wanted: bool, bounded: bool = False) -> Self:
        """Give each feature the mean and spread of a uniform one on [-1, 1], wild cells apart.

        If `bounded`, skewed columns are also evened out, no row lies many deviations from the
        mean, and new rows are held to the range of these.
        """
        width = train.inputs.shape[1]
        if not wanted:
            return cls((0.0,) * width, (1.0,) * width)
        # Squares of very large or very small features would overflow or vanish, in float32 soon.
        units = np.ldexp(0.5, np.frexp(np.abs(train.inputs).max(0).astype(float))[1])
        features, limits, bends = train.inputs / units, [], []
        for at, (column, unit) in enumerate(zip(features.T, units.tolist(), strict=True)):
            values = np.unique(column)
            if bounded and (bend := _bend(values)):
                bends.append((at, bend[0] * unit, bend[1] * unit))
                column[:], values = _bent(column, *bend), _bent(values, *bend)
            low, high = _tame_range(values)
            if bounded or low > values[0] or high < values[-1]:
                limits.append((at, low * unit, high * unit))
                column.clip(low, high, out=column)
        # A huge wild cell has left the others tiny.
        again = np.ldexp(0.5, np.frexp(np.abs(features).max(0))[1])
        features /= again
        means = np.average(features, 0, train.weights)
        spread = np.sqrt(np.average((features - means) ** 2, 0, train.weights))
        if bounded:
            spread = np.maximum(spread, abs(features - means).max(0) / _FARTHEST_DEVIATIONS)
        # Nothing was learned about a feature that never varied, so it must not move predictions.
        spread = np.where(np.ptp(features, axis=0) > 0, spread * np.sqrt(3), np.inf)
        centres, factors = means * (units * again), 1 / spread / (units * again)
        return cls(tuple(centres.tolist()), tuple(factors.tolist()), tuple(limits), tuple(bends))

    def rows(self, data: Dataset) -> Rows:
        if data.kind != "table" or data.inputs.shape[1] != len(self.centres):
            raise InputError(f"The model takes {len(self.centres)} features, unlike {data.source}.")
        scaled = np.array(data.inputs, float)
        for at, origin, width in self.bends:
            scaled[:, at] = _bent(scaled[:, at], origin, width)
        if self.limits:
            scaled.clip(*self._bounds(), out=scaled)
        scaled -= self.centres
        scaled *= self.factors
        return Rows(np.zeros(len(data), np.int32), {"features": scaled})

    def span(self) -> Floats:
        """(low and high, features): about where the training rows lay, in their own units."""
        centres, factors = np.array(self.centres), np.array(self.factors)
        reach = np.divide(1, factors, out=np.zeros_like(factors), where=factors != 0)
        ends = np.array([centres - reach, centres + reach]).clip(*self._bounds())
        for at, origin, width in self.bends:
            ends[:, at] = origin + width * np.sinh((ends[:, at] - origin) / width)
        return ends

    def _bounds(self) -> tuple[Floats, Floats]:
        lows, highs = np.outer([-np.inf, np.inf], np.ones(len(self.centres)))
        for at, low, high in self.limits:
            lows[at], highs[at] = low, high
        return lows, highs

    def store(self) -> StoredScaling:
        return StoredScaling(**self._asdict())

    @classmethod
    def restore(cls, stored: StoredScaling) -> Self:
        return cls(**dict(stored))


def _tame_range(values: Floats) -> tuple[float, float]:
    """From distinct values in order: their range, cut short on a side that has wild ones."""
    distances = abs(values - values[(len(values) - 1) // 2])
    usual = np.sort(distances)[(3 * len(values) - 2) // 4]
    tame = values[distances <= _WILD * usual]
    margin = _MARGIN * (tame[-1] - tame[0])
    return float(max(values[0], tame[0] - margin)), float(min(values[-1], tame[-1] + margin))


def _bend(values: Floats) -> tuple[float, float] | None:
    """For distinct values with one long tail, the logarithm that makes both tails as long."""
    if len(values) < _VALUES_TO_TELL_SKEW:
        return None
    ranks = (np.array([0.1, 0.25, 0.5, 0.75, 0.9]) * len(values)).astype(int)
    for ordered in values, values[::-1]:
        first, _, middle, third, last = ordered[ranks].tolist()
        short, long = middle - first, last - middle
        # A tail thins out, where a second cluster does not.
        if long / short > _SKEWED and abs(last - third) > abs(third - middle):
            origin = middle - short * long / (long - short)
            return (origin, abs(first - origin)) if first != origin else None
    return None


def _bent(values: Floats, origin: float, width: float) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(origin + width * np.arcsinh(np.nan_to_num((values - origin) / width)))
