"""The spending at a provider, kept in a journal, with bills that come late or not at all."""

import atexit
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qexec.budget.account import Account
from qexec.budget.caps import Caps
from qexec.budget.outlook import Outlook
from qexec.budget.usage import Usage
from qexec.errors import InputError, QexecError
from qexec.providers import billing
from qexec.providers.delivery import delivering, on_delivery
from qexec.providers.device import Device
from qexec.providers.ledger import OPEN, Attempt, RecordedRequest
from qexec.providers.request_store import RequestStore
from qexec.providers.reservations import Reservations
from qexec.providers.tracking import JobTracker
from qexec.support.randomness import Key

_ASKED_EVERY_TIME = 16
# With the pacing's back-off, about two minutes.
_WAITS = 6


class ProviderAccount(Account):
    """Each job is admitted as it is sent, and a stored one is free."""

    def __init__(self, device: Device, caps: Caps, journal: Path | None) -> None:
        super().__init__(caps, paid=not device.local)
        self.device, self.store = device, RequestStore(journal, device.local)
        self.journal = None if device.local else journal
        self.tracker = JobTracker(device)
        self.sessions = Reservations(device, self.tracker.pacing)
        self._asked: Counter[str] = Counter()
        self._brought: dict[str, Usage] = {}  # By run: what it spent in journals that are retired.
        self._awaited: set[str] = set()
        self._interrupted = self._closed = False

    @property
    def spent(self) -> Usage:
        return self._charged + billing.spending(self.store.requests)

    @contextmanager
    def paying(self, setup: Usage, forecast: Callable[[], Usage]) -> Iterator[None]:
        if setup.shots:  # Calibration is wasted unless the request behind it fits as well.
            self.admit(setup + forecast())
        atexit.unregister(self._close_at_exit)
        if self.paid:
            atexit.register(self._close_at_exit)
        self._interrupted = True
        yield
        self._interrupted = False

    def answered(self, request: RecordedRequest) -> None:
        if self.paid:
            self.store.answered(request)
        else:
            self._charged += billing.spending([request])
            self.store.forget(request)

    def check_may_spend(self) -> None:
        if self._closed:
            raise InputError("This backend has been closed. Open a new one.")
        super().check_may_spend()

    def serve(self, run: str) -> None:
        self.store.run = run

    def lend(self, spent: Usage, journal: Path | None) -> Usage:
        if not self.paid:
            return super().lend(spent, journal)
        if journal and not journal.is_file() and not self.journal:
            raise InputError(
                f"This run's journal {journal} is gone, and paid jobs would be sent again without "
                "it. Open the backend with its new place as --journal."
            )
        found = billing.spending(self.store.take_up_run(journal))
        if (run := self.store.run or "") not in self._brought:
            self._brought[run] = spent - found if spent.jobs > found.jobs else Usage()
            self._charged += self._brought[run]
        return found + self._brought[run]

    def restore(self, spent: Usage | None) -> None:
        """Keep the journal of a run that is new, or whose checkpoint has spent this much."""
        self.store.keep_for_run()
        if not self.store.of_run:
            self._charged = spent or Usage()
            return
        ledger, jobs = (
            self.store.own,
            [a for r in self.store.requests for a in r.attempts.values()],
        )
        self.tracker.pacing.count_submissions(job.sent_at for job in jobs if job.sent_at)
        foreign = self.store.run and self.store.run not in ledger.runs
        if spent is not None and ledger.journal and (foreign or spent.jobs > len(jobs)):
            raise InputError(
                f"{ledger.journal.path} is not this run's journal, or is an old copy of it, so "
                "paid jobs would be sent again. Name the right file with --journal."
            )

    def begin_run(self) -> None:
        """Check that a new run may spend, and leave its mark in its journal."""
        self.check_may_spend()
        if self.device.charges_per_job and self.caps.max_jobs is None:
            raise InputError(
                "This provider charges for each job, and a run makes one for every circuit. "
                "Set --max-jobs as well; --dry-run shows how many there would be."
            )
        if self.store.of_run:
            self.store.own.hold()
            self.store.own.write({"event": "run", "run": self.store.run})

    def prepaid(self, keys: Collection[Key]) -> Usage:
        """The jobs that these requests of a run would fetch, and not send."""
        stored = (r for r in self.store.requests if any(self.store.is_for(r, k) for k in keys))
        latest = (attempt for request in stored for attempt in request.latest().values())
        return sum((each.usage for each in latest if each.state in (*OPEN, "done")), Usage())

    def pending(self) -> str | None:
        waiting = [(r, attempt) for r in self.store.requests for attempt in r.open_attempts()]
        if not waiting or self.device.local:
            return None
        known = next((attempt for _, attempt in waiting if attempt.job), None)
        cancelling = known and self.device.how_to_cancel(known.job or "", known.account)
        names = ", ".join(
            attempt.job or f"perhaps one tagged {attempt.tag}" for _, attempt in waiting
        )
        journals = {str(r.ledger.journal.path) for r, _ in waiting if r.ledger.journal}
        return (
            f"Jobs still queued or not yet fetched: {names} (journal: {', '.join(journals)}). "
            f"{self.remedy} to fetch them at no new cost."
        ) + (f"\n{cancelling}" if cancelling else "")

    @property
    def remedy(self) -> str:
        return "Resume the run" if self.store.of_run else "Repeat the call"

    def wind_up(self) -> None:
        """No job is expected for now, so stop any session's clock and read the last bills."""
        self.sessions.release()
        self._ask(all_of_them=True)

    def end_call(self, finished: bool, last: bool) -> None:
        """A backend that the user holds may stay open long after an error, or never be closed."""
        if self._closed:
            return
        self.store.run, self._closed = None, last
        if last:
            atexit.unregister(self._close_at_exit)

        def settle(delivered: bool) -> None:
            try:
                if delivered:
                    self.store.deliver(retire=last)
                else:
                    self.store.take_back()
                    with suppress(QexecError):
                        self.sessions.release()
            finally:
                if last or not delivered:
                    self.store.let_go()

        if not finished:
            settle(False)
            return
        with delivering():
            on_delivery(settle)
            if last:
                self.wind_up()

    def _close_at_exit(self) -> None:
        with suppress(QexecError):
            self.end_call(not self._interrupted, last=True)

    def outlook(self) -> Outlook:
        """After asking again for what is missing."""
        self.sessions.check_open()
        self._ask(all_of_them=False)
        found = billing.outlook(self.store.requests, self.device.limits, self.tracker.pacing.now())
        return found._replace(committed=found.committed + self._charged)

    def _ask(self, all_of_them: bool) -> None:
        """A bill that stays away is asked for ever more rarely, unless `all_of_them`."""
        for ledger in {request.ledger for request in self.store.requests if request.ledger.held}:
            self.sessions.note_bills(ledger)
        for request, job in self._unbilled():
            self._asked[job.tag] += 1
            times = self._asked[job.tag]
            due = all_of_them or times <= _ASKED_EVERY_TIME or times.bit_count() == 1
            if due and not self.tracker.note_bill(request, job):
                return

    def await_bills(self) -> bool:
        """Give missing bills a little time, once each. Says whether any came.

        Waiting is pointless where no bill has ever come, and is billed itself in a timed session.
        """
        missing = [job for _, job in self._unbilled()]
        hopeless = self._awaited and billing.spending(self.store.requests).billed_seconds is None
        fresh = [job for job in missing if job.tag not in self._awaited]
        self._awaited.update(job.tag for job in fresh)
        self._ask(all_of_them=True)
        for waits in range(0 if hopeless or self.device.limits.timed else _WAITS):
            if all(job.billed is not None for job in fresh):
                break
            self.tracker.pacing.back_off(waits + 1)
            self._ask(all_of_them=False)
        return any(job.billed is not None for job in missing)

    def _unbilled(self) -> Iterator[tuple[RecordedRequest, Attempt]]:
        for request in self.store.requests:
            for job in list(request.attempts.values()) if request.ledger.held else ():
                if job.job and job.seconds and job.billed is None and job.state not in OPEN:
                    yield request, job
