"""Simplify a template once, for every backend: fewer gates, fewer angles and fewer qubits.

The result holds only Ry, Rz, ZZPhase, CX and CZ, and gives the same measured outcomes.
"""

from collections.abc import Iterable
from enum import Enum, auto

from qexec.circuits.angles import Affine, AngleMap
from qexec.circuits.lowering import Op, Rewritten, lower, rewritten
from qexec.circuits.memo import memoised
from qexec.circuits.merging import merge_rotations
from qexec.circuits.template import Template

_MOST_PASSES = 4


class _Need(Enum):
    """What the rest of the circuit can tell about a qubit."""

    NOTHING = auto()
    Z_VALUE = auto()
    EVERYTHING = auto()


def unchanged(template: Template) -> Rewritten:
    return Rewritten(template, tuple(map(Affine.slot, range(template.n_slots))))


@memoised
def simplify(template: Template) -> Rewritten:
    if template.simplified:
        return unchanged(template)
    if template.dynamic_features:
        return rewritten(template, lower(template), simplified=True)
    ops, wire = _without_swaps(lower(template), template.n_qubits)
    measured = {wire[qubit] for qubit in template.measured}
    for _ in range(_MOST_PASSES):
        before = len(ops)
        ops = _light_cone(_from_zero_state(merge_rotations(ops)), measured)
        if len(ops) == before:
            break
    used = sorted(measured.union(*(op.qubits for op in ops)))
    position = {qubit: at for at, qubit in enumerate(used)}
    return rewritten(
        template,
        (op._replace(qubits=tuple(position[qubit] for qubit in op.qubits)) for op in ops),
        n_qubits=max(len(used), 1),
        readout=tuple(position[wire[qubit]] for qubit in template.readout),
        postselect=tuple((position[wire[qubit]], value) for qubit, value in template.postselect),
        simplified=True,
    )


@memoised
def slot_map(template: Template) -> AngleMap:
    """From a template's slots to those of its simplified form."""
    return AngleMap.of(simplify(template).angles)


def live_slots(template: Template) -> set[int]:
    """The slots that can affect what is measured."""
    return {slot for angle in simplify(template).angles for slot in angle.terms}


def _without_swaps(ops: Iterable[Op], n_qubits: int) -> tuple[list[Op], list[int]]:
    """Relabel wires in place of swapping them. Also gives the wire that each qubit ends on."""
    wire, kept = list(range(n_qubits)), []
    for op in ops:
        if op.name == "SWAP":
            a, b = op.qubits
            wire[a], wire[b] = wire[b], wire[a]
        else:
            kept.append(op._replace(qubits=tuple(wire[qubit] for qubit in op.qubits)))
    return kept, wire


def _from_zero_state(ops: list[Op]) -> list[Op]:
    """Drop phases on, and controls by, qubits that are still in the zero state."""
    moved: set[int] = set()
    kept = []
    for op in ops:
        active = tuple(qubit for qubit in op.qubits if qubit in moved)
        if op.name == "Ry" or (op.name == "CX" and op.qubits[0] in moved):
            moved.update(op.qubits)
            kept.append(op)
        elif active == op.qubits:
            kept.append(op)
        elif op.name == "ZZPhase" and active:
            kept.append(Op("Rz", active, op.angle))
    return kept


def _light_cone(ops: list[Op], measured: set[int]) -> list[Op]:
    """Walk back from the measurements, and keep only the gates that can change them."""
    needs = dict.fromkeys(measured, _Need.Z_VALUE)
    kept = []
    for op in reversed(ops):
        after = [needs.get(qubit, _Need.NOTHING) for qubit in op.qubits]
        moves_a_needed_qubit = op.name in ("Ry", "CX") and after[-1] is not _Need.NOTHING
        if not moves_a_needed_qubit and _Need.EVERYTHING not in after:
            continue
        kept.append(op)
        for qubit in op.qubits:
            needs.setdefault(qubit, _Need.Z_VALUE)
        if op.name == "Ry" or (op.name == "CX" and _Need.EVERYTHING in after):
            needs[op.qubits[-1]] = _Need.EVERYTHING
    return kept[::-1]
