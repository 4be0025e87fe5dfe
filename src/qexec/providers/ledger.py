"""What a journal's records add up to: requests, their jobs, and the provider's sessions."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qexec.budget.usage import Usage
from qexec.formats import journal_records as records
from qexec.providers.chunking import Chunk, Piece
from qexec.providers.identity import Fingerprint
from qexec.providers.journal import Journal, Record, decode

OPEN = ("intent", "submitted")


@dataclass(eq=False, slots=True)
class Attempt:
    """One try at one chunk. Each record about it sets `state`, and any of these fields."""

    tag: str
    chunk: int = 0
    state: str = "intent"
    """`unsent` is a submission known to have made no job. It is free, and keeps its tag."""
    shots: int = 0
    seconds: float | None = None
    billed: float | None = None
    account: str = ""
    reservation: str | None = None
    job: str | None = None
    sent_at: float | None = None
    ended_at: float | None = None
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
class Reservation:
    """A session at the provider, which holds many jobs."""

    name: str
    timed: bool
    """Billed by the clock, in place of its jobs."""
    closed: bool = False
    billed: float | None = None
    final: bool = False
    clocked: float = 0.0
    """Its length as far as qexec could tell, for when the provider does not."""


@dataclass(eq=False)
class RecordedRequest:
    ledger: "Ledger"
    id: str
    form: int
    fingerprint: Fingerprint
    chunks: list[Chunk]
    sets: list[int]
    of_run: bool
    run: str
    purpose: str
    step: int
    note: Any
    delivered: bool = False
    attempts: dict[str, Attempt] = field(default_factory=dict)

    def record(self, tag: str, state: str, **fields: Any) -> Attempt:
        self.ledger.write({"event": state, "request": self.id, "tag": tag, **fields})
        return self.attempts[tag]

    def matches(self, fingerprints: Mapping[int, Fingerprint]) -> bool:
        return self.form in fingerprints and self.fingerprint.matches(fingerprints[self.form])

    def latest(self) -> dict[int, Attempt]:
        """By chunk."""
        return {each.chunk: each for each in self.attempts.values() if each.state != "duplicate"}

    def open_attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if attempt.state in OPEN]

    def unfinished(self) -> list[int]:
        """The chunks that have no shots yet."""
        done = {at for at, attempt in self.latest().items() if attempt.state == "done"}
        return [at for at in range(len(self.chunks)) if at not in done]

    @property
    def has_shots(self) -> bool:
        return len(self.unfinished()) < len(self.chunks)


class Ledger:
    """State changes only by applying a record, so a resumed process sees what this one saw."""

    def __init__(self, journal: Journal | None) -> None:
        self.journal = journal
        self.requests: dict[str, RecordedRequest] = {}
        self.reservations: dict[str, Reservation] = {}
        self.runs: set[str] = set()

    def load(self) -> None:
        if self.journal is None:
            return
        self.requests, self.reservations, self.runs = {}, {}, set()
        for line, record in enumerate(self.journal.read(), 2):
            try:
                self._apply(records.journal_record(record))
            except (LookupError, TypeError, ValueError, zlib.error):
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
        checked = records.journal_record(record)
        if self.journal:
            self.journal.append(record)
        self._apply(checked)

    def _apply(self, record: records.JournalRecord) -> None:
        match record:
            case records.Attempted():
                attempts = self.requests[record.request].attempts
                attempt = attempts.setdefault(record.tag, Attempt(record.tag))
                attempt.state = record.event
                for name in record.model_fields_set - {"event", "request"}:
                    setattr(attempt, name, getattr(record, name))
            case records.Requested():
                self.requests[record.request] = self._request(record)
            case records.Delivered():
                for name in record.requests:
                    self.requests[name].delivered = True
            case records.Reserved():
                self.reservations[record.reservation] = Reservation(
                    record.reservation, record.timed
                )
            case records.Released():
                ended = self.reservations[record.reservation]
                ended.closed, ended.timed = True, ended.timed or record.seconds is not None
                ended.billed, ended.final = record.seconds, record.final
                ended.clocked = record.clocked
            case records.RunBegan():
                self.runs.add(record.run)

    def _request(self, record: records.Requested) -> RecordedRequest:
        return RecordedRequest(
            self,
            record.request,
            record.identity,
            Fingerprint(record.digest, decode(record.sketch)),
            [Chunk(tuple(Piece(*p) for p in pieces), shots) for pieces, shots in record.chunks],
            record.sets,
            record.of_run,
            record.run,
            record.purpose,
            record.step,
            record.note,
        )
