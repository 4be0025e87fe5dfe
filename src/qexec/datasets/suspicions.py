"""Signs that a table's training rows pose another task than the one that was meant."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import checked_labels, class_indices, meaning
from qexec.datasets.table import FEW
from qexec.datasets.targets import numeric_targets
from qexec.errors import InputError, listing, warn
from qexec.formats.model_file import MAX_CLASSES
from qexec.support.arrays import Floats

_ENOUGH_ROWS = 100


def check_not_a_quantity(train: Dataset) -> None:
    """Many whole numbers, of which some occur once, are as likely ages or prices as classes."""
    values, codes = checked_labels(train)
    if not FEW < len(values) <= min(MAX_CLASSES, len(train) - 1):  # More are refused as classes.
        return
    whole = all(not isinstance(n, str) and n % 1 == 0 for n in map(meaning, values))
    if whole and (np.bincount(codes) == 1).sum() > 1:
        raise InputError(
            f"{train.source}: the labels could be a quantity, or {len(values)} classes. "
            "Add --task regression or --task classification."
        )


def warn_of_giveaways(train: Dataset, classes: Sequence[Label]) -> None:
    """A copy of the label among the features scores perfectly, on the test rows too."""
    if not train.feature_names or len(train) < _ENOUGH_ROWS or len(train.feature_names) < 2:
        return
    labels = class_indices(train, classes) if classes else numeric_targets(train)
    some = np.linspace(0, len(train) - 1, _ENOUGH_ROWS).astype(int)

    def repeats(column: Floats, wanted: Any) -> bool:
        if not classes:
            return np.array_equal(column, wanted)
        values, first, codes = np.unique(column, return_index=True, return_inverse=True)
        return len(values) <= len(classes) and np.array_equal(wanted[first][codes], wanted)

    if copies := [
        name
        for name, column in zip(train.feature_names, train.inputs.T, strict=True)
        if repeats(column[some], labels[some]) and repeats(column, labels)
    ]:
        warn(
            f"{train.source}: the label is repeated by {listing(copies)}, so the scores will say "
            "nothing. Unless that is known before the label is, leave it out with --drop."
        )
