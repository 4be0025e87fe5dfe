"""The contract that every backend meets."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qexec.budget.usage import Usage
from qexec.circuits.lowering import Rewritten
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Template
from qexec.errors import ExecutionError
from qexec.measurements.kinds import Reading
from qexec.measurements.request import Request, Workload
from qexec.measurements.samples import Samples
from qexec.measurements.tally import Tally
from qexec.support.attribute_docs import with_attribute_help


class Placement(NamedTuple):
    device: str
    tiles: list[list[int]]
    """The physical qubits of each copy of the widest circuit."""


@with_attribute_help
class Backend(ABC):
    """Something that runs circuits. Subclass it to add your own, and pass an instance as `backend`.

    A backend checks, forecasts and runs. qexec keeps its spending under the caps, and turns its
    answers into whatever is measured. Only `run` has no default.
    """

    name = "custom"
    """What results call it."""
    exact = False
    """Gives probabilities, takes no shots, and works inside JAX's transformations."""
    paid = False
    """Its shots cost money. So it needs a cap, and a run is saved after every step."""
    noisy = False
    """Exact, but with noise that depends on the whole circuit. So none is cut into light cones."""
    least_shots = 1
    """The fewest shots that a user may ask for."""

    @property
    def reads_phases(self) -> bool:
        """Whether it takes templates that ask for observables or amplitudes, and not outcomes."""
        return False

    def check(self, templates: Sequence[Template]) -> None:  # noqa: B027
        """Raise `InputError` for any circuit that cannot run here, before anything is spent.

        Args:
            templates: The shapes of the circuits.
        """

    def forecast(self, workload: Workload) -> Usage:
        """Say what a request would spend, which is what it is charged. Runs nothing.

        Args:
            workload: The size of the request.
        """
        return Usage(jobs=1, shots=int(np.sum(workload.rows)) * workload.shots)

    @abstractmethod
    def run(self, request: Request) -> Reading:
        """Run every row, and return a `Tally` of all rows, or a list of `Samples` that covers them.

        Args:
            request: The circuits, their angles, the shots and the source of randomness.
        """

    def rewrite(self, template: Template) -> Rewritten:
        """Give the form in which a circuit runs here. Gradients probe the angles of that form.

        Args:
            template: A circuit as it was written.
        """
        return simplify(template)

    def describe(self, workload: Workload) -> dict[str, Any]:
        """Give facts about the circuits for a dry run, as JSON values.

        Args:
            workload: The size of the request.
        """
        forms = [self.rewrite(template).template for template in workload.templates]
        pairs = (sum(gate.is_two_qubit_gate for gate in form.gates) for form in forms)
        return {"qubits": max(form.n_qubits for form in forms), "two_qubit_gates": max(pairs)}

    def compiled(self, workload: Workload) -> tuple[list[Template], Placement | None]:
        """Give the circuits in the gates that run, and where they run, for a run's records.

        Args:
            workload: The size of the request.
        """
        return [self.rewrite(template).template for template in workload.templates], None

    def least_wall_seconds(self, usage: Usage) -> float | None:
        """Say how long this much would take a device with no queue, if that is known.

        Args:
            usage: The forecast of a whole call.
        """
        return None

    @property
    def signature(self) -> Hashable:
        """Exact backends whose signatures are equal, and not `None`, share compiled steps."""
        return None


def answer_of(backend: Backend, request: Request) -> Any:
    """Run a request, check that the answer fits it, and read its measurement."""
    answer, rows = backend.run(request), len(request.batch.angles)
    if isinstance(answer, Tally):
        whole = np.shape(answer.counts) == (rows, request.batch.templates[0].n_outcomes)
    else:
        whole = isinstance(answer, list) and all(isinstance(part, Samples) for part in answer)
        covered: Any = np.concatenate([[], *(part.rows for part in answer)]) if whole else []
        whole = whole and np.array_equal(np.sort(covered), np.arange(rows))
    if not whole:
        raise ExecutionError(
            f"The backend {backend.name!r} must answer with one Tally of its {rows:,} rows and "
            "their outcomes, or with a list of Samples that has each row once."
        )
    return request.measurement.read(answer)


class Wrapper(Backend):
    """A backend that changes one thing about another."""

    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        self.name, self.exact, self.paid = inner.name, inner.exact, inner.paid
        self.noisy = inner.noisy

    @property
    def reads_phases(self) -> bool:
        return self.inner.reads_phases

    def check(self, templates: Sequence[Template]) -> None:
        self.inner.check(templates)

    def forecast(self, workload: Workload) -> Usage:
        return self.inner.forecast(workload)

    def least_wall_seconds(self, usage: Usage) -> float | None:
        return self.inner.least_wall_seconds(usage)

    def rewrite(self, template: Template) -> Rewritten:
        return self.inner.rewrite(template)

    def describe(self, workload: Workload) -> dict[str, Any]:
        return self.inner.describe(workload)

    def compiled(self, workload: Workload) -> tuple[list[Template], Placement | None]:
        return self.inner.compiled(workload)
