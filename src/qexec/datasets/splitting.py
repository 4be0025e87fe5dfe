"""Holding out part of a data set."""

import numpy as np

from qexec.datasets.dataset import Dataset, Splits
from qexec.support.arrays import Ints


def hold_out(
    dataset: Dataset, indices: Ints, share: float, generator: np.random.Generator
) -> Splits:
    """Hold out `share` of each class, whose `indices` are given. Rows keep their order.

    Every class keeps at least one training row, so tiny data may have no test rows.
    """
    sizes = np.bincount(indices)
    quotas = np.minimum(np.floor(sizes * share + 0.5).astype(int), sizes - 1)
    shuffled = generator.permutation(len(indices))
    by_class = shuffled[np.argsort(indices[shuffled], kind="stable")]
    rank_in_class = np.arange(len(indices)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = np.zeros(len(indices), bool)
    held[by_class] = rank_in_class < np.repeat(quotas, sizes)
    return Splits(dataset.take(np.flatnonzero(~held)), dataset.take(np.flatnonzero(held)))
