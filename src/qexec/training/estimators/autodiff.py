"""The exact gradient, through the simulator."""

from functools import partial

import jax

from qexec.arrays import Array, Ints
from qexec.models.base import Encoded, Rows
from qexec.randomness import Key
from qexec.training.estimators.base import Estimate, Estimator, Recipe
from qexec.training.plan import Plan
from qexec.training.problem import Problem


class Autodiff(Estimator):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        problem.backend.cluster.warn_if_bypassed()
        self._data = jax.device_put((problem.train.encoded.rows, problem.train.labels))

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        everything = len(rows) == len(self.problem.train.labels)
        return Estimate(*_estimate(self.recipe, weights, *self._data, None if everything else rows))


@partial(jax.jit, static_argnums=0)
def _estimate(recipe: Recipe, weights: Array, data: Rows, labels: Array, rows: Array) -> Array:
    if rows is not None:
        data, labels = data.take(rows), labels[rows]
    execute = partial(recipe.backend.run, shots=0, key=Key(0, "step"))

    def mean_cost(weights: Array) -> tuple[Array, tuple[Array, Array]]:
        tally = recipe.model.tally(weights, Encoded(recipe.templates, data), execute)
        return recipe.cost.of_rows(tally, labels).mean(), (tally.survival.mean(), tally.empty.sum())

    (value, losses), gradient = jax.value_and_grad(mean_cost, has_aux=True)(weights)
    return gradient, value, *losses
