"""A device's layout, gates and noise, simulated tile by tile on the active qubits alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from qexec.backends.aer_shots import AerCircuit
from qexec.backends.chip_backend import ChipBackend
from qexec.backends.simulator import Simulator, Task, in_blocks
from qexec.circuits.memo import memoised
from qexec.circuits.template import Template
from qexec.circuits.to_qiskit import to_measured_qiskit
from qexec.hardware import channels, density
from qexec.hardware.chip import Chip
from qexec.hardware.compiler import Tile, compile_for
from qexec.hardware.idling import with_waits
from qexec.measurements.request import Batch, Request
from qexec.measurements.samples import CALIBRATION_SHOTS, Samples
from qexec.measurements.tally import sample
from qexec.providers.ibm.job_limits import JobStyle
from qexec.simulation.density.fusing import ZERO_STATE
from qexec.simulation.density.running import NoisyCircuit
from qexec.support.arrays import Floats, Ints
from qexec.support.randomness import Key

_MOST_COEFFICIENTS = 4**11
_BLOCK_AMPLITUDES = 1 << 13
_LEAST_ROWS = 8
_FEW_QUBITS = 20


class Emulator(ChipBackend, Simulator):
    def __init__(self, name: str, chip: Chip, tiles: int | None, style: JobStyle) -> None:
        super().__init__(name, _twirled(chip) if style.twirling else chip, tiles, style)

    def check(self, templates: Sequence[Template]) -> None:
        super().check(templates)
        for tile in (compile_for(self.chip, template).best for template in templates):
            if len(tile.qubits) > _FEW_QUBITS and not _exactly(tile):
                circuit, noise = _on_aer(tile)
                circuit.method(noise)

    def tasks(self, request: Request) -> list[Task]:
        groups = (
            (partial(_block, tile), rows[own], angles[own], _block_rows(tile))
            for tiling, rows, angles in self._place(self.chip, request.batch, self._most_tiles)
            for at, tile in enumerate(tiling.tiles)
            for own in [slice(at, None, len(tiling.tiles))]
        )
        return in_blocks(request._replace(shots=self._limits.executed_shots(request.shots)), groups)

    def calibrate(self, first: Batch, key: Key) -> Callable[[int], Floats]:
        return partial(self._flips, key)

    def _flips(self, key: Key, qubit: int) -> Floats:
        gate, readout = (self.chip.instructions[name, (qubit,)] for name in ("X", "Measure"))
        states = np.hstack([ZERO_STATE, channels.gate_matrix(gate) @ ZERO_STATE])
        read = channels.readout_matrix(readout) @ states
        chances = np.clip([read[1, 0], read[0, 1]], 0, 1)
        misread = key.generator(qubit).binomial(CALIBRATION_SHOTS, chances)
        return np.asarray(misread / CALIBRATION_SHOTS)


@lru_cache(maxsize=8)
def _twirled(chip: Chip) -> Chip:
    """Half of a twirled circuit's shots read each qubit flipped, which evens out its errors."""
    calibrations = (
        entry._replace(flips=(sum(entry.flips) / 2,) * 2) if entry.flips else entry
        for entry in chip.calibrations
    )
    return replace(chip, calibrations=tuple(calibrations))


def _exactly(tile: Tile) -> NoisyCircuit | None:
    """`None` where Aer must follow each shot by itself."""
    if 1 << len(tile.form.measured) > _MOST_COEFFICIENTS:
        return None
    circuit = density.with_every_outcome(tile)
    return circuit if circuit.plan.peak <= _MOST_COEFFICIENTS else None


def _block_rows(tile: Tile) -> int:
    """From the width alone, so that only the workers need to build the noise."""
    least = _LEAST_ROWS if len(tile.form.measured) <= _FEW_QUBITS else 1
    return max(_BLOCK_AMPLITUDES >> len(tile.qubits) + tile.form.n_bits, least)


def _block(
    tile: Tile, rows: Ints, angles: Floats, shots: int, generator: np.random.Generator
) -> Samples:
    if exact := _exactly(tile):
        probabilities = exact.simulate(angles, float64=False).joint
        counts = sample(probabilities, shots, generator, lossless=True)
        samples = Samples.of_counts(tile.form, rows, counts)
    else:
        circuit, noise = _on_aer(tile)
        samples = circuit.samples(rows, tile.radians(angles), shots, generator, noise)
    return samples._replace(qubits=tile.read_qubits)


def _on_aer(tile: Tile) -> tuple[AerCircuit, Any]:
    """The circuit with its waits, and its noise model."""
    form, calibrations = with_waits(tile.form, tile.calibrations, tile.readouts)
    return _converted(form), channels.noise_model(form, calibrations, tile.readouts)


@memoised
def _converted(form: Template) -> AerCircuit:
    return AerCircuit(to_measured_qiskit(form), form)
