"""What predicting and scoring give back."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qexec.budget.usage import Usage
from qexec.datasets.dataset import Label
from qexec.errors import listing
from qexec.measurements.tally import Tally
from qexec.objectives.decoding import Decoding
from qexec.objectives.intervals import intervals
from qexec.objectives.objective import Objective
from qexec.support.arrays import Floats, Ints
from qexec.support.facts import shown_briefly


@shown_briefly(
    lambda it: {"rows": len(it.miss), "labels": listing(it.labels.tolist())} | it.spent.facts
)
@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model says of each row, and how sure that is."""

    classes: tuple[Label, ...]
    """The labels, in the order of the columns."""
    survival: Floats
    """Each row's share that passed post-selection."""
    spent: Usage
    """By this call."""
    tally: Tally
    """By outcome."""
    decoding: Decoding
    miss: Floats
    """How often each row's interval may miss. Below 5% where extra shots took several looks."""

    @cached_property
    def probabilities(self) -> Floats:
        """(rows, classes), conditional on post-selection."""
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
    def log_survival(self) -> Floats:
        """The natural logarithm of the survival, which is right even where that underflows."""
        return np.where(self.survival == 1, 0.0, self.tally.log_survival)

    @property
    def kept(self) -> Ints | None:
        """Each row's surviving shots; `None` when exact."""
        return _kept(self.tally)

    @cached_property
    def interval(self) -> tuple[Floats, Floats] | None:
        """Lower and upper 95% bounds on each probability; `None` when exact."""
        return None if self.tally.shots is None else intervals(self.tally, self.decoding, self.miss)


@shown_briefly(
    lambda it: {"rows": len(it.values), "values": listing(it.values.tolist())} | it.spent.facts
)
@dataclass(frozen=True, eq=False)
class Estimates:
    """What a regressor says of each row, and how sure that is."""

    values: Floats
    """In the target's units. An empty row gets the middle of the training range, as a guess."""
    errors: Floats
    """Standard errors from shot noise alone; zeros when exact."""
    survival: Floats
    """Each row's share that passed post-selection."""
    spent: Usage
    """By this call."""
    tally: Tally
    """By outcome."""

    @property
    def empty(self) -> Any:
        """Which rows have no survivors, and so no answer."""
        return np.asarray(self.tally.empty)

    @property
    def kept(self) -> Ints | None:
        """Each row's surviving shots; `None` when exact."""
        return _kept(self.tally)


def _kept(tally: Tally) -> Ints | None:
    return None if tally.shots is None else np.rint(tally.survival * tally.shots).astype(int)


@shown_briefly(lambda scores: scores.facts)
@dataclass(frozen=True)
class Evaluation:
    """A model's scores on labelled rows."""

    backend: str
    """The backend's name."""
    rows: int
    """How many were scored."""
    accuracy: float
    """Of all rows. An empty one has no answer, and counts as wrong."""
    cost: float
    """The mean over rows."""
    majority_accuracy: float
    """What always guessing these rows' commonest class would score."""
    survival: float
    """The mean share that passed post-selection."""
    empty_rows: int
    """Those in which nothing survived."""
    confusion: list[list[int]]
    """Rows are true classes, and columns predicted ones. Empty rows are in no column."""
    jobs: int
    """Spent by this call, as are the shots and seconds. See `Usage`."""
    shots: int
    qpu_seconds: float | None
    billed_seconds: float | None

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        facts, usual = vars(self), {"survival": 1, "empty_rows": 0, "jobs": 0, "shots": 0}
        return (
            facts
            | {k: None for k, v in usual.items() if round(facts[k], 4) == v}
            | {"confusion": None}
        )


def evaluation(
    tally: Tally, labels: Ints, backend: str, decoding: Decoding, objective: Objective, spent: Usage
) -> Evaluation:
    n_classes, answered = decoding.n_classes, ~np.asarray(tally.empty)
    chosen = decoding.probabilities(tally).argmax(1)
    pairs = np.bincount((labels * n_classes + chosen)[answered], minlength=n_classes**2)
    return Evaluation(
        backend,
        len(labels),
        float(np.mean((chosen == labels) & answered)),
        float(np.mean(np.asarray(objective.costs(tally, labels), float))),
        float(np.bincount(labels).max() / len(labels)),
        float(np.mean(tally.survival, dtype=float)),
        int(tally.empty.sum()),
        pairs.reshape(n_classes, n_classes).tolist(),
        *astuple(spent)[:4],
    )
