"""Keeping up with a provider's bills, which come late or not at all."""

from collections import Counter
from collections.abc import Iterator

from qexec.budget.usage import Outlook
from qexec.providers import billing
from qexec.providers.device import Limits
from qexec.providers.ledger import OPEN, Attempt, RecordedRequest
from qexec.providers.request_store import RequestStore
from qexec.providers.reservations import Reservations
from qexec.providers.tracking import JobTracker

_ASKED_EVERY_TIME = 16
# With the pacing's back-off, about two minutes.
_WAITS = 6


class Accountant:
    def __init__(
        self, shelf: RequestStore, tracker: JobTracker, reservations: Reservations, limits: Limits
    ) -> None:
        self._store, self._tracker, self._reservations = shelf, tracker, reservations
        self._limits = limits
        self._asked: Counter[str] = Counter()
        self._awaited: set[str] = set()

    def outlook(self) -> Outlook:
        """After asking again for what is missing."""
        self._reservations.check_open()
        self.ask(all_of_them=False)
        return billing.outlook(self._store.requests, self._limits, self._tracker.pacing.now())

    def ask(self, all_of_them: bool) -> None:
        """A bill that stays away is asked for ever more rarely, unless `all_of_them`."""
        for ledger in {request.ledger for request in self._store.requests if request.ledger.held}:
            self._reservations.note_bills(ledger)
        for request, job in self._unbilled():
            self._asked[job.tag] += 1
            times = self._asked[job.tag]
            due = all_of_them or times <= _ASKED_EVERY_TIME or times.bit_count() == 1
            if due and not self._tracker.note_bill(request, job):
                return

    def await_bills(self) -> bool:
        """Give missing bills a little time, once each. Says whether any came.

        Waiting is pointless where no bill has ever come, and is billed itself in a timed session.
        """
        missing = [job for _, job in self._unbilled()]
        hopeless = self._awaited and billing.spending(self._store.requests).billed_seconds is None
        fresh = [job for job in missing if job.tag not in self._awaited]
        self._awaited.update(job.tag for job in fresh)
        self.ask(all_of_them=True)
        for waits in range(0 if hopeless or self._limits.timed else _WAITS):
            if all(job.billed is not None for job in fresh):
                break
            self._tracker.pacing.back_off(waits + 1)
            self.ask(all_of_them=False)
        return any(job.billed is not None for job in missing)

    def _unbilled(self) -> Iterator[tuple[RecordedRequest, Attempt]]:
        for request in self._store.requests:
            for job in list(request.attempts.values()) if request.ledger.held else ():
                if job.job and job.seconds and job.billed is None and job.state not in OPEN:
                    yield request, job
