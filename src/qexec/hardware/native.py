"""From rotations and CZ to a device's own gates, with the fewest SX pulses.

Every variable angle stays affine in the slots. A symbolic squash would save no pulse that matters,
and its angles are singular at values as plain as 0.
"""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import groupby

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Op
from qexec.circuits.merging import merge_rotations
from qexec.circuits.single_qubit import IDENTITY, Matrix, euler_angles, rotation
from qexec.support.imports import import_in_turn

Entanglers = Mapping[frozenset[int], tuple[str, tuple[int, ...]]]
"""The gate that a pair of qubits has, and the order of its qubits."""

_TOLERANCE = 1e-10
# Each turns its axis into Z.
_TO_Z = {"Rx": rotation("Ry", -0.5), "Ry": rotation("Rx", 0.5), "Rz": IDENTITY}


def merged(ops: Iterable[Op]) -> list[Op]:
    """Merge what lowering has brought together, within each stretch of plain gates."""
    result: list[Op] = []
    for (condition, unitary), group in groupby(ops, _kind):
        stretch = list(group)
        result += merge_rotations(stretch) if unitary and not condition else stretch
    return result


def to_native(ops: Iterable[Op], entanglers: Entanglers) -> list[Op]:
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
    return [op._replace(qubits=tuple(qubits[at] for at in op.qubits)) for op in _cz_from(name)]


@cache
def _cz_from(name: str) -> list[Op]:
    """pytket's way to make CZ from one `name` gate on qubits 0 and 1, in that order."""
    import_in_turn("pytket.passes")
    from pytket.circuit import Circuit, OpType
    from pytket.passes import AutoRebase

    circuit = Circuit(2).CZ(0, 1)
    AutoRebase({OpType[name], OpType.Rz, OpType.Rx}).apply(circuit)
    return [
        Op(c.op.type.name, tuple(q.index[0] for q in c.qubits), Affine(float(sum(c.op.params))))
        for c in circuit.get_commands()
    ]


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
