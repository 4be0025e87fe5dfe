"""What a dry run reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qexec.budget.usage import Usage
from qexec.circuits.template import Template
from qexec.support.arrays import Ints
from qexec.support.facts import shown_briefly


@shown_briefly(lambda forecast: forecast.facts)
@dataclass(frozen=True)
class Forecast:
    """What a call would spend. `dry_run=True` returns one."""

    backend: str
    """The backend's name."""
    steps: int
    """Of training; 0 for any other call."""
    jobs: int
    """In all."""
    shots: int
    """In all. A shot that serves many tiles counts once."""
    training_shots: int
    """The part spent on steps."""
    qpu_seconds: float | None
    """An estimate, or `None` with no device."""
    over_cap: str | None
    """Which cap this would pass, in words."""
    details: dict[str, Any]
    """Qubits, two-qubit gates, expected survival, chosen settings, and what tiling would save."""

    @property
    def usage(self) -> Usage:
        """Its totals."""
        return Usage(self.jobs, self.shots, self.qpu_seconds)

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        facts = vars(self) | {"details": None} | self.details | {"data": None}
        return {name: value or None for name, value in facts.items()} | {"shots": self.shots}


def expected_survival(templates: Sequence[Template], rows: Ints) -> float:
    """The mean over rows at random angles, where each post-selected qubit halves it."""
    shares = [0.5 ** min(len(template.postselect), 1000) for template in templates]
    return float(np.average(shares, weights=rows))
