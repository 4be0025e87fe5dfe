"""The exact gradient, through the simulator."""

from collections.abc import Callable

import jax

from qexec.gradients.pullback import Cotangent, Slopes
from qexec.measurements.tally import Tally
from qexec.support.arrays import Array


def pull_back(measure: Callable[[Array], Tally], point: Array, cotangent: Cotangent) -> Slopes:
    """`point` is the angles or, so that JAX compiles all as one, whatever they are made from."""
    joint, backwards = jax.vjp(lambda point: measure(point).joint, point)
    return Slopes(backwards(cotangent(Tally(joint)))[0], Tally(joint))
