"""A circuit as a table of identical steps, so that one compiled loop runs any depth.

CX and CZ take no step. They only change which Pauli string each later rotation is about, and a
Pauli string is two bit masks. A step is one real rotation, then one diagonal phase.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qexec.arrays import Ints
from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Op

# How far back a rotation looks for a free place. The bound keeps building linear in the depth.
_LOOK_BACK = 48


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
    """(steps, 3): the bits that the rotation flips, those that sign it, and those of the phase."""
    angles: list[Affine]
    """Each step's rotation angle and phase angle, interleaved. The last phase is always 0."""
    z_masks: list[int]
    """At the end, qubit `q` reads the parity of `index & z_masks[q]`."""

    def padded(self, steps: int) -> "Table":
        extra = steps - len(self.masks)
        masks = np.pad(self.masks, ((0, extra), (0, 0)))
        return Table(masks, self.angles + [Affine()] * (2 * extra), self.z_masks)


def build_table(ops: Iterable[Op], n_qubits: int) -> Table:
    xs = [Pauli(x=1 << (n_qubits - 1 - qubit)) for qubit in range(n_qubits)]
    zs = [Pauli(z=pauli.x) for pauli in xs]
    places: list[tuple[Pauli, Affine] | None] = [None, None]
    for op in ops:
        a, b = op.qubits[0], op.qubits[-1]
        if op.name == "CX":
            xs[a], zs[b] = xs[a].times(xs[b]), zs[a].times(zs[b])
        elif op.name == "CZ":
            xs[a], xs[b] = xs[a].times(zs[b]), xs[b].times(zs[a])
        elif op.name == "Ry":
            generator = xs[a].times(zs[a])  # -iY = XZ
            sign = generator.sign * _parity_sign(generator.x & generator.z)
            _place(places, generator, op.angle.scaled(sign))
        else:
            _place(places, zs[a] if op.name == "Rz" else zs[a].times(zs[b]), op.angle)
    if places[-1] is not None:
        places += [None, None]
    paulis, angles = zip(*(place or (Pauli(), Affine()) for place in places), strict=True)
    masks = [(y.x, y.z, z.z) for y, z in zip(paulis[::2], paulis[1::2], strict=True)]
    return Table(np.array(masks, np.int32), list(angles), [pauli.z for pauli in zs])


def _place(places: list[tuple[Pauli, Affine] | None], pauli: Pauli, angle: Affine) -> None:
    """Take the earliest free place that the rotation commutes back to. Odd places are phases."""
    kind, chosen = int(pauli.x == 0), None
    for position in reversed(range(max(0, len(places) - _LOOK_BACK), len(places))):
        other = places[position]
        if other is None:
            chosen = position if position % 2 == kind else chosen
        elif not pauli.commutes_with(other[0]):
            break
    if chosen is None:
        chosen = len(places) + kind
        places += [None, None]
    places[chosen] = pauli, angle


def _parity_sign(bits: int) -> int:
    return 1 - 2 * (bits.bit_count() & 1)
