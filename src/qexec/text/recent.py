"""Keeping what was worked out from recent sentences, up to a size in bytes."""

import sys
import threading
from collections.abc import Callable, Hashable
from functools import wraps
from operator import itemgetter
from typing import Any, ParamSpec, TypeVar

from cachetools import LRUCache
from cachetools.keys import hashkey

from qexec.circuits.template import Template

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_BYTES_PER_ENTRY = 500
# Shared, because models hold caches and a lock cannot be pickled.
_lock = threading.Lock()


class Recent:
    """Keys count as well as results. An entry above the limit stays, alone, until the next."""

    def __init__(self, mebibytes: int) -> None:
        self._entries: LRUCache[Hashable, Any] = LRUCache(mebibytes << 20, itemgetter(1))

    def recall(self, key: tuple[Hashable, ...], make: Callable[[], _Result]) -> _Result:
        key = hashkey(*key)
        with _lock:
            entry = self._entries.get(key)
        if entry is None:
            made = make()
            entry = made, min(_n_bytes(key, made), self._entries.maxsize)
            with _lock:
                self._entries[key] = entry
        result: _Result = entry[0]
        return result


def recalled(
    mebibytes: int,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Like `functools.lru_cache`, but bounded in bytes."""

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        recent = Recent(mebibytes)

        @wraps(function)
        def recall(*given: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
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
        elif isinstance(item, Template):  # It keeps its derived forms alive.
            total += item.memo.n_bytes
        elif isinstance(item, Exception):
            waiting += item.args
        elif hasattr(item, "__dataclass_fields__"):
            waiting += vars(item).values()
    return total
