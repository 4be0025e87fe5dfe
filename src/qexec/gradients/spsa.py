"""SPSA with an independent direction for each row."""

import numpy as np

from qexec.support.arrays import Array, Ints
from qexec.support.randomness import Key
from qexec.training.differentiation import Estimate, Prober
from qexec.training.plan import Plan

# Probes this far apart say little about the cost between them. So one pair in this many stays
# unperturbed, and gives the cost that the step reports.
_PAIRS_PER_MONITOR = 12


class Spsa(Prober):
    """The device works as hard as for one shared direction, but a step averages over many.

    A direction is one of the row's angles, drawn at random. The outcome probabilities are a sine
    wave in any one angle, so the probes can lie far apart, where shot noise matters least.
    Moving all angles at once would need close probes, and would blur the cost.
    """

    def circuits_per_row(self, plan: Plan) -> Ints:
        return np.full(len(self.forms), 2 * plan.directions)

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        batch, each = self.problem.train.take(rows), plan.directions
        centres, owner = self.angles(weights, batch), np.repeat(np.arange(len(rows)), each)
        shapes, pairs = batch.encoded.rows.shapes[owner], len(owner)
        generator = Key(self.problem.seed, "directions", step).generator()
        moved = generator.integers(np.maximum(self.n_angles[shapes], 1))
        probing = generator.permutation(pairs) >= pairs // _PAIRS_PER_MONITOR
        probes = np.tile(centres[owner], (2, 1, 1))
        probes[:, np.arange(pairs), moved] += np.outer([1, -1], plan.perturbation * probing)
        tally = self.run(np.tile(shapes, 2), np.concatenate(probes), plan, step)

        # All of a row's probes pool their shots to stand in for the unperturbed circuit.
        pooled, (above, below) = tally.pooled(np.tile(owner, 2)), np.split(tally.joint, 2)
        rises = ((above - below) * self.cost_slopes(pooled, batch.labels)[owner]).sum(1)
        chord = 2 * np.sin(np.pi * plan.perturbation) / np.pi
        chances = probing.mean() * each / np.maximum(self.n_angles[shapes], 1)
        slopes = np.zeros_like(centres)
        np.add.at(slopes, (owner, moved), probing * rises / chord / chances)
        estimate = self.estimate(self.to_weights(weights, batch, slopes), pooled, batch.labels)

        by_pair, cost = tally.pooled(np.tile(np.arange(pairs), 2)), self.problem.cost
        monitors = np.flatnonzero(~probing & ~cost.starved(by_pair))
        if not len(monitors):
            return estimate
        costs = np.asarray(cost.of_rows(by_pair, batch.labels[owner]))
        return estimate._replace(cost=costs[monitors].mean())
