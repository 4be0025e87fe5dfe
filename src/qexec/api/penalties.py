"""Settling a model's penalty, before a run takes its first step."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from qexec.api.classifier import Classifier
from qexec.api.trained import Trained
from qexec.errors import InputError
from qexec.measurements.tally import Tally
from qexec.models.dense import DenseModel
from qexec.objectives.decoding import Decoding
from qexec.options.keywords import FitKeywords
from qexec.support.arrays import Floats, Ints
from qexec.training.penalty_search import chosen_penalty
from qexec.training.problem import Split

if TYPE_CHECKING:
    from qexec.models.word_model import WordModel

_Trained = TypeVar("_Trained", bound=Trained)
# About the lead in probability that a few hundred shots can tell.
_CLEAR_LEAD = 0.05
_FLAT = 0.01


def with_penalty(
    start: _Trained, train: Split, options: FitKeywords, trains: bool, resumed: bool = False
) -> _Trained:
    """The strength that is given, or else the model's own, or else one that suits the rows."""
    model, strength = start.model, options.get("penalty")
    if model.kind == "words":
        if resumed:
            return start
        rows = len(train.targets) if train.weights is None else train.weights.sum()
        # A regression's cost is divided by the targets' variance, and Brier's of two classes by 2.
        steepness = 1 if isinstance(start, Classifier) else 2 / max(train.targets.var(), _FLAT)
        words = cast("WordModel", model).penalised(start.weights, rows, steepness, strength)
        return replace(start, model=words)
    if not isinstance(model, DenseModel):
        if strength is not None:
            raise InputError(f"--penalty does not apply to a {model.kind} model. Leave it out.")
        return start
    strength = model.penalty if strength is None else strength
    if strength is None and trains:
        objective = start.objective(options.get("cost"), True)
        losses = objective.costs
        # A linear cost rewards confidence for its own sake, so it would always pick the weakest.
        if objective.linear and isinstance(start, Classifier):
            losses = partial(_errors, start.decoding)
        strength = chosen_penalty(model, train, objective, losses, options.get("seed") or 0)
    return replace(start, model=replace(model, penalty=strength))


def _errors(decoding: Decoding, tally: Tally, labels: Ints) -> Floats:
    """1 for a wrong class and 0 for the right one, and in between for a close call."""
    odds = np.exp(decoding.shares(tally) / _CLEAR_LEAD)
    return np.asarray(1 - odds[np.arange(len(labels)), labels] / odds.sum(1))
