"""Refusing JAX in a forked process, where it would hang."""

import os
import sys

from qexec.errors import ExecutionError

_jax_is_inherited = False


def check_jax_usable() -> None:
    """Call before computing in JAX, which would wait for ever on threads that a fork left out."""
    if _jax_is_inherited:
        raise ExecutionError(
            "This call needs JAX, which cannot run in a process that was forked after JAX had "
            'started. Make the pool with multiprocessing.get_context("spawn") or "forkserver", '
            "or make it before the first qexec call."
        )


def _note_fork() -> None:
    global _jax_is_inherited
    # JAX's public ways to ask would start it, or take a lock that the parent may have held.
    _jax_is_inherited = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
