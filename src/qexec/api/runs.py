"""Taking a run to its end, and what that gives."""

import math
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

import numpy as np
from typing_extensions import TypeVar

from qexec.api.provenance import provenance
from qexec.api.trained import Scored, Trained
from qexec.errors import BudgetError, warn
from qexec.formats.run_files import Provenance, ResultsFile
from qexec.measurements.tally import warn_of_empty_rows
from qexec.models.model import QuantumModel
from qexec.options.keywords import WatchKeywords
from qexec.support.arrays import Floats
from qexec.support.display import NO_LOSS
from qexec.support.facts import shown_briefly
from qexec.training.loop import Trainer
from qexec.training.run_folder import RunFolder
from qexec.training.state import Progress

if TYPE_CHECKING:
    from qexec.api.classifier import Classifier

_Trained = TypeVar("_Trained", bound=Trained)
_Trained_co = TypeVar("_Trained_co", bound=Trained, default="Classifier", covariant=True)
_MOST_SURVIVALS = 2000
_SPENDING = "jobs", "shots", "training_shots", "qpu_seconds", "billed_seconds", "unbilled_seconds"


@shown_briefly(lambda run: run.facts)
class Run(NamedTuple, Generic[_Trained_co]):
    """A finished training run."""

    model: _Trained_co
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
    def minimum(self) -> float:
        """From `minimize`: the cost at `parameters`, measured afresh. NaN if nothing survived."""
        if "minimum" not in self.summary:
            raise AttributeError("Only a run of qexec.minimize has a minimum.")
        return math.nan if self.summary["minimum"] is None else float(self.summary["minimum"])

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        summary = self.summary
        facts = {name: summary[name] for name in ("run", "backend", "steps", "best_step")}
        facts["penalty"] = summary.get("penalty") or None  # Older runs have no such key.
        facts |= self.model.headline(summary)
        if summary["status"] != "finished":
            facts["steps"] = f"{summary['steps']} ({summary['status']})"
        if (summary["survival"] or 1) < NO_LOSS or summary["empty_rows"]:
            facts |= {name: summary[name] for name in ("survival", "empty_rows")}
        facts["scored_rows"] = summary["settings"].get("scored_rows")
        return facts | {name: summary[name] or None for name in (*_SPENDING, "seconds")}


def finish(
    trainer: Trainer,
    trained: _Trained,
    watching: WatchKeywords,
    began: float,
    known: Mapping[str, Any],
) -> Run[_Trained]:
    """Take the steps that are left, and score the model on the run's own backend.

    `known` is the part of the summary that was settled when the run began.
    """
    objective, folder = trainer.problem.objective, trainer.folder
    with trainer.saving_on_error():
        origin = folder and _provenance(trainer, folder)
        try:
            status = trainer.train(watching.get("callback"), bool(watching.get("progress")))
            splits, tally = trainer.score()
        except BudgetError as error:
            unscored = trained.summarise(objective, {}).summary | dict(known)
            error.summary = _summary(trainer, "capped", {}, unscored, began)
            raise
        parts = slice(len(splits[0].targets)), slice(len(splits[0].targets), None)
        scored = {
            name: Scored(split, tally.take(rows))
            for name, split, rows in zip(("train", "test"), splits, parts, strict=False)
        }
        weights = trainer.state.result
        trained = replace(trained, model=trainer.problem.delivered(weights), weights=weights)
        scores = trained.summarise(objective, scored)
        summary = _summary(trainer, status, scored, scores.summary | dict(known), began)
        if folder is not None:
            survival = [] if summary["survival"] is None else _quantiles(tally.survival)
            kept: dict[str, Any] = {
                "confusion": scores.confusion,
                "survival": survival,
                "provenance": origin,
                "doubt": scores.doubt,
            }
            folder.write_results(ResultsFile(summary=summary, **kept))
            trainer.save()  # After the results, or a kill between them would pay for scoring twice.
    warn_of_empty_rows(tally.empty, trained.if_empty)
    if skipped := sum(progress.cost is None for progress in trainer.history):
        warn(f"{skipped} steps changed nothing, as they were not finite or had no usable shots.")
    if scores.doubt and trainer.state.step:
        warn(scores.doubt)
    return Run(trained, summary, trainer.history, folder.path if folder else None)


def _provenance(trainer: Trainer, folder: RunFolder) -> Provenance:
    """Of a training step."""
    method, plan = trainer.fitter.differentiator, trainer.plan
    workload, device = (
        method.workload(method.rows(plan, 0), plan),
        folder.read_run().options.get("device"),
    )
    return provenance(trainer.problem.backend, workload, None if device is None else str(device))


def _summary(
    trainer: Trainer,
    status: str,
    scored: Mapping[str, Scored],
    scores: Mapping[str, Any],
    began: float,
) -> dict[str, Any]:
    problem, state = trainer.problem, trainer.state
    train = scored.get("train") if isinstance(problem.model, QuantumModel) else None
    return {
        "status": status,
        "run": trainer.folder and str(trainer.folder.path),
        "backend": problem.backend.name,
        "steps": state.step,
        "best_step": state.best and state.best.step,
        "penalty": getattr(problem.model, "penalty", None),
        **{name: _finite(score) for name, score in scores.items()},
        "train_rows": len(problem.train.targets),
        "test_rows": sum(len(split.targets) for split in trainer.fitter.scored[1:]),
        "survival": train and float(np.mean(train.tally.survival, dtype=float)),
        "empty_rows": sum(int(part.tally.empty.sum()) for part in scored.values()),
        **asdict(problem.spent),
        "training_shots": state.training_shots,
        "seconds": time.monotonic() - began,
        "settings": asdict(trainer.plan),
        "changes": [change._asdict() for change in trainer.changes],
    }


def _finite(score: Any) -> Any:
    return None if isinstance(score, float) and not math.isfinite(score) else score


def _quantiles(values: Floats) -> Any:
    """All the values in order or, if there are many, evenly spaced ones among them."""
    positions = np.linspace(0, len(values) - 1, min(len(values), _MOST_SURVIVALS))
    return np.sort(values)[positions.round().astype(int)].tolist()
