"""Compiled code that runs share, so that a second fit compiles nothing.

`jax.jit` would keep thousands of programs for its static arguments, and all that those refer to.
Here a run holds its own, and those of finished runs are kept up to a total size.
"""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from cachetools import LRUCache

# Estimates, since JAX does not tell what its traces and executables hold.
_BYTES_PER_PROGRAM, _BYTES_PER_GATE = 4 << 20, 4 << 10
_RECENT_BYTES = 256 << 20
# The programs of one run always fit together, however large its circuits.
_MOST_BYTES_EACH = _RECENT_BYTES // 5

_recent: LRUCache[Hashable, Any] = LRUCache(_RECENT_BYTES, itemgetter(1))
_lock = threading.Lock()


class Compiled:
    """`function` under `jax.jit`, with its first arguments fixed.

    Those with equal keys share their code, so `key` must tell apart whatever `fixed` can change.
    With a key of `None`, nothing is shared.
    """

    def __init__(
        self, function: Callable[..., Any], *fixed: Any, key: Hashable, n_gates: int = 0
    ) -> None:
        self._call = jax.jit(partial(function, *fixed))
        self._key = None if key is None else (function, key)
        self._n_bytes = min(_BYTES_PER_PROGRAM + _BYTES_PER_GATE * n_gates, _MOST_BYTES_EACH)

    def __call__(self, *arrays: Any) -> Any:
        if self._key is not None:
            # Each set of shapes is a program of its own, and so is an entry of its own.
            key = self._key, jax.enable_x64.value, *map(np.shape, jax.tree.leaves(arrays))
            with _lock:
                self._call, _ = _recent.setdefault(key, (self._call, self._n_bytes))
            self._key = None
        return self._call(*arrays)
