"""The errors and the warning that qexec raises on purpose."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from qexec.support.imports import import_in_turn
from qexec.support.wording import in_callers_terms


class QexecError(Exception):
    """Base of every deliberate error. The message names the cause and the remedy."""

    exit_status = 1

    def __init__(self, *parts: object) -> None:
        super().__init__(*(in_callers_terms(p) if isinstance(p, str) else p for p in parts))


class InputError(QexecError, ValueError):
    """Bad usage or input, found before anything runs."""

    exit_status = 2


class ExecutionError(QexecError):
    """A backend, a training step or the disk failed."""


class UnusableShotsError(ExecutionError):
    """A run has paid for a request, and this version of qexec cannot read that job's shots."""


class BudgetError(QexecError):
    """Going on would pass a cap. Nothing is lost, and a higher cap continues the work."""

    exit_status = 3
    summary: dict[str, Any] | None = None
    """From training: how far the run got, and what it has spent."""


class QexecWarning(UserWarning):
    """Something that the user should know about a result."""


def warn(message: str) -> None:
    warnings.warn(in_callers_terms(message), QexecWarning, stacklevel=3)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items for a message: quoted, so that control characters stay text, and cut short."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    with needing_extra(extra):
        return import_in_turn(module)


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """The same for the import statements at the top of a module."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"This needs the {extra} extra ({error}). "
            f'In the qexec source folder, run: pip install ".[{extra}]"'
        ) from error
