"""A trained model: predicting, scoring, saving and loading."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from qexec.arrays import Floats, Ints
from qexec.backends.base import Backend
from qexec.backends.budget import Usage
from qexec.backends.forecast import Forecast
from qexec.backends.session import shots_for, using
from qexec.backends.tally import Tally, warn_of_empty_rows
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import class_indices
from qexec.datasets.loading import Columns, load
from qexec.errors import BudgetError, InputError
from qexec.evidence import extra_rounds, with_extra_shots
from qexec.files import PathLike
from qexec.models.base import Encoded, Model
from qexec.models.inference import check_runs, describe, forecast_measure, measure
from qexec.models.registry import model_class
from qexec.options import BackendOptions
from qexec.randomness import Key, seed_or_fresh
from qexec.results import Evaluation, Prediction
from qexec.stored import read_stored, reading, write_stored
from qexec.training.costs import choose_cost

MODEL_FILE = "model.json"


@dataclass(frozen=True, eq=False)
class Classifier:
    """Every method takes backend options. With none, it runs exactly and spends nothing."""

    model: Model
    weights: Floats
    classes: tuple[Label, ...]
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None
    cost: Any = "hamming"
    """What `evaluate` reports: the name of the training cost, or its table of distances."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Backend options for calls that name no backend. They are never saved."""
    split_seed: int | None = None
    """What picked the held-out rows. Fine-tuning keeps it, so as not to test on trained rows."""

    def predict(self, data: Any, **options: Any) -> Any:
        """One label per row."""
        return self._predict(data, options).labels

    def predict_proba(self, data: Any, **options: Any) -> Floats:
        """(rows, classes), in the order of `classes`."""
        return self._predict(data, options).probabilities

    def infer(self, data: Any, *, dry_run: bool = False, **options: Any) -> Prediction | Forecast:
        """Labels and probabilities, with the survival, kept shots and intervals behind them."""
        if dry_run:
            return self._forecast(self.read(data, labelled=False), options)
        return self._predict(data, options)

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        label: str | None = None,
        cost: Any = None,
        dry_run: bool = False,
        **options: Any,
    ) -> Evaluation | Forecast:
        dataset = self.read(data, labels, label=label)
        indices = class_indices(dataset, self.classes)
        if dry_run:
            return self._forecast(dataset, options | {"extra_shots": 0})
        chosen, encoded = self._options(options), self.model.encode(dataset)
        with using(chosen) as backend:
            check_runs(self.model, [encoded], backend, [dataset])
            given = self.cost if cost is None else cost
            if cost is None and isinstance(given, str) and given == "cross-entropy":
                given = given if backend.exact else "hamming"
            scoring = choose_cost(given, self.model, encoded, len(self.classes), backend.exact)
            before, key = backend.spent, Key(seed_or_fresh(chosen.seed), "evaluate")
            tally = measure(
                self.model, self.weights, [encoded], backend, shots_for(backend, chosen), key
            )
            spent = backend.spent - before
        warn_of_empty_rows(tally.empty)
        return Evaluation.of(backend.name, tally, indices, len(self.classes), scoring, spent)

    def read(
        self, data: Any, labels: Any = None, *, label: str | None = None, labelled: bool = True
    ) -> Dataset:
        """`data` with its columns matched to the training data's."""
        return load(data, labels, label=label, labelled=labelled, expected=self.columns)

    @property
    def columns(self) -> Columns:
        scaling = getattr(self.model, "scaling", None)
        described = self.feature_names, self.label_name, self.classes
        if scaling is None:
            return Columns("sentences", None, *described)
        return Columns("table", len(scaling.centres), *described)

    def save(self, path: PathLike) -> None:
        content = {
            "kind": self.model.kind,
            "classes": self.classes,
            "feature_names": self.feature_names,
            "label_name": self.label_name,
            "cost": self.cost if isinstance(self.cost, str) else np.asarray(self.cost).tolist(),
            "split_seed": self.split_seed,
            "weights": np.asarray(self.weights, float).tolist(),
            "model": self.model.to_json(),
        }
        write_stored(path, "model", content)

    def _options(self, given: Mapping[str, Any]) -> BackendOptions:
        return BackendOptions.parse(**(given if "backend" in given else {**self.options, **given}))

    def _predict(self, data: Any, options: Mapping[str, Any]) -> Prediction:
        chosen, dataset = self._options(options), self.read(data, labelled=False)
        encoded = self.model.encode(dataset)
        seed = seed_or_fresh(chosen.seed)
        with using(chosen) as backend:

            def run(part: Encoded, shots: int, key: Key) -> Tally:
                tally = measure(self.model, self.weights, [part], backend, shots, key)
                return tally.by_class(len(self.classes))

            def run_again(rows: Ints, shots: int, number: int) -> Tally:
                part = Encoded(encoded.templates, encoded.rows.take(rows))
                return run(part, shots, Key(seed, "extra", number))

            check_runs(self.model, [encoded], backend, [dataset])
            first, *rounds = _rounds(backend, chosen)
            before = backend.spent
            most = before + _at_most(encoded, backend, [first, *rounds]) if rounds else before
            if rounds and (excess := backend.caps.excess(most)):
                raise BudgetError(  # Stopping between rounds would waste the first.
                    f"If every row took its --extra-shots, that would make {excess}. "
                    "Lower them, or raise the cap."
                )
            tally, miss = with_extra_shots(
                run(encoded, first, Key(seed, "predict")), rounds, run_again
            )
            spent = backend.spent - before
        warn_of_empty_rows(tally.empty)
        return Prediction(self.classes, tally, miss, spent, self.model.classical)

    def _forecast(self, dataset: Dataset, options: Mapping[str, Any]) -> Forecast:
        chosen, encoded = self._options(options), self.model.encode(dataset)
        with using(chosen) as backend:
            check_runs(self.model, [encoded], backend, [dataset])
            rounds = _rounds(backend, chosen)
            details = describe([encoded], backend, rounds[0]) | {"upper_bound": len(rounds) > 1}
            return Forecast.of(backend, _at_most(encoded, backend, rounds), details)


def _rounds(backend: Backend, options: BackendOptions) -> list[int]:
    """The shots of the first request, and of each later one for rows too close to call."""
    extra = options.extra_shots or backend.options.extra_shots
    if backend.exact and extra:
        raise InputError("--extra-shots needs shots. Add --shots or --backend aer.")
    shots = shots_for(backend, options)
    return [shots, *extra_rounds(shots, extra)]


def _at_most(encoded: Encoded, backend: Backend, rounds: list[int]) -> Usage:
    every = (forecast_measure([encoded], backend, shots) for shots in rounds)
    return sum(every, backend.forecast_setup(encoded.templates))


def run_path(run: Any) -> Path:
    """From a path, or from what `train` returned."""
    path = getattr(run, "path", run)
    if not isinstance(path, str | os.PathLike):
        raise InputError("This needs a run folder or a model file. Train with out=FOLDER.")
    return Path(path)


def _read_model_file(file: Path) -> dict[str, Any]:
    try:
        return read_stored(file, "model")
    except InputError as error:
        # A file of another kind is not a damaged model.
        if file.suffix != ".json" and getattr(error.__cause__, "pos", None) == 0:
            raise InputError(f"{file} is not a run folder or a model file.") from None
        raise


def load_classifier(path: Any, *, angles: Any = None, **options: Any) -> Classifier:
    """Open a run folder or a model file. `angles` is any function it was trained with."""
    path = run_path(path)
    file = path / MODEL_FILE if path.is_dir() else path
    if path.is_dir() and not file.exists():
        raise InputError(f"{path} is not a run folder: it has no {MODEL_FILE}.")
    stored = _read_model_file(file)
    BackendOptions.parse(**options)
    with reading(file):
        model = model_class(stored["kind"]).from_json(stored["model"])
        weights, classes = np.array(stored["weights"], float), tuple(stored["classes"])
        expected = model.initial_weights(np.random.default_rng(0))
        if weights.shape != expected.shape or not np.isfinite(weights).all() or len(classes) < 2:
            raise ValueError("its weights or classes do not fit its model")
        names = stored["feature_names"] and tuple(stored["feature_names"])
        description = names, stored["label_name"], stored["cost"]
        split_seed = BackendOptions(seed=stored.get("split_seed")).seed
    if angles is not None:
        if model.kind != "function":
            raise InputError(f"{file} was not trained with an angles= function.")
        model = replace(model, function=angles)
    return Classifier(model, weights, classes, *description, options, split_seed)
