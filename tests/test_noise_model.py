"""A user's own Aer noise model acts on their gates as written."""

import numpy as np
import pytest
from oracles import GATE_TYPES, assert_counts_fit, random_circuit, random_values, statevector_joint
from pytket import Circuit, OpType
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
)
from sympy import Symbol

import qexec
from qexec.errors import InputError, QexecWarning

SHOTS = 4000
FLIP = pauli_error([("X", 0.2), ("I", 0.8)])


def everywhere(error, *names):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(error, list(names))
    return model


def counts(circuit, model, values=None, **options):
    options = {"shots": SHOTS, "seed": 0} | options
    return qexec.run(circuit, values, backend="aer", noise_model=model, **options).counts


def test_gates_that_would_cancel_keep_their_noise():
    circuit = Circuit(1).X(0).add_barrier([0]).X(0)
    assert_counts_fit(counts(circuit, everywhere(FLIP, "x")), SHOTS, [[0.68, 0.32]])


def test_noise_on_basic_gates_does_not_leak_into_decomposed_ones():
    circuit = Circuit(2).X(0).H(1).H(1).Ry(0, 1)
    assert_counts_fit(counts(circuit, everywhere(FLIP, "ry", "rz")), SHOTS, [[0, 0, 0.8, 0.2]])


def test_it_agrees_with_aer_on_the_same_circuit_written_in_qiskit():
    model = everywhere(amplitude_damping_error(0.2), "h", "ry")
    model.add_quantum_error(depolarizing_error(0.3, 1).tensor(FLIP), "crx", [2, 0])
    model.add_quantum_error(FLIP, "measure", [1])
    model.add_readout_error(ReadoutError([[0.9, 0.1], [0.25, 0.75]]), [2])
    a, angles = Symbol("a"), [0.2, 0.9]
    ours = Circuit(3).H(2).Ry(a, 1).CRx(a, 2, 0).CX(1, 0).CRx(0.3, 0, 2)
    for row, angle in zip(counts(ours, model, {"a": angles}, shots=20_000), angles, strict=True):
        theirs = QuantumCircuit(3, 3)
        theirs.h(2)
        theirs.ry(np.pi * angle, 1)
        theirs.crx(np.pi * angle, 2, 0)
        theirs.cx(1, 0)
        theirs.crx(np.pi * 0.3, 0, 2)
        theirs.measure([0, 1, 2], [2, 1, 0])
        simulator = AerSimulator(noise_model=model, method="statevector", seed_simulator=1)
        found = simulator.run(theirs, shots=20_000).result().get_counts().int_outcomes()
        expected = np.array([found.get(outcome, 0) for outcome in range(8)])
        assert np.all(abs(row - expected) <= 5 * np.sqrt(row + expected + 1))


@pytest.mark.parametrize("name", ["CRz", "CU1", "CRx", "CRy"])
def test_bound_angles_of_controlled_rotations_count(name):
    circuit, turned = Circuit(2).X(0), name in ("CRz", "CU1")
    if turned:
        circuit.H(1)
    circuit.add_gate(OpType[name], [Symbol("a")], [0, 1])
    if turned:
        circuit.H(1)
    model = everywhere(pauli_error([("XI", 0.1), ("II", 0.9)]), "crz", "crx", "cry", "cu1", "cp")
    found = counts(circuit, model, {"a": [0, 0.5, 1, 1]}, readout=[1])
    assert_counts_fit(found[:, 1], SHOTS, [0, 0.5, 1, 1] if turned else [0.1, 0.5, 0.9, 0.9])


def test_every_gate_type_runs():
    rng = np.random.default_rng(0)
    model = everywhere(pauli_error([("Z", 1e-9), ("I", 1 - 1e-9)]), "h")
    for start in range(0, len(GATE_TYPES), 6):
        circuit = Circuit(3).H(0).Ry(0.3, 1).Rx(0.6, 2)
        for kind in GATE_TYPES[start : start + 6]:
            circuit.append(random_circuit(rng, 3, 1, [kind]))
        values = random_values(rng, circuit, 2)
        expected = statevector_joint(circuit, values, [2, 0], {1: 0})
        found = counts(circuit, model, values, readout=[2, 0], postselect={1: 0})
        assert_counts_fit(found, SHOTS, expected)


def test_a_conditional_gate_is_noisy_only_when_it_acts():
    circuit = Circuit(2, 2).H(0).Measure(0, 0)
    circuit.X(1, condition_bits=[0], condition_value=1).Measure(1, 1)
    assert_counts_fit(counts(circuit, everywhere(FLIP, "x")), SHOTS, [[0.5, 0, 0.1, 0.4]])


def test_equal_rows_get_independent_shots():
    circuit, values = Circuit(1).Ry(Symbol("a"), 0), {"a": np.full(200, 0.5)}
    first, again = (counts(circuit, everywhere(FLIP, "ry"), values, shots=1000) for _ in range(2))
    assert 12 < first[:, 1].std() < 20 and np.array_equal(first, again)


def test_readout_mitigation_is_counted_and_corrects():
    model = NoiseModel()
    model.add_readout_error(ReadoutError([[0.9, 0.1], [0.25, 0.75]]), [1])
    model.add_readout_error(ReadoutError([[0.8, 0.2], [0.1, 0.9]]), [0])
    circuit = Circuit(2).Ry(2 / 3, 1).CX(1, 0).Ry(1 / 3, 0)
    measurement = {"readout": [0], "postselect": {1: 0}}
    options = {"backend": "aer", "noise_model": model, "shots": 40_000, "seed": 0, **measurement}
    raw = qexec.run(circuit, **options)
    fixed = qexec.run(circuit, mitigate_readout=True, **options)
    assert abs(fixed.probabilities[0, 1] - 0.25) < abs(raw.probabilities[0, 1] - 0.25) / 2
    assert abs(fixed.survival[0] - 0.25) < abs(raw.survival[0] - 0.25) / 2
    assert qexec.run(circuit, mitigate_readout=True, dry_run=True, **options).shots == 56_384


def test_a_model_whose_gate_noise_never_fires_is_pointed_out():
    with pytest.warns(QexecWarning, match="errors are on 'sx', and the circuit has only 'h'"):
        counts(Circuit(1).H(0), everywhere(FLIP, "sx"))


def test_anything_else_is_refused():
    with pytest.raises(InputError, match="NoiseModel, not str"):
        counts(Circuit(1), "noisy")


def test_noise_on_idle_gates_fires():
    circuit = Circuit(1).add_gate(OpType.noop, [0])
    assert_counts_fit(counts(circuit, everywhere(FLIP, "id")), SHOTS, [[0.8, 0.2]])
