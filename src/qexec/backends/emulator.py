"""A device's layout, gates and noise, simulated tile by tile on the active qubits alone."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from qexec.backends.aer import aer_counts
from qexec.backends.chip_backend import ChipBackend
from qexec.backends.simulator import Simulator, Task, in_blocks
from qexec.circuits.memo import memoised
from qexec.circuits.template import Template
from qexec.circuits.to_qiskit import to_measured_qiskit
from qexec.hardware import channels, density
from qexec.hardware.compiler import Tile, compile_for
from qexec.measurements.request import Batch, Request
from qexec.measurements.samples import CALIBRATION_SHOTS, Samples
from qexec.measurements.tally import sample
from qexec.support.arrays import Floats, Ints, row_blocks
from qexec.support.limits import check_memory
from qexec.support.randomness import Key

_MOST_COEFFICIENTS = 4**11
_CACHED_COEFFICIENTS = 1 << 16
_BLOCK_AMPLITUDES = 1 << 13
_LEAST_ROWS = 8
_FEW_QUBITS = 20

_measured_circuit = memoised(to_measured_qiskit)


class Emulator(ChipBackend, Simulator):
    def check(self, templates: Sequence[Template]) -> None:
        super().check(templates)
        for tile in (compile_for(self.chip, template).best for template in templates):
            size = max(len(tile.qubits), len(tile.form.measured))
            if size > _FEW_QUBITS and not _program(tile):
                what = f"Emulating {size} noisy qubits"
                check_memory(96 << size, what, "Use fewer qubits, or a real device.")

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
        states = np.hstack([channels.ZERO_STATE, channels.gate_matrix(gate) @ channels.ZERO_STATE])
        read = channels.readout_matrix(readout) @ states
        chances = np.clip([read[1, 0], read[0, 1]], 0, 1)
        misread = key.generator(qubit).binomial(CALIBRATION_SHOTS, chances)
        return np.asarray(misread / CALIBRATION_SHOTS)


def _program(tile: Tile) -> density.DensityCircuit | None:
    """`None` where Aer must follow each shot by itself."""
    if tile.form.dynamic_features:
        return None
    program = density.program(tile.form, tile.calibrations, tile.readouts)
    return program if program.peak <= _MOST_COEFFICIENTS else None


def _block_rows(tile: Tile) -> int:
    """From the width alone, so that only the workers need to build the noise."""
    rows = _BLOCK_AMPLITUDES >> len(tile.qubits)
    least = _LEAST_ROWS if len(tile.form.measured) <= _FEW_QUBITS else 1
    return least if tile.form.dynamic_features else max(rows, least)


def _block(
    tile: Tile, rows: Ints, angles: Floats, shots: int, generator: np.random.Generator
) -> Samples:
    counts = _counts(tile, tile.radians(angles), shots, generator)
    return Samples.of_counts(tile.form, rows, counts)._replace(qubits=tile.read_qubits)


def _counts(tile: Tile, radians: Floats, shots: int, generator: np.random.Generator) -> Ints:
    if not (program := _program(tile)):
        noise = channels.noise_model(tile.form, tile.calibrations, tile.readouts)
        return aer_counts(
            _measured_circuit(tile.form), radians, shots, generator, noise_model=noise
        )
    chunks = row_blocks(len(radians), max(_CACHED_COEFFICIENTS // program.peak, 1))
    probabilities = np.concatenate([program.probabilities(radians[rows]) for rows in chunks])
    return sample(probabilities, shots, generator, lossless=True)
