"""The part of a noisy backend that measures its readout error once, and pays for it."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from qexec.backends.contract import Backend
from qexec.budget.usage import Usage
from qexec.circuits.template import Template
from qexec.errors import ExecutionError, InputError
from qexec.measurements.tally import Batch, Tally
from qexec.options.keywords import BackendOptions
from qexec.support.arrays import Floats
from qexec.support.randomness import Key

_LEAST_CONTRAST = 0.05


class MitigatingBackend(Backend):
    """Calibration comes before any other shot, and its key depends on the seed alone.

    So a run that has spent anything has paid for it, and gets the same calibration on resuming.
    """

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(options)
        self._calibration_key: Key | None = None
        self._measured_flips: dict[int, Floats] = {}

    @abstractmethod
    def _calibration_cost(self) -> Usage: ...

    @abstractmethod
    def _measure_flips(self, qubit: int, key: Key) -> Floats:
        """How often the qubit is misread in 0, and in 1."""

    def check(self, templates: Sequence[Template]) -> None:
        measuring = any("mid-circuit Measure" in t.dynamic_features for t in templates)
        if measuring and self.options.mitigate_readout:
            raise InputError(
                "--mitigate-readout cannot correct a mid-circuit Measure, whose error has already "
                "steered the circuit. Leave it out."
            )

    def forecast_setup(self, templates: Sequence[Template]) -> Usage:
        due = self.options.mitigate_readout and not self.spent.shots
        return self._calibration_cost() if due else Usage()

    def _run(self, batch: Batch, shots: int, key: Key) -> Tally:
        self._spent += self._affordable_setup(batch, shots)
        return super()._run(batch, shots, key)

    def _affordable_setup(self, batch: Batch, shots: int) -> Usage:
        """Calibration is wasted unless the request behind it fits under the cap as well."""
        if (setup := self.forecast_setup(batch.templates)).shots:
            rows = np.bincount(batch.shapes, minlength=len(batch.templates))
            self.caps.check(self.spent + setup + self.forecast(batch.templates, rows, shots))
        return setup

    def _flips(self, form: Template, qubits: Sequence[int], key: Key) -> Floats | None:
        """(measured wires, 2) for a circuit on `qubits`, or `None` without mitigation."""
        if not self.options.mitigate_readout:
            return None
        return self._flips_of([qubits[wire] for wire in form.measured], key)

    def _flips_of(self, read: Sequence[int], key: Key) -> Floats:
        self._calibration_key = self._calibration_key or Key(key.seed, "calibration")
        for qubit in sorted(set(read) - self._measured_flips.keys()):
            flips = self._measure_flips(qubit, self._calibration_key)
            if abs(1 - flips.sum()) < _LEAST_CONTRAST:
                raise ExecutionError(
                    f"Qubit {qubit} reads much the same in 0 and in 1, so its readout cannot be "
                    "corrected. Leave out --mitigate-readout."
                )
            self._measured_flips[qubit] = flips
        return np.reshape([self._measured_flips[qubit] for qubit in read], (-1, 2))
