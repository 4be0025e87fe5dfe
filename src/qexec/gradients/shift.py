"""Parameter shift on the gate angles."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from qexec.circuits.lowering import decomposition
from qexec.circuits.template import Template
from qexec.support.arrays import Array, Floats, Ints
from qexec.training.differentiation import Estimate, Prober
from qexec.training.plan import Plan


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
        return [_rule(form) for form in self.forms]

    def circuits_per_row(self, plan: Plan) -> Ints:
        return np.array([1 + len(rule.slots) for rule in self._rules])

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        batch, n = self.problem.train.take(rows), len(rows)
        centres, shapes = self.angles(weights, batch), batch.encoded.rows.shapes
        rules = [self._rules[shape] for shape in shapes]
        slots, shifts, factors = map(np.concatenate, zip(*rules, strict=True))
        owner = np.repeat(np.arange(n), [len(rule.slots) for rule in rules])
        probes = centres[owner]
        probes[np.arange(len(owner)), slots] += shifts
        tally = self.run(np.append(shapes, shapes[owner]), np.vstack([centres, probes]), plan, step)
        unshifted, slopes = tally.take(slice(n)), np.zeros_like(centres)
        in_joint = self.cost_slopes(unshifted, batch.labels)
        np.add.at(slopes, (owner, slots), factors * (in_joint[owner] * tally.joint[n:]).sum(1))
        return self.estimate(self.to_weights(weights, batch, slopes), unshifted, batch.labels)


def _rule(template: Template) -> _Rule:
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
