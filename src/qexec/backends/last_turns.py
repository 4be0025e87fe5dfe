"""Rows that differ only in their last rotations, as measurement settings do, share one state."""

from collections import defaultdict
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from qexec.circuits.memo import memoised
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Gate, Template
from qexec.support.arrays import Floats, Ints

_GENERATORS = {"Ry": np.array([[0, -1], [1, 0]]), "Rz": np.diag([-1j, 1j])}
# A qubit's turns take NumPy about as long as this many gates take a simulator.
_GATES_PER_TURN = 6


class LastTurns(NamedTuple):
    """A circuit, cut before the rotations that end it."""

    head: Template
    """Asks for the amplitudes of the measured wires, which are all that it uses."""
    turns: tuple[Gate, ...]

    def probabilities(self, states: Any, angles: Floats) -> Floats:
        """(rows, outcomes of the measured wires), from each row's state and all its angles."""
        slots, one = iter(angles[:, self.head.n_slots :].T), np.eye(2)
        matrices = defaultdict[int, Any](lambda: one)
        for gate in self.turns:
            (qubit,), (angle,) = gate.qubits, gate.angles
            half = np.pi / 2 * np.reshape(next(slots) if angle is None else angle, (-1, 1, 1))
            turn = np.cos(half) * one + np.sin(half) * _GENERATORS[gate.name]
            matrices[qubit] = turn @ matrices[qubit]
        for wire in self.head.readout:  # Each is turned while it leads, and then goes last.
            states = states.reshape(len(angles), 2, -1).mT @ matrices[wire].mT
        return np.asarray(states.real**2 + states.imag**2).reshape(len(angles), -1)


@memoised
def last_turns(template: Template) -> LastTurns | None:
    """Of a unitary circuit. `None` where the cut would save nothing."""
    ending = takewhile(lambda gate: gate.name in _GENERATORS, reversed(template.gates))
    turns, wires = tuple(ending)[::-1], template.measured
    if not turns or len(simplify(template).template.gates) < _GATES_PER_TURN * len(wires):
        return None
    gates = template.gates[: -len(turns)]
    head = Template(template.n_qubits, gates, wires, amplitudes=True)
    return LastTurns(head, turns) if simplify(head).template.n_qubits == len(wires) else None


def runs_of(angles: Floats) -> tuple[Ints, Ints]:
    """The first row of each run of equal rows, and the run that each row is in."""
    starts = np.append(True, (angles[1:] != angles[:-1]).any(1))
    return np.flatnonzero(starts), starts.cumsum() - 1
