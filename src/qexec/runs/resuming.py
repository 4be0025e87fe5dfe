"""`qexec.resume`: continuing or extending a run from its folder."""

import time
from dataclasses import asdict, replace
from typing import Any

import jax

from qexec.backends.forecast import Forecast
from qexec.classifier import load_classifier, run_path
from qexec.errors import InputError
from qexec.files import PathLike
from qexec.forks import check_jax_usable
from qexec.runs.folder import RunFolder
from qexec.runs.session import Callback, Run, Session, check_callback
from qexec.runs.settings import options_to_json, resumed_options
from qexec.runs.setup import check_caps, open_problem, scored_parts
from qexec.stored import reading
from qexec.training.budgeting import forecast_run
from qexec.training.optimizers import estimator_for, update_rule
from qexec.training.plan import Plan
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
        stored, state = folder.read("run"), folder.read_checkpoint()
        with reading(folder.path / "run.json"):
            chosen, plan = resumed_options(stored, options), Plan(**stored["plan"])
        plan = replace(plan, steps=plan.steps if chosen.steps is None else chosen.steps)
        if plan.steps < state.step:
            raise InputError(f"{run} has already done {state.step} steps, more than {plan.steps}.")
        classifier = load_classifier(folder.model_file, angles=chosen.angles)
        history, results = folder.read_history(state.step), folder.results()
        nothing_left = state.step == plan.steps or out_of_patience(state, plan)
        if results and nothing_left and not dry_run:
            return Run(
                classifier, results["summary"] | {"run": str(folder.path)}, history, folder.path
            )
        splits = folder.read_splits()
        with open_problem(classifier, splits, chosen, folder, state.spent) as (problem, spent):
            estimator = estimator_for(plan.optimizer, problem)
            if dry_run:
                training, rest = forecast_run(estimator, scored_parts(splits), plan, state.step)
                total = spent() if results and nothing_left else spent() + training + rest
                shots = state.training_shots + training.shots
                return Forecast.of(
                    problem.backend, total, {"settings": asdict(plan)}, plan.steps, shots
                )
            check_caps(estimator, splits, plan, state.step)
            rule = update_rule(chosen.optimizer, plan)
            expected = jax.tree.leaves(jax.eval_shape(rule.init, state.weights))
            if [leaf.shape for leaf in expected] != [leaf.shape for leaf in state.optimizer]:
                raise InputError("optimizer= is not the one that this run was started with.")
            folder.forget_results()
            folder.write_history(history)
            folder.write("run", stored | options_to_json(chosen) | {"plan": asdict(plan)})
            held = splits.get("test")
            session = Session(
                classifier, estimator, rule, plan, held, folder, spent, state, began, history
            )
            return session.finish(callback, progress)
