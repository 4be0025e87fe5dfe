"""What jobs have cost, and what their bills say about the cost of the next ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from qexec.budget.outlook import CAUTION, Bill, Outlook
from qexec.budget.usage import Usage
from qexec.providers.device import Limits
from qexec.providers.ledger import OPEN, Attempt, RecordedRequest, Reservation

# Enough bills to include a dear one where they vary, and few enough to follow a change of rate.
_RECENT_BILLS = 5


def spending(requests: Iterable[RecordedRequest]) -> Usage:
    """The estimate, with the provider's figures beside it."""
    jobs, sessions = _by_tariff(requests)
    total = sum((job.usage for job in jobs), Usage())
    unbilled = [job.seconds or 0.0 for job in jobs if job.billed is None]
    for session, own in sessions.items():
        part = sum((job.usage for job in own), Usage())
        total += replace(part, billed_seconds=session.billed)
        unbilled += [] if session.final else [part.qpu_seconds or 0.0]
    return replace(total, unbilled_seconds=sum(unbilled) or None)


def outlook(requests: Iterable[RecordedRequest], limits: Limits, now: float) -> Outlook:
    """What counts against the cap, and the bills that later jobs should be judged by."""
    jobs, sessions = _by_tariff(requests)
    ran = [job for job in jobs if job.seconds and (job.state == "done" or job.overran)]
    bills = [Bill(1, job.seconds or 0.0, job.billed) for job in ran if job.billed is not None]
    if not bills:  # None may ever come.
        bills = [Bill(1, job.seconds or 0.0, CAUTION * (job.seconds or 0.0)) for job in ran]
    bills = bills[-_RECENT_BILLS:]
    worst = max([CAUTION, *(bill.billed / bill.estimated for bill in bills)])
    seconds = sum(_counted(job, worst) for job in jobs)
    for session, own in sessions.items():
        estimated = sum(job.seconds or 0.0 for job in own)
        length = max(session.billed or 0.0, 0.0 if session.final else session.clocked)
        if not session.closed:
            length += _owed_to_the_rate(own, limits, now)
            bills.append(Bill(len(own), estimated, length))
        seconds += max(estimated, length)
    every = sum((job.usage for own in (jobs, *sessions.values()) for job in own), Usage())
    charges = limits.overhead_seconds, limits.idle_seconds * limits.timed
    return Outlook(replace(every, qpu_seconds=seconds), tuple(bills), *charges)


def clocked_seconds(jobs: Sequence[Attempt], until: float | None) -> float:
    """A session's length, up to a time or else to its last record, by this machine's clock.

    It starts when its first job does, which may be long after that job was sent. Jobs that are
    still open will run, and are added.
    """
    ended = [job for job in jobs if job.ended_at is not None]
    waiting = CAUTION * sum(job.seconds or 0.0 for job in jobs if job.state in OPEN)
    if not ended:
        return waiting
    first = min(ended, key=lambda job: job.ended_at or 0.0)
    start = (first.ended_at or 0.0) - (first.billed or first.seconds or 0.0)
    last = max(max(job.sent_at or 0.0, job.ended_at or 0.0) for job in jobs)
    return max(until or 0.0, last) - start + waiting


def _by_tariff(
    requests: Iterable[RecordedRequest],
) -> tuple[list[Attempt], dict[Reservation, list[Attempt]]]:
    """The jobs that are billed one by one, and those of each session that is billed whole."""
    jobs, sessions = [], defaultdict(list)
    for request in requests:
        for job in (each for each in request.attempts.values() if each.state != "unsent"):
            session = request.ledger.reservations.get(job.reservation or "")
            if session and session.timed:
                sessions[session].append(job)
            else:
                jobs.append(job)
    return jobs, sessions


def _counted(job: Attempt, worst_rate: float) -> float:
    estimate = job.seconds or 0.0
    if job.billed is None:
        # A failure of the provider's own is free, and any other ends a job early.
        return estimate if job.state == "failed" and not job.overran else worst_rate * estimate
    return max(estimate, job.billed) if job.state == "done" else job.billed


def _owed_to_the_rate(jobs: Sequence[Attempt], limits: Limits, now: float) -> float:
    """Jobs may be sent in a burst, and the wait that makes up for it is billed later."""
    due = 0.0
    for job in jobs:
        due = max(due, job.sent_at or 0.0) + limits.least_seconds
    return min(max(due - now, 0.0), limits.least_seconds * (limits.jobs_per_minute or 0))
