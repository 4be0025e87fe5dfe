"""A user's own Aer noise model acts on their gates, or is refused by name."""

import numpy as np
import pytest
from by_hand import run_once
from oracles import GATE_TYPES, assert_counts_fit, random_circuit, random_values, statevector_joint
from pytket import Circuit, OpType
from pytket.extensions.qiskit import tk_to_qiskit
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Delay
from qiskit.circuit.library import HGate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    LocalNoisePass,
    NoiseModel,
    ReadoutError,
    RelaxationNoisePass,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
)
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from sympy import Symbol

import qexec
from qexec.circuits.template import Gate, Template, Wait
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


def test_a_gate_of_the_basis_does_not_take_the_errors_of_its_parts():
    circuit, model = Circuit(2).X(0).H(1).H(1).Ry(0, 1), everywhere(FLIP, "ry", "rz")
    model.add_basis_gates(["x", "h"])
    assert_counts_fit(counts(circuit, model), SHOTS, [[0, 0, 0.8, 0.2]])


def transpiled_probabilities(circuit, model):
    """From Qiskit's own translation into the model's basis, and Aer's density matrix."""
    theirs = transpile(tk_to_qiskit(circuit), basis_gates=model.basis_gates, optimization_level=0)
    theirs.save_probabilities(range(circuit.n_qubits)[::-1])
    simulator = AerSimulator(noise_model=model, method="density_matrix")
    return simulator.run(theirs, shots=1).result().data()["probabilities"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("single", "pair"), [("sx", "cx"), ("u3", "cz"), ("rz", "ecr")])
def test_other_gates_take_the_errors_of_their_parts_in_the_models_basis(single, pair):
    model = NoiseModel([single, pair, *(["rz", "sx"] if single != "u3" else [])])
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.04), single)
    model.add_all_qubit_quantum_error(FLIP.tensor(amplitude_damping_error(0.1)), pair)
    names = "H Y T Rx U2 U3 PhasedX CX CY CZ CH ECR SWAP CRz CRy CU1 CU3 ZZPhase CCX CSWAP BRIDGE"
    rng = np.random.default_rng(1)
    for kind in (kind for kind in GATE_TYPES if kind[0] in names.split()):
        circuit = Circuit(3).Ry(0.8, 0).Rx(0.7, 1).Ry(0.2, 2)
        circuit.append(random_circuit(rng, 3, 1, [kind]))
        values = random_values(rng, circuit, 1)
        found = counts(circuit, model, values or None)
        circuit.symbol_substitution({Symbol(name): value[0] for name, value in values.items()})
        assert_counts_fit(found[0], SHOTS, transpiled_probabilities(circuit, model))


@pytest.mark.parametrize("basis", [None, ["cx"]])
def test_cy_takes_the_error_of_its_cx(basis):
    model = NoiseModel(basis)
    model.add_all_qubit_quantum_error(pauli_error([("IX", 0.2), ("II", 0.8)]), "cx")
    assert_counts_fit(counts(Circuit(2).X(0).CY(0, 1), model), SHOTS, [[0, 0.2, 0, 0.8]])


@pytest.mark.parametrize(("name", "label"), [("CU1", "cp"), ("ZZPhase", "zzphase")])
def test_an_error_acts_under_either_spelling_of_its_gate(name, label):
    circuit = Circuit(2).add_gate(OpType[name], [0.3], [0, 1])
    model = everywhere(pauli_error([("IX", 0.2), ("II", 0.8)]), label)
    assert_counts_fit(counts(circuit, model), SHOTS, [[0.8, 0, 0.2, 0]])


def test_clifford_noise_leaves_bound_angles_alone():
    circuit, model = Circuit(1).Ry(Symbol("a"), 0), everywhere(FLIP, "measure")
    model.add_all_qubit_quantum_error(pauli_error([("Z", 1e-9), ("I", 1 - 1e-9)]), "sx")
    assert_counts_fit(counts(circuit, model, {"a": [0, 1 / 3, 1]})[:, 1], SHOTS, [0.2, 0.35, 0.8])


def test_errors_on_resets_and_on_every_measurement_act():
    circuit = Circuit(2, 3).X(0).Reset(0).Measure(1, 0).X(1).Measure(0, 1).Measure(1, 2)
    model = everywhere(FLIP, "reset")
    model.add_readout_error(ReadoutError([[0.9, 0.1], [0.3, 0.7]]), [1])
    expected = np.kron(np.kron([0.9, 0.1], [0.8, 0.2]), [0.3, 0.7])
    assert_counts_fit(counts(circuit, model), SHOTS, [expected])


def run_template(template, model):
    return run_once(qexec.backend("aer", noise_model=model), template, SHOTS).counts[0]


def test_errors_on_delays_act():
    template = Template(2, (Gate("Barrier", (0, 1), wait=Wait(160.0, "dt")),), (0, 1))
    found = run_template(template, everywhere(FLIP, "delay"))
    assert_counts_fit(found, SHOTS, np.kron([0.8, 0.2], [0.8, 0.2]))


def with_pass(noise_pass):
    model = NoiseModel()
    model._custom_noise_passes.append(noise_pass)
    return model


@pytest.mark.parametrize("condition", [(), ((0, 0),)])
def test_a_device_models_qubits_relax_in_a_delay(condition):
    model = with_pass(RelaxationNoisePass([1e-4] * 2, [1e-4] * 2, op_types=Delay))
    delay = Gate("Barrier", (0,), condition=condition, wait=Wait(5e-5, "s"))
    gates = (
        Gate("Measure", (1,), bit=0),
        Gate("Ry", (0,), (None,)),
        delay,
        Gate("Rx", (0,), (None,)),
    )
    found = run_template(Template(2, gates, (0,), n_bits=1), model)
    assert_counts_fit(found[0], SHOTS, np.exp(-0.5))
    with pytest.raises(InputError, match="cannot time this circuit's delays"):
        run_template(Template(1, (Gate("Barrier", (0,), wait=Wait(16, "dt")),), (0,)), model)


def joint_readout():
    model = NoiseModel()
    model.add_readout_error(ReadoutError(np.eye(4)[[1, 2, 3, 0]]), [0, 1])
    return model


@pytest.mark.parametrize("mitigate", [False, True])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (joint_readout(), r"ReadoutError on the qubits \[0, 1\]"),
        (everywhere(FLIP, "unitary"), "errors on 'unitary' could never act"),
        (everywhere(FLIP, "h", "slow_x"), "errors on 'slow_x' could never act"),
        (everywhere(FLIP, "barrier"), "errors on 'barrier' could never act"),
        (everywhere(FLIP.tensor(FLIP), "delay"), "several qubits on 'delay'"),
        (with_pass(LocalNoisePass(lambda op, qubits: FLIP, HGate)), "pass LocalNoisePass"),
    ],
)
def test_an_error_that_would_be_dropped_is_refused(model, message, mitigate):
    with pytest.raises(InputError, match=message):
        counts(Circuit(2).H(0), model, mitigate_readout=mitigate)


def test_a_model_may_be_edited_between_calls():
    circuit, model = Circuit(1).Y(0), everywhere(FLIP, "measure")
    assert_counts_fit(counts(circuit, model), SHOTS, [[0.2, 0.8]])
    model.add_all_qubit_quantum_error(FLIP, "y")
    assert_counts_fit(counts(circuit, model), SHOTS, [[0.32, 0.68]])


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


def test_errors_keep_to_their_gates_in_a_circuit_with_conditions():
    circuit = Circuit(4, 1).Measure(0, 0)
    when = {"condition_bits": [0], "condition_value": 0}
    circuit.CRy(Symbol("a"), 0, 1, **when).CY(0, 2, **when)
    circuit.add_gate(OpType.Reset, [3], **when)
    model = everywhere(FLIP.tensor(pauli_error([("I", 1)])), "cry", "cx")
    model.add_all_qubit_quantum_error(FLIP, "reset")
    found = counts(circuit, model, {"a": [0.7]}, readout=[1, 2, 3]).reshape(2, 2, 2)
    assert_counts_fit([np.take(found, 1, axis).sum() for axis in range(3)], SHOTS, 0.2)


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
    with pytest.warns(QexecWarning, match="errors on 'x' meets the circuit's 'H'"):
        counts(Circuit(1).H(0), everywhere(FLIP, "x"))


def test_a_gate_off_a_device_models_couplers_is_pointed_out():
    model = NoiseModel.from_backend(FakeManilaV2())
    with pytest.warns(QexecWarning, match=r"'cx' on other qubits, and none on \[0, 2\]"):
        counts(Circuit(3).H(0).CX(0, 1).CX(0, 2), model, shots=1)


def test_anything_else_is_refused():
    with pytest.raises(InputError, match="NoiseModel, not str"):
        counts(Circuit(1), "noisy")


def test_noise_on_idle_gates_fires():
    circuit = Circuit(1).add_gate(OpType.noop, [0])
    assert_counts_fit(counts(circuit, everywhere(FLIP, "id")), SHOTS, [[0.8, 0.2]])


@pytest.mark.parametrize("options", [{}, {"noise_model": NoiseModel()}], ids=["ideal", "model"])
def test_a_circuit_may_end_with_a_conditional_measurement(options):
    circuit = Circuit(2, 1).X(1).Measure(1, 0, condition_bits=[0], condition_value=0)
    result = qexec.run(circuit, backend="aer", shots=20, **options)
    assert result.counts.tolist() == [[0, 20]]
