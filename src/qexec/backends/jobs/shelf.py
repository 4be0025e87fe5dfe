"""Which journals a backend uses, and which stored request answers a repeated one."""

import uuid
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from qexec.backends.jobs.content import Content
from qexec.backends.jobs.journal import Journal, JournalBusy
from qexec.backends.jobs.ledger import Ledger, Request


def default_folder() -> Path:
    return user_state_path("qexec").absolute() / "journals"


class Shelf:
    """A run's requests answer their repeats for ever. Any other request is answered only once.

    With no journal named, each backend writes a file of its own in the default folder, so that
    processes never wait for each other. It also takes up files that interrupted calls left there.
    """

    def __init__(self, path: Path | None, local: bool) -> None:
        self._named, self._local = path is not None and not local, local
        self._ledgers: dict[Path, Ledger] = {}
        self._used: dict[str, Request] = {}
        self._answered: set[str] = set()
        self.own = Ledger(None) if local else self._ledger(path)
        self.of_run = False

    def serve_run(self) -> None:
        """A run with no journal of its own cannot be resumed, so it is treated as a call."""
        self.of_run = self._named
        if self.of_run and not self.own.held:
            self.own.load()

    @property
    def requests(self) -> list[Request]:
        """Those that share the cap."""
        if self.of_run:
            return [request for request in self.own.requests.values() if request.of_run]
        return [used.ledger.requests.get(name, used) for name, used in self._used.items()]

    def find(self, content: Content) -> Request | None:
        if self._named:
            self.own.hold()
        for ledger in self._ledgers.values():
            if ledger.held and (request := self._find_in(ledger, content)):
                return request
        return None if self._named or self._local else self._adopt(content)

    def use(self, request: Request) -> None:
        self._used[request.id] = request

    def answered(self, request: Request) -> None:
        if not self.of_run:
            self._answered.add(request.id)

    def forget(self, request: Request) -> None:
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

    def _find_in(self, ledger: Ledger, content: Content) -> Request | None:
        for request in ledger.requests.values():
            waiting = not request.delivered and request.id not in self._answered
            if waiting and request.content.matches(content):
                return request
        return None

    def _adopt(self, content: Content) -> Request | None:
        held = {path for path, ledger in self._ledgers.items() if ledger.held}
        for path in sorted(set(default_folder().glob("*.jsonl")) - held):
            # Either error means that another process is using this file, or has just retired it.
            with suppress(JournalBusy, FileNotFoundError):
                if content.digest.encode() in path.read_bytes():
                    ledger = self._ledger(path)
                    ledger.hold()
                    if request := self._find_in(ledger, content):
                        return request
                    ledger.let_go()
        return None

    def _retire(self, path: Path, ledger: Ledger) -> None:
        """Move a finished file out of the searched folder. Paid counts are never deleted."""
        done = all(request.delivered for request in ledger.requests.values())
        if done and path.exists() and not ledger.reserved and not self._named:
            with suppress(OSError):
                (path.parent / "delivered").mkdir(exist_ok=True)
                path.rename(path.parent / "delivered" / path.name)
                Path(f"{path}.lock").unlink()
