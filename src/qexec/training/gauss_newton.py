"""Damped Gauss-Newton: many circuits in each job, and few jobs.

The curvature is never written out. It is applied to a few vectors through the model's own chain
rule, so a step takes time and memory in proportion to the weights, not to their square.
"""

from collections.abc import Callable

import numpy as np

from qexec.errors import InputError
from qexec.gradients.jacobian import ShiftedJacobian
from qexec.gradients.pullback import Slopes
from qexec.models.inference import workload_of
from qexec.models.variational import VariationalModel
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.limits import check_limit
from qexec.support.randomness import Key
from qexec.training.differentiation import ByProbes, Curvature, Estimate
from qexec.training.plan import Plan
from qexec.training.problem import Problem
from qexec.training.updates import Rule

# Few shots of many rows do best, but a device takes longer to load angles than to run so few.
_LEAST_SHOTS, _LEAST_SHOTS_ON_A_DEVICE = 4, 8
_MOST_OUTCOMES = 1024
# The rest of the shot noise stays in the curvature, and damps the steps that it makes unsure.
_NOISE_REMOVED = 0.5
_MOMENTUM, _DAMPING, _DAMPING_GROWTH = 0.6, 1.4, 0.15
# A weight that hardly turns any angle, as a rare word's, must not get a huge step for that.
_LEAST_LEVERAGE = 0.1
_NUDGE, _SIGN_DRAWS, _KRYLOV_VECTORS = 1e-4, 4, 24


class GaussNewton(ByProbes):
    """A linear cost has no curvature of its own, and borrows Brier's."""

    prober: ShiftedJacobian

    def __init__(self, problem: Problem) -> None:
        if isinstance(problem.model, VariationalModel):
            raise InputError("--optimizer gauss-newton needs rows of data. Use shift.")
        super().__init__(ShiftedJacobian, problem)
        self._directions = _roots(problem)
        backend, one_row = problem.backend, workload_of([problem.train.sample(1, 0).encoded], 1)
        on_device = backend.backend.paid or backend.forecast(one_row).qpu_seconds
        self.least_shots = _LEAST_SHOTS_ON_A_DEVICE if on_device else _LEAST_SHOTS

    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        (encoded, targets, _), objective = self.problem.train.take(rows), self.problem.objective
        batch, model, prober = self._batch(weights, encoded), self.model, self.prober
        directions, inverse = self._directions
        tally, slopes, noise = prober.jacobian(self._request(batch, plan, step), directions)
        usable = ~objective.starved(tally)
        slopes, noise = slopes * usable[:, None, None], _NOISE_REMOVED * noise * usable[:, None]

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
        estimate = Estimate.of(Slopes(gradient, tally), objective, targets)
        if objective.linear:
            least = objective.in_shares(tally.shares, targets).min(1).sum()
            misfit = estimate.cost - least
        else:
            misfit = len(rows) * (errors[usable] ** 2).sum() / 2
        curvature = Curvature(times, np.mean(draws, 0) / len(rows), max(float(misfit), 1e-6))
        return estimate._replace(curvature=curvature)


def _roots(problem: Problem) -> tuple[Floats, Floats]:
    """(outcomes, rank): a root of the cost's curvature in the shares, and its inverse."""
    objective, size = problem.objective, problem.model.n_outcomes
    check_limit(size, _MOST_OUTCOMES, "readout outcomes for --optimizer gauss-newton")
    assert objective.slopes
    corners, targets = np.eye(size), np.repeat(problem.train.targets[:1], size)
    with np.errstate(all="ignore"):
        none, half, whole = (objective.slopes(part * corners, targets) for part in (0, 0.5, 1))
        if not np.allclose(none + whole, 2 * half, atol=1e-5):
            raise InputError(
                "--optimizer gauss-newton needs a squared cost, or a Hamming one. Use --cost brier."
            )
    matrix = 2 * np.ptp(whole) * corners if objective.linear else whole - none
    level = corners - 1 / size  # Shares add up to 1.
    sizes, axes = np.linalg.eigh(level @ matrix @ level)
    if not (used := sizes > 1e-6 * abs(sizes).max()).any():
        raise InputError("This cost has no curvature for --optimizer gauss-newton. Use spsa.")
    return axes[:, used] * sizes[used] ** 0.5, axes[:, used] / sizes[used] ** 0.5


def damped_steps(share: float) -> Rule:
    """The damping follows the misfit, so it fades as the fit improves.

    It rises until a step expects to remove no more than `share` of the misfit. A step that expects
    more has fitted its own few rows, or has gone further than the circuit is straight.
    """

    def init(weights: Floats) -> list[Array]:
        return [np.int32(0), np.zeros_like(weights), np.zeros_like(weights)]

    def update(
        gradient: Floats, state: list[Array], weights: Floats, curvature: Curvature
    ) -> tuple[Floats, list[Array]]:
        done, velocity, leverage = int(state[0]) + 1, state[1], state[2]
        leverage = leverage + (curvature.leverage - leverage) / done
        units = (leverage + _LEAST_LEVERAGE * leverage.mean()) ** -0.5
        damping = _DAMPING * curvature.misfit * done**_DAMPING_GROWTH
        target, most = units * gradient, share * curvature.misfit
        move = _solved(lambda v: units * curvature.times(units * v), target, damping, most)
        velocity = _MOMENTUM * velocity - units * move
        return velocity, [np.int32(done), velocity, leverage]

    return Rule(init, update)


def _solved(
    times: Callable[[Floats], Floats], target: Floats, damping: float, most_gain: float
) -> Floats:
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
    sizes, slopes = sizes.clip(min=0), length * axes[0]
    while (along := slopes / (sizes + damping)) @ (slopes - sizes * along / 2) > most_gain:
        damping *= 1.05
    return np.asarray(np.einsum("k,kw->w", axes @ along, basis))
