"""The objective whose targets are numbers, which the mean Z of the readout stands for."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, Self

import numpy as np

from qexec.measurements.tally import Tally
from qexec.objectives.classification import squared_distance
from qexec.objectives.decoding import Decoding
from qexec.objectives.objective import Objective
from qexec.support.arrays import Array, Floats, namespace

# Z flattens towards its ends, so the training targets stop short of them.
_USED_Z = 0.8
# A target is wild if it lies this many widths of the middle nine tenths outside them.
_TAIL, _FENCE = 0.05, 2
_WILDEST = 1e30  # Keeps squares finite.


@dataclass(frozen=True)
class MeanBit(Decoding):
    """Two classes: a readout bit, picked at random, is 0 or is 1."""

    n_outcomes: int = 2

    @classmethod
    def of(cls, n_outcomes: int) -> Self:
        return cls(2, (), n_outcomes)

    @cached_property
    def _parts(self) -> Floats:
        ones = np.bitwise_count(np.arange(self.n_outcomes)) / (self.n_outcomes - 1).bit_length()
        return np.array([1 - ones, ones], float)


class TargetScaling(NamedTuple):
    """A prediction is `centre + reach * Z`."""

    centre: float
    reach: float
    deviation: float
    """Of the training targets. It is the unit of error in the cost."""

    @classmethod
    def learn(cls, targets: Floats, weights: Floats | None) -> Self:
        """From targets that are not all equal. Wild ones are passed over."""
        tame, weights = _tame(targets), np.ones(len(targets)) if weights is None else weights
        low, high = targets[tame].min() / 2, targets[tame].max() / 2
        centre, reach = float(low + high), float((high - low) / _USED_Z)
        variance = np.cov((targets[tame] - centre) / reach, aweights=weights[tame], ddof=0)
        return cls(centre, reach, reach * max(float(variance) ** 0.5, 1e-6))

    def as_z(self, values: Floats) -> Floats:
        """Targets as the objective takes them. A wild one lies far past 1 or -1."""
        with np.errstate(over="ignore"):
            return ((values - self.centre) / self.reach).clip(-_WILDEST, _WILDEST)

    def values(self, tally: Tally) -> Floats:
        return self.centre + self.reach * mean_z(tally)

    def errors(self, tally: Tally) -> Floats:
        """Standard errors of the values."""
        if tally.shots is None:
            return np.zeros(len(tally.counts))
        scatter = 4 * MeanBit.of(tally.counts.shape[1]).scatter(tally)[:, 0]
        # Shots that all agree do not prove that the next would, so one more deviates by 1.
        variance = (scatter + 1) / np.maximum(tally.kept, 1) ** 2
        variance += 4 * tally.calibration_variance if tally.mitigated else 0
        return np.asarray(self.reach * np.sqrt(variance))


def mean_z(tally: Tally) -> Floats:
    """Conditional on post-selection, and 0 for an empty row."""
    zeros, ones = np.asarray(MeanBit.of(tally.counts.shape[1]).shares(tally), float).T
    return np.asarray(zeros - ones)


def z_noise(tally: Tally) -> Floats:
    """What shot noise adds to the square of each row's error in Z, where two shots tell that."""
    decoding = MeanBit.of(tally.counts.shape[1])
    noise = -2 * squared_distance(decoding, tally, decoding.shares(tally))
    return np.asarray(noise, float).clip(min=0)


def _tame(targets: Floats) -> Array:
    """Which targets lie near the rest. However few they are, one at each end may not."""
    ordered, tail = np.sort(targets), max(int(_TAIL * len(targets)), int(len(targets) >= 8))
    low, high = ordered[tail], ordered[-1 - tail]
    reach = _FENCE * (high - low) or np.inf
    return (low - reach <= targets) & (targets <= high + reach)


@lru_cache(maxsize=16)
def squared_error(scaling: TargetScaling, n_outcomes: int) -> Objective:
    """In units of the training targets' variance. Shots estimate it without bias.

    A target out of reach counts as the nearest one within it, or it would outweigh all others.
    """
    fixed = MeanBit.of(n_outcomes), 2 * (scaling.reach / scaling.deviation) ** 2
    return Objective(partial(_costs, *fixed), partial(_slopes, *fixed), least_kept=2, centred=True)


def _wanted(targets: Array) -> Array:
    z = targets.clip(-1, 1)
    return namespace(z).stack([1 + z, 1 - z], 1) / 2


def _costs(decoding: Decoding, factor: float, tally: Tally, targets: Array) -> Array:
    return factor * squared_distance(decoding, tally, _wanted(targets))


def _slopes(decoding: Decoding, factor: float, shares: Floats, targets: Floats) -> Floats:
    errors = decoding.by_class(shares) - _wanted(targets)
    return decoding.by_outcome(2 * factor * errors, shares.shape[1])
