"""Every wait in dealing with a provider, and what is said meanwhile."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from qexec.errors import InputError
from qexec.providers.device import MINUTE, Missing, Unreachable
from qexec.support.display import say

_Result = TypeVar("_Result")

# With the delays below, a provider may be out of reach for about five minutes.
_TRIES = 10
_TRIES_WHEN_MISSING = 5
_LONGEST_BACKOFF, _LONGEST_POLL, _SHORTEST_POLL = 60, 15, 0.5


class Pacing:
    """`QEXEC_WAIT_SCALE` multiplies every wait."""

    def __init__(self, jobs_per_minute: int | None = None) -> None:
        text = os.environ.get("QEXEC_WAIT_SCALE", "1")
        if not text.replace(".", "", 1).isdecimal():
            raise InputError(f"QEXEC_WAIT_SCALE is {text!r}. Set it to a number such as 1 or 0.5.")
        self._scale, self._skipped = float(text), 0.0
        self._submitted: deque[float] = deque(maxlen=jobs_per_minute or 0)

    def now(self) -> float:
        """The time, as if every wait had been taken in full."""
        return time.time() + self._skipped

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds * self._scale)
        self._skipped += seconds * (1 - self._scale)

    def back_off(self, failures: int) -> None:
        self.sleep(_backoff(failures))

    def wait_a_minute(self) -> None:
        self.sleep(MINUTE)

    def polls(self, billed: bool) -> Iterator[None]:
        """Yields when it is time to ask. Waits stay short where they are `billed`."""
        delay, waited = _SHORTEST_POLL, 0.0
        while True:
            yield
            self.sleep(delay)
            waited += delay
            delay = min(max(waited / 50, _SHORTEST_POLL) if billed else 1.5 * delay, _LONGEST_POLL)

    def keep_to_rate(self) -> None:
        if self._submitted and len(self._submitted) == self._submitted.maxlen:
            self.sleep(min(max(self._submitted[0] + MINUTE - self.now(), 0), MINUTE))

    def count_submissions(self, times: Iterable[float]) -> None:
        self._submitted.extend(times)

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
