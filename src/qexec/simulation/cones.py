"""Cutting observables into the parts that are cheapest to simulate exactly.

A deep circuit is best run once for all terms. In a wide one, each term needs only its light cone.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from qexec.circuits.memo import memoised
from qexec.circuits.observables import Observables, Z
from qexec.circuits.settings import Settings, settings_of
from qexec.circuits.template import Gate, Template
from qexec.measurements.request import Batch
from qexec.simulation.planning import cost_of, plan_of
from qexec.support.arrays import Array, Floats, Ints, namespace
from qexec.support.limits import MAX_READOUT_QUBITS, check_memory

# What a call costs in Python, in the units of a plan's cost.
_CALL = 100_000
# A longer product is measured alone, by gathering its parity on one qubit.
_MOST_WIRES_READ = 10


class Part(NamedTuple):
    """Some of the products, with a circuit that gives them."""

    template: Template
    slots: Ints
    """Its angles among those of the whole circuit."""
    sums: Ints
    """The observables that it adds to."""
    scores: Floats | None = None
    """(settings, outcomes, sums), unless its template gives the expectations itself."""
    settings: Settings | None = None

    @property
    def n_settings(self) -> int:
        return len(self.settings.members) if self.settings else 1

    def batch(self, angles: Array) -> Batch:
        own = angles[:, self.slots]
        own = self.settings.angles(own, np.arange(self.n_settings)) if self.settings else own
        return Batch((self.template,), np.zeros(len(own), np.int32), own)

    def values(self, shares: Array) -> Array:
        """(rows, its sums), as shares of their reaches, from the shares of its batch."""
        if self.template.observed:
            return self.template.observed.values(shares)
        assert self.scores is not None
        xp, flat = namespace(shares), self.scores.reshape(-1, len(self.sums))
        precisely = {} if xp is np else {"precision": "highest"}
        return xp.matmul(shares.reshape(-1, len(flat)), flat, **precisely)

    def in_shares(self, slopes: Floats) -> Floats:
        """The pull-back of `values`."""
        if self.template.observed:
            return self.template.observed.in_shares(slopes)
        assert self.scores is not None
        return (slopes @ self.scores.reshape(-1, len(self.sums)).T).reshape(
            -1, self.scores.shape[1]
        )


class _Choice(NamedTuple):
    cost: int
    template: Template
    """With its observables."""
    direct: bool
    slots: Ints
    sums: Ints


@memoised
def parts_of(template: Template, direct: bool) -> list[Part] | None:
    """`direct` says that the backend can be asked for observables. `None` if it is, for all."""
    assert template.observed
    cones, every = _Cones(template, direct), np.arange(len(template.observed.letters))
    whole = cones.choice(every)
    groups = _by_support(template.observed) if not whole or whole.cost > 2 * _CALL else [every]
    chosen: list[_Choice] = []
    for products in groups if len(groups) > 1 or not whole else ():
        chosen.append(cones.choice(products) or cones.parity(products))
        if whole and sum(choice.cost for choice in chosen) >= whole.cost:
            chosen = []
            break
    if not chosen and whole:
        return None if whole.direct else [_part(whole)]
    return [*map(_part, chosen)]


@memoised
def uncut(template: Template) -> Part:
    """The whole circuit in each setting, as shots would measure it."""
    assert template.observed
    qubits, n_sums = len(template.readout), len(template.observed)
    check_memory(
        8 * (len(settings_of(template).members) + 2) * n_sums << qubits,
        f"Observing {qubits} qubits under exact noise",
        "Observe fewer at a time, or take shots with --backend aer.",
    )
    return _part(_Choice(0, template, False, np.arange(template.n_slots), np.arange(n_sums)))


def _part(choice: _Choice) -> Part:
    _, template, direct, slots, sums = choice
    if direct:
        return Part(template, slots, sums)
    settings, observed = settings_of(template), template.observed
    assert observed
    outcomes, (flips, signs, _) = np.arange(settings.template.n_outcomes), observed.masks.T
    scores = np.zeros((len(settings.members), len(outcomes), len(sums)))
    for table, own in zip(scores, settings.members, strict=True):
        for product in own:
            odd = np.bitwise_count(outcomes & (flips[product] | signs[product])) & 1
            table += np.outer(1.0 - 2 * odd, observed.weights[product])
    return Part(settings.template, slots, sums, scores, settings)


def _by_support(observed: Observables) -> list[Ints]:
    """Each product goes with one that has all its wires."""
    supports = [frozenset(np.flatnonzero(row).tolist()) for row in observed.letters]
    groups: dict[frozenset[int], list[int]] = {}
    around, alone = defaultdict[int, list[frozenset[int]]](list), []
    for product in sorted(range(len(supports)), key=lambda at: -len(supports[at])):
        if len(own := supports[product]) > _MOST_WIRES_READ:
            alone.append([product])
            continue
        home = next((other for other in around[min(own)] if own <= other), own)
        for wire in own if home not in groups else ():
            around[wire].append(own)
        groups.setdefault(home, []).append(product)
    return [np.array(products) for products in (*alone, *groups.values())]


class _Cones:
    def __init__(self, template: Template, direct: bool) -> None:
        assert template.observed
        self._template, self._observed = template, template.observed
        self._direct = direct and not template.dynamic_features
        self._first_slots = [0, *accumulate(gate.angles.count(None) for gate in template.gates)]
        self._last, self._before = [-1] * template.n_qubits, list[list[int]]()
        for at, gate in enumerate(template.gates):
            self._before.append([self._last[qubit] for qubit in gate.qubits])
            for qubit in gate.qubits if gate.name != "Barrier" else ():
                self._last[qubit] = at

    def choice(self, products: Ints) -> _Choice | None:
        """The cheaper of the state itself and its probabilities in each setting, if either fits."""
        observed, wires, sums = self._observed.part(products)
        if len(wires) > (MAX_READOUT_QUBITS if len(products) > 1 else _MOST_WIRES_READ):
            return None
        cone, slots = self._cone(wires)
        cone, ways = replace(cone, observed=observed), []
        if self._direct:
            ways.append((cost_of(plan_of(cone), observed), True))
        # Probabilities gain only by tracing wires out.
        if not ways or (ways[0][0] > _CALL and plan_of(cone).bits > len(wires)):
            settings = settings_of(cone)
            each = plan_of(settings.template).cost + (len(sums) << len(wires))
            ways.append((len(settings.members) * each, False))
        cost, direct = min(ways)
        return _Choice(cost + _CALL, cone, direct, slots, sums)

    def parity(self, product: Ints) -> _Choice:
        observed, wires, sums = self._observed.part(product)
        cone, slots = self._cone(wires)
        turned = settings_of(replace(cone, observed=observed)).template
        gates = *turned.gates, *(Gate("CX", pair) for pair in pairwise(cone.readout))
        last = replace(observed, letters=np.full((1, 1), Z, np.uint8))
        plain = replace(turned, gates=gates, readout=cone.readout[-1:])
        return _Choice(
            plan_of(plain).cost + _CALL, replace(plain, observed=last), False, slots, sums
        )

    def _cone(self, wires: Ints) -> tuple[Template, Ints]:
        """The gates that come before these wires of the readout, and their slots."""
        whole = self._template
        readout = tuple(whole.readout[wire] for wire in wires)
        cone = replace(whole, readout=readout, observed=None)
        if whole.dynamic_features:
            return cone, np.arange(whole.n_slots)
        kept = sorted(self._reached([self._last[qubit] for qubit in cone.measured]))
        gates = [whole.gates[at] for at in kept]
        used = sorted({*cone.measured, *(qubit for gate in gates for qubit in gate.qubits)})
        place = {qubit: at for at, qubit in enumerate(used)}
        small = Template(
            len(used),
            tuple(
                gate._replace(qubits=tuple(map(place.__getitem__, gate.qubits))) for gate in gates
            ),
            tuple(place[qubit] for qubit in readout),
            tuple((place[qubit], value) for qubit, value in whole.postselect),
        )
        return small, np.array(
            [s for at in kept for s in range(*self._first_slots[at : at + 2])], int
        )

    def _reached(self, waiting: list[int]) -> Iterator[int]:
        seen = {-1}
        while waiting:
            if (at := waiting.pop()) not in seen:
                seen.add(at)
                waiting += self._before[at]
                yield at
