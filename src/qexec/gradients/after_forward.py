"""Parameter shift for a cost that is known only after the circuit itself has run."""

from collections.abc import Collection

import numpy as np

from qexec.backends.open_backend import OpenBackend
from qexec.circuits.template import Template
from qexec.gradients.probing import Prober, Probing
from qexec.gradients.pullback import Cotangent, Slopes
from qexec.gradients.shift import rule_of
from qexec.measurements.request import Request
from qexec.measurements.tally import Tally
from qexec.support.arrays import Ints


class AfterForward(Prober):
    """Takes the unshifted tally as given, and probes only what depends on the `wanted` slots.

    The rule's terms come in mirrored pairs. With fewer `directions` than pairs, each row draws
    that many, which is the default `spsa`, and has the same mean.
    """

    forward: Tally
    """Of the request that is pulled back."""

    def __init__(self, backend: OpenBackend, template: Template, wanted: Collection[int]) -> None:
        super().__init__(backend, [template])
        angles = backend.backend.rewrite(template).angles
        matters = np.array([any(slot in wanted for slot in a.terms) for a in angles], bool)
        slots, shifts, factors = rule_of(self.forms[0])
        first = np.flatnonzero(matters[slots] & (_mirror(slots) > np.arange(len(slots))))
        self._slots, self._shifts, self._factors = slots[first], shifts[first], factors[first]

    def circuits_per_row(self, probing: Probing) -> Ints:
        return np.array([2 * min(probing.directions, len(self._slots))])

    def _probe(self, request: Request, cotangent: Cotangent, probing: Probing) -> Slopes:
        centres, n_pairs, forward = request.batch.angles, len(self._slots), self.forward
        in_joint, slopes = cotangent(forward.relative_to(forward)), np.zeros_like(centres)
        rows, each = np.flatnonzero(in_joint.any(1)), min(probing.directions, n_pairs)
        if not len(rows) * each:
            return Slopes(slopes, forward)
        pairs = np.tile(np.arange(n_pairs), (len(rows), 1))
        if each < n_pairs:
            generator = request.key._replace(purpose="directions").generator()
            pairs = generator.permuted(pairs, axis=1)[:, :each]
        owner, pairs = np.repeat(rows, each), pairs.ravel()
        probes = np.repeat(centres[owner, None], 2, axis=1)
        probes[np.arange(len(owner)), :, self._slots[pairs]] += np.outer(
            self._shifts[pairs], [1, -1]
        )
        angles = probes.reshape(2 * len(owner), -1)
        tally = self._measure(request, np.zeros(len(angles), np.int32), angles)
        if tally.log_scale is not None:
            tally = tally.relative_to(forward.take(np.repeat(owner, 2)))
        rises = ((tally.joint[::2] - tally.joint[1::2]) * in_joint[owner]).sum(1)
        np.add.at(
            slopes, (owner, self._slots[pairs]), self._factors[pairs] * rises * n_pairs / each
        )
        return Slopes(slopes, forward)


def _mirror(slots: Ints) -> Ints:
    """For each term of a rule, the one with the opposite shift: as far from its slot's last."""
    ends = slots.searchsorted(slots) + slots.searchsorted(slots, "right") - 1
    return ends - np.arange(len(slots))
