"""A user's optax optimiser as an update rule."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qexec.simulation.compiled import Compiled
from qexec.support.arrays import Array, Floats
from qexec.support.forks import check_jax_usable
from qexec.training.updates import Rule


def optax_rule(optimizer: Any) -> Rule:
    """It works in float64, as the weights do. Its state is the leaves of optax's."""
    check_jax_usable()
    compiled = Compiled(_update, optimizer, key=optimizer)

    def init(weights: Floats) -> list[Array]:
        with jax.enable_x64(True):
            return list(jax.tree.leaves(Compiled(optimizer.init, key=())(weights)))

    def update(gradient: Floats, state: list[Array], weights: Floats) -> tuple[Floats, list[Array]]:
        with jax.enable_x64(True):
            changes, state = compiled(gradient, state, weights)
        return np.asarray(changes, float), state

    return Rule(init, update)


def _update(
    optimizer: Any, gradient: Array, leaves: list[Array], weights: Array
) -> tuple[Array, list[Array]]:
    expected, structure = jax.tree.flatten(jax.eval_shape(optimizer.init, weights))
    # A checkpoint may be in float32, which optax's conditionals refuse to mix with float64.
    leaves = [jnp.asarray(leaf, like.dtype) for leaf, like in zip(leaves, expected, strict=True)]
    changes, state = optimizer.update(gradient, jax.tree.unflatten(structure, leaves), weights)
    return changes, jax.tree.leaves(state)
