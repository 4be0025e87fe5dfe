"""Damped Gauss-Newton: many circuits in each job, and few jobs.

The curvature is never written out. It is applied to a few vectors through the model's own chain
rule, so a step takes time and memory in proportion to the weights, not to their square.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from qexec.gradients.jacobian import ShiftedJacobian
from qexec.gradients.pullback import Slopes
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.randomness import Key
from qexec.training.differentiation import ByProbes, Curvature, Estimate
from qexec.training.plan import Plan
from qexec.training.problem import Problem
from qexec.training.updates import Rule

LEAST_SHOTS = 8
"""Of a circuit. With fewer, loading its angles takes a device longer than running it."""
_NUDGE = 1e-4
_SIGN_DRAWS = 4
_KRYLOV_VECTORS = 24
K = dict(mom=0.7, damp=1.0, power=1.0, floor=0.02, rare=0.1, grow=0.0, pilot=0.0)


class GaussNewton(ByProbes):
    prober: ShiftedJacobian
    least_shots = LEAST_SHOTS

    def __init__(self, problem: Problem) -> None:
        super().__init__(ShiftedJacobian, problem)

    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        (encoded, targets, _), objective = self.problem.train.take(rows), self.problem.objective
        batch, model, prober = self._batch(weights, encoded), self.model, self.prober
        directions, inverse = self._directions
        tally, slopes, noise = prober.jacobian(self._request(batch, plan, step), directions)
        usable = ~objective.starved(tally)
        slopes, noise = slopes * usable[:, None, None], noise * usable[:, None]

        def pulled(in_forms: Floats) -> Floats:
            in_angles = prober.from_forms(batch.shapes, in_forms, batch.angles.shape[1])
            return model.pull_back(weights, encoded.rows, in_angles)

        here, penalty = prober.in_forms(batch).angles, model.penalty_slopes(weights)

        def times(vector: Floats) -> Floats:
            nudged = weights + _NUDGE * vector
            turns = (prober.in_forms(model.batch(nudged, encoded)).angles - here) / _NUDGE
            moves = np.einsum("rsd,rs->rd", slopes, turns)
            back = np.einsum("rsd,rd->rs", slopes, moves) - noise * turns
            return pulled(back) / len(rows) + (model.penalty_slopes(nudged) - penalty) / _NUDGE

        signs = Key(self.problem.seed, "signs", step).generator().choice
        draws = [pulled(signs([-1.0, 1.0], here.shape)) ** 2 for _ in range(_SIGN_DRAWS)]
        errors = objective.in_shares(tally.shares, targets) @ inverse
        gradient = pulled(np.einsum("rsd,rd->rs", slopes, errors))
        misfit = float(len(rows) * (errors[usable] ** 2).sum() / 2)
        estimate = Estimate.of(Slopes(gradient, tally), objective, targets)
        return estimate._replace(curvature=Curvature(times, np.mean(draws, 0) / len(rows), misfit))

    @cached_property
    def _directions(self) -> tuple[Floats, Floats]:
        """(outcomes, rank): a root of the cost's curvature in the shares, and its inverse."""
        objective, size = self.problem.objective, self.model.n_outcomes
        corners, targets = np.eye(size), np.repeat(self.problem.train.targets[:1], size)
        assert objective.slopes
        matrix = objective.slopes(corners, targets) - objective.slopes(0 * corners, targets)
        level = corners - 1 / size  # Shares add up to 1.
        sizes, axes = np.linalg.eigh(level @ (2 * corners if objective.linear else matrix) @ level)
        used = sizes > 1e-9 * sizes.max()
        return axes[:, used] * sizes[used] ** 0.5, axes[:, used] / sizes[used] ** 0.5


def damped_steps(reach: float) -> Rule:
    """The damping follows the misfit, so that a step turns the angles by at most about `reach`."""

    def init(weights: Floats) -> list[Array]:
        return [np.int32(0), np.zeros_like(weights), np.zeros_like(weights)]

    def update(
        gradient: Floats, state: list[Array], weights: Floats, curvature: Curvature
    ) -> tuple[Floats, list[Array]]:
        done, velocity, leverage = int(state[0]) + 1, state[1], state[2]
        leverage = leverage + (curvature.leverage - leverage) / done
        units = (leverage + K["rare"] * np.median(leverage[leverage > 0])) ** -0.5
        damping = (
            K["damp"]
            * (curvature.misfit / 0.2) ** K["power"]
            * done ** K["grow"]
            * (reach / 0.25) ** -2
        )
        move = _solved(lambda v: units * curvature.times(units * v), units * gradient, damping)
        velocity = K["mom"] * velocity - units * move
        return velocity, [np.int32(done), velocity, leverage]

    return Rule(init, update)


def _solved(times: Callable[[Floats], Floats], target: Floats, damping: float) -> Floats:
    """By Lanczos. Subtracting the noise leaves some curvatures negative, and they count as none."""
    length = float(np.linalg.norm(target))
    if not 0 < length < np.inf:
        return target
    basis, images = [target / length], list[Floats]()
    while True:
        images.append(image := times(basis[-1]))
        for _ in range(2):  # Once would leave rounding error to grow.
            image = image - np.einsum("k,kw->w", np.einsum("kw,w->k", basis, image), basis)
        rest = np.linalg.norm(image)
        if len(basis) == _KRYLOV_VECTORS or not rest > 1e-3 * damping:
            break
        basis.append(image / rest)
    small = np.einsum("kw,lw->kl", basis, images)
    if not np.isfinite(small).all():
        return target * np.nan
    sizes, axes = np.linalg.eigh((small + small.T) / 2)
    return np.asarray(
        np.einsum("k,kw->w", axes @ (length * axes[0] / (sizes.clip(min=0) + damping)), basis)
    )
