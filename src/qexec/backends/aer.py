"""Ideal shots on Aer: one compilation per shape, and an array of angles per call."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities, SetStatevector

from qexec.backends.simulator import Simulator, Task, in_blocks
from qexec.circuits.memo import memoised
from qexec.circuits.simplify import simplify, slot_map
from qexec.circuits.template import Template
from qexec.circuits.to_qiskit import append_gates, to_measured_qiskit
from qexec.errors import ExecutionError
from qexec.measurements.kinds import Reading
from qexec.measurements.request import Request
from qexec.measurements.tally import Tally, gather, sample, surviving
from qexec.support.arrays import Floats, Ints, pad_to, row_blocks
from qexec.support.limits import check_memory

_BLOCK_AMPLITUDES = 1 << 20
_MOST_BLOCK_ROWS = 4096
_ROWS_PER_EXPERIMENT = 6
_LEAST_PACKED_ROWS, _MOST_PACKED_QUBITS, _MOST_PACKED_GATES = 150, 8, 200
# Run shot by shot, Aer seeds row i's shot j with seed + 2113 i + j. More would replay a neighbour.
_MOST_SHOTS_PER_SEED = 2048


class AerBackend(Simulator):
    name = "aer"

    def check(self, templates: Sequence[Template]) -> None:
        for template in templates:
            n = simplify(template).template.n_qubits
            check_memory(32 << n, f"Simulating {n} qubits", "Use fewer qubits, or a device.")

    def tasks(self, request: Request) -> list[Task]:
        groups = (
            (partial(_block, template), rows, angles, _block_rows(template))
            for template, rows, angles in request.batch.by_template()
        )
        return in_blocks(request, groups)

    def joined(self, request: Request, parts: list[Any]) -> Reading:
        return gather(*zip(*parts, strict=True))


def _block_rows(template: Template) -> int:
    return min(max(_BLOCK_AMPLITUDES >> simplify(template).template.n_qubits, 1), _MOST_BLOCK_ROWS)


def _block(
    template: Template, rows: Ints, angles: Floats, shots: int, generator: np.random.Generator
) -> tuple[Ints, Tally]:
    """The simplified form has no controlled rotation, whose bound angle Aer would ignore."""
    form, radians = simplify(template).template, np.pi * slot_map(template)(angles)
    if form.dynamic_features:
        counts = surviving(form, aer_counts(_compile(form, 1), radians, shots, generator))
    else:
        joint = surviving(form, _probabilities(form, radians))
        counts = sample(joint, shots, generator, not form.postselect)
    return rows, Tally(counts, np.full(len(rows), shots))


@memoised
def _compile(form: Template, repeats: int) -> Any:
    """The circuit `repeats` times over, each from the zero state and with its own parameters."""
    if form.dynamic_features:
        return to_measured_qiskit(form)
    circuit, qubits = QuantumCircuit(form.n_qubits), range(form.n_qubits)
    slots = iter(ParameterVector("slot", repeats * form.n_slots))
    wires = form.measured[::-1]  # Qiskit's first is least significant.
    for repeat in range(repeats):
        if repeat:
            circuit.append(SetStatevector(np.eye(1, 1 << form.n_qubits)[0]), qubits)
        append_gates(circuit, form.gates, qubits, slots)
        circuit.append(SaveProbabilities(len(wires), label=f"row{repeat}"), wires)
    return circuit


def _probabilities(form: Template, radians: Floats) -> Floats:
    """(rows, outcomes of the measured wires)."""
    rows = len(radians)
    if not form.n_slots and rows > 1:
        return np.repeat(_probabilities(form, radians[:1]), rows, axis=0)
    # On a small circuit, reporting an experiment takes Aer longer than running it.
    small = form.n_qubits <= _MOST_PACKED_QUBITS and len(form.gates) <= _MOST_PACKED_GATES
    repeats = _ROWS_PER_EXPERIMENT if small and rows >= _LEAST_PACKED_ROWS else 1
    experiments = -(-rows // repeats)
    packed = pad_to(radians, experiments * repeats).reshape(experiments, repeats * form.n_slots)
    options = {"method": "statevector", "runtime_parameter_bind_enable": True}
    results = _run(_compile(form, repeats), packed, shots=1, **options)
    saved = [getattr(result.data, f"row{at}") for result in results for at in range(repeats)]
    return np.array(saved[:rows])


def aer_counts(
    circuit: Any, radians: Floats, shots: int, generator: np.random.Generator, **options: Any
) -> Ints:
    """(rows, outcomes) of Aer's own shots.

    `circuit.metadata["outcome_bits"]` lists the bits of an outcome, most significant first.
    """
    # Aer's own pruning breaks conditions that no plain measurement follows.
    options["enable_truncation"] = not circuit.has_control_flow_op()
    places = circuit.metadata["outcome_bits"][::-1]
    counts = np.zeros((len(radians), 1 << len(places)), np.int64)
    for part in row_blocks(shots, _MOST_SHOTS_PER_SEED):
        seed, size = int(generator.integers(1 << 62)), part.stop - part.start
        results = _run(circuit, radians, shots=size, seed_simulator=seed, **options)
        for row, result in zip(counts, results, strict=True):
            for word, count in result.data.counts.items():
                row[sum((int(word, 16) >> bit & 1) << at for at, bit in enumerate(places))] += count
    return counts


def _run(circuit: Any, radians: Floats, **options: Any) -> list[Any]:
    if not circuit.num_parameters:
        job = AerSimulator().run([circuit] * len(radians), **options)
    else:
        binds = dict(zip(circuit.parameters, radians.T.tolist(), strict=True))
        job = AerSimulator().run(circuit, parameter_binds=[binds], **options)
    result = job.result()
    if not result.success:
        raise ExecutionError(f"Aer failed: {result.status}")
    return list(result.results)
