"""What every new run goes through, once its model and rows are ready."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qexec.api.opening import may_be_paid
from qexec.api.paid_runs import refuse_twin, relative_journal
from qexec.api.problems import fitter_for, model_saver, open_problem
from qexec.api.runs import Run, finish
from qexec.api.stored_options import options_to_json
from qexec.api.trained import Trained
from qexec.budget.forecast import Forecast
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, listing
from qexec.formats.run_files import RunFile
from qexec.options.keywords import FitKeywords
from qexec.support.arrays import Floats
from qexec.support.display import say
from qexec.support.qiskit_objects import by_name
from qexec.training.defaults import default_plan
from qexec.training.loop import Trainer
from qexec.training.optimizers import optimizer_name, update_rule
from qexec.training.problem import Split
from qexec.training.run_folder import RunFolder, stored_plan
from qexec.training.step import initial_state

_Trained = TypeVar("_Trained", bound=Trained)


def new_folder(given: Any, name: str, dry_run: bool) -> AbstractContextManager[RunFolder | None]:
    """A run on a backend that may be paid always gets one."""
    if dry_run or not (given.get("out") not in (None, False) or may_be_paid(given)):
        return nullcontext()
    return RunFolder.new(_place(given), name)


class Beginning(NamedTuple):
    """How a run was asked for."""

    options: FitKeywords
    given: Any
    """All the call's keywords."""
    folder: RunFolder | None
    about: dict[str, Any]
    """The task's own fields of the run file."""
    began: float
    dry_run: bool
    fine_tuning: bool
    notes: Sequence[str] = ()
    """Shown once the options have proved usable, so that a slip in them is one line."""


def begin(
    trained: _Trained,
    splits: Mapping[str, Split],
    call: Beginning,
    sources: Sequence[Dataset] = (),
    baseline: Callable[[], dict[str, Any]] = dict,
) -> Run[_Trained] | Forecast:
    """Plan the run and, unless it is a dry one, take it to its end."""
    options, given, folder, about, began, dry_run, fine_tuning, notes = call
    name, known = secrets.token_hex(8), about.get("known", {})
    with open_problem(trained, splits, options, folder, name, None, None, sources) as problem:
        optimizer = optimizer_name(options.get("optimizer"), problem)
        fitter = fitter_for(optimizer, problem, splits, options)
        plan = fitter.fitted(default_plan(optimizer, fitter.differentiator, options, fine_tuning))
        for note in notes if given.get("progress") else ():
            say(note)
        if dry_run:
            forecast = fitter.forecast(plan)
            return replace(forecast, details=forecast.details | known)
        rule = update_rule(options.get("optimizer"), plan, problem)
        state = initial_state(trained.weights, rule)
        trainer = Trainer(fitter, rule, plan, state, folder, model_saver(trained))
        about = about | options_to_json(options) | stored_plan(plan, [])
        about |= {"id": name, "known": baseline() | known}
        if folder is not None and _place(given) is None and problem.backend.backend.paid:
            refuse_twin(folder, RunFile(**about), trained, splits["train"])
        problem.backend.account.begin_run()
        if folder is not None:
            folder.write_splits(splits)
            trainer.save()
            # Last, because it is what makes the folder a run.
            relative = relative_journal(folder, problem.backend.account.journal)
            folder.write_run(RunFile(**about, relative_journal=relative))
        return finish(trainer, trained, given, began, about["known"])


def name_of_start(init: Any) -> str | None:
    return None if init is None else str(init) if isinstance(init, str | os.PathLike) else "Python"


def first_weights(given: Any, size: int, symbols: Sequence[str] | None) -> Floats:
    """The first weights from a user, in order or, where they have `symbols`, by name."""
    if isinstance(given, Mapping) and symbols:
        named = by_name(given)
        if differing := set(named) ^ set(symbols):
            raise InputError(
                f"--init and the trained symbols differ in {listing(sorted(differing))}."
            )
        given = [named[symbol] for symbol in symbols]
    weights = np.array(None)
    with suppress(ValueError):
        weights = np.asarray(given)
    if (
        weights.dtype.kind not in "iuf"
        or weights.shape != (size,)
        or not np.isfinite(weights).all()
    ):
        raise InputError(f"--init must be a run, a model, or {size} finite weights.")
    return weights.astype(float)


def _place(given: Any) -> Any:
    return None if isinstance(given.get("out"), bool) else given.get("out")
