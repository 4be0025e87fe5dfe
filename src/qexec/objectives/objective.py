"""What training minimises."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qexec.measurements.tally import Tally
from qexec.support.arrays import Array, Floats


class Objective(NamedTuple):
    """A cost for each row, from what was measured of it and the row's target."""

    costs: Callable[[Tally, Array], Array]
    """Serves shots, and exact probabilities under JAX."""
    slopes: Callable[[Floats, Array], Floats] | None
    """Of each row's exact cost in its (rows, outcomes) shares. `None` if it is not of shares."""
    least_kept: int = 1
    """A row with fewer surviving shots scores what guessing would."""
    linear: bool = False
    """In the shares, so that its slopes are the same at any."""
    centred: bool = False
    """Its slopes must be taken at the circuit itself, and not at the mean of distant probes."""
    constant: float = 0.0
    """What a linear cost adds to its slopes times the shares."""

    def weighted(self, factors: Array) -> "Objective":
        """For as many rows as there are factors, if any, by which their costs are multiplied."""
        if factors is None:
            return self
        costs, slopes = self.costs, self.slopes
        return self._replace(
            costs=lambda tally, targets: factors * costs(tally, targets),
            slopes=slopes and (lambda shares, targets: factors[:, None] * slopes(shares, targets)),
        )

    def starved(self, tally: Tally) -> Array:
        return tally.empty if tally.shots is None else tally.kept < self.least_kept - 0.5

    def in_shares(self, shares: Floats, targets: Array) -> Floats:
        """The slopes of the mean cost in the shares."""
        assert self.slopes is not None
        return self.slopes(np.asarray(shares, float), targets) / len(targets)

    def in_joint(self, tally: Tally, targets: Array) -> Floats:
        """Those in the joint probabilities; 0 for a row in which nothing survives."""
        return tally.in_joint(self.in_shares(tally.shares, targets))
