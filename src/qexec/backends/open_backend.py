"""Using a backend for the length of one call."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from qexec.backends.contract import DEFAULT_SHOTS, Backend
from qexec.backends.routes import open_backend
from qexec.errors import InputError, listing
from qexec.options.keywords import BackendOptions

# These apply to one call. All others were fixed when a backend instance was made.
_PER_CALL = {"backend", "shots", "eval_shots", "extra_shots", "seed"}


@contextmanager
def using(options: BackendOptions) -> Iterator[Backend]:
    """Open and close the named backend, or borrow the user's instance and leave it open."""
    backend = options.backend
    if not isinstance(backend, Backend):
        with open_backend(options) as backend, backend.precision():
            yield backend
        return
    fixed = options.model_fields_set & set(BackendOptions.model_fields) - _PER_CALL
    if fixed or (backend.exact and options.shots):
        raise InputError(
            f"{listing(sorted(fixed) or ['shots'])} cannot change a backend that already exists. "
            "Pass it to qexec.backend() instead."
        )
    backend.check_shots(options)
    with nullcontext() if backend.exact else backend.turns.take(backend.paid or bool(backend.caps)):
        try:
            with backend.precision():
                yield backend
        except BaseException as error:
            backend.note_pending(error)
            backend.end_call(finished=False)
            raise
        backend.end_call(finished=True)


def backend(backend: Any = "qujax", **options: Any) -> Backend:
    """A backend to pass to many calls, which then share its caps. Close it with `with`."""
    return open_backend(BackendOptions.parse(backend=backend, **options))


def shots_for(backend: Backend, options: BackendOptions) -> int:
    return 0 if backend.exact else options.shots or backend.options.shots or DEFAULT_SHOTS
