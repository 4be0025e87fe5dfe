"""Keeping what is worked out from a circuit for as long as the circuit is in use."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from qexec.support.caching import Recent

_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")
_Owner = TypeVar("_Owner", bound="HasMemo")

# Generous for a gate's simplified, compiled and converted forms together.
_BYTES_PER_GATE, _BYTES_PER_CIRCUIT = 2 << 10, 32 << 10
_RECENT_BYTES = 64 << 20


class Memo(dict[Hashable, Any]):
    """The results for one circuit, by function and further arguments."""

    def __init__(self, n_gates: int) -> None:
        self.n_bytes = _BYTES_PER_CIRCUIT + _BYTES_PER_GATE * n_gates


class HasMemo(Protocol):
    @property
    def memo(self) -> Memo: ...


_recent = Recent(_RECENT_BYTES >> 20, lambda memo: memo.n_bytes)


def shared_memo(circuit: Hashable, n_gates: int) -> Memo:
    """The memo of a recent equal circuit, or a new one.

    Each circuit holds on to its own, so a data set of any size never evicts its own shapes. Those
    that nobody holds any more are kept up to a total size.
    """
    memo = Memo(n_gates)
    return _recent.recall(circuit, lambda: memo) if memo.n_bytes <= _RECENT_BYTES else memo


def memoised(
    function: Callable[Concatenate[_Owner, _Rest], _Result],
) -> Callable[Concatenate[_Owner, _Rest], _Result]:
    """Cache a function in the memo of its first argument. The others must be hashable."""

    @wraps(function)
    def recall(owner: _Owner, /, *rest: _Rest.args, **named: _Rest.kwargs) -> _Result:
        memo, key = owner.memo, (function, rest, *named.items())
        if key not in memo:  # Threads that race here all get the first result.
            memo.setdefault(key, function(owner, *rest, **named))
        result: _Result = memo[key]
        return result

    return recall
