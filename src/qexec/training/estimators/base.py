"""What the estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from qexec.arrays import Array, Floats, Ints
from qexec.backends.base import Backend
from qexec.backends.budget import Usage
from qexec.backends.tally import Batch, Tally
from qexec.circuits.angles import AngleMap
from qexec.circuits.template import Template
from qexec.models.base import Model, Rows
from qexec.randomness import Key
from qexec.training.costs import Cost
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split


class Estimate(NamedTuple):
    gradient: Array
    cost: Array
    survival: Array
    starved: Array
    """Rows with too few survivors for the cost."""


@dataclass(frozen=True)
class Recipe:
    """What compiled code depends on. Equal recipes share it, so a second fit compiles nothing."""

    signature: Hashable
    templates: tuple[Template, ...]
    cost: Cost
    backend_type: type[Backend]
    model: Model = field(compare=False)
    backend: Backend = field(compare=False)


class Estimator(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        model, train, _, cost, backend, _ = problem
        templates = train.encoded.templates
        self.recipe = Recipe(model.signature, templates, cost, type(backend), model, backend)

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
        self._maps = jax.device_put(AngleMap.stack([AngleMap.of(a) for _, a in rewritten]))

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
        angles = np.asarray(_angles(self.recipe, self._maps, weights, batch.encoded.rows), float)
        if not np.isfinite(angles).all():
            raise NotFiniteError
        return angles

    def to_weights(self, weights: Array, batch: Split, slopes: Floats) -> Array:
        """From each row's gradient in its angles to the mean gradient in the weights."""
        return _pull_back(self.recipe, self._maps, weights, batch.encoded.rows, slopes)

    def run(self, shapes: Ints, angles: Floats, plan: Plan, step: int) -> Tally:
        key = Key(self.problem.seed, "step", step)
        return self.problem.backend.run(Batch(self.forms, shapes, angles), plan.shots, key)

    def cost_slopes(self, tally: Tally, labels: Ints) -> Floats:
        """Each row's gradient of its cost in its joint probabilities; 0 if nothing survived."""
        joint = tally.shares * tally.survival[:, None]
        return np.asarray(_cost_slopes(self.problem.cost, joint, labels))

    def estimate(self, gradient: Array, tally: Tally, labels: Ints) -> Estimate:
        cost = self.problem.cost
        mean = np.mean(cost.of_rows(tally, labels))
        return Estimate(gradient, mean, tally.survival.mean(), cost.starved(tally).sum())


@partial(jax.jit, static_argnums=0)
def _angles(recipe: Recipe, maps: AngleMap, weights: Array, rows: Rows) -> Array:
    return maps.by_shape(rows.shapes, recipe.model.angles(weights, rows))


@partial(jax.jit, static_argnums=0)
def _pull_back(recipe: Recipe, maps: AngleMap, weights: Array, rows: Rows, slopes: Array) -> Array:
    return jax.vjp(lambda w: _angles(recipe, maps, w, rows), weights)[1](slopes / len(slopes))[0]


@partial(jax.jit, static_argnums=0)
def _cost_slopes(cost: Cost, joint: Array, labels: Array) -> Array:
    return jax.grad(lambda joint: cost.of_rows(Tally(joint), labels).sum())(joint)
