"""The threads of the native engine. Its kernel releases the GIL."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from qexec.errors import InputError

_KEPT_BYTES = 64 << 20
_threads_own = threading.local()


def thread_count() -> int:
    """`QEXEC_THREADS`, or the cores that this process may use."""
    if given := os.environ.get("QEXEC_THREADS"):
        if not given.isdecimal() or not int(given):
            raise InputError(f"QEXEC_THREADS is a number of threads, not {given!r}.")
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=1)
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because a fork leaves the threads behind."""
    return ThreadPoolExecutor(max(os.cpu_count() or 1, thread_count()), "qexec")


def on_threads(work: Callable[[int], None], count: int) -> None:
    others = [_pool(os.getpid()).submit(work, member) for member in range(1, count)]
    try:
        work(0)
    finally:  # They write to memory that this thread would use again.
        for other in others:
            other.result()


def own_room(n_bytes: int) -> Any:
    """Bytes for this thread to work in. It keeps a small room, as fresh pages are slow to touch."""
    room = getattr(_threads_own, "room", None)
    if room is None or len(room) < n_bytes:
        room = aligned(n_bytes)
        if n_bytes <= _KEPT_BYTES:
            _threads_own.room = room
    return room[:n_bytes]


def aligned(n_bytes: int) -> Any:
    """Bytes that begin at a cache line."""
    room = np.empty(n_bytes + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:n_bytes]
