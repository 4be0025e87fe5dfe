"""What bills say about the cost of the jobs to come."""

from dataclasses import replace
from typing import NamedTuple

from qexec.budget.usage import Usage

CAUTION = 2.0
"""Until its bill comes, a job counts as this many times its estimate."""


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
    idle_seconds: float = 0.0
    """What a session would go on being billed if this process were killed."""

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
