"""Simulating in blocks of rows: here, or shared out over a Dask cluster."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

from qexec.backends.cluster import Cluster
from qexec.backends.contract import Backend, Wrapper
from qexec.measurements.kinds import PROBABILITIES, Reading
from qexec.measurements.request import Request
from qexec.support.arrays import Floats, Ints, is_traced, row_blocks

Task: TypeAlias = Callable[[], Any]
# Each task costs the scheduler milliseconds, and too few leave threads idle at the end.
_TASKS_PER_THREAD = 12
_MOST_SPARSE_CELLS = 1 << 22


class Simulator(Backend):
    """Its tasks are pure, and do not depend on who runs them.

    So results are the same with any number of workers, and a lost worker's tasks can be run again.
    """

    threaded = False
    """For tasks that release the GIL and do not use every core themselves."""

    @property
    def most_qubits_of_a_state(self) -> int:
        """Up to here, an ideal simulator answers a template that asks for amplitudes."""
        return 0

    @abstractmethod
    def tasks(self, request: Request) -> list[Task]: ...

    def joined(self, request: Request, parts: list[Any]) -> Reading:
        return parts

    def run(self, request: Request) -> Reading:
        tasks = self.tasks(request)
        if not self.threaded or len(tasks) == 1:
            return self.joined(request, _in_turn(tasks))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return self.joined(request, list(pool.map(lambda task: task(), tasks)))


def in_blocks(
    request: Request, groups: Iterable[tuple[Callable[..., Any], Ints, Floats, int]]
) -> list[Task]:
    """From each group's function, rows, angles and block size.

    The function takes a block's rows and angles, the shots, and a generator of its own.
    """
    blocks: Iterator[Any] = (
        (function, rows[block], angles[block], request.shots)
        for function, rows, angles, size in groups
        for block in row_blocks(len(rows), size)
    )
    return [partial(*block, request.key.generator(at)) for at, block in enumerate(blocks)]


def is_sparse(request: Request) -> bool:
    """Whether a tally of it would be large, mostly zeros, and not what the caller wants anyway."""
    outcomes = request.batch.templates[0].n_outcomes
    large = len(request.batch.angles) * outcomes > _MOST_SPARSE_CELLS
    return large and 0 < request.shots < outcomes and request.measurement != PROBABILITIES


class OnCluster(Wrapper):
    """Sends a simulator's tasks to Dask."""

    inner: Simulator

    def __init__(self, inner: Simulator, cluster: Cluster) -> None:
        super().__init__(inner)
        self._cluster = cluster

    def run(self, request: Request) -> Reading:
        if is_traced(request.batch.shapes, request.batch.angles):
            self._cluster.warn_if_bypassed()
            return self.inner.run(request)
        if not (threads := self._cluster.threads()):
            return self.inner.run(request)
        tasks = self.inner.tasks(request)
        # Dealt out like cards, because neighbours tend to cost the same.
        hands = min(_TASKS_PER_THREAD * threads, len(tasks))
        dealt = [partial(_in_turn, tasks[at::hands]) for at in range(hands)]
        parts: list[Any] = [None] * len(tasks)
        with closing(self._cluster.outcomes(dealt)) as outcomes:
            for at, outcome in outcomes:
                if isinstance(outcome, Exception):
                    raise outcome
                parts[at::hands] = outcome
        return self.inner.joined(request, parts)


def simulator_of(backend: Backend) -> Simulator | None:
    """The one that runs its requests unchanged, here or on Dask."""
    core = backend.inner if isinstance(backend, OnCluster) else backend
    return core if isinstance(core, Simulator) else None


def _in_turn(tasks: Sequence[Task]) -> list[Any]:
    return [task() for task in tasks]
