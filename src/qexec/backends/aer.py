"""Ideal shots on Aer: one compilation per shape, and an array of angles per call."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer.library import SaveProbabilities, SaveStatevector, SetStatevector

from qexec.backends.aer_shots import FEW_QUBITS, FEW_QUBITS_SHOT_BY_SHOT, AerCircuit, run_rows
from qexec.backends.last_turns import last_turns, runs_of
from qexec.backends.simulator import Simulator, Task, in_blocks, is_sparse
from qexec.circuits.clifford import as_clifford
from qexec.circuits.memo import memoised
from qexec.circuits.simplify import simplify, slot_map
from qexec.circuits.template import Template
from qexec.circuits.to_qiskit import append_gates, to_measured_qiskit
from qexec.measurements.kinds import Reading
from qexec.measurements.request import Request
from qexec.measurements.samples import Samples
from qexec.measurements.tally import Tally, gather, sample, surviving
from qexec.support.arrays import Floats, Ints, pad_to

_BLOCK_AMPLITUDES = 1 << 20
_MOST_BLOCK_ROWS = 4096
_ROWS_PER_EXPERIMENT = 6
_LEAST_PACKED_ROWS, _MOST_PACKED_QUBITS, _MOST_PACKED_GATES = 150, 8, 200
_MOST_TALLIED_QUBITS = 12
_LEAST_ROWS_PER_STATE = 2


class AerBackend(Simulator):
    name = "aer"

    @property
    def most_qubits_of_a_state(self) -> int:
        return FEW_QUBITS if type(self) is AerBackend else 0

    def check(self, templates: Sequence[Template]) -> None:
        for template in templates:
            if (form := simplify(template).template).n_qubits > FEW_QUBITS:
                _measured(form).method()

    def tasks(self, request: Request) -> list[Task]:
        forms = (simplify(template).template for template in request.batch.templates)
        tallied = all(len(f.readout) <= _MOST_TALLIED_QUBITS and _is_saved(f) for f in forms)
        tallied &= not is_sparse(request)
        groups = (
            (partial(_block, template, tallied), rows, angles, _block_rows(template))
            for template, rows, angles in request.batch.by_template()
        )
        return in_blocks(request, groups)

    def joined(self, request: Request, parts: list[Any]) -> Reading:
        return parts if isinstance(parts[0], Samples) else gather(*zip(*parts, strict=True))


def _is_saved(form: Template) -> bool:
    """Whether Aer gives the probabilities, from which shots are drawn here."""
    if form.dynamic_features or len(form.measured) > FEW_QUBITS:
        return False
    return form.n_qubits <= FEW_QUBITS or _measured(form).method() == "automatic"


def _block_rows(template: Template) -> int:
    return min(max(_BLOCK_AMPLITUDES >> simplify(template).template.n_qubits, 1), _MOST_BLOCK_ROWS)


def _block(
    template: Template, tallied: bool, rows: Ints, angles: Floats, shots: int, generator: Generator
) -> tuple[Ints, Tally] | Samples:
    """The simplified form has no controlled rotation, whose bound angle Aer would ignore."""
    form = simplify(template).template
    if not _is_saved(form):
        return _measured(form).samples(rows, _radians(template, angles), shots, generator)
    if form.amplitudes:
        states = _states(template, angles)
        return rows, Tally(np.hstack([states.real, states.imag]))
    first, runs = runs_of(angles)
    joint = surviving(form, _probabilities(template, angles[first]))[runs]
    tally = Tally(sample(joint, shots, generator, not form.postselect), np.full(len(rows), shots))
    return (rows, tally) if tallied else Samples.of_tally(form, rows, tally)


def _radians(template: Template, angles: Floats) -> Floats:
    return np.asarray(np.pi * slot_map(template)(angles))


def _states(template: Template, angles: Floats) -> Any:
    form = simplify(template).template
    cubes = _saved(form, _radians(template, angles)).reshape(-1, *[2] * form.n_qubits)
    axes = (form.n_qubits - qubit for qubit in form.readout)  # Qiskit's first is the last axis.
    return cubes.transpose(0, *axes).reshape(len(angles), -1)


def _probabilities(template: Template, angles: Floats) -> Floats:
    """(rows, outcomes of the measured wires)."""
    if len(angles) >= _LEAST_ROWS_PER_STATE and (cut := last_turns(template)):
        first, runs = runs_of(own := angles[:, : cut.head.n_slots])
        if len(angles) >= _LEAST_ROWS_PER_STATE * len(first):
            return cut.probabilities(_states(cut.head, own[first])[runs], angles)
    return _saved(simplify(template).template, _radians(template, angles))


@memoised
def _measured(form: Template) -> AerCircuit:
    clifford = as_clifford(form) if form.n_qubits > FEW_QUBITS_SHOT_BY_SHOT else None
    return AerCircuit(to_measured_qiskit(clifford or form), form)


@memoised
def _compile(form: Template, repeats: int) -> Any:
    """The circuit `repeats` times over, each from the zero state and with its own parameters."""
    circuit, qubits = QuantumCircuit(form.n_qubits), range(form.n_qubits)
    slots = iter(ParameterVector("slot", repeats * form.n_slots))
    wires = form.measured[::-1]  # Qiskit's first is least significant.
    for repeat in range(repeats):
        if repeat:
            circuit.append(SetStatevector(np.eye(1, 1 << form.n_qubits)[0]), qubits)
        _append_fused(circuit, form, slots)
        if form.amplitudes:
            circuit.append(SaveStatevector(len(qubits), label=f"row{repeat}"), qubits)
        else:
            circuit.append(SaveProbabilities(len(wires), label=f"row{repeat}"), wires)
    return circuit


def _append_fused(circuit: Any, form: Template, slots: Iterator[Any]) -> None:
    """Rz, Ry and Rz in a row become one U gate, since most of a gate's cost is Aer's overhead."""
    waiting: dict[int, dict[str, Any]] = {}

    def flush(qubit: int) -> None:
        if "y" in (turns := waiting.pop(qubit, {})):
            circuit.u(turns["y"], turns.get("after", 0), turns.get("before", 0), qubit)
        elif turns:
            circuit.rz(turns["before"], qubit)

    for gate in form.gates:
        if gate.name not in ("Ry", "Rz"):
            for qubit in gate.qubits:
                flush(qubit)
            append_gates(circuit, [gate], range(form.n_qubits), slots)
            continue
        (qubit,), (angle,) = gate.qubits, gate.angles
        turns = waiting.get(qubit, {})
        part = "y" if gate.name == "Ry" else "after" if "y" in turns else "before"
        if part in turns:
            flush(qubit)
            part = part.replace("after", "before")
        waiting.setdefault(qubit, {})[part] = next(slots) if angle is None else np.pi * angle
    for qubit in list(waiting):
        flush(qubit)


def _saved(form: Template, radians: Floats) -> Floats:
    """(rows, outcomes of the measured wires): their probabilities, or the amplitudes asked for."""
    rows = len(radians)
    if not form.n_slots and rows > 1:
        return np.repeat(_saved(form, radians[:1]), rows, axis=0)
    # On a small circuit, reporting an experiment takes Aer longer than running it.
    small = form.n_qubits <= _MOST_PACKED_QUBITS and len(form.gates) <= _MOST_PACKED_GATES
    repeats = _ROWS_PER_EXPERIMENT if small and rows >= _LEAST_PACKED_ROWS else 1
    experiments = -(-rows // repeats)
    packed = pad_to(radians, experiments * repeats).reshape(experiments, repeats * form.n_slots)
    options = {"method": "statevector", "runtime_parameter_bind_enable": True}
    results = run_rows(_compile(form, repeats), packed, shots=1, **options)
    saved = [getattr(result.data, f"row{at}") for result in results for at in range(repeats)]
    return np.array(saved[:rows])
