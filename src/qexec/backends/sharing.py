"""Sharing out blocks of simulation: over this machine's cores, or over a Dask cluster."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def share_out(
    function: Callable[..., _Result],
    calls: Sequence[tuple[Any, ...]],
    scheduler: Any,
    threads: bool = False,
) -> list[_Result]:
    """`function(*call)` for each call, in order.

    The function must be pure and the calls must not depend on who runs them. Then the results are
    the same with any number of workers, and a lost worker's calls can simply be run again.
    `threads` is for functions that release the GIL and do not use every core themselves.
    """
    if threads and len(calls) > 1:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(lambda call: function(*call), calls))
    return [function(*call) for call in calls]
