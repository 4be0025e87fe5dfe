"""From measured bits to a tally, with or without correcting for readout error."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from qexec.circuits.template import Template
from qexec.measurements.tally import Tally, per_wire
from qexec.support.arrays import Floats, Ints

CALIBRATION_SHOTS = 8192
"""Of each of two circuits: every qubit in 0, and every qubit in 1."""


class Observed(NamedTuple):
    """Strings of a template's measured wires: in which row each was seen, and how often."""

    rows: Ints
    bits: NDArray[np.bool_]
    counts: Ints

    @classmethod
    def of_counts(cls, counts: Ints) -> Self:
        """From (rows, outcomes of the measured wires)."""
        rows, outcomes = np.nonzero(counts)
        places = np.arange(counts.shape[1].bit_length() - 1)[::-1]
        return cls(rows, (outcomes[:, None] >> places & 1).astype(bool), counts[rows, outcomes])

    @classmethod
    def of_shots(cls, bits: NDArray[np.bool_]) -> Self:
        """From (rows, shots, measured wires)."""
        rows, shots, wires = bits.shape
        once = np.broadcast_to(1, rows * shots)
        return cls(np.repeat(np.arange(rows), shots), bits.reshape(rows * shots, wires), once)


def to_tally(form: Template, observed: Observed, n_rows: int, flips: Floats | None) -> Tally:
    """`flips[wire, value]` is the measured chance of misreading that value, if mitigating."""
    size = len(form.readout)
    outcomes = observed.bits[:, :size] @ (1 << np.arange(size)[::-1])
    cells = observed.rows * form.n_outcomes + outcomes

    def total(weights: Any) -> Floats:
        sums = np.bincount(cells, observed.counts * weights, n_rows * form.n_outcomes)
        return np.asarray(sums, float).reshape(n_rows, form.n_outcomes)

    shots = np.bincount(observed.rows, observed.counts, n_rows).astype(np.int64)
    required = [value for _, value in form.postselect]
    if flips is None:
        return Tally(total((observed.bits[:, size:] == required).all(1)).astype(np.int64), shots)
    # Every shot counts towards the accepted value of the post-selected wires, with some weight.
    inverses, weights = _inverses(flips), np.ones(len(cells))
    for wire, value in enumerate(required, size):
        weights *= inverses[wire, value, observed.bits[:, wire].astype(np.intp)]
    spreading = np.broadcast_to(inverses[:size], (n_rows, size, 2, 2))
    counts = per_wire(spreading, total(weights))
    calibration = np.sum(flips.max(1, initial=0) / (1 - flips.sum(1)) ** 2) / CALIBRATION_SHOTS
    return Tally(counts, shots, total(weights**2), spreading, np.full(n_rows, calibration))


def _inverses(flips: Floats) -> Floats:
    """[wire, true value, value read]."""
    zero, one = flips.T
    confusion = np.array([[1 - zero, one], [zero, 1 - one]]).transpose(2, 0, 1)
    return np.asarray(np.linalg.inv(confusion))
