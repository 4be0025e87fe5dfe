"""What has been spent, and the caps on it."""

from dataclasses import dataclass

from qexec.errors import BudgetError


@dataclass(frozen=True)
class Usage:
    jobs: int = 0
    shots: int = 0
    """Executions: a shot that serves many tiles counts once."""
    qpu_seconds: float | None = None
    """An estimate from the device's timings, or `None` with no device."""
    billed_seconds: float | None = None
    """What the provider has reported so far, if anything."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.jobs + other.jobs,
            self.shots + other.shots,
            _add_known(self.qpu_seconds, other.qpu_seconds),
            _add_known(self.billed_seconds, other.billed_seconds),
        )

    def __mul__(self, times: int) -> "Usage":
        seconds = (s if s is None else s * times for s in (self.qpu_seconds, self.billed_seconds))
        return Usage(self.jobs * times, self.shots * times, *seconds)

    def __sub__(self, other: "Usage") -> "Usage":
        return self + other * -1


def _add_known(a: float | None, b: float | None) -> float | None:
    return None if a is None and b is None else (a or 0.0) + (b or 0.0)


@dataclass(frozen=True)
class Caps:
    max_shots: int | None = None
    max_qpu_seconds: float | None = None
    max_jobs: int | None = None

    def __bool__(self) -> bool:
        return self != Caps()

    def share(self, usage: Usage) -> float:
        """How much of the tighter cap this uses, where 1 is all of it."""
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
