"""The threads of the native engine. Its kernel releases the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from qexec.errors import InputError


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
