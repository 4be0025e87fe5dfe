"""What a vendor's adapter implements."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qexec.arrays import Floats

Bits: TypeAlias = NDArray[np.bool_]
"""(sets, shots, bits), bit 0 first."""


class Pub(NamedTuple):
    """One compiled circuit, and the parameter sets to run it with."""

    circuit: Any
    values: Floats
    """(sets, parameters). For IBM, radians in the order of `circuit.parameters`."""
    seconds_per_shot: float | None = None
    """From the device's timings, repetition delay included."""


class Limits(NamedTuple):
    """The most that one job may hold, and how a job is charged."""

    sets: float = math.inf
    shots: float = math.inf
    """Of one parameter set."""
    executions: float = math.inf
    seconds: float = math.inf
    room: tuple[float, ...] = ()
    """The vendor's further limits."""
    load: Callable[[Any, int], tuple[float, ...]] = lambda circuit, shots: ()
    """How much of each of those one set of a circuit takes, at so many shots."""
    executed_shots: Callable[[int], int] = int
    """The shots that the provider runs when asked for so many."""
    overhead_seconds: float = 0.0
    jobs_per_minute: int | None = None


class Device(Protocol):
    limits: Limits

    def submit(self, pubs: Sequence[Pub], shots: int, tag: str) -> str: ...
