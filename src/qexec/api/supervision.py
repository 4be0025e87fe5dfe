"""From training rows to the classifier or regressor that a run starts with."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qexec.api.baselines import baseline
from qexec.api.classifier import Classifier
from qexec.api.predictor import AnyPredictor
from qexec.api.regressor import Regressor
from qexec.api.routes import is_exact
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import class_indices
from qexec.datasets.targets import numeric_targets
from qexec.datasets.weighting import class_weights
from qexec.errors import InputError, warn
from qexec.objectives.regression import TargetScaling
from qexec.options.keywords import FitKeywords, ProfileKeywords
from qexec.options.parsing import only
from qexec.training.problem import Split


class Supervision(NamedTuple):
    """What the labels ask of a model, before there is one."""

    train: Dataset
    """Its weights include those of the classes."""
    n_outcomes: int
    """The fewest that the readout must have."""
    predictor: Callable[..., AnyPredictor]
    """From a model, its weights and keywords."""

    @classmethod
    def of(cls, train: Dataset, classes: tuple[Label, ...], options: FitKeywords) -> "Supervision":
        """With no classes, the labels are numbers."""
        if not classes:
            return cls(train, 2, partial(Regressor, scaling=_scaling(train)))
        if (factors := _class_weights(train, classes, options)) is not None:
            own = 1 if train.weights is None else train.weights
            train = replace(train, weights=own * np.array(factors)[class_indices(train, classes)])
        return cls(train, len(classes), partial(Classifier, classes=classes))


def for_training(start: AnyPredictor, train: Dataset, options: FitKeywords) -> AnyPredictor:
    """With this run's cost and class weights, which fine-tuning does not inherit."""
    cost = options.get("cost")
    if cost is None and isinstance(start, Classifier) and is_exact(only(ProfileKeywords, options)):
        cost = start.model.defaults.get("exact_cost")
    if (
        options.get("cost") is None
        and isinstance(start, Classifier)
        and options.get("optimizer") == "gauss-newton"
    ):
        cost = "brier"
    if (
        cost is None
        and isinstance(start, Classifier)
        and isinstance(start.cost, str)
        and start.cost == "brier" != start.model.defaults.get("exact_cost")
    ):
        warn(
            "This model was trained on the Brier cost, and will now be trained on the Hamming "
            "cost, which can lower its accuracy. Give --cost brier to keep it, or --cost hamming."
        )
    start = start.with_cost(cost)
    if isinstance(start, Classifier):
        return replace(start, class_weights=_class_weights(train, start.classes, options))
    if options.get("class_weight") is not None:
        raise InputError("--class-weight does not apply to a regression. Leave it out.")
    if isinstance(start, Regressor) and len(far := np.flatnonzero(abs(start.targets(train)) > 1)):
        centre, reach, _ = start.scaling
        warn(
            f"{train.where(far[0])}: the target {numeric_targets(train)[far[0]]:g} lies outside "
            f"{centre - reach:.4g} to {centre + reach:.4g}, which is all that the model can "
            f"predict. Training takes the nearest value within that, in {len(far):,} of "
            f"{len(train):,} rows. Correct them, or make the target less skewed, as by a logarithm."
        )
    return start


def baseline_scores(
    predictor: AnyPredictor, datasets: Mapping[str, Dataset], splits: Mapping[str, Split]
) -> dict[str, Any]:
    """On the test rows or, with none, on the training rows."""
    name = "test" if "test" in splits else "train"
    scored = datasets[name], splits[name].targets, len(predictor.columns.classes)
    return baseline(datasets["train"], splits["train"], *scored)


def _class_weights(
    train: Dataset, classes: tuple[Label, ...], options: FitKeywords
) -> tuple[float, ...] | None:
    if (given := options.get("class_weight")) is None:
        return None
    return class_weights(given, classes, class_indices(train, classes), train.weights)


def _scaling(train: Dataset) -> TargetScaling:
    targets = numeric_targets(train)
    if targets.min() == targets.max():
        raise InputError(
            f"{train.source}: the target is {targets[0]:g} in every training row, so there is "
            "nothing to learn. If this is not the target column, name the right one with --label."
        )
    if abs(targets).max() > 1e300:
        raise InputError(f"{train.where(int(abs(targets).argmax()))}: the target is too large.")
    return TargetScaling.learn(targets, train.weights)
