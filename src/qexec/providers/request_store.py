"""Which journals a backend uses, and which stored request answers a repeated one."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from qexec.providers.identity import Fingerprint
from qexec.providers.journal import Journal, JournalBusy
from qexec.providers.ledger import Ledger, RecordedRequest
from qexec.support.randomness import Key


def default_folder() -> Path:
    return user_state_path("qexec").absolute() / "journals"


def journals_with(marks: Sequence[str], more: Sequence[Path] = ()) -> Iterator[Path]:
    """Those of the default folder, and of `more`, that mention one of `marks`."""
    for path in [*more, *sorted(default_folder().glob("*.jsonl"))]:
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            if any(mark.encode() in content for mark in marks):
                yield path


class RequestStore:
    """A run's requests answer their repeats for ever. Any other request is answered only once.

    With no journal named, each backend writes a file of its own in the default folder, so that
    processes never wait for each other. It also takes up files that interrupted calls left there.
    """

    def __init__(self, path: Path | None, local: bool) -> None:
        self._named, self._local = path is not None and not local, local
        self._ledgers: dict[Path, Ledger] = {}
        self._used: dict[str, RecordedRequest] = {}
        self._answered: set[str] = set()
        self._set_aside: set[str] = set()
        self.own = Ledger(None) if local else self._ledger(path)
        self.of_run = False
        """Whether the requests are those of a run that keeps this journal."""
        self.run: str | None = None
        """The id of the run that is being served, if any."""

    def keep_for_run(self) -> None:
        """A run with no journal of its own is treated as a call."""
        self.of_run = self._named
        if self.of_run and not self.own.held:
            self.own.load()

    @property
    def requests(self) -> list[RecordedRequest]:
        """Those that share the cap."""
        if self.of_run:
            return [request for request in self.own.requests.values() if request.of_run]
        return [used.ledger.requests.get(name, used) for name, used in self._used.items()]

    def find(self, fingerprints: Mapping[int, Fingerprint], key: Key) -> RecordedRequest | None:
        """The stored request with this content or, failing that, the run's own for this key."""
        if self._local:
            return None
        if self._named:
            self.own.hold()
        for ledger in self._ledgers.values():
            if ledger.held and (request := self._find_in(ledger, fingerprints, key)):
                return request
        return None if self._named else self._adopt(fingerprints, key)

    def is_for(self, request: RecordedRequest, key: Key) -> bool:
        """Whether the run that is being served made this request for that purpose and step."""
        if (request.run, request.purpose, request.step) != (self.run, key.purpose, key.step):
            return False
        # Runs without an id are told apart only by the journal that they keep.
        alone = (
            request.ledger.journal and request.ledger.journal.path.with_name("run.json").exists()
        )
        return bool(self.run or (request.of_run and (alone or request.open_attempts())))

    def use(self, request: RecordedRequest) -> None:
        self._used[request.id] = request

    def answered(self, request: RecordedRequest) -> None:
        if not self.of_run:
            self._answered.add(request.id)

    def set_aside(self, request: RecordedRequest) -> None:
        """It stays charged, and another request takes its place."""
        self._set_aside.add(request.id)
        self.answered(request)

    def forget(self, request: RecordedRequest) -> None:
        del self._used[request.id], request.ledger.requests[request.id]

    def let_go(self) -> None:
        """So that any backend, in this process or another, can take up the unfinished requests."""
        for ledger in self._ledgers.values():
            ledger.let_go()
        if not (self._named or self._local):
            self.own = self._ledger(None)

    def take_back(self) -> None:
        """The call failed after all, so its repeat may have the same answers."""
        self._answered.clear()

    def deliver(self, retire: bool) -> None:
        """The answered requests have reached their caller, and must never answer another."""
        for path, ledger in self._ledgers.items():
            if self._answered & set(ledger.requests):
                with suppress(JournalBusy):
                    ledger.hold()
                    if names := sorted(self._answered & set(ledger.requests)):
                        ledger.write({"event": "delivered", "requests": names})
            if retire and ledger.held:
                self._retire(path, ledger)
        self._answered.clear()

    def _ledger(self, path: Path | None) -> Ledger:
        path = path or default_folder() / f"{uuid.uuid4().hex[:16]}.jsonl"
        return self._ledgers.setdefault(path, Ledger(Journal(path)))

    def _find_in(
        self, ledger: Ledger, fingerprints: Mapping[int, Fingerprint], key: Key
    ) -> RecordedRequest | None:
        passed = self._answered | self._set_aside
        newest_first = reversed(ledger.requests.values())
        waiting = [each for each in newest_first if not (each.delivered or each.id in passed)]
        equal = (request for request in waiting if request.matches(fingerprints))
        return next(equal, None) or next((r for r in waiting if self.is_for(r, key)), None)

    def take_up_run(self, named: Path | None) -> list[RecordedRequest]:
        """The served run's requests, which share the cap from now on, wherever they were left."""
        for ledger in self._holding([self.run] if self.run else [], [named] if named else []):
            own = [request for request in ledger.requests.values() if request.run == self.run]
            self._used |= {request.id: request for request in own}
        return [request for request in self.requests if request.run == self.run]

    def _adopt(self, fingerprints: Mapping[int, Fingerprint], key: Key) -> RecordedRequest | None:
        for ledger in self._holding([each.digest for each in fingerprints.values()]):
            if request := self._find_in(ledger, fingerprints, key):
                return request
            ledger.let_go()
        return None

    def _holding(self, marks: list[str], more: Sequence[Path] = ()) -> Iterator[Ledger]:
        """Take hold of each idle journal that mentions one of `marks`."""
        held = {path for path, ledger in self._ledgers.items() if ledger.held}
        known = {path.resolve(): path for path in self._ledgers}
        for path in journals_with(marks, more):
            # Either error means that another process is using this file, or has just retired it.
            with suppress(JournalBusy, FileNotFoundError):
                if (path := known.get(path.resolve(), path)) not in held:
                    self._ledger(path).hold()
                    yield self._ledger(path)

    def _retire(self, path: Path, ledger: Ledger) -> None:
        """Move a finished file out of the searched folder. Paid counts are never deleted."""
        done = all(request.delivered for request in ledger.requests.values())
        done &= all(session.closed for session in ledger.reservations.values())
        if done and path.exists() and not self._named:
            with suppress(OSError):
                (path.parent / "delivered").mkdir(exist_ok=True)
                path.rename(path.parent / "delivered" / path.name)
                Path(f"{path}.lock").unlink()
