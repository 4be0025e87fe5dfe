"""What starting and resuming share: from options and data to a problem on an open backend."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from qexec.backends.base import Backend
from qexec.backends.budget import Usage
from qexec.backends.session import using
from qexec.classifier import Classifier
from qexec.datasets.dataset import Dataset
from qexec.errors import warn
from qexec.models.base import Encoded
from qexec.models.inference import check_runs
from qexec.options import BackendOptions, RunOptions
from qexec.runs.folder import RunFolder
from qexec.training.budgeting import forecast_run
from qexec.training.costs import choose_cost
from qexec.training.estimators.base import Estimator
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split


def may_be_remote(options: BackendOptions) -> bool:
    backend = options.backend
    return backend.paid if isinstance(backend, Backend) else backend not in ("qujax", "aer")


@contextmanager
def open_problem(
    classifier: Classifier,
    splits: Mapping[str, Split],
    options: RunOptions,
    folder: RunFolder | None,
    before: Usage,
    sources: Sequence[Dataset] = (),
) -> Iterator[tuple[Problem, Callable[[], Usage]]]:
    """Also gives a function for the run's total spending, of which `before` came earlier."""
    given = {k: v for k, v in options.given().items() if k in BackendOptions.model_fields}
    borrowed = isinstance(options.backend, Backend)
    if folder is not None and may_be_remote(options) and not borrowed:
        given.setdefault("journal", folder.journal)
    with using(BackendOptions(**given)) as backend:
        if not borrowed:
            backend.restore(before)
        # A borrowed backend also counts what it has spent on other work.
        offset = before - backend.spent if borrowed else Usage()
        model, train = classifier.model, splits["train"]
        check_runs(model, [split.encoded for split in splits.values()], backend, sources)
        named = classifier.cost if options.cost is None else options.cost
        cost = choose_cost(named, model, train.encoded, classifier.decoding, backend.exact)
        problem = Problem(model, train, splits.get("validation"), cost, backend, options.seed or 0)
        yield problem, lambda: backend.spent + offset


def scored_parts(splits: Mapping[str, Split]) -> list[Encoded]:
    return [splits[name].encoded for name in ("train", "test") if name in splits]


def check_caps(estimator: Estimator, splits: Mapping[str, Split], plan: Plan, step: int) -> None:
    backend = estimator.problem.backend
    backend.check_may_spend()
    if backend.caps:
        total = sum(forecast_run(estimator, scored_parts(splits), plan, step), backend.spent)
        if excess := backend.caps.excess(total):
            warn(f"These settings need {excess}. The run will stop at the cap, and can be resumed.")
