"""What has been spent, or would be."""

from dataclasses import astuple, dataclass

from qexec.support.attribute_docs import with_attribute_help


@with_attribute_help
@dataclass(frozen=True)
class Usage:
    """An amount of jobs, shots and device time. Amounts can be added."""

    jobs: int = 0
    """Submissions, each of which may wait in a queue."""
    shots: int = 0
    """Executions: a shot that serves many tiles counts once."""
    qpu_seconds: float | None = None
    """An estimate from the device's timings, or `None` with no device."""
    billed_seconds: float | None = None
    """What the provider has reported so far, if anything."""
    unbilled_seconds: float | None = None
    """The estimate for the jobs whose bills have not come, if there are any."""

    @property
    def facts(self) -> dict[str, float]:
        """The figures worth printing."""
        return {name: value for name, value in vars(self).items() if value}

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
