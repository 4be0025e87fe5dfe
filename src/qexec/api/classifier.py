"""A trained model whose labels are classes."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from qexec.api.predictor import Predictor, RunAgain
from qexec.api.results import FURTHER_SCORES, Evaluation, Prediction, printed_scores, survival_of
from qexec.api.trained import Scored, Scores
from qexec.backends.open_backend import OpenBackend
from qexec.budget.usage import Usage
from qexec.datasets.columns import Columns
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import class_indices
from qexec.errors import InputError, listing
from qexec.formats.model_file import ClassifierFile, ModelFile
from qexec.measurements.tally import Tally
from qexec.models.model import Encoded, QuantumModel
from qexec.objectives.classification import COSTS, checked_table, classification
from qexec.objectives.decoding import Decoding, OutcomeMap, is_by_outcome, nearest_classes
from qexec.objectives.intervals import extra_rounds, with_extra_shots
from qexec.objectives.objective import Objective
from qexec.objectives.scores import class_scores
from qexec.options.describing import documented
from qexec.options.keywords import InferKeywords, PredictKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.facts import shown_briefly
from qexec.training.problem import Split

_STORED = "classes", "outcome_map", "class_weights"


@shown_briefly(
    lambda it: {"model": it.model.kind, "classes": listing(it.classes), "weights": len(it.weights)}
)
@dataclass(frozen=True, eq=False)
class Classifier(Predictor[Prediction, Evaluation]):
    """A trained model. With no backend keywords, each method runs exactly and spends nothing."""

    task: ClassVar[str] = "classification"
    schema: ClassVar[type[ModelFile]] = ClassifierFile

    classes: tuple[Label, ...]
    """The labels, in the order of the columns of probabilities."""
    _: KW_ONLY
    cost: Any = "hamming"
    """What `evaluate` reports: the name of the training cost, or its table of distances."""
    outcome_map: OutcomeMap = "even"
    """Which class each readout outcome stands for."""
    class_weights: tuple[float, ...] | None = None
    """What a row of each class counts for in the cost, if they differ."""

    @documented(InferKeywords)
    def predict(self, data: Any, **keywords: Unpack[InferKeywords]) -> Any:
        """Give one label for each row. Where nothing survives post-selection it is a guess.

        Args:
            data: A file, or rows or sentences in memory.
        """
        return self.infer(data, dry_run=False, **parse_keywords(InferKeywords, keywords)).labels

    @documented(InferKeywords)
    def predict_proba(self, data: Any, **keywords: Unpack[InferKeywords]) -> Floats:
        """Give the (rows, classes) probabilities, in the order of `classes`.

        Args:
            data: A file, or rows or sentences in memory.
        """
        found: Prediction = self.infer(data, **parse_keywords(InferKeywords, keywords))
        return found.probabilities

    @cached_property
    def decoding(self) -> Decoding:
        return Decoding(len(self.classes), self.outcome_map)

    def with_cost(self, cost: Any) -> Self:
        """For training on `cost`. A table of distances by outcome brings its own map."""
        if cost is None or callable(cost):
            cost = self.model.defaults.get("cost", "hamming")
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

    @property
    def columns(self) -> Columns:
        return super().columns._replace(classes=self.classes)

    def targets(self, data: Dataset) -> Ints:
        return class_indices(data, self.classes)

    def takes(self, targets: Array) -> bool:
        return bool(targets.dtype.kind in "iu" and np.isin(targets, range(len(self.classes))).all())

    def summarise(self, objective: Objective, scored: Mapping[str, Scored]) -> Scores:
        found = {n: self._evaluation(rows, objective, "", Usage()) for n, rows in scored.items()}
        train, test = found.get("train"), found.get("test")
        summary: dict[str, Any] = {
            "cost": train and train.cost,
            "train_accuracy": train and train.accuracy,
            "test_accuracy": test and test.accuracy,
            "majority_accuracy": (last := test or train) and last.majority_accuracy,
        }
        summary |= {f"test_{name}": getattr(test, name, None) for name in FURTHER_SCORES}
        if test:  # As JSON has it, so that a stored summary equals a fresh one.
            summary["test_accuracy_interval"] = list(test.accuracy_interval)
        confusion = {name: score.confusion for name, score in found.items()}
        return Scores(summary, confusion, self._doubt(scored, found) if scored else None)

    def headline(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        facts = {name: summary[name] for name in ("cost", "train_accuracy", "test_accuracy")}
        facts |= printed_scores(summary, "test_")
        facts["logistic regression"] = summary.get("baseline_accuracy")
        if self.class_weights:
            facts["its balanced accuracy"] = summary.get("baseline_balanced_accuracy")
        return facts | {"majority_class": summary["majority_accuracy"]}

    def split(self, encoded: Encoded, targets: Array, sample_weights: Floats | None) -> Split:
        if self.class_weights is None:
            return Split(encoded, targets, sample_weights)
        factors = np.array(self.class_weights)[targets]
        return Split(encoded, targets, factors * (1 if sample_weights is None else sample_weights))

    def _sample_weights(self, split: Split) -> Floats | None:
        """Scores count rows as the user weighed them. Class weights are for the cost alone."""
        if self.class_weights is None or split.weights is None:
            return split.weights
        return np.asarray(split.weights / np.array(self.class_weights)[split.targets])

    def _doubt(self, scored: Mapping[str, Scored], found: Mapping[str, Evaluation]) -> str | None:
        name, train = [*scored][-1], scored["train"].split
        commonest = np.bincount(train.targets, self._sample_weights(train)).argmax()
        judged = scored[name].split
        sizes = np.bincount(judged.targets, self._sample_weights(judged), len(self.classes))
        measure, score = "accuracy", found[name].accuracy
        if self.class_weights:
            measure, score, sizes = (
                "balanced accuracy",
                found[name].balanced_accuracy,
                np.sign(sizes),
            )
        if score > (guessed := sizes[commonest] / sizes.sum()) + 1e-9:
            return None
        rare = not self.class_weights and bool(guessed > 0.8)
        return (
            "The model does no better than always guessing the training rows' commonest class, "
            f"{listing([self.classes[commonest]])}: its {name} {measure} is {score:.3f}, and the "
            f"guess has {guessed:.3f}."
            + " To find rare classes, add --class-weight balanced."
            * rare
        )

    def _rounds(self, backend: OpenBackend, options: PredictKeywords) -> list[int]:
        """The later ones are for rows too close to call."""
        extra = options.get("extra_shots", backend.defaults.get("extra_shots")) or 0
        if backend.exact and extra:
            raise InputError("--extra-shots needs shots. Add --shots or --backend aer.")
        shots = backend.shots(options.get("shots"))
        return [shots, *extra_rounds(shots, extra)]

    def _prediction(self, tally: Tally, later: list[int], run_again: RunAgain) -> Prediction:
        tally, miss = with_extra_shots(tally, self.decoding, later, run_again)
        survival = np.asarray(tally.survival, float)
        return Prediction(self.classes, survival, Usage(), tally, self.decoding, miss)

    def _evaluation(
        self, scored: Scored, objective: Objective, backend: str, spent: Usage
    ) -> Evaluation:
        split, tally = scored
        chances, weights = self.decoding.probabilities(tally), self._sample_weights(split)
        scores = class_scores(split.targets, chances, np.asarray(tally.empty), weights)
        figures: dict[str, Any] = scores._asdict()
        figures["recall"] = dict(zip(map(str, self.classes), scores.recall, strict=True))
        survival, empty_rows = survival_of(tally)
        return Evaluation(
            backend,
            len(split.targets),
            cost=split.mean(objective.costs(tally, split.targets)),
            survival=survival,
            empty_rows=empty_rows,
            jobs=spent.jobs,
            shots=spent.shots,
            qpu_seconds=spent.qpu_seconds,
            billed_seconds=spent.billed_seconds,
            **figures,
        )

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {name: getattr(self, name) for name in _STORED}

    @classmethod
    def _restored(cls, stored: Any) -> dict[str, Any]:
        return super()._restored(stored) | {name: getattr(stored, name) for name in _STORED}

    def _map_of(self, cost: Any) -> OutcomeMap | None:
        if isinstance(cost, str):
            if cost not in (*COSTS, *["log-score"] * (self.model.kind == "spider")):
                raise InputError(f"Unknown cost {cost!r}. Choose from: {', '.join(COSTS)}.")
            return None
        table = checked_table(cost, len(self.classes), self.model.n_outcomes)
        return nearest_classes(table) if is_by_outcome(table, self.model.n_outcomes) else None

    def _check_parts_fit(self) -> None:
        super()._check_parts_fit()
        n_classes = len(self.classes)
        if len(set(map(repr, self.classes))) < n_classes:
            raise ValueError("a class is listed twice")
        if not isinstance(self.model, QuantumModel) and self.model.n_outcomes != n_classes:
            raise ValueError("its classes do not fit its model")
        if self.class_weights is not None and len(self.class_weights) != n_classes:
            raise ValueError("its class weights do not fit its classes")
        self.decoding.check(self.model.n_outcomes)
        try:
            own_map = self._map_of(self.cost)
        except InputError as error:
            raise ValueError("its cost does not fit its model") from error
        if not isinstance(self.outcome_map, str) and own_map not in (None, self.outcome_map):
            raise ValueError("its map of outcomes does not fit its table of distances")
