"""How each kind of gate meets a user's noise model, as instructions that Aer runs rightly.

A gate that the model names takes that error. Any other is translated into the model's basis, as
Qiskit's transpiler would, and takes the errors of its parts.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from pytket.circuit import OpType
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression, ParameterVector, SessionEquivalenceLibrary
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.transpiler import PassManager, TranspilerError
from qiskit.transpiler.passes import BasisTranslator, HighLevelSynthesis

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import lower, rewritten
from qexec.circuits.template import Gate, Template
from qexec.circuits.to_qiskit import SAMPLE_ANGLE, append_gates, converted

NOISELESS = "qexec-noiseless"  # Aer looks noise up by a gate's label, if it has one.

STANDARD_GATES = get_standard_gate_name_mapping()
# pytket reads both spellings as one gate.
_SYNONYMS = {"u1": "p", "cu1": "cp"}
GATE_NAMES = frozenset(
    {name.lower() for name in OpType.__members__ if not name.endswith("Box")}
    | {"id", "u", "r", "cu", "rxx", "ryy", "rzz", "ccz", "mcx", *_SYNONYMS.values()}
) - {"barrier"}
"""What a circuit's gates can be called, by pytket or by Qiskit."""

# Aer ignores the bound angles of controlled rotations, and its density matrices lack other gates.
_RELIABLE = frozenset(
    {"id", "x", "y", "z", "h", "s", "sdg", "t", "tdg", "sx", "sxdg", "rx", "ry", "rz", "p", "r"}
    | {"u", "u1", "u2", "u3", "cx", "cy", "cz", "ecr", "swap", "rxx", "ryy", "rzz", "rzx", "ccx"}
)


class NoisyGates(NamedTuple):
    """All that decides how a noise model's errors attach to gates."""

    basis: frozenset[str]
    noisy: frozenset[str]

    @classmethod
    def of(cls, model: Any) -> "NoisyGates":
        return cls(frozenset(model.basis_gates), frozenset(model.noise_instructions))


class Instruction(NamedTuple):
    """One instruction, in terms of the qubits and the angles of the gate that it is part of."""

    make: Callable[..., Any]
    """Takes the angles, in radians."""
    qubits: tuple[int, ...]
    angles: tuple[Affine, ...]
    label: str
    """The name of its error in the model, or `NOISELESS`."""


def is_unitary(gate: Gate) -> bool:
    """Whether it is a gate in the narrow sense: no barrier, measurement or reset."""
    return gate.name not in ("Barrier", "Measure", "Reset")


@lru_cache(maxsize=512)
def steps_of(name: str, n_qubits: int, n_angles: int, model: NoisyGates) -> tuple[Instruction, ...]:
    """The instructions by which Aer runs one kind of gate with the errors that it should take."""
    circuit, twin = _in_qiskit(name, n_qubits, n_angles)
    for label in (twin, _SYNONYMS.get(twin), name.lower()):
        if label in model.noisy:
            return tuple(_with_error(circuit, label))
    parts = list(_parts(circuit if twin in model.basis else _in_basis(circuit, model.basis)))
    if twin in model.basis or not any(part.data[0].name in model.noisy for part in parts):
        return tuple(_steps(circuit, NOISELESS))
    labels = (part.data[0].name for part in parts)
    return tuple(
        step
        for part, label in zip(parts, labels, strict=True)
        for step in (_with_error(part, label) if label in model.noisy else _steps(part, NOISELESS))
    )


def amplified(steps: tuple[Instruction, ...], factor: int | None) -> Iterator[Instruction]:
    """Each error acts `factor` times, by way of identities that bear its label."""
    for step in steps:
        again = Instruction(partial(_identity, len(step.qubits)), step.qubits, (), step.label)
        yield from (step, *[again] * ((factor or 1) - 1) * (step.label != NOISELESS))


@lru_cache(maxsize=512)
def turns_of(make: Callable[..., Any], n_qubits: int, n_angles: int) -> tuple[Instruction, ...]:
    """One of those instructions as constant gates and Rz."""
    if isinstance(make, partial):  # An identity, which only bears a label.
        return ()
    if not n_angles:
        return (Instruction(make, tuple(range(n_qubits)), (), NOISELESS),)
    circuit = QuantumCircuit(n_qubits)
    circuit.append(make(*ParameterVector("own", n_angles)), circuit.qubits)
    return tuple(_steps(_translated(circuit, frozenset({"rz", "sx", "h", "cx"})), NOISELESS))


def _in_qiskit(name: str, n_qubits: int, n_angles: int) -> tuple[Any, str]:
    """The gate with a parameter for each angle, and Qiskit's name for it, or else pytket's."""
    sample = converted(name, n_qubits, n_angles)
    twin = sample.data[0].name if len(sample.data) == 1 else name.lower()
    if not n_angles:
        return sample, twin
    circuit, own = QuantumCircuit(n_qubits), list(ParameterVector("own", n_angles))
    fixed = [float(angle) for angle in sample.data[0].params]
    alike = len(sample.data) == 1 and np.allclose(fixed[:n_angles], math.pi * SAMPLE_ANGLE)
    if alike and twin in STANDARD_GATES:
        circuit.append(STANDARD_GATES[twin].base_class(*own, *fixed[n_angles:]), circuit.qubits)
        return circuit, twin
    alone = Template(n_qubits, (Gate(name, tuple(range(n_qubits)), (None,) * n_angles),), ())
    form, angles = rewritten(alone, lower(alone))
    radians = (
        math.pi * angle.constant + sum(weight * own[at] for at, weight in angle.terms.items())
        for angle in angles
    )
    append_gates(circuit, form.gates, range(n_qubits), radians)
    return circuit, twin


def _in_basis(circuit: Any, basis: frozenset[str]) -> Any:
    """A basis that cannot express the gate is completed, as sparingly as possible."""
    for names in (basis, basis | {"u"}):
        with suppress(TranspilerError):
            return _translated(circuit, names)
    return _translated(circuit, basis | {"u", "cx"})


def _translated(circuit: Any, basis: frozenset[str]) -> Any:
    library, names = SessionEquivalenceLibrary, sorted(basis & STANDARD_GATES.keys())
    if circuit.count_ops().keys() <= basis:
        return circuit
    opening = HighLevelSynthesis(
        equivalence_library=library, basis_gates=names, qubits_initially_zero=False
    )
    return PassManager([opening, BasisTranslator(library, names)]).run(circuit)


def _parts(circuit: Any) -> Iterator[Any]:
    for instruction in circuit.data:
        part = circuit.copy_empty_like()
        part.append(instruction)
        yield part


def _with_error(circuit: Any, label: str) -> list[Instruction]:
    """If Aer cannot run the gate itself, an identity that bears the label follows its parts."""
    if len(circuit.data) == 1 and circuit.data[0].name in _RELIABLE:
        return _steps(circuit, label)
    qubits = _qubits(circuit, circuit.data[0]) if len(circuit.data) == 1 else None
    qubits = qubits or tuple(range(circuit.num_qubits))
    return [
        *_steps(circuit, NOISELESS),
        Instruction(partial(_identity, len(qubits)), qubits, (), label),
    ]


def _identity(n_qubits: int, label: str) -> Any:
    return UnitaryGate(np.eye(1 << n_qubits), label=label)


def _steps(circuit: Any, label: str) -> list[Instruction]:
    plain = _translated(circuit, _RELIABLE)
    return [
        Instruction(
            each.operation.base_class, _qubits(plain, each), tuple(map(_affine, each.params)), label
        )
        for each in plain.data
    ]


def _qubits(circuit: Any, instruction: Any) -> tuple[int, ...]:
    return tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)


def _affine(radians: Any) -> Affine:
    """In half-turns. Qiskit's rules only ever scale and add angles."""
    if not isinstance(radians, ParameterExpression):
        return Affine(radians / math.pi)
    weights = {own.index: float(radians.gradient(own)) for own in radians.parameters}
    constant = float(radians.bind(dict.fromkeys(radians.parameters, 0)))
    return Affine(constant / math.pi, dict(sorted(weights.items())))
