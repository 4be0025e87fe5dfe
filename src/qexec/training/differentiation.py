"""What the estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import jax
import numpy as np

from qexec.budget.usage import Usage
from qexec.circuits.angles import AngleMap
from qexec.measurements.tally import Batch, Tally
from qexec.models.model import Model, Rows
from qexec.objectives.costs import Cost
from qexec.simulation.compiled import Compiled
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.randomness import Key
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split


class Estimate(NamedTuple):
    gradient: Array
    cost: Array
    survival: Array
    starved: Array
    """Rows with too few survivors for the cost."""


class Estimator(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.needs_float64 = problem.model.needs_float64(problem.train.encoded.rows)

    def precision(self) -> AbstractContextManager[object]:
        """For the weights, the optimiser's state and the angles. The simulator keeps its own."""
        return jax.enable_x64(True) if self.needs_float64 else nullcontext()

    def compiled(self, function: Callable[..., Any]) -> Compiled:
        """A function of the model and arrays, which uses nothing of the model but `angles`."""
        model = self.problem.model
        slots = max((t.n_slots for t in self.problem.train.encoded.templates), default=0)
        return Compiled(function, model, key=model.signature, n_gates=slots)

    @abstractmethod
    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        """The gradient of the mean cost over these training rows."""

    def forecast(self, rows: Ints, plan: Plan) -> Usage:
        """What that would spend."""
        return Usage()


class NotFiniteError(ArithmeticError):
    """The weights gave an angle that is not finite, so nothing was sent."""


class Prober(Estimator):
    """Estimates from circuits run at nearby angles, so it needs no autodiff of the backend.

    Angles are those of the backend's own form of each circuit: merged, and without any that
    cannot reach the readout. The model's exact chain rule carries their gradient to the weights.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        rewritten = [problem.backend.rewrite(t) for t in problem.train.encoded.templates]
        self.forms = tuple(form for form, _ in rewritten)
        self.n_angles = np.array([form.n_slots for form in self.forms])
        with self.precision():
            self._maps = jax.device_put(AngleMap.stack([AngleMap.of(a) for _, a in rewritten]))
        self._angles, self._pull_back = self.compiled(_angles), self.compiled(_pull_back)
        self._cost_slopes = Compiled(_cost_slopes, problem.cost, key=problem.cost)

    @abstractmethod
    def circuits_per_row(self, plan: Plan) -> Ints:
        """For each shape."""

    def circuits(self, rows: Ints, plan: Plan) -> Ints:
        """How many circuits of each shape a step on these rows runs."""
        shapes = self.problem.train.encoded.rows.shapes[rows]
        return np.bincount(shapes, minlength=len(self.forms)) * self.circuits_per_row(plan)

    def forecast(self, rows: Ints, plan: Plan) -> Usage:
        backend = self.problem.backend
        if backend.exact:
            return Usage()
        return backend.forecast(self.forms, self.circuits(rows, plan), plan.shots)

    def angles(self, weights: Array, batch: Split) -> Floats:
        with self.precision():
            angles = np.asarray(self._angles(self._maps, weights, batch.encoded.rows), float)
        if not np.isfinite(angles).all():
            raise NotFiniteError
        return angles

    def to_weights(self, weights: Array, batch: Split, slopes: Floats) -> Array:
        """From each row's gradient in its angles to the mean gradient in the weights."""
        with self.precision():
            return self._pull_back(self._maps, weights, batch.encoded.rows, slopes)

    def run(self, shapes: Ints, angles: Floats, plan: Plan, step: int) -> Tally:
        key = Key(self.problem.seed, "step", step)
        return self.problem.backend.run(Batch(self.forms, shapes, angles), plan.shots, key)

    def cost_slopes(self, tally: Tally, labels: Ints) -> Floats:
        """Each row's gradient of its cost in its joint probabilities; 0 if nothing survived."""
        return np.asarray(self._cost_slopes(tally.shares * tally.survival[:, None], labels))

    def estimate(self, gradient: Array, tally: Tally, labels: Ints) -> Estimate:
        cost = self.problem.cost
        mean = np.mean(cost.of_rows(tally, labels))
        return Estimate(gradient, mean, tally.survival.mean(), cost.starved(tally).sum())


def _angles(model: Model, maps: AngleMap, weights: Array, rows: Rows) -> Array:
    return maps.by_shape(rows.shapes, model.angles(weights, rows))


def _pull_back(model: Model, maps: AngleMap, weights: Array, rows: Rows, slopes: Array) -> Array:
    return jax.vjp(lambda w: _angles(model, maps, w, rows), weights)[1](slopes / len(slopes))[0]


def _cost_slopes(cost: Cost, joint: Array, labels: Array) -> Array:
    return jax.grad(lambda joint: cost.of_rows(Tally(joint), labels).sum())(joint)
