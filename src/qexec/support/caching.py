"""Keeping recent results, up to a total size in bytes."""

import os
import sys
import threading
from collections.abc import Callable, Hashable
from functools import wraps
from operator import itemgetter
from typing import Any, ParamSpec, TypeVar

from cachetools import LRUCache
from cachetools.keys import hashkey

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_BYTES_PER_ENTRY = 500
# Shared, because models hold caches and a lock cannot be pickled.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child would never see another thread release it.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Recent:
    """A cache that any thread may use, and that lets its oldest results go beyond `mebibytes`.

    `size` gives a result's bytes. Without it, the key and the result are measured. The latest
    `always_kept` results stay however large they are, because the largest gain most from it.
    A model's cache is pickled with it, so its `size` cannot be a lambda.
    """

    def __init__(
        self, mebibytes: int, size: Callable[[Any], int] | None = None, always_kept: int = 1
    ) -> None:
        self._entries: LRUCache[Hashable, Any] = LRUCache(mebibytes << 20, itemgetter(1))
        self._size, self._most_each = size, (mebibytes << 20) // always_kept

    def recall(self, key: Hashable, make: Callable[[], _Result]) -> _Result:
        """The result kept under `key`, or else a new one. Threads that race all get the first."""
        key = hashkey(key)
        with _lock:
            entry = self._entries.get(key)
        if entry is None:
            made = make()
            n_bytes = self._size(made) if self._size else _n_bytes(key, made)
            with _lock:
                entry = self._entries.setdefault(key, (made, min(n_bytes, self._most_each)))
        result: _Result = entry[0]
        return result


def recalled(
    mebibytes: int, size: Callable[[Any], int] | None = None, always_kept: int = 1
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Like `functools.lru_cache`, but with the bounds of a `Recent`."""

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        recent = Recent(mebibytes, size, always_kept)

        @wraps(function)
        def recall(*given: _Parameters.args, **named: _Parameters.kwargs) -> _Result:
            return recent.recall((*given, *named.items()), lambda: function(*given, **named))

        return recall

    return decorate


def _n_bytes(*roots: Any) -> int:
    """Of nested tuples, lists, dataclasses and errors. What they share counts once."""
    total, seen, waiting = _BYTES_PER_ENTRY, set(), list(roots)
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen.add(id(item))
        total += sys.getsizeof(item)
        if isinstance(item, tuple | list):
            waiting += item
        elif hasattr(item, "memo"):  # A circuit keeps its derived forms alive.
            total += item.memo.n_bytes
        elif isinstance(item, Exception):
            waiting += item.args
        elif hasattr(item, "__dataclass_fields__"):
            waiting += vars(item).values()
    return total
