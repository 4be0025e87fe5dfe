"""`qexec.train`: starting a run."""

import os
import secrets
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from qexec.api.classifier import Classifier, load_classifier
from qexec.api.paid_runs import refuse_twin, relative_journal
from qexec.api.runs import fitter_for, may_be_remote, open_problem, warn_if_over_cap
from qexec.api.splits import Sources, load_splits, sample_for_pictures, split_seed
from qexec.api.stored_options import options_to_json
from qexec.budget.forecast import Forecast, circuit_facts
from qexec.datasets.builtin import builtin_model_options
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import class_indices
from qexec.errors import InputError, listing
from qexec.formats.run_files import RunFile
from qexec.models.inference import describe
from qexec.models.own_circuit import CircuitModel
from qexec.models.registry import build_model, refuse_model_options
from qexec.options.keywords import RunOptions
from qexec.support.arrays import Floats
from qexec.support.display import say
from qexec.support.files import PathLike
from qexec.support.forks import check_jax_usable
from qexec.support.randomness import Key
from qexec.training.defaults import default_plan
from qexec.training.differentiation import Prober
from qexec.training.fitting import Fitter
from qexec.training.loop import Callback, Run, Session, check_callback
from qexec.training.optimizers import estimator_for, optimizer_name, update_rule
from qexec.training.plan import Plan
from qexec.training.problem import Split, batch_rows
from qexec.training.run_folder import RunFolder, stored_plan
from qexec.training.step import initial_state


def train(
    data: Any,
    labels: Any = None,
    *,
    test: Any = None,
    validation: Any = None,
    label: str | None = None,
    init: Any = None,
    out: PathLike | bool | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    dry_run: bool = False,
    **options: Any,
) -> Run | Forecast:
    """Train on a built-in name, a file, or inputs and `labels`. `options` are those of the command.

    `init` is a run, a model or weights to start from. `out` is the run folder, or `True` for a
    new one under `runs`. Without it nothing is written, unless the backend may be a paid one.
    """
    check_jax_usable()
    check_callback(callback)
    if options.get("extra_shots"):
        raise InputError("extra_shots has no effect on training. It is for predictions.")
    if not isinstance(out, str | os.PathLike | bool | None):
        raise InputError(f"out= takes a folder's path, not {type(out).__name__}.")
    began, chosen = time.monotonic(), RunOptions.parse(**options)
    sources, note = Sources(data, labels, label, test, validation), say if progress else _ignore
    start = _trained_start(init, chosen)
    keeps_files = not dry_run and (out not in (None, False) or may_be_remote(chosen))
    place = None if isinstance(out, bool) else out
    with RunFolder.new(place, sources.name) if keeps_files else nullcontext() as folder:
        datasets, classes = load_splits(sources, chosen, start, note)
        classifier = start or _untrained(datasets["train"], classes, chosen, sources, init)
        cost, seed = _stored_cost(chosen, classifier), split_seed(chosen, start)
        classifier = replace(classifier.with_cost(cost), options={}, split_seed=seed)
        if isinstance(model := classifier.model, CircuitModel):
            note(f"Inputs: {listing(model.inputs)}. Trained: {listing(model.trained)}.")
        splits = {name: _encode(classifier, dataset) for name, dataset in datasets.items()}
        name = secrets.token_hex(8)
        opened = open_problem(classifier, splits, chosen, folder, name, None, [*datasets.values()])
        with opened as (problem, spent):
            optimizer = optimizer_name(chosen.optimizer, problem)
            estimator = estimator_for(optimizer, problem)
            fitter = fitter_for(estimator, splits, chosen)
            plan = fitter.fitted(default_plan(optimizer, estimator, chosen, start is not None))
            if dry_run:
                return _forecast(fitter, plan)
            rule = update_rule(chosen.optimizer, plan)
            with estimator.precision():
                state, held = initial_state(classifier.weights, rule), splits.get("test")
            session = Session(
                classifier, estimator, rule, plan, held, folder, spent, state, began, fitter
            )
            about = _about(datasets["train"], classes, sources, init) | options_to_json(chosen)
            about |= stored_plan(plan, []) | {"id": name}
            if folder is not None and place is None and problem.backend.paid:
                refuse_twin(folder, RunFile(**about), classifier, splits["train"])
            problem.backend.begin_run()
            warn_if_over_cap(fitter, plan, 0)
            if folder is not None:
                folder.write_splits(splits)
                session.save()
                # Last, because it is what makes the folder a run.
                relative = relative_journal(folder, chosen.journal)
                folder.write_run(RunFile(**about, relative_journal=relative))
            return session.finish(callback, progress)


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


def _trained_start(init: Any, options: RunOptions) -> Classifier | None:
    """The model to fine-tune, which brings its own circuit, scaling and vocabulary."""
    if isinstance(init, str | os.PathLike):
        init = load_classifier(init, angles=options.angles)
    init = init.model if isinstance(init, Run) else init
    if not isinstance(init, Classifier):
        return None
    refuse_model_options(options, {"angles"}, "with --init, whose model is kept")
    return init


def _untrained(
    train: Dataset, classes: tuple[Label, ...], options: RunOptions, sources: Sources, init: Any
) -> Classifier:
    if sources.is_builtin and train.kind == "table" and options.circuit is None:
        options = RunOptions.parse(None, **builtin_model_options(sources.data) | options.given())
    model = build_model(train, len(classes), options, init)
    weights = model.initial_weights(Key(options.seed or 0, "weights").generator())
    if init is not None and options.angles is None:
        if isinstance(init, Mapping) and isinstance(model, CircuitModel):
            init = _by_symbol(init, model.trained)
        weights = _checked_weights(init, len(weights))
    return Classifier(model, weights, classes, train.feature_names, train.label_name)


def _by_symbol(init: Mapping[Any, float], trained: tuple[str, ...]) -> list[float]:
    named = {str(symbol): value for symbol, value in init.items()}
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


def _stored_cost(options: RunOptions, classifier: Classifier) -> Any:
    usual = classifier.model.defaults.get("cost", "hamming")
    return usual if options.cost is None or callable(options.cost) else options.cost


def _encode(classifier: Classifier, dataset: Dataset) -> Split:
    model, labels = classifier.model, class_indices(dataset, classifier.classes)
    encoded = model.encode(dataset)
    if model.kind in ("circuit", "function"):  # Users' expressions may leave their domain.
        for rows in np.array_split(np.arange(len(labels)), len(labels) // 2**16 + 1):
            finite = np.isfinite(model.angles(classifier.weights, encoded.rows.take(rows))).all(1)
            if not finite.all():
                where = dataset.where(rows[np.argmin(finite)])
                raise InputError(f"{where} gives the circuit an angle that is NaN or infinite.")
    return Split(encoded, labels)


def _forecast(fitter: Fitter, plan: Plan) -> Forecast:
    estimator, ahead = fitter.estimator, fitter.remaining(plan, 0)
    _, train, _, _, backend, seed = estimator.problem
    if isinstance(estimator, Prober):
        circuits = estimator.circuits(batch_rows(len(train.labels), plan.batch_size, seed, 0), plan)
        details = circuit_facts(backend, estimator.forms, circuits, plan.shots)
    else:
        details = describe([train.encoded], backend, plan.shots)
    details["settings"] = asdict(plan)
    return Forecast.of(backend, ahead.total, details, plan.steps, ahead.training.shots)
