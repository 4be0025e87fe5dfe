"""Merge rotations and fuse constant one-qubit gates, leaving rotations about Y and Z only."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import ROTATIONS, Op
from qexec.circuits.single_qubit import (
    IDENTITY,
    PAULIS,
    TOLERANCE,
    Matrix,
    axis_before,
    euler_angles,
    rotation,
)

_HALF_TURN = Affine(1.0)


def merge_rotations(ops: Iterable[Op]) -> list[Op]:
    """Constant gates wait on their qubit and turn the axes of later rotations as they pass."""
    output = _Output()
    waiting: dict[int, Matrix] = {}
    for op in ops:
        qubit = op.qubits[0]
        if op.name not in PAULIS:
            for qubit in op.qubits:
                output.add_unitary(qubit, waiting.pop(qubit, IDENTITY))
            output.add(op)
        elif op.angle.terms:
            waiting[qubit] = _rotate_before(waiting.get(qubit, IDENTITY), op, output)
        else:
            waiting[qubit] = rotation(op.name, op.angle.constant) @ waiting.get(qubit, IDENTITY)
    for qubit, unitary in waiting.items():
        output.add_unitary(qubit, unitary)
    return output.ops()


def _rotate_before(unitary: Matrix, op: Op, output: "_Output") -> Matrix:
    """Emit `op` ahead of the waiting unitary, and return what waits afterwards."""
    if unitary is IDENTITY and op.name != "Rx":
        output.add(op)
        return unitary
    x, y, z = axis_before(unitary, op.name)
    if math.hypot(x, y) < TOLERANCE:
        output.add(Op("Rz", op.qubits, op.angle.scaled(math.copysign(1, z))))
        return unitary
    if abs(z) < TOLERANCE:
        sign = 1 if y > -TOLERANCE else -1
        name, turn, tilt = "Ry", math.atan2(-sign * x, sign * y) / math.pi, 0.0
    else:
        sign, name = 1, "Rz"
        turn, tilt = math.atan2(y, x) / math.pi, math.atan2(math.hypot(x, y), z) / math.pi
    output.add(Op("Rz", op.qubits, Affine(-turn)))
    output.add(Op("Ry", op.qubits, Affine(-tilt)))
    output.add(Op(name, op.qubits, op.angle.scaled(sign)))
    return unitary @ rotation("Rz", turn) @ rotation("Ry", tilt)


def _is_identity(angle: Affine) -> bool:
    return not angle.terms and abs(math.remainder(angle.constant, 2)) < TOLERANCE


class _Output:
    """Gates in order. A gate joins an earlier twin if all that lies between commutes with it.

    Nothing commutes with a barrier on one of its qubits.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[Op, list[Affine]]] = []
        self._open: dict[Hashable, list[Affine]] = {}
        self._moves: Counter[int] = Counter()  # Barriers, and gates that change a Z value.
        self._others: Counter[int] = Counter()  # Gates other than Ry.

    def add(self, op: Op) -> None:
        if op.name in ROTATIONS and _is_identity(op.angle):
            return
        if op.name == "CX":
            self._moves[op.qubits[1]] += 1
        elif op.name == "Barrier":
            self._moves.update(op.qubits)
        blockers = self._others if op.name == "Ry" else self._moves
        place = op.name, frozenset([(qubit, blockers[qubit]) for qubit in op.qubits])
        if op.name == "CX" or place not in self._open:
            self._entries.append((op, []))
            self._open[place] = self._entries[-1][1]
            counts = self._moves if op.name == "Ry" else self._others
            for qubit in op.qubits:
                counts[qubit] += 1
        # Counting a CZ as one half-turn lets a pair of them cancel as rotations do.
        self._open[place].append(op.angle if op.name in ROTATIONS else _HALF_TURN)

    def add_unitary(self, qubit: int, unitary: Matrix) -> None:
        if unitary is not IDENTITY:
            for name, angle in zip(("Rz", "Ry", "Rz"), euler_angles(unitary), strict=True):
                if angle:
                    self.add(Op(name, (qubit,), Affine(angle)))

    def ops(self) -> list[Op]:
        merged = []
        for op, parts in self._entries:
            angle = _tidy(parts[0] if len(parts) == 1 else Affine.total(parts))
            if not _is_identity(angle):
                merged.append(op if angle is op.angle else op._replace(angle=angle))
        return merged


def _tidy(angle: Affine) -> Affine:
    """Make Clifford angles exact again, so that an impossible outcome has probability 0."""
    constant = math.remainder(angle.constant, 2)
    nearest = round(constant * 4) / 4
    constant = nearest if abs(constant - nearest) < TOLERANCE else constant
    return angle if constant == angle.constant else Affine(constant, angle.terms)
