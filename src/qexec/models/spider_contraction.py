"""The spider model's arithmetic. It is in JAX, so it is imported only when that model runs."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from qexec.simulation.compiled import Compiled
from qexec.support.arrays import Array, Floats, Ints, is_traced
from qexec.support.forks import check_jax_usable
from qexec.text.network import N_CONSTANTS, Step

_SATURATED = 19.0


def contracted(
    weights: Array, untrained: float, owners: Ints, entries: Array, offsets: Array, steps: Array
) -> Array:
    """(rows, side). `entries` index the weights, each owner's mean of them, 0 and `untrained`.

    `offsets` are added to what they pick.
    """
    check_jax_usable()
    contract = Compiled(_contract, untrained, key=untrained)
    return contract(weights, owners, np.bincount(owners), entries, offsets, steps)


def sigmoid(vectors: Array) -> Array:
    if is_traced(vectors):
        return jax.nn.sigmoid(vectors)
    return _ordered_sigmoid(np.asarray(vectors, float))


def _ordered_sigmoid(vectors: Floats) -> Floats:
    """Within 1e-8 of the sigmoid, but never rounded to 1, which would tie the classes."""
    excess = np.maximum(vectors - _SATURATED, 0)
    squashed: Floats = expit(np.minimum(vectors, _SATURATED) + np.log1p(np.log1p(excess)))
    return squashed


def _contract(
    untrained: float,
    weights: Array,
    owners: Array,
    counts: Array,
    entries: Array,
    offsets: Array,
    steps: Array,
) -> Array:
    means = jax.ops.segment_sum(weights, owners, len(counts)) / counts
    table = jnp.concatenate([weights, means, jnp.array([0, untrained], weights.dtype)])
    return jax.vmap(_run)(table[entries] + offsets, steps)


def _run(matrices: Array, steps: Array) -> Array:
    side, dtype = matrices.shape[-1], matrices.dtype
    constants = jnp.stack([jnp.ones((side, side), dtype), jnp.eye(side, dtype=dtype)])
    results = jnp.zeros((len(steps), side, side), dtype)

    def apply(at: Array, registers: Array) -> Array:
        step = Step(*steps[at])
        left, right = registers[step.left], registers[step.right]
        left = jnp.where(step.left_transposed, left.T, left)
        right = jnp.where(step.right_transposed, right.T, right)
        result = jnp.where(step.entrywise, left * right, jnp.dot(left, right, precision="highest"))
        return registers.at[N_CONSTANTS + at].set(result)

    registers = jnp.concatenate([constants, results, matrices[::-1]])
    return jnp.diag(
        jax.lax.fori_loop(0, len(steps), apply, registers)[N_CONSTANTS + len(steps) - 1]
    )
