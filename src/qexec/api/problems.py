"""What starting and resuming share: from keywords and data to a problem on an open backend."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from qexec.api.opening import backend_for, may_be_paid
from qexec.api.paid_runs import own_journal
from qexec.api.trained import Trained
from qexec.backends.contract import Backend
from qexec.backends.open_backend import OpenBackend
from qexec.budget.usage import Usage
from qexec.datasets.dataset import Dataset
from qexec.models.hopeless import check_hope
from qexec.models.inference import check_runs
from qexec.models.model import Model
from qexec.options.keywords import FitKeywords
from qexec.support.arrays import Floats
from qexec.training.cap_fitting import Fitter
from qexec.training.optimizers import DIFFERENTIATORS
from qexec.training.problem import Problem, Split
from qexec.training.run_folder import RunFolder


@contextmanager
def open_problem(
    trained: Trained,
    splits: Mapping[str, Split],
    options: FitKeywords,
    folder: RunFolder | None,
    run: str,
    before: Usage | None,
    journal: Path | None = None,
    sources: Sequence[Dataset] = (),
) -> Iterator[Problem]:
    """`run` is the run's id, and `before` what it has spent, or `None` if it is new.

    `journal` is the one that it has used on a backend that the user holds.
    """
    given = options.get("backend")
    if folder and may_be_paid(options) and not isinstance(given, OpenBackend | Backend):
        options = {"journal": own_journal(folder), **options}
    with backend_for(options) as backend:
        backend.account.serve(run)
        model, uncounted = trained.model.released(), Usage()
        if backend is given:
            own = Usage() if before is None else backend.account.lend(before, journal)
            uncounted = own - backend.spent
        else:
            backend.account.restore(before)
        encoded = [split.encoded for split in splits.values()]
        if before is None:
            check_hope(model, trained.weights, encoded, backend, options.get("shots"), True)
        check_runs(model, encoded, backend, sources)
        objective = trained.objective(options.get("cost"), backend.exact)
        parts = splits["train"], splits.get("validation"), objective, backend
        start = trained.model, trained.weights
        yield Problem(model, *parts, options.get("seed") or 0, uncounted, start)


def fitter_for(
    optimizer: str, problem: Problem, splits: Mapping[str, Split], options: FitKeywords
) -> Fitter:
    scored = [splits[name] for name in ("train", "test") if name in splits]
    fixed = {*options, *problem.backend.defaults}
    if "max_steps" in options:
        fixed.add("steps")
    if len(problem.train.targets) == 1:  # Its directions are all that a step averages over.
        fixed.add("directions")
    return Fitter(DIFFERENTIATORS[optimizer](problem), scored, fixed)


def model_saver(trained: Trained) -> Callable[[Model, Floats, Path], None]:
    return lambda model, weights, path: replace(trained, model=model, weights=weights).save(path)
