"""What a journal's records add up to: requests, their jobs, and what those cost."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from qexec.backends.budget import Usage
from qexec.backends.jobs.content import Content
from qexec.backends.jobs.journal import Journal, Record, decode, encode
from qexec.backends.jobs.splitting import Chunk, Piece

OPEN = ("intent", "submitted")
# "unsent" is a submission known to have made no job. It costs nothing, and its tag is used again.
_STATES = (*OPEN, "unsent", "done", "failed", "cancelled", "duplicate")


@dataclass(eq=False)
class Attempt:
    """One try at one chunk. Each record about it sets `state`, and any of these fields."""

    tag: str
    chunk: int = 0
    state: str = "intent"
    shots: int = 0
    seconds: float | None = None
    billed: float | None = None
    account: str = ""
    reservation: str | None = None
    job: str | None = None
    resent: bool = False
    """An earlier submission with this tag may still turn up as a second job."""
    reason: str = ""
    overran: bool = False
    reported: bool = False
    """The user has been told why this cannot go on. Resuming after that makes a new attempt."""
    bits: list[Record] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        return (
            Usage() if self.state == "unsent" else Usage(1, self.shots, self.seconds, self.billed)
        )


@dataclass(eq=False)
class Request:
    ledger: "Ledger"
    id: str
    content: Content
    chunks: list[Chunk]
    sets: list[int]
    of_run: bool
    note: Any
    purpose: str
    step: int
    delivered: bool = False
    attempts: dict[str, Attempt] = field(default_factory=dict)

    def record(self, tag: str, state: str, **fields: Any) -> Attempt:
        self.ledger.write({"event": state, "request": self.id, "tag": tag, **fields})
        return self.attempts[tag]

    def latest(self) -> dict[int, Attempt]:
        """By chunk."""
        return {each.chunk: each for each in self.attempts.values() if each.state != "duplicate"}

    def open_attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if attempt.state in OPEN]


class Ledger:
    """State changes only by applying a record, so a resumed process sees what this one saw."""

    def __init__(self, journal: Journal | None) -> None:
        self.journal = journal
        self.requests: dict[str, Request] = {}
        self.reserved: list[str] = []
        """Sessions that were opened and not closed."""
        self.reserved_seconds: dict[str, float] = {}

    def load(self) -> None:
        if self.journal is None:
            return
        self.requests, self.reserved, self.reserved_seconds = {}, [], {}
        for line, record in enumerate(self.journal.read(), 2):
            try:
                self._apply(record)
            except (KeyError, TypeError, ValueError, zlib.error):
                raise self.journal.damaged(line) from None

    @property
    def held(self) -> bool:
        return self.journal is not None and self.journal.locked

    def let_go(self) -> None:
        if self.journal:
            self.journal.unlock()

    def hold(self) -> None:
        """Become the only writer, and catch up with the one before."""
        if self.journal and not self.journal.locked:
            self.journal.lock()
            try:
                self.load()
            except BaseException:
                self.journal.unlock()
                raise

    def write(self, record: Record) -> None:
        if self.journal:
            self.journal.append(record)
        self._apply(record)

    def add(self, name: str, content: Content, **fields: Any) -> Request:
        described = {"digest": content.digest, "sketch": encode(content.sketch)}
        self.write({"event": "request", "request": name, **fields, **described})
        return self.requests[name]

    def _apply(self, record: Record) -> None:
        fields = dict(record)
        event = fields.pop("event")
        if event in _STATES:
            attempts, tag = self.requests[fields.pop("request")].attempts, fields["tag"]
            vars(attempts.setdefault(tag, Attempt(tag))).update(fields, state=event)
        elif event == "request":
            self.requests[record["request"]] = self._request(record)
        elif event == "delivered":
            for name in record["requests"]:
                self.requests[name].delivered = True
        elif event == "reserved":
            self.reserved.append(record["reservation"])
        elif event == "released":
            self.reserved.remove(record["reservation"])
            self.reserved_seconds[record["reservation"]] = record["seconds"] or 0.0
        else:
            raise ValueError(event)

    def _request(self, record: Record) -> Request:
        content = Content(record["digest"], decode(record["sketch"]))
        chunks = [Chunk(tuple(Piece(*p) for p in pieces), n) for pieces, n in record["chunks"]]
        rest = (record[name] for name in ("sets", "of_run", "note", "purpose", "step"))
        return Request(self, record["request"], content, chunks, *rest)


def estimated(requests: Iterable[Request]) -> Usage:
    """With the provider's figure beside the estimate: a session's length, or each job's time."""
    requests = list(requests)
    attempts = [attempt for request in requests for attempt in request.attempts.values()]
    total = sum((attempt.usage for attempt in attempts), Usage())
    idle = _idle_seconds(requests, lambda usage: usage.billed_seconds or 0.0)
    return total + Usage(billed_seconds=idle or None)


def committed(requests: Iterable[Request]) -> Usage:
    """What counts against the cap. Time that was billed beyond the estimate counts too."""
    requests = list(requests)
    usages = [attempt.usage for request in requests for attempt in request.attempts.values()]
    seconds = sum(map(_most_seconds, usages)) + _idle_seconds(requests, _most_seconds)
    return replace(sum(usages, Usage()), qpu_seconds=seconds)


def _most_seconds(usage: Usage) -> float:
    return max(usage.qpu_seconds or 0.0, usage.billed_seconds or 0.0)


def _idle_seconds(requests: list[Request], seconds_of: Callable[[Usage], float]) -> float:
    """What sessions were charged beyond their jobs."""
    lengths: dict[str | None, float] = {}
    busy: dict[str | None, float] = defaultdict(float)
    for request in requests:
        for attempt in request.attempts.values():
            busy[attempt.reservation] += seconds_of(attempt.usage)
            lengths[attempt.reservation] = request.ledger.reserved_seconds.get(
                attempt.reservation or "", 0.0
            )
    return sum(max(0.0, length - busy[name]) for name, length in lengths.items())
