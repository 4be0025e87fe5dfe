"""A trained model that takes rows: reading them, running them on a backend, and forecasts."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar, Unpack, overload

import numpy as np

from qexec.api.loading import run_path
from qexec.api.opening import backend_for
from qexec.api.provenance import provenance
from qexec.api.results import Estimates, Prediction
from qexec.api.saved_evaluations import save_evaluation
from qexec.api.stored_options import options_to_json
from qexec.api.trained import Scored, Trained
from qexec.backends.open_backend import OpenBackend
from qexec.budget.forecast import Forecast
from qexec.budget.usage import Usage
from qexec.datasets.coding import Coding
from qexec.datasets.columns import Columns
from qexec.datasets.dataset import Dataset
from qexec.datasets.loading import load_dataset
from qexec.errors import warn
from qexec.formats.schema import require
from qexec.measurements.tally import Tally, warn_of_empty_rows
from qexec.models.hopeless import check_hope
from qexec.models.inference import check_runs, forecast_measure, measure, workload_of
from qexec.models.model import Encoded, QuantumModel
from qexec.objectives.classification import LOGARITHMIC
from qexec.objectives.objective import Objective
from qexec.options.describing import documented
from qexec.options.keywords import (
    BackendKeywords,
    DataKeywords,
    EvaluateKeywords,
    FitKeywords,
    InferKeywords,
    LabelKeywords,
    PredictKeywords,
)
from qexec.options.parsing import Keywords, only, parse_keywords
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.randomness import Key
from qexec.training.problem import Split
from qexec.training.run_folder import RunFolder

_Found = TypeVar("_Found", Prediction, Estimates)
_Score = TypeVar("_Score")
_STORED = "feature_names", "label_name", "split_seed"
RunAgain: TypeAlias = Callable[[Ints, int, int], Tally]
"""Measures these rows with so many more shots, in the round of this number."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(Trained, Generic[_Found, _Score]):
    """With no backend keywords, each method runs exactly and spends nothing."""

    feature_names: tuple[str, ...] | None = None
    """The columns that it was trained on, if they had names."""
    label_name: str | None = None
    """The label column, if it had a name."""
    split_seed: int | None = None
    """What picked the held-out rows. Fine-tuning keeps it, so as not to test on trained rows."""
    coding: Coding = field(default_factory=Coding)
    """How the columns' text and missing cells become the model's numbers."""

    @overload
    def infer(
        self, data: Any, *, dry_run: Literal[False] = False, **keywords: Unpack[InferKeywords]
    ) -> _Found: ...
    @overload
    def infer(
        self, data: Any, *, dry_run: Literal[True], **keywords: Unpack[InferKeywords]
    ) -> Forecast: ...
    @overload
    def infer(
        self, data: Any, *, dry_run: bool, **keywords: Unpack[InferKeywords]
    ) -> _Found | Forecast: ...
    @documented(InferKeywords)
    def infer(
        self, data: Any, *, dry_run: bool = False, **keywords: Unpack[InferKeywords]
    ) -> _Found | Forecast:
        """Give the predictions, with the survival, kept shots and uncertainty behind them.

        Args:
            data: A file, or rows or sentences in memory.
        """
        options = self._options(InferKeywords, keywords)
        dataset = self.read(data, labelled=False, **only(DataKeywords, options))
        if (wordless := dataset.wordless).any():  # Another row holds the place of each.
            dataset = dataset.take(np.where(wordless, wordless.argmin(), np.arange(len(dataset))))
        with self._opened(dataset, options) as (backend, encoded):
            first, *later = rounds = self._rounds(backend, options)
            if dry_run:
                return _forecast(encoded, backend, rounds)
            if later:  # Stopping between rounds would waste the first.
                why = "Lower --extra-shots, or raise the cap: if every row took them, that"
                backend.account.admit(_at_most(encoded, backend, rounds), why)
            seed, before = backend.seed(options.get("seed")), backend.spent

            def run(part: Encoded, blank: Array, shots: int, key: Key) -> Tally:
                tally = measure(self.model, self.weights, [part], backend, shots, key)
                return (
                    tally._replace(counts=tally.counts * ~blank[:, None]) if blank.any() else tally
                )

            def run_again(rows: Ints, shots: int, number: int) -> Tally:
                part = Encoded(encoded.templates, encoded.rows.take(rows))
                return run(part, wordless[rows], shots, Key(seed, "extra", number))

            tally = run(encoded, wordless, first, Key(seed, "predict"))
            found = self._prediction(tally, later, run_again)
            found = replace(found, spent=backend.spent - before)
        if wordless.any():
            warn(
                f"{wordless.sum():,} of {len(wordless):,} rows have no words. "
                "Any label for them is a guess."
            )
        warn_of_empty_rows(found.empty & ~wordless, "Any label for them is a guess.")
        if isinstance(self.model, QuantumModel):
            return found
        return replace(found, survival=np.ones(len(dataset)))

    @overload
    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        dry_run: Literal[False] = False,
        **keywords: Unpack[EvaluateKeywords],
    ) -> _Score: ...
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
    ) -> _Score | Forecast: ...
    @documented(EvaluateKeywords)
    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        dry_run: bool = False,
        **keywords: Unpack[EvaluateKeywords],
    ) -> _Score | Forecast:
        """Score the model on labelled data. The cost is the training cost by default.

        Args:
            data: A file, or rows or sentences in memory.
            labels: One for each row in memory.
        """
        options = self._options(EvaluateKeywords, keywords)
        dataset, cost = self.read(data, labels, **only(LabelKeywords, options)), options.get("cost")
        targets = self.targets(dataset)
        folder = None if (run := options.get("save")) is None else RunFolder.existing(run_path(run))
        with self._opened(dataset, options) as (backend, encoded):
            shots = backend.shots(options.get("shots"))
            if dry_run:
                return _forecast(encoded, backend, [shots])
            if cost is None and shots and str(self.cost) in LOGARITHMIC:
                cost = "hamming"
            objective = self.objective(cost, backend.exact)
            if folder is not None:
                origin = provenance(backend, workload_of([encoded], shots), options.get("device"))
            before, key = backend.spent, Key(backend.seed(options.get("seed")), "evaluate")
            tally = measure(self.model, self.weights, [encoded], backend, shots, key)
            spent = backend.spent - before
        warn_of_empty_rows(tally.empty, self.if_empty)
        scored = Scored(self.split(encoded, targets, dataset.weights), tally)
        scores = self._evaluation(scored, objective, backend.name, spent)
        if folder is not None:
            given = options_to_json(only(FitKeywords, options))["options"]
            facts = {"data": dataset.source, "backend": backend.name, "shots": shots}
            figures = json.loads(json.dumps(vars(scores)))
            save_evaluation(folder, self, **facts, options=given, scores=figures, provenance=origin)
        return scores

    def read(
        self,
        data: Any,
        labels: Any = None,
        *,
        labelled: bool = True,
        **keywords: Unpack[LabelKeywords],
    ) -> Dataset:
        """`data` with its columns matched to the training data's, and not yet coded."""
        return load_dataset(
            data,
            labels,
            labelled=labelled,
            expected=self.columns,
            continuous=self.task == "regression",
            **parse_keywords(LabelKeywords, keywords),
        )

    @property
    def columns(self) -> Columns:
        kind: Any = "sentences" if self.model.n_features is None else "table"
        columns = Columns(kind, self.model.n_features, self.feature_names, self.label_name)
        return self.coding.expecting(columns)

    @property
    def input_names(self) -> tuple[str, ...] | None:
        """Of the numbers that the circuit takes, such as `colour=red` and `age missing`."""
        return self.coding.names(self.feature_names)

    @abstractmethod
    def targets(self, data: Dataset) -> Array:
        """The labels, as its objective takes them."""

    @abstractmethod
    def with_cost(self, cost: Any) -> Self:
        """For training on `cost`, or with `None` on the usual one."""

    def split(self, encoded: Encoded, targets: Array, sample_weights: Floats | None) -> Split:
        """Rows, with what each counts for in the cost."""
        return Split(encoded, targets, sample_weights)

    @abstractmethod
    def _rounds(self, backend: OpenBackend, options: PredictKeywords) -> list[int]:
        """The shots of a prediction's first request, and of each later one."""

    @abstractmethod
    def _prediction(self, tally: Tally, later: list[int], run_again: RunAgain) -> _Found:
        """From the first round's tally. The caller fills in the spending."""

    @abstractmethod
    def _evaluation(
        self, scored: Scored, objective: Objective, backend: str, spent: Usage
    ) -> _Score: ...

    def _stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED} | {"coding": self.coding.store()}

    @classmethod
    def _restored(cls, stored: Any) -> dict[str, Any]:
        coding = Coding.restore(stored.coding)
        return {name: getattr(stored, name) for name in _STORED} | {"coding": coding}

    def _check_parts_fit(self) -> None:
        super()._check_parts_fit()
        require(
            self.coding.width in (0, self.model.n_features), "its coding does not fit its model"
        )
        n_features, names = self.columns.n_features, self.feature_names
        require(
            not (n_features and names) or len(names) == n_features,
            "its feature names do not fit its model",
        )

    def _options(self, kind: type[Keywords], given: Mapping[str, Any]) -> Keywords:
        return parse_keywords(
            kind, given if "backend" in given else {**only(kind, self.options), **given}
        )

    @contextmanager
    def _opened(
        self, data: Dataset, options: BackendKeywords
    ) -> Iterator[tuple[OpenBackend, Encoded]]:
        encoded = self.model.encode(self.coding.apply(data))
        with backend_for(options) as backend:
            check_hope(self.model, self.weights, [encoded], backend, options.get("shots"))
            check_runs(self.model, [encoded], backend, [data])
            yield backend, encoded


AnyPredictor: TypeAlias = Predictor[Any, Any]


def _at_most(encoded: Encoded, backend: OpenBackend, rounds: list[int]) -> Usage:
    return sum((forecast_measure([encoded], backend, shots) for shots in rounds), backend.setup)


def _forecast(encoded: Encoded, backend: OpenBackend, rounds: list[int]) -> Forecast:
    total, first = _at_most(encoded, backend, rounds), workload_of([encoded], rounds[0])
    return backend.report(total, first, upper_bound=len(rounds) > 1)
