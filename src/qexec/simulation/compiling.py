"""Compiling a kernel once for each installation, and saying so."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

from qexec.simulation.kernel.lanes import OPTIONS
from qexec.support.display import say

one_at_a_time = threading.Lock()


def compiled_once(
    make: Callable[[tuple[int, ...]], Any], sources: Iterable[Path], arguments: Any, name: str
) -> Any:
    """Numba's cache looks only at a function's own file and closure.

    So `make` is given a digest of all the sources, which the function must use.
    """
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).digest()
    function = numba.njit(nogil=True, **OPTIONS)(make(tuple(digest[:8])))
    with suppress(RuntimeError):  # No folder can be written, so every process compiles.
        function.enable_caching()
    with numba.core.event.install_listener("numba:compile", _Announcer(function, name)):
        function.compile(arguments)
    function.disable_compile()
    return function


class _Announcer(numba.core.event.Listener):  # type: ignore[misc]
    def __init__(self, function: Any, name: str) -> None:
        self._function, self._name = function, name

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"] is self._function:
            say(f"Compiling the {self._name} simulator. This happens once, and takes some seconds.")

    def on_end(self, event: Any) -> None:
        pass
