"""The gradient of the mean cost in the weights: objective, then circuits, then model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Self, cast

import numpy as np

from qexec.budget.usage import Usage
from qexec.gradients import adjoint
from qexec.gradients.probing import Prober
from qexec.gradients.pullback import Slopes
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally
from qexec.models.inference import workload_of
from qexec.models.model import Encoded, QuantumModel
from qexec.objectives.objective import Objective
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.randomness import Key
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split, WeightedDraw, batch_rows


class Curvature(NamedTuple):
    """Of the mean cost, as if the shares were linear in the weights."""

    times: Callable[[Floats], Floats]
    """Its product with a vector."""
    leverage: Floats
    """For each weight, a noisy estimate of how far it turns a row's angles, squared."""
    misfit: float
    """The cost, shot noise and all."""


class Estimate(NamedTuple):
    gradient: Array
    cost: Array
    survival: Array
    starved: Array
    """Rows with too few survivors for the cost."""
    curvature: Curvature | None = None

    @classmethod
    def of(cls, slopes: Slopes, objective: Objective, targets: Array) -> Self:
        tally = slopes.tally
        cost = objective.costs(tally, targets).mean()
        return cls(slopes.values, cost, tally.survival.mean(), objective.starved(tally).sum())


class NotFiniteError(ArithmeticError):
    """The weights gave an angle that is not finite, so nothing was sent."""


class Differentiator(ABC):
    least_shots = 1
    """A cap never takes a circuit below these."""
    weighs = True
    """Whether a step of all rows multiplies their costs by their weights, and does not draw."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        """For these training rows."""

    def rows(self, plan: Plan, step: int) -> Ints:
        """Those of this step."""
        train = self.problem.train
        if train.weights is None or (self.weighs and plan.batch_size >= len(train.targets)):
            return batch_rows(len(train.targets), plan.batch_size, self.problem.seed, step)
        return self._draw.rows(plan.batch_size, step)

    def workload(self, rows: Ints, plan: Plan) -> Workload:
        """What that runs."""
        return workload_of([self.problem.train.take(rows).encoded], plan.shots)

    def forecast(self, rows: Ints, plan: Plan) -> Usage:
        backend = self.problem.stepping
        return Usage() if backend.exact else backend.forecast(self.workload(rows, plan))

    def _chosen(self, rows: Ints) -> Split:
        """A step with as many rows as there are has all of them, in order.

        Its weights have a mean of 1. Fewer rows were drawn by weight, and so have none.
        """
        if len(rows) == len(self.problem.train.targets):
            return self._whole
        return self.problem.train.take(rows)._replace(weights=None)

    @cached_property
    def _whole(self) -> Split:
        train = self.problem.train
        weights = None if train.weights is None else train.weights / train.weights.mean()
        return train._replace(weights=weights)

    @cached_property
    def _draw(self) -> WeightedDraw:
        _, targets, weights = self.problem.train
        return WeightedDraw(targets, cast(Floats, weights), self.problem.seed)


class ThroughAngles(Differentiator):
    """Finds slopes in the angles of circuits, which the model pulls back to its weights."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.model = cast(QuantumModel, problem.model)

    def _batch(self, weights: Floats, encoded: Encoded) -> Batch:
        batch = self.model.batch(weights, encoded)
        if not np.isfinite(batch.angles).all():
            raise NotFiniteError
        return batch

    def _request(self, batch: Batch, plan: Plan, step: int) -> Request:
        key = Key(self.problem.seed, "step", step)
        return Request(batch, plan.shots, key)


class ByAdjoint(ThroughAngles):
    """The native engine's exact gradient. A linear cost needs only one pass of it."""

    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        encoded, targets, factors = self._chosen(rows)
        objective = self.problem.objective.weighted(factors)
        request, fixed = self._request(self._batch(weights, encoded), plan, step), None

        def in_shares(tally: Tally) -> Floats:
            return objective.in_shares(tally.shares, targets)

        if objective.linear:
            whole = targets is self.problem.train.targets
            fixed = self._slopes_of_all if whole else self._linear_slopes(targets)
        slopes, tally, _ = adjoint.pull_back(
            self.problem.stepping, request, in_shares if fixed is None else fixed
        )
        gradient = self.model.pull_back(weights, encoded.rows, slopes)
        if fixed is not None and tally.log_scale is None:
            # With no post-selection the counts are the shares, and no row is empty.
            return Estimate(gradient, objective.constant + (fixed * tally.counts).sum(), 1.0, 0)
        return Estimate.of(Slopes(gradient, tally), objective, targets)

    @cached_property
    def _slopes_of_all(self) -> Floats:
        _, targets, factors = self._whole
        return np.asfortranarray(self._linear_slopes(targets, factors))

    def _linear_slopes(self, targets: Array, factors: Floats | None = None) -> Floats:
        anywhere = np.zeros((len(targets), self.model.n_outcomes))
        return self.problem.objective.weighted(factors).in_shares(anywhere, targets)


class ByProbes(ThroughAngles):
    weighs = False  # Shots should go where the weight is.

    def __init__(self, method: type[Prober], problem: Problem) -> None:
        super().__init__(problem)
        self.prober = method(problem.stepping, problem.train.encoded.templates)

    def workload(self, rows: Ints, plan: Plan) -> Workload:
        shapes = self.problem.train.encoded.rows.shapes[rows]
        return self.prober.workload(shapes, plan.shots, plan.probing)

    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        (encoded, targets, _), objective = self.problem.train.take(rows), self.problem.objective
        request = self._request(self._batch(weights, encoded), plan, step)
        cotangent = partial(objective.in_joint, targets=targets)
        slopes = self.prober.pull_back(request, cotangent, plan.probing)
        gradient = self.model.pull_back(weights, encoded.rows, slopes.values)
        estimate = Estimate.of(slopes._replace(values=gradient), objective, targets)
        if slopes.unperturbed is None:
            return estimate
        owners, tally = slopes.unperturbed
        costs = np.asarray(objective.costs(tally, targets[owners]))[~objective.starved(tally)]
        return estimate._replace(cost=costs.mean()) if len(costs) else estimate
