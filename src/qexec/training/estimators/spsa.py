"""SPSA with an independent direction for each row."""

import numpy as np

from qexec.arrays import Array, Ints
from qexec.randomness import Key
from qexec.training.estimators.base import Estimate, Prober
from qexec.training.plan import Plan


class Spsa(Prober):
    """The device works as hard as for one shared direction, but a step averages over many."""

    def circuits_per_row(self, plan: Plan) -> Ints:
        return np.full(len(self.forms), 2 * plan.directions)

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        batch, cost = self.problem.train.take(rows), self.problem.cost
        centres = self.angles(weights, batch)
        owner = np.repeat(np.arange(len(rows)), plan.directions)
        shapes, labels = batch.encoded.rows.shapes[owner], batch.labels[owner]
        generator = Key(self.problem.seed, "directions", step).generator()
        signs = 2 * generator.integers(2, size=(len(owner), centres.shape[1])) - 1
        offsets = plan.perturbation * signs
        probes = np.concatenate([centres[owner] + offsets, centres[owner] - offsets])
        tally = self.run(np.tile(shapes, 2), probes, plan, step)
        costs = np.asarray(cost.of_rows(tally, np.tile(labels, 2))).reshape(2, -1)
        usable = ~cost.starved(tally).reshape(2, -1).any(0)
        slopes = (usable * (costs[0] - costs[1]) / (2 * plan.perturbation))[:, None] * signs
        slopes = slopes.reshape(len(rows), plan.directions, -1).mean(1)
        return self.estimate(self.to_weights(weights, batch, slopes), costs, tally)
