"""`qexec.sample`, and circuits too wide for an array of their outcomes."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from pytket import Circuit
from pytket.extensions.qiskit import AerBackend
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import StabilizerState, Statevector, random_clifford
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, pauli_error
from standin.service import FREE

import qexec
from qexec.backends.bonds import links_of, narrowest_chain
from qexec.circuit_files.given import as_pytket
from qexec.circuits.normalise import normalise
from qexec.cli.main import qexec as cli
from qexec.errors import BudgetError, ExecutionError, InputError
from qexec.hardware.chip import snapshot
from qexec.hardware.compiler import compile_for

A = Parameter("a")


def assert_frequency(hits, chance, slack=0.0):
    """Along the first axis, to within 4.5 standard errors."""
    error = np.sqrt(chance * (1 - chance) / len(hits))
    assert (abs(hits.mean(0) - chance) <= 4.5 * error + slack + 1e-9).all()


def small():
    circuit = QuantumCircuit(3)
    circuit.ry(A, 0)
    circuit.cry(1.9, 0, 1)
    circuit.ry(1.2, 2)
    circuit.cx(2, 1)
    return circuit


def ghz(size, flipped=(), order=None):
    """Every qubit copies the first, and then some are flipped."""
    circuit, order = QuantumCircuit(size), order or list(range(size))
    circuit.ry(A, order[0])
    circuit.cx(order[:-1], order[1:])
    if len(flipped):
        circuit.x(flipped)
    return circuit


@pytest.mark.parametrize(
    ("options", "noise"),
    [
        (dict, 0),
        (lambda: {"backend": qexec.backend()}, 0),
        (lambda: {"backend": "aer"}, 0),
        (lambda: {"backend": "aer", "noise_model": NoiseModel()}, 0),
        (lambda: {"backend": AerBackend()}, 0),
        (lambda: {"backend": "aer", "device": "fake_fez", "tiles": 2}, 0.03),
    ],
)
def test_shots_follow_the_state_in_random_order_on_every_backend(options, noise):
    angles, shots = [0.7, 2.0, 2.9], 2000
    given = {"readout": [1, 0, 2, 1], "postselect": {2: 1}, "shots": shots, "seed": 0}
    bits, kept = qexec.sample(small(), {A: angles}, **given, **options())
    assert (bits.shape, kept.shape) == ((3, shots, 4), (3, shots))
    assert np.array_equal(kept, bits[..., 2] == 1)
    assert np.array_equal(bits[..., 0], bits[..., 3])
    for angle, row in zip(angles, bits, strict=True):
        chances = Statevector(small().assign_parameters([angle])).probabilities([1, 0, 2])
        hits = (row[:, :3] @ [1, 2, 4])[:, None] == np.arange(8)
        for part in (hits, hits[:500], hits[-500:]):
            assert_frequency(part, chances, noise)
    again = qexec.sample(small(), {A: angles}, **given, **options())
    assert np.array_equal(again.bits, bits)


def test_rows_and_calls_are_independent():
    circuit = QuantumCircuit(1)
    circuit.ry(A, 0)
    first, second = (qexec.sample(circuit, {A: [np.pi / 2] * 2}, seed=n).bits for n in (0, 1))
    assert first.shape == (2, 1024, 1)
    assert_frequency(first[0] == first[1], 0.5)
    assert_frequency(first[0] == second[0], 0.5)


def test_mid_circuit_bits_are_sampled_too():
    circuit = Circuit(2, 2).H(0).Measure(0, 0).Reset(0).X(1, condition_bits=[0], condition_value=0)
    for backend in ("qujax", "aer"):
        bits = qexec.sample(circuit.copy().Measure(1, 1), backend=backend, seed=0).bits[0]
        assert (bits[:, 0] != bits[:, 1]).all()
        assert_frequency(bits, 0.5)


def test_the_forecast_and_the_caps_hold():
    options = {"values": {A: [1, 2]}, "postselect": {0: 0}, "shots": 50}
    forecast = qexec.sample(small(), dry_run=True, **options)
    assert (forecast.jobs, forecast.shots, forecast.details["expected_survival"]) == (1, 100, 0.5)
    with qexec.backend("aer", max_shots=150) as backend:
        qexec.sample(small(), backend=backend, **options)
        assert backend.spent == forecast.usage
        with pytest.raises(BudgetError):
            qexec.sample(small(), backend=backend, **options)


def test_readout_mitigation_is_refused_by_name():
    options = {"backend": "aer", "device": "fake_manila", "mitigate_readout": True}
    for given in (options, {"backend": qexec.backend(**options)}, {"mitigate_readout": True}):
        with pytest.raises(InputError, match="mitigate_readout= corrects averages"):
            qexec.sample(small(), {A: 1}, **given)


def test_the_command_writes_a_line_for_each_shot(tmp_path):
    text = 'OPENQASM 3; include "stdgates.inc"; input float a; qubit[3] q; ry(a) q[0]; x q[2];'
    (tmp_path / "c.qasm").write_text(text)
    (tmp_path / "v.csv").write_text(f"a\n0\n{np.pi}\n")
    line = ["sample", str(tmp_path / "c.qasm"), "--values", str(tmp_path / "v.csv"), "--shots", "2"]
    line += ["--readout", "0,2", "--postselect", "0=1"]
    lines = CliRunner().invoke(cli, line).stdout.split()
    assert lines == ["row,bit0,bit1,kept", "0,0,1,0", "0,0,1,0", "1,1,1,1", "1,1,1,1"]
    assert json.loads(CliRunner().invoke(cli, [*line, "--json"]).stdout) == {
        "bits": [[[0, 1]] * 2, [[1, 1]] * 2],
        "kept": [[False] * 2, [True] * 2],
    }
    assert json.loads(CliRunner().invoke(cli, [*line, "--json", "--dry-run"]).stdout)["shots"] == 4


def assert_copies(bits, flipped, chances):
    pattern = np.isin(np.arange(bits.shape[2]), flipped)
    assert ((bits ^ pattern) == (bits ^ pattern)[..., :1]).all()
    assert_frequency((bits ^ pattern)[..., 0].T, np.array(chances))


@pytest.mark.parametrize(
    "backend", ["aer", AerBackend(simulation_method="matrix_product_state", n_qubits=200)]
)
def test_a_wide_circuit_keeps_every_bit_in_place(backend):
    flipped = [1, 62, 63, 64, 100, 129]
    order = np.random.default_rng(0).permutation(130).tolist() if backend == "aer" else None
    circuit = ghz(130, flipped, order)
    shots = qexec.sample(circuit, {A: [np.pi / 3, np.pi]}, backend=backend, shots=200, seed=0)
    assert_copies(shots.bits, flipped, [0.25, 1])


def test_more_than_63_qubits_can_be_post_selected():
    selected = dict.fromkeys(range(1, 80), 1)
    bits, kept = qexec.sample(ghz(80), {A: 2}, postselect=selected, backend="aer", shots=50, seed=0)
    assert np.array_equal(kept, bits[..., 0])
    assert 0 < kept.sum() < 50
    result = qexec.run(ghz(80), {A: 2}, postselect=selected, backend="aer", shots=200, seed=0)
    assert result.probabilities.tolist() == [[0, 1]]
    assert result.survival[0] == pytest.approx(np.sin(1) ** 2, abs=4.5 * 0.5 / 200**0.5)


def test_a_deep_clifford_circuit_gives_only_outcomes_that_its_stabilizers_allow():
    """CX gates scramble the Z values of a state in which half of them are fixed."""
    size, generator = 40, np.random.default_rng(0)
    circuit, parities = QuantumCircuit(size), np.eye(size, dtype=int)
    circuit.compose(block := random_clifford(4, seed=3).to_circuit(), range(4), inplace=True)
    circuit.h(range(4, 20))
    circuit.x(range(20, 30))
    for _ in range(400):
        control, target = generator.choice(size, 2, replace=False).tolist()
        circuit.cx(control, target)
        parities[control] ^= parities[target]
    before = qexec.sample(circuit, backend="aer", shots=400, seed=0).bits[0] @ parities % 2
    assert (before[:, 20:] == [1] * 10 + [0] * 10).all()
    assert_frequency(before[:, 4:20], 0.5)
    hits = (before[:, :4] @ [1, 2, 4, 8])[:, None] == np.arange(16)
    assert_frequency(hits, StabilizerState(block).probabilities())


@pytest.mark.parametrize("clifford", [True, False])
def test_a_noise_models_errors_stay_on_their_qubits_in_a_wide_circuit(clifford):
    order = np.random.default_rng(1).permutation(70).tolist()
    circuit, model = QuantumCircuit(70), NoiseModel()
    circuit.h(order[0])
    circuit.cx(order[:-1], order[1:])
    circuit.z([5, 66])
    model.add_readout_error([[0, 1], [1, 0]], [64])
    model.add_quantum_error(pauli_error([("X", 1)]), "z", [66])
    lost = pauli_error([("I", 0.5), ("X", 0.5)]) if clifford else amplitude_damping_error(1)
    model.add_quantum_error(lost, "z", [5])
    bits = qexec.sample(circuit, backend="aer", noise_model=model, shots=60, seed=0).bits
    assert_copies(np.delete(bits, 5, 2), [63, 65], [0.5])
    assert_frequency(bits[0, :, 5], 0.5 * clifford)


def test_the_emulator_reads_a_wide_circuit_with_its_noise():
    options = {"backend": "aer", "device": "fake_fez", "shots": 60, "seed": 0}
    bits = qexec.sample(ghz(30, [7]), {A: [0, np.pi]}, **options).bits
    wrong = bits ^ (np.arange(30) == 7) ^ np.array([0, 1])[:, None, None]
    assert 0 < (wrong[..., 1:] != wrong[..., :-1]).mean() < 0.06
    assert (wrong.mean(1) < 0.4).all()


def scrambling(size, gates, seed):
    generator, circuit = np.random.default_rng(seed), QuantumCircuit(size)
    circuit.ry(1.0, range(size))
    for _ in range(gates):
        a, b = generator.choice(size, 2, replace=False).tolist()
        [circuit.cx, circuit.cz][generator.integers(2)](a, b)
        circuit.ry(generator.normal(), int(generator.choice([a, b])))
    return circuit


@pytest.mark.parametrize("seed", range(6))
def test_aers_bonds_stay_within_the_bound(seed):
    circuit = scrambling(18, 6 + 3 * seed, seed)
    chain = narrowest_chain(circuit, links_of(circuit, False, False), 9, movable=True)
    placed = QuantumCircuit(18).compose(circuit, chain.places)
    placed.measure_all()
    options = {"method": "matrix_product_state", "enable_truncation": False, "mps_log_data": True}
    result = AerSimulator().run(placed, shots=1, **options).result().results[0]
    # Aer's log runs on from one simulation to the next.
    log = re.split(r"I0:", result.metadata["MPS_log_data"])[-1]
    bonds = [int(bond) for each in re.findall(r"BD=\[(.*?)\]", log) for bond in each.split()]
    assert 2**chain.bits / 4 <= max(bonds) <= 2**chain.bits


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "at most 28 qubits, not 60. Use backend='aer'"),
        ({"backend": "aer"}, "Simulating 60 qubits needs .* Clifford"),
        ({"backend": "aer", "noise_model": NoiseModel()}, "60 noisy qubits"),
        ({"backend": "aer", "device": "fake_manila"}, "needs 60 qubits"),
    ],
)
def test_what_is_out_of_reach_is_refused_even_in_a_dry_run(options, message):
    with pytest.raises(InputError, match=message):
        qexec.sample(scrambling(60, 300, 0), dry_run=True, **options)


def test_probabilities_keep_their_limit():
    with pytest.raises(InputError, match="readout qubits for probabilities: 29"):
        qexec.run(ghz(29), {A: 1}, backend="aer")
    circuit = ghz(29)
    circuit.ry(Parameter("x0"), 0)
    circuit.measure_all()
    with pytest.raises(InputError, match="readout qubits for probabilities: 29"):
        qexec.train([[0.0], [1.0]], [0, 1], circuit=circuit, holdout=0, backend="aer")


def test_long_chains_and_the_devices_own_couplings_need_no_swap():
    chip = snapshot("fake_fez")
    native = QuantumCircuit(156)
    native.ry(A, range(156))
    native.cz(*np.transpose([sorted(pair) for pair in chip.couplers]).tolist())
    native.h(range(156))
    for circuit, gates in ((ghz(100), 99), (native, len(chip.couplers))):
        tile = compile_for(chip, normalise(as_pytket(circuit)).template).best
        assert sum(gate.is_two_qubit_gate for gate in tile.form.gates) == gates
        assert len(set(tile.qubits)) == circuit.num_qubits


def test_all_156_qubits_of_a_device_are_read_and_an_interrupted_job_is_not_paid_twice(
    standin, tmp_path
):
    standin.devices[FREE].append("ibm_fez")
    turns = ParameterVector("t", 156)
    circuit = QuantumCircuit(156)
    for qubit, turn in enumerate(turns):
        circuit.rx(turn, qubit)
    circuit.cx(range(69), range(1, 70))
    circuit.cx([100, 101, 102], [101, 102, 100])  # A triangle must be routed.
    circuit.measure_all()
    flips = np.random.default_rng(0).integers(2, size=(2, 156))
    call = {"circuit": circuit, "values": {turns: np.pi * flips}, "shots": 8, "max_shots": 16}
    call |= {"backend": "ibmq", "device": "ibm_fez", "journal": tmp_path / "journal.jsonl"}
    forecast = qexec.sample(**call, dry_run=True)
    assert (forecast.jobs, forecast.shots, forecast.details["qubits"]) == (1, 16, 156)
    standin.fault(r"GET /jobs/\w+/results", 503, times=10_000)
    with pytest.raises(ExecutionError):
        qexec.sample(**call)
    standin.faults.clear()
    bits = qexec.sample(**call).bits
    flips[:, :70] = np.cumsum(flips[:, :70], 1) % 2
    for control, target in (100, 101), (101, 102), (102, 100):
        flips[:, target] ^= flips[:, control]
    assert np.array_equal(bits, np.repeat(flips[:, None], 8, 1))
    assert (len(standin.jobs), standin.executions) == (1, 16)


def test_tiles_on_a_device_give_each_row_its_own_shots(standin):
    options = {"backend": "ibmq", "device": "ibm_kingston", "max_shots": 60, "tiles": 2}
    angles = [0, np.pi, np.pi]
    bits = qexec.sample(ghz(4, [2]), {A: angles}, shots=30, **options).bits
    assert_copies(bits, [2], [0, 1, 1])
    assert (bits.shape, standin.executions) == ((3, 30, 4), 60)
