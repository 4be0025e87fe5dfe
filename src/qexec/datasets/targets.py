"""The labels of a regression, as numbers."""

import math

import numpy as np

from qexec.datasets.cells import shown
from qexec.datasets.dataset import Dataset
from qexec.datasets.labels import checked_labels, first_row, meaning
from qexec.errors import InputError
from qexec.support.arrays import Floats


def numeric_targets(dataset: Dataset) -> Floats:
    """Refuses, by its line, any label that is not a finite number."""
    labels = np.asarray(dataset.labels)
    if labels.dtype.kind in "biuf" and np.isfinite(labels).all():
        return labels.astype(float)
    values, codes = checked_labels(dataset)
    numbers = [meaning(value) for value in values]
    for code, number in enumerate(numbers):
        if isinstance(number, str) or not math.isfinite(number):
            raise InputError(
                f"{dataset.where(first_row(codes, code))}: the target {shown(str(values[code]))} "
                "is not a finite number, which a regression needs. If this is not the target "
                "column, name the right one with --label."
            )
    return np.array(numbers, float)[codes]
