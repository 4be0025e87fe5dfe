"""Gates and their noise as real matrices on Pauli coefficients. The noise is Aer's own.

A qubit's coefficients are those of I, X, Y and Z. The first qubit is the most significant.
"""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import QubitProperties
from qiskit.quantum_info import PTM, SuperOp
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer.noise import NoiseModel, ReadoutError, thermal_relaxation_error
from qiskit_aer.noise.device import basic_device_gate_errors

from qexec.circuits.memo import memoised
from qexec.circuits.template import Template
from qexec.circuits.to_qiskit import delay_label
from qexec.hardware.chip import Calibration
from qexec.simulation.density.writing import MEASURE, RESET
from qexec.support.arrays import Floats


def readout_matrix(readout: Calibration) -> Floats:
    """The matrix from a qubit's coefficients to the probabilities of reading 0 and 1."""
    return np.asarray(confusion(readout) @ MEASURE)


def confusion(readout: Calibration) -> Floats:
    """(value read, true value)."""
    zero, one = readout.misreads
    return np.array([[1 - zero, one], [zero, 1 - one]])


@lru_cache(maxsize=4096)
def gate_matrix(gate: Calibration) -> Floats:
    """The matrix of a calibrated gate, reset or delay, with its noise."""
    if gate.name == "Delay":
        kept, coherent = (math.exp(-gate.seconds / time) for time in _lifetimes(gate))
        matrix = np.diag([1, coherent, coherent, kept])
        matrix[3, 0] = 1 - kept
        return matrix
    matrix = _ideal_matrix(gate.name)
    return matrix if (error := _error(gate)) is None else error_matrix(error) @ matrix


def error_matrix(error: Any) -> Floats:
    """The matrix of one of Aer's errors."""
    listed = hasattr(error, "circuits")
    return pauli_matrix(_superoperator(error) if listed else error.to_quantumchannel())


def pauli_matrix(channel: Any) -> Floats:
    """The matrix of one of Qiskit's operations, whose first qubit is the least significant."""
    matrix = PTM(channel)
    size = matrix.num_qubits
    axes = [*range(size)][::-1] + [*range(size, 2 * size)][::-1]
    return np.asarray(matrix.data.real.reshape([4] * 2 * size).transpose(axes).reshape(4**size, -1))


@cache
def _ideal_matrix(name: str) -> Floats:
    return RESET if name == "Reset" else pauli_matrix(_operation(name))


def _superoperator(error: Any) -> Any:
    """Equals `error.to_quantumchannel()`, which converts the same few steps hundreds of times."""
    identity = SuperOp(np.eye(4**error.num_qubits))
    steps: dict[tuple[Any, ...], Any] = {}
    total = np.zeros_like(identity.data)
    for chance, circuit in zip(error.probabilities, error.circuits, strict=True):
        product = identity.data
        for step in circuit.data:
            qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
            kind = step.name, *qubits, np.asarray(step.params).tobytes()
            if kind not in steps:
                steps[kind] = identity.compose(SuperOp(step.operation), qubits).data
            product = steps[kind] @ product
        total += chance * product
    return SuperOp(total)


@memoised
def noise_model(
    form: Template, gates: tuple[Calibration | None, ...], readouts: tuple[Calibration, ...]
) -> Any:
    """The noise model with which Aer runs a tile with these calibrations, on qubits 0, 1, ..."""
    model = NoiseModel()
    # A wait and a delay of one length have one calibration, and a label each.
    kinds = {(each, gate.wait): gate for each, gate in zip(gates, form.gates, strict=True)}
    for (calibration, _), gate in kinds.items():
        if calibration and gate.wait:
            model.add_quantum_error(_relaxation(calibration), delay_label(gate.wait), gate.qubits)
        elif calibration and (error := _error(calibration)) is not None:
            model.add_quantum_error(error, gate.name.lower(), gate.qubits)
    for at, readout in enumerate(readouts):
        model.add_readout_error(ReadoutError(confusion(readout).T), [at])
    return model


def _lifetimes(delay: Calibration) -> tuple[float, float]:
    """T1 and T2. `NoiseModel.from_backend` also lowers a reported T2 to its bound."""
    t1, t2 = (time or math.inf for time in delay.coherence[0])
    return t1, min(t2, 2 * t1)


@lru_cache(maxsize=4096)
def _relaxation(delay: Calibration) -> Any:
    return thermal_relaxation_error(*_lifetimes(delay), delay.seconds)


@cache
def _operation(name: str) -> Any:
    return get_standard_gate_name_mapping()[name.lower()]


@lru_cache(maxsize=4096)
def _error(gate: Calibration) -> Any:
    """What `NoiseModel.from_backend` attaches to this gate, from a device that has no other."""
    size = len(gate.qubits)
    qubits = [QubitProperties(t1, t2) for t1, t2 in gate.coherence]
    target = Target(num_qubits=size, qubit_properties=qubits)
    measured = InstructionProperties(gate.seconds, gate.error)
    target.add_instruction(_operation(gate.name), {tuple(range(size)): measured})
    return next((error for _, _, error in basic_device_gate_errors(target=target)), None)
