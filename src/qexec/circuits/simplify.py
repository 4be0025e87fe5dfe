"""Simplify a template once, for every backend: fewer gates, fewer angles and fewer qubits.

The result holds only Ry, Rz, ZZPhase, CX and CZ, and gives the same measured outcomes. A device's
form also holds the user's barriers and delays.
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
    """A template as its own rewritten form, for a backend that must run it as written."""
    return Rewritten(template, tuple(map(Affine.slot, range(template.n_slots))))


@memoised
def simplify(template: Template) -> Rewritten:
    """The smallest form for an ideal simulator, to which barriers and delays mean nothing."""
    return _simplified(template, frozenset())


@memoised
def simplify_for_device(template: Template) -> Rewritten:
    """The smallest form for a device, on which barriers and delays hold.

    Gates merge only between barriers, and none is pruned from a qubit that meets one.
    """
    return _simplified(template, template.fenced) if template.fenced else simplify(template)


def _simplified(template: Template, fenced: frozenset[int]) -> Rewritten:
    if template.simplified:
        return unchanged(template)
    lowered = lower(template, barriers=bool(fenced))
    if template.dynamic_features:
        return rewritten(template, lowered, simplified=True)
    ops, wire = _without_swaps(lowered, template.n_qubits, fenced)
    measured = {wire[qubit] for qubit in template.measured}
    whole = fenced | {wire[qubit] for qubit in template.readout if template.coherent}
    for _ in range(_MOST_PASSES):
        before = len(ops)
        ops = _light_cone(_from_zero_state(merge_rotations(ops), fenced), measured, whole)
        if len(ops) == before:
            break
    used = sorted(measured | _busy(ops))
    position = {qubit: at for at, qubit in enumerate(used)}
    placed = (tuple(position[qubit] for qubit in op.qubits if qubit in position) for op in ops)
    return rewritten(
        template,
        (op._replace(qubits=qubits) for op, qubits in zip(ops, placed, strict=True) if qubits),
        n_qubits=max(len(used), 1),
        readout=tuple(position[wire[qubit]] for qubit in template.readout),
        postselect=tuple((position[wire[qubit]], value) for qubit, value in template.postselect),
        simplified=True,
    )


@memoised
def slot_map(template: Template) -> AngleMap:
    """From a template's slots to those of its simplified form."""
    return AngleMap.of(simplify(template).angles)


@memoised
def device_slot_map(template: Template) -> AngleMap:
    """From a template's slots to those of its form for a device."""
    return AngleMap.of(simplify_for_device(template).angles)


def live_slots(template: Template) -> set[int]:
    """The slots that can affect what is measured."""
    return {slot for angle in simplify(template).angles for slot in angle.terms}


def _busy(ops: Iterable[Op]) -> set[int]:
    """The qubits that have a gate, or a delay for which a barrier makes others wait."""
    acting: set[int] = set()
    delayed: set[int] = set()
    for op in ops:
        if op.wait:
            delayed.update(op.qubits)
        else:
            acting.update(delayed.intersection(op.qubits) if op.name == "Barrier" else op.qubits)
    return acting


def _without_swaps(
    ops: Iterable[Op], n_qubits: int, fenced: frozenset[int]
) -> tuple[list[Op], list[int]]:
    """Relabel wires in place of swapping them. Also gives the wire that each qubit ends on."""
    wire, kept = list(range(n_qubits)), []
    for op in ops:
        wires = tuple(wire[qubit] for qubit in op.qubits)
        if op.name != "SWAP":
            kept.append(op if wires == op.qubits else op._replace(qubits=wires))
        elif fenced.isdisjoint(op.qubits):
            wire[op.qubits[1]], wire[op.qubits[0]] = wires
        else:  # Relabelling would carry it across the barrier.
            kept += [Op("CX", wires), Op("CX", wires[::-1]), Op("CX", wires)]
    return kept, wire


def _from_zero_state(ops: list[Op], fenced: frozenset[int]) -> list[Op]:
    """Drop phases on, and controls by, qubits that are still in the zero state."""
    moved: set[int] = set()
    kept = []
    for op in ops:
        if moved.issuperset(op.qubits):
            kept.append(op)
            continue
        active = tuple(qubit for qubit in op.qubits if qubit in moved)
        moves = op.name == "Ry" or (op.name == "CX" and op.qubits[0] in moved)
        if moves or not fenced.isdisjoint(op.qubits):
            moved.update(op.qubits)
            kept.append(op)
        elif op.name == "ZZPhase" and active:
            kept.append(Op("Rz", active, op.angle))
    return kept


def _light_cone(ops: list[Op], measured: set[int], whole: frozenset[int]) -> list[Op]:
    """Keep only the gates that can change the measurements, or any property of a `whole` qubit."""
    needs = dict.fromkeys(measured, _Need.Z_VALUE) | dict.fromkeys(whole, _Need.EVERYTHING)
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
