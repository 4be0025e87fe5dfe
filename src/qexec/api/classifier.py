"""A trained model: predicting, scoring, saving and loading."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from qexec.api.results import COUNTED_AS_WRONG, Evaluation, Prediction
from qexec.backends.contract import Backend
from qexec.backends.open_backend import shots_for, using
from qexec.budget.forecast import Forecast
from qexec.budget.usage import Usage
from qexec.datasets.columns import Columns
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import class_indices
from qexec.datasets.loading import load
from qexec.errors import BudgetError, InputError
from qexec.formats.model_file import ModelFile
from qexec.formats.versions import reading
from qexec.measurements.tally import Tally, warn_of_empty_rows
from qexec.models.inference import check_runs, describe, forecast_measure, measure
from qexec.models.model import Encoded, Model
from qexec.models.registry import model_class
from qexec.objectives.costs import check_name, checked_table, choose_cost
from qexec.objectives.decoding import Decoding, OutcomeMap, is_by_outcome, nearest_classes
from qexec.objectives.intervals import extra_rounds, with_extra_shots
from qexec.options.keywords import BackendOptions
from qexec.support.arrays import Floats, Ints
from qexec.support.files import PathLike
from qexec.support.randomness import Key, seed_or_fresh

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
    outcome_map: OutcomeMap = "even"
    """Which class each readout outcome stands for."""

    @cached_property
    def decoding(self) -> Decoding:
        return Decoding(len(self.classes), self.outcome_map)

    def with_cost(self, cost: Any) -> Self:
        """For training on `cost`. A table of distances by outcome brings its own map."""
        if (own_map := self._map_of(cost)) is None:
            return replace(self, cost=cost)
        try:
            Decoding(len(self.classes), own_map).check(self.model.n_outcomes)
        except ValueError as error:
            raise InputError(
                f"By this table of distances, {error}, so it could never be predicted. "
                "Give each class an outcome to which it is nearer than the others are."
            ) from None
        return replace(self, cost=cost, outcome_map=own_map)

    def predict(self, data: Any, **options: Any) -> Any:
        """One label per row. Where nothing survives post-selection, a guess and a warning."""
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
        if options.get("extra_shots"):
            raise InputError("extra_shots has no effect on a score. It is for predictions.")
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
            scoring = choose_cost(given, self.model, encoded, self.decoding, backend.exact)
            before, key = backend.spent, Key(seed_or_fresh(chosen.seed), "evaluate")
            tally = measure(
                self.model, self.weights, [encoded], backend, shots_for(backend, chosen), key
            )
            spent = backend.spent - before
        warn_of_empty_rows(tally.empty, COUNTED_AS_WRONG)
        return Evaluation.of(backend.name, tally, indices, self.decoding, scoring, spent)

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
        ModelFile(
            kind=self.model.kind,
            classes=self.classes,
            outcome_map=self.outcome_map,
            feature_names=self.feature_names,
            label_name=self.label_name,
            cost=self.cost if isinstance(self.cost, str) else np.asarray(self.cost).tolist(),
            split_seed=self.split_seed,
            weights=np.asarray(self.weights, float).tolist(),
            model=self.model.to_json(),
        ).write(path)

    def _map_of(self, cost: Any) -> OutcomeMap | None:
        if isinstance(cost, str):
            check_name(cost, self.model)
            return None
        table = checked_table(cost, len(self.classes), self.model.n_outcomes)
        return nearest_classes(table) if is_by_outcome(table, self.model.n_outcomes) else None

    def _check_parts_fit(self) -> None:
        """Raise `ValueError` for parts of a file that cannot belong to one model."""
        n_classes, n_features = len(self.classes), self.columns.n_features
        if self.weights.shape != self.model.initial_weights(np.random.default_rng(0)).shape:
            raise ValueError("its weights do not fit its model")
        if len(set(map(repr, self.classes))) < n_classes:
            raise ValueError("a class is listed twice")
        if self.model.classical and self.model.n_outcomes != n_classes:
            raise ValueError("its classes do not fit its model")
        if n_features and self.feature_names and len(self.feature_names) != n_features:
            raise ValueError("its feature names do not fit its model")
        self.decoding.check(self.model.n_outcomes)
        try:
            own_map = self._map_of(self.cost)
        except InputError as error:
            raise ValueError("its cost does not fit its model") from error
        if not isinstance(self.outcome_map, str) and own_map not in (None, self.outcome_map):
            raise ValueError("its map of outcomes does not fit its table of distances")

    def _options(self, given: Mapping[str, Any]) -> BackendOptions:
        if given.get("eval_shots"):
            raise InputError("eval_shots has no effect here. It is for train's scores. Use shots.")
        return BackendOptions.parse(**(given if "backend" in given else {**self.options, **given}))

    def _predict(self, data: Any, options: Mapping[str, Any]) -> Prediction:
        chosen, dataset = self._options(options), self.read(data, labelled=False)
        encoded = self.model.encode(dataset)
        seed = seed_or_fresh(chosen.seed)
        with using(chosen) as backend:

            def run(part: Encoded, shots: int, key: Key) -> Tally:
                return measure(self.model, self.weights, [part], backend, shots, key)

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
                run(encoded, first, Key(seed, "predict")), self.decoding, rounds, run_again
            )
            spent = backend.spent - before
        warn_of_empty_rows(tally.empty, "Any label for them is a guess.")
        return Prediction(self.classes, tally, self.decoding, miss, spent, self.model.classical)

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


def _read_model_file(file: Path) -> ModelFile:
    try:
        return ModelFile.read(file)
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
        model = model_class(stored.kind).from_json(stored.model)
        classifier = Classifier(
            model,
            np.array(stored.weights, float),
            stored.classes,
            stored.feature_names,
            stored.label_name,
            stored.cost,
            options,
            BackendOptions(seed=stored.split_seed).seed,
            stored.outcome_map,
        )
        classifier._check_parts_fit()
    if angles is None:
        return classifier
    if model.kind != "function":
        raise InputError(f"{file} was not trained with an angles= function.")
    return replace(classifier, model=replace(model, function=angles))
