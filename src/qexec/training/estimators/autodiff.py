"""The exact gradient, through the simulator."""

import jax

from qexec.arrays import Array, Ints
from qexec.models.base import Encoded, Rows
from qexec.randomness import Key
from qexec.training.estimators.base import Estimate, Estimator
from qexec.training.plan import Plan
from qexec.training.problem import Problem


class Autodiff(Estimator):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        problem.backend.cluster.warn_if_bypassed()
        self._data = jax.device_put((problem.train.encoded.rows, problem.train.labels))
        self._compiled = jax.jit(self._estimate)

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        everything = len(rows) == len(self.problem.train.labels)
        estimate: Estimate = self._compiled(weights, *self._data, None if everything else rows)
        return estimate

    def _estimate(self, weights: Array, data: Rows, labels: Array, rows: Array) -> Estimate:
        model, train, _, cost, backend, seed = self.problem
        if rows is not None:
            data, labels = data.take(rows), labels[rows]

        def mean_cost(weights: Array) -> tuple[Array, tuple[Array, Array]]:
            encoded = Encoded(train.encoded.templates, data)
            tally = model.tally(weights, encoded, lambda b: backend.run(b, 0, Key(seed, "step")))
            return cost.of_rows(tally, labels).mean(), (tally.survival.mean(), tally.empty.sum())

        (value, losses), gradient = jax.value_and_grad(mean_cost, has_aux=True)(weights)
        return Estimate(gradient, value, *losses)
