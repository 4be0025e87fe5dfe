"""A real IBM device: one job per request, with every shape in it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qexec.arrays import Floats, Ints
from qexec.backends.chips.backend import ChipBackend, Placed
from qexec.backends.chips.chip import Chip, chip_of
from qexec.backends.chips.compiler import compile_for
from qexec.backends.chips.isa import calibration_pubs, sheet_for
from qexec.backends.chips.pins import Pins
from qexec.backends.chips.readout import CALIBRATION_SHOTS, Observed, to_tally
from qexec.backends.ibm.device import IbmDevice
from qexec.backends.jobs import content
from qexec.backends.jobs.backend import Journalled
from qexec.backends.jobs.device import Bits
from qexec.backends.jobs.runner import JobRunner
from qexec.backends.tally import Batch, Tally, gather
from qexec.circuits.template import Template
from qexec.options import BackendOptions
from qexec.randomness import Key

# A resumed run begins with another request than it first did, and keeps its calibration.
_OF_TRAINING = ("step", "validation", "evaluation")


class Hardware(Journalled, ChipBackend):
    """The runner owns the journal and the budget. This lays requests out, and reads them back."""

    name = "ibmq"
    paid = True

    def __init__(self, options: BackendOptions, ibm_backend: Any) -> None:
        super().__init__(options, chip_of(ibm_backend))
        self._device = IbmDevice(ibm_backend, options)
        self._runner = JobRunner(self._device, options)
        self._pins = Pins(options.journal, self.chip)
        self._calibration: dict[int, Floats] = {}
        self._calibration_content = content.Content.of("readout calibration", [np.zeros(0)])

    def check(self, templates: Sequence[Template]) -> None:
        super().check(templates)
        for template in templates:
            self._device.check(sheet_for(compile_for(self.chip, template), 1, 1).circuit)

    def _run(self, batch: Batch, shots: int, key: Key) -> Tally:
        self._affordable_setup(batch, shots)
        return self._execute(batch, shots, key)

    def _execute(self, batch: Batch, shots: int, key: Key) -> Tally:
        what = content.of_batch(batch)
        if not (self._calibration or key.purpose in _OF_TRAINING):
            # An interrupted call's calibration waits for its repeat, and goes to no other call.
            self._calibration_content = what.within("readout calibration")
        chip, note = self._as_first_sent(what, shots, key)
        placed = list(self._place(chip, batch, note["tiles"]))
        flips = [[self._flips(t.form, t.qubits, key) for t in p.sheet.tiles] for p in placed]
        pubs = [shape.sheet.pub(shape.angles) for shape in placed]
        results = self._runner.sample(pubs, shots, key, what, note)
        parts = [part for each in zip(placed, results, flips, strict=True) for part in _read(*each)]
        return gather([rows for rows, _ in parts], [tally for _, tally in parts])

    def _as_first_sent(
        self, what: content.Content, shots: int, key: Key
    ) -> tuple[Chip, dict[str, Any]]:
        """The calibration to lay a request out by, and the note that finds it again."""
        note = self._runner.recall(what, shots, key)
        note = note or {"calibration": self._pins.pin_live(), "tiles": self._most_tiles}
        return self._pins.recall(note["calibration"]), note

    def _measure_flips(self, qubit: int, key: Key) -> Floats:
        self._calibration = self._calibration or self._calibrate(key)
        if qubit in self._calibration:
            return self._calibration[qubit]
        # It was out of order when this run calibrated, so IBM's figure is the best there is.
        reported = self.chip.instructions.get(("Measure", (qubit,)))
        return np.full(2, reported.error if reported else 0.0)

    def _calibrate(self, key: Key) -> dict[int, Floats]:
        what = self._calibration_content
        chip, note = self._as_first_sent(what, CALIBRATION_SHOTS, key)
        zeros, ones = self._runner.sample(
            calibration_pubs(chip), CALIBRATION_SHOTS, key, what, note
        )
        flips = np.column_stack([zeros[0].mean(0), 1 - ones[0].mean(0)])
        return dict(zip(chip.qubits, flips, strict=True))


def _read(shape: Placed, bits: Bits, flips: list[Floats | None]) -> Iterator[tuple[Ints, Tally]]:
    """Each tile's rows, and their tally."""
    tiles = shape.sheet.tiles
    for at, tile in enumerate(tiles):
        rows = shape.rows[at :: len(tiles)]
        observed = Observed.of_shots(bits[: len(rows), :, shape.sheet.bits[at]])
        yield rows, to_tally(tile.form, observed, len(rows), flips[at])
