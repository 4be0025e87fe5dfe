"""`qexec.backend`, and the backend of one call."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, Unpack

from qexec.api.routes import open_backend
from qexec.backends.contract import Backend
from qexec.backends.open_backend import OpenBackend
from qexec.errors import InputError
from qexec.options.describing import documented
from qexec.options.keywords import ProfileKeywords
from qexec.options.parsing import flag, only, parse_keywords
from qexec.providers.delivery import delivering

# These apply to one call. All others were fixed when a backend was opened.
_PER_CALL = {"backend", "shots", "eval_shots", "extra_shots", "seed"}


@documented(ProfileKeywords)
def backend(name: Any = None, **keywords: Unpack[ProfileKeywords]) -> OpenBackend:
    """Open a backend for many calls, which then share its caps. Close it with `with`.

    Args:
        name: The same as `backend`, given first.
    """
    if name is not None and "backend" in keywords:
        raise InputError("The backend is given twice.")
    return open_backend(parse_keywords(ProfileKeywords, {"backend": name, **keywords}))


@contextmanager
def backend_for(keywords: Mapping[str, Any], traced: bool = False) -> Iterator[OpenBackend]:
    """Open and close the named backend, or borrow the user's open one."""
    options = only(ProfileKeywords, keywords)
    if not isinstance(held := options.get("backend"), OpenBackend):
        held = open_backend(options)
        lease: Any = held
    elif fixed := options.keys() - _PER_CALL or held.exact * ("shots" in options) * ["shots"]:
        raise InputError(
            f"{flag(min(fixed))} cannot change a backend that already exists. "
            "Pass it to qexec.backend() instead."
        )
    else:
        lease = held.lent()
    with delivering(), lease, nullcontext() if traced else held.precision():
        for name in ("shots", "eval_shots"):
            asked, least = keywords.get(name, held.defaults.get(name)), held.backend.least_shots
            if asked and asked < least:
                raise InputError(
                    f"This device runs at least {least:,} shots of a circuit, "
                    f"and {asked:,} were asked for. Raise {flag(name)}."
                )
        yield held


def may_be_paid(keywords: Mapping[str, Any]) -> bool:
    """Without opening the backend, and erring towards yes."""
    given = keywords.get("backend", "qujax")
    given = given.backend if isinstance(given, OpenBackend) else given
    return given.paid if isinstance(given, Backend) else given not in ("qujax", "aer")
