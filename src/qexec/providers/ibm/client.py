"""Making IBM's client safe to call: one try per request, and errors that hold no token."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from requests import RequestException
from requests.adapters import HTTPAdapter

from qexec.errors import ExecutionError, QexecError
from qexec.providers.device import Missing, Throttled, Unreachable
from qexec.support.display import one_line

_CONNECT_SECONDS, _READ_SECONDS = 10.0, 120.0
_CREDENTIAL = re.compile(r"(?i)\b(bearer|apikey)([ =:]+)[\w.~+/=-]{8,}")


class _OneBoundedTry(HTTPAdapter):  # type: ignore[misc]
    """Never repeats a request, and never waits for ever, which some of the client's calls ask."""

    def send(self, request: Any, timeout: Any = None, **settings: Any) -> Any:
        chosen = timeout if isinstance(timeout, int | float) else _READ_SECONDS
        return super().send(request, timeout=(_CONNECT_SECONDS, chosen), **settings)


def tame(client: Any) -> None:
    """Make the client try each request once, and for a bounded time.

    The client repeats a POST after a 5xx, which makes duplicate jobs, and may wait for ever.

    It has no public switch for either, hence the pinned version.
    """
    for scheme in ("http://", "https://"):
        client._session.mount(scheme, _OneBoundedTry())


def redacted(text: object, token: str | None) -> str:
    """IBM's words for a message or the journal: one short line, with no credential in it."""
    words = str(text).replace(token, "[token]") if token else str(text)
    return one_line(_CREDENTIAL.sub(r"\1\2[token]", words))


@contextmanager
def calling(doing: str, token: str | None) -> Iterator[None]:
    """Turn the client's errors into qexec's. The originals are dropped, as they may quote a key."""
    try:
        with _redacted_logs(token), warnings.catch_warnings():
            # This warning quotes the login server's reply. A failed login raises an error anyway.
            warnings.filterwarnings("ignore", "Unable to retrieve IBM Cloud access token")
            yield
    except QexecError:
        raise
    except Exception as error:
        raise _translated(error, doing, token) from None


def _translated(error: Exception, doing: str, token: str | None) -> ExecutionError:
    status, words = _reply(error)
    reply = f"HTTP {status}, {redacted(words, token)}" if status else redacted(words, token)
    message = f"Could not {doing}: {reply}."
    if status == 429:
        return Throttled(message)
    if status == 404:
        return Missing(message)
    if status in (401, 403):
        return ExecutionError(f"{message} Check the IBM account, and what its plan allows.")
    refused = status is not None and 400 <= status < 500 and status != 408
    return ExecutionError(message) if refused else Unreachable(message)


def _reply(error: BaseException) -> tuple[int | None, str]:
    """The status and words of IBM's reply. The client's own errors have them only as a cause."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, QexecError):
        if isinstance(cause, RequestException):
            if cause.response is None:
                return None, f"the connection failed ({type(cause).__name__})"
            return cause.response.status_code, cause.response.text
        if (response := getattr(cause, "http_response", None)) is not None:
            return response.status_code, response.text
        cause = cause.__cause__ or cause.__context__
    return None, f"{type(error).__name__}: {error}"


@contextmanager
def _redacted_logs(token: str | None) -> Iterator[None]:
    """The client logs some replies of the server as they came."""

    def redact(record: logging.LogRecord) -> bool:
        record.msg, record.args = redacted(record.getMessage(), token), ()
        return True

    logger = logging.getLogger("qiskit_ibm_runtime.qiskit_runtime_service")
    logger.addFilter(redact)
    try:
        yield
    finally:
        logger.removeFilter(redact)
