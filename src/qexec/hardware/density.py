"""A noisy tile's outcome probabilities, for many rows at once.

The density matrix is held as real Pauli coefficients, with the rows on the last axis. Constant
gates, their noise, preparation and readout are fused into matrices on one or two qubits. Qubits
stay apart until a gate joins them, and shrink to their outcomes after their last gate.
"""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from qexec.circuits.memo import memoised
from qexec.circuits.template import Template
from qexec.hardware.channels import DISCARD, ZERO_STATE, gate_matrix, readout_matrix, rz_matrix
from qexec.hardware.chip import Calibration
from qexec.support.arrays import Floats


class _Fixed(NamedTuple):
    """A constant map. The tensor has an output axis for each qubit, and then the input axis."""

    qubits: tuple[int, ...]
    tensor: Floats


class _Turn(NamedTuple):
    """A variable Rz."""

    qubit: int
    slot: int


_Map = _Fixed | _Turn


class _Subsystem(NamedTuple):
    """Qubits that have interacted. The state has an axis for each, and then the rows."""

    qubits: tuple[int, ...]
    state: Floats


class DensityCircuit(NamedTuple):
    steps: tuple[_Map, ...]
    measured: tuple[int, ...]
    n_qubits: int
    peak: int
    """The most coefficients that one row needs at a time."""

    def probabilities(self, radians: Floats) -> Floats:
        """(rows, outcomes of the measured wires), readout error included."""
        cos, sin = np.cos(radians.T), np.sin(radians.T)
        subsystems = [_Subsystem((q,), np.ones((1, len(radians)))) for q in range(self.n_qubits)]
        for step in self.steps:
            if isinstance(step, _Turn):
                _turn(subsystems[step.qubit], step.qubit, cos[step.slot], sin[step.slot])
                continue
            subsystem = _apply(_product([subsystems[qubit] for qubit in step.qubits]), step)
            for qubit in subsystem.qubits:
                subsystems[qubit] = subsystem
        whole = _product(subsystems)
        return _to_front(whole, self.measured).state.reshape(-1, len(radians)).T


def _turn(subsystem: _Subsystem, qubit: int, cos: Floats, sin: Floats) -> None:
    _, x, y, _ = subsystem.state.swapaxes(0, subsystem.qubits.index(qubit))
    carried = sin * x
    x *= cos
    x -= sin * y
    y *= cos
    y += carried


def _apply(subsystem: _Subsystem, block: _Fixed) -> _Subsystem:
    at, size = subsystem.qubits.index(block.qubits[0]), len(block.qubits)
    shape = subsystem.state.shape
    many_short_products = math.prod(shape[:at]) > 16 > math.prod(shape[at + size :])
    if many_short_products or subsystem.qubits[at : at + size] != block.qubits:
        subsystem, at = _to_front(subsystem, block.qubits), 0
    shape, inputs = subsystem.state.shape, block.tensor.shape[-1]
    state = block.tensor.reshape(-1, inputs) @ subsystem.state.reshape(
        math.prod(shape[:at]), inputs, -1
    )
    outputs = *shape[:at], *block.tensor.shape[:-1], *shape[at + size :]
    return _Subsystem(subsystem.qubits, state.reshape(outputs))


def _to_front(subsystem: _Subsystem, first: tuple[int, ...]) -> _Subsystem:
    qubits = first + tuple(qubit for qubit in subsystem.qubits if qubit not in first)
    return _Subsystem(qubits, subsystem.state.transpose(*map(subsystem.qubits.index, qubits), -1))


def _product(subsystems: list[_Subsystem]) -> _Subsystem:
    (qubits, state), *others = {subsystem.qubits: subsystem for subsystem in subsystems}.values()
    for other in others:
        spread = state.reshape(*state.shape[:-1], *[1] * len(other.qubits), -1)
        qubits, state = qubits + other.qubits, spread * other.state
    return _Subsystem(qubits, state)


@memoised
def program(
    form: Template, gates: tuple[Calibration | None, ...], readouts: tuple[Calibration, ...]
) -> DensityCircuit:
    """A tile with these calibrations of its gates and qubits, ready to simulate."""
    slots = count()
    steps: list[_Map] = [_Fixed((q,), ZERO_STATE) for q in range(form.n_qubits)]
    for gate, calibration in zip(form.gates, gates, strict=True):
        if calibration:
            shape = [4] * len(gate.qubits)
            steps.append(_Fixed(gate.qubits, gate_matrix(calibration).reshape(*shape, -1)))
        elif gate.name == "Barrier":
            continue
        elif (angle := gate.angles[0]) is None:
            steps.append(_Turn(gate.qubits[0], next(slots)))
        else:
            steps.append(_Fixed(gate.qubits, rz_matrix(angle)))
    for qubit, readout in enumerate(readouts):
        steps.append(
            _Fixed((qubit,), readout_matrix(readout) if qubit in form.measured else DISCARD)
        )
    fused = tuple(_fused(_in_narrow_order(steps, form.n_qubits)))
    return DensityCircuit(fused, form.measured, form.n_qubits, _peak(fused, form.n_qubits))


def _qubits(step: _Map) -> tuple[int, ...]:
    return step.qubits if isinstance(step, _Fixed) else (step.qubit,)


def _in_narrow_order(steps: list[_Map], n_qubits: int) -> Iterator[_Map]:
    """One-qubit steps as early as possible. Of the others, first those that open no new qubit."""
    lanes: list[list[_Map]] = [[] for _ in range(n_qubits)]
    for step in reversed(steps):
        for qubit in _qubits(step):
            lanes[qubit].append(step)
    touched = tuple(range(n_qubits))
    opened: set[int] = set()
    while True:
        for lane in (lanes[qubit] for qubit in touched):
            while lane and len(_qubits(lane[-1])) == 1:
                yield lane.pop()
        heads = (lane[-1] for lane in lanes if lane)
        ready = [step for step in heads if all(lanes[q][-1] is step for q in _qubits(step))]
        if not ready:
            return
        yield (step := max(ready, key=lambda step: len(opened.intersection(_qubits(step)))))
        touched = _qubits(step)
        opened.update(touched)
        for qubit in touched:
            lanes[qubit].pop()


def _fused(steps: Iterator[_Map]) -> list[_Map]:
    """Each block joins the one before it, if that acts on all its qubits and nothing intervenes."""
    fused: list[_Map] = []
    latest: dict[int, int] = {}
    for step in steps:
        at, *others = {latest.get(qubit, -1) for qubit in _qubits(step)}
        before = fused[at] if at >= 0 and not others else None
        if isinstance(step, _Fixed) and isinstance(before, _Fixed):
            product = _apply(_Subsystem(*before), step)
            fused[at] = _Fixed(before.qubits, _to_front(product, before.qubits).state.copy())
        else:
            latest |= dict.fromkeys(_qubits(step), len(fused))
            fused.append(step)
    return fused


def _peak(steps: tuple[_Map, ...], n_qubits: int) -> int:
    sizes, groups = [1] * n_qubits, [{qubit} for qubit in range(n_qubits)]
    peak = 1
    for block in (step for step in steps if isinstance(step, _Fixed)):
        group = set.union(*(groups[qubit] for qubit in block.qubits))
        before = math.prod(sizes[qubit] for qubit in group)
        for qubit, size in zip(block.qubits, block.tensor.shape, strict=False):
            sizes[qubit] = size
        for qubit in group:
            groups[qubit] = group
        peak = max(peak, before, math.prod(sizes[qubit] for qubit in group))
    return max(peak, math.prod(sizes))
