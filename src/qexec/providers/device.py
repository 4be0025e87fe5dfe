"""What a vendor's adapter implements."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qexec.errors import ExecutionError
from qexec.support.arrays import Floats

Bits: TypeAlias = NDArray[np.bool_]
"""(sets, shots, bits), bit 0 first."""
MINUTE = 61
"""With a second to spare, since the provider's clock decides."""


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
    margin: float = 1.0
    """Multiplies the time of the shots themselves."""
    jobs_per_minute: int | None = None
    timed: bool = False
    """Jobs run in a session that is billed by the clock."""
    idle_seconds: float = 0.0
    """How long a session that has no job goes on being billed."""

    @property
    def least_seconds(self) -> float:
        """Where the clock is billed, no job costs less than its share of the submission rate."""
        return MINUTE / self.jobs_per_minute if self.timed and self.jobs_per_minute else 0.0


class Job(NamedTuple):
    pubs: Sequence[Pub]
    shots: int
    tag: str
    seed: int
    """For a simulator. Never 0, which some take for no seed."""
    max_seconds: int | None
    reservation: str | None


class Status(NamedTuple):
    state: Literal["queued", "running", "done", "failed", "overran", "cancelled"]
    detail: str = ""


class ReservationState(NamedTuple):
    accepting: bool
    seconds: float | None = None
    """Its length so far, if that is what is charged and the provider says."""
    final: bool = False


class Unreachable(ExecutionError):
    """The call may work if repeated. If it was a submission, the job may or may not exist."""


class Throttled(Unreachable):
    """The provider asks for fewer calls."""


class Missing(Unreachable):
    """The provider does not know this job, or has no result for it. That may yet change."""


class Device(Protocol):
    """Each method makes one try, and raises `Unreachable` if another could help.

    Any other `QexecError` from `submit` promises that no job was made.
    """

    name: str
    """With every setting that changes the results. Jobs are never shared between names."""
    account: str = ""
    """Where jobs are kept, if the name does not say. Never a secret."""
    local: bool = False
    """Free, and in this process: it needs no cap and no journal file."""
    charges_per_job: bool = False
    """Each job has a price of its own, so shots alone do not bound the bill."""
    limits: Limits

    def check(self, circuit: Any) -> None:
        """Raise `InputError` if the provider would reject this circuit."""

    def submit(self, job: Job) -> str:
        """Create exactly one job, and return its id."""

    def find(self, tag: str) -> list[str] | None:
        """The jobs with this tag, oldest first, or `None` if the provider cannot search."""
        return None

    def poll(self, job: str) -> Status: ...

    def fetch(self, job: str) -> list[Bits]: ...

    def cancel(self, job: str) -> None: ...

    def how_to_cancel(self, job: str, account: str) -> str: ...

    def billed_seconds(self, job: str) -> float | None:
        return None

    def reserve(self, max_seconds: float | None) -> str | None:
        """Open a session for the coming jobs, if the user asked for one."""
        return None

    def release(self, reservation: str) -> None:
        """Close a session. Its queued jobs still run."""
        return

    def reservation_state(self, reservation: str) -> ReservationState:
        return ReservationState(accepting=True)
