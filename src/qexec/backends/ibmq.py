"""A real IBM device: one job per request, with every shape in it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qexec.backends.chip_backend import ChipBackend
from qexec.budget.caps import Caps
from qexec.circuits.template import Template
from qexec.hardware.calibration_store import CalibrationStore
from qexec.hardware.chip import Chip, chip_of
from qexec.hardware.compiler import compile_for
from qexec.hardware.tiling import calibration_pubs, tiled_circuit
from qexec.measurements.kinds import Reading
from qexec.measurements.request import Batch, Request
from qexec.measurements.samples import CALIBRATION_SHOTS, Samples
from qexec.providers.ibm.ibm_device import IbmDevice
from qexec.providers.ibm.job_limits import JobStyle
from qexec.providers.identity import Subject
from qexec.providers.provider_account import ProviderAccount
from qexec.providers.runner import JobRunner, Prepared
from qexec.support.arrays import Floats
from qexec.support.randomness import Key


class IbmBackend(ChipBackend):
    """The runner owns the journal and the budget. This lays requests out, and reads them back."""

    paid = True

    def __init__(
        self, live: Any, tiles: int | None, style: JobStyle, caps: Caps, journal: Path | None
    ) -> None:
        super().__init__("ibmq", chip_of(live), tiles, style)
        self._device = IbmDevice(live, style)
        self.account = ProviderAccount(self._device, caps, journal)
        self._runner = JobRunner(self.account)
        self._calibrations = CalibrationStore(journal, self.chip)

    def check(self, templates: Sequence[Template]) -> None:
        super().check(templates)
        for template in templates:
            self._device.check(tiled_circuit(compile_for(self.chip, template), 1, 1).circuit)

    def run(self, request: Request) -> Reading:
        batch, shots, key, _ = request
        results, note = self._runner.sample(
            Subject(batch), shots, key, partial(self._prepare, batch)
        )
        # Journals of version 1 do not name the qubits.
        read = (note if "read" in note else self._prepare(batch, note).note)["read"]
        parts = []
        for (template, rows, _), bits, tiles in zip(
            batch.by_template(), results, read, strict=True
        ):
            for at, qubits in enumerate(tiles):
                own = rows[at :: len(tiles)]
                samples = Samples.of_shots(
                    template, own, bits[: len(own), :, _bits_of(template, at)]
                )
                parts.append(samples._replace(qubits=qubits))
        return parts

    def calibrate(self, first: Batch, key: Key) -> Callable[[int], Floats]:
        """An interrupted call's calibration waits for its repeat, and goes to no other call."""

        def prepare(note: Any) -> Prepared:
            chip, note = self._chip_of(note)
            return Prepared(calibration_pubs(chip), note)

        subject = Subject(first, calibration=True)
        (zeros, ones), note = self._runner.sample(subject, CALIBRATION_SHOTS, key, prepare)
        # For a qubit that was out of order when this run calibrated, IBM's figure must do.
        readouts = (entry for entry in self.chip.calibrations if entry.name == "Measure")
        flips = {entry.qubits[0]: np.array(entry.misreads) for entry in readouts}
        measured = np.column_stack([zeros[0].mean(0), 1 - ones[0].mean(0)])
        flips |= zip(self._chip_of(note)[0].qubits, measured, strict=True)
        return lambda qubit: flips.get(qubit, np.zeros(2))

    def _prepare(self, batch: Batch, note: Any) -> Prepared:
        """The note names the calibration, the most tiles, and the qubits that each tile reads."""
        chip, note = self._chip_of(note)
        placed = list(self._place(chip, batch, note["tiles"]))
        read = [[tile.read_qubits for tile in shape.tiling.tiles] for shape in placed]
        return Prepared([shape.tiling.pub(shape.angles) for shape in placed], note | {"read": read})

    def _chip_of(self, note: Any) -> tuple[Chip, dict[str, Any]]:
        note = note or {"calibration": self._calibrations.store_live(), "tiles": self._most_tiles}
        return self._calibrations.recall(note["calibration"]), note


def _bits_of(template: Template, tile: int) -> list[int]:
    """Where a job holds each measured wire: mid-circuit bits first, and then tile after tile.

    Stored jobs are read by this rule alone, whatever has become of the compiler since.
    """
    first = template.n_bits + tile * len(template.measured)
    return [
        bit if wire < template.n_qubits else wire - template.n_qubits
        for bit, wire in enumerate(template.measured, first)
    ]
