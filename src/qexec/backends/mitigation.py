"""Measuring a noisy backend's readout error once, and correcting its samples for it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

import numpy as np

from qexec.backends.contract import Backend, Wrapper
from qexec.budget.usage import Usage
from qexec.circuits.template import Template
from qexec.errors import ExecutionError, InputError
from qexec.measurements.kinds import Reading
from qexec.measurements.request import Batch, Request
from qexec.support.arrays import Floats
from qexec.support.randomness import Key

_LEAST_CONTRAST = 0.05


class Calibrating(Protocol):
    """A backend that can measure its readout, and whose samples name the qubits that they read."""

    def calibration_cost(self) -> Usage: ...

    def calibrate(self, first: Batch, key: Key) -> Callable[[int], Floats]:
        """Gives how often each qubit is misread in 0, and in 1. `first` is what it comes before."""


class Mitigated(Wrapper):
    """Calibration comes before any other shot, and its key depends on the seed alone.

    So a run that has spent anything has paid for it, and gets the same calibration on resuming.
    """

    def __init__(self, inner: Backend, source: Calibrating) -> None:
        super().__init__(inner)
        self._source = source
        self._flips: Callable[[int], Floats] | None = None

    def check(self, templates: Sequence[Template]) -> None:
        if any("mid-circuit Measure" in template.dynamic_features for template in templates):
            raise InputError(
                "--mitigate-readout cannot correct a mid-circuit Measure, whose error has already "
                "steered the circuit. Leave it out, or with --zne give --no-mitigate-readout."
            )
        super().check(templates)

    def run(self, request: Request) -> Reading:
        key = Key(request.key.seed, "calibration")
        self._flips = flips = self._flips or cache(self._source.calibrate(request.batch, key))
        parts = self.inner.run(request)
        assert isinstance(parts, list)
        for qubit in {qubit for part in parts for qubit in part.qubits}:
            if abs(1 - flips(qubit).sum()) < _LEAST_CONTRAST:
                raise ExecutionError(
                    f"Qubit {qubit} reads much the same in 0 and in 1, so its readout cannot be "
                    "corrected. Leave out --mitigate-readout, or with --zne give "
                    "--no-mitigate-readout."
                )
        return [p._replace(flips=np.reshape([*map(flips, p.qubits)], (-1, 2))) for p in parts]
