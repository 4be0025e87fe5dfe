"""A device's noise from Qiskit and Aer alone: their schedule, their channels, IBM's readout."""

import copy
from functools import cache, reduce

import numpy as np
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError

from qexec.hardware.chip import snapshots


@cache
def fake(device):
    return snapshots()[device]()


def confusion(device, qubit):
    """(true value, value read)."""
    own = fake(device).properties().qubit_property(qubit)
    zero, one = own["prob_meas1_prep0"][0], own["prob_meas0_prep1"][0]
    return np.array([[1 - zero, zero], [one, 1 - one]])


@cache
def device_model(device):
    noise = NoiseModel.from_backend(fake(device), readout_error=False)
    for qubit in range(fake(device).num_qubits):
        noise.add_readout_error(ReadoutError(confusion(device, qubit)), [qubit])
    return noise


def aer_for(device, circuit):
    """Without the errors of idle qubits, which would take seconds to send with each run."""
    noise = copy.copy(device_model(device))
    busy = {circuit.find_bit(qubit).index for step in circuit.data for qubit in step.qubits}
    noise._local_quantum_errors = {
        name: {qubits: error for qubits, error in local.items() if busy.issuperset(qubits)}
        for name, local in noise._local_quantum_errors.items()
    }
    return AerSimulator(noise_model=noise, method="density_matrix", max_parallel_threads=1)


def scheduled(device, circuit):
    """With a delay wherever a qubit that has gates is idle."""
    target = fake(device).target
    busy = {qubit for step in circuit.data if step.name != "barrier" for qubit in step.qubits}
    padded = PassManager([ALAPScheduleAnalysis(target=target), PadDelay(target=target)]).run(
        circuit
    )
    kept = padded.copy_empty_like()
    for step in padded.data:
        if step.name != "delay" or step.qubits[0] in busy:
            kept.append(step)
    return kept


def device_probabilities(device, circuit, qubits):
    """Of reading these physical qubits, the first most significant, from Aer's density matrix."""
    timed = scheduled(device, circuit)
    unread = timed.copy_empty_like()
    for step in timed.data:
        if step.name != "measure":
            unread.append(step)
    unread.save_probabilities(qubits[::-1])
    true = aer_for(device, unread).run(unread, shots=1).result().data()["probabilities"]
    return true @ reduce(np.kron, [confusion(device, qubit) for qubit in qubits])
