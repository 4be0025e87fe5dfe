"""Importing on first use, from any thread."""

import importlib
import os
import sys
import threading
from functools import partial
from types import ModuleType

# JAX, Qiskit, pytket and SciPy import their own parts in cycles. Two threads that enter one by
# different modules get it half-made, or deadlock.
_turn = threading.RLock()
_finished: set[str] = set()
_MOST_FREED_THREADS = 256


def import_in_turn(module: str, aside: bool = False) -> ModuleType:
    """Import while no other qexec call does. Every late import of new code goes through here.

    `aside` imports on a fresh thread, to which none of the caller's JAX contexts apply.
    """
    if module in _finished or isinstance(threading.current_thread(), _Importer):
        return importlib.import_module(module)
    with _turn:
        may_end = threading.current_thread() is not threading.main_thread()
        if module not in sys.modules and (aside or (may_end and "qiskit" not in sys.modules)):
            _Importer(module).wait()
        imported = importlib.import_module(module)
        _finished.add(module)
        return imported


class _Importer(threading.Thread):
    """Never ends if it loaded Qiskit, whose allocator crashes once the loading thread is gone."""

    def __init__(self, module: str) -> None:
        super().__init__(name=f"qexec import of {module}", daemon=True)
        self._module = module
        self._done = threading.Event()
        self._error: BaseException | None = None

    def wait(self) -> None:
        self.start()
        self._done.wait()
        if self._error is not None:
            raise self._error

    def run(self) -> None:
        had_qiskit = "qiskit" in sys.modules
        try:
            importlib.import_module(self._module)
        except BaseException as error:
            self._error = error
        lasts = "qiskit" in sys.modules and not had_qiskit
        if lasts and hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=partial(_occupy, threading.get_ident()))
        self._done.set()
        if lasts:
            threading.Event().wait()


def _occupy(identity: int) -> None:
    """A fork ends that thread too. The crash needs a new thread in its place, so park one there."""
    found = threading.Event()

    def hold() -> None:
        (threading.Event() if threading.get_ident() == identity else found).wait()

    for _ in range(_MOST_FREED_THREADS):
        (thread := threading.Thread(target=hold, daemon=True)).start()
        if thread.ident == identity:
            break
    found.set()


if hasattr(os, "register_at_fork"):  # A child could never finish another thread's import.
    os.register_at_fork(
        before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
    )
