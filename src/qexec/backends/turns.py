"""Lending one backend to many threads."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from qexec.errors import InputError


class Turns:
    """One call at a time, so that each sees all that was spent before it, and only its own jobs."""

    def __init__(self) -> None:
        self._process, self._lock = os.getpid(), threading.RLock()

    def __reduce__(self) -> tuple[type["Turns"], tuple[()]]:
        return Turns, ()

    @contextmanager
    def take(self, guards_spending: bool) -> Iterator[None]:
        if self._process != os.getpid():
            if guards_spending:
                raise InputError(
                    "This backend was opened before a fork, so each process would spend its whole "
                    "cap. Share it among threads, or open one with its own cap in each process."
                )
            # The parent may have held the lock.
            self._process, self._lock = os.getpid(), threading.RLock()
        with self._lock:
            yield
