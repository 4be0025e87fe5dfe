"""Spall's SPSA: one direction through the weights for each step, and decaying gains."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import optax

from qexec.support.arrays import Array, Ints
from qexec.support.randomness import Key
from qexec.training.differentiation import Estimate, Prober
from qexec.training.plan import Plan

_STEP_DECAY, _PROBE_DECAY = 0.602, 0.101
_STABILITY = 20
_CALIBRATION_STEPS = 20


class ClassicSpsa(Prober):
    def circuits_per_row(self, plan: Plan) -> Ints:
        return np.full(len(self.forms), 2)

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        batch, centre = self.problem.train.take(rows), np.asarray(weights)
        signs = Key(self.problem.seed, "directions", step).generator().choice([-1, 1], len(centre))
        size = plan.perturbation / (step + 1) ** _PROBE_DECAY
        probes = [self.angles(centre + side * size * signs, batch) for side in (1, -1)]
        tally = self.run(np.tile(batch.encoded.rows.shapes, 2), np.concatenate(probes), plan, step)
        labels = np.tile(batch.labels, 2)
        above, below = np.reshape(self.problem.cost.of_rows(tally, labels), (2, -1)).mean(1)
        return self.estimate((above - below) / (2 * size) * signs, tally, labels)


def calibrated_gains(first_step: float) -> Any:
    """Spall's decay, scaled so that an early step moves each weight by about `first_step`.

    The first steps' own gradients set the scale, so calibrating costs no shots.
    """

    def update(gradient: Array, state: Any, weights: Array = None) -> tuple[Array, Any]:
        step, squares = state
        squares += jnp.where(step < _CALIBRATION_STEPS, jnp.mean(gradient**2), 0)
        typical = jnp.sqrt(squares / jnp.minimum(step + 1, _CALIBRATION_STEPS)) + 1e-12
        decay = ((1 + _STABILITY) / (step + 1 + _STABILITY)) ** _STEP_DECAY
        return -first_step * decay * gradient / typical, (step + 1, squares)

    return optax.GradientTransformation(lambda w: (np.int32(0), np.zeros((), w.dtype)), update)
