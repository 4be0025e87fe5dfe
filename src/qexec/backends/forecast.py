"""What a dry run reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qexec.arrays import Ints
from qexec.backends.base import Backend
from qexec.backends.budget import Usage
from qexec.circuits.template import Template


@dataclass(frozen=True)
class Forecast:
    backend: str
    steps: int
    jobs: int
    shots: int
    training_shots: int
    qpu_seconds: float | None
    over_cap: str | None
    """Which cap this would pass, in words."""
    details: dict[str, Any]
    """Qubits, two-qubit gates, expected survival, chosen settings, and what tiling would save."""

    @classmethod
    def of(
        cls,
        backend: Backend,
        total: Usage,
        details: dict[str, Any],
        steps: int = 0,
        training_shots: int = 0,
    ) -> "Forecast":
        spending = total.jobs, total.shots, training_shots, total.qpu_seconds
        return cls(backend.name, steps, *spending, backend.caps.excess(total), details)


def expected_survival(templates: Sequence[Template], rows: Ints) -> float:
    """The mean over rows at random angles, where each post-selected qubit halves it."""
    shares = [0.5 ** len(template.postselect) for template in templates]
    return float(np.average(shares, weights=rows))


def forecast_once(
    backend: Backend, templates: Sequence[Template], shapes: Ints, shots: int
) -> Forecast:
    """For one request of these rows."""
    rows = np.bincount(shapes, minlength=len(templates))
    details = backend.describe(templates, rows, shots)
    details["expected_survival"] = expected_survival(templates, rows)
    if backend.exact:
        return Forecast.of(backend, Usage(), details)
    total = backend.forecast_setup(templates) + backend.forecast(templates, rows, shots)
    return Forecast.of(backend, total, details | {"shots_per_row": shots})
