"""Every wait in dealing with a provider, and what is said meanwhile."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from qexec.backends.jobs.device import Missing, Unreachable
from qexec.display import say
from qexec.errors import InputError

_Result = TypeVar("_Result")

# With the delays below, a provider may be out of reach for about five minutes.
_TRIES = 10
_TRIES_WHEN_MISSING = 5
_LONGEST_BACKOFF, _LONGEST_POLL, _MINUTE = 60, 15, 61


class Pacing:
    """`QEXEC_WAIT_SCALE` multiplies every wait."""

    def __init__(self, jobs_per_minute: int | None = None) -> None:
        text = os.environ.get("QEXEC_WAIT_SCALE", "1")
        if not text.replace(".", "", 1).isdecimal():
            raise InputError(f"QEXEC_WAIT_SCALE is {text!r}. Set it to a number such as 1 or 0.5.")
        self._scale = float(text)
        self._submitted: deque[float] = deque(maxlen=jobs_per_minute or 0)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds * self._scale)

    def back_off(self, failures: int) -> None:
        self.sleep(_backoff(failures))

    def wait_a_minute(self) -> None:
        self.sleep(_MINUTE)

    def polls(self) -> Iterator[None]:
        delay = 0.5
        while True:
            yield
            self.sleep(delay)
            delay = min(1.5 * delay, _LONGEST_POLL)

    def keep_to_rate(self) -> None:
        if self._submitted and len(self._submitted) == self._submitted.maxlen:
            time.sleep(max(0, self._submitted[0] + _MINUTE * self._scale - time.monotonic()))

    def count_submission(self) -> None:
        self._submitted.append(time.monotonic())

    def patiently(
        self, call: Callable[..., _Result], *arguments: Any, tries: int = _TRIES
    ) -> _Result:
        """Only for calls that are safe to repeat."""
        retrying = Retrying(
            retry=retry_if_exception_type(Unreachable),
            stop=lambda state: state.attempt_number >= _tries(_error(state), tries),
            wait=lambda state: _backoff(state.attempt_number),
            before_sleep=_say_once,
            sleep=self.sleep,
            reraise=True,
        )
        return retrying(call, *arguments)


def _backoff(failures: int) -> float:
    return float(min(2**failures, _LONGEST_BACKOFF))


def _tries(error: BaseException | None, most: int) -> int:
    return min(most, _TRIES_WHEN_MISSING) if isinstance(error, Missing) else most


def _error(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _say_once(state: RetryCallState) -> None:
    if state.attempt_number == 1:
        say(f"{_error(state)} Trying again.")
