"""A long run of Rz and ZZPhase gates on a wide state, applied in one pass.

A state is (rows, high index, low index and real or imaginary part). Each gate's sign splits into a
factor for the high index and one for the low, so all their phases add up in one matrix product.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from qexec.simulation.kernel import cos_sin, signs
from qexec.support.arrays import Array


class Phases(NamedTuple):
    masks: Array
    """(gates,): the index bits whose parity signs each gate; all 0 where there is no run."""
    angles: Array
    """(gates, rows)"""


def apply_phases(phases: Phases, state: Array) -> Array:
    return _turned(state, *_factors(phases, state))


def undo_phases(phases: Phases, state: Array, bar: Array) -> tuple[Array, Array, Array]:
    """The state and its cotangent before the run, and the gradient of its angles."""
    (real, imag), (real_bar, imag_bar) = _parts(state), _parts(bar)
    high, low = _signs(phases, state)
    by_low = jnp.einsum("gh,rhl->rgl", high, real_bar * imag - imag_bar * real, precision="highest")
    cos, sin = _factors(phases, state)
    gradient = (by_low * low).sum(-1).T * (math.pi / 2)
    return _turned(state, cos, -sin), _turned(bar, cos, -sin), gradient


def _signs(phases: Phases, state: Array) -> tuple[jax.Array, jax.Array]:
    n_high, n_low = state.shape[1], state.shape[2] // 2
    high, low = signs(n_high, phases.masks // n_low), signs(n_low, phases.masks)
    return high.astype(state.dtype), low.astype(state.dtype)


def _factors(phases: Phases, state: Array) -> tuple[jax.Array, jax.Array]:
    high, low = _signs(phases, state)
    weighted = phases.angles.T[:, :, None] * low / 2
    return cos_sin(jnp.einsum("gh,rgl->rhl", high, weighted, precision="highest"))


def _parts(state: Array) -> tuple[Array, Array]:
    return state[..., ::2], state[..., 1::2]


def _turned(state: Array, cos: Array, sin: Array) -> jax.Array:
    real, imag = _parts(state)
    return jnp.stack([cos * real + sin * imag, cos * imag - sin * real], -1).reshape(state.shape)
