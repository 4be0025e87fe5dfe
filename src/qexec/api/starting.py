"""`qexec.train`: starting a run."""

import os
import secrets
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, Literal, Unpack, overload

import numpy as np

from qexec.api.loading import load_trained, with_objects
from qexec.api.opening import may_be_paid
from qexec.api.paid_runs import refuse_twin, relative_journal
from qexec.api.penalties import with_penalty
from qexec.api.predictor import AnyPredictor, Predictor
from qexec.api.problems import fitter_for, model_saver, open_problem
from qexec.api.regressor import Regressor
from qexec.api.runs import Run, finish
from qexec.api.splits import Sources, load_splits, sample_for_pictures, split_seed
from qexec.api.stored_options import options_to_json
from qexec.api.supervision import Supervision, baseline_scores, for_training
from qexec.api.trained import Trained
from qexec.budget.forecast import Forecast
from qexec.datasets.builtin import builtin_model_options
from qexec.datasets.dataset import Dataset, Label
from qexec.errors import InputError, listing
from qexec.formats.run_files import RunFile
from qexec.models.model import QuantumModel
from qexec.models.own_circuit import CircuitModel
from qexec.models.registry import build_model, refuse_model_options
from qexec.options.describing import documented
from qexec.options.keywords import GIVEN_AGAIN, FitKeywords, RegressionKeywords, TrainKeywords
from qexec.options.parsing import only, parse_keywords
from qexec.support.arrays import Floats
from qexec.support.display import say
from qexec.support.qiskit_objects import by_name
from qexec.support.randomness import Key
from qexec.training.defaults import default_plan
from qexec.training.loop import Trainer
from qexec.training.optimizers import optimizer_name, update_rule
from qexec.training.problem import Split
from qexec.training.run_folder import RunFolder, stored_plan
from qexec.training.step import initial_state


@overload
def train(  # type: ignore[overload-overlap]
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
    options, init, out = only(FitKeywords, given), given.get("init"), given.get("out")
    sources, note = Sources.of(data, labels, given), say if given.get("progress") else _ignore
    start = _trained_start(init, options)
    keeps_files = not dry_run and (out not in (None, False) or may_be_paid(options))
    place = None if isinstance(out, bool) else out
    with RunFolder.new(place, sources.name) if keeps_files else nullcontext() as folder:
        loaded = load_splits(sources, options, start, bool(given.get("progress")))
        (coding, datasets), classes = loaded.coded(start), loaded.classes
        predictor = start or replace(
            _untrained(datasets["train"], classes, options, sources, init),
            feature_names=loaded.splits["train"].feature_names,
            coding=coding,
        )
        predictor = for_training(predictor, datasets["train"], options)
        predictor = replace(predictor, options={}, split_seed=split_seed(options, start))
        if isinstance(model := predictor.model, CircuitModel):
            note(f"Inputs: {listing(model.inputs)}. Trained: {listing(model.trained)}.")
        splits = {name: _encode(predictor, dataset) for name, dataset in datasets.items()}
        trains = not dry_run and options.get("steps") != 0
        predictor = with_penalty(predictor, splits["train"], options, trains)
        name, read = secrets.token_hex(8), [*datasets.values()]
        with open_problem(predictor, splits, options, folder, name, None, None, read) as problem:
            optimizer = optimizer_name(options.get("optimizer"), problem)
            fitter = fitter_for(optimizer, problem, splits, options)
            plan = fitter.fitted(
                default_plan(optimizer, fitter.differentiator, options, bool(start))
            )
            if dry_run:
                forecast = fitter.forecast(plan)
                return replace(forecast, details=forecast.details | {"data": loaded.read})
            rule = update_rule(options.get("optimizer"), plan)
            state = initial_state(predictor.weights, rule)
            trainer = Trainer(fitter, rule, plan, state, folder, model_saver(predictor))
            about = _about(datasets["train"], classes, sources, init) | options_to_json(options)
            about |= stored_plan(plan, []) | {"id": name}
            about["known"] = baseline_scores(predictor, datasets, splits) | {"data": loaded.read}
            if folder is not None and place is None and problem.backend.backend.paid:
                refuse_twin(folder, RunFile(**about), predictor, splits["train"])
            problem.backend.account.begin_run()
            if folder is not None:
                folder.write_splits(splits)
                trainer.save()
                # Last, because it is what makes the folder a run.
                relative = relative_journal(folder, problem.backend.account.journal)
                folder.write_run(RunFile(**about, relative_journal=relative))
            return finish(trainer, predictor, given, began, about["known"])


def _about(
    train: Dataset, classes: tuple[Label, ...], sources: Sources, init: Any
) -> dict[str, Any]:
    sample = sample_for_pictures(train, classes)
    about = {"data": train.source, "builtin": sources.is_builtin, "sample": sample}
    if init is not None:
        about["init"] = str(init) if isinstance(init, str | os.PathLike) else "Python"
    return about


def _ignore(message: str) -> None:
    pass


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
    allowed = {"angles", "penalty", *objects}
    refuse_model_options(options, allowed, "with --init, whose model is kept")
    return with_objects(init, objects)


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
        if isinstance(init, Mapping) and isinstance(model, CircuitModel):
            init = _by_symbol(init, model.trained)
        weights = _checked_weights(init, len(weights))
    return wanted.predictor(model, weights, label_name=train.label_name)


def _by_symbol(init: Mapping[Any, float], trained: tuple[str, ...]) -> list[float]:
    named = by_name(init)
    if differing := set(named) ^ set(trained):
        raise InputError(f"init= and the trained symbols differ in {listing(sorted(differing))}.")
    return [named[symbol] for symbol in trained]


def _checked_weights(given: Any, size: int) -> Floats:
    weights = np.array(None)
    with suppress(ValueError):
        weights = np.asarray(given)
    if (
        weights.dtype.kind not in "iuf"
        or weights.shape != (size,)
        or not np.isfinite(weights).all()
    ):
        raise InputError(f"init= must be a run, a model, or {size} finite weights.")
    return weights.astype(float)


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
