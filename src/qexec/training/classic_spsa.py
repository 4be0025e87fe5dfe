"""Spall's SPSA: every weight moves at once by random signs, and the gains decay."""

from typing import cast

import numpy as np

from qexec.gradients.pullback import Slopes
from qexec.measurements.request import Batch
from qexec.models.model import QuantumModel
from qexec.support.arrays import Array, Floats, Ints, pad_to
from qexec.support.randomness import Key
from qexec.training.differentiation import ByProbes, Estimate
from qexec.training.plan import Plan
from qexec.training.problem import Problem
from qexec.training.updates import Rule

_STEP_DECAY, _PROBE_DECAY = 0.602, 0.101
_STABILITY, _CALIBRATION_STEPS = 20, 20
_GROUPED_STABILITY, _RECENT_STEPS = 1, 5
_NUDGE, _DRAWS = 1e-4, 8


class ClassicSpsa(ByProbes):
    """It probes the weights and so pulls nothing back, but runs as many circuits as `Spsa`.

    Each group of rows has signs of its own, so a step averages many directions at no cost.
    """

    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        train, objective = self.problem.train, self.problem.objective
        groups = np.array_split(rows, min(plan.row_groups, len(rows)))
        generator = Key(self.problem.seed, "directions", step).generator()
        signs = [generator.choice([-1, 1], len(weights)).astype(np.int8) for _ in groups]
        size = plan.perturbation / (step + 1) ** _PROBE_DECAY * self.model.paces
        parts = [train.take(group).encoded for group in groups]
        angles = [
            self._batch(weights + side * size * own, part).angles
            for side in (1, -1)
            for own, part in zip(signs, parts, strict=True)
        ]
        width, twice = max(part.shape[1] for part in angles), np.tile(rows, 2)
        joined = np.concatenate([pad_to(part, width, axis=1) for part in angles])
        probes = Batch(train.encoded.templates, train.encoded.rows.shapes[twice], joined)
        request = self._request(self.prober.in_forms(probes), plan, step)
        tally, targets = self.problem.backend.measure(request), train.targets[twice]

        above, below = np.reshape(objective.costs(tally, targets), (2, -1))
        rises = np.array_split((above - below) / len(rows), len(groups))
        if plan.row_groups > 1:
            # A weight that a group's circuits do not use, as another word's, would get only noise.
            for own, part, probed in zip(signs, parts, angles, strict=False):
                own *= self.model.pull_back(weights, part.rows, generator.random(probed.shape)) != 0
        gradient = sum(float(rise.sum()) * own for rise, own in zip(rises, signs, strict=True))
        return Estimate.of(Slopes(gradient / (2 * size), tally), objective, targets)


def gate_turn(problem: Problem) -> float:
    """How far a typical angle of the circuits turns when every weight moves by its pace."""
    model, rows = cast(QuantumModel, problem.model), problem.train.sample(256, 0).encoded.rows
    generator = Key(0, "turn").generator()
    weights = model.initial_weights(generator) if problem.start is None else problem.start[1]
    here = model.angles(weights, rows)
    moves = (_NUDGE * model.paces * generator.choice([-1, 1], len(weights)) for _ in range(_DRAWS))
    squares = sum(((model.angles(weights + move, rows) - here) / _NUDGE) ** 2 for move in moves)
    moved = np.asarray(squares)[squares > 0] / _DRAWS
    return float(np.sqrt(moved.mean())) if len(moved) and np.isfinite(moved).all() else 1.0


def calibrated_gains(first_step: float, paces: Floats | float = 1.0, grouped: bool = False) -> Rule:
    """Spall's decay, scaled so that the first step moves each weight by about `first_step` paces.

    The steps' own gradients set the scale, so calibrating costs no shots. One direction gives too
    noisy a size to follow, so it is fixed from the first steps. With `grouped` rows it follows
    the latest steps, or a steep start would leave the gain too small to cross a plateau.
    """
    stability = _GROUPED_STABILITY if grouped else _STABILITY

    def update(gradient: Floats, state: list[Array], weights: Floats) -> tuple[Floats, list[Array]]:
        step, squares, gradient = int(state[0]), np.float64(state[1]), paces * gradient
        counted = min(step + 1, _RECENT_STEPS if grouped else _CALIBRATION_STEPS)
        if step < counted:
            squares += np.mean(gradient**2)
        elif grouped:
            squares += np.mean(gradient**2) - squares / counted
        typical = np.sqrt(squares / counted) + 1e-12
        decay = ((1 + stability) / (step + 1 + stability)) ** _STEP_DECAY
        return -first_step * decay * gradient / typical, [np.int32(step + 1), squares]

    return Rule(lambda weights: [np.int32(0), np.float64(0)], update)
