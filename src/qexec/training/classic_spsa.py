"""Spall's SPSA: one direction through the weights for each step, and decaying gains."""

import numpy as np

from qexec.gradients.pullback import Slopes
from qexec.measurements.request import Batch
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.randomness import Key
from qexec.training.differentiation import ByProbes, Estimate
from qexec.training.plan import Plan
from qexec.training.updates import Rule

_STEP_DECAY, _PROBE_DECAY = 0.602, 0.101
_STABILITY = 20
_CALIBRATION_STEPS = 20


class ClassicSpsa(ByProbes):
    """It probes the weights and so pulls nothing back, but runs as many circuits as `Spsa`."""

    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        (encoded, targets, _), centre = self.problem.train.take(rows), weights
        signs = Key(self.problem.seed, "directions", step).generator().choice([-1, 1], len(centre))
        size, objective = plan.perturbation / (step + 1) ** _PROBE_DECAY, self.problem.objective
        probes = Batch.join([self._batch(centre + at * size * signs, encoded) for at in (1, -1)])
        probes = self.prober.in_forms(probes._replace(shapes=np.tile(encoded.rows.shapes, 2)))
        tally, targets = (
            self.problem.stepping.measure(self._request(probes, plan, step)),
            np.tile(targets, 2),
        )
        above, below = np.reshape(objective.costs(tally, targets), (2, -1)).mean(1)
        return Estimate.of(Slopes((above - below) / (2 * size) * signs, tally), objective, targets)


def calibrated_gains(first_step: float) -> Rule:
    """Spall's decay, scaled so that an early step moves each weight by about `first_step`.

    The first steps' own gradients set the scale, so calibrating costs no shots.
    """

    def update(gradient: Floats, state: list[Array], weights: Floats) -> tuple[Floats, list[Array]]:
        step, squares = int(state[0]), np.float64(state[1])
        if step < _CALIBRATION_STEPS:
            squares += np.mean(gradient**2)
        typical = np.sqrt(squares / min(step + 1, _CALIBRATION_STEPS)) + 1e-12
        decay = ((1 + _STABILITY) / (step + 1 + _STABILITY)) ** _STEP_DECAY
        return -first_step * decay * gradient / typical, [np.int32(step + 1), squares]

    return Rule(lambda weights: [np.int32(0), np.float64(0)], update)
