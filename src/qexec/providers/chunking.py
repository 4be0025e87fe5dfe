"""Cutting a request into jobs that a provider accepts, and what those jobs will cost."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qexec.budget.usage import Usage
from qexec.providers.device import Limits, Pub


class Piece(NamedTuple):
    """Consecutive parameter sets of one pub."""

    pub: int
    start: int
    stop: int


class Chunk(NamedTuple):
    """The content of one job."""

    pieces: tuple[Piece, ...]
    shots: int

    def of(self, pubs: Sequence[Pub]) -> list[Pub]:
        return [pubs[i]._replace(values=pubs[i].values[a:b]) for i, a, b in self.pieces]

    def usage(self, pubs: Sequence[Pub], limits: Limits) -> Usage:
        return _usage(self.of(pubs), 1, limits.executed_shots(self.shots), limits)


def split(pubs: Sequence[Pub], shots: int, limits: Limits) -> list[Chunk]:
    """The jobs of a request, with its rows in order."""
    return [
        Chunk(pieces, size)
        for size, times in _rounds(pubs, shots, limits)
        for pieces in _jobs(pubs, size, limits) * times
    ]


def forecast(pubs: Sequence[Pub], shots: int, limits: Limits) -> Usage:
    """The total over `split`'s jobs, without listing them."""
    total = Usage()
    for size, times in _rounds(pubs, shots, limits):
        jobs = sum(len(starts) for starts in _job_starts(pubs, size, limits))
        total += _usage(pubs, jobs, limits.executed_shots(size), limits) * times
    return total


def _usage(pubs: Sequence[Pub], jobs: int, shots: int, limits: Limits) -> Usage:
    times = [len(p.values) * p.seconds_per_shot for p in pubs if p.seconds_per_shot is not None]
    busy = jobs * limits.overhead_seconds + limits.margin * shots * sum(times)
    seconds = max(busy, jobs * limits.least_seconds) if times else None
    return Usage(jobs, shots * sum(len(pub.values) for pub in pubs), seconds)


def _rounds(pubs: Sequence[Pub], shots: int, limits: Limits) -> list[tuple[int, int]]:
    """Shots per round, and how many such rounds. One, unless a single row would overfill a job."""
    slowest = max((pub.seconds_per_shot or 0.0 for pub in pubs), default=0.0)
    by_time = limits.seconds / slowest if slowest else math.inf
    most = max(1, int(min(shots, limits.shots, limits.executions, by_time)))
    rounds = math.ceil(shots / most)
    size, longer = divmod(shots, rounds)
    return [(n, times) for n, times in [(size + 1, longer), (size, rounds - longer)] if times]


def _jobs(pubs: Sequence[Pub], shots: int, limits: Limits) -> list[tuple[Piece, ...]]:
    jobs: list[list[Piece]] = []
    for index, starts in enumerate(_job_starts(pubs, shots, limits)):
        sets = len(pubs[index].values)
        if starts.start:
            jobs[-1].append(Piece(index, 0, starts.start))
        jobs += [[Piece(index, start, min(start + starts.step, sets))] for start in starts]
    return [tuple(pieces) for pieces in jobs]


def _job_starts(pubs: Sequence[Pub], shots: int, limits: Limits) -> Iterator[range]:
    """For each pub, the sets that begin a job. Earlier sets fill up the job before."""
    shots = limits.executed_shots(shots)
    whole = [limits.sets, limits.executions, limits.seconds, *limits.room]
    room = [0.0] * len(whole)
    for pub in pubs:
        load = [1, shots, shots * (pub.seconds_per_shot or 0.0), *limits.load(pub.circuit, shots)]
        sets = len(pub.values)
        starts = range(_fitting(sets, load, room), sets, max(1, _fitting(sets, load, whole)))
        room, last = (whole, sets - starts[-1]) if starts else (room, sets)
        room = [left - last * each for left, each in zip(room, load, strict=True)]
        yield starts


def _fitting(sets: int, load: Sequence[float], room: Sequence[float]) -> int:
    fits = (left / each for left, each in zip(room, load, strict=True) if each)
    return max(0, int(min(sets, *fits)))
