"""Exact probabilities under a device's noise or a user's noise model, or shots drawn from them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from qexec.backends.contract import Placement
from qexec.backends.emulator import Emulator
from qexec.backends.noise_model import checked_model
from qexec.backends.qujax import QujaxBackend, tally_of
from qexec.backends.simulator import Task
from qexec.circuits.lowering import Rewritten
from qexec.circuits.simplify import unchanged
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.hardware.chip import Chip
from qexec.hardware.density import on_best_tile
from qexec.hardware.model_density import ModelNoise
from qexec.hardware.noise_check import check_every_error_acts
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally
from qexec.providers.ibm.job_limits import JobStyle
from qexec.simulation.density.running import NoisyCircuit, load_kernel, simulate
from qexec.simulation.instructions import LANES
from qexec.simulation.native import Simulated
from qexec.simulation.threads import thread_count
from qexec.support.arrays import Floats, row_blocks
from qexec.support.imports import import_in_turn
from qexec.support.limits import check_readout

_BLOCK_COEFFICIENTS, _MOST_BLOCK_ROWS = 1 << 21, 1 << 13
_OF_A_DEVICE = "device", "qubits", "physical_qubits", "two_qubit_gates"

_Circuits = Callable[[Template], NoisyCircuit]


class _Noisy(QujaxBackend):
    noisy = True
    misreads = True
    """Or else final measurements make no error, as after a perfect correction."""

    @property
    @abstractmethod
    def _circuits(self) -> _Circuits:
        """Gives each template with its noise, and can be sent to a worker."""

    @property
    def has_adjoint(self) -> bool:
        return self.exact

    def check(self, templates: Sequence[Template]) -> None:
        circuit_of = self._circuits
        for template in templates:
            if not template.measured:
                raise InputError("The circuit measures nothing. Read at least one qubit.")
            check_readout(len(template.readout))
            circuit_of(template).check_fits(self.float64)

    def simulate(
        self, batch: Batch, cotangent: Floats | None = None, conditional: bool = False
    ) -> Simulated:
        return simulate(self._circuits, batch, self.float64, cotangent, conditional)

    def tasks(self, request: Request) -> list[Task]:
        batch, circuit_of = request.batch, self._circuits
        peak = max(circuit_of(template).plan.peak for template in batch.templates)
        size = min(max(_BLOCK_COEFFICIENTS // peak, LANES) * thread_count(), _MOST_BLOCK_ROWS)
        batch = batch._replace(shapes=np.asarray(batch.shapes), angles=np.asarray(batch.angles))
        blocks = (
            batch._replace(shapes=batch.shapes[at], angles=batch.angles[at])
            for at in row_blocks(len(batch.shapes), size)
        )
        return [partial(_block, circuit_of, block, self.float64) for block in blocks]

    def _traced(self, batch: Batch) -> Tally:
        load_kernel(self.float64)
        noisy = partial(simulate, self._circuits)
        tally: Tally = import_in_turn("qexec.simulation.in_jax").traced_tally(batch, noisy)
        return tally


class NoisyDevice(_Noisy):
    """What the emulator draws its shots from, on one tile."""

    def __init__(self, chip: Chip, exact: bool, float64: bool | None) -> None:
        super().__init__(exact, float64)
        self._emulator = Emulator(self.name, chip, 1, JobStyle())

    @property
    def _circuits(self) -> _Circuits:
        return partial(on_best_tile, chip=self._emulator.chip, misreads=self.misreads)

    def rewrite(self, template: Template) -> Rewritten:
        return self._emulator.rewrite(template)

    def describe(self, workload: Workload) -> dict[str, Any]:
        facts = self._emulator.describe(workload._replace(shots=1))
        return {name: facts[name] for name in _OF_A_DEVICE}

    def compiled(self, workload: Workload) -> tuple[list[Template], Placement | None]:
        return self._emulator.compiled(workload)


class NoisyModel(_Noisy):
    """What Aer samples under the same model, with no gate merged or dropped."""

    def __init__(self, noise_model: Any, exact: bool, float64: bool | None) -> None:
        super().__init__(exact, float64)
        self._model = checked_model(noise_model)

    @property
    def _circuits(self) -> _Circuits:
        return ModelNoise(self._model, self.misreads).circuit

    def rewrite(self, template: Template) -> Rewritten:
        return unchanged(template)

    def check(self, templates: Sequence[Template]) -> None:
        check_every_error_acts(self._model, templates)
        super().check(templates)


def _block(circuit_of: _Circuits, batch: Batch, float64: bool) -> Tally:
    return tally_of(batch, simulate(circuit_of, batch, float64))
