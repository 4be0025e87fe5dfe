"""Shots on Aer under a user's own noise model, applied to their gates as written."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import IGate, UnitaryGate, XGate
from qiskit_aer.noise import NoiseModel

from qexec.arrays import Floats, row_blocks
from qexec.backends.aer import aer_counts
from qexec.backends.budget import Usage
from qexec.backends.chips.mitigation import MitigatingBackend
from qexec.backends.chips.readout import CALIBRATION_SHOTS, Observed, to_tally
from qexec.backends.sharing import share_out
from qexec.backends.tally import Batch, Tally, gather
from qexec.circuits.angles import Affine, AngleMap
from qexec.circuits.lowering import Rewritten, gate_angles, lower, rewritten
from qexec.circuits.simplify import unchanged
from qexec.circuits.template import Gate, Template
from qexec.circuits.to_qiskit import append_gates, measure_wires, qiskit_name, under_condition
from qexec.errors import InputError, listing, warn
from qexec.limits import check_memory
from qexec.options import BackendOptions
from qexec.randomness import Key

_NOISELESS = "qexec-noiseless"  # Aer looks noise up by a gate's label, if it has one.
_BLOCK_AMPLITUDES = 1 << 14
_MOST_BLOCK_ROWS = 512


class NoiseModelBackend(MitigatingBackend):
    name = "aer"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(options)
        self._noise = options.noise_model
        if not isinstance(self._noise, NoiseModel):
            raise InputError(
                "noise_model must be a qiskit_aer.noise.NoiseModel, "
                f"not {type(self._noise).__name__}."
            )

    def rewrite(self, template: Template) -> Rewritten:
        return unchanged(template)

    def check(self, templates: Sequence[Template]) -> None:
        super().check(templates)
        for template in templates:
            if not template.measured:
                raise InputError("The circuit measures nothing. Read at least one qubit.")
            size = max(template.n_qubits, len(template.measured))
            check_memory(32 << size, f"Simulating {size} qubits", "Use fewer qubits.")
        noisy = set(self._noise.noise_instructions) - {"measure", "reset"}
        written = {qiskit_name(g) for t in templates for g in t.gates if _is_unitary(g)}
        if noisy and written and noisy.isdisjoint(written):
            warn(
                f"The noise model's gate errors are on {listing(sorted(noisy))}, and the circuit "
                f"has only {listing(sorted(written))}. So its gates run without noise."
            )

    def _execute(self, batch: Batch, shots: int, key: Key) -> Tally:
        calls: list[tuple[Any, ...]] = []
        positions = []
        for template, rows, angles in batch.by_template():
            flips = self._flips(template, range(template.n_qubits), key)
            size = min(max(_BLOCK_AMPLITUDES >> template.n_qubits, 1), _MOST_BLOCK_ROWS)
            for block in row_blocks(len(rows), size):
                generator = key.generator(len(calls))
                calls.append((template, self._noise, angles[block], shots, generator, flips))
                positions.append(rows[block])
        return gather(positions, share_out(_block, calls, self.cluster))

    def _calibration_cost(self) -> Usage:
        return Usage(jobs=1, shots=2 * CALIBRATION_SHOTS)

    def _measure_flips(self, qubit: int, key: Key) -> Floats:
        misread = []
        for value in (0, 1):
            circuit = QuantumCircuit(qubit + 1, 1, metadata={"outcome_bits": [0]})
            circuit.append((XGate if value else IGate)(label=_NOISELESS), [qubit])
            circuit.measure(qubit, 0)
            arguments = np.zeros((1, 0)), CALIBRATION_SHOTS, key.generator(qubit, value)
            misread.append(aer_counts(circuit, *arguments, noise_model=self._noise)[0, 1 - value])
        return np.array([count / CALIBRATION_SHOTS for count in misread])


def _block(
    template: Template,
    noise: Any,
    angles: Floats,
    shots: int,
    generator: np.random.Generator,
    flips: Floats | None,
) -> Tally:
    circuit, mapping = _compile(template, frozenset(noise.noise_instructions))
    counts = aer_counts(circuit, np.pi * mapping(angles), shots, generator, noise_model=noise)
    return to_tally(template, Observed.of_counts(counts), len(angles), flips)


@lru_cache(maxsize=4096)
def _compile(template: Template, noisy: frozenset[str]) -> tuple[Any, AngleMap]:
    """Aer ignores the bound angles of some gates, and its density matrices lack others.

    So such a gate becomes noiseless basic gates, and then an identity that bears its name.
    """
    circuit = QuantumCircuit(template.n_qubits, template.n_bits + len(template.measured))
    qubits, slots = range(template.n_qubits), ParameterVector("slot")
    angles: list[Affine] = []
    for gate, own in gate_angles(template):
        if gate.name == "Barrier":
            circuit.barrier(*gate.qubits)
            continue
        alone = replace(template, gates=(gate._replace(angles=(None,) * len(own)),))
        ops = [op._replace(angle=op.angle.substituted(own)) for op in lower(alone)]
        form, parts = rewritten(alone, ops)
        slots.resize(len(angles) + len(parts))
        label = None if [op.name for op in ops] == [gate.name] else _NOISELESS
        append_gates(circuit, form.gates, qubits, iter(slots[len(angles) :]), label)
        angles += parts
        if label and qiskit_name(gate) in noisy:
            with under_condition(circuit, gate):
                identity = np.eye(1 << len(gate.qubits))
                circuit.append(UnitaryGate(identity, label=qiskit_name(gate)), gate.qubits)
    circuit.metadata = {"outcome_bits": measure_wires(circuit, template, qubits, template.n_bits)}
    return circuit, AngleMap.of(angles)


def _is_unitary(gate: Gate) -> bool:
    return gate.name not in ("Barrier", "Measure", "Reset")
