"""The default `spsa`: each row probes one of its angles, drawn at random."""

import numpy as np

from qexec.gradients.probing import Prober, Probing
from qexec.gradients.pullback import Cotangent, Slopes
from qexec.measurements.request import Request
from qexec.support.arrays import Ints

# Probes this far apart say little about the cost between them. So one pair in this many stays
# unperturbed, and gives the cost that the step reports.
_PAIRS_PER_MONITOR = 12


class Spsa(Prober):
    """The device works as hard as for one shared direction, but a step averages over many.

    A direction is one of the row's angles, drawn at random. The outcome probabilities are a sine
    wave in any one angle, so the probes can lie far apart, where shot noise matters least.
    Moving all angles at once would need close probes, and would blur the cost.
    """

    def circuits_per_row(self, probing: Probing) -> Ints:
        return np.full(len(self.forms), 2 * probing.directions)

    def _probe(self, request: Request, cotangent: Cotangent, probing: Probing) -> Slopes:
        (_, shapes, centres, _), (distance, each) = request.batch, probing
        owner = np.repeat(np.arange(len(shapes)), each)
        shapes, pairs = shapes[owner], len(owner)
        choices = np.array([max(form.n_slots, 1) for form in self.forms])[shapes]
        generator = request.key._replace(purpose="directions").generator()
        moved = generator.integers(choices)
        moving = generator.permutation(pairs) >= pairs // _PAIRS_PER_MONITOR
        probes = np.tile(centres[owner], (2, 1, 1))
        probes[:, np.arange(pairs), moved] += np.outer([1, -1], distance * moving)
        tally = self._measure(request, np.tile(shapes, 2), np.concatenate(probes))

        # All of a row's probes pool their shots to stand in for the unperturbed circuit.
        pooled = tally.pooled(np.tile(owner, 2))
        above, below = np.split(tally.relative_to(pooled.take(np.tile(owner, 2))).joint, 2)
        rises = ((above - below) * cotangent(pooled.relative_to(pooled))[owner]).sum(1)
        chord, chances = 2 * np.sin(np.pi * distance) / np.pi, moving.mean() * each / choices
        slopes = np.zeros_like(centres)
        np.add.at(slopes, (owner, moved), moving * rises / chord / chances)
        monitors = tally.pooled(np.tile(np.arange(pairs), 2)).take(~moving)
        return Slopes(slopes, pooled, None if moving.all() else (owner[~moving], monitors))
