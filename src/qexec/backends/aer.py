"""Ideal shots on Aer: one compilation per shape, and an array of angles per call."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities

from qexec.arrays import Floats, Ints, row_blocks
from qexec.backends.base import Backend
from qexec.backends.sharing import share_out
from qexec.backends.tally import Batch, Tally, sample, surviving
from qexec.circuits.angles import AngleMap
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Template
from qexec.circuits.to_qiskit import to_measured_qiskit, to_qiskit
from qexec.errors import ExecutionError
from qexec.limits import check_memory
from qexec.randomness import Key

_BLOCK_AMPLITUDES = 1 << 20
_MOST_BLOCK_ROWS = 4096
# Run shot by shot, Aer seeds row i's shot j with seed + 2113 i + j. More would replay a neighbour.
_MOST_SHOTS_PER_SEED = 2048


class AerBackend(Backend):
    name = "aer"

    def check(self, templates: Sequence[Template]) -> None:
        for template in templates:
            n = simplify(template).template.n_qubits
            check_memory(32 << n, f"Simulating {n} qubits", "Use fewer qubits, or a device.")

    def _execute(self, batch: Batch, shots: int, key: Key) -> Tally:
        calls: list[tuple[Any, ...]] = []
        positions = []
        for template, rows, angles in batch.by_template():
            size = _BLOCK_AMPLITUDES >> simplify(template).template.n_qubits
            for block in row_blocks(len(rows), min(max(size, 1), _MOST_BLOCK_ROWS)):
                calls.append((template, angles[block], shots, key.generator(len(calls))))
                positions.append(rows[block])
        counts = np.zeros((len(batch.shapes), batch.templates[0].n_outcomes), np.int64)
        results = share_out(_block, calls, self.cluster)
        counts[np.concatenate(positions)] = np.concatenate(results)
        return Tally(counts, np.full(len(counts), shots))


def _block(template: Template, angles: Floats, shots: int, generator: np.random.Generator) -> Ints:
    circuit, mapping = _compile(template)
    radians = np.pi * mapping(angles)
    if template.dynamic_features:
        return np.asarray(surviving(template, aer_counts(circuit, radians, shots, generator)))
    joint = surviving(template, aer_probabilities(circuit, radians))
    return sample(joint, shots, generator, not template.postselect)


@lru_cache(maxsize=4096)
def _compile(template: Template) -> tuple[Any, AngleMap]:
    """The simplified form has no controlled rotation, whose bound angle Aer would ignore."""
    form, angles = simplify(template)
    if form.dynamic_features:
        return to_measured_qiskit(form), AngleMap.of(angles)
    circuit, wires = to_qiskit(form), form.measured[::-1]  # Qiskit's first is least significant.
    circuit.append(SaveProbabilities(len(wires)), wires)
    return circuit, AngleMap.of(angles)


def aer_probabilities(circuit: Any, radians: Floats, **options: Any) -> Floats:
    """(rows, outcomes) of a circuit that ends in `SaveProbabilities`."""
    if not circuit.num_parameters and len(radians) > 1:
        return np.repeat(aer_probabilities(circuit, radians[:1], **options), len(radians), axis=0)
    options = {"method": "statevector", "runtime_parameter_bind_enable": True} | options
    results = _run(circuit, radians, shots=1, **options)
    return np.array([result.data.probabilities for result in results])


def aer_counts(
    circuit: Any, radians: Floats, shots: int, generator: np.random.Generator, **options: Any
) -> Ints:
    """(rows, outcomes) of Aer's own shots.

    `circuit.metadata["outcome_bits"]` lists the bits of an outcome, most significant first.
    """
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
