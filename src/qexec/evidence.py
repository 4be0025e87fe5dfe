"""Confidence intervals on shots, and spending more shots where they are needed."""

from collections.abc import Callable

import numpy as np

from qexec.arrays import Floats, Ints
from qexec.backends.tally import Tally
from qexec.imports import import_in_turn

_MISS = 0.05
# Each look before the last may miss this often, and the last look gets the rest. The misses of
# all looks add up to 5%, so an interval is valid whichever look a row stopped at.
_EARLY_MISS = 0.01


def intervals(tally: Tally, miss: float | Floats = _MISS) -> tuple[Floats, Floats]:
    """Clopper-Pearson bounds on each of the (rows, classes) probabilities."""
    import_in_turn("scipy.special")
    from scipy.special import betaincinv

    widening = 1.0 if tally.variance_factor is None else tally.variance_factor[:, None]
    hits = tally.counts / widening
    others, tail = hits.sum(1, keepdims=True) - hits, np.reshape(miss, (-1, 1)) / 2
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1e-9), others + 1, tail), 0)
    high = np.where(others > 0, betaincinv(hits + 1, np.maximum(others, 1e-9), 1 - tail), 1)
    return low, high


def extra_rounds(shots: int, extra: int) -> list[int]:
    """A large allowance is spent in two rounds, so that most close rows stop after the first."""
    rounds = [extra // 4, extra - extra // 4] if extra >= 8 * shots else [extra]
    return [size for size in rounds if size]


def with_extra_shots(
    tally: Tally, rounds: list[int], measure: Callable[[Ints, int, int], Tally]
) -> tuple[Tally, Floats]:
    """Add `measure(rows, shots, round)` to the undecided rows. Also gives each row's miss rate."""
    miss = np.full(len(tally.counts), _EARLY_MISS if rounds else _MISS)
    rows = np.arange(len(miss))
    for number, shots in enumerate(rounds):
        rows = rows[_undecided(tally.take(rows))]
        if not len(rows):
            break
        tally = _pooled(tally, rows, measure(rows, shots, number))
        if number == len(rounds) - 1:
            miss[rows] = _MISS - _EARLY_MISS * len(rounds)
    return tally, miss


def _undecided(tally: Tally) -> Ints:
    low, high = intervals(tally, _EARLY_MISS)
    leader = tally.counts.argmax(1)[:, None] == np.arange(low.shape[1])
    return np.flatnonzero(low[leader] <= np.where(leader, 0, high).max(1))


def _pooled(tally: Tally, rows: Ints, more: Tally) -> Tally:
    counts, shots = np.array(tally.counts), np.array(tally.shots)
    counts[rows] += more.counts
    shots[rows] += more.shots
    return tally._replace(counts=counts, shots=shots)
