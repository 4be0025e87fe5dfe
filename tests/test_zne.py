"""`--zne` against Qiskit's states and closed forms, and the gates that devices really receive."""

import json
import pickle
import signal
import sys
from collections import Counter
from functools import partial

import jax
import numpy as np
import pytest
from pytket import Circuit, OpType
from pytket.extensions.qiskit import AerBackend
from pytket.extensions.qulacs import QulacsBackend
from pytket.passes import RemoveRedundancies
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from standin.vendors import braket, iqm  # noqa: F401

import qexec
from qexec.circuits import folding
from qexec.circuits.folding import at_noise
from qexec.circuits.lowering import Op
from qexec.circuits.template import Gate, Template
from qexec.cli.main import main
from qexec.errors import BudgetError, InputError
from qexec.measurements.request import Batch
from qexec.providers.extensions.folding import folded
from qexec.providers.identity import Subject, fingerprints

TURNS = ParameterVector("t", 3)
TRIANGLE = QuantumCircuit(3)  # No device here couples three qubits in a ring, so it is routed.
TRIANGLE.ry(TURNS[0], 0)
TRIANGLE.cx(0, 1)
TRIANGLE.rx(TURNS[1], 1)
TRIANGLE.cry(TURNS[2], 1, 2)
TRIANGLE.cx(2, 0)
TRIANGLE.ry(0.4, range(3))
SUMS = [SparsePauliOp(["IZZ", "ZIZ", "IXX", "III"], [1.0, 0.7, -0.5, 2.0]), SparsePauliOp("ZII")]
ROWS = np.array([[0.5, 0.3, 0.9], [2.6, -0.4, 0.6]])
expect = partial(qexec.expect, TRIANGLE, SUMS, {TURNS: ROWS})
EMULATED = {"backend": "aer", "device": "fake_manila", "seed": 0}
EXACT = {"backend": "qujax", "device": "fake_manila"}
IBM = {"backend": "ibmq", "device": "ibm_guadalupe", "max_qpu_seconds": 200}
ANSATZ, FIELD = real_amplitudes(2, reps=1), SparsePauliOp(["ZZ", "XI", "IX"], [1.0, 0.6, 0.6])


def by_qiskit(circuit, values, observable):
    return Statevector(circuit.assign_parameters(values)).expectation_value(observable).real


TRUTH = np.array([[by_qiskit(TRIANGLE, row, each) for each in SUMS] for row in ROWS])


def depolarising(chance, misreads=False):
    noise = NoiseModel()
    noise.add_quantum_error(depolarizing_error(chance, 2), "cx", [0, 1])
    if misreads:
        noise.add_all_qubit_readout_error(ReadoutError([[0.97, 0.03], [0.08, 0.92]]))
    return noise


def bias(found):
    return np.linalg.norm(found.values - TRUTH)


@pytest.mark.parametrize(
    "options",
    [
        EMULATED | {"shots": 10**7},
        EMULATED | {"shots": 10**7, "device": "fake_guadalupe", "tiles": "auto"},
        EXACT,
        EXACT | {"shots": 10**7, "seed": 0},
    ],
    ids=["emulated", "tiled", "exact", "sampled"],
)
def test_it_leaves_under_a_third_of_a_devices_bias(options):
    found, plain = expect(zne=True, **options), expect(**options)
    assert bias(found) < bias(plain) / 3
    assert bias(found) < 2 * np.linalg.norm(found.errors) < bias(plain)


@pytest.mark.parametrize("route", ["exact", "aer", "pytket"])
def test_depolarising_noise_gives_the_parabola_through_its_powers(route, quick):
    """A Bell pair's ZZ is 0.7 to the power of the noise factor."""
    options = {
        "exact": lambda: {"noise_model": depolarising(0.3, misreads=True)},
        "aer": lambda: {"backend": "aer", "noise_model": depolarising(0.3, misreads=True)},
        "pytket": lambda: {"backend": AerBackend(depolarising(0.3))},
    }[route]()
    options |= {} if route == "exact" else {"shots": 120_000, "seed": 0}
    found = qexec.expect(Circuit(2).H(0).CX(0, 1), "Z0 Z1", zne=True, **options)
    parabola = np.polyfit([1, 3, 5], 0.7 ** np.array([1, 3, 5]), 2)[-1]
    tolerance = 1e-5 if route == "exact" else 4 * 3.5 * 1.3 / 120_000**0.5
    assert found.values[0, 0] == pytest.approx(parabola, abs=tolerance)
    assert 1 - parabola < 1.96 * found.errors[0, 0] < 0.3  # The bias without it.


def test_readout_is_corrected_unless_that_is_declined():
    left = expect(zne=True, mitigate_readout=False, **EXACT)
    assert bias(left) > 5 * bias(expect(zne=True, **EXACT))
    shots = expect(zne=True, mitigate_readout=False, shots=10**7, **EMULATED)
    assert abs(shots.values - left.values).max() < 4 * 3.5 * 2.2 / 10**3.5
    forecast = partial(expect, zne=True, dry_run=True, **EMULATED)
    assert (forecast().jobs, forecast(mitigate_readout=False).jobs) == (2, 1)
    assert forecast().details["noise_factors"] == [1, 3, 5]


@pytest.mark.parametrize("shots", [30, 3000])
@pytest.mark.parametrize("turn", [0.3, np.pi / 2], ids=["large", "zero"])
def test_error_bars_match_the_scatter_even_near_zero_and_at_few_shots(shots, turn):
    values = {ANSATZ.parameters[0]: np.full(600, turn)} | dict.fromkeys(ANSATZ.parameters[1:], 0)
    options = {"noise_model": depolarising(0.03), "shots": shots, "seed": 0}
    found = qexec.expect(ANSATZ, "Z0", values, zne=True, **options)
    gaps = found.values - np.cos(turn)
    assert np.mean(abs(gaps) < 1.96 * found.errors) > 0.95 - 3 * (0.05 * 0.95 / 600) ** 0.5
    assert gaps.std() < 1.1 * 3.55 / shots**0.5  # What the best sharing of the shots allows.
    assert np.median(found.errors) < 1.5 * gaps.std()


def test_post_selected_values_and_survival_are_extrapolated():
    call = partial(qexec.expect, TRIANGLE, "Z0", {TURNS: ROWS}, postselect={2: 0})
    ideal, plain = call(), call(**EXACT)
    for found in call(zne=True, **EXACT), call(zne=True, shots=10**7, **EMULATED):
        for name in "values", "survival":
            gap, before = (getattr(each, name) - getattr(ideal, name) for each in (found, plain))
            assert np.linalg.norm(gap) < np.linalg.norm(before) / 3


def test_a_row_in_which_nothing_survives_is_nan():
    options = {"noise_model": depolarising(0.1), "postselect": {2: 1}, "zne": True}
    for shots in None, 90:
        with pytest.warns(qexec.QexecWarning, match="Nothing survived"):
            found = qexec.expect(Circuit(3).H(0).CX(0, 1), "Z0", shots=shots, **options)
        assert np.isnan(found.values).all() and not found.survival.any()


@pytest.mark.parametrize("postselect", [None, {2: 0}])
def test_jax_differentiates_it_when_exact(postselect):
    def value(row, **options):
        found = qexec.expect(
            TRIANGLE, "Z0 Z1", {TURNS: row[None]}, postselect=postselect, **options
        )
        return found.values[0, 0]

    ideal = jax.grad(value)(ROWS[0])
    plain, found = (jax.jit(jax.grad(partial(value, zne=z, **EXACT)))(ROWS[0]) for z in (0, 1))
    assert np.linalg.norm(found - ideal) < np.linalg.norm(plain - ideal) / 10


def test_the_layer_gets_the_ideal_values_and_slopes():
    torch = pytest.importorskip("torch")
    from qexec.torch import QuantumLayer

    def passed(**options):
        init = dict(zip(TURNS, ROWS[0], strict=True))
        layer = pickle.loads(pickle.dumps(QuantumLayer(TRIANGLE, SUMS, init=init, **options)))
        forecast = layer.dry_run()
        (values := layer()).sum().backward()
        assert (layer.spent.jobs, layer.spent.shots) == (forecast.jobs, forecast.shots)
        return torch.cat([values.detach(), layer.weight.grad]).numpy()

    ideal = passed()
    before = np.linalg.norm(passed(**EXACT) - ideal)
    for options in EXACT, EXACT | {"gradient": "shift"}, EMULATED | {"shots": 10**7}:
        assert np.linalg.norm(passed(zne=True, **options) - ideal) < before / 3


def pairs_of(circuit):
    gates = (each for each in circuit.data if len(each.qubits) == 2 and each.name != "barrier")
    return Counter(frozenset(circuit.find_bit(q).index for q in each.qubits) for each in gates)


@pytest.mark.parametrize(
    "options", [{"tiles": 2}, {"twirling": True}, {"dynamical_decoupling": "XX"}], ids=str
)
def test_ibm_gets_one_job_with_every_fold_on_the_same_qubits(standin, options):
    options = IBM | options | {"shots": 1536}
    expect(**options)
    plain, spent = pairs_of(standin.jobs.pop().program.circuits[0]), expect(dry_run=True, **options)
    forecast, found = expect(zne=True, dry_run=True, **options), expect(zne=True, **options)
    assert (forecast.jobs, forecast.shots) == (len(standin.jobs), standin.executions)
    assert forecast.jobs == 2 and forecast.shots - 2 * 8192 == pytest.approx(spent.shots, rel=0.2)
    program = standin.jobs[-1].program
    assert [*map(pairs_of, program.circuits)] == [
        {pair: factor * count for pair, count in plain.items()} for factor in (1, 1, 1, 3, 3, 5)
    ]
    assert len({item.shape for item in program.items}) == 1  # So each row keeps its tile.
    assert (abs(found.values - TRUTH) < 4 * found.errors).all()  # The stand-in has no noise.


def test_a_cap_counts_the_levels_and_the_calibration(standin):
    needed = expect(zne=True, dry_run=True, shots=600, **IBM).shots
    with pytest.raises(BudgetError):
        expect(zne=True, shots=600, max_shots=needed - 1, **IBM)
    assert not standin.jobs
    with pytest.raises(InputError, match=r"3 levels of noise.*at least 6"):
        expect(zne=True, shots=5, **IBM)


def test_an_interrupted_call_gets_its_job_from_the_journal(standin, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    call = partial(expect, zne=True, mitigate_readout=False, shots=600, seed=1, **IBM)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("qexec.providers.ibm.ibm_device.IbmDevice.fetch", interrupt)
        call()
    found = call()
    assert len(standin.jobs) == 1 and (abs(found.values - TRUTH) < 4 * found.errors).all()


def test_each_level_has_its_own_fingerprint_and_plain_ones_are_as_released():
    template = Template(2, (Gate("Ry", (0,), (None,)), Gate("CX", (0, 1))), (0, 1))
    batches = (
        Batch((at_noise(template, factor),), np.zeros(1, int), np.ones((1, 1)))
        for factor in (None, 1, 3, 5)
    )
    digests = [[f.digest for f in fingerprints(Subject(b), ("x",)).values()] for b in batches]
    assert len(set(np.ravel(digests))) == 8
    assert digests[0] == ["d6413c763d733935dc8d26189cbd02fc", "fb18b241b14ebdafe7c55cf7debd24ba"]


def test_a_remote_extension_gets_folds_that_its_optimiser_cannot_cancel(quick):
    class Remote(QulacsBackend):
        def process_circuits(self, circuits, *rest, **named):
            sent.extend(circuits)
            return super().process_circuits(circuits, *rest, **named)

    sent, options = [], {"shots": 600, "max_shots": 600, "max_jobs": 6}
    found = qexec.expect(
        TRIANGLE, SUMS[1], {TURNS: ROWS[:1]}, zne=True, backend=Remote(), **options
    )
    assert abs(found.values - TRUTH[0, 1]) < 4 * found.errors
    for circuit in sent:
        RemoveRedundancies().apply(circuit)
    pairs = [circuit.n_2qb_gates() for circuit in sent]
    assert pairs == [factor * pairs[0] for factor in (1, 1, 1, 3, 3, 5)] and pairs[0]


@pytest.mark.parametrize("gate", ["X", "SX", "CX", "CZ", "ECR"])
def test_each_native_gate_folds_to_itself(gate):
    qubits = (0,) if gate in ("X", "SX") else (0, 1)
    circuit, once = Circuit(2), Circuit(2).add_gate(OpType[gate], qubits)
    for op in folding.folded([Op(gate, qubits)], 3):
        circuit.add_gate(OpType[op.name], [op.angle.constant] * (op.name == "Rz"), op.qubits)
    assert abs(np.vdot(circuit.get_unitary(), once.get_unitary())) == pytest.approx(4)
    assert circuit.n_gates_of_type(OpType[gate]) == 3


def test_iqm_gets_one_job_with_every_fold_on_the_same_qubits(iqm, quick):  # noqa: F811
    found = qexec.expect(TRIANGLE, SUMS[1], {TURNS: ROWS[:1]}, zne=True, shots=600, **iqm.options)
    (job,) = iqm.jobs.values()
    steps = [circuit["instructions"] for circuit in job["circuits"]]
    pairs = [Counter(str(s["qubits"]) for s in own if s["name"] == "cz") for own in steps]
    assert pairs == [{at: k * n for at, n in pairs[0].items()} for k in (1, 1, 1, 3, 3, 5)]
    assert abs(found.values - TRUTH[0, 1]) < 4 * found.errors


def test_a_service_that_might_cancel_the_folds_is_refused(braket, quick):  # noqa: F811
    with pytest.raises(InputError, match="zne= needs barriers"):
        expect(zne=True, **braket.options)
    assert not braket.jobs


def test_folding_a_compiled_circuit_keeps_its_unitary():
    circuit = Circuit(2).SX(0).PhasedX(0.3, 0.2, 1).ZZMax(0, 1).ECR(1, 0).ZZPhase(0.3, 0, 1).S(1)
    longer = folded(circuit, 5, fenced=False)
    assert abs(np.vdot(circuit.get_unitary(), longer.get_unitary())) == pytest.approx(4)
    for kind in OpType.SX, OpType.PhasedX, OpType.ZZMax, OpType.ECR, OpType.ZZPhase:
        assert longer.n_gates_of_type(kind) == 5


def test_a_delay_is_amplified_too():
    circuit = QuantumCircuit(1)
    circuit.x(0)
    circuit.delay(10, unit="us")
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.1, 1), "delay")
    on_aer = {"noise_model": noise, "backend": "aer", "shots": 600_000, "seed": 0}
    for options in EXACT, {"noise_model": noise}, on_aer:
        assert qexec.expect(circuit, "Z0", **options).values > -0.91
        assert qexec.expect(circuit, "Z0", zne=True, **options).values == pytest.approx(
            -1, abs=0.015
        )


def test_minimize_extrapolates_an_energy_at_the_end_and_keeps_that_on_resuming(tmp_path):
    options = EMULATED | {"eval_shots": 10**6, "shots": 256}
    call = partial(qexec.minimize, ANSATZ, FIELD, **options)
    forecast, run = call(zne=True, steps=6, dry_run=True), call(zne=True, steps=6)
    assert (forecast.jobs, forecast.shots) == (run.summary["jobs"], run.summary["shots"])
    assert run.parameters == call(mitigate_readout=True, steps=6).parameters
    truth = by_qiskit(ANSATZ, run.parameters, FIELD)
    plain = qexec.expect(ANSATZ, FIELD, run.parameters, **EXACT).values[0, 0]
    assert abs(run.minimum - truth) < min(abs(plain - truth) / 3, 3 * run.summary["standard_error"])
    call(zne=True, steps=3, out=tmp_path / "run")
    assert qexec.resume(tmp_path / "run", steps=6).minimum == run.minimum


@pytest.mark.parametrize(
    "options", [EXACT | {"steps": 150}, EMULATED | {"steps": 60, "shots": 10**6}], ids=["exact", ""]
)
def test_a_cost_of_ones_own_is_extrapolated_at_every_step(options):
    """Noise shrinks Z, so a step that saw it would overshoot the target."""
    circuit = QuantumCircuit(2)
    circuit.ry(TURNS[0] + 1, 0)
    circuit.cx(0, 1)
    call = partial(qexec.minimize, circuit, "Z1", cost=lambda z: (z[0] - 0.7) ** 2, **options)
    runs = call(), call(zne=True)
    plain, found = (abs(np.cos(run.parameters["t[0]"] + 1) - 0.7) for run in runs)
    assert found < plain / 3
    assert runs[1].summary["standard_error"] > 0


def test_the_command_and_a_profile_take_it(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "c.qasm").write_text(qasm3.dumps(TRIANGLE.assign_parameters(ROWS[0])), "utf-8")
    (tmp_path / "h.txt").write_text("1 Z2\n")
    (tmp_path / "p.toml").write_text('device = "fake_manila"\nzne = true\n')
    for flags in ["--zne", "--device", "fake_manila"], ["--profile", "p.toml"]:
        words = ["qexec", "run", "c.qasm", "--observable", "h.txt", "--json", *flags]
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit):
            main()
        printed = json.loads(capsys.readouterr().out)
        assert np.ravel(printed["values"]) == pytest.approx(TRUTH[0, 1], abs=0.005)


@pytest.mark.parametrize(
    "options", [{}, {"shots": 90}, {"backend": "aer"}, {"backend": QulacsBackend()}]
)
def test_it_is_refused_without_noise(options):
    with pytest.raises(InputError, match="zne= has no effect on"):
        expect(zne=True, **options)


@pytest.mark.parametrize(
    "call",
    [
        partial(qexec.run, TRIANGLE, {TURNS: ROWS}),
        partial(qexec.sample, TRIANGLE, {TURNS: ROWS}),
        partial(qexec.kernel, TRIANGLE, ROWS, inputs=TURNS),
        partial(qexec.minimize, TRIANGLE, cost=lambda probabilities: probabilities[0]),
        partial(qexec.train, "donut"),
    ],
    ids=lambda call: call.func.__name__,
)
def test_it_is_refused_for_anything_but_observables(call):
    with qexec.backend(zne=True, **EMULATED) as held:
        for options in {"backend": held}, EXACT | {"zne": True}:
            with pytest.raises(InputError, match="zne= extrapolates expectation values"):
                call(**options)
        assert not held.spent.shots
