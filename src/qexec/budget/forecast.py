"""What a dry run reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qexec.backends.contract import Backend
from qexec.budget.usage import Usage
from qexec.circuits.template import Template
from qexec.support.arrays import Ints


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


def circuit_facts(
    backend: Backend, templates: Sequence[Template], rows: Ints, shots: int
) -> dict[str, Any]:
    facts = backend.describe(templates, rows, shots)
    facts["expected_survival"] = expected_survival(templates, rows)
    return facts if backend.exact else facts | {"shots_per_circuit": shots}


def forecast_once(backend: Backend, template: Template, rows: int, shots: int) -> Forecast:
    counts, total = np.array([rows]), Usage()
    if not backend.exact:
        total = backend.forecast_setup([template]) + backend.forecast([template], counts, shots)
    return Forecast.of(backend, total, circuit_facts(backend, [template], counts, shots))
