"""What starting and resuming share: from options and data to a problem on an open backend."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from qexec.api.classifier import Classifier
from qexec.backends.contract import Backend
from qexec.backends.open_backend import using
from qexec.budget.usage import Usage
from qexec.datasets.dataset import Dataset
from qexec.errors import warn
from qexec.models.inference import check_runs
from qexec.objectives.costs import choose_cost
from qexec.options.keywords import BackendOptions, RunOptions
from qexec.training.differentiation import Estimator
from qexec.training.fitting import Fitter
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split
from qexec.training.run_folder import RunFolder


def may_be_remote(options: BackendOptions) -> bool:
    backend = options.backend
    return backend.paid if isinstance(backend, Backend) else backend not in ("qujax", "aer")


@contextmanager
def open_problem(
    classifier: Classifier,
    splits: Mapping[str, Split],
    options: RunOptions,
    folder: RunFolder | None,
    run: str,
    before: Usage | None,
    sources: Sequence[Dataset] = (),
) -> Iterator[tuple[Problem, Callable[[], Usage]]]:
    """Also gives a function for the run's total spending, of which `before` came earlier.

    `run` is its id, and `before` is `None` if it is new.
    """
    given = {k: v for k, v in options.given().items() if k in BackendOptions.model_fields}
    borrowed = isinstance(options.backend, Backend)
    if folder is not None and may_be_remote(options) and not borrowed:
        given.setdefault("journal", folder.journal)
    with using(BackendOptions(**given)) as backend:
        backend.serve(run)
        if not borrowed:
            backend.restore(before)
        # A borrowed backend also counts what it has spent on other work.
        offset = (before or Usage()) - backend.spent if borrowed else Usage()
        model, train = classifier.model, splits["train"]
        check_runs(model, [split.encoded for split in splits.values()], backend, sources)
        named = classifier.cost if options.cost is None else options.cost
        cost = choose_cost(named, model, train.encoded, classifier.decoding, backend.exact)
        problem = Problem(model, train, splits.get("validation"), cost, backend, options.seed or 0)
        yield problem, lambda: backend.spent + offset


def fitter_for(estimator: Estimator, splits: Mapping[str, Split], options: RunOptions) -> Fitter:
    fixed = options.model_fields_set | estimator.problem.backend.options.model_fields_set
    scored = [splits[name] for name in ("train", "test") if name in splits]
    return Fitter(estimator, scored, fixed)


def warn_if_over_cap(fitter: Fitter, plan: Plan, step: int) -> None:
    backend = fitter.estimator.problem.backend
    if backend.caps and (
        excess := backend.caps.excess(backend.spent + fitter.remaining(plan, step).total)
    ):
        warn(f"These settings need {excess}. The run will stop at the cap, and can be resumed.")
