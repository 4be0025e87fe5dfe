"""Measurement settings: which products a shot can serve together, and the turns before it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qexec.circuits.memo import memoised
from qexec.circuits.observables import Observables, Y, Z
from qexec.circuits.template import Gate, Template
from qexec.support.arrays import Array, Floats, Ints, namespace

# Groupings whose errors differ by less are equally good, and the one with fewer settings is taken.
_ALIKE = 1.03


class Settings(NamedTuple):
    """All share one circuit and differ in its last angles, so they share its layout and tiles."""

    template: Template
    """Reads outcomes. Its slots are the circuit's own, and then those of `turns`."""
    turns: Floats
    """(settings, slots)."""
    members: list[Ints]
    """The products that each setting measures."""
    spreads: Floats
    """(settings,): the standard deviation of one shot of each, in a random state."""

    def angles(self, own: Array, which: Ints) -> Array:
        """A row for each of these settings, for each of the circuit's rows in turn."""
        xp, turns = namespace(own), np.tile(self.turns[which], (len(own), 1))
        return xp.concatenate([xp.repeat(own, len(which), axis=0), turns], axis=1)


@memoised
def settings_of(template: Template) -> Settings:
    assert template.observed
    members, letters = _grouped(template.observed), template.observed.letters
    bases = np.array([letters[own].max(0) for own in members])
    gates, turns = [], []
    for wire, basis in zip(template.readout, bases.T, strict=True):
        basis = np.where(basis, basis, np.bincount(basis[basis > 0]).argmax())
        for name, angles in ("Rz", -0.5 * (basis == Y)), ("Ry", -0.5 * (basis != Z)):
            if np.ptp(angles):
                gates.append(Gate(name, (wire,), (None,)))
                turns.append(angles)
            elif angles[0]:
                gates.append(Gate(name, (wire,), (float(angles[0]),)))
    plain = replace(template, gates=(*template.gates, *gates), observed=None, simplified=False)
    spreads = _spreads(template.observed, members)
    return Settings(plain, np.reshape(turns, (-1, len(members))).T, members, spreads)


def _importance(observed: Observables) -> Floats:
    """(products,): each one's share of its sums' variances, so that all sums count alike."""
    squares = observed.weights**2
    return np.asarray((squares / squares.sum(0).clip(min=1e-300)).sum(1))


def _spreads(observed: Observables, members: list[Ints]) -> Floats:
    squares = _importance(observed)
    return np.sqrt([squares[own].sum() for own in members])


def _grouped(observed: Observables) -> list[Ints]:
    """The best of three greedy groupings. A total's error grows with the sum of the spreads."""
    letters, lightness = observed.letters, -_importance(observed)
    # Products of one letter, as in spin models, fit together whatever their weights.
    kinds = np.bitwise_or.reduce(1 << letters, axis=1) | 1
    orders = [np.lexsort((lightness, key)) for key in (0 * kinds, kinds, -(letters > 0).sum(1))]
    groupings = [_first_fit(letters, order) for order in orders]
    errors = np.array([_spreads(observed, members).sum() for members in groupings])
    return min((groupings[at] for at in np.flatnonzero(errors <= _ALIKE * errors.min())), key=len)


def _first_fit(letters: NDArray[np.uint8], order: Ints) -> list[Ints]:
    """Each product joins the first setting that has its letters, or none, on all its wires."""
    bases, members = np.zeros(letters.shape[::-1], np.uint8), list[list[Any]]()
    for product in order:
        wires = np.flatnonzero(letters[product])
        own, taken = letters[product, wires], bases[wires, : len(members) + 1]
        setting = int(((taken == 0) | (taken == own[:, None])).all(0).argmax())
        if setting == len(members):
            members.append([])
        members[setting].append(product)
        bases[wires, setting] = own
    return [np.array(own) for own in members]
