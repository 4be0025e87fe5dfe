"""What rows and classes count for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import are_classes, class_indices
from qexec.errors import InputError, listing
from qexec.support.arrays import Floats, Ints

_HEAVIEST, _LIGHTEST = 1e30, 1e-30  # Sums of their squares and products stay finite, and above 0.


def checked_weights(given: Any, n_rows: int) -> Floats:
    """A user's `sample_weight`: one for each row, or one for all."""
    weights = np.array(np.nan)
    with suppress(ValueError, TypeError):
        weights = np.array(given, float)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,) or not ((weights >= 0) & (weights <= _HEAVIEST)).all():
        raise InputError(
            f"sample_weight needs a number from 0 to {_HEAVIEST:g} for each of the {n_rows:,} rows."
        )
    if weights.max() < _LIGHTEST:
        raise InputError("Every sample_weight is zero, so there is nothing to train on.")
    return np.where(weights < _LIGHTEST, 0, weights)


def weighted(dataset: Dataset, given: Any) -> Dataset:
    """Without the rows of weight zero. Weights count rows, so they are raised to a mean of 1."""
    if given is None:
        return dataset
    weights = checked_weights(given, len(dataset))
    kept = np.flatnonzero(weights)
    counts = weights[kept] / min(weights[kept].mean(), 1)
    return replace(dataset.take(kept), weights=None if (counts == 1).all() else counts)


def class_weights(
    given: Any, classes: Sequence[Label], labels: Ints, weights: Floats | None
) -> tuple[float, ...] | None:
    """From `balanced`, a mapping of labels to weights, or such a mapping as `a=2,b=1`.

    They are scaled so that the training rows count for as much in all as they did without them.
    """
    if given is None:
        return None
    sizes = np.bincount(labels, weights, len(classes))
    if given == "balanced":
        found = 1 / np.where(sizes > 0, sizes, sizes.mean())
    else:
        named, found = _by_label(given), np.ones(len(classes))
        if unknown := [name for name in named if not are_classes([name], classes)]:
            raise InputError(
                f"--class-weight: {unknown[0]!r} is not one of the classes, "
                f"which are {listing(classes)}."
            )
        names = np.array([*named], object)
        found[class_indices(Dataset(names, names, source="--class-weight"), classes)] = [
            *named.values()
        ]
    return tuple((found * sizes.sum() / (found @ sizes)).tolist())


def _by_label(given: Any) -> dict[Any, float]:
    with suppress(ValueError, TypeError):
        pairs = given.items() if isinstance(given, Mapping) else _pairs(given)
        named = {label: float(weight) for label, weight in pairs}
        if all(_LIGHTEST <= weight <= _HEAVIEST for weight in named.values()):
            return named
    raise InputError(
        "--class-weight takes 'balanced', or labels with their weights above 0: as 'yes=5,no=1' "
        "or, in Python, as a mapping."
    )


def _pairs(text: str) -> list[list[str]]:
    return [pair.rsplit("=", 1) for pair in text.split(",")]
