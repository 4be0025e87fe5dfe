"""A real IBM device: one job per request, with every shape in it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from qexec.backends.chip_backend import ChipBackend
from qexec.circuits.template import Template
from qexec.hardware.calibration_store import CalibrationStore
from qexec.hardware.chip import Chip, chip_of
from qexec.hardware.compiler import compile_for
from qexec.hardware.tiling import calibration_pubs, tiled_circuit
from qexec.measurements.samples import CALIBRATION_SHOTS, Observed, to_tally
from qexec.measurements.tally import Batch, Tally, gather
from qexec.options.keywords import BackendOptions
from qexec.providers.ibm.ibm_device import IbmDevice
from qexec.providers.identity import Subject
from qexec.providers.obsolete import Journalled
from qexec.providers.runner import JobRunner, Prepared
from qexec.support.arrays import Floats
from qexec.support.randomness import Key


class Hardware(Journalled, ChipBackend):
    """The runner owns the journal and the budget. This lays requests out, and reads them back."""

    name = "ibmq"
    paid = True

    def __init__(self, options: BackendOptions, ibm_backend: Any) -> None:
        super().__init__(options, chip_of(ibm_backend))
        self._device = IbmDevice(ibm_backend, options)
        self._runner = JobRunner(self._device, options)
        self._calibrations = CalibrationStore(options.journal, self.chip)
        self._calibration: dict[int, Floats] = {}

    def check(self, templates: Sequence[Template]) -> None:
        super().check(templates)
        for template in templates:
            self._device.check(tiled_circuit(compile_for(self.chip, template), 1, 1).circuit)

    def _run(self, batch: Batch, shots: int, key: Key) -> Tally:
        self._affordable_setup(batch, shots)
        return self._execute(batch, shots, key)

    def _execute(self, batch: Batch, shots: int, key: Key) -> Tally:
        if self.options.mitigate_readout and not self._calibration:
            self._calibration = self._calibrate(batch, Key(key.seed, "calibration"))
        prepare = partial(self._prepare, batch)
        results, note = self._runner.sample(Subject(batch), shots, key, prepare)
        positions, tallies = [], []
        shapes = zip(batch.by_template(), results, strict=True)
        for shape, ((template, rows, _), bits) in enumerate(shapes):
            n_tiles = -(-len(rows) // len(bits))
            for tile in range(n_tiles):
                own, flips = rows[tile::n_tiles], None
                if self.options.mitigate_readout:
                    note = note if "read" in note else prepare(note).note
                    flips = self._flips_of(note["read"][shape][tile], key)
                observed = Observed.of_shots(bits[: len(own), :, _bits_of(template, tile)])
                positions.append(own)
                tallies.append(to_tally(template, observed, len(own), flips))
        return gather(positions, tallies)

    def _prepare(self, batch: Batch, note: Any) -> Prepared:
        """The note names the calibration, the most tiles, and the qubits that each tile reads."""
        chip, note = self._pinned(note)
        placed = list(self._place(chip, batch, note["tiles"]))
        if self.options.mitigate_readout:
            read = [
                [[tile.qubits[wire] for wire in tile.form.measured] for tile in shape.tiling.tiles]
                for shape in placed
            ]
            note = note | {"read": read}
        return Prepared([shape.tiling.pub(shape.angles) for shape in placed], note)

    def _pinned(self, note: Any) -> tuple[Chip, dict[str, Any]]:
        note = note or {"calibration": self._calibrations.store_live(), "tiles": self._most_tiles}
        return self._calibrations.recall(note["calibration"]), note

    def _measure_flips(self, qubit: int, key: Key) -> Floats:
        if qubit in self._calibration:
            return self._calibration[qubit]
        # It was out of order when this run calibrated, so IBM's figure is the best there is.
        reported = self.chip.instructions.get(("Measure", (qubit,)))
        return np.full(2, reported.error if reported else 0.0)

    def _calibrate(self, batch: Batch, key: Key) -> dict[int, Floats]:
        """An interrupted call's calibration waits for its repeat, and goes to no other call."""

        def prepare(note: Any) -> Prepared:
            chip, note = self._pinned(note)
            return Prepared(calibration_pubs(chip), note)

        subject = Subject(batch, calibration=True)
        (zeros, ones), note = self._runner.sample(subject, CALIBRATION_SHOTS, key, prepare)
        flips = np.column_stack([zeros[0].mean(0), 1 - ones[0].mean(0)])
        return dict(zip(self._pinned(note)[0].qubits, flips, strict=True))


def _bits_of(template: Template, tile: int) -> list[int]:
    """Where a job holds each measured wire: mid-circuit bits first, and then tile after tile.

    Stored jobs are read by this rule alone, whatever has become of the compiler since.
    """
    first = template.n_bits + tile * len(template.measured)
    return [
        bit if wire < template.n_qubits else wire - template.n_qubits
        for bit, wire in enumerate(template.measured, first)
    ]
