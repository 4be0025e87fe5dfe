"""Taking in the circuits that lambeq makes, box by box.

lambeq's own `to_tk` is not used: it keys post-selection by qubit while numbering bits otherwise,
and fails on CRy, on angles of exactly 0 and on some discards.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from qexec.circuits.template import Gate
from qexec.errors import InputError
from qexec.text.fragment import CONTROLLED, HALF_TURNS_PER_TURN, Fragment, Slot
from qexec.text.lambeq_objects import lambeq_module

_EIGHTH = np.exp(0.25j * np.pi)
_CONSTANT_GATES = {
    "H": np.array([[1, 1], [1, -1]]) / np.sqrt(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
    "S": np.diag([1, 1j]),
    "Sdg": np.diag([1, -1j]),
    "T": np.diag([1, _EIGHTH]),
    "Tdg": np.diag([1, 1 / _EIGHTH]),
}


def read_fragment(circuit: Any) -> tuple[Fragment, tuple[str, ...]]:
    """A lambeq circuit, and the names of its symbols in the order that its slots number them."""
    diagram = circuit.to_diagram()
    walk = _Walk(len(diagram.dom))
    for layer in diagram.layers:
        span = slice(len(layer.left), len(layer.left) + len(layer.box.dom))
        walk.wires[span] = walk.apply(layer.box, walk.wires[span])
    # As in lambeq, measuring some outputs discards the others.
    outputs = [qubit for qubit in walk.wires if qubit in walk.measured] or walk.wires
    parts = tuple(walk.gates), tuple(walk.slots), tuple(outputs), tuple(walk.selected)
    return Fragment(len(diagram.dom), walk.n_qubits, *parts), tuple(walk.symbols)


class _Walk:
    def __init__(self, n_inputs: int) -> None:
        self._quantum, self._symbol_class = lambeq_module("quantum"), lambeq_module("symbol").Symbol
        self.n_qubits, self.wires = n_inputs, list(range(n_inputs))
        self.gates: list[Gate] = []
        self.slots: list[Slot] = []
        self.symbols: dict[str, int] = {}
        self.selected: list[int] = []
        self.measured: set[int] = set()

    def apply(self, box: Any, qubits: list[int]) -> list[int]:
        """Record a box, and give the qubits of its output wires."""
        quantum = self._quantum
        if isinstance(box, quantum.Swap):
            return qubits[::-1]
        if isinstance(box, quantum.Scalar | quantum.Discard):
            return []
        if isinstance(box, quantum.Ket | quantum.Bra):
            (qubit,) = qubits or self._fresh(1)
            self.gates += [Gate("X", (qubit,))] * box.bit
            self.selected += qubits
            return [] if qubits else [qubit]
        if isinstance(box, quantum.MixedState):
            kept, lost = self._fresh(2)
            self.gates += [Gate("H", (lost,)), Gate("CX", (lost, kept))]
            return [kept]
        if isinstance(box, quantum.Measure):
            self.measured.update(qubits)
        else:
            self.gates.append(self._gate(box, qubits))
        return qubits

    def _fresh(self, number: int) -> range:
        self.n_qubits += number
        return range(self.n_qubits - number, self.n_qubits)

    def _gate(self, box: Any, qubits: list[int]) -> Gate:
        target, controls = box, []
        while isinstance(target, self._quantum.Controlled):
            width, above = len(target.controlled.dom), target.distance > 0
            controls.append(qubits[0 if above else -1])
            target, qubits = target.controlled, qubits[-width:] if above else qubits[:width]
        rotation = isinstance(target, self._quantum.Rx | self._quantum.Ry | self._quantum.Rz)
        name = type(target).__name__ if rotation else _constant_gate(target)
        if name is None or (controls and name not in CONTROLLED):
            raise InputError(
                f"The box {box.name!r} is not supported. Circuits may hold H, S and T; X, Y, Z, "
                "Rx, Ry and Rz with any controls; swaps, Ket, Bra, Discard and Measure."
            )
        prefix = ("", "C", "Cn")[min(len(controls), 2)]
        angles = (self._angle(target.phase),) if rotation else ()
        return Gate(prefix + name, (*controls, *qubits), angles)

    def _angle(self, phase: Any) -> float | None:
        if isinstance(phase, self._symbol_class):
            symbol = self.symbols.setdefault(phase.name, len(self.symbols))
            self.slots.append(Slot(symbol, float(phase.scale)))
            return None
        try:
            return HALF_TURNS_PER_TURN * float(np.asarray_chkfinite(phase, float))
        except (TypeError, ValueError):
            raise InputError(f"The angle {phase} is no finite number or lambeq Symbol.") from None


def _constant_gate(box: Any) -> str | None:
    """Known by its matrix, because lambeq keeps a gate's name when it conjugates it."""
    if box.is_mixed or len(box.dom) != 1 or len(box.cod) != 1 or box.free_symbols:
        return None
    return _gate_of(np.asarray(box.array, complex).reshape(2, 2).T.tobytes())


@lru_cache(maxsize=64)
def _gate_of(matrix: bytes) -> str | None:
    entries = np.frombuffer(matrix, complex).reshape(2, 2)
    return next((n for n, gate in _CONSTANT_GATES.items() if np.allclose(entries, gate)), None)
