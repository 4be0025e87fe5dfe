"""Update rules: from a gradient to a change of the weights.

Checkpoints hold their states, so each keeps the order and the shapes of its arrays for good.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qexec.support.arrays import Array, Floats

_EPSILON = 1e-8


class Rule(NamedTuple):
    init: Callable[[Floats], list[Array]]
    """From the weights to the first state."""
    update: Callable[..., tuple[Floats, list[Array]]]
    """From the gradient, the state, the weights and any curvature, to a change and a new state."""


def descent(rate: float) -> Rule:
    return Rule(lambda weights: [], lambda gradient, state, weights: (-rate * gradient, state))


def adam(
    full_rate: float,
    decay_steps: int,
    momentum: float,
    squares_memory: float = 0.99,
    warm_up: int = 0,
) -> Rule:
    """Its rate is blind to the number of steps, so that an extended run equals a longer one.

    With steps to `warm_up`, the rate rises over them and the momentum is Nesterov's. Both keep it
    from overshooting.
    """

    def init(weights: Floats) -> list[Array]:
        return [np.int32(0), np.zeros_like(weights), np.zeros_like(weights), np.int32(0)]

    def update(gradient: Floats, state: list[Array], weights: Floats) -> tuple[Floats, list[Array]]:
        done, mean, squares, _ = state
        count, rate = int(done) + 1, full_rate * (1 + int(done) / decay_steps) ** -0.5
        mean = momentum * mean + (1 - momentum) * gradient
        squares = squares_memory * squares + (1 - squares_memory) * gradient**2
        typical = np.sqrt(squares / (1 - squares_memory**count)) + _EPSILON
        if warm_up:
            ahead = momentum * mean + (1 - momentum) * gradient
            changes = -rate * min(count / warm_up, 1) * ahead / typical
        else:
            changes = -rate / (1 - momentum**count) * mean / typical
        return changes, [np.int32(count), mean, squares, np.int32(count)]

    return Rule(init, update)
