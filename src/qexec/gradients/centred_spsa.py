"""`spsa` for a cost whose slopes vanish at the fit, as those of a squared error do."""

import numpy as np

from qexec.gradients.probing import Prober, Probing
from qexec.gradients.pullback import Cotangent, Slopes
from qexec.measurements.request import Request
from qexec.support.arrays import Ints


class CentredSpsa(Prober):
    """Each pair of probes comes with two runs of the unperturbed circuit.

    `Spsa` pools its probes in place of that circuit, which pulls each row's prediction towards
    its mean over the angle. A class survives that, but a number ends up biased. Here the error and
    its slope come from different shots, so their product has the right mean.
    """

    def circuits_per_row(self, probing: Probing) -> Ints:
        return np.full(len(self.forms), 4 * probing.directions)

    def _probe(self, request: Request, cotangent: Cotangent, probing: Probing) -> Slopes:
        (_, shapes, centres, _), (distance, each) = request.batch, probing
        owner, turn = np.divmod(np.arange(len(shapes) * each), each)
        choices = np.array([max(form.n_slots, 1) for form in self.forms])[shapes[owner]]
        # A row's directions are evenly spaced among its angles, from a random first one.
        first = request.key._replace(purpose="directions").generator().random(len(shapes))
        moved = ((first[owner] + turn) * choices / each).astype(int) % choices
        probes = np.tile(centres[owner], (4, 1, 1))
        probes[:2, np.arange(len(owner)), moved] += [[distance], [-distance]]
        tally = self._measure(request, np.tile(shapes[owner], 4), np.concatenate(probes))

        both = np.tile(owner, 2)
        centre = tally.take(slice(len(both), None)).pooled(both)
        above, below = np.split(
            tally.take(slice(len(both))).relative_to(centre.take(both)).joint, 2
        )
        rises = ((above - below) * cotangent(centre.relative_to(centre))[owner]).sum(1)
        chord, slopes = 2 * np.sin(np.pi * distance) / np.pi, np.zeros_like(centres)
        np.add.at(slopes, (owner, moved), rises / chord * choices / each)
        return Slopes(slopes, centre)
