"""`qexec.train`: starting a run."""

import os
import time
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, overload

import numpy as np

from qexec.api.beginning import Beginning, begin, first_weights, name_of_start, new_folder
from qexec.api.loading import load_trained, with_embeddings, with_objects
from qexec.api.penalties import with_penalty
from qexec.api.predictor import AnyPredictor, Predictor
from qexec.api.regressor import Regressor
from qexec.api.runs import Run
from qexec.api.splits import Sources, load_splits, sample_for_pictures, split_seed
from qexec.api.supervision import Supervision, baseline_scores, for_training
from qexec.api.trained import Trained
from qexec.budget.forecast import Forecast
from qexec.datasets.builtin import builtin_model_options
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.description import as_text
from qexec.errors import InputError, listing
from qexec.models.model import QuantumModel
from qexec.models.own_circuit import CircuitModel
from qexec.models.registry import build_model, refuse_model_options
from qexec.options.describing import documented
from qexec.options.keywords import GIVEN_AGAIN, FitKeywords, RegressionKeywords, TrainKeywords
from qexec.options.parsing import only, parse_keywords
from qexec.support.randomness import Key
from qexec.training.problem import Split


@overload
def train(
    data: Any,
    labels: Any = None,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[RegressionKeywords],
) -> Run[Regressor]: ...
@overload
def train(
    data: Any,
    labels: Any = None,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[TrainKeywords],
) -> Run: ...
@overload
def train(
    data: Any, labels: Any = None, *, dry_run: Literal[True], **keywords: Unpack[TrainKeywords]
) -> Forecast: ...
@overload
def train(
    data: Any, labels: Any = None, *, dry_run: bool, **keywords: Unpack[TrainKeywords]
) -> Run | Forecast: ...
@documented(TrainKeywords)
def train(
    data: Any, labels: Any = None, *, dry_run: bool = False, **keywords: Unpack[TrainKeywords]
) -> Run[Any] | Forecast:
    """Train a classifier or a regressor, exactly or on shots.

    Without `out` nothing is written, unless the backend may be a paid one.

    Args:
        data: A table or a file of sentences, a built-in name, or rows or sentences in memory.
        labels: One for each row in memory.

    Raises:
        BudgetError: At a cap. `resume` continues the run under a higher one.
    """
    began, given = time.monotonic(), parse_keywords(TrainKeywords, keywords)
    options, init = only(FitKeywords, given), given.get("init")
    sources, start = Sources.of(data, labels, given), _trained_start(init, options)
    with new_folder(given, sources.name, dry_run) as folder:
        loaded = load_splits(sources, options, start, bool(given.get("progress")))
        (coding, datasets), classes = loaded.coded(start), loaded.classes
        predictor = start or replace(
            _untrained(datasets["train"], classes, options, sources, init),
            feature_names=loaded.splits["train"].feature_names,
            coding=coding,
        )
        predictor = for_training(predictor, datasets["train"], options)
        predictor = replace(predictor, options={}, split_seed=split_seed(options, start))
        notes = [as_text(loaded.read)]
        if isinstance(model := predictor.model, CircuitModel):
            notes.append(f"Inputs: {listing(model.inputs)}. Trained: {listing(model.trained)}.")
        splits = {name: _encode(predictor, dataset) for name, dataset in datasets.items()}
        trains = not dry_run and options.get("steps") != 0
        predictor = with_penalty(predictor, splits["train"], options, trains)
        about = {
            "data": datasets["train"].source,
            "builtin": sources.is_builtin,
            "sample": sample_for_pictures(datasets["train"], classes),
            "init": name_of_start(init),
            "known": {"data": loaded.read},
        }
        call = Beginning(options, given, folder, about, began, dry_run, bool(start), notes)
        baseline = partial(baseline_scores, predictor, datasets, splits)
        return begin(predictor, splits, call, [*datasets.values()], baseline)


def _trained_start(init: Any, options: FitKeywords) -> AnyPredictor | None:
    """The model to fine-tune, which brings its own circuit, scaling and vocabulary."""
    if isinstance(init, str | os.PathLike):
        init = load_trained(init, options.get("angles"))
    init = init.model if isinstance(init, Run) else init
    if not isinstance(init, Trained):
        return None
    if not isinstance(init, Predictor):
        raise InputError("--init needs a classifier or a regressor, which takes rows of data.")
    objects = {name: it for name in GIVEN_AGAIN if not isinstance(it := options.get(name), str)}
    allowed = {"angles", "penalty", "embeddings", *objects}
    refuse_model_options(options, allowed, "with --init, whose model is kept")
    return with_embeddings(with_objects(init, objects), options.get("embeddings"), download=True)


def _untrained(
    train: Dataset, classes: tuple[Label, ...], options: FitKeywords, sources: Sources, init: Any
) -> AnyPredictor:
    if sources.is_builtin and train.kind == "table" and options.get("circuit") is None:
        usual = builtin_model_options(sources.data, options.get("ansatz"))
        options = only(FitKeywords, {**usual, **options})
    wanted = Supervision.of(train, classes, options)
    model = build_model(wanted.train, wanted.n_outcomes, options, init)
    weights = model.initial_weights(Key(options.get("seed") or 0, "weights").generator())
    if init is not None and options.get("angles") is None:
        symbols = model.trained if isinstance(model, CircuitModel) else None
        weights = first_weights(init, len(weights), symbols)
    return wanted.predictor(model, weights, label_name=train.label_name)


def _encode(predictor: AnyPredictor, dataset: Dataset) -> Split:
    model, labels = predictor.model, predictor.targets(dataset)
    encoded = model.encode(dataset)
    # Users' expressions may leave their domain.
    if isinstance(model, QuantumModel) and model.kind in ("circuit", "function"):
        for rows in np.array_split(np.arange(len(labels)), len(labels) // 2**16 + 1):
            finite = np.isfinite(model.angles(predictor.weights, encoded.rows.take(rows))).all(1)
            if not finite.all():
                where = dataset.where(rows[np.argmin(finite)])
                raise InputError(f"{where} gives the circuit an angle that is NaN or infinite.")
    return predictor.split(encoded, labels, dataset.weights)
