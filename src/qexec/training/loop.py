"""One stretch of a run, from a state to its end: stepping, saving and scoring."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qexec.api.classifier import Classifier
from qexec.api.results import COUNTED_AS_WRONG, Evaluation
from qexec.budget.usage import Usage
from qexec.errors import (
    BudgetError,
    ExecutionError,
    InputError,
    QexecError,
    UnusableShotsError,
    warn,
)
from qexec.formats.run_files import ResultsFile
from qexec.measurements.tally import warn_of_empty_rows
from qexec.models.inference import measure
from qexec.support.display import say
from qexec.support.interrupts import reliable_interrupts
from qexec.support.randomness import Key
from qexec.training.differentiation import Estimator
from qexec.training.fitting import SETTINGS, Fitter
from qexec.training.plan import Change, Plan
from qexec.training.problem import Split
from qexec.training.progress_bar import progress_bar
from qexec.training.run_folder import RunFolder
from qexec.training.state import Progress, TrainState
from qexec.training.step import compiled_update, out_of_patience, take_step

Callback = Callable[[Progress], Any]
"""Called after every step. Returning `True` ends the run there, with a usable model."""

_SECONDS_BETWEEN_SAVES = 2.0
_MOST_SKIPPED_IN_A_ROW = 10


def check_callback(callback: object) -> None:
    if callback is not None and not callable(callback):
        raise InputError(f"callback= takes one function, not {type(callback).__name__}.")


class Run(NamedTuple):
    model: Classifier
    summary: dict[str, Any]
    """What `qexec train --json` prints."""
    history: list[Progress]
    path: Path | None


@dataclass
class Session:
    classifier: Classifier
    estimator: Estimator
    rule: Any
    plan: Plan
    test: Split | None
    folder: RunFolder | None
    spent: Callable[[], Usage]
    state: TrainState
    began: float
    fitter: Fitter
    changes: list[Change] = field(default_factory=list)
    history: list[Progress] = field(default_factory=list)
    _saved_lines: int = 0

    def __post_init__(self) -> None:
        self._saved_lines = len(self.history)

    def finish(self, callback: Callback | None, progress: bool) -> Run:
        try:
            with reliable_interrupts():
                with progress_bar(self.state.step, self.plan.steps, progress) as show:
                    status = self._steps(callback, show)
                self.save()
                if self.state.step < self.plan.steps:
                    self.refit(ending=True)
                return self._score(status)
        except BaseException as error:
            self._save_after(error)
            raise

    def save(self) -> None:
        if self.folder is not None:
            self.folder.write_checkpoint(self.state, self.history[self._saved_lines :])
            self._saved_lines = len(self.history)
            self._trained().save(self.folder.model_file)

    def _steps(self, callback: Callback | None, show: Callable[[Progress, int], None]) -> str:
        backend, update = self.estimator.problem.backend, compiled_update(self.rule)
        interval = 0 if backend.paid else _SECONDS_BETWEEN_SAVES
        saved, skipped = time.monotonic(), 0
        while self.state.step < self.plan.steps:
            if out_of_patience(self.state, self.plan):
                return "stopped early"
            state, progress = take_step(self.estimator, update, self.plan, self.state, self.spent)
            self.history.append(progress)
            self.state = state
            if time.monotonic() - saved >= interval:
                self.save()
                saved = time.monotonic()
            show(progress, self.plan.steps)
            skipped = skipped + 1 if progress.cost is None else 0
            if skipped >= min(_MOST_SKIPPED_IN_A_ROW, self.plan.steps):
                raise ExecutionError(
                    f"{skipped} steps in a row were not finite, and changed nothing. "
                    "Check the circuit's angle expressions, the cost and the learning rate."
                )
            answer = callback(progress) if callback else None
            if isinstance(answer, bool | np.bool_) and answer:
                return "stopped by callback"
            if backend.paid:
                self.refit()
        return "finished"

    def refit(self, ending: bool = False) -> bool:
        """Follow the bills, and say if the plan changed. It is saved before any job uses it."""
        step, first = self.state.step, self.plan
        for change in reversed(self.changes):
            if change.setting not in self.fitter.fixed:
                first = replace(first, **{change.setting: change.old})  # type: ignore[arg-type]
        if ending:
            last = self.fitter.refitted(replace(self.plan, steps=step), None, step)
            plan = replace(last, steps=self.plan.steps)
        else:
            plan = self.fitter.refitted(self.plan, first, step)
        pairs = ((name, getattr(self.plan, name), getattr(plan, name)) for name in SETTINGS)
        if changes := [Change(step, name, old, new) for name, old, new in pairs if old != new]:
            if self.folder is not None:
                self.folder.write_plan(plan, self.changes + changes)
            self.plan, self.changes = plan, self.changes + changes
            told = ", ".join(f"{c.setting} from {c.old} to {c.new}" for c in changes)
            say(f"To fit the cap at the rate billed so far, after step {step}: {told}.")
        return bool(changes)

    def _save_after(self, error: BaseException) -> None:
        if isinstance(error, BudgetError):
            error.summary = self._summary("capped", {})
        if self.folder is None:
            return
        try:
            # The error may have cut an append short, so the metrics are written afresh.
            self.folder.write_history(self.history)
            self._saved_lines = len(self.history)
            self.save()
        except QexecError as failure:
            if str(failure) != str(error):
                error.add_note(str(failure))
        error.add_note(self.folder.how_to_resume(capped=isinstance(error, BudgetError)))

    def _trained(self) -> Classifier:
        return replace(self.classifier, weights=self.state.result)

    def _score(self, status: str) -> Run:
        """On the run's own backend, with both splits in one request."""
        model, train, _, cost, backend, seed = self.estimator.problem
        splits = {"train": train} | ({} if self.test is None else {"test": self.test})
        splits = {name: each.sample(self.plan.scored_rows, seed) for name, each in splits.items()}
        parts = [split.encoded for split in splits.values()]
        key = Key(seed, "evaluation", self.state.step)
        while True:
            try:
                tally = measure(model, self.state.result, parts, backend, self.plan.eval_shots, key)
                break
            except UnusableShotsError as error:
                warn(f"{error} The model is scored by a new job.")
            except BudgetError:  # A failed try may have used up the reserve.
                if not self.refit(ending=True):
                    raise
        backend.wind_up()
        self.state = self.state._replace(spent=self.spent())
        n_train, decoding = len(splits["train"].labels), self.classifier.decoding
        tallies = {"train": tally.take(slice(n_train)), "test": tally.take(slice(n_train, None))}
        scores = {
            name: Evaluation.of(backend.name, tallies[name], labels, decoding, cost, Usage())
            for name, (_, labels) in splits.items()
        }
        summary = self._summary(status, scores)
        if self.folder is not None:
            confusion = {name: score.confusion for name, score in scores.items()}
            survival = [] if model.classical else _quantiles(tally.survival)
            self.folder.write_results(
                ResultsFile(summary=summary, confusion=confusion, survival=survival)
            )
            self.save()  # After the results, or a kill between them would pay for scoring twice.
        warn_of_empty_rows(tally.empty, COUNTED_AS_WRONG)
        if skipped := sum(progress.cost is None for progress in self.history):
            warn(
                f"{skipped} steps changed nothing, as they were not finite or had no usable shots."
            )
        return Run(
            self._trained(), summary, self.history, self.folder.path if self.folder else None
        )

    def _summary(self, status: str, scores: dict[str, Evaluation]) -> dict[str, Any]:
        train, test = scores.get("train"), scores.get("test")
        problem, state = self.estimator.problem, self.state
        return {
            "status": status,
            "run": self.folder and str(self.folder.path),
            "backend": problem.backend.name,
            "steps": state.step,
            "best_step": state.best and state.best.step,
            "cost": train.cost if train and math.isfinite(train.cost) else None,
            "train_accuracy": train and train.accuracy,
            "test_accuracy": test and test.accuracy,
            "majority_accuracy": (scored := test or train) and scored.majority_accuracy,
            "train_rows": len(problem.train.labels),
            "test_rows": 0 if self.test is None else len(self.test.labels),
            "survival": train.survival if train and not problem.model.classical else None,
            "empty_rows": sum(score.empty_rows for score in scores.values()),
            **asdict(self.spent()),
            "training_shots": state.training_shots,
            "seconds": time.monotonic() - self.began,
            "settings": asdict(self.plan),
            "changes": [change._asdict() for change in self.changes],
        }


def _quantiles(values: Any, most: int = 2000) -> Any:
    """All the values in order or, if there are many, evenly spaced ones among them."""
    positions = np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)
    return np.sort(values)[positions].tolist()
