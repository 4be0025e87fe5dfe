"""Runs requests on a device: split into jobs, under the cap, and through the journal."""

import atexit
import math
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from qexec.backends.budget import Caps, Outlook, Usage
from qexec.backends.delivery import on_delivery
from qexec.backends.jobs import splitting
from qexec.backends.jobs.accountant import Accountant
from qexec.backends.jobs.billing import spending
from qexec.backends.jobs.courier import Courier
from qexec.backends.jobs.device import Bits, Device, Job, Pub
from qexec.backends.jobs.identity import CURRENT_FORM, Fingerprint, Subject, fingerprints
from qexec.backends.jobs.journal import decode, encode
from qexec.backends.jobs.ledger import OPEN, Request
from qexec.backends.jobs.reservations import Reservations
from qexec.backends.jobs.shelf import Shelf
from qexec.display import say
from qexec.errors import BudgetError, ExecutionError, InputError, QexecError, UnusableShotsError
from qexec.options import BackendOptions
from qexec.randomness import Key

_ATTEMPTS = 3
# A job is stopped once it has run this many times its estimate and this margin, cap permitting.
_TIME_FACTOR, _TIME_MARGIN = 3, 30
# Where each job has a price, a call may make this many before it needs a cap on them.
_FEW_JOBS = 100


class Prepared(NamedTuple):
    """A request as the device takes it."""

    pubs: Sequence[Pub]
    note: Any = None
    """A JSON value that says how to read the results, and how to prepare the same again."""


Prepare = Callable[[Any], Prepared]
"""From a stored note, or from `None` for the device as it is now."""


class JobRunner:
    """Opening one, and forecasting, touch neither the disk nor the provider."""

    def __init__(self, device: Device, options: BackendOptions) -> None:
        self.device = device
        self._caps = Caps(options.max_shots, options.max_qpu_seconds, options.max_jobs)
        self._shelf = Shelf(options.journal, device.local)
        self._courier = Courier(device)
        self._carried = Usage()
        """Spending that no journal holds."""
        self._reservations = Reservations(device, self._courier.pacing)
        self.accountant = Accountant(self._shelf, self._courier, self._reservations, device.limits)
        self._interrupted = self._closed = False

    @property
    def spent(self) -> Usage:
        return self._carried + spending(self._shelf.requests)

    def outlook(self) -> Outlook:
        outlook = self.accountant.outlook()
        return outlook._replace(committed=outlook.committed + self._carried)

    def serve(self, run: str | None) -> None:
        """From here on, requests are those of the run with this id."""
        self._shelf.run = run

    def restore(self, spent: Usage | None) -> None:
        """Keep the journal of a run that is new, or whose checkpoint has spent this much."""
        self._shelf.keep_for_run()
        if not self._shelf.of_run:
            self._carried = spent or Usage()
            return
        ledger, jobs = (
            self._shelf.own,
            [a for r in self._shelf.requests for a in r.attempts.values()],
        )
        self._courier.pacing.count_submissions(job.sent_at for job in jobs if job.sent_at)
        foreign = self._shelf.run and self._shelf.run not in ledger.runs
        if spent is not None and ledger.journal and (foreign or spent.jobs > len(jobs)):
            raise InputError(
                f"{ledger.journal.path} is not this run's journal, or is an old copy of it, so "
                "paid jobs would be sent again. Name the right file with --journal."
            )

    def begin_run(self) -> None:
        """Check that a new run may spend, and leave its mark in its journal."""
        self.check_may_spend()
        if self.device.charges_per_job and self._caps.max_jobs is None:
            raise InputError(
                "This provider charges for each job, and a run makes one for every circuit. "
                "Set --max-jobs as well; --dry-run shows how many there would be."
            )
        if self._shelf.of_run:
            self._shelf.own.hold()
            self._shelf.own.write({"event": "run", "run": self._shelf.run})

    def prepaid(self, keys: Collection[Key]) -> Usage:
        """The jobs that these requests of a run would fetch, and not send."""
        stored = (r for r in self._shelf.requests if any(self._shelf.is_for(r, k) for k in keys))
        latest = (attempt for request in stored for attempt in request.latest().values())
        return sum((each.usage for each in latest if each.state in (*OPEN, "done")), Usage())

    def forecast(self, pubs: Sequence[Pub], shots: int) -> Usage:
        return splitting.forecast(pubs, shots, self.device.limits)

    def sample(
        self, subject: Subject, shots: int, key: Key, prepare: Prepare
    ) -> tuple[list[Bits], Any]:
        """One array per pub, and the note of the layout that they were sent with."""
        self.check_may_spend()
        atexit.unregister(self._close_at_exit)
        if not self.device.local:
            atexit.register(self._close_at_exit)
        self._interrupted = True
        try:
            request = self._fulfil(self._fingerprints(subject, shots, key), shots, key, prepare)
        except UnusableShotsError:
            raise  # The run goes on, so its session stays open.
        except BaseException:
            self._stand_down()
            raise
        self._interrupted = False
        self._hand_over(request)
        return _joined(request), request.note

    def _fulfil(
        self, marks: Mapping[int, Fingerprint], shots: int, key: Key, prepare: Prepare
    ) -> Request:
        stored = self._shelf.find(marks, key)
        self._reservations.release_abandoned(stored.ledger if stored else self._shelf.own)
        if stored:
            self._collect(stored, marks)
            if not stored.unfinished():
                return stored
        pubs, note = prepare(stored.note if stored and stored.has_shots else None)
        sets = [len(pub.values) for pub in pubs]
        # With no shots yet, a request follows the device to whichever qubits are best today.
        if stored and not (
            stored.matches(marks)
            and stored.sets == sets
            and (stored.has_shots or stored.note == note)
        ):
            if stored.has_shots:
                say("A half-finished request cannot be laid out as it was, and is made anew.")
            self._shelf.set_aside(stored)
            stored = None
        request = stored or self._add(marks[CURRENT_FORM], Prepared(pubs, note), shots, key)
        self._complete(request, pubs, key)
        return request

    def _collect(self, stored: Request, marks: Mapping[int, Fingerprint]) -> None:
        """Bring a stored request's jobs to their end, so that they are charged whatever follows."""
        self._shelf.use(stored)
        if elsewhere := {each.account for each in stored.open_attempts()} - {self.device.account}:
            raise InputError(
                f"The unfinished jobs are in {elsewhere.pop()!r}, not {self.device.account!r}. "
                "Name that one with --instance to fetch them."
            )
        self._courier.collect(stored)
        if stored.has_shots and not stored.matches(marks):
            self._shelf.set_aside(stored)
            jobs = ", ".join(attempt.job for attempt in stored.latest().values() if attempt.job)
            raise UnusableShotsError(
                f"Job {jobs} ran other circuits than this version of qexec makes in its place. "
                "It is charged and its shots stay in the journal, but they cannot be used."
            )

    def pending(self) -> str | None:
        waiting = [(r, attempt) for r in self._shelf.requests for attempt in r.open_attempts()]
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
            f"{self._remedy} to fetch them at no new cost."
        ) + (f"\n{cancelling}" if cancelling else "")

    @property
    def _remedy(self) -> str:
        return "Resume the run" if self._shelf.of_run else "Repeat the call"

    def wind_up(self) -> None:
        """No job is expected for now, so stop any session's clock and read the last bills."""
        self._reservations.release()
        self.accountant.ask(all_of_them=True)

    def end_call(self, finished: bool) -> None:
        """For a backend that stays open: whether the call has its results."""
        self._shelf.run = None

        def settle(delivered: bool) -> None:
            if delivered:
                self._shelf.deliver(retire=False)
            else:
                self._shelf.take_back()
                self._stand_down()

        on_delivery(settle) if finished else settle(False)

    def close(self, finished: bool) -> None:
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self._close_at_exit)

        def settle(delivered: bool) -> None:
            try:
                if delivered:
                    self._shelf.deliver(retire=True)
            finally:
                self._shelf.let_go()

        try:
            self.wind_up() if finished else self._reservations.release()
        except BaseException:
            settle(False)
            raise
        on_delivery(settle) if finished else settle(False)

    def _stand_down(self) -> None:
        """A backend that the user holds may stay open long after an error, or never be closed."""
        with suppress(QexecError):
            self._reservations.release()
        if not self._shelf.of_run:
            self._shelf.let_go()

    def _close_at_exit(self) -> None:
        """For a backend that the user never closes."""
        with suppress(QexecError):
            self.close(finished=not self._interrupted)

    def check_may_spend(self) -> None:
        if self._closed:
            raise InputError("This backend has been closed. Open a new one.")
        if not (self.device.local or self._caps.max_shots or self._caps.max_qpu_seconds):
            raise InputError(
                "A real device never runs without a cap. Set --max-qpu-seconds or --max-shots; "
                "--dry-run shows what this would spend."
            )

    def _check(self, pubs: Sequence[Pub]) -> None:
        for pub in pubs:
            if not np.isfinite(pub.values).all():
                raise InputError("An angle is NaN or infinite. Nothing was submitted.")
            if pub.seconds_per_shot is None and not (self.device.local or self._caps.max_shots):
                raise InputError("This device gives no timings, so it needs --max-shots as a cap.")
            self.device.check(pub.circuit)

    def _fingerprints(self, subject: Subject, shots: int, key: Key) -> dict[int, Fingerprint]:
        """A call's seed is left out, since repeating the call draws a new one."""
        # A resumed run begins with another batch than it first did, and keeps its calibration.
        if self.device.local or (subject.calibration and self._shelf.run is not None):
            subject = subject._replace(batch=None)
        seed = int(key.seed) if self._shelf.of_run else None
        context = self.device.name, int(shots), seed, key.purpose, int(key.step)
        return fingerprints(subject, context)

    def _add(self, mark: Fingerprint, prepared: Prepared, shots: int, key: Key) -> Request:
        pubs, name, ledger = prepared.pubs, secrets.token_hex(8), self._shelf.own
        self._check(pubs)
        cost = self.forecast(pubs, shots)
        unbounded = self.device.charges_per_job and self._caps.max_jobs is None
        if unbounded and self._shelf.run is None and self.spent.jobs + cost.jobs > _FEW_JOBS:
            raise InputError(
                f"This makes {self.spent.jobs + cost.jobs:,} jobs, and the provider charges for "
                "each. Allow them with --max-jobs."
            )
        self._admit(cost)  # Here too, so that a refused request leaves no record.
        if earlier := self.pending():
            say(f"This request differs from an unfinished one, which is left as it is. {earlier}")
        ledger.hold()
        ledger.write(
            {"event": "request", "request": name, "device": self.device.name}
            | {"of_run": self._shelf.of_run, "run": self._shelf.run or ""}
            | {"purpose": key.purpose, "step": int(key.step), "note": prepared.note}
            | {"identity": CURRENT_FORM, "digest": mark.digest, "sketch": encode(mark.sketch)}
            | {"sets": [len(pub.values) for pub in pubs]}
            | {"chunks": splitting.split(pubs, int(shots), self.device.limits)}
        )
        self._shelf.use(ledger.requests[name])
        return ledger.requests[name]

    def _admit(self, more: Usage) -> float | None:
        """Stop unless `more` fits at the rate of the bills. Gives the seconds that are left."""
        outlook = self.outlook()
        if self._caps.excess(outlook.after(more)) and self.accountant.await_bills():
            outlook = self.outlook()
        self._caps.check(outlook.after(more))
        cap = self._caps.max_qpu_seconds
        return None if cap is None else cap - (outlook.committed.qpu_seconds or 0.0)

    def _complete(self, request: Request, pubs: Sequence[Pub], key: Key) -> None:
        for _ in range(_ATTEMPTS):
            capped = self._submit(request, pubs, key)
            self._courier.collect(request)
            if not request.unfinished():
                return
            failed = [each for each in request.latest().values() if each.state == "failed"]
            if self.device.local or any(attempt.overran for attempt in failed):
                break
            for attempt in failed:
                say(f"Job {attempt.job} failed: {attempt.reason}")
        if not failed:
            raise ExecutionError(f"Each session ended before it took a job. {self._remedy} later.")
        if stopped := [each.job for each in failed if each.overran and each.tag in capped]:
            raise BudgetError(
                f"Stopped at the cap: job {stopped[0]} ran too long for what was left of "
                f"--max-qpu-seconds. {self._remedy} to try again, under a higher cap."
            )
        worst = max(failed, key=lambda attempt: attempt.overran)
        remedy = f"{self._remedy} to try again" + ", under a higher cap" * worst.overran
        raise ExecutionError(f"Job {worst.job} failed: {worst.reason.rstrip('.')}. {remedy}.")

    def _submit(self, request: Request, pubs: Sequence[Pub], key: Key) -> set[str]:
        """All at once, so that they queue together, and only if all fit under the cap.

        Gives the tags of the jobs whose time limit the cap has shortened.
        """
        self._check(pubs)
        limits = self.device.limits
        costs = {at: request.chunks[at].usage(pubs, limits) for at in request.unfinished()}
        total = sum(costs.values(), Usage())
        left = self._admit(total)
        reservation = self._reservations.current(request.ledger, left)
        capped: set[str] = set()
        for at, cost in costs.items():
            failed = [a for a in request.attempts.values() if (a.chunk, a.state) == (at, "failed")]
            overruns = sum(attempt.overran for attempt in failed)
            limit = _time_limit(cost, total, left, overruns)
            seed = int(key.generator(at, len(failed)).integers(1, 1 << 31))
            chunk, tag = request.chunks[at], f"qexec-{request.id}-{at}-{len(failed)}"
            job = Job(chunk.of(pubs), chunk.shots, tag, seed, limit, reservation)
            if limit != _time_limit(cost, total, None, overruns):
                capped.add(tag)
            try:
                self._courier.send(
                    request, job, chunk=at, shots=cost.shots, seconds=cost.qpu_seconds
                )
            except ExecutionError:
                refused = tag in request.attempts and request.attempts[tag].state == "unsent"
                if refused and self._reservations.check_open():
                    break  # The session had ended. The rest goes into a new one.
                raise
        return capped

    def _hand_over(self, request: Request) -> None:
        if self.device.local:
            self._carried += spending([request])
            self._shelf.forget(request)
        else:
            self._shelf.answered(request)


def _time_limit(job: Usage, total: Usage, left: float | None, overruns: int) -> int | None:
    """Jobs that queue together share what is left of the cap, in proportion to their estimates."""
    if not job.qpu_seconds or not total.qpu_seconds:
        return None
    ample = (_TIME_FACTOR * job.qpu_seconds + _TIME_MARGIN) * 2**overruns
    share = math.inf if left is None else left * job.qpu_seconds / total.qpu_seconds
    return max(math.ceil(job.qpu_seconds), math.floor(min(ample, share)))


def _joined(request: Request) -> list[Bits]:
    """A pub's pieces lie one below another, and its rounds of shots side by side."""
    rounds: list[list[list[Bits]]] = [[] for _ in request.sets]
    latest = request.latest()
    for at, chunk in enumerate(request.chunks):
        for piece, stored in zip(chunk.pieces, latest[at].bits, strict=True):
            if piece.start == 0:
                rounds[piece.pub].append([])
            rounds[piece.pub][-1].append(decode(stored))
    return [np.concatenate([_stacked(parts) for parts in each], axis=1) for each in rounds]


def _stacked(parts: list[Bits]) -> Bits:
    """If one job returned fewer shots than another, the rows are cut to the same number."""
    shots = min(part.shape[1] for part in parts)
    return np.concatenate([part[:, :shots] for part in parts])
