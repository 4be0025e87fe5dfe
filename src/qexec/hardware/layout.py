"""Choosing physical qubits: a beam search for the layouts with the least summed error.

It has no time limit and no randomness, so one calibration always gives the same layouts.
"""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path

from qexec.circuits.template import Template
from qexec.hardware.chip import Chip
from qexec.support.arrays import Floats, Ints

Layout = tuple[int, ...]
"""The physical qubit of each of a circuit's qubits."""
Mask = NDArray[np.bool_]

_BEAM = 1024
_NEARBY = 8
_SWAP_GATES = 3
_LEAST_ERROR = 1e-7  # SciPy reads a weight near 0 as no edge.


class Demand(NamedTuple):
    """How heavily a circuit uses each of its qubits and pairs."""

    pulses: tuple[int, ...]
    readouts: tuple[int, ...]
    pairs: tuple[tuple[tuple[int, ...], int], ...]

    @classmethod
    def of(cls, form: Template) -> Self:
        qubits = range(form.n_qubits)
        pulses = Counter(g.qubits[0] for g in form.gates if g.name in ("SX", "X", "Rx", "Ry"))
        readouts = Counter(
            [*form.measured, *(g.qubits[0] for g in form.gates if g.bit is not None)]
        )
        pairs = Counter(tuple(sorted(g.qubits)) for g in form.gates if g.is_two_qubit_gate)
        return cls(
            tuple(pulses[qubit] for qubit in qubits),
            tuple(readouts[qubit] for qubit in qubits),
            tuple(sorted(pairs.items())),
        )


class ErrorRates:
    """A chip's error rates as arrays, infinite wherever a qubit or a coupler cannot be used."""

    def __init__(self, chip: Chip) -> None:
        size = chip.n_qubits
        self.pulse, self.readout = np.zeros(size), np.zeros(size)
        for qubit in chip.qubits:
            self.pulse[qubit] = chip.instructions["SX", (qubit,)].error
            self.readout[qubit] = chip.instructions["Measure", (qubit,)].error
        self.working = np.isin(np.arange(size), chip.qubits)
        self.direct = np.full((size, size), np.inf)
        for entry in chip.couplers.values():
            self.direct[entry.qubits] = self.direct[entry.qubits[::-1]] = entry.error + _LEAST_ERROR
        self.coupled = np.isfinite(self.direct)
        self.adjacent = np.zeros((size, size), bool)  # A broken coupler still carries crosstalk.
        for a, b in chip.edges:
            self.adjacent[a, b] = self.adjacent[b, a] = True
        paths, self._previous = shortest_path(self.direct, "D", return_predecessors=True)
        self.routed = np.where(self.coupled, self.direct, _SWAP_GATES * paths)
        self.nearest = np.argsort(shortest_path(self.coupled, "D"), axis=1, kind="stable")

    def connected(self, layout: list[int]) -> list[int]:
        """`layout`, followed by the qubits on the best paths that join its parts."""
        region, joined = list(layout), layout[:1]
        while apart := [qubit for qubit in layout if qubit not in joined]:
            distances = self.routed[joined][:, apart]
            start, end = np.unravel_index(np.argmin(distances), distances.shape)
            qubit, goal = apart[end], joined[start]
            while qubit not in joined:
                joined.append(qubit)
                direct = self.coupled[goal, qubit]
                qubit = goal if direct else int(self._previous[goal, qubit])
        return region + [qubit for qubit in joined if qubit not in region]


def best_layouts(
    demand: Demand, errors: ErrorRates, free: Mask, routed: bool = False, apart: bool = False
) -> tuple[Ints, Floats]:
    """Layouts on the `free` qubits and their summed errors, best first. There may be none.

    Interacting qubits are neighbours on the chip or, if `routed`, near enough to be swapped there.
    Routed layouts are connected, but for qubits that have no partner and may lie `apart`.
    """
    pair_errors = errors.routed if routed else errors.direct
    partners = _partners(demand)
    order = _search_order(partners)
    column = {qubit: at for at, qubit in enumerate(order)}
    layouts: Ints = np.zeros((1, 0), int)
    totals: Floats = np.zeros(1)
    for at, qubit in enumerate(order):
        links = [(column[other], n) for other, n in partners[qubit].items() if column[other] < at]
        if routed and at and (partners[qubit] or not apart):
            links = links or [(at - 1, 1)]  # Routing needs one connected region.
        own = demand.pulses[qubit] * errors.pulse + demand.readouts[qubit] * errors.readout
        own = np.where(free, own, np.inf)
        if links:
            choices = errors.nearest[layouts[:, links[0][0]], : _NEARBY + at * routed]
        else:
            choices = np.tile(np.arange(len(free)), (len(layouts), 1))
        sums = totals[:, None] + own[choices]
        for other, gates in links:
            sums += gates * pair_errors[layouts[:, other, None], choices]
        layouts, totals = _extended(layouts, choices, sums, len(free))
    return layouts[:, np.argsort(order)], totals


def _extended(layouts: Ints, choices: Ints, sums: Floats, size: int) -> tuple[Ints, Floats]:
    """The best of the ways to give each layout one more qubit that it does not hold yet."""
    rows = np.arange(len(layouts))[:, None]
    taken = np.zeros((len(layouts), size), bool)
    taken[rows, layouts] = True
    flat = np.where(taken[rows, choices], np.inf, sums).ravel()
    worst = np.partition(flat, _BEAM)[_BEAM] if len(flat) > _BEAM else np.inf
    kept = np.flatnonzero((flat <= worst) & np.isfinite(flat))
    kept = kept[np.argsort(flat[kept], kind="stable")[:_BEAM]]
    return np.column_stack([layouts[kept // choices.shape[1]], choices.ravel()[kept]]), flat[kept]


def _partners(demand: Demand) -> list[dict[int, int]]:
    partners: list[dict[int, int]] = [{} for _ in demand.pulses]
    for (a, b), gates in demand.pairs:
        partners[a][b] = partners[b][a] = gates
    return partners


def _search_order(partners: list[dict[int, int]]) -> list[int]:
    """The most constrained first: by gates shared with those placed, then by partners."""
    pull = dict.fromkeys(range(len(partners)), 0)
    order = []
    while pull:
        order.append(max(pull, key=lambda qubit: (pull[qubit], len(partners[qubit]))))
        del pull[order[-1]]
        for other in pull.keys() & partners[order[-1]]:
            pull[other] += partners[order[-1]][other]
    return order
