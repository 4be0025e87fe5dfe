"""A device's layout, gates and noise, simulated tile by tile on the active qubits alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from qexec.backends.aer_shots import AerCircuit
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
from qexec.support.randomness import Key

_MOST_COEFFICIENTS = 4**11
_CACHED_COEFFICIENTS = 1 << 16
_BLOCK_AMPLITUDES = 1 << 13
_LEAST_ROWS = 8
_FEW_QUBITS = 20


class Emulator(ChipBackend, Simulator):
    def check(self, templates: Sequence[Template]) -> None:
        super().check(templates)
        for tile in (compile_for(self.chip, template).best for template in templates):
            if len(tile.qubits) > _FEW_QUBITS and not _program(tile):
                _on_aer(tile.form).method(_noise(tile))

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
    if tile.form.dynamic_features or 1 << len(tile.form.measured) > _MOST_COEFFICIENTS:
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
    radians = tile.radians(angles)
    if program := _program(tile):
        chunks = row_blocks(len(radians), max(_CACHED_COEFFICIENTS // program.peak, 1))
        probabilities = np.concatenate([program.probabilities(radians[at]) for at in chunks])
        counts = sample(probabilities, shots, generator, lossless=True)
        samples = Samples.of_counts(tile.form, rows, counts)
    else:
        samples = _on_aer(tile.form).samples(rows, radians, shots, generator, _noise(tile))
    return samples._replace(qubits=tile.read_qubits)


@memoised
def _on_aer(form: Template) -> AerCircuit:
    return AerCircuit(to_measured_qiskit(form), form)


def _noise(tile: Tile) -> Any:
    return channels.noise_model(tile.form, tile.calibrations, tile.readouts)
