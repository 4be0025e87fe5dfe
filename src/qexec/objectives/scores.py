"""The scores that papers report. Each takes what every row counts for, or `None`."""

from typing import NamedTuple

import numpy as np

from qexec.support.arrays import Array, Floats, Ints

_Z_95 = 1.959963984540054


class ClassScores(NamedTuple):
    accuracy: float
    accuracy_interval: tuple[float, float]
    balanced_accuracy: float
    macro_f1: float
    auc: float | None
    recall: list[float | None]
    majority_accuracy: float
    confusion: list[list[int]]


def class_scores(
    labels: Ints, probabilities: Floats, empty: Array, weights: Floats | None
) -> ClassScores:
    """Empty rows count as wrong. A mean over classes leaves out those that do not occur."""
    k, weights = probabilities.shape[1], np.ones(len(labels)) if weights is None else weights
    pairs = labels * k + probabilities.argmax(1)
    confusion = np.bincount(pairs, weights * ~empty, k * k).reshape(k, k)
    sizes, hits = np.bincount(labels, weights, k), confusion.diagonal()
    present, both = np.flatnonzero(sizes), sizes + confusion.sum(0)
    accuracy, auc = min(float(hits.sum() / sizes.sum()), 1.0), None
    if len(present) > 1:
        # An empty row ranks on the wrong side of every other.
        ranked = (np.where(empty, 2 - 3 * (labels == at), probabilities[:, at]) for at in present)
        areas = [_auc(labels == at, own, weights) for at, own in zip(present, ranked, strict=True)]
        auc = float(np.mean(areas))
    return ClassScores(
        accuracy,
        _wilson(accuracy, weights.sum() ** 2 / (weights**2).sum()),
        float(np.mean(hits[present] / sizes[present])),
        float(np.mean(2 * hits[both > 0] / both[both > 0])),
        auc,
        [float(hit / size) if size else None for hit, size in zip(hits, sizes, strict=True)],
        float(sizes.max() / sizes.sum()),
        np.rint(confusion.clip(max=2.0**62)).astype(int).tolist(),
    )


def _auc(positive: Array, scores: Floats, weights: Floats) -> float:
    """The chance that a positive row outscores a negative one. A tie counts as half."""
    _, ranks = np.unique(scores, return_inverse=True)
    positives, negatives = (np.bincount(ranks, weights * side) for side in (positive, ~positive))
    beaten = np.cumsum(negatives) - negatives / 2
    return float(positives @ beaten / positives.sum() / negatives.sum())


def _wilson(share: float, rows: float) -> tuple[float, float]:
    """The 95% interval for a share of so many equal rows."""
    extra = _Z_95**2 / rows
    middle, reach = share + extra / 2, (extra * share * (1 - share) + extra**2 / 4) ** 0.5
    low, high = (float((middle + side * reach) / (1 + extra)) for side in (-1, 1))
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


class NumberScores(NamedTuple):
    r2: float | None
    """`None` where the targets are all equal."""
    rmse: float
    mae: float


def number_scores(
    targets: Floats, predicted: Floats, weights: Floats | None, unit: float = 1.0
) -> NumberScores:
    """The errors come back in multiples of `unit`."""
    errors, spread = targets - predicted, targets - np.average(targets, weights=weights)
    squared, absolute, variance = (
        float(np.average(values, weights=weights)) for values in (errors**2, abs(errors), spread**2)
    )
    r2 = 1 - squared / variance if np.ptp(targets) and variance else None
    return NumberScores(r2, unit * squared**0.5, unit * absolute)
