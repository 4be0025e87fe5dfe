"""A trained model whose labels are numbers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, astuple, dataclass
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from qexec.api.predictor import Predictor, RunAgain
from qexec.api.results import Estimates, RegressionEvaluation, survival_of
from qexec.api.trained import Scored, Scores
from qexec.backends.open_backend import OpenBackend
from qexec.budget.usage import Usage
from qexec.datasets.dataset import Dataset
from qexec.datasets.targets import numeric_targets
from qexec.errors import InputError
from qexec.formats.model_file import ModelFile, RegressorFile
from qexec.formats.schema import require
from qexec.measurements.tally import Tally
from qexec.objectives.objective import Objective
from qexec.objectives.regression import TargetScaling, mean_z, squared_error, z_noise
from qexec.objectives.scores import number_scores
from qexec.options.describing import documented
from qexec.options.keywords import InferKeywords, PredictKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.arrays import Array, Floats
from qexec.support.facts import shown_briefly

_COST = "squared-error"
_SCORES = "r2", "rmse", "mae", "unbiased_r2"


@shown_briefly(
    lambda it: {"model": it.model.kind, "target": it.label_name, "weights": len(it.weights)}
)
@dataclass(frozen=True, eq=False)
class Regressor(Predictor[Estimates, RegressionEvaluation]):
    """A trained model of a number. With no backend keywords, each method runs exactly."""

    task: ClassVar[str] = "regression"
    schema: ClassVar[type[ModelFile]] = RegressorFile
    if_empty: ClassVar[str] = "They count as guesses, in the middle of the training range."

    scaling: TargetScaling
    """A prediction is `centre + reach * Z`, for the mean Z of the readout qubits."""
    _: KW_ONLY
    cost: Any = _COST

    @documented(InferKeywords)
    def predict(self, data: Any, **keywords: Unpack[InferKeywords]) -> Floats:
        """Give one value for each row. Where nothing survives post-selection it is a guess.

        Args:
            data: A file, or rows or sentences in memory.
        """
        found: Estimates = self.infer(data, **parse_keywords(InferKeywords, keywords))
        return found.values

    def with_cost(self, cost: Any) -> Self:
        if cost is not None and not (isinstance(cost, str) and cost == _COST):
            raise InputError("The cost of a regression is its squared error. Leave --cost out.")
        return self

    def objective(self, cost: Any, exact: bool) -> Objective:
        return squared_error(self.with_cost(cost).scaling, self.model.n_outcomes)

    def targets(self, data: Dataset) -> Floats:
        return self.scaling.as_z(numeric_targets(data))

    def takes(self, targets: Array) -> bool:
        return bool(targets.dtype.kind == "f" and np.isfinite(targets).all())

    def summarise(self, objective: Objective, scored: Mapping[str, Scored]) -> Scores:
        found = {n: self._evaluation(rows, objective, "", Usage()) for n, rows in scored.items()}
        summary = {"cost": getattr(found.get("train"), "cost", None)} | {
            f"{split}_{name}": getattr(found.get(split), name, None)
            for name in _SCORES
            for split in ("train", "test")
        }
        if not scored:
            return Scores(summary)
        name, train = [*scored][-1], scored["train"].split
        judged, mean = scored[name].split, train.mean(train.targets.clip(-1, 1))
        guessed = self.scaling.reach * judged.mean((judged.targets - mean) ** 2) ** 0.5
        doubt = (
            "The model does no better than always guessing the training rows' mean: its "
            f"{name} RMSE is {found[name].rmse:.4g}, and the guess has {guessed:.4g}."
        )
        return Scores(summary, doubt=doubt if found[name].rmse >= guessed else None)

    def headline(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        split = "test" if summary["test_rows"] else "train"
        return {
            "cost": summary["cost"],
            "train R2": summary["train_r2"],
            "test R2": summary["test_r2"],
            "less shot noise": summary[f"{split}_unbiased_r2"] if summary["shots"] else None,
            "ridge regression": summary.get("baseline_r2"),
            f"{split} RMSE": summary[f"{split}_rmse"],
            f"{split} MAE": summary[f"{split}_mae"],
        }

    def _rounds(self, backend: OpenBackend, options: PredictKeywords) -> list[int]:
        if options.get("extra_shots"):
            raise InputError(
                "--extra-shots decides between classes. For a smaller error, raise --shots."
            )
        return [backend.shots(options.get("shots"))]

    def _prediction(self, tally: Tally, later: list[int], run_again: RunAgain) -> Estimates:
        values, errors = self.scaling.values(tally), self.scaling.errors(tally)
        return Estimates(values, errors, np.asarray(tally.survival, float), Usage(), tally)

    def _evaluation(
        self, scored: Scored, objective: Objective, backend: str, spent: Usage
    ) -> RegressionEvaluation:
        split, tally = scored
        scores = number_scores(split.targets, mean_z(tally), split.weights, self.scaling.reach)
        variance = split.mean((split.targets - split.mean(split.targets)) ** 2)
        return RegressionEvaluation(
            backend,
            len(split.targets),
            *scores,
            None if scores.r2 is None else scores.r2 + split.mean(z_noise(tally)) / variance,
            split.mean(objective.costs(tally, split.targets)),
            *survival_of(tally),
            *astuple(spent)[:4],
        )

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | self.scaling._asdict()

    @classmethod
    def _restored(cls, stored: Any) -> dict[str, Any]:
        scaling = TargetScaling(stored.centre, stored.reach, stored.deviation)
        return super()._restored(stored) | {"scaling": scaling}

    def _check_parts_fit(self) -> None:
        super()._check_parts_fit()
        require(self.cost == _COST, "its cost does not fit its task")
        require(self.model.n_outcomes > 1, "its model reads nothing")
        spread = self.scaling.deviation / self.scaling.reach
        require(1e-7 < spread <= 1, "its scaling of the target does not fit together")
