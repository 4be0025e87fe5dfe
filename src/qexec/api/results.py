"""What predicting and scoring give back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from qexec.budget.usage import Usage
from qexec.datasets.dataset import Label
from qexec.measurements.tally import Tally
from qexec.objectives.costs import Cost
from qexec.objectives.decoding import Decoding
from qexec.objectives.intervals import intervals
from qexec.support.arrays import Floats, Ints

COUNTED_AS_WRONG = "They count as wrong."
"""What a score does with rows in which nothing survived."""


@dataclass(frozen=True, eq=False)
class Prediction:
    classes: tuple[Label, ...]
    tally: Tally
    """By outcome."""
    decoding: Decoding
    miss: Floats
    """How often each row's interval may miss. Below 5% where extra shots took several looks."""
    spent: Usage
    classical: bool = False

    @cached_property
    def probabilities(self) -> Floats:
        return self.decoding.probabilities(self.tally)

    @property
    def empty(self) -> Any:
        """Which rows have no survivors, and so no answer."""
        return np.asarray(self.tally.empty)

    @property
    def labels(self) -> Any:
        """The likeliest class of each row. An empty row gets the first class, as a guess."""
        mixed = len({type(label) for label in self.classes}) > 1
        return np.array(self.classes, object if mixed else None)[self.probabilities.argmax(1)]

    @property
    def survival(self) -> Floats:
        return np.ones(len(self.miss)) if self.classical else np.asarray(self.tally.survival, float)

    @property
    def kept(self) -> Ints | None:
        """Each row's surviving shots; `None` when exact."""
        shots = self.tally.shots
        return None if shots is None else np.rint(self.tally.survival * shots).astype(int)

    @cached_property
    def interval(self) -> tuple[Floats, Floats] | None:
        """Lower and upper 95% bounds on each probability; `None` when exact."""
        return None if self.tally.shots is None else intervals(self.tally, self.decoding, self.miss)


@dataclass(frozen=True)
class Evaluation:
    backend: str
    rows: int
    accuracy: float
    """Of all rows. An empty one has no answer, and counts as wrong."""
    cost: float
    majority_accuracy: float
    """What always guessing these rows' commonest class would score."""
    survival: float
    empty_rows: int
    confusion: list[list[int]]
    """Rows are true classes, and columns predicted ones. Empty rows are in no column."""
    jobs: int
    shots: int
    qpu_seconds: float | None
    billed_seconds: float | None

    @classmethod
    def of(
        cls, backend: str, tally: Tally, labels: Ints, decoding: Decoding, cost: Cost, spent: Usage
    ) -> Self:
        n_classes, answered = decoding.n_classes, ~np.asarray(tally.empty)
        chosen = decoding.probabilities(tally).argmax(1)
        pairs = np.bincount((labels * n_classes + chosen)[answered], minlength=n_classes**2)
        return cls(
            backend,
            len(labels),
            float(np.mean((chosen == labels) & answered)),
            float(np.mean(np.asarray(cost.of_rows(tally, labels), float))),
            float(np.bincount(labels).max() / len(labels)),
            float(np.mean(tally.survival, dtype=float)),
            int(tally.empty.sum()),
            pairs.reshape(n_classes, n_classes).tolist(),
            spent.jobs,
            spent.shots,
            spent.qpu_seconds,
            spent.billed_seconds,
        )
