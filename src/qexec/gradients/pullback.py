"""What every gradient is: a pull-back from what was measured to the angles."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from qexec.measurements.tally import Tally
from qexec.support.arrays import Array, Ints

Cotangent: TypeAlias = Callable[[Tally], Array]
"""From a tally to the slopes of some function in its (rows, columns) joint probabilities."""


class Slopes(NamedTuple):
    values: Array
    """That function's gradient, in the shape of the angles."""
    tally: Tally
    """The one that the cotangent was given."""
    unperturbed: tuple[Ints, Tally] | None = None
    """Where `tally` pools probes: some rows, and the tallies of their very own angles."""
