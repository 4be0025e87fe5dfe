"""The most that may be spent."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from qexec.budget.usage import Usage
from qexec.support.wording import in_callers_terms


@dataclass(frozen=True)
class Caps:
    max_shots: int | None = None
    max_qpu_seconds: float | None = None
    max_jobs: int | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        return cls(*(keywords.get(cap.name) for cap in fields(cls)))

    def __bool__(self) -> bool:
        return self != Caps()

    def share(self, usage: Usage) -> float:
        """How much of the tightest cap this uses, where 1 is all of it."""
        shots = usage.shots / self.max_shots if self.max_shots else 0.0
        seconds = (usage.qpu_seconds or 0.0) / self.max_qpu_seconds if self.max_qpu_seconds else 0.0
        return max(shots, seconds, usage.jobs / self.max_jobs if self.max_jobs else 0.0)

    def excess(self, usage: Usage) -> str | None:
        """Which cap `usage` passes, in words."""
        seconds = usage.qpu_seconds or 0.0
        for spent, cap, words in [
            (usage.shots, self.max_shots, f"{usage.shots:,} shots, over --max-shots"),
            (seconds, self.max_qpu_seconds, f"{seconds:,.1f} QPU seconds, over --max-qpu-seconds"),
            (usage.jobs, self.max_jobs, f"{usage.jobs:,} jobs, over --max-jobs"),
        ]:
            if cap is not None and spent > cap:
                return in_callers_terms(f"{words} {cap:.12g}")
        return None
