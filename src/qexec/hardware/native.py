"""From basic gates to a device's own, with the fewest CZ gates and SX pulses.

Every variable angle stays affine in the slots. A symbolic squash would save no pulse that matters,
and its angles are singular at values as plain as 0.
"""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Op, rebased
from qexec.circuits.merging import merge_rotations
from qexec.circuits.single_qubit import IDENTITY, Matrix, euler_angles, rotation

Entanglers = Mapping[frozenset[int], tuple[str, tuple[int, ...]]]
"""The gate that a pair of qubits has, and the order of its qubits."""

_TOLERANCE = 1e-10
# Each turns its axis into Z.
_TO_Z = {"Rx": rotation("Ry", -0.5), "Ry": rotation("Rx", 0.5), "Rz": IDENTITY}


def with_cz_only(ops: Iterable[Op]) -> list[Op]:
    """The same gates, with CZ as the only one on two qubits.

    A SWAP takes three CZ gates, but adds only one to a gate just before it on the same pair.
    """
    parts: list[list[Op]] = []
    latest: dict[int, tuple[int, Op]] = {}
    for op in ops:
        at, before = latest.get(op.qubits[0], (-1, op))
        follows = at >= 0 and len(op.qubits) == 2 and latest.get(op.qubits[1]) == (at, before)
        fuses = follows and before.name in ("CZ", "CX", "ZZPhase")
        if op.name == "SWAP" and fuses and not (op.condition or before.condition):
            parts[at] = _then_swap(before)
        else:
            at = len(parts)
            parts.append([part._replace(condition=op.condition) for part in _as_cz(op)])
        latest |= dict.fromkeys(op.qubits, (at, op))
    return [op for part in parts for op in part]


def _as_cz(op: Op) -> list[Op]:
    if len(op.qubits) == 1 or op.name in ("CZ", "Barrier"):
        return [op]
    a, b = op.qubits
    if op.name == "CX":
        return _cx(a, b)
    middle = _cx(b, a) if op.name == "SWAP" else [Op("Rz", (b,), op.angle)]
    return [*_cx(a, b), *middle, *_cx(a, b)]


def _then_swap(op: Op) -> list[Op]:
    a, b = op.qubits
    cx_then_swap = [*_cx(b, a), *_cx(a, b)]
    if op.name == "CX":
        return cx_then_swap
    if op.name == "CZ":
        return [_turn(b, 0.5), *cx_then_swap, _turn(a, -0.5)]
    return [*_cx(a, b), Op("Rz", (b,), op.angle), *cx_then_swap]


def _cx(control: int, target: int) -> list[Op]:
    return [_turn(target, -0.5), Op("CZ", (control, target)), _turn(target, 0.5)]


def _turn(qubit: int, angle: float) -> Op:
    return Op("Ry", (qubit,), Affine(angle))


def merged(ops: Iterable[Op]) -> list[Op]:
    """Merge what lowering has brought together, within each stretch of plain gates."""
    result: list[Op] = []
    for (condition, unitary), group in groupby(ops, _kind):
        stretch = list(group)
        result += merge_rotations(stretch) if unitary and not condition else stretch
    return result


def to_native(ops: Iterable[Op], entanglers: Entanglers) -> list[Op]:
    """Rotations and CZ as Rz, SX, X and the gate that each pair of qubits has."""
    native = []
    for (condition, unitary), group in groupby(ops, _kind):
        stretch = list(group)
        parts = _unitary(stretch, entanglers) if unitary else stretch
        native += [part._replace(condition=condition) for part in parts]
    return native


def _kind(op: Op) -> tuple[tuple[tuple[int, int], ...], bool]:
    return op.condition, op.name not in ("Measure", "Reset")


def _unitary(ops: Iterable[Op], entanglers: Entanglers) -> Iterator[Op]:
    runs: dict[int, list[Op]] = {}
    for op in ops:
        for part in _on_coupler(*entanglers[frozenset(op.qubits)]) if op.name == "CZ" else [op]:
            if len(part.qubits) == 1 and part.name != "Barrier":
                runs.setdefault(part.qubits[0], []).append(part)
                continue
            for qubit in part.qubits:
                yield from _run(qubit, runs.pop(qubit, []))
            yield part
    for qubit, run in runs.items():
        yield from _run(qubit, run)


@lru_cache(maxsize=4096)
def _on_coupler(name: str, qubits: tuple[int, ...]) -> list[Op]:
    """pytket's way to make CZ from one `name` gate on these qubits, in their order."""
    ops = rebased("CZ", 2, 0, frozenset({name, "Rz", "Rx"}))
    return [op._replace(qubits=tuple(qubits[at] for at in op.qubits)) for op in ops]


def _run(qubit: int, run: list[Op]) -> Iterator[Op]:
    """One qubit's rotations. Variable ones become Rz, with constant unitaries between them."""
    unitary, variable = IDENTITY, Affine()
    for op in run:
        if not op.angle.terms:
            unitary = rotation(op.name, op.angle.constant) @ unitary
            continue
        turn = _TO_Z[op.name]
        variable = yield from _pulses(qubit, variable, turn @ unitary)
        unitary, variable = turn.conj().T, Affine.total([variable, op.angle])
    yield from _rz(qubit, (yield from _pulses(qubit, variable, unitary)))


def _pulses(qubit: int, waiting: Affine, unitary: Matrix) -> Generator[Op, None, Affine]:
    """Emit Rz(`waiting`) and then `unitary`, but return its last Rz, which may merge further."""
    before, tilt, after = euler_angles(unitary)
    first = Affine.total([waiting, Affine(before)])
    if abs(tilt) < _TOLERANCE:
        return Affine.total([first, Affine(after)])
    if abs(tilt - 0.5) < _TOLERANCE or abs(tilt - 1) < _TOLERANCE:
        yield from _rz(qubit, Affine.total([first, Affine(-0.5)]))
        yield Op("SX" if tilt < 0.75 else "X", (qubit,))
        return Affine(after + 0.5)
    yield from _rz(qubit, first)
    yield from (Op("SX", (qubit,)), Op("Rz", (qubit,), Affine(tilt + 1)), Op("SX", (qubit,)))
    return Affine(after + 1)


def _rz(qubit: int, angle: Affine) -> Iterator[Op]:
    if angle.terms or abs(math.remainder(angle.constant, 2)) > _TOLERANCE:
        yield Op("Rz", (qubit,), angle)
