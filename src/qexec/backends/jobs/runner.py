"""Runs requests on a device: split into jobs, under the cap, and through the journal."""

import atexit
import math
import secrets
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from qexec.backends.budget import Caps, Usage
from qexec.backends.jobs import splitting
from qexec.backends.jobs.content import Content
from qexec.backends.jobs.courier import Courier
from qexec.backends.jobs.device import Bits, Device, Job, Pub
from qexec.backends.jobs.journal import decode
from qexec.backends.jobs.ledger import OPEN, Request, committed, estimated
from qexec.backends.jobs.reservations import Reservations
from qexec.backends.jobs.shelf import Shelf
from qexec.display import say
from qexec.errors import ExecutionError, InputError, QexecError
from qexec.options import BackendOptions
from qexec.randomness import Key

_ATTEMPTS = 3
# A job is stopped once it has run this many times its estimate and this margin, cap permitting.
_TIME_FACTOR, _TIME_MARGIN = 3, 30


class JobRunner:
    """Opening one, and forecasting, touch neither the disk nor the provider."""

    def __init__(self, device: Device, options: BackendOptions) -> None:
        self.device = device
        self._caps = Caps(options.max_shots, options.max_qpu_seconds, options.max_jobs)
        self._shelf = Shelf(options.journal, device.local)
        self._courier = Courier(device)
        self._carried = Usage()
        """Spending that no journal holds."""
        self._reservations = Reservations(device)
        self._interrupted = self._closed = False

    @property
    def spent(self) -> Usage:
        return self._carried + estimated(self._shelf.requests)

    def restore(self, spent: Usage = Usage()) -> None:  # noqa: B008
        """Serve a training run, whose checkpoint says that it has spent this much."""
        self._shelf.serve_run()
        known = estimated(self._shelf.requests)
        if spent.shots > known.shots:
            seconds = max(0.0, (spent.qpu_seconds or 0.0) - (known.qpu_seconds or 0.0))
            jobs = max(0, spent.jobs - known.jobs)
            self._carried = Usage(jobs, spent.shots - known.shots, seconds or None)

    def prepaid(self, requests: Collection[tuple[str, int]]) -> Usage:
        """The jobs that repeating these requests of a run would fetch, and not send."""
        stored = self._shelf.requests if self._shelf.of_run else []
        latest = (a for r in stored if (r.purpose, r.step) in requests for a in r.latest().values())
        return sum((each.usage for each in latest if each.state in (*OPEN, "done")), Usage())

    def forecast(self, pubs: Sequence[Pub], shots: int) -> Usage:
        return splitting.forecast(pubs, shots, self.device.limits)

    def recall(self, content: Content, shots: int, key: Key) -> Any:
        """The `note` of the stored request that `sample` would answer this one from, if any."""
        self.check_may_spend()
        request = self._shelf.find(self._identity(content, shots, key))
        return request.note if request else None

    def sample(
        self,
        pubs: Sequence[Pub],
        shots: int,
        key: Key,
        content: Content | None = None,
        note: Any = None,
    ) -> list[Bits]:
        """One array per pub.

        `content` says what the pubs compute, so that a stored request is recognised even if they
        are now laid out otherwise. `note` is any JSON value that `recall` should give back.
        """
        self.check_may_spend()
        atexit.unregister(self._close_at_exit)
        if not self.device.local:
            atexit.register(self._close_at_exit)
        identity = self._identity(content or self._content(pubs), shots, key)
        stored = self._stored(identity, pubs)
        self._reservations.release_abandoned(stored.ledger if stored else self._shelf.own)
        request = stored or self._add(identity, pubs, shots, key, note)
        self._shelf.use(request)
        self._interrupted = True
        try:
            self._complete(request, pubs, key)
        except BaseException:
            self._stand_down()
            raise
        self._interrupted = False
        self._hand_over(request)
        return _joined(request)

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

    def end_call(self, finished: bool) -> None:
        """For a backend that stays open: whether the results so far have reached their caller."""
        if finished:
            self._shelf.deliver(retire=False)
        else:
            self._shelf.take_back()
            self._stand_down()

    def close(self, finished: bool) -> None:
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self._close_at_exit)
        try:
            self._reservations.release()
            if finished:
                self._collect_bills()
                self._shelf.deliver(retire=True)
        finally:
            self._shelf.let_go()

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
        if not self.device.local and not self._caps:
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

    def _content(self, pubs: Sequence[Pub]) -> Content:
        described = [self.device.describe(pub.circuit) for pub in pubs]
        angles = [np.array(fixed) for _, fixed in described] + [pub.values for pub in pubs]
        return Content.of([structure for structure, _ in described], angles)

    def _identity(self, content: Content, shots: int, key: Key) -> Content:
        """A call's seed is left out, since repeating the call draws a new one."""
        seed = int(key.seed) if self._shelf.of_run else None
        return content.within(self.device.name, int(shots), seed, key.purpose, int(key.step))

    def _stored(self, identity: Content, pubs: Sequence[Pub]) -> Request | None:
        request = self._shelf.find(identity)
        if request is None:
            return None
        if request.sets != [len(pub.values) for pub in pubs]:
            raise InputError(
                "The journal holds paid jobs for this request, with another number of tiles. "
                "Set --tiles as it was."
            )
        if elsewhere := {each.account for each in request.open_attempts()} - {self.device.account}:
            raise InputError(
                f"The unfinished jobs are in {elsewhere.pop()!r}, not {self.device.account!r}. "
                "Name that one with --instance to fetch them."
            )
        return request

    def _add(
        self, identity: Content, pubs: Sequence[Pub], shots: int, key: Key, note: Any
    ) -> Request:
        self._check(pubs)
        self._check_cap(self.forecast(pubs, shots))
        if earlier := self.pending():
            say(f"This request differs from an unfinished one, which is left as it is. {earlier}")
        self._shelf.own.hold()
        return self._shelf.own.add(
            secrets.token_hex(8),
            identity,
            purpose=key.purpose,
            step=int(key.step),
            device=self.device.name,
            of_run=self._shelf.of_run,
            sets=[len(pub.values) for pub in pubs],
            chunks=splitting.split(pubs, int(shots), self.device.limits),
            note=note,
        )

    def _check_cap(self, more: Usage) -> float | None:
        """Returns the seconds that are left before `more` is spent."""
        total = self._carried + committed(self._shelf.requests)
        self._caps.check(total + more)
        cap = self._caps.max_qpu_seconds
        return None if cap is None else cap - (total.qpu_seconds or 0.0)

    def _complete(self, request: Request, pubs: Sequence[Pub], key: Key) -> None:
        self._courier.collect(request)
        for _ in range(_ATTEMPTS):
            if not (chunks := _unfinished(request)):
                return
            self._submit(request, chunks, pubs, key)
            self._courier.collect(request)
            failed = [each for each in request.latest().values() if each.state == "failed"]
            if self.device.local or any(attempt.overran for attempt in failed):
                break
            for attempt in failed:
                say(f"Job {attempt.job} failed: {attempt.reason}")
        if failed:
            worst = max(failed, key=lambda attempt: attempt.overran)
            remedy = f"{self._remedy} to try again" + ", under a higher cap" * worst.overran
            raise ExecutionError(f"Job {worst.job} failed: {worst.reason.rstrip('.')}. {remedy}.")

    def _submit(self, request: Request, chunks: list[int], pubs: Sequence[Pub], key: Key) -> None:
        """All at once, so that they queue together, and only if all fit under the cap."""
        self._check(pubs)
        costs = {at: request.chunks[at].usage(pubs, self.device.limits) for at in chunks}
        total = sum(costs.values(), Usage())
        left = self._check_cap(total)
        reservation = self._reservations.current(request.ledger, left)
        for at, cost in costs.items():
            failed = [a for a in request.attempts.values() if (a.chunk, a.state) == (at, "failed")]
            limit = _time_limit(cost, total, left, sum(attempt.overran for attempt in failed))
            seed = int(key.generator(at, len(failed)).integers(1, 1 << 31))
            chunk, tag = request.chunks[at], f"qexec-{request.id}-{at}-{len(failed)}"
            job = Job(chunk.of(pubs), chunk.shots, tag, seed, limit, reservation)
            self._courier.send(request, job, chunk=at, shots=cost.shots, seconds=cost.qpu_seconds)

    def _hand_over(self, request: Request) -> None:
        if self.device.local:
            self._carried += estimated([request])
            self._shelf.forget(request)
        else:
            self._shelf.answered(request)

    def _collect_bills(self) -> None:
        """Billing lags behind results, so ask once more for the bills that were pending."""
        for request in self._shelf.requests:
            for attempt in request.attempts.values() if request.ledger.held else ():
                if attempt.billed is None and not self._courier.note_bill(request, attempt):
                    return


def _unfinished(request: Request) -> list[int]:
    done = {at for at, attempt in request.latest().items() if attempt.state == "done"}
    return [at for at in range(len(request.chunks)) if at not in done]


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
