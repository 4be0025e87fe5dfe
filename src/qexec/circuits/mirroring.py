"""The two ways to the overlap of a circuit's states: each state, or one undone by the other."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from pytket.circuit import Circuit, OpType
from sympy import Symbol

from qexec.circuits.angles import Affine, AngleMap
from qexec.circuits.lowering import Op, affine_of, gate_angles, lower, rewritten
from qexec.circuits.memo import memoised
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Gate, Template
from qexec.support.arrays import Floats


class Mirrored(NamedTuple):
    """A circuit and then its inverse at other angles. The chance of surviving is the overlap."""

    template: Template
    slots: AngleMap
    """From those of the first row, followed by those of the second."""

    def angles(self, first: Floats, second: Floats) -> Floats:
        return np.asarray(self.slots(np.hstack([first, second])))


@memoised
def state_of(template: Template) -> Template:
    """Asks for the amplitudes of the qubits that a unitary circuit acts on."""
    acting = {qubit for gate in template.gates if gate.name != "Barrier" for qubit in gate.qubits}
    return replace(template, readout=tuple(sorted(acting)), amplitudes=True)


@memoised
def mirrored(template: Template) -> Mirrored:
    """With its gates as written, so that a backend treats it as it would any user's circuit."""
    gates, variables = list(template.gates), [*map(Affine.slot, range(template.n_slots))]
    second = _second_slots(template)
    for gate, own in reversed(list(gate_angles(template))):
        if gate.name == "Barrier":
            gates.append(gate)
            continue
        for name, places, formulas in _inverse(gate.name, len(gate.qubits), len(own)):
            angles = [formula.substituted(own).substituted(second) for formula in formulas]
            constants = tuple(None if angle.terms else angle.constant for angle in angles)
            gates.append(Gate(name, tuple(gate.qubits[at] for at in places), constants))
            variables += [angle for angle in angles if angle.terms]
    zeros = tuple((qubit, 0) for qubit in state_of(template).readout)
    pair = replace(template, gates=tuple(gates), readout=(), postselect=zeros)
    return Mirrored(pair, AngleMap.of(variables))


@memoised
def mirrored_narrowly(template: Template) -> Mirrored:
    """The same for an exact simulator, in an order that lets its qubits finish one after another.

    A ladder of gates and then its mirror image would keep them all in use until the end.
    """
    form, variables = simplify(state_of(template))
    ops = [op._replace(angle=op.angle.substituted(variables)) for op in lower(form)]
    ops, second = _without_fixed_end(_with_joined_phases(ops)), _second_slots(template)
    undone = [op._replace(angle=op.angle.substituted(second).scaled(-1)) for op in _backwards(ops)]
    zeros = tuple((qubit, 0) for qubit in form.readout)
    blank = Template(form.n_qubits, (), (), zeros)
    pair, angles = rewritten(blank, [*ops, *undone])
    return Mirrored(pair, AngleMap.of(angles))


def _second_slots(template: Template) -> list[Affine]:
    return [Affine.slot(template.n_slots + slot) for slot in range(template.n_slots)]


def _with_joined_phases(ops: list[Op]) -> list[Op]:
    """CX, Rz on its target and the same CX are one diagonal gate."""
    kept, on = dict[int, Op](), defaultdict[int, list[int]](lambda: [-1, -1])
    for at, op in enumerate(ops):
        before, last = on[op.qubits[-1]][-2:]
        closes = op.name == "CX" and on[op.qubits[0]][-1] == before and kept.get(before) == op
        if closes and kept[last].name == "Rz":
            kept[before] = Op("ZZPhase", op.qubits, kept.pop(on[op.qubits[1]].pop()).angle)
            continue
        kept[at] = op
        for qubit in op.qubits:
            on[qubit].append(at)
    return list(kept.values())


def _without_fixed_end(ops: list[Op]) -> list[Op]:
    """What does the same to both states leaves their overlap as it is."""
    kept, varying = [], set[int]()
    for op in reversed(ops):
        if op.angle.terms or not varying.isdisjoint(op.qubits):
            kept.append(op)
            varying.update(op.qubits)
    return kept[::-1]


def _backwards(ops: list[Op]) -> list[Op]:
    """Layer by layer. The diagonal gates of a layer commute, and so keep their order."""
    latest, latest_move, layers = Counter[int](), Counter[int](), []
    for op in ops:
        moves = op.name not in ("Rz", "ZZPhase", "CZ")
        layers.append(1 + max((latest if moves else latest_move)[qubit] for qubit in op.qubits))
        for qubit in op.qubits:
            latest[qubit] = max(latest[qubit], layers[-1])
            latest_move[qubit] = layers[-1] if moves else latest_move[qubit]
    return [ops[at] for at in sorted(range(len(ops)), key=lambda at: -layers[at])]


@cache
def _inverse(name: str, n_qubits: int, n_angles: int) -> list[tuple[str, list[int], list[Affine]]]:
    """By pytket, which keeps a gate's name where it can, so that the same noise attaches to it."""
    symbols = [Symbol(f"a{position}") for position in range(n_angles)]
    circuit = Circuit(n_qubits).add_gate(OpType[name], symbols, list(range(n_qubits)))
    return [
        (
            command.op.type.name,
            [qubit.index[0] for qubit in command.qubits],
            [affine_of(parameter, symbols) for parameter in command.op.params],
        )
        for command in circuit.dagger().get_commands()
    ]
