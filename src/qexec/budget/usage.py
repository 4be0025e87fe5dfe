"""What has been spent, and the caps on it."""

from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

from qexec.errors import BudgetError

CAUTION = 2.0
"""Until its bill comes, a job counts as this many times its estimate."""


@dataclass(frozen=True)
class Usage:
    jobs: int = 0
    shots: int = 0
    """Executions: a shot that serves many tiles counts once."""
    qpu_seconds: float | None = None
    """An estimate from the device's timings, or `None` with no device."""
    billed_seconds: float | None = None
    """What the provider has reported so far, if anything."""
    unbilled_seconds: float | None = None
    """The estimate for the jobs whose bills have not come, if there are any."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.jobs + other.jobs,
            self.shots + other.shots,
            _add_known(self.qpu_seconds, other.qpu_seconds),
            _add_known(self.billed_seconds, other.billed_seconds),
            _add_known(self.unbilled_seconds, other.unbilled_seconds),
        )

    def __mul__(self, times: int) -> "Usage":
        return Usage(*(part and part * times for part in astuple(self)))

    def __sub__(self, other: "Usage") -> "Usage":
        return self + other * -1


def _add_known(a: float | None, b: float | None) -> float | None:
    return None if a is None and b is None else (a or 0.0) + (b or 0.0)


class Bill(NamedTuple):
    """Some jobs' estimated seconds, and what they turned out to cost."""

    jobs: int
    estimated: float
    billed: float


class Outlook(NamedTuple):
    """Where spending stands against the caps, and what more of it would really cost."""

    committed: Usage
    bills: tuple[Bill, ...] = ()
    overhead_seconds: float = 0.0
    """The part of each job's estimate that does not grow with its shots."""

    def after(self, more: Usage) -> Usage:
        return self.committed + self.predicted(more)

    def predicted(self, usage: Usage) -> Usage:
        """`usage` at the dearest rate of the bills, and never below its estimate."""
        if not usage.qpu_seconds:
            return usage
        extra = max((self._extra(bill, usage) for bill in self.bills), default=0.0)
        return replace(usage, qpu_seconds=usage.qpu_seconds + extra)

    def _extra(self, bill: Bill, usage: Usage) -> float:
        """A bill does not say if its excess was for each job or each shot. Assume the worse."""
        excess, seconds = max(bill.billed - bill.estimated, 0.0), usage.qpu_seconds or 0.0
        if not excess:
            return 0.0
        billed_shots = max(bill.estimated - bill.jobs * self.overhead_seconds, 1e-9)
        # A tiny job's bill is mostly rounding, and says little about the price of a shot.
        per_second = min(excess / billed_shots, CAUTION - 1)
        return max(
            excess * usage.jobs / bill.jobs,
            excess * seconds / bill.estimated,
            per_second * (seconds - usage.jobs * self.overhead_seconds),
        )


@dataclass(frozen=True)
class Caps:
    max_shots: int | None = None
    max_qpu_seconds: float | None = None
    max_jobs: int | None = None

    def __bool__(self) -> bool:
        return self != Caps()

    def share(self, usage: Usage) -> float:
        """How much of the tightest cap this uses, where 1 is all of it."""
        shots = usage.shots / self.max_shots if self.max_shots else 0.0
        seconds = (usage.qpu_seconds or 0.0) / self.max_qpu_seconds if self.max_qpu_seconds else 0.0
        return max(shots, seconds, usage.jobs / self.max_jobs if self.max_jobs else 0.0)

    def excess(self, usage: Usage) -> str | None:
        """Which cap `usage` passes, in words."""
        if self.max_shots is not None and usage.shots > self.max_shots:
            return f"{usage.shots:,} shots, over --max-shots {self.max_shots}"
        seconds = usage.qpu_seconds or 0.0
        if self.max_qpu_seconds is not None and seconds > self.max_qpu_seconds:
            return f"{seconds:,.1f} QPU seconds, over --max-qpu-seconds {self.max_qpu_seconds:g}"
        if self.max_jobs is not None and usage.jobs > self.max_jobs:
            return f"{usage.jobs:,} jobs, over --max-jobs {self.max_jobs}"
        return None

    def check(self, total: Usage) -> None:
        if excess := self.excess(total):
            raise BudgetError(f"Stopped at the cap: going on would make {excess}.")
