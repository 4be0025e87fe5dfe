"""A trained model: predicting, scoring, saving and loading."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, Unpack, overload

import numpy as np

from qexec.api.opening import backend_for
from qexec.api.results import COUNTED_AS_WRONG, Evaluation, Prediction, evaluation
from qexec.backends.open_backend import OpenBackend
from qexec.budget.forecast import Forecast
from qexec.budget.usage import Usage
from qexec.datasets.columns import Columns
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import class_indices
from qexec.datasets.loading import load_dataset
from qexec.errors import InputError, listing
from qexec.formats.model_file import ModelFile
from qexec.formats.versions import reading
from qexec.measurements.tally import Tally, warn_of_empty_rows
from qexec.models.inference import check_runs, forecast_measure, measure, workload_of
from qexec.models.model import Encoded, Model, QuantumModel
from qexec.models.registry import model_class
from qexec.objectives.classification import COSTS, checked_table, classification
from qexec.objectives.decoding import Decoding, OutcomeMap, is_by_outcome, nearest_classes
from qexec.objectives.intervals import extra_rounds, with_extra_shots
from qexec.objectives.objective import Objective
from qexec.options.describing import documented
from qexec.options.keywords import (
    BackendKeywords,
    EvaluateKeywords,
    PredictKeywords,
    ProfileKeywords,
)
from qexec.options.parsing import Keywords, only, parse_keywords
from qexec.support.arrays import Floats, Ints
from qexec.support.facts import shown_briefly
from qexec.support.files import PathLike
from qexec.support.randomness import Key
from qexec.training.run_folder import MODEL_FILE


@shown_briefly(
    lambda it: {"model": it.model.kind, "classes": listing(it.classes), "weights": len(it.weights)}
)
@dataclass(frozen=True, eq=False)
class Classifier:
    """A trained model. With no backend keywords, each method runs exactly and spends nothing."""

    model: Model
    weights: Floats
    """As one flat vector. `parameters` names them."""
    classes: tuple[Label, ...]
    """The labels, in the order of the columns of probabilities."""
    feature_names: tuple[str, ...] | None = None
    """The columns that it was trained on, if they had names."""
    label_name: str | None = None
    """The label column, if it had a name."""
    cost: Any = "hamming"
    """What `evaluate` reports: the name of the training cost, or its table of distances."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Backend options for calls that name no backend. They are never saved."""
    split_seed: int | None = None
    """What picked the held-out rows. Fine-tuning keeps it, so as not to test on trained rows."""
    outcome_map: OutcomeMap = "even"
    """Which class each readout outcome stands for."""

    @property
    def parameters(self) -> Any:
        """The trained weights by symbol name, in the circuit's own units.

        Sentence models use lambeq's names and units. With `angles=`, they have the form of `init`.
        """
        return self.model.parameters(np.asarray(self.weights, float))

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

    def objective(self, cost: Any, exact: bool) -> Objective:
        if isinstance(cost, str):
            self._map_of(cost)
        given = self.cost if cost is None else cost
        return classification(given, self.decoding, self.model.n_outcomes, exact)

    @documented(PredictKeywords)
    def predict(self, data: Any, **keywords: Unpack[PredictKeywords]) -> Any:
        """Give one label for each row. Where nothing survives post-selection it is a guess.

        Args:
            data: A file, or rows or sentences in memory.
        """
        return self.infer(data, dry_run=False, **parse_keywords(PredictKeywords, keywords)).labels

    @documented(PredictKeywords)
    def predict_proba(self, data: Any, **keywords: Unpack[PredictKeywords]) -> Floats:
        """Give the (rows, classes) probabilities, in the order of `classes`.

        Args:
            data: A file, or rows or sentences in memory.
        """
        found: Prediction = self.infer(data, **parse_keywords(PredictKeywords, keywords))
        return found.probabilities

    @overload
    def infer(
        self, data: Any, *, dry_run: Literal[False] = False, **keywords: Unpack[PredictKeywords]
    ) -> Prediction: ...
    @overload
    def infer(
        self, data: Any, *, dry_run: Literal[True], **keywords: Unpack[PredictKeywords]
    ) -> Forecast: ...
    @overload
    def infer(
        self, data: Any, *, dry_run: bool, **keywords: Unpack[PredictKeywords]
    ) -> Prediction | Forecast: ...
    @documented(PredictKeywords)
    def infer(
        self, data: Any, *, dry_run: bool = False, **keywords: Unpack[PredictKeywords]
    ) -> Prediction | Forecast:
        """Give labels and probabilities, with the survival, kept shots and intervals behind them.

        Args:
            data: A file, or rows or sentences in memory.
        """
        options, dataset = self._options(PredictKeywords, keywords), self.read(data, labelled=False)
        with self._opened(dataset, options) as (backend, encoded):
            first, *later = rounds = _rounds(backend, options)
            if dry_run:
                return _forecast(encoded, backend, rounds)
            if later:  # Stopping between rounds would waste the first.
                why = "Lower --extra-shots, or raise the cap: if every row took them, that"
                backend.account.admit(_at_most(encoded, backend, rounds), why)
            seed, before = backend.seed(options.get("seed")), backend.spent

            def run(part: Encoded, shots: int, key: Key) -> Tally:
                return measure(self.model, self.weights, [part], backend, shots, key)

            def run_again(rows: Ints, shots: int, number: int) -> Tally:
                part = Encoded(encoded.templates, encoded.rows.take(rows))
                return run(part, shots, Key(seed, "extra", number))

            tally = run(encoded, first, Key(seed, "predict"))
            tally, miss = with_extra_shots(tally, self.decoding, later, run_again)
            spent = backend.spent - before
        warn_of_empty_rows(tally.empty, "Any label for them is a guess.")
        survival = tally.survival if isinstance(self.model, QuantumModel) else np.ones(len(miss))
        return Prediction(
            self.classes, np.asarray(survival, float), spent, tally, self.decoding, miss
        )

    @overload
    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        dry_run: Literal[False] = False,
        **keywords: Unpack[EvaluateKeywords],
    ) -> Evaluation: ...
    @overload
    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        dry_run: Literal[True],
        **keywords: Unpack[EvaluateKeywords],
    ) -> Forecast: ...
    @overload
    def evaluate(
        self, data: Any, labels: Any = None, *, dry_run: bool, **keywords: Unpack[EvaluateKeywords]
    ) -> Evaluation | Forecast: ...
    @documented(EvaluateKeywords)
    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        dry_run: bool = False,
        **keywords: Unpack[EvaluateKeywords],
    ) -> Evaluation | Forecast:
        """Score the model on labelled data. The cost is the training cost by default.

        Args:
            data: A file, or rows or sentences in memory.
            labels: One for each row in memory.
        """
        options = self._options(EvaluateKeywords, keywords)
        dataset, cost = self.read(data, labels, label=options.get("label")), options.get("cost")
        indices = class_indices(dataset, self.classes)
        with self._opened(dataset, options) as (backend, encoded):
            shots = backend.shots(options.get("shots"))
            if dry_run:
                return _forecast(encoded, backend, [shots])
            if cost is None and shots and str(self.cost) == "cross-entropy":
                cost = "hamming"
            objective = self.objective(cost, backend.exact)
            before, key = backend.spent, Key(backend.seed(options.get("seed")), "evaluate")
            tally = measure(self.model, self.weights, [encoded], backend, shots, key)
            spent = backend.spent - before
        warn_of_empty_rows(tally.empty, COUNTED_AS_WRONG)
        return evaluation(tally, indices, backend.name, self.decoding, objective, spent)

    def read(
        self, data: Any, labels: Any = None, *, label: str | None = None, labelled: bool = True
    ) -> Dataset:
        """`data` with its columns matched to the training data's."""
        return load_dataset(data, labels, label=label, labelled=labelled, expected=self.columns)

    @property
    def columns(self) -> Columns:
        kind: Any = "sentences" if self.model.n_features is None else "table"
        return Columns(
            kind, self.model.n_features, self.feature_names, self.label_name, self.classes
        )

    def save(self, path: PathLike) -> None:
        """Write the model as one JSON file, which `qexec.load` opens.

        Args:
            path: The file to write.
        """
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
            if cost not in (*COSTS, self.model.defaults.get("cost")):
                raise InputError(f"Unknown cost {cost!r}. Choose from: {', '.join(COSTS)}.")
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
        if not isinstance(self.model, QuantumModel) and self.model.n_outcomes != n_classes:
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

    def _options(self, kind: type[Keywords], given: Mapping[str, Any]) -> Keywords:
        return parse_keywords(
            kind, given if "backend" in given else {**only(kind, self.options), **given}
        )

    @contextmanager
    def _opened(
        self, data: Dataset, options: BackendKeywords
    ) -> Iterator[tuple[OpenBackend, Encoded]]:
        encoded = self.model.encode(data)
        with backend_for(options) as backend:
            check_runs(self.model, [encoded], backend, [data])
            yield backend, encoded


def _rounds(backend: OpenBackend, options: PredictKeywords) -> list[int]:
    """The shots of the first request, and of each later one for rows too close to call."""
    extra = options.get("extra_shots", backend.defaults.get("extra_shots")) or 0
    if backend.exact and extra:
        raise InputError("--extra-shots needs shots. Add --shots or --backend aer.")
    shots = backend.shots(options.get("shots"))
    return [shots, *extra_rounds(shots, extra)]


def _at_most(encoded: Encoded, backend: OpenBackend, rounds: list[int]) -> Usage:
    return sum((forecast_measure([encoded], backend, shots) for shots in rounds), backend.setup)


def _forecast(encoded: Encoded, backend: OpenBackend, rounds: list[int]) -> Forecast:
    total, first = _at_most(encoded, backend, rounds), workload_of([encoded], rounds[0])
    return backend.report(total, first, upper_bound=len(rounds) > 1)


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


@documented(ProfileKeywords)
def load(
    path: Any, *, angles: Callable[..., Any] | None = None, **keywords: Unpack[ProfileKeywords]
) -> Classifier:
    """Open a trained model. Its methods use these keywords, unless they name a backend themselves.

    Args:
        path: A run folder, a model file, or what `train` returned.
        angles: The function that it was trained with, if any.
    """
    path = run_path(path)
    file = path / MODEL_FILE if path.is_dir() else path
    if path.is_dir() and not file.exists():
        raise InputError(f"{path} is not a run folder: it has no {MODEL_FILE}.")
    stored = _read_model_file(file)
    parse_keywords(ProfileKeywords, keywords)
    with reading(file):
        model = model_class(stored.kind).from_json(stored.model)
        classifier = Classifier(
            model,
            np.array(stored.weights, float),
            stored.classes,
            stored.feature_names,
            stored.label_name,
            stored.cost,
            keywords,
            stored.split_seed,
            stored.outcome_map,
        )
        classifier._check_parts_fit()
    if angles is None:
        return classifier
    if model.kind != "function":
        raise InputError(f"{file} was not trained with an angles= function.")
    return replace(classifier, model=replace(model, function=angles))
