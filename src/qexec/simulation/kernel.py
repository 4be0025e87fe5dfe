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
_Factors: TypeAlias = list[State]
"""The cosine and the sine of the rotation, and of each phase."""


@jax.custom_vjp
def evolve(start: jax.Array, masks: jax.Array, angles: jax.Array) -> State:
    """`start` is real, (amplitudes,). `masks` is a table's, and `angles` (places, steps, rows)."""
    return _forward(start, masks, angles)[0]


def _forward(
    start: jax.Array, masks: jax.Array, angles: jax.Array
) -> tuple[State, tuple[State, jax.Array, _Factors]]:
    factors = list(zip(*cos_sin(angles / 2), strict=True))
    real = jnp.broadcast_to(start[:, None], (len(start), angles.shape[-1]))
    state, _ = lax.scan(
        lambda state, step: (_step(state, *step), None),
        (real, jnp.zeros_like(real)),
        (list(masks.T), factors),
    )
    return state, (state, masks, factors)


def _backward(
    saved: tuple[State, jax.Array, _Factors], cotangent: State
) -> tuple[None, None, jax.Array]:
    """Undo the steps one by one, so that memory does not grow with the depth.

    A pass undoes one rotation and the phases *before* it. That keeps the order of `_step`: XLA
    only vectorises a gather that reads straight from the loop's state.
    """
    final, masks, factors = saved
    columns = list(masks.T)

    def undo(carry: tuple[State, State], step: jax.Array) -> tuple[tuple[State, State], State]:
        (real, imag), (real_bar, imag_bar) = carry
        partner_real, partner_imag = _partners(carry[0], columns[0][step])
        about_y = _signed_sums(real_bar * partner_real + imag_bar * partner_imag, masks[step, 1:2])
        about_z = _signed_sums(real_bar * imag - imag_bar * real, masks[step, 2:])
        steps = [step, step] + [jnp.maximum(step, 1) - 1] * (len(factors) - 1)
        own = [column[at] for column, at in zip(columns, steps, strict=True)]
        inverse = [(cos[at], -sin[at]) for (cos, sin), at in zip(factors, steps[1:], strict=True)]
        return (_step(carry[0], own, inverse), _step(carry[1], own, inverse)), (about_y, about_z)

    steps = jnp.arange(len(masks), dtype=jnp.uint32)
    _, gradients = lax.scan(undo, (final, cotangent), steps, reverse=True)
    return None, None, jnp.concatenate(gradients, axis=1).swapaxes(0, 1) * (math.pi / 2)


evolve.defvjp(_forward, _backward)


def _step(state: State, masks: list[jax.Array], factors: _Factors) -> State:
    (cos, sin), *phases = (
        (cos, signs(len(state[0]), mask).astype(sin.dtype)[:, None] * sin)
        for mask, (cos, sin) in zip(masks[1:], factors, strict=True)
    )
    partner_real, partner_imag = _partners(state, masks[0])
    real, imag = cos * state[0] + sin * partner_real, cos * state[1] + sin * partner_imag
    for cos, sin in phases:
        real, imag = cos * real + sin * imag, cos * imag - sin * real
    return real, imag


def _partners(state: State, flips: jax.Array) -> State:
    index = lax.iota(jnp.int32, len(state[0])) ^ flips
    return take_rows(state[0], index), take_rows(state[1], index)


def take_rows(array: jax.Array, index: jax.Array) -> jax.Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def parity(index: jax.Array, mask: jax.Array) -> jax.Array:
    return lax.population_count(index & mask) & 1


def signs(size: int, masks: jax.Array) -> jax.Array:
    """For each mask, the eigenvalue of its Z string at every index."""
    return 1 - 2 * parity(lax.iota(jnp.int32, size), masks[..., None])


def _signed_sums(terms: jax.Array, masks: jax.Array) -> jax.Array:
    """For each mask, the sum down the columns under its signs.

    XLA is fastest when the first mask's signs go in as the terms are made, and a matrix product
    does the rest.
    """
    first, rest = (signs(len(terms), m).astype(terms.dtype) for m in (masks[0], masks ^ masks[0]))
    return jnp.matmul(rest, first[:, None] * terms, precision="highest")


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
