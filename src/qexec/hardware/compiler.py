"""Compiling each shape once for a chip, and finding the places where its copies run."""

import threading
from collections.abc import Iterable, Iterator
from copy import copy
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from qexec.circuits.angles import AngleMap
from qexec.circuits.folding import at_noise, folded
from qexec.circuits.lowering import Op, lower, rewritten
from qexec.circuits.memo import Memo, memoised
from qexec.circuits.reuse import reuses_qubits, without_resets
from qexec.circuits.simplify import simplify_for_device
from qexec.circuits.template import Gate, Template, Wait
from qexec.errors import InputError
from qexec.hardware.chip import Calibration, Chip
from qexec.hardware.embedding import embedding
from qexec.hardware.layout import Demand, ErrorRates, Layout, best_layouts
from qexec.hardware.native import merged, to_native, with_cz_only
from qexec.hardware.routing import Pairs, route
from qexec.support.arrays import Floats

_ROUTING_TRIES = 6
# In qubits times two-qubit gates, which a try's time grows with. No new try starts beyond it.
_ROUTING_WORK = 10_000
# A tile is well calibrated if its summed error is within this factor, or this margin, of the best.
_WORST_FACTOR, _WORST_MARGIN = 4.0, 0.05


class Tile(NamedTuple):
    """One copy of a shape in the device's own gates, on particular qubits."""

    form: Template
    mapping: AngleMap
    """From the shape's slots to those of `form`."""
    qubits: Layout
    calibrations: tuple[Calibration | None, ...]
    """Of each gate. Rz and barriers have none: they take no time and make no error."""
    readouts: tuple[Calibration, ...]
    """Of each qubit."""

    @property
    def read_qubits(self) -> list[int]:
        """The physical qubit of each wire that is measured at the end."""
        return [self.qubits[wire] for wire in self.form.measured if wire < self.form.n_qubits]

    def radians(self, angles: Floats) -> Floats:
        return np.asarray(np.pi * np.remainder(self.mapping(angles), 2))

    @property
    def seconds(self) -> float:
        """The longest chain of gates, and then the slowest final measurement."""
        form = self.form
        clocks = [0.0] * (form.n_qubits + form.n_bits)
        for gate, calibration in zip(form.gates, self.calibrations, strict=True):
            bits = [bit for bit, _ in gate.condition] + ([] if gate.bit is None else [gate.bit])
            wires = [*gate.qubits, *(form.n_qubits + bit for bit in bits)]
            end = max(clocks[wire] for wire in wires) + (calibration.seconds if calibration else 0)
            for wire in wires:
                clocks[wire] = end
        return max(clocks) + max(readout.seconds for readout in self.readouts)


class RoutedCircuit:
    """A shape that fits the chip's couplings, as rotations and CZ. Tiles are found as needed."""

    def __init__(self, chip: Chip, wires: Template, ops: list[Op], layout: Layout) -> None:
        """`wires` gives the size and what is measured. `layout` is one that is known to fit."""
        self.chip, self.wires, self.ops, self._known = chip, wires, ops, layout
        self._search = self._spread()
        self._layouts: list[Layout] = []
        self._tiles: list[Tile] = []
        self._lock = threading.Lock()
        self._factor = 1
        self.memo = Memo(len(ops))

    def amplified(self, factor: int) -> "RoutedCircuit":
        """With its native gates folded. It shares this one's routing, and its search for tiles."""
        other = copy(self)
        other._factor, other._tiles, other.memo = factor, [], Memo(factor * len(self.ops))
        return other

    def capacity(self, most: int) -> int:
        """How many tiles fit, up to `most`."""
        with self._lock:
            self._layouts += islice(self._search, max(most - len(self._layouts), 0))
        return min(len(self._layouts), most)

    def tiles(self, most: int) -> list[Tile]:
        """The best first."""
        count = self.capacity(most)
        with self._lock:
            self._tiles += map(self._tile, self._layouts[len(self._tiles) : count])
        return self._tiles[:count]

    @property
    def best(self) -> Tile:
        return self.tiles(1)[0]

    def _spread(self) -> Iterator[Layout]:
        """Well-calibrated layouts with at least one idle qubit between any two."""
        pairs = {frozenset(op.qubits): ("CZ", op.qubits) for op in self.ops if op.name == "CZ"}
        form = rewritten(self.wires, to_native(self.ops, pairs)).template
        demand, errors = Demand.of(form), _errors(self.chip)
        layouts, totals = best_layouts(demand, errors, errors.working)
        yield tuple(layouts[0].tolist()) if len(layouts) else self._known
        if form.dynamic_features or not len(layouts):
            return
        free = errors.working.copy()
        worst = max(_WORST_FACTOR * totals[0], totals[0] + _WORST_MARGIN)
        while True:
            free[layouts[0]] = False
            free &= ~errors.adjacent[layouts[0]].any(0)
            layouts, totals = best_layouts(demand, errors, free)
            if not len(totals) or totals[0] > worst:
                return
            yield tuple(layouts[0].tolist())

    def _tile(self, layout: Layout) -> Tile:
        chip, entanglers = self.chip, {}
        for pair in {frozenset(op.qubits) for op in self.ops if op.name == "CZ"}:
            coupler = chip.couplers[frozenset(layout[qubit] for qubit in pair)]
            entanglers[pair] = coupler.name, tuple(map(layout.index, coupler.qubits))
        form, angles = rewritten(self.wires, folded(to_native(self.ops, entanglers), self._factor))
        readouts = tuple(chip.instructions["Measure", (qubit,)] for qubit in layout)
        calibrations = tuple(_calibration(chip, gate, layout) for gate in form.gates)
        return Tile(form, AngleMap.of(angles), layout, calibrations, readouts)


def _calibration(chip: Chip, gate: Gate, layout: Layout) -> Calibration | None:
    qubits = tuple(layout[qubit] for qubit in gate.qubits)
    if gate.wait and chip.clock:
        return chip.instructions["Measure", qubits].delay(gate.wait.amount * chip.clock.dt)
    if gate.name in ("Rz", "Barrier"):
        return None
    if (gate.name, qubits) not in chip.instructions:
        raise InputError(f"{chip.name} has no {gate.name}. Choose another device.")
    return chip.instructions[gate.name, qubits]


_errors = lru_cache(maxsize=8)(ErrorRates)


def compile_for(chip: Chip, template: Template) -> RoutedCircuit:
    """A template routed for a chip, from which its tiles are found.

    The tiles' slots follow from those of `simplify_for_device(as_run_on(chip, template))`.
    """
    form = as_run_on(chip, template)
    if form is not template and form.n_qubits > len(chip.qubits):
        raise InputError(
            f"With no Reset, the circuit needs {form.n_qubits} qubits, and {chip.name} has "
            f"{len(chip.qubits)} that work. Use a device that can reset them, or a larger one."
        )
    return _compile(simplify_for_device(form).template, chip)


def as_run_on(chip: Chip, template: Template) -> Template:
    """A chip that cannot reset a qubit takes a fresh one instead."""
    if reuses_qubits(template) and all(entry.name != "Reset" for entry in chip.calibrations):
        return without_resets(template)
    return template


@memoised
def _compile(form: Template, chip: Chip) -> RoutedCircuit:
    if form.noise_factor:
        return _compile(at_noise(form, None), chip).amplified(form.noise_factor)
    _check(chip, form)
    ops = list(_timed(lower(form, barriers=True), chip))
    errors, demand = _errors(chip), Demand.of(form)
    layouts, _ = best_layouts(demand, errors, errors.working)
    if layout := tuple(layouts[0].tolist()) if len(layouts) else embedding(demand, errors):
        return RoutedCircuit(chip, form, merged(with_cz_only(ops)), layout)
    tries = []
    for region, edges in islice(_regions(demand, errors), _ROUTING_TRIES):
        wires, routed = route(form, ops, edges, len(region))
        swaps = (op.qubits for op in routed if op.name == "SWAP")
        if all(errors.coupled[region[a], region[b]] for a, b in swaps):
            tries.append((wires, with_cz_only(routed), region))
        if len(tries) * form.n_qubits * sum(gates for _, gates in demand.pairs) > _ROUTING_WORK:
            break
    if not tries:
        size = len({qubit for pair, _ in demand.pairs for qubit in pair})
        raise InputError(
            f"{chip.name} has no {size} working qubits that are connected. "
            "Use fewer qubits, or another device."
        )
    wires, routed, region = min(tries, key=lambda tried: sum(op.name == "CZ" for op in tried[1]))
    return RoutedCircuit(chip, wires, merged(routed), region)


def _timed(ops: Iterable[Op], chip: Chip) -> Iterator[Op]:
    """Delays in ticks and on one qubit each. Those that were one delay start together."""
    for op in ops:
        if not op.wait:
            yield op
            continue
        if not chip.clock:
            raise InputError(f"{chip.name} has no delay. Remove it, or choose another device.")
        ticks = chip.clock.ticks(op.wait)
        if len(op.qubits) > 1 or not ticks:
            yield Op("Barrier", op.qubits)
        if ticks:
            yield from (op._replace(qubits=(q,), wait=Wait(ticks, "dt")) for q in op.qubits)


def _regions(demand: Demand, errors: ErrorRates) -> Iterator[tuple[Layout, Pairs]]:
    """Good layouts that differ in their couplings, each with the qubits that connect it."""
    layouts, _ = best_layouts(demand, errors, errors.working, routed=True)
    joined = list(range(len(demand.pulses)))
    if not len(layouts):  # Broken couplers cut some qubits off, which can still be read.
        layouts, _ = best_layouts(demand, errors, errors.working, routed=True, apart=True)
        joined = sorted({qubit for pair, _ in demand.pairs for qubit in pair})
    seen = set()
    for layout in layouts.tolist():
        region = list(dict.fromkeys(layout + errors.connected([layout[q] for q in joined])))
        coupled = errors.coupled[region][:, region]
        # The router wants one graph, so each part that is cut off hangs on as a dead end.
        _, firsts = np.unique(connected_components(coupled)[1], return_index=True)
        coupled[0, firsts[1:]] = True
        edges = tuple(map(tuple, np.argwhere(np.triu(coupled)).tolist()))
        if edges not in seen:
            seen.add(edges)
            yield tuple(region), edges


def _check(chip: Chip, form: Template) -> None:
    if form.n_qubits > len(chip.qubits):
        raise InputError(
            f"The circuit needs {form.n_qubits} qubits, and {chip.name} has {len(chip.qubits)} "
            "that work. Use fewer qubits, or a larger device."
        )
    for gate in (gate for gate in form.gates if gate.condition):
        if not chip.has_conditions:
            raise InputError(f"{chip.name} cannot run a Conditional. Choose another device.")
        if len(gate.condition) > 1 or gate.name in ("Measure", "Reset"):
            raise InputError(
                "On a device, a Conditional must be a unitary gate that depends on one bit. "
                "Others run on --backend aer without --device."
            )
