"""`qexec.resume`: continuing or extending a run from its folder."""

import time
from dataclasses import asdict, replace
from typing import Any

import jax

from qexec.api.classifier import load_classifier, run_path
from qexec.api.paid_runs import found_journal, relative_journal
from qexec.api.runs import fitter_for, open_problem, warn_if_over_cap
from qexec.api.stored_options import options_to_json, resumed_options
from qexec.budget.forecast import Forecast
from qexec.errors import InputError
from qexec.formats.versions import reading
from qexec.support.files import PathLike
from qexec.support.forks import check_jax_usable
from qexec.training.loop import Callback, Run, Session, check_callback
from qexec.training.optimizers import estimator_for, update_rule
from qexec.training.plan import Change, Plan
from qexec.training.run_folder import RunFolder, stored_plan
from qexec.training.step import out_of_patience


def resume(
    run: PathLike | Run,
    *,
    callback: Callback | None = None,
    progress: bool = False,
    dry_run: bool = False,
    **options: Any,
) -> Run | Forecast:
    """`options` may raise `steps` or a cap, and must repeat any Python object that the run used."""
    check_jax_usable()
    check_callback(callback)
    run = run_path(run)
    began, folder = time.monotonic(), RunFolder.existing(run)
    with folder.locked():
        stored, state = folder.read_run(), folder.read_checkpoint()
        chosen, plan = resumed_options(stored, options), Plan(**dict(stored.plan))
        plan = replace(plan, steps=plan.steps if chosen.steps is None else chosen.steps)
        if plan.steps < state.step:
            raise InputError(f"{run} has already done {state.step} steps, more than {plan.steps}.")
        classifier = load_classifier(folder.model_file, angles=chosen.angles)
        with reading(folder.path / "checkpoint.npz"):
            if {state.weights.shape, state.average.shape, state.result.shape} != {
                classifier.weights.shape
            }:
                raise ValueError("its weights do not fit the model")
        history, results = folder.read_history(state.step), folder.results()
        finished = results if state.step == plan.steps or out_of_patience(state, plan) else None
        if finished and not dry_run:
            summary = finished.summary | {"run": str(folder.path)}
            return Run(classifier, summary, history, folder.path)
        if chosen.journal and options.get("journal") is None:
            chosen = chosen.model_copy(update={"journal": found_journal(folder, stored)})
        splits = folder.read_splits(classifier)
        opened = open_problem(classifier, splits, chosen, folder, stored.id, state.spent)
        with opened as (problem, spent):
            estimator = estimator_for(plan.optimizer, problem)
            fitter = fitter_for(estimator, splits, chosen)
            if dry_run:
                plan = plan if finished else fitter.refitted(plan, None, state.step)
                ahead = fitter.remaining(plan, state.step)
                total = spent() if finished else spent() + ahead.total
                shots = state.training_shots + ahead.training.shots
                return Forecast.of(
                    problem.backend, total, {"settings": asdict(plan)}, plan.steps, shots
                )
            problem.backend.check_may_spend()
            rule = update_rule(chosen.optimizer, plan)
            expected = jax.tree.leaves(jax.eval_shape(rule.init, state.weights))
            if [leaf.shape for leaf in expected] != [leaf.shape for leaf in state.optimizer]:
                raise InputError("optimizer= is not the one that this run was started with.")
            changes = [Change(**dict(change)) for change in stored.changes]
            folder.forget_results()
            folder.write_history(history)
            update = options_to_json(chosen) | stored_plan(plan, changes)
            update["relative_journal"] = relative_journal(folder, chosen.journal)
            folder.write_run(stored.model_copy(update=update))
            held = splits.get("test")
            parts = classifier, estimator, rule, plan, held, folder, spent, state, began, fitter
            session = Session(*parts, changes, history)
            session.refit()
            warn_if_over_cap(fitter, session.plan, state.step)
            return session.finish(callback, progress)
