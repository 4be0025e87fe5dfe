"""Runs a step table on many rows at once, with an adjoint gradient.

A state is its real and its imaginary part, each (amplitudes, rows). With the rows last, every
operation is a loop over neighbouring numbers, which XLA vectorises.
"""

import math
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

State: TypeAlias = tuple[jax.Array, jax.Array]
_Factors: TypeAlias = tuple[jax.Array, jax.Array, jax.Array, jax.Array]


@jax.custom_vjp
def evolve(start: jax.Array, masks: jax.Array, angles: jax.Array) -> State:
    """`start` is real, (amplitudes,); `masks` is (steps, 3); `angles` is (steps, 2, rows)."""
    return _forward(start, masks, angles)[0]


def _forward(
    start: jax.Array, masks: jax.Array, angles: jax.Array
) -> tuple[State, tuple[State, jax.Array, _Factors]]:
    factors = (*cos_sin(angles[:, 0] / 2), *cos_sin(angles[:, 1] / 2))
    real = jnp.broadcast_to(start[:, None], (len(start), angles.shape[-1]))
    state, _ = lax.scan(
        lambda state, step: (_step(state, *step), None),
        (real, jnp.zeros_like(real)),
        (tuple(masks.T), factors),
    )
    return state, (state, masks, factors)


def _backward(
    saved: tuple[State, jax.Array, _Factors], cotangent: State
) -> tuple[None, None, jax.Array]:
    """Undo the steps one by one, so that memory does not grow with the depth.

    A pass undoes one rotation and the phase *before* it. That keeps the order of `_step`: XLA
    only vectorises a gather that reads straight from the loop's state.
    """
    final, masks, (cos_y, sin_y, cos_z, sin_z) = saved
    flips, signs, phases = masks.T

    def undo(carry: tuple[State, State], step: jax.Array) -> tuple[tuple[State, State], State]:
        (real, imag), (real_bar, imag_bar) = carry
        partner_real, partner_imag = _partners(carry[0], flips[step])
        about_y = _signs(real, signs[step]) * (real_bar * partner_real + imag_bar * partner_imag)
        about_z = _signs(real, phases[step]) * (real_bar * imag - imag_bar * real)
        before = jnp.maximum(step - 1, 0)
        inverse = cos_y[step], -sin_y[step], cos_z[before], -sin_z[before]
        state, bar = (_step(s, (flips[step], signs[step], phases[before]), inverse) for s in carry)
        return (state, bar), (about_y.sum(0), about_z.sum(0))

    steps = jnp.arange(len(masks), dtype=jnp.uint32)
    _, gradients = lax.scan(undo, (final, cotangent), steps, reverse=True)
    return None, None, jnp.stack(gradients, axis=1) * (math.pi / 2)


evolve.defvjp(_forward, _backward)


def _step(state: State, masks: tuple[jax.Array, ...], factors: _Factors) -> State:
    flips, signs, phases = masks
    cos_y, sin_y, cos_z, sin_z = factors
    sin_y, sin_z = _signs(state[0], signs) * sin_y, _signs(state[0], phases) * sin_z
    partner_real, partner_imag = _partners(state, flips)
    real = cos_y * state[0] + sin_y * partner_real
    imag = cos_y * state[1] + sin_y * partner_imag
    return cos_z * real + sin_z * imag, cos_z * imag - sin_z * real


def _partners(state: State, flips: jax.Array) -> State:
    index = lax.iota(jnp.int32, len(state[0])) ^ flips
    return take_rows(state[0], index), take_rows(state[1], index)


def take_rows(array: jax.Array, index: jax.Array) -> jax.Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def parity(index: jax.Array, mask: jax.Array) -> jax.Array:
    return lax.population_count(index & mask) & 1


def _signs(like: jax.Array, mask: jax.Array) -> jax.Array:
    return (1 - 2 * parity(lax.iota(jnp.int32, len(like)), mask)).astype(like.dtype)[:, None]


def cos_sin(half_turns: jax.Array) -> State:
    """A series to full precision. It vectorises, and gives exact zeros, unlike `jnp.sin`."""
    whole = jnp.floor(half_turns + 0.5)
    rest = half_turns - whole
    sign = 1 - 2 * whole + 4 * jnp.floor(whole / 2)
    return sign * _sin_series(0.5 - jnp.abs(rest)), sign * _sin_series(rest)


def _sin_series(half_turns: jax.Array) -> jax.Array:
    square, total = half_turns * half_turns, 0.0 * half_turns
    for term in reversed(range(7 if half_turns.dtype == jnp.float32 else 11)):
        power = 2 * term + 1
        total = total * square + (-1) ** term * math.pi**power / math.factorial(power)
    return total * half_turns
