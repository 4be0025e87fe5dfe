"""A circuit under a user's noise model, as channels for the noisy simulator.

Each error falls where Aer puts it: after its gate, reset or delay, and before its measurement.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator

from qexec.circuits.angles import Affine, AngleMap
from qexec.circuits.lowering import gate_angles
from qexec.circuits.memo import memoised
from qexec.circuits.template import Gate, Template
from qexec.circuits.to_qiskit import append_gates
from qexec.errors import InputError
from qexec.hardware.channels import error_matrix, pauli_matrix
from qexec.hardware.noisy_gates import NoisyGates, amplified, is_unitary, steps_of, turns_of
from qexec.simulation.density.fusing import Fixed, Step, Turn
from qexec.simulation.density.planning import Plan
from qexec.simulation.density.running import NoisyCircuit
from qexec.simulation.density.writing import (
    MEASURE,
    MOST_COEFFICIENTS_OF_A_CHANNEL,
    RESET,
    channels_of,
    measurement,
    rz_matrix,
)
from qexec.support.caching import Recent

_matrices = Recent(32, lambda matrix: 1024 + matrix.nbytes)


class ModelNoise:
    """What a noise model holds now. It may be edited later, and its errors may not."""

    def __init__(self, model: Any, misreads: bool = True) -> None:
        """Unless it `misreads`, final measurements make no error."""
        self._model, self._vocabulary, self._misreads = model, NoisyGates.of(model), misreads
        self._errors: dict[tuple[str, tuple[int, ...]], Any] = {
            (name, ()): error for name, error in model._default_quantum_errors.items()
        }
        for name, local in model._local_quantum_errors.items():
            self._errors |= {(name, qubits): error for qubits, error in local.items()}
        self._readouts = {(): model._default_readout_error} | model._local_readout_errors
        self._content: Hashable = (
            self._vocabulary,
            misreads,
            tuple((place, error.id) for place, error in self._errors.items()),
            tuple(
                (at, each.probabilities.tobytes()) for at, each in self._readouts.items() if each
            ),
            tuple(map(_Identity, model._custom_noise_passes)),
        )

    def circuit(self, template: Template) -> NoisyCircuit:
        return _recent(template).recall(self._content, lambda: self._circuit(template))

    def _circuit(self, template: Template) -> NoisyCircuit:
        angles: list[Affine] = []
        by_gate = (self._steps(template, *each, angles) for each in gate_angles(template))
        channels = channels_of(template, by_gate, self._reading)
        return NoisyCircuit(Plan(channels), AngleMap.of(angles))

    def _reading(self, qubit: int) -> Any:
        if not self._misreads:
            return MEASURE
        matrix = self._confusion(qubit) @ MEASURE
        for error in self._error("measure", (qubit,)):
            matrix = matrix @ error.matrix
        return matrix

    def _confusion(self, qubit: int) -> Any:
        error = self._readouts.get((qubit,), self._readouts[()])
        return np.eye(2) if error is None else error.probabilities.T

    def _steps(
        self, template: Template, gate: Gate, own: list[Affine], angles: list[Affine]
    ) -> Iterator[Step]:
        """Each variable angle joins `angles`."""
        if is_unitary(gate):
            steps = steps_of(gate.name, len(gate.qubits), len(own), self._vocabulary)
            for step in amplified(steps, template.noise_factor):
                qubits = tuple(gate.qubits[at] for at in step.qubits)
                given = [angle.substituted(own) for angle in step.angles]
                for part in turns_of(step.make, len(qubits), len(given)):
                    wires = tuple(qubits[at] for at in part.qubits)
                    if not part.angles:
                        yield Fixed(wires, _gate_matrix(part.make))
                    elif (angle := part.angles[0].substituted(given)).terms:
                        angles.append(angle)
                        yield Turn((wires[0],), len(angles) - 1)
                    else:
                        yield Fixed(wires, rz_matrix(angle.constant))
                yield from self._error(step.label, qubits)
        elif gate.bit is not None:
            (qubit,) = gate.qubits
            yield from self._error("measure", gate.qubits)
            yield measurement(qubit, template.n_qubits + gate.bit, self._confusion(qubit))
        elif gate.name == "Reset":
            yield from (Fixed(gate.qubits, RESET), *self._error("reset", gate.qubits))
        for qubit in gate.qubits * (template.noise_factor or 1) if gate.wait else ():
            yield from self._error("delay", (qubit,))
            yield from self._by_passes(gate._replace(qubits=(qubit,), condition=()))

    def _error(self, name: str, qubits: tuple[int, ...]) -> Iterator[Fixed]:
        """An error on particular qubits replaces one on all."""
        if (error := self._errors.get((name, qubits), self._errors.get((name, ())))) is None:
            return
        if error.num_qubits > len(qubits) or 4**error.num_qubits > MOST_COEFFICIENTS_OF_A_CHANNEL:
            raise InputError(
                f"The noise model's error on {name!r} spans {error.num_qubits} qubits, too many "
                "for its gate or for exact noise. Make it narrower, or use --backend aer."
            )
        matrix = _matrices.recall(error.id, lambda: error_matrix(error))
        yield Fixed(qubits[: error.num_qubits], matrix)

    def _by_passes(self, delay: Gate) -> Iterator[Fixed]:
        if self._model._custom_noise_passes:
            circuit = QuantumCircuit(delay.qubits[0] + 1)
            append_gates(circuit, [delay], range(circuit.num_qubits), iter(()))
            for step in self._model._pass_manager().run(circuit).data:
                if step.name != "delay":
                    yield Fixed(delay.qubits, pauli_matrix(step.operation))


class _Identity:
    """Equal only for the same object. Qiskit's passes compare equal by their arguments' names."""

    def __init__(self, thing: object) -> None:
        self._thing = thing

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._thing is self._thing

    def __hash__(self) -> int:
        return id(self._thing)


@memoised
def _recent(template: Template) -> Recent:
    """A study may run one circuit under thousands of models."""
    return Recent(1, lambda circuit: circuit.plan.memo.n_bytes, always_kept=4)


@lru_cache(maxsize=64)
def _gate_matrix(make: Callable[[], Any]) -> Any:
    return pauli_matrix(Operator(make()))
