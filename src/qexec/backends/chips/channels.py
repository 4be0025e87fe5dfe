"""Gates and their noise as real matrices on Pauli coefficients. The noise is Aer's own.

A qubit's coefficients are those of I, X, Y and Z. The first qubit is the most significant.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import QubitProperties
from qiskit.quantum_info import PTM, SuperOp
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_aer.noise.device import basic_device_gate_errors

from qexec.arrays import Floats
from qexec.backends.chips.chip import Calibration

ZERO_STATE = np.array([[1.0], [0], [0], [1]])
DISCARD = np.array([[1.0, 0, 0, 0]])
_MEASURE = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])


def rz_matrix(half_turns: float) -> Floats:
    cos, sin = np.cos(np.pi * half_turns), np.sin(np.pi * half_turns)
    return np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]])


def readout_matrix(readout: Calibration) -> Floats:
    """To the probabilities of reading 0 and 1."""
    return np.asarray(_confusion(readout) @ _MEASURE)


@lru_cache(maxsize=4096)
def gate_matrix(gate: Calibration) -> Floats:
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


@lru_cache(maxsize=64)
def noise_model(gates: tuple[Calibration | None, ...], readouts: tuple[Calibration, ...]) -> Any:
    """For Aer to run a tile with these calibrations, on its own qubits 0, 1, ..."""
    position = {readout.qubits[0]: at for at, readout in enumerate(readouts)}
    model = NoiseModel()
    for gate in dict.fromkeys(gates):
        if gate and (error := _error(gate)) is not None:
            model.add_quantum_error(error, gate.name.lower(), [position[q] for q in gate.qubits])
    for at, readout in enumerate(readouts):
        model.add_readout_error(ReadoutError(_confusion(readout)), [at])
    return model


def _confusion(readout: Calibration) -> Floats:
    """The same error for 0 and for 1, as in `NoiseModel.from_backend`."""
    return np.array([[1 - readout.error, readout.error], [readout.error, 1 - readout.error]])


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
