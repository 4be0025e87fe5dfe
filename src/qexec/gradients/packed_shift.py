"""Parameter shift for observables on shots, using what each angle cannot change.

Angles that share no term are shifted in the same circuit, so a wide shallow circuit needs few. Each
slope leaves out the noise of the other terms, and a setting with no term to move is not run.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qexec.circuits.influence import influence
from qexec.circuits.settings import settings_of
from qexec.gradients.probing import Prober, Probing
from qexec.gradients.pullback import Cotangent, Slopes
from qexec.gradients.shift import rule_of
from qexec.measurements.expectations import ProductMeans, listing_of
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally
from qexec.support.arrays import Floats, Ints


class _Packing(NamedTuple):
    probes: Ints
    """The probe that holds each term of the shift rule. Probe 0 is the circuit itself."""
    n_probes: int
    pairs: Ints
    """(2, circuits): the probes and settings that are worth running."""
    spreads: Floats


class PackedShift(Prober):
    """For one template with observables, and no post-selection."""

    def circuits_per_row(self, probing: Probing) -> Ints:
        return np.array([self._packing.n_probes])

    def workload(self, shapes: Ints, shots: int, probing: Probing) -> Workload:
        probes, _, each = self._circuits(shots)
        template = settings_of(self.forms[0]).template
        return Workload([template], np.array([len(shapes) * len(probes)]), each)

    def _probe(self, request: Request, cotangent: Cotangent, probing: Probing) -> Slopes:
        (form,), centres, packing = self.forms, request.batch.angles, self._packing
        settings, rule, observed = settings_of(form), rule_of(form), form.observed
        assert observed
        probes, which, shots = self._circuits(request.shots)
        shifts = np.zeros((packing.n_probes, form.n_slots))
        shifts[packing.probes, rule.slots] = rule.shifts * (packing.probes > 0)
        angles = settings.angles(centres, which)
        angles[:, : form.n_slots] += np.tile(shifts[probes], (len(centres), 1))
        groups = (packing.n_probes * np.arange(len(centres))[:, None] + probes).ravel()
        wanted = ProductMeans(observed, settings, np.tile(which, len(centres)), groups)
        batch = Batch((settings.template,), np.zeros(len(angles), np.int32), angles)
        found: Any = self.backend.measure(Request(batch, shots, request.key, wanted))
        means = found.reshape(len(centres), packing.n_probes, -1)

        taken = np.full(len(centres), shots * np.count_nonzero(probes == 0))
        tally = Tally(observed.shares(means[:, 0] @ observed.weights) * taken[:, None], taken)
        in_means = observed.in_scaled(cotangent(tally)) @ observed.weights.T
        slopes, moved = np.zeros_like(centres), influence(form)[rule.slots]
        for row, own in enumerate(means * in_means[:, None]):
            rises = (own[packing.probes] * moved).sum(1)
            np.add.at(slopes[row], rule.slots, rule.factors * rises)
        return Slopes(slopes, tally)

    def _circuits(self, shots: int) -> tuple[Ints, Ints, int]:
        """The probe and the setting of each circuit, and its shots. A probe averages `shots`."""
        if shots not in self._listings:
            _, n_probes, pairs, spreads = self._packing
            listed, each = listing_of(spreads, shots * n_probes, self.backend.backend.least_shots)
            self._listings[shots] = pairs[0, listed], pairs[1, listed], each
        return self._listings[shots]

    @cached_property
    def _listings(self) -> dict[int, tuple[Ints, Ints, int]]:
        return {}

    @cached_property
    def _packing(self) -> _Packing:
        (form,) = self.forms
        assert form.observed
        moved = influence(form)[rule_of(form).slots]
        taken, probes = np.zeros((len(moved) + 1, moved.shape[1]), bool), np.zeros(len(moved), int)
        taken[0], has_room, n_probes = True, list[int](), 1
        for term in np.argsort(-moved.sum(1), kind="stable")[: moved.any(1).sum()]:
            own = np.flatnonzero(moved[term])
            fitting = np.flatnonzero(~taken[np.ix_(np.array(has_room, np.intp), own)].any(1))
            probe = has_room[fitting[0]] if len(fitting) else n_probes
            if probe == n_probes:
                has_room, n_probes = [*has_room, probe], probe + 1
            taken[probe, own], probes[term] = True, probe
            if taken[probe].all():
                has_room.remove(probe)
        squares = taken[:n_probes] * (form.observed.weights**2).sum(1)
        variances = np.transpose([squares[:, own].sum(1) for own in settings_of(form).members])
        pairs = np.array(np.nonzero((variances > 0) | (np.arange(n_probes) == 0)[:, None]))
        return _Packing(probes, n_probes, pairs, np.sqrt(variances[*pairs]))
