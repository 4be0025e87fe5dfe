"""What training minimises."""

from collections.abc import Callable
from typing import NamedTuple

from qexec.measurements.kinds import PROBABILITIES, Measurement
from qexec.measurements.tally import Tally
from qexec.support.arrays import Array


class Objective(NamedTuple):
    """A cost for each row, from what was measured of it and the row's target."""

    costs: Callable[[Tally, Array], Array]
    """Serves shots, and exact probabilities under JAX."""
    least_kept: int = 1
    """A row with fewer surviving shots scores what guessing would."""
    linear: bool = False
    """In the probabilities."""
    measurement: Measurement = PROBABILITIES

    def starved(self, tally: Tally) -> Array:
        return tally.empty if tally.shots is None else tally.kept < self.least_kept - 0.5

    def slopes(self, joint: Array, targets: Array) -> Array:
        """Of the mean cost in the joint probabilities; 0 for a row in which nothing survives."""
        import jax

        return jax.grad(lambda joint: self.costs(Tally(joint), targets).mean())(joint)
