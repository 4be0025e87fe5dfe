"""Knowing when paid results have reached the user, and so may never be handed out again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_Settle = Callable[[bool], None]
_waiting: ContextVar[list[_Settle] | None] = ContextVar("waiting", default=None)


def on_delivery(settle: _Settle) -> None:
    """Tell `settle` whether the results arrived: at the end of `delivering`, or else at once."""
    if (waiting := _waiting.get()) is None:
        settle(True)
    else:
        waiting.append(settle)


@contextmanager
def delivering() -> Iterator[None]:
    """Results count as delivered only if this block, and any around it, ends without an error."""
    if _waiting.get() is not None:
        yield
        return
    waiting: list[_Settle] = []
    token, delivered = _waiting.set(waiting), False
    try:
        yield
        delivered = True
    finally:
        _waiting.reset(token)
        for settle in waiting:
            settle(delivered)
