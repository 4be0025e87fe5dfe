"""The two ways to the overlap of a circuit's states: each state, or one undone by the other."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from pytket.circuit import Circuit, OpType
from sympy import Symbol

from qexec.circuits.angles import Affine, AngleMap
from qexec.circuits.lowering import affine_of, gate_angles
from qexec.circuits.memo import memoised
from qexec.circuits.template import Gate, Template
from qexec.support.arrays import Floats


class Mirrored(NamedTuple):
    """A circuit and then its inverse at other angles. The chance of surviving is the overlap.

    The halves are joined as written. Simplified first, each would lose its last phases.
    """

    template: Template
    undoing: AngleMap
    """From the circuit's slots to those of the second half."""

    def angles(self, first: Floats, second: Floats) -> Floats:
        return np.hstack([first, self.undoing(second)])


@memoised
def state_of(template: Template) -> Template:
    """Asks for the amplitudes of the qubits that a unitary circuit acts on."""
    acting = {qubit for gate in template.gates if gate.name != "Barrier" for qubit in gate.qubits}
    return replace(template, readout=tuple(sorted(acting)), amplitudes=True)


@memoised
def mirrored(template: Template) -> Mirrored:
    gates, variables = list(template.gates), list[Affine]()
    for gate, own in reversed(list(gate_angles(template))):
        if gate.name == "Barrier":
            gates.append(gate)
            continue
        for name, places, formulas in _inverse(gate.name, len(gate.qubits), len(own)):
            angles = [formula.substituted(own) for formula in formulas]
            constants = tuple(None if angle.terms else angle.constant for angle in angles)
            gates.append(Gate(name, tuple(gate.qubits[at] for at in places), constants))
            variables += [angle for angle in angles if angle.terms]
    zeros = tuple((qubit, 0) for qubit in state_of(template).readout)
    pair = replace(template, gates=tuple(gates), readout=(), postselect=zeros)
    return Mirrored(pair, AngleMap.of(variables))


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
