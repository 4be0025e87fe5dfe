"""Taking a run to its end, and what that gives."""

import math
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qexec.api.classifier import Classifier
from qexec.api.results import COUNTED_AS_WRONG, Evaluation, evaluation
from qexec.budget.usage import Usage
from qexec.errors import BudgetError, warn
from qexec.formats.run_files import ResultsFile
from qexec.measurements.tally import warn_of_empty_rows
from qexec.models.model import QuantumModel
from qexec.options.keywords import WatchKeywords
from qexec.support.arrays import Floats
from qexec.support.display import NO_LOSS
from qexec.support.facts import shown_briefly
from qexec.training.loop import Trainer
from qexec.training.state import Progress

_MOST_SURVIVALS = 2000
_SPENDING = "jobs", "shots", "training_shots", "qpu_seconds", "billed_seconds", "unbilled_seconds"


@shown_briefly(lambda run: run.facts)
class Run(NamedTuple):
    """A finished training run."""

    model: Classifier
    """With the weights that validated best or, with no validation, the last ones."""
    summary: dict[str, Any]
    """What `qexec train --json` prints: scores, spending and settings."""
    history: list[Progress]
    """Each step."""
    path: Path | None
    """The run folder, if one was written."""

    @property
    def parameters(self) -> Any:
        """The trained weights by symbol name, as in `Classifier.parameters`."""
        return self.model.parameters

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        summary = self.summary
        names = "run", "backend", "steps", "best_step", "cost", "train_accuracy", "test_accuracy"
        facts = {name: summary[name] for name in names}
        facts["majority_class"] = summary["majority_accuracy"]
        if summary["status"] != "finished":
            facts["steps"] = f"{summary['steps']} ({summary['status']})"
        if (summary["survival"] or 1) < NO_LOSS or summary["empty_rows"]:
            facts |= {name: summary[name] for name in ("survival", "empty_rows")}
        facts["scored_rows"] = summary["settings"].get("scored_rows")
        return facts | {name: summary[name] or None for name in (*_SPENDING, "seconds")}


def finish(trainer: Trainer, classifier: Classifier, watching: WatchKeywords, began: float) -> Run:
    """Take the steps that are left, and score the model on the run's own backend."""
    problem, folder = trainer.problem, trainer.folder
    with trainer.saving_on_error():
        try:
            status = trainer.train(watching.get("callback"), bool(watching.get("progress")))
            splits, tally = trainer.score()
        except BudgetError as error:
            error.summary = _summary(trainer, "capped", {}, began)
            raise
        scoring = problem.backend.name, classifier.decoding, problem.objective
        parts = slice(len(splits[0].targets)), slice(len(splits[0].targets), None)
        scores = {
            name: evaluation(tally.take(rows), split.targets, *scoring, Usage())
            for name, split, rows in zip(("train", "test"), splits, parts, strict=False)
        }
        summary = _summary(trainer, status, scores, began)
        if folder is not None:
            confusion = {name: score.confusion for name, score in scores.items()}
            survival = [] if summary["survival"] is None else _quantiles(tally.survival)
            folder.write_results(
                ResultsFile(summary=summary, confusion=confusion, survival=survival)
            )
            trainer.save()  # After the results, or a kill between them would pay for scoring twice.
    warn_of_empty_rows(tally.empty, COUNTED_AS_WRONG)
    if skipped := sum(progress.cost is None for progress in trainer.history):
        warn(f"{skipped} steps changed nothing, as they were not finite or had no usable shots.")
    trained = replace(classifier, weights=trainer.state.result)
    return Run(trained, summary, trainer.history, folder.path if folder else None)


def _summary(
    trainer: Trainer, status: str, scores: dict[str, Evaluation], began: float
) -> dict[str, Any]:
    train, test = scores.get("train"), scores.get("test")
    problem, state = trainer.problem, trainer.state
    return {
        "status": status,
        "run": trainer.folder and str(trainer.folder.path),
        "backend": problem.backend.name,
        "steps": state.step,
        "best_step": state.best and state.best.step,
        "cost": train.cost if train and math.isfinite(train.cost) else None,
        "train_accuracy": train and train.accuracy,
        "test_accuracy": test and test.accuracy,
        "majority_accuracy": (scored := test or train) and scored.majority_accuracy,
        "train_rows": len(problem.train.targets),
        "test_rows": sum(len(split.targets) for split in trainer.fitter.scored[1:]),
        "survival": train.survival if train and isinstance(problem.model, QuantumModel) else None,
        "empty_rows": sum(score.empty_rows for score in scores.values()),
        **asdict(problem.spent),
        "training_shots": state.training_shots,
        "seconds": time.monotonic() - began,
        "settings": asdict(trainer.plan),
        "changes": [change._asdict() for change in trainer.changes],
    }


def _quantiles(values: Floats) -> Any:
    """All the values in order or, if there are many, evenly spaced ones among them."""
    positions = np.linspace(0, len(values) - 1, min(len(values), _MOST_SURVIVALS))
    return np.sort(values)[positions.round().astype(int)].tolist()
