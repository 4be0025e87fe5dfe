"""Constant one-qubit unitaries: building them, and taking them apart."""

import cmath
import math
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.complexfloating[Any, Any]]

IDENTITY: Matrix = np.eye(2, dtype=complex)
PAULIS: dict[str, Matrix] = {
    "Rx": np.array([[0, 1], [1, 0]], complex),
    "Ry": np.array([[0, -1j], [1j, 0]]),
    "Rz": np.array([[1, 0], [0, -1]], complex),
}
TOLERANCE = 1e-13


@lru_cache(maxsize=256)
def rotation(axis: str, angle: float) -> Matrix:
    """The matrix of "Rx", "Ry" or "Rz" at an angle in half-turns. Callers share it."""
    half = math.pi * angle / 2
    return math.cos(half) * IDENTITY - 1j * math.sin(half) * PAULIS[axis]


def euler_angles(unitary: Matrix) -> tuple[float, float, float]:
    """Half-turns about Z, then Y, then Z that give `unitary` up to a phase."""
    (a, b), (c, d) = unitary.tolist()
    root = cmath.sqrt(a * d - b * c)
    total, difference = 2 * cmath.phase(d / root), 2 * cmath.phase(c / root)
    tilt = 2 * math.atan2(abs(c), abs(d))
    if abs(c) < TOLERANCE:
        return total / math.pi, 0.0, 0.0
    if abs(d) < TOLERANCE:
        return 0.0, 1.0, difference / math.pi
    return (total - difference) / 2 / math.pi, tilt / math.pi, (total + difference) / 2 / math.pi


def axis_before(unitary: Matrix, axis: str) -> tuple[float, float, float]:
    """The axis of the rotation that, done before `unitary`, equals one about `axis` after it."""
    (z, _), (xy, _) = (unitary.conj().T @ PAULIS[axis] @ unitary).tolist()
    return xy.real, xy.imag, z.real
