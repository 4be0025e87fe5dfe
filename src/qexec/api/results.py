"""What predicting and scoring give back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qexec.budget.usage import Usage
from qexec.datasets.dataset import Label
from qexec.errors import listing
from qexec.measurements.tally import Tally
from qexec.objectives.decoding import Decoding
from qexec.objectives.intervals import intervals
from qexec.support.arrays import Floats, Ints
from qexec.support.facts import shown_briefly

_MOST_RECALLS = 4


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

    balanced_accuracy: float
    """The mean recall of the classes that occur."""
    macro_f1: float
    """The mean F1 of the classes that occur or are predicted."""
    auc: float | None
    """The mean area under the ROC curve of one class against the rest; `None` for one class."""
    accuracy_interval: tuple[float, float]
    """Wilson's 95% interval, for the chance of these rows being drawn."""
    recall: dict[str, float | None]
    """By class: the share of its rows that are found; `None` if it has none."""

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        first = {name: vars(self)[name] for name in ("backend", "rows", "accuracy")}
        return first | printed_scores(vars(self)) | _unusual(self, *FURTHER_SCORES, "confusion")


FURTHER_SCORES = "accuracy_interval", "balanced_accuracy", "macro_f1", "auc", "recall"
"""Beside the accuracy. A run's summary has them for its test rows."""


def printed_scores(scores: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The further scores, from keys that have this prefix."""
    interval, balanced, f1, auc, recall = (scores.get(prefix + name) for name in FURTHER_SCORES)
    worst = sorted((share, label) for label, share in (recall or {}).items() if share is not None)
    shown = ", ".join(f"{label[:20]}: {share:.3g}" for share, label in worst[:_MOST_RECALLS])
    return {
        "95% interval": interval and "{:.3f} to {:.3f}".format(*interval),
        "balanced accuracy": balanced,
        "macro F1": f1,
        "AUC": auc,
        "recall" if len(worst) <= _MOST_RECALLS else "lowest recall": shown or None,
    }


@shown_briefly(lambda scores: scores.facts)
@dataclass(frozen=True)
class RegressionEvaluation:
    """A regressor's scores on labelled rows. `r2`, `rmse` and `mae` include any shot noise."""

    backend: str
    """The backend's name."""
    rows: int
    """How many were scored."""
    r2: float | None
    """The share of these targets' variance that is explained; `None` if they are all equal."""
    rmse: float
    """The root of the mean squared error, in the target's units."""
    mae: float
    """The mean absolute error."""
    unbiased_r2: float | None
    """With the shot noise taken out: an estimate of what endless shots would score."""
    cost: float
    """The mean squared error over the training targets' variance, without bias on shots."""
    survival: float
    """The mean share that passed post-selection."""
    empty_rows: int
    """Those in which nothing survived. They count as guesses."""
    jobs: int
    """Spent by this call, as are the shots and seconds. See `Usage`."""
    shots: int
    qpu_seconds: float | None
    billed_seconds: float | None

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        names = {"r2": "R2", "rmse": "RMSE", "mae": "MAE", "unbiased_r2": "R2 less shot noise"}
        shown = _unusual(self, *["unbiased_r2"] * (not self.shots))
        return {names.get(name, name): value for name, value in shown.items()}


def survival_of(tally: Tally) -> tuple[float, int]:
    """The mean survival, and the number of empty rows."""
    return float(np.mean(tally.survival, dtype=float)), int(tally.empty.sum())


def _unusual(scores: Any, *left_out: str) -> dict[str, Any]:
    usual = {"survival": 1, "empty_rows": 0, "jobs": 0, "shots": 0}
    return {
        name: value
        for name, value in vars(scores).items()
        if name not in left_out and (name not in usual or round(value, 4) != usual[name])
    }
