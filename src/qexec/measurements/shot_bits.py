"""Single shots, from whichever form a backend answers in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qexec.circuits.template import Template
from qexec.measurements.kinds import Reading
from qexec.measurements.samples import Samples
from qexec.measurements.tally import Tally, sample
from qexec.support.randomness import Key


class ShotBits(NamedTuple):
    """The measurement that keeps every shot, of a template that post-selects nothing."""

    template: Template
    shots: int
    key: Key

    def read(self, reading: Reading) -> NDArray[np.bool_]:
        """(rows, shots, wires). Counts come sorted, so each row is shuffled.

        A device may run more shots than were asked for, or fewer. Rows are cut to the fewest.
        """
        generator = Key(self.key.seed, "order of shots", self.key.step).generator()
        if isinstance(reading, Tally):
            rows = np.arange(len(reading.counts))
            if reading.shots is None:
                counts = sample(reading.joint, self.shots, generator, lossless=True)
                reading = Tally(counts, counts.sum(1))
            reading = [Samples.of_tally(self.template, rows, reading)]
        shots = min(self.shots, *(part.shots.min() for part in reading if len(part.rows)))
        size = sum(len(part.rows) for part in reading), shots, len(self.template.measured)
        bits = np.empty(size, bool)
        for part in reading:
            strings = generator.permutation(np.repeat(np.arange(len(part.owners)), part.counts))
            by_row = strings[np.argsort(part.owners[strings], kind="stable")]
            starts = np.cumsum(part.shots) - part.shots
            bits[part.rows] = part.bits[by_row[starts[:, None] + np.arange(shots)]]
        return bits
