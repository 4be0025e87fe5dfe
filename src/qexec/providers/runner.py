"""Runs requests on a device: split into jobs, under the cap, and through the journal."""

import math
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qexec.budget.usage import Usage
from qexec.errors import BudgetError, ExecutionError, InputError, UnusableShotsError
from qexec.providers import chunking
from qexec.providers.device import Bits, Job, Pub
from qexec.providers.identity import CURRENT_FORM, Fingerprint, Subject, fingerprints
from qexec.providers.journal import decode, encode
from qexec.providers.ledger import RecordedRequest
from qexec.providers.provider_account import ProviderAccount
from qexec.support.display import say
from qexec.support.randomness import Key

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
    """Turns requests into jobs. Forecasting touches neither the disk nor the provider."""

    def __init__(self, account: ProviderAccount) -> None:
        self._account, self._device = account, account.device
        self._store, self._tracker, self._reservations = (
            account.store,
            account.tracker,
            account.sessions,
        )

    def forecast(self, pubs: Sequence[Pub], shots: int) -> Usage:
        return chunking.forecast(pubs, shots, self._device.limits)

    def sample(
        self, subject: Subject, shots: int, key: Key, prepare: Prepare
    ) -> tuple[list[Bits], Any]:
        """One array per pub, and the note of the layout that they were sent with."""
        self._account.check_may_spend()
        request = self._fulfil(self._fingerprints(subject, shots, key), shots, key, prepare)
        self._account.answered(request)
        return _joined(request), request.note

    def _fulfil(
        self, marks: Mapping[int, Fingerprint], shots: int, key: Key, prepare: Prepare
    ) -> RecordedRequest:
        stored = self._store.find(marks, key)
        self._reservations.release_abandoned(stored.ledger if stored else self._store.own)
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
            self._store.set_aside(stored)
            stored = None
        request = stored or self._add(marks[CURRENT_FORM], Prepared(pubs, note), shots, key)
        self._complete(request, pubs, key)
        return request

    def _collect(self, stored: RecordedRequest, marks: Mapping[int, Fingerprint]) -> None:
        """Bring a stored request's jobs to their end, so that they are charged whatever follows."""
        self._store.use(stored)
        if elsewhere := {each.account for each in stored.open_attempts()} - {self._device.account}:
            raise InputError(
                f"The unfinished jobs are in {elsewhere.pop()!r}, not {self._device.account!r}. "
                "Name that one with --instance to fetch them."
            )
        self._tracker.collect(stored)
        if stored.has_shots and not stored.matches(marks):
            self._store.set_aside(stored)
            jobs = ", ".join(attempt.job for attempt in stored.latest().values() if attempt.job)
            raise UnusableShotsError(
                f"Job {jobs} ran other circuits than this version of qexec makes in its place. "
                "It is charged and its shots stay in the journal, but they cannot be used."
            )

    def _check(self, pubs: Sequence[Pub]) -> None:
        for pub in pubs:
            if not np.isfinite(pub.values).all():
                raise InputError("An angle is NaN or infinite. Nothing was submitted.")
            if pub.seconds_per_shot is None and not (
                self._device.local or self._account.caps.max_shots
            ):
                raise InputError("This device gives no timings, so it needs --max-shots as a cap.")
            self._device.check(pub.circuit)

    def _fingerprints(self, subject: Subject, shots: int, key: Key) -> dict[int, Fingerprint]:
        """A call's seed is left out, since repeating the call draws a new one."""
        # A resumed run begins with another batch than it first did, and keeps its calibration.
        if self._device.local or (subject.calibration and self._store.run is not None):
            subject = subject._replace(batch=None)
        seed = int(key.seed) if self._store.of_run else None
        context = self._device.name, int(shots), seed, key.purpose, int(key.step)
        return fingerprints(subject, context)

    def _add(self, mark: Fingerprint, prepared: Prepared, shots: int, key: Key) -> RecordedRequest:
        pubs, name, ledger = prepared.pubs, secrets.token_hex(8), self._store.own
        self._check(pubs)
        cost = self.forecast(pubs, shots)
        unbounded = self._device.charges_per_job and self._account.caps.max_jobs is None
        if (
            unbounded
            and self._store.run is None
            and self._account.spent.jobs + cost.jobs > _FEW_JOBS
        ):
            raise InputError(
                f"This makes {self._account.spent.jobs + cost.jobs:,} jobs, and the provider "
                "charges for each. Allow them with --max-jobs."
            )
        self._account.admit(cost)  # Here too, so that a refused request leaves no record.
        if earlier := self._account.pending():
            say(f"This request differs from an unfinished one, which is left as it is. {earlier}")
        ledger.hold()
        ledger.write(
            {"event": "request", "request": name, "device": self._device.name}
            | {"of_run": self._store.of_run, "run": self._store.run or ""}
            | {"purpose": key.purpose, "step": int(key.step), "note": prepared.note}
            | {"identity": CURRENT_FORM, "digest": mark.digest, "sketch": encode(mark.sketch)}
            | {"sets": [len(pub.values) for pub in pubs]}
            | {"chunks": chunking.split(pubs, int(shots), self._device.limits)}
        )
        self._store.use(ledger.requests[name])
        return ledger.requests[name]

    def _complete(self, request: RecordedRequest, pubs: Sequence[Pub], key: Key) -> None:
        for _ in range(_ATTEMPTS):
            capped = self._submit(request, pubs, key)
            self._tracker.collect(request)
            if not request.unfinished():
                return
            failed = [each for each in request.latest().values() if each.state == "failed"]
            if self._device.local or any(attempt.overran for attempt in failed):
                break
            for attempt in failed:
                say(f"Job {attempt.job} failed: {attempt.reason}")
        if not failed:
            raise ExecutionError(
                f"Each session ended before it took a job. {self._account.remedy} later."
            )
        if stopped := [each.job for each in failed if each.overran and each.tag in capped]:
            raise BudgetError(
                f"Stopped at the cap: job {stopped[0]} ran too long for what was left of "
                f"--max-qpu-seconds. {self._account.remedy} to try again, under a higher cap."
            )
        worst = max(failed, key=lambda attempt: attempt.overran)
        remedy = f"{self._account.remedy} to try again" + ", under a higher cap" * worst.overran
        raise ExecutionError(f"Job {worst.job} failed: {worst.reason.rstrip('.')}. {remedy}.")

    def _submit(self, request: RecordedRequest, pubs: Sequence[Pub], key: Key) -> set[str]:
        """All at once, so that they queue together, and only if all fit under the cap.

        Gives the tags of the jobs whose time limit the cap has shortened.
        """
        self._check(pubs)
        limits = self._device.limits
        costs = {at: request.chunks[at].usage(pubs, limits) for at in request.unfinished()}
        total = sum(costs.values(), Usage())
        left = self._account.admit(total)
        reservation = self._reservations.current(request.ledger, left)
        capped = set()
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
                self._tracker.send(
                    request, job, chunk=at, shots=cost.shots, seconds=cost.qpu_seconds
                )
            except ExecutionError:
                refused = tag in request.attempts and request.attempts[tag].state == "unsent"
                if refused and self._reservations.check_open():
                    break  # The session had ended. The rest goes into a new one.
                raise
        return capped


def _time_limit(job: Usage, total: Usage, left: float | None, overruns: int) -> int | None:
    """Jobs that queue together share what is left of the cap, in proportion to their estimates."""
    if not job.qpu_seconds or not total.qpu_seconds:
        return None
    ample = (_TIME_FACTOR * job.qpu_seconds + _TIME_MARGIN) * 2**overruns
    share = math.inf if left is None else left * job.qpu_seconds / total.qpu_seconds
    return max(math.ceil(job.qpu_seconds), math.floor(min(ample, share)))


def _joined(request: RecordedRequest) -> list[Bits]:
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
