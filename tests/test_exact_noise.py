"""Exact noise on the qujax backend: against Aer's density matrix, shots, and differences."""

import pickle
import subprocess
import sys
from dataclasses import replace
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from by_hand import measure, rows_of
from noise_oracles import device_model, device_probabilities
from oracles import COMMON_TYPES, GATE_TYPES, assert_counts_fit, random_circuit, random_values
from pytket import Circuit
from pytket.extensions.qiskit import tk_to_qiskit
from qiskit import transpile
from qiskit.quantum_info import Pauli
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    PauliError,
    ReadoutError,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
)
from sympy import Symbol

import qexec
from qexec.circuits.normalise import normalise
from qexec.circuits.simplify import device_slot_map
from qexec.circuits.template import Gate, Template, Wait
from qexec.errors import InputError
from qexec.gradients import adjoint
from qexec.hardware.chip import snapshot
from qexec.hardware.compiler import compile_for
from qexec.hardware.tiling import tiled_circuit
from qexec.measurements.request import Batch, Request
from qexec.simulation.density import assembling, running
from qexec.support import limits
from qexec.support.randomness import Key

A, B = Symbol("a"), Symbol("b")
MANILA = {"device": "fake_manila"}
MISREAD = np.array([[0.93, 0.07], [0.2, 0.8]])
FLIP = pauli_error([("X", 0.2), ("I", 0.8)])


def lopsided():
    """Its errors tell the qubits of a gate apart, and 0 from 1."""
    model = NoiseModel(["rz", "sx", "cx"])
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.04), "sx")
    model.add_all_qubit_quantum_error(FLIP.tensor(amplitude_damping_error(0.1)), "cx")
    model.add_quantum_error(depolarizing_error(0.2, 2), "cx", [1, 0], warnings=False)
    model.add_all_qubit_readout_error(ReadoutError(MISREAD))
    return model


def everything():
    model = lopsided()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.15), "measure")
    model.add_all_qubit_quantum_error(FLIP, ["reset", "delay"])
    return model


NOISES = [pytest.param(MANILA, id="device"), pytest.param({"noise_model": lopsided()}, id="model")]


def layers(width, depth):
    circuit = Circuit(width)
    for layer in range(depth):
        for qubit in range(width):
            circuit.Ry(A * (qubit + 1) + layer, qubit).Rz(B - 0.3 * qubit, qubit)
        for qubit in range(width - 1):
            circuit.CX(qubit, qubit + 1)
    return circuit


def dynamic():
    circuit = Circuit(3, 4).Ry(A, 0).CX(0, 1).Ry(B, 2).CX(1, 2).Measure(1, 0).Reset(1)
    circuit.Ry(A + 0.3, 1, condition_bits=[0], condition_value=1).Measure(0, 3).Rx(B, 0)
    circuit.CX(1, 2, condition_bits=[0], condition_value=0).Measure(1, 3).H(1).CX(1, 0)
    return circuit.Measure(0, 1).Measure(2, 2)


@pytest.mark.parametrize("device", ["fake_manila", "fake_peekskill", "fake_prague"])
def test_a_device_equals_aers_density_matrix_on_qiskits_schedule(device):
    rng = np.random.default_rng(5)
    backend = qexec.backend(device=device, precision="float64")
    for width in (1, 2, 4, 5):
        wires = rng.permutation(width).tolist()
        circuit = random_circuit(rng, width, 8 * width, COMMON_TYPES)
        if width == 4 and device == "fake_manila":  # Others wait for a reset.
            circuit.Reset(1).Ry(0.3, 1).CX(1, 2)
        template = normalise(circuit, wires[2:] or wires, {wires[0]: 1} if width > 2 else None)
        template = template.template
        angles = rng.uniform(-2, 2, (1, template.n_slots))
        tiling = tiled_circuit(compile_for(snapshot(device), template), 1, 1)
        values = tiling.pub(device_slot_map(template)(angles)).values[0]
        bound = tiling.circuit.assign_parameters(values)
        theirs = device_probabilities(device, bound, tiling.tiles[0].read_qubits)
        ours = measure(backend, rows_of(template, angles), 0).joint[0]
        assert ours == pytest.approx(theirs[1::2] if width > 2 else theirs, abs=1e-7)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_noise_model_equals_aers_density_matrix():
    model, rng = lopsided(), np.random.default_rng(1)
    aer = AerSimulator(noise_model=model, method="density_matrix")
    names = "H Y T Rx U2 U3 PhasedX CX CY CZ CH ECR SWAP CRz CRy CU1 CU3 ZZPhase CCX CSWAP BRIDGE"
    for kind in (kind for kind in GATE_TYPES if kind[0] in names.split()):
        circuit = Circuit(3).Ry(0.8, 0).Rx(0.7, 1).Ry(0.2, 2).CX(1, 0)
        circuit.append(random_circuit(rng, 3, 1, [kind]))
        values = random_values(rng, circuit.Rx(0.4, 0).Rx(0.3, 1).Ry(0.6, 2), 1)
        found = qexec.run(circuit, values or None, noise_model=model, postselect={2: 0})
        circuit.symbol_substitution({Symbol(name): value[0] for name, value in values.items()})
        theirs = transpile(
            tk_to_qiskit(circuit), basis_gates=model.basis_gates, optimization_level=0
        )
        theirs.save_probabilities([2, 1, 0])
        true = aer.run(theirs, shots=1).result().data()["probabilities"]
        joint = (true @ reduce(np.kron, [MISREAD] * 3))[::2]
        assert found.probabilities[0] * found.survival[0] == pytest.approx(joint, abs=2e-6), kind


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_with_an_empty_model_every_gate_is_ideal():
    rng = np.random.default_rng(2)
    circuit = random_circuit(rng, 4, 3 * len(GATE_TYPES), GATE_TYPES)
    values = random_values(rng, circuit, 11)
    for each, given in (circuit, values), (dynamic(), {"a": [0.3, 1.2], "b": [0.6, -0.1]}):
        found = qexec.run(each, given, noise_model=NoiseModel()).probabilities
        assert found == pytest.approx(qexec.run(each, given).probabilities, abs=2e-5)


def test_errors_on_named_gates_act_whatever_their_class():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(PauliError([Pauli("IX"), Pauli("II")], [0.2, 0.8]), "crz")
    model.add_all_qubit_quantum_error(pauli_error([("XII", 0.1), ("III", 0.9)]), "ccx")
    found = qexec.run(Circuit(3).CRz(A, 0, 1).CCX(0, 1, 2), {"a": [0.3]}, noise_model=model)
    assert found.probabilities[0] == pytest.approx([0.72, 0.08, 0, 0, 0.18, 0.02, 0, 0], abs=1e-6)


@pytest.mark.parametrize("noise", [everything(), device_model("fake_manila")])
@pytest.mark.filterwarnings("ignore:The noise model has errors")
def test_dynamic_circuits_and_delays_equal_aers_shots(noise):
    template = normalise(dynamic()).template
    wait = Gate("Barrier", (0, 1), wait=Wait(3e-5, "s"))
    gates = *template.gates[:3], wait, *template.gates[3:]
    batch = rows_of(replace(template, gates=gates), np.linspace(0.3, 0.9, template.n_slots)[None])
    exact = measure(qexec.backend(noise_model=noise), batch, 0).joint
    assert_counts_fit(
        measure(qexec.backend("aer", noise_model=noise), batch, 6000).counts, 6000, exact
    )


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("backend", ["qujax", "aer"])
def test_shots_follow_the_exact_probabilities_under_postselection(noise, backend):
    given = layers(3, 2), {"a": [0.2, 0.7], "b": [0.4, -0.3]}
    exact = qexec.run(*given, postselect={1: 1}, **noise)
    shots = 10**7 if "device" in noise else 20_000
    found = qexec.run(*given, postselect={1: 1}, backend=backend, shots=shots, seed=0, **noise)
    assert_counts_fit(found.counts, shots, exact.probabilities * exact.survival[:, None])


@pytest.mark.parametrize("noise", NOISES)
def test_expectations_are_those_that_shots_estimate(noise):
    """A term's light cone alone would lie on other qubits, and take other noise."""
    terms = [{"X0 X1": 1.0, "Z4": 0.5, "": 2.0}, {"Y3 Z4": -1.0, "Z2": 0.3}]
    given = layers(5, 1), terms, {"a": [0.2], "b": [0.4]}
    exact = qexec.expect(*given, **noise)
    shots = 10**8 if "device" in noise else 50_000
    found = qexec.expect(*given, backend="aer", shots=shots, seed=0, **noise)
    assert not exact.errors.any() and np.all(abs(found.values - exact.values) < 5 * found.errors)
    assert abs(qexec.expect(*given).values - exact.values).max() > 10 * found.errors.max()


def slopes_and_differences(backend, batch):
    rng = np.random.default_rng(0)
    cotangent = rng.normal(size=(len(batch.shapes), batch.templates[0].n_outcomes))
    direction, step = rng.normal(size=batch.angles.shape), 1e-6
    slopes = adjoint.pull_back(backend, Request(batch, 0, Key(0, "step")), cotangent).values
    ahead, behind = (
        measure(backend, batch._replace(angles=batch.angles + sign * step * direction), 0).shares
        for sign in (1, -1)
    )
    return (slopes * direction).sum(1), ((ahead - behind) * cotangent).sum(1) / (2 * step)


@pytest.mark.parametrize("noise", NOISES)
def test_gradients_of_mixed_shapes_equal_differences(noise):
    rng = np.random.default_rng(4)
    templates = (
        normalise(layers(5, 3), [3, 0], {1: 0, 4: 1}).template,
        normalise(random_circuit(rng, 4, 30, COMMON_TYPES), [1, 2]).template,
        replace(normalise(dynamic()).template, readout=(2, 4), postselect=((3, 1),)),
        normalise(Circuit(2).H(0)).template,
    )
    angles = rng.uniform(-2, 2, (45, max(template.n_slots for template in templates)))
    batch = Batch(templates, np.arange(45) % 4, angles)
    slopes, differences = slopes_and_differences(qexec.backend(precision="float64", **noise), batch)
    assert slopes == pytest.approx(differences, abs=1e-6) and abs(slopes).max() > 0.5
    rough, _ = slopes_and_differences(qexec.backend(**noise), batch)
    assert rough == pytest.approx(slopes, abs=1e-4)


def test_checkpoints_bound_the_memory_and_threads_change_nothing(monkeypatch):
    template = normalise(layers(4, 60), [0, 2], {3: 0}).template
    batch = rows_of(template, np.random.default_rng(0).uniform(-1, 1, (20, template.n_slots)))
    backend, found, sizes = qexec.backend(noise_model=lopsided()).backend, [], []
    for stored, threads in (1 << 30, "1"), (0, "3"):
        monkeypatch.setattr(assembling, "_STORED_VECTORS", stored)
        monkeypatch.setattr(running, "_WORK_PER_THREAD", 1)
        monkeypatch.setenv("QEXEC_THREADS", threads)
        circuit = backend._circuits(template)
        circuit.plan.memo.clear()
        sizes.append(circuit.check_fits(False, gradient=True))
        found.append(backend.simulate(batch, np.tile([1.0, 0, -2, 0], (20, 1))))
    assert sizes[1] < sizes[0] / 4
    assert all(map(np.array_equal, *found))


def test_a_circuit_past_the_memory_is_refused_before_it_runs(monkeypatch):
    with pytest.raises(InputError, match=r"Simulating a noisy state the size of \d\d qubits"):
        qexec.run(layers(24, 30), {"a": [0], "b": [0]}, readout=[0, 23], noise_model=lopsided())
    monkeypatch.setattr(limits, "_machine_bytes", lambda: 1 << 20)
    backend, template = qexec.backend(noise_model=lopsided()), normalise(layers(6, 9)).template
    batch = rows_of(template, np.zeros((1, template.n_slots)))
    backend.check([template])
    with pytest.raises(InputError, match="Differentiating a noisy state the size of 6"):
        slopes_and_differences(backend, batch)


def test_a_long_chain_survives_without_underflow_and_the_impossible_is_empty():
    gates = [g for q in range(299) for g in (Gate("H", (q,)), Gate("CX", (q, q + 1)))]
    chain = Template(300, tuple(gates), (299,), tuple((q, 0) for q in range(299)))
    backend = qexec.backend(noise_model=NoiseModel())
    tally = measure(backend, rows_of(chain, np.zeros((1, 0))), 0)
    assert tally.log_survival == pytest.approx(-299 * np.log(2), rel=1e-5)
    pair = Template(2, (Gate("Ry", (0,), (None,)), Gate("CX", (0, 1))), (1,), ((0, 1),))
    tally = measure(backend, rows_of(pair, [[0.0], [2.0], [1e-4], [0.5]]), 0)
    assert tally.empty.tolist() == [True, True, False, False]
    assert tally.survival[2] == pytest.approx(np.sin(np.pi * 1e-4 / 2) ** 2, rel=1e-5)
    assert tally.probabilities[2:, 1] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("postselect", [None, {2: 0}])
def test_it_works_inside_jit_grad_and_vmap(noise, postselect):
    circuit, terms = layers(3, 2), {"X0 Y1": 1.0, "Z1": 0.5}

    def cost(a):
        values, options = {"a": a, "b": 0.4 + 0 * a}, {"postselect": postselect, **noise}
        read = qexec.run(circuit, values, readout=[0, 1], **options).probabilities[:, 1]
        return (read + qexec.expect(circuit, terms, values, **options).values[:, 0]).sum()

    points = np.array([[0.2, 0.5], [0.9, -0.3]])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(cost)))(jnp.asarray(points))
    assert values == pytest.approx([cost(point) for point in points], abs=1e-5)
    differences = [(cost(point + 2e-3) - cost(point - 2e-3)) / 4e-3 for point in points]
    assert slopes.sum(1) == pytest.approx(differences, rel=3e-3, abs=3e-3)
    with pytest.raises(InputError, match="first derivatives only"):
        jax.hessian(cost)(jnp.asarray(points[0]))


def test_a_model_may_be_edited_between_calls():
    model, circuit = NoiseModel(), Circuit(1).X(0)
    backend = qexec.backend(noise_model=model)
    assert qexec.run(circuit, backend=backend).probabilities[0, 1] == 1
    model.add_all_qubit_quantum_error(FLIP, "x")
    assert qexec.run(circuit, backend=backend).probabilities[0, 1] == pytest.approx(0.8)
    model.add_readout_error(ReadoutError(MISREAD), [0])
    assert qexec.run(circuit, backend=backend).probabilities[0, 1] == pytest.approx(0.654)


@pytest.mark.parametrize("noise", NOISES)
def test_tasks_can_go_to_a_worker(noise):
    template = normalise(layers(2, 1)).template
    request = Request(rows_of(template, np.full((3, template.n_slots), 0.3)), 0, Key(0, "run"))
    (task,) = qexec.backend(**noise).backend.tasks(request)
    assert np.array_equal(pickle.loads(pickle.dumps(task))().counts, task().counts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tiles": 2}, "tiles= has no effect on exact qujax with a device"),
        ({"mitigate_readout": True, "shots": 10}, "no effect on qujax with a device"),
        ({"engine": "qujax"}, "engine= has no effect"),
        ({"twirling": True}, "twirling= has no effect"),
        ({"max_qpu_seconds": 5}, "max_qpu_seconds= has no effect"),
        ({"instance": "mine"}, "no effect on a snapshot"),
        ({"noise_model": NoiseModel()}, "noise_model= has no effect"),
        ({"device": "ibm_manila"}, "Say how to use ibm_manila"),
    ],
)
def test_options_that_mean_nothing_are_refused(options, message, standin):
    with pytest.raises(InputError, match=message):
        qexec.run(Circuit(1).H(0), **MANILA | options)


def test_todays_calibration_takes_no_job(standin):
    live = qexec.run(Circuit(2).H(0).CX(0, 1), backend="qujax", device="ibm_manila")
    stored = qexec.run(Circuit(2).H(0).CX(0, 1), **MANILA)
    assert live.probabilities == pytest.approx(stored.probabilities) and not standin.jobs


def test_a_dry_run_says_where_the_circuit_lies_and_costs_nothing():
    exact, emulated = (
        qexec.run(layers(3, 1), {"a": [0], "b": [0]}, dry_run=True, backend=name, **MANILA)
        for name in ("qujax", "aer")
    )
    assert (exact.shots, exact.qpu_seconds) == (0, None)
    assert exact.details["physical_qubits"] == emulated.details["physical_qubits"]


def test_minimising_finds_the_noisy_minimum():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.25, 1), "ry")
    run = qexec.minimize(Circuit(1).Ry(A, 0), {"Z0": 1.0, "X0": 1.0}, noise_model=model, seed=0)
    # The turn that brings X to Z is an Ry too, and the settings share it.
    assert run.minimum == pytest.approx(-(0.75**2) * 2**0.5, abs=1e-3)


def test_a_kernel_is_the_chance_that_shots_estimate():
    circuit = Circuit(2).Ry(Symbol("x0"), 0).CX(0, 1).Ry(Symbol("x1"), 1).CZ(0, 1)
    rows = np.random.default_rng(0).uniform(0, 1, (4, 2))
    exact = qexec.kernel(circuit, rows, **MANILA)
    found = qexec.kernel(circuit, rows, backend="aer", shots=10**8, seed=0, **MANILA)
    assert found == pytest.approx(exact, abs=3e-4)
    assert abs(qexec.kernel(circuit, rows) - exact).max() > 0.01


def test_the_torch_layer_has_the_noisy_gradient():
    torch = pytest.importorskip("torch")
    from qexec.torch import QuantumLayer

    torch.manual_seed(0)
    circuit = Circuit(2).Ry(Symbol("x0"), 0).CX(0, 1).Ry(Symbol("w"), 1)
    layer = QuantumLayer(circuit, {"Z1": 1.0, "X0 X1": 0.5}, **MANILA).double()
    inputs = torch.tensor([[0.3], [0.8]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(layer, inputs)
    ideal = QuantumLayer(circuit, {"Z1": 1.0, "X0 X1": 0.5}).double()
    ideal.load_state_dict(layer.state_dict())
    assert 0.005 < abs(layer(inputs) - ideal(inputs)).max() < 0.2


def test_training_loads_no_jax_and_its_model_is_checked_against_the_ideal(tmp_path):
    run = tmp_path / "run"
    program = (
        "import sys, qexec; "
        f"qexec.train('donut', device='fake_manila', steps=5, seed=0, out={str(run)!r}); "
        "sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    rows = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    model = qexec.load(run)
    gap = abs(model.predict_proba(rows, **MANILA) - model.predict_proba(rows)).max()
    found = qexec.check(run, rows, backend="qujax", **MANILA)
    assert not found.agrees and found.largest_difference == pytest.approx(gap, abs=1e-5)
    assert qexec.check(run, rows, backend="qujax", tolerance=gap, **MANILA).agrees
