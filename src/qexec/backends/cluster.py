"""A connection to a Dask scheduler, and running pure tasks through it."""

import asyncio
import io
import logging
import math
import os
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

from qexec.errors import ExecutionError, InputError, import_extra, warn
from qexec.support.imports import import_in_turn

_Result = TypeVar("_Result")

_CONNECT_SECONDS = 4
_SECONDS_BETWEEN_COUNTS = 1.0
# Enough that no thread waits for its next task, and few enough to bound the scheduler's memory.
_SENT_PER_THREAD = 3

_on_worker = ContextVar("on_worker", default=False)
_connecting = threading.Lock()


class Cluster:
    """An address, a `distributed.Client`, or `None` for this process alone.

    An address is connected to when first needed. A client stays its owner's to close.
    """

    def __init__(self, scheduler: Any) -> None:
        self._given = scheduler is not None
        self._address = _checked_address(scheduler) if isinstance(scheduler, str) else None
        self._client = _checked_client(scheduler) if self._given and not self._address else None
        self._threads, self._counted = 0, -math.inf
        self._said: set[str] = set()
        self._process = os.getpid()

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def connect(self) -> None:
        if self._given and self._process != os.getpid():
            raise InputError(
                "This backend's connection to Dask cannot be used after a fork. "
                "Open the backend in the process that uses it."
            )
        if self._address and self._client is None:
            with _connecting:
                if self._client is None:
                    self._client = _connected(self._address)

    def close(self) -> None:
        if self._address and self._client is not None:
            client, self._client = self._client, None
            _disconnect(client)

    def threads(self) -> int:
        """How many tasks the workers can run at once. With none, the user is told."""
        self.connect()
        if self._given and time.monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
            self._threads, self._counted = _count_threads(self._client), time.monotonic()
            if not self._threads:
                self._say("The Dask scheduler has no workers. Computing here until one joins.")
        return self._threads

    def warn_if_bypassed(self) -> None:
        """For work inside JAX's transformations, which cannot leave this process."""
        if self._given:
            self._say(
                "--scheduler cannot share out autodiff or jitted code, so that part runs here. "
                "To share out many training runs, use a sweep."
            )

    def outcomes(
        self, tasks: Sequence[Callable[[], _Result]]
    ) -> Generator[tuple[int, _Result | Exception], None, None]:
        """Each task's position and its result or error, as they finish. A task may run twice.

        Closing the generator cancels the rest.
        """
        unsent = deque(range(len(tasks)))
        sent: dict[Future[_Result], int] = {}
        # Named before they are sent, so that Ctrl-C in between leaves none running. A new name
        # also never finds an earlier result.
        keys: dict[int, str] = {}
        try:
            while unsent or sent:
                if not (threads := self.threads()):
                    unsent.extendleft(sorted(keys, reverse=True))
                    _cancel(self._client, keys.values())
                    sent, keys, at = {}, {}, unsent.popleft()
                    yield at, _outcome(tasks[at])
                    continue
                while unsent and len(sent) < _SENT_PER_THREAD * threads:
                    at = unsent.popleft()
                    keys[at] = f"qexec-{uuid.uuid4().hex}"
                    sent[_send(self._client, tasks[at], keys[at])] = at
                for future in wait(sent, _SECONDS_BETWEEN_COUNTS, FIRST_COMPLETED).done:
                    at, outcome = sent.pop(future), _received(future)
                    # An error's traceback would keep its task, and the task's data, on the cluster.
                    _cancel(self._client, [keys[at]] if isinstance(outcome, Exception) else [])
                    del keys[at]
                    yield at, outcome
        finally:
            _cancel(self._client, keys.values())

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)


def is_cancelled() -> bool:
    """Whether this is a task on a worker, and nobody waits for it any more.

    Dask cannot stop a task that has started, so a long one must ask.
    """
    if not _on_worker.get():
        return False
    worker = _distributed().get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled"


def _distributed() -> Any:
    return import_extra("distributed", "dask")


def _checked_address(text: str) -> str:
    address = text if "://" in text else f"tcp://{text}"
    with suppress(ValueError):
        parts = urlsplit(address)
        whole = address == f"{parts.scheme}://{parts.netloc}" and not {" ", "@"} & set(address)
        if whole and parts.scheme in ("tcp", "tls") and parts.hostname and parts.port:
            return address
    raise InputError(
        f"--scheduler {text[:200]!r} is not an address. "
        "Give tcp://HOST:PORT or tls://HOST:PORT, as `dask scheduler` prints it."
    )


def _checked_client(client: Any) -> Any:
    if not isinstance(client, _distributed().Client):
        raise InputError(
            f"scheduler must be an address or a distributed.Client, not {type(client).__name__}."
        )
    if client.asynchronous or client.status != "running":
        raise InputError("The Dask client is closed or asynchronous. Pass an open, blocking one.")
    return client


def _connected(address: str) -> Any:
    client_class = _distributed().Client
    try:
        with ThreadPoolExecutor(1) as pool:  # In a notebook, this thread has an event loop already.
            pool.submit(asyncio.run, _greet(address)).result()
        return client_class(address, set_as_default=False)
    except Exception as error:  # A port that speaks another protocol can provoke anything.
        raise InputError(
            f"No Dask scheduler answers at {address} ({_brief(error)}). "
            "Start one with `dask scheduler`, or leave out --scheduler."
        ) from error


def _disconnect(client: Any) -> None:
    """Dask logs tracebacks if the scheduler is gone. The user has had an error, or the results."""
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    try:
        with suppress(OSError):
            client.close(timeout=_CONNECT_SECONDS)
    finally:
        log.disabled = was_disabled


async def _greet(address: str) -> None:
    """A client would wait for ever on a port that listens and says nothing, as HTTP does."""
    keys = _distributed().Security().get_connection_args("client")
    async with _distributed().rpc(
        address, connection_args=keys, timeout=_CONNECT_SECONDS
    ) as server:
        identity = await asyncio.wait_for(server.identity(), _CONNECT_SECONDS)
    if identity["type"] != "Scheduler":
        raise ConnectionError(f"it is a {identity['type']}")


def _count_threads(client: Any) -> int:
    with suppress(OSError):
        if client.status == "running":
            return sum(client.nthreads().values())
    raise _lost()


def _lost() -> ExecutionError:
    return ExecutionError(
        "The Dask scheduler went away, or cancelled the work. Restart it, or leave out --scheduler."
    )


def _send(client: Any, task: Callable[[], _Result], key: str) -> Future[_Result]:
    """As bytes, so that a second attempt starts from unused random generators, and the scheduler
    loads no simulator."""
    if client.status != "running":
        raise _lost()
    packed = import_extra("cloudpickle", "dask").dumps(task)
    quiet = {"distributed.admin.large-graph-warning-threshold": 1 << 62}
    with import_extra("dask", "dask").config.set(quiet):
        future: Future[_Result] = client.get_executor().submit(_work, packed, _version(), key=key)
    return future


def _work(packed: bytes, expected: str) -> Any:
    if _version() != expected:
        raise ExecutionError(f"A Dask worker has qexec {_version()}. Install {expected} on it.")
    token = _on_worker.set(True)
    try:
        return _Unpickler(io.BytesIO(packed)).load()()
    finally:
        _on_worker.reset(token)


class _Unpickler(pickle.Unpickler):
    """A fresh worker's threads all load their simulator at once."""

    def find_class(self, module: str, name: str) -> Any:
        import_in_turn(module)
        return super().find_class(module, name)


@cache
def _version() -> str:
    return version("qexec")


def _cancel(client: Any, keys: Collection[str]) -> None:
    if keys and client.status == "running":
        client.cancel([_distributed().Future(key, client) for key in keys])


def _outcome(task: Callable[[], _Result]) -> _Result | Exception:
    try:
        return task()
    except Exception as error:
        return error


def _received(future: Future[_Result]) -> _Result | Exception:
    if future.cancelled():
        raise _lost()
    outcome = _outcome(future.result)
    if isinstance(outcome, _distributed().KilledWorker):
        return ExecutionError("One task killed several Dask workers. Give them more memory.")
    if isinstance(missing := getattr(outcome, "__cause__", None) or outcome, ModuleNotFoundError):
        return ExecutionError(
            f"The Dask cluster lacks a package ({_brief(missing)}). "
            "Install qexec, with the same extras, on the scheduler and on every worker."
        )
    return outcome


def _brief(error: BaseException) -> str:
    return str(error).partition("\n")[0][:120] or type(error).__name__
