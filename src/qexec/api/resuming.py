"""`qexec.resume`: continuing or extending a run from its folder."""

import time
from dataclasses import asdict, replace
from typing import Any, Literal, TypeVar, Unpack, overload

from qexec.api.loading import load_trained, run_path, with_objects
from qexec.api.paid_runs import found_journal, last_journal, relative_journal
from qexec.api.penalties import with_penalty
from qexec.api.problems import fitter_for, model_saver, open_problem
from qexec.api.runs import Run, finish
from qexec.api.stored_options import options_to_json, resumed_options
from qexec.api.trained import Trained
from qexec.budget.caps import Caps
from qexec.budget.forecast import Forecast
from qexec.errors import InputError
from qexec.formats.versions import reading
from qexec.options.describing import documented
from qexec.options.keywords import ResumeKeywords, WatchKeywords
from qexec.options.parsing import only, parse_keywords
from qexec.support.display import say
from qexec.support.files import PathLike
from qexec.support.wording import in_callers_terms
from qexec.training.loop import Trainer
from qexec.training.optimizers import update_rule
from qexec.training.plan import Change, Plan
from qexec.training.run_folder import RunFolder, stored_plan
from qexec.training.stopping import reason_to_stop

_Trained = TypeVar("_Trained", bound=Trained)


@overload
def resume(
    run: PathLike, *, dry_run: Literal[False] = False, **keywords: Unpack[ResumeKeywords]
) -> Run: ...
@overload
def resume(
    run: Run[_Trained], *, dry_run: Literal[False] = False, **keywords: Unpack[ResumeKeywords]
) -> Run[_Trained]: ...
@overload
def resume(
    run: PathLike | Run[Any], *, dry_run: Literal[True], **keywords: Unpack[ResumeKeywords]
) -> Forecast: ...
@overload
def resume(
    run: PathLike | Run[Any], *, dry_run: bool, **keywords: Unpack[ResumeKeywords]
) -> Run | Forecast: ...
@documented(ResumeKeywords)
def resume(
    run: PathLike | Run[Any], *, dry_run: bool = False, **keywords: Unpack[ResumeKeywords]
) -> Run[Any] | Forecast:
    """Continue an interrupted or capped run, or extend a finished one. No job is paid for twice.

    Keywords may raise `steps`, `max_steps` or a cap, and must repeat the run's Python objects.

    Args:
        run: A run folder, or what `train` returned.
    """
    watching, run = parse_keywords(WatchKeywords, only(WatchKeywords, keywords)), run_path(run)
    began, folder = time.monotonic(), RunFolder.existing(run)
    with folder.locked():
        stored, state = folder.read_run(), folder.read_checkpoint()
        options, plan = resumed_options(stored, keywords), Plan(**dict(stored.plan))
        if (steps := options.get("steps")) is not None:
            plan = replace(plan, steps=steps, least_gain=None)
        elif keywords.get("max_steps") is not None:
            plan = replace(plan, steps=options["max_steps"] or 0)
        if plan.steps < state.step:
            raise InputError(f"{run} has already done {state.step} steps, more than {plan.steps}.")
        trained = with_objects(load_trained(folder.model_file, options.get("angles")), options)
        with reading(folder.path / "checkpoint.npz"):
            if {state.weights.shape, state.average.shape, state.result.shape} != {
                trained.weights.shape
            }:
                raise ValueError("its weights do not fit the model")
        history, results = folder.read_history(state.step), folder.results()
        reason = reason_to_stop(state, history, plan)
        finished = results if reason or state.step == plan.steps else None
        if finished and not dry_run:
            more = "--max-steps" if plan.least_gain is not None and not reason else "--steps"
            if Caps.of(keywords) or keywords.get("max_steps"):
                say(in_callers_terms(f"This run has ended. To go on, give a higher {more}."))
            summary = finished.summary | {"run": str(folder.path)}
            return Run(trained, summary, history, folder.path)
        if "journal" in options and keywords.get("journal") is None:
            options["journal"] = found_journal(folder, stored)
        splits = folder.read_splits(trained.takes)
        trains = plan.steps > 0 and not dry_run
        trained = with_penalty(trained, splits["train"], options, trains, resumed=True)
        so_far = stored.id, state.spent, last_journal(folder, stored)
        with open_problem(trained, splits, options, folder, *so_far) as problem:
            fitter = fitter_for(plan.optimizer, problem, splits, options)
            if dry_run and finished:
                spent = problem.backend.report(problem.spent, None, settings=asdict(plan))
                return replace(spent, steps=plan.steps, training_shots=state.training_shots)
            if dry_run:
                return fitter.forecast(fitter.refitted(plan, None, state.step), state)
            problem.backend.account.check_may_spend()
            rule = update_rule(options.get("optimizer"), plan, problem)
            expected = rule.init(state.weights)
            if [leaf.shape for leaf in expected] != [leaf.shape for leaf in state.optimizer]:
                raise InputError("optimizer= is not the one that this run was started with.")
            changes = [Change(**dict(change)) for change in stored.changes]
            folder.forget_results()
            folder.write_history(history)
            update = options_to_json(options) | stored_plan(plan, changes)
            update["relative_journal"] = (
                relative_journal(folder, problem.backend.account.journal) or stored.relative_journal
            )
            folder.write_run(stored.model_copy(update=update))
            saver = model_saver(trained)
            trainer = Trainer(fitter, rule, plan, state, folder, saver, changes, history)
            extended = results or keywords.get("steps") or keywords.get("max_steps")
            trainer.stopped = not extended and fitter.is_scoring(state)
            trainer.refit(ending=trainer.stopped)
            return finish(trainer, trained, watching, began, stored.known)
