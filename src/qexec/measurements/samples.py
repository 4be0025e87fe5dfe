"""The bits of shots, and their tallies, with or without correcting for readout error."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qexec.circuits.template import Template
from qexec.measurements.tally import Tally, per_wire
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.limits import check_readout

CALIBRATION_SHOTS = 8192
"""Of each of two circuits: every qubit in 0, and every qubit in 1."""


class Samples(NamedTuple):
    """The shots of some rows of one shape, as strings of its measured wires."""

    template: Template
    rows: Ints
    """The positions of those rows in the request."""
    owners: Ints
    """(strings,): which of them each string was seen in."""
    bits: NDArray[np.bool_]
    """(strings, wires of `template.measured`)."""
    counts: Ints
    """(strings,): how often."""
    qubits: Sequence[int] = ()
    """The physical qubit behind each wire, where that matters."""
    flips: Floats | None = None
    """(wires, 2): how often each is misread in 0 and in 1, if that is to be corrected."""

    @classmethod
    def of_counts(cls, template: Template, rows: Ints, counts: Ints) -> Self:
        """Make samples from counts.

        Args:
            template: Their shape.
            rows: Their positions in the request.
            counts: (rows, outcomes of the measured wires), the first wire most significant.
        """
        owners, outcomes = np.nonzero(counts)
        bits = outcomes[:, None] >> np.arange(len(template.measured))[::-1] & 1
        return cls(template, rows, owners, bits.astype(bool), counts[owners, outcomes])

    @classmethod
    def of_tally(cls, template: Template, rows: Ints, tally: Tally) -> Self:
        """Make samples from surviving counts. All that is known of a lost shot is that it failed.

        Args:
            template: Their shape.
            rows: Their positions in the request.
            tally: Of those rows, on shots.
        """
        owners, outcomes = np.nonzero(tally.counts)
        lost = np.asarray(tally.shots - tally.kept)
        losing, size = np.flatnonzero(lost), len(template.readout)
        bits = np.zeros((len(owners) + len(losing), len(template.measured)), bool)
        bits[: len(owners), :size] = outcomes[:, None] >> np.arange(size)[::-1] & 1
        bits[:, size:] = [value for _, value in template.postselect]
        bits[len(owners) :, size:] ^= True
        counts = np.concatenate([tally.counts[owners, outcomes], lost[losing]]).astype(np.int64)
        return cls(template, rows, np.concatenate([owners, losing]), bits, counts)

    @classmethod
    def of_shots(cls, template: Template, rows: Ints, bits: NDArray[np.bool_]) -> Self:
        """Make samples from single shots.

        Args:
            template: Their shape.
            rows: Their positions in the request.
            bits: (rows, shots, measured wires).
        """
        owners = np.repeat(np.arange(len(rows)), bits.shape[1])
        strings = np.asarray(bits, bool).reshape(len(owners), bits.shape[2])
        return cls(template, rows, owners, strings, np.broadcast_to(1, len(owners)))

    @property
    def outcomes(self) -> Ints:
        """Each string's readout, as a number."""
        check_readout(size := len(self.template.readout))
        return self.bits[:, :size] @ (1 << np.arange(size)[::-1])

    @property
    def kept(self) -> Array:
        """Which strings pass post-selection."""
        required = [value for _, value in self.template.postselect]
        return (self.bits[:, len(self.template.readout) :] == required).all(1)

    def tally(self) -> Tally:
        """Count each row's outcomes."""
        form, flips, n_rows = self.template, self.flips, len(self.rows)
        size, cells = len(form.readout), self.outcomes + self.owners * form.n_outcomes

        def total(weights: Any) -> Floats:
            sums = np.bincount(cells, self.counts * weights, n_rows * form.n_outcomes)
            return np.asarray(sums, float).reshape(n_rows, form.n_outcomes)

        if flips is None:
            return Tally(total(self.kept).astype(np.int64), self.shots)
        # Every shot counts towards the accepted value of the post-selected wires, with some weight.
        inverses, weights = _inverses(flips), np.ones(len(cells))
        for wire, (_, value) in enumerate(form.postselect, size):
            weights *= inverses[wire, value, self.bits[:, wire].astype(np.intp)]
        spreading = np.broadcast_to(inverses[:size], (n_rows, size, 2, 2))
        counts = per_wire(spreading, total(weights))
        calibration = np.sum(flips.max(1, initial=0) / (1 - flips.sum(1)) ** 2) / CALIBRATION_SHOTS
        return Tally(counts, self.shots, total(weights**2), spreading, np.full(n_rows, calibration))

    @property
    def shots(self) -> Ints:
        """Of each row, surviving or not."""
        return np.bincount(self.owners, self.counts, len(self.rows)).astype(np.int64)


def _inverses(flips: Floats) -> Floats:
    """[wire, true value, value read]."""
    zero, one = flips.T
    confusion = np.array([[1 - zero, one], [zero, 1 - one]]).transpose(2, 0, 1)
    return np.asarray(np.linalg.inv(confusion))
