"""The one place where caps are enforced."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from qexec.budget.caps import Caps
from qexec.budget.outlook import Outlook
from qexec.budget.usage import Usage
from qexec.errors import BudgetError, InputError
from qexec.support.randomness import Key


class Account:
    """Spending under caps, where a request costs just its forecast.

    A provider's account has bills, a journal and sessions, and so fills in the empty methods.
    """

    journal: Path | None = None
    """The one that the user named."""

    def __init__(self, caps: Caps, paid: bool = False, spent: Usage | None = None) -> None:
        self.caps, self.paid = caps, paid
        self._charged = spent or Usage()

    @property
    def spent(self) -> Usage:
        return self._charged

    def admit(self, more: Usage, why: str = "Stopped at the cap: going on") -> float | None:
        """Raise `BudgetError` unless `more` fits. Gives the seconds that are left before it."""
        self.check_may_spend()
        outlook = self.outlook()
        if self.caps.excess(outlook.after(more)) and self.await_bills():
            outlook = self.outlook()
        if excess := self.caps.excess(outlook.after(more)):
            raise BudgetError(f"{why} would make {excess}.")
        cap = self.caps.max_qpu_seconds
        return None if cap is None else cap - (outlook.committed.qpu_seconds or 0.0)

    @contextmanager
    def paying(self, setup: Usage, forecast: Callable[[], Usage]) -> Iterator[None]:
        """Around one request, and any calibration before it. A paid one is charged if it fails."""
        cost = setup + forecast()
        if cost.qpu_seconds is None and self.caps.max_qpu_seconds and not self.caps.max_shots:
            raise InputError("This backend gives no timings, so it needs --max-shots as a cap.")
        self.admit(cost)
        self._charged += cost
        try:
            yield
        except BaseException:
            self._charged -= cost * (not self.paid)
            raise

    def check_may_spend(self) -> None:
        """A dry run never asks."""
        if self.paid and not (self.caps.max_shots or self.caps.max_qpu_seconds):
            raise InputError(
                "A real device never runs without a cap on its use. Set --max-qpu-seconds or "
                "--max-shots; --dry-run shows what this would spend."
            )

    def lend(self, spent: Usage, journal: Path | None) -> Usage:
        """Take on a run with this checkpoint and journal, among other calls. Gives its spending."""
        return spent

    def restore(self, spent: Usage | None) -> None:
        """Become the account of a run that has spent this much, or `None` if it is new."""
        self._charged = spent or Usage()

    def outlook(self) -> Outlook:
        """Where spending stands against the caps, by the latest bills."""
        return Outlook(self.spent)

    def await_bills(self) -> bool:
        """Give missing bills a little time. Says whether any came."""
        return False

    def prepaid(self, keys: Collection[Key]) -> Usage:
        """What `spent` already holds for these requests of the run."""
        return Usage()

    def pending(self) -> str | None:
        """After an interruption: which jobs are still at the provider, and how to cancel them."""
        return None

    def serve(self, run: str) -> None:
        """Until the call ends, requests are those of the run with this id."""

    def begin_run(self) -> None:
        """A new run is about to spend."""
        self.check_may_spend()

    def wind_up(self) -> None:
        """No request is expected for now, and the spending is about to be reported."""

    def end_call(self, finished: bool, last: bool) -> None:
        """Says whether the call has its results, and whether it was the last."""
