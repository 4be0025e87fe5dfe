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
from qexec.support.arrays import Floats

ZERO_STATE = np.array([[1.0], [0], [0], [1]])
DISCARD = np.array([[1.0, 0, 0, 0]])
_MEASURE = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])


def rz_matrix(half_turns: float) -> Floats:
    """The matrix of Rz, which has no noise."""
    cos, sin = np.cos(np.pi * half_turns), np.sin(np.pi * half_turns)
    return np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]])


def readout_matrix(readout: Calibration) -> Floats:
    """The matrix from a qubit's coefficients to the probabilities of reading 0 and 1."""
    return np.asarray(_confusion(readout) @ _MEASURE)


@lru_cache(maxsize=4096)
def gate_matrix(gate: Calibration) -> Floats:
    """The matrix of a calibrated gate or delay, with its noise."""
    if gate.name == "Delay":
        return np.asarray(PTM(_superoperator(_relaxation(gate))).data.real)
    matrix = PTM(_operation(gate.name)).data.real
    if (error := _error(gate)) is not None:
        matrix = PTM(_superoperator(error)).data.real @ matrix
    if len(gate.qubits) == 1:
        return np.asarray(matrix)
    return np.asarray(matrix.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16))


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
    for calibration, gate in dict(zip(gates, form.gates, strict=True)).items():
        if calibration and gate.wait:
            model.add_quantum_error(_relaxation(calibration), delay_label(gate.wait), gate.qubits)
        elif calibration and (error := _error(calibration)) is not None:
            model.add_quantum_error(error, gate.name.lower(), gate.qubits)
    for at, readout in enumerate(readouts):
        model.add_readout_error(ReadoutError(_confusion(readout)), [at])
    return model


def _confusion(readout: Calibration) -> Floats:
    """The same error for 0 and for 1, as in `NoiseModel.from_backend`."""
    return np.array([[1 - readout.error, readout.error], [readout.error, 1 - readout.error]])


def _relaxation(delay: Calibration) -> Any:
    """As in `NoiseModel.from_backend`, which also lowers a reported T2 to its bound."""
    t1, t2 = (time or math.inf for time in delay.coherence[0])
    return thermal_relaxation_error(t1, min(t2, 2 * t1), delay.seconds)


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
