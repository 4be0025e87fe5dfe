"""Sharing out blocks of simulation: over this machine's cores, or over a Dask cluster."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from qexec.backends.cluster import Cluster

_Result = TypeVar("_Result")
_Calls = Sequence[tuple[Any, ...]]

# Each task costs the scheduler milliseconds, and too few leave threads idle at the end.
_TASKS_PER_THREAD = 12


def share_out(
    function: Callable[..., _Result], calls: _Calls, cluster: Cluster, threads: bool = False
) -> list[_Result]:
    """`function(*call)` for each call, in order.

    The function must be pure and the calls must not depend on who runs them. Then the results are
    the same with any number of workers, and a lost worker's calls can simply be run again.
    `threads` is for functions that release the GIL and do not use every core themselves.
    """
    if remote := cluster.threads():
        return _on_cluster(function, calls, cluster, min(_TASKS_PER_THREAD * remote, len(calls)))
    if threads and len(calls) > 1:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(lambda call: function(*call), calls))
    return _in_turn(function, calls)


def _on_cluster(
    function: Callable[..., _Result], calls: _Calls, cluster: Cluster, n_tasks: int
) -> list[_Result]:
    """Calls are dealt out like cards, because neighbours tend to cost the same."""
    tasks = [partial(_in_turn, function, calls[at::n_tasks]) for at in range(n_tasks)]
    results: list[Any] = [None] * len(calls)
    with closing(cluster.outcomes(tasks)) as outcomes:
        for at, outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            results[at::n_tasks] = outcome
    return results


def _in_turn(function: Callable[..., _Result], calls: _Calls) -> list[_Result]:
    return [function(*call) for call in calls]
