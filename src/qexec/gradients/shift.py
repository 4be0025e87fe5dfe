"""Parameter shift on the gate angles."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from qexec.circuits.lowering import decomposition
from qexec.circuits.memo import memoised
from qexec.circuits.template import Template
from qexec.gradients.probing import Prober, Probing
from qexec.gradients.pullback import Cotangent, Slopes
from qexec.measurements.request import Batch, Request
from qexec.support.arrays import Floats, Ints


class _Rule(NamedTuple):
    """The derivative in `slots[i]` gains `factors[i]` times the value at `shifts[i]` from it."""

    slots: Ints
    shifts: Floats
    factors: Floats


class Shift(Prober):
    """The rule holds for joint probabilities, not for ratios or squares of them.

    So it differentiates those, and one more circuit, unshifted, gives the cost's slope in them.
    """

    @cached_property
    def _rules(self) -> list[_Rule]:
        return [rule_of(form) for form in self.forms]

    def circuits_per_row(self, probing: Probing) -> Ints:
        return np.array([1 + len(rule.slots) for rule in self._rules])

    def _probe(self, request: Request, cotangent: Cotangent, probing: Probing) -> Slopes:
        _, shapes, centres, _ = request.batch
        (owner, slots, factors, probes), n = self._shifted(request.batch), len(shapes)
        tally = self._measure(
            request, np.append(shapes, shapes[owner]), np.vstack([centres, probes])
        )
        unshifted, slopes = tally.take(slice(n)), np.zeros_like(centres)
        shifted = tally.take(slice(n, None)).relative_to(unshifted.take(owner))
        rises = (cotangent(unshifted.relative_to(unshifted))[owner] * shifted.joint).sum(1)
        np.add.at(slopes, (owner, slots), factors * rises)
        return Slopes(slopes, unshifted)

    def _shifted(self, batch: Batch) -> tuple[Ints, Ints, Floats, Floats]:
        """For each term of each row's rule: its row, its slot, its factor and its angles."""
        rules = [self._rules[shape] for shape in batch.shapes]
        slots, shifts, factors = map(np.concatenate, zip(*rules, strict=True))
        owner = np.repeat(np.arange(len(rules)), [len(rule.slots) for rule in rules])
        probes = batch.angles[owner]
        probes[np.arange(len(owner)), slots] += shifts
        return owner, slots, factors, probes


@memoised
def rule_of(template: Template) -> _Rule:
    """The terms of each slot in turn."""
    per_slot = [
        _gate_rule(gate.name, len(gate.qubits), len(gate.angles), position)
        for gate in template.gates
        for position, angle in enumerate(gate.angles)
        if angle is None
    ]
    slots = np.repeat(np.arange(len(per_slot)), [terms.shape[1] for terms in per_slot])
    return _Rule(slots, *np.concatenate([np.zeros((2, 0)), *per_slot], axis=1))


@cache
def _gate_rule(name: str, n_qubits: int, n_angles: int, position: int) -> Floats:
    """(2, terms): shifts and factors for one angle of a gate.

    The rotations that the gate is made of bound its frequencies to multiples of a lowest one.
    A plain rotation has one frequency and two terms; a controlled rotation has two and four.
    """
    rates = np.abs(
        [op.angle.terms.get(position, 0) for op in decomposition(name, n_qubits, n_angles)]
    )
    lowest = np.gcd.reduce(np.rint(rates * 2**20).astype(int)) / 2**20
    if not lowest:
        return np.zeros((2, 0))
    count = round(rates.sum() / lowest)
    order = np.arange(2 * count)
    points = (2 * order + 1) / (2 * count)
    factors = np.pi * lowest * (-1.0) ** order / (4 * count * np.sin(np.pi * points / 2) ** 2)
    return np.array([points / lowest, factors])
