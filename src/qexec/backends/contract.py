"""The contract that every backend meets."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import TracebackType
from typing import Any, Self

import numpy as np

from qexec.backends.cluster import Cluster
from qexec.backends.turns import Turns
from qexec.budget.usage import Caps, Outlook, Usage
from qexec.circuits.lowering import Rewritten
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.tally import Batch, Tally
from qexec.options.keywords import BackendOptions
from qexec.support.arrays import Ints, is_traced
from qexec.support.randomness import Key

DEFAULT_SHOTS = 1024


class Backend(ABC):
    """Turns angles into tallies, and keeps what that costs under the caps."""

    name: str
    exact = False
    """Gives probabilities, takes no shots, and works inside JAX's transformations."""
    paid = False
    """Its shots cannot be had again for free, so a run is saved after every step."""

    def __init__(self, options: BackendOptions) -> None:
        self.options = options
        self.caps = Caps(options.max_shots, options.max_qpu_seconds, options.max_jobs)
        self.cluster = Cluster(options.scheduler)
        self.turns = Turns()
        self._spent = Usage()

    @property
    def spent(self) -> Usage:
        return self._spent

    def outlook(self) -> Outlook:
        """Where spending stands against the caps, by the latest bills."""
        return Outlook(self.spent)

    def await_bills(self) -> bool:
        """Give missing bills a little time. Says whether any came."""
        return False

    def serve(self, run: str) -> None:  # noqa: B027
        """Until the call ends, requests are those of the run with this id."""

    def restore(self, spent: Usage | None) -> None:
        """Count what a resumed run has already spent. `None` is for a new run."""
        self._spent = spent or Usage()

    def begin_run(self) -> None:  # noqa: B027
        """A new run is about to spend."""

    def wind_up(self) -> None:  # noqa: B027
        """A run has made its last request, and is about to report its spending."""

    def prepaid(self, keys: Collection[Key]) -> Usage:
        """What `spent` already holds for these requests of the run."""
        return Usage()

    def precision(self) -> AbstractContextManager[object]:
        """Under this, JAX computes angles and gradients as precisely as the backend simulates."""
        return nullcontext()

    def rewrite(self, template: Template) -> Rewritten:
        """The form in which this backend runs a template. SPSA perturbs the angles of this form."""
        return simplify(template)

    @abstractmethod
    def check(self, templates: Sequence[Template]) -> None:
        """Raise `InputError` for any template that cannot run here."""

    def check_shots(self, options: BackendOptions) -> None:  # noqa: B027
        """Raise `InputError` if a call asks for fewer shots than this backend can run."""

    def check_may_spend(self) -> None:  # noqa: B027
        """Raise `InputError` if this backend needs a cap and has none. A dry run never asks."""

    def forecast(self, templates: Sequence[Template], rows: Ints, shots: int) -> Usage:
        """What one `run` would spend on `rows[i]` rows of `templates[i]`. Executes nothing."""
        return Usage(jobs=1, shots=int(np.sum(rows)) * shots)

    def forecast_setup(self, templates: Sequence[Template]) -> Usage:
        """What is still to be spent once, such as calibration, before these templates can run."""
        return Usage()

    def describe(self, templates: Sequence[Template], rows: Ints, shots: int) -> dict[str, Any]:
        """Facts about the circuits for a dry run, as JSON values."""
        forms = [self.rewrite(template).template for template in templates]
        pairs = (sum(len(g.qubits) == 2 and g.name != "Barrier" for g in f.gates) for f in forms)
        return {"qubits": max(form.n_qubits for form in forms), "two_qubit_gates": max(pairs)}

    def run(self, batch: Batch, shots: int, key: Key) -> Tally:
        """Execute every row `shots` times. Requests with different keys get independent shots."""
        if is_traced(batch.angles):
            if not self.exact:
                raise InputError(
                    f"Shots on {self.name} cannot run inside jax.jit, jax.grad or jax.vmap. "
                    "Use the exact qujax backend there, or a shot optimiser such as spsa."
                )
        elif not (finite := np.isfinite(batch.angles).all(1)).all():
            raise InputError(f"Row {np.argmin(finite)} has an angle that is NaN or infinite.")
        return self._run(batch, shots, key)

    def _run(self, batch: Batch, shots: int, key: Key) -> Tally:
        """Charge the forecast. A backend with a journal charges job by job instead."""
        if self.exact:
            return self._execute(batch, shots, key)
        rows = np.bincount(batch.shapes, minlength=len(batch.templates))
        total = self._spent + self.forecast(batch.templates, rows, shots)
        self.caps.check(total)
        tally = self._execute(batch, shots, key)
        self._spent = total
        return tally

    @abstractmethod
    def _execute(self, batch: Batch, shots: int, key: Key) -> Tally: ...

    def pending(self) -> str | None:
        """After an interruption: which jobs are still at the provider, and how to cancel them."""
        return None

    def note_pending(self, error: BaseException) -> None:
        if pending := self.pending():
            error.add_note(pending)

    def end_call(self, finished: bool) -> None:  # noqa: B027
        """A call that borrowed this backend is over, and the backend stays open."""

    def close(self, finished: bool) -> None:
        """Release sessions and locks. `finished` says that every result has reached its caller."""
        self.cluster.close()

    def __enter__(self) -> Self:
        self.cluster.connect()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self.note_pending(error)
        self.close(finished=error is None)
