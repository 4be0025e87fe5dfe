"""Shots on Aer under a user's own noise model, with no gate merged or dropped."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import IGate, XGate
from qiskit_aer.noise import NoiseModel

from qexec.backends.aer_shots import AerCircuit
from qexec.backends.simulator import Simulator, Task, in_blocks
from qexec.budget.usage import Usage
from qexec.circuits.angles import Affine, AngleMap
from qexec.circuits.lowering import Rewritten, gate_angles
from qexec.circuits.memo import memoised
from qexec.circuits.simplify import unchanged
from qexec.circuits.template import Template
from qexec.circuits.to_qiskit import append_gates, measure_wires, under_condition
from qexec.errors import InputError
from qexec.hardware.noise_check import check_every_error_acts
from qexec.hardware.noisy_gates import NOISELESS, NoisyGates, amplified, is_unitary, steps_of
from qexec.measurements.request import Batch, Request
from qexec.measurements.samples import CALIBRATION_SHOTS, Samples
from qexec.support.arrays import Floats, Ints
from qexec.support.randomness import Key

_BLOCK_AMPLITUDES = 1 << 14
_MOST_BLOCK_ROWS = 512


class NoiseModelBackend(Simulator):
    name = "aer"

    def __init__(self, noise_model: Any) -> None:
        self._noise = checked_model(noise_model)

    def rewrite(self, template: Template) -> Rewritten:
        return unchanged(template)

    def check(self, templates: Sequence[Template]) -> None:
        for template in templates:
            if not template.measured:
                raise InputError("The circuit measures nothing. Read at least one qubit.")
        check_every_error_acts(self._noise, templates)
        for template in templates:
            _compile(template, NoisyGates.of(self._noise))[0].method(self._noise)

    def tasks(self, request: Request) -> list[Task]:
        groups = (
            (partial(_block, template, self._noise), rows, angles, _block_rows(template))
            for template, rows, angles in request.batch.by_template()
        )
        return in_blocks(request, groups)

    def calibration_cost(self) -> Usage:
        return Usage(jobs=1, shots=2 * CALIBRATION_SHOTS)

    def calibrate(self, first: Batch, key: Key) -> Callable[[int], Floats]:
        return partial(self._flips, key)

    def _flips(self, key: Key, qubit: int) -> Floats:
        misread = []
        for value in (0, 1):
            circuit = QuantumCircuit(qubit + 1, 1, metadata={"outcome_bits": [0]})
            circuit.append((XGate if value else IGate)(label=NOISELESS), [qubit])
            circuit.measure(qubit, 0)
            arguments = np.zeros(1, int), np.zeros((1, 0)), CALIBRATION_SHOTS
            alone = AerCircuit(circuit, Template(qubit + 1, (), (qubit,)))
            samples = alone.samples(*arguments, key.generator(qubit, value), self._noise)
            misread.append(samples.tally().counts[0, 1 - value])
        return np.array([count / CALIBRATION_SHOTS for count in misread])


def checked_model(given: Any) -> Any:
    if not isinstance(given, NoiseModel):
        raise InputError(
            f"noise_model must be a qiskit_aer.noise.NoiseModel, not {type(given).__name__}."
        )
    return given


def _block_rows(template: Template) -> int:
    return min(max(_BLOCK_AMPLITUDES >> template.n_qubits, 1), _MOST_BLOCK_ROWS)


def _block(
    template: Template, noise: Any, rows: Ints, angles: Floats, shots: int, generator: Generator
) -> Samples:
    circuit, mapping = _compile(template, NoisyGates.of(noise))
    samples = circuit.samples(rows, np.pi * mapping(angles), shots, generator, noise)
    return samples._replace(qubits=template.measured)


@memoised
def _compile(template: Template, model: NoisyGates) -> tuple[AerCircuit, AngleMap]:
    circuit = QuantumCircuit(template.n_qubits, template.n_bits + len(template.measured))
    qubits, slots = range(template.n_qubits), ParameterVector("slot")
    variables: list[Affine] = []

    def radians(angle: Affine) -> Any:
        if not angle.terms:
            return np.pi * angle.constant
        variables.append(angle)
        slots.resize(len(variables))
        return slots[-1]

    for gate, own in gate_angles(template):
        if not is_unitary(gate):
            times = (gate.wait and template.noise_factor) or 1
            append_gates(circuit, [gate] * times, qubits, iter(()))
            continue
        with under_condition(circuit, gate):
            steps = steps_of(gate.name, len(gate.qubits), len(own), model)
            for step in amplified(steps, template.noise_factor):
                angles = [radians(angle.substituted(own)) for angle in step.angles]
                places = [gate.qubits[at] for at in step.qubits]
                circuit.append(step.make(*angles, label=step.label), places, copy=False)
    circuit.metadata = {"outcome_bits": measure_wires(circuit, template, qubits, template.n_bits)}
    return AerCircuit(circuit, template), AngleMap.of(variables)
