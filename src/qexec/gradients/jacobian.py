"""How each row's outcomes move with each of its angles, and how noisy that is."""

from typing import NamedTuple

import numpy as np

from qexec.gradients import adjoint
from qexec.gradients.probing import Probing
from qexec.gradients.shift import Shift
from qexec.measurements.request import Batch, Request
from qexec.measurements.tally import Tally
from qexec.support.arrays import Floats, Ints

# The circuit itself gives a row's whole error, so it runs once more for every so many probes.
_PROBES_PER_CENTRE = 8


class Jacobian(NamedTuple):
    tally: Tally
    """Of the circuits themselves."""
    slopes: Floats
    """(rows, slots of the backend's forms, directions), of the shares along each direction."""
    noise: Floats
    """(rows, slots): what shots add, on average, to the squared length of those slopes."""


class ShiftedJacobian(Shift):
    """By parameter shift, in one request. Shares are conditional on post-selection."""

    def circuits_per_row(self, probing: Probing) -> Ints:
        return self._n_centres + super().circuits_per_row(probing) - 1

    @property
    def _n_centres(self) -> Ints:
        return np.array([1 + len(rule.slots) // _PROBES_PER_CENTRE for rule in self._rules])

    def jacobian(self, request: Request, directions: Floats) -> Jacobian:
        """`directions` is (outcomes, directions). A row with no survivors has no slopes."""
        batch = self.in_forms(request.batch)
        if adjoint.serves(self.backend):
            return self._exactly(request._replace(batch=batch), directions)
        owner, slots, factors, probes = self._shifted(batch)
        copies = np.repeat(np.arange(len(batch.shapes)), self._n_centres[batch.shapes])
        angles = np.vstack([batch.angles[copies], probes])
        tally = self._measure(request, batch.shapes[np.append(copies, owner)], angles)
        centre = tally.take(slice(len(copies))).pooled(copies)
        shifted = tally.take(slice(len(copies), None)).relative_to(centre.take(owner))

        # A surviving shot moves the shares from where they are towards its own outcome.
        survival = centre.relative_to(centre).survival
        scales = factors / np.where(survival > 0, survival, np.inf)[owner]
        joint, here = shifted.joint, (centre.shares @ directions)[owner]
        kept, there = joint.sum(1, keepdims=True), joint @ directions
        moves = there - kept * here
        slopes = np.zeros((*batch.angles.shape, directions.shape[1]))
        np.add.at(slopes, (owner, slots), scales[:, None] * moves)
        noise = np.zeros(batch.angles.shape)
        if shifted.shots is not None:
            squares = joint @ (directions**2).sum(1) + ((kept * here - 2 * there) * here).sum(1)
            variances = (squares - (moves**2).sum(1)).clip(min=0) / (shifted.shots - 1).clip(min=1)
            np.add.at(noise, (owner, slots), scales**2 * variances)
        return Jacobian(centre, slopes, noise)

    def _exactly(self, request: Request, directions: Floats) -> Jacobian:
        batch: Batch = request.batch
        each = [
            adjoint.pull_back(self.backend, request, np.tile(direction, (len(batch.shapes), 1)))
            for direction in directions.T
        ]
        slopes = np.stack([found.values for found in each], axis=2)
        return Jacobian(each[0].tally, slopes, np.zeros(batch.angles.shape))
