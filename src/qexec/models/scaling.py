"""Feature scaling, learned from training rows alone."""

from typing import NamedTuple, Self

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.formats.table_models import StoredScaling
from qexec.models.model import Rows
from qexec.support.arrays import Floats


class Scaling(NamedTuple):
    centres: tuple[float, ...]
    factors: tuple[float, ...]

    @classmethod
    def learn(cls, features: Floats, wanted: bool) -> Self:
        """Give each feature the mean and the spread of a uniform one on [-1, 1]."""
        if not wanted:
            return cls((0.0,) * features.shape[1], (1.0,) * features.shape[1])
        # Squares of very large or very small features would overflow or vanish, in float32 soon.
        units = np.ldexp(0.5, np.frexp(np.abs(features).max(0).astype(float))[1])
        features = features / units
        # Nothing was learned about a feature that never varied, so it must not move predictions.
        spread = np.where(np.ptp(features, axis=0) > 0, features.std(0) * np.sqrt(3), np.inf)
        centres, factors = features.mean(0) * units, 1 / spread / units
        return cls(tuple(centres.tolist()), tuple(factors.tolist()))

    def rows(self, data: Dataset) -> Rows:
        if data.kind != "table" or data.inputs.shape[1] != len(self.centres):
            raise InputError(f"The model takes {len(self.centres)} features, unlike {data.source}.")
        scaled = data.inputs - np.array(self.centres)
        scaled *= self.factors
        return Rows(np.zeros(len(data), np.int32), {"features": scaled})

    def store(self) -> StoredScaling:
        return StoredScaling(centres=self.centres, factors=self.factors)

    @classmethod
    def restore(cls, stored: StoredScaling) -> Self:
        return cls(centres=stored.centres, factors=stored.factors)
