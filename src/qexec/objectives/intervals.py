"""Confidence intervals on shots, and spending more shots where they are needed."""

from collections.abc import Callable

import numpy as np

from qexec.measurements.tally import Tally
from qexec.objectives.decoding import Decoding
from qexec.support.arrays import Floats, Ints
from qexec.support.imports import import_in_turn

_MISS = 0.05
# Each look before the last may miss this often, and the last look gets the rest. The misses of
# all looks add up to 5%, so an interval is valid whichever look a row stopped at.
_EARLY_MISS = 0.01


def intervals(tally: Tally, decoding: Decoding, miss: float | Floats) -> tuple[Floats, Floats]:
    """Bounds on each of the (rows, classes) probabilities.

    A shot that classes share counts as a fraction of a hit. It varies less than a whole hit or
    miss would, so the bounds err on the wide side.
    """
    kept = tally.survival * tally.shots
    if not tally.mitigated:
        return _clopper_pearson(decoding.probabilities(tally), kept, miss)
    # A wire's calibration moves an outcome only by the share of it and its neighbour.
    seen, wires = tally.probabilities, range(tally.inverses.shape[1])
    neighbours = (seen[:, np.arange(seen.shape[1]) ^ (1 << wire)] for wire in wires)
    nearby = decoding.by_class(sum(neighbours, seen)).clip(max=1)
    variance = decoding.scatter(tally) / kept.clip(min=0.5)[:, None] ** 2
    variance += tally.calibration_variance[:, None] * nearby**2
    return _widened(decoding.probabilities(tally), decoding.shares(tally), variance, kept, miss)


def survival_intervals(tally: Tally, miss: float) -> tuple[Floats, Floats]:
    """Bounds on each row's survival, as (rows, 1)."""
    survival, shots = tally.survival[:, None], np.asarray(tally.shots)
    if not tally.mitigated:
        return _clopper_pearson(survival, shots, miss)
    mean = tally.kept / shots
    variance = (tally.squared_weights.sum(1) / shots - mean**2).clip(min=0) / shots
    variance += tally.calibration_variance
    return _widened(survival, mean[:, None], variance[:, None], shots, miss)


def _widened(
    seen: Floats, unclipped: Floats, variance: Floats, shots: Floats, miss: float | Floats
) -> tuple[Floats, Floats]:
    """Bounds on mitigated estimates: those of as many plain shots as would have their variance.

    Plain shots never scatter about a probability of 0 or 1, and mitigated ones do. So the bounds
    also take in the normal interval, which can reach either end.
    """
    smoothed = (seen * shots[:, None] + 2) / (shots[:, None] + 4)
    widening = shots * (variance / (smoothed * (1 - smoothed))).max(1)
    low, high = _clopper_pearson(seen, shots / widening.clip(min=1), miss)
    ndtri = import_in_turn("scipy.special").ndtri
    reach = -ndtri(np.reshape(miss, (-1, 1)) / 2) * np.sqrt(variance)
    return (unclipped - reach).clip(0, low), (unclipped + reach).clip(high, 1)


def _clopper_pearson(shares: Floats, shots: Floats, miss: float | Floats) -> tuple[Floats, Floats]:
    betaincinv = import_in_turn("scipy.special").betaincinv
    hits, others = shares * shots[:, None], (1 - shares) * shots[:, None]
    tail = np.reshape(miss, (-1, 1)) / 2
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1e-9), others + 1, tail), 0)
    high = np.where(others > 0, betaincinv(hits + 1, np.maximum(others, 1e-9), 1 - tail), 1)
    return low, high


def extra_rounds(shots: int, extra: int) -> list[int]:
    """A large allowance is spent in two rounds, so that most close rows stop after the first."""
    rounds = [extra // 4, extra - extra // 4] if extra >= 8 * shots else [extra]
    return [size for size in rounds if size]


def with_extra_shots(
    tally: Tally, decoding: Decoding, rounds: list[int], measure: Callable[[Ints, int, int], Tally]
) -> tuple[Tally, Floats]:
    """Add `measure(rows, shots, round)` to the undecided rows. Also gives each row's miss rate."""
    miss = np.full(len(tally.counts), _EARLY_MISS if rounds else _MISS)
    rows = np.arange(len(miss))
    for number, shots in enumerate(rounds):
        rows = rows[_undecided(tally.take(rows), decoding)]
        if not len(rows):
            break
        both = Tally.join([tally, measure(rows, shots, number)])
        tally = both.pooled(np.append(np.arange(len(miss)), rows))
        if number == len(rounds) - 1:
            miss[rows] = _MISS - _EARLY_MISS * len(rounds)
    return tally, miss


def _undecided(tally: Tally, decoding: Decoding) -> Ints:
    low, high = intervals(tally, decoding, _EARLY_MISS)
    leader = decoding.probabilities(tally).argmax(1)[:, None] == np.arange(decoding.n_classes)
    return np.flatnonzero(low[leader] <= np.where(leader, 0, high).max(1))
