"""What a run carries from step to step, and what it reports of each."""

from typing import NamedTuple

import numpy as np

from qexec.budget.usage import Usage
from qexec.support.arrays import Array, Floats
from qexec.support.attribute_docs import with_attribute_help


class Best(NamedTuple):
    """The weights with the lowest validation cost so far."""

    step: int
    cost: float
    weights: Floats


class TrainState(NamedTuple):
    step: int
    weights: Floats
    average: Floats
    """Of the recent weights. It evens out the noise of shots and probes."""
    optimizer: list[Array]
    """The update rule's state."""
    best: Best | None = None
    spent: Usage = Usage()
    training_shots: int = 0

    @property
    def result(self) -> Floats:
        """The weights that the run would deliver if it ended here."""
        return np.asarray(self.average if self.best is None else self.best.weights, float)


@with_attribute_help
class Progress(NamedTuple):
    """One step, as callbacks and the metrics file get it. Spending is the run's total so far."""

    step: int
    """Counted from 1."""
    cost: float | None
    """Estimated from the step's rows, before its update. `None` if the step was not finite."""
    survival: float | None
    """The mean share that passed post-selection."""
    starved_rows: int
    """Rows with too few survivors, which scored chance."""
    validation_cost: float | None
    """`None` for a step that was not validated."""
    jobs: int
    shots: int
    qpu_seconds: float | None
