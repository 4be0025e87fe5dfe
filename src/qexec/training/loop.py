"""One stretch of a run, from a state to its end: stepping, saving and scoring."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from qexec.errors import (
    BudgetError,
    ExecutionError,
    QexecError,
    UnusableShotsError,
    warn,
)
from qexec.measurements.tally import Tally
from qexec.models.model import Model
from qexec.support.arrays import Floats
from qexec.support.display import say
from qexec.support.interrupts import reliable_interrupts
from qexec.support.randomness import Key
from qexec.support.wording import call_text, in_callers_terms
from qexec.training.cap_fitting import SETTINGS, Fitter
from qexec.training.plan import Change, Plan
from qexec.training.problem import Split
from qexec.training.progress_bar import progress_bar
from qexec.training.run_folder import RunFolder
from qexec.training.state import Progress, TrainState
from qexec.training.step import take_step
from qexec.training.stopping import reason_to_stop
from qexec.training.updates import Rule

Callback = Callable[[Progress], Any]
"""Called after every step. Returning `True` ends the run there, with a usable model."""

_SECONDS_BETWEEN_SAVES = 2.0
_MOST_SKIPPED_IN_A_ROW = 10


@dataclass
class Trainer:
    fitter: Fitter
    rule: Rule
    plan: Plan
    state: TrainState
    folder: RunFolder | None
    save_model: Callable[[Model, Floats, Path], None]
    changes: list[Change] = field(default_factory=list)
    history: list[Progress] = field(default_factory=list)
    stopped: bool = False
    """It had stopped short, and was being scored when it was interrupted."""

    def __post_init__(self) -> None:
        self.problem, self._saved_lines = self.fitter.problem, len(self.history)

    @contextmanager
    def saving_on_error(self) -> Iterator[None]:
        try:
            with reliable_interrupts():
                yield
        except BaseException as error:
            if self.folder is not None:
                self._save_after(error, self.folder)
            raise

    def save(self) -> None:
        if self.folder is not None:
            self.folder.write_checkpoint(self.state, self.history[self._saved_lines :])
            self._saved_lines = len(self.history)
            weights = self.state.result
            self.save_model(self.problem.delivered(weights), weights, self.folder.model_file)

    def train(self, callback: Callback | None, progress: bool) -> str:
        """Take the steps that are left, and say why they ended."""
        if not self.stopped:
            self.fitter.warn_if_over_cap(self.plan, self.state.step)
        with progress_bar(self.state.step, self.plan.steps, progress) as show:
            status = self._steps(callback, show)
        self.save()
        if self.state.step < self.plan.steps:
            self.refit(ending=True)
        return status

    def _steps(self, callback: Callback | None, show: Callable[[Progress, int], None]) -> str:
        paid, differentiator = self.problem.backend.backend.paid, self.fitter.differentiator
        interval = 0 if paid else _SECONDS_BETWEEN_SAVES
        saved, skipped = time.monotonic(), 0
        while self.state.step < self.plan.steps:
            if reason := reason_to_stop(self.state, self.history, self.plan):
                return reason
            if self.stopped:
                return "stopped by callback"
            state, progress = take_step(differentiator, self.rule, self.plan, self.state)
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
            if paid:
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

    def score(self) -> tuple[list[Split], Tally]:
        """Measure the scored splits with the final weights, in one request."""
        problem, key = self.problem, Key(self.problem.seed, "evaluation", self.state.step)
        splits = [each.sample(self.plan.scored_rows, problem.seed) for each in self.fitter.scored]
        while True:
            try:
                tally = problem.measure(self.state.result, splits, self.plan.eval_shots, key)
                break
            except UnusableShotsError as error:
                warn(f"{error} The model is scored by a new job.")
            except BudgetError:  # A failed try may have used up the reserve.
                if not self.refit(ending=True):
                    raise
        problem.backend.account.wind_up()
        self.state = self.state._replace(spent=problem.spent)
        return splits, tally

    def _save_after(self, error: BaseException, folder: RunFolder) -> None:
        try:
            # The error may have cut an append short, so the metrics are written afresh.
            folder.write_history(self.history)
            self._saved_lines = len(self.history)
            self.save()
        except QexecError as failure:
            if str(failure) != str(error):
                error.add_note(str(failure))
        raised = ", add a higher --max-shots, --max-qpu-seconds or --max-jobs to"
        remedy = in_callers_terms(raised * isinstance(error, BudgetError))
        error.add_note(f"The run is saved. To continue{remedy}: {call_text('resume', folder.path)}")
