"""A circuit as a table of identical steps, so that one compiled loop runs any depth.

CX and CZ take no step. They only change which Pauli string each later rotation is about, and a
Pauli string is two bit masks. A step is one real rotation, then a few diagonal phases.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Op
from qexec.support.arrays import Ints

# How far back a rotation looks for a free place. The bound keeps building linear in the depth.
_LOOK_BACK = 64
# The relative time of a step, by its number of phases.
_STEP_COSTS = {1: 1.0, 2: 1.2}


class Pauli(NamedTuple):
    """`sign * X^x Z^z`. Qubit 0 is the most significant bit, as in a qujax statetensor."""

    x: int = 0
    z: int = 0
    sign: int = 1

    def times(self, other: "Pauli") -> "Pauli":
        sign = self.sign * other.sign * _parity_sign(self.z & other.x)
        return Pauli(self.x ^ other.x, self.z ^ other.z, sign)

    def commutes_with(self, other: "Pauli") -> bool:
        return _parity_sign((self.x & other.z) ^ (self.z & other.x)) == 1


class Table(NamedTuple):
    masks: Ints
    """(steps, 2 + phases): the bits that the rotation flips, then those that sign each place."""
    angles: list[Affine]
    """Step by step, the rotation's angle and the phases'. The last step's phases are always 0."""
    z_masks: list[int]
    """At the end, qubit `q` reads the parity of `index & z_masks[q]`."""

    def by_place(self, slots: Sequence[Affine]) -> list[Affine]:
        """The angles in terms of `slots`, as the kernel takes them: place by place."""
        width = self.masks.shape[1] - 1
        return [a.substituted(slots) for place in range(width) for a in self.angles[place::width]]

    def padded(self, steps: int) -> "Table":
        extra = steps - len(self.masks)
        angles = self.angles + [Affine()] * (extra * (self.masks.shape[1] - 1))
        return Table(np.pad(self.masks, ((0, extra), (0, 0))), angles, self.z_masks)


_Rotation = tuple[Pauli, Affine]


def build_tables(circuits: Iterable[tuple[Iterable[Op], int]]) -> list[Table]:
    """From gates and qubit counts. All share the number of phases per step that costs least."""
    strings = [_rotations(ops, n_qubits) for ops, n_qubits in circuits]
    options = {n: [_table(*each, n) for each in strings] for n in _STEP_COSTS}
    return options[
        min(options, key=lambda n: _STEP_COSTS[n] * max(len(t.masks) for t in options[n]))
    ]


def _rotations(ops: Iterable[Op], n_qubits: int) -> tuple[list[_Rotation], list[int]]:
    xs = [Pauli(x=1 << (n_qubits - 1 - qubit)) for qubit in range(n_qubits)]
    zs = [Pauli(z=pauli.x) for pauli in xs]
    rotations = []
    for op in ops:
        a, b = op.qubits[0], op.qubits[-1]
        if op.name == "CX":
            xs[a], zs[b] = xs[a].times(xs[b]), zs[a].times(zs[b])
        elif op.name == "CZ":
            xs[a], xs[b] = xs[a].times(zs[b]), xs[b].times(zs[a])
        elif op.name == "Ry":
            generator = xs[a].times(zs[a])  # -iY = XZ
            sign = generator.sign * _parity_sign(generator.x & generator.z)
            rotations.append((generator, op.angle.scaled(sign)))
        else:
            rotations.append((zs[a] if op.name == "Rz" else zs[a].times(zs[b]), op.angle))
    return rotations, [pauli.z for pauli in zs]


def _table(rotations: list[_Rotation], z_masks: list[int], phases: int) -> Table:
    width = 1 + phases
    places: list[_Rotation | None] = [None] * width
    for rotation in rotations:
        _place(places, rotation, width)
    if any(places[-phases:]):
        places += [None] * width
    paulis, angles = zip(*(place or (Pauli(), Affine()) for place in places), strict=True)
    flips = np.array([pauli.x for pauli in paulis[::width]], np.int32)
    signs = np.array([pauli.z for pauli in paulis], np.int32).reshape(-1, width)
    return Table(np.column_stack([flips, signs]), list(angles), z_masks)


def _place(places: list[_Rotation | None], rotation: _Rotation, width: int) -> None:
    """Take the earliest free place that the rotation commutes back to."""
    is_phase, chosen = rotation[0].x == 0, len(places) + (rotation[0].x == 0)
    for position in reversed(range(max(0, len(places) - _LOOK_BACK), len(places))):
        other = places[position]
        if other is None:
            chosen = position if bool(position % width) == is_phase else chosen
        elif not rotation[0].commutes_with(other[0]):
            break
    if chosen >= len(places):
        places += [None] * width
    places[chosen] = rotation


def _parity_sign(bits: int) -> int:
    return 1 - 2 * (bits.bit_count() & 1)
