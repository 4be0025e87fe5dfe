"""`expect` and `minimize` on the stand-in for IBM, on a user's own backends, and on Dask."""

import os
import signal
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from dask_cluster import shared_cluster
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import SparsePauliOp, Statevector
from standin.process import command_process
from standin.service import FREE

import qexec

ANSATZ = real_amplitudes(2, reps=1)
FIELD = SparsePauliOp(["ZZ", "XI", "IX", "II"], [1.0, 0.6, 0.6, 2.0])
GROUND = np.linalg.eigvalsh(FIELD.to_matrix())[0]
DEVICE = {"backend": "ibmq", "device": "ibm_manila", "max_qpu_seconds": 200}
SHORT = {"steps": 3, "shots": 32, "eval_shots": 32}

TURNS = ParameterVector("t", 3)
TRIPLE = QuantumCircuit(3)
TRIPLE.ry(TURNS[0], 0)
TRIPLE.cx(0, 1)
TRIPLE.rx(TURNS[1], 1)
TRIPLE.cry(TURNS[2], 1, 2)
SUMS = [
    SparsePauliOp(["IXX", "IYX", "ZIZ", "XZI", "III"], [1.0, -0.8, 0.7, 0.5, -1.2]),
    SparsePauliOp("IYZ"),
]
ROWS = np.array([[0.9, 2.1, -1.3], [2.2, -0.7, 1.9]])


def by_qiskit(circuit, values, observable):
    return Statevector(circuit.assign_parameters(values)).expectation_value(observable).real


TRUTH = np.array([[by_qiskit(TRIPLE, row, each) for each in SUMS] for row in ROWS])
expect = partial(qexec.expect, TRIPLE, SUMS, {TURNS: ROWS})


def assert_near(found, truth, greatest_error):
    assert (abs(found.values - truth) <= 4 * found.errors + 1e-5).all()
    assert found.errors.max() <= greatest_error


def assert_ground_state(run, tolerance):
    energy = by_qiskit(ANSATZ, run.parameters, FIELD)
    assert energy - GROUND < tolerance
    assert abs(run.minimum - energy) < 4 * run.summary["standard_error"] + 1e-5


@pytest.mark.parametrize(
    ("options", "jobs", "tiles"),
    [({}, 1, 1), ({"tiles": 3}, 1, 3), ({"tiles": 3, "mitigate_readout": True}, 2, 3)],
    ids=["plain", "tiled", "mitigated"],
)
def test_expect_is_one_job_on_a_device_and_spends_its_forecast(standin, options, jobs, tiles):
    options = DEVICE | options | {"device": "ibm_guadalupe", "shots": 6000}
    forecast = expect(dry_run=True, **options)
    assert not standin.jobs
    assert_near(expect(**options), TRUTH, 0.05)
    assert (forecast.jobs, forecast.shots) == (len(standin.jobs), standin.executions)
    assert forecast.jobs == jobs  # A calibration is a job of its own.
    program = standin.jobs[-1].program
    assert program.circuits[0].count_ops()["measure"] == 3 * tiles
    assert program.executions * tiles == pytest.approx(len(ROWS) * 6000, rel=0.25)


def test_a_hamiltonian_on_120_qubits_is_one_job(standin):
    """Each pair is in cos(t/2)|00> + sin(t/2)|11>. No array could hold all the outcomes."""
    standin.devices[FREE].append("ibm_fez")
    turns, angles = ParameterVector("t", 60), np.random.default_rng(0).uniform(0, 1.5, 60)
    circuit = QuantumCircuit(120)
    for pair, turn in enumerate(turns):
        circuit.ry(turn, 2 * pair)
        circuit.cx(2 * pair, 2 * pair + 1)
    weights = {"X": 1, "Y": -0.5, "Z": 2}
    chain = {f"{p}{q} {p}{q + 1}": w for q in range(119) for p, w in weights.items()}
    parity = " ".join(f"Z{q}" for q in range(120))
    energy = (2 + 1.5 * np.sin(angles)).sum() + 2 * np.cos(angles[1:]) @ np.cos(angles[:-1])
    call = partial(qexec.expect, circuit, [chain, parity], {turns: angles}, shots=900)
    options = DEVICE | {"device": "ibm_fez"}
    forecast, found = call(dry_run=True, **options), call(**options)
    assert_near(found, [[energy, 1]], 0.01 * energy)
    assert found.values[0, 1] == pytest.approx(1)
    assert (forecast.jobs, forecast.shots) == (len(standin.jobs), standin.executions)
    assert (forecast.jobs, forecast.details["qubits"]) == (1, 120)


def test_minimize_needs_a_cap_and_takes_one_job_a_step(standin, tmp_path):
    options = {"backend": "ibmq", "device": "ibm_manila"}
    for call in expect, partial(qexec.minimize, ANSATZ, FIELD, out=tmp_path / "run"):
        for no_cap in {}, {"max_jobs": 16}:
            with pytest.raises(qexec.InputError, match="without a cap"):
                call(**options, **no_cap)
    assert not (standin.jobs or (tmp_path / "run").exists())
    options |= {"max_shots": 60_000, "max_jobs": 16, "out": tmp_path / "run"}
    forecast = qexec.minimize(ANSATZ, FIELD, dry_run=True, **options)
    run = qexec.minimize(ANSATZ, FIELD, **options)
    spent = len(standin.jobs), standin.executions
    assert spent == (forecast.jobs, forecast.shots) == (run.summary["jobs"], run.summary["shots"])
    assert spent[0] == run.summary["steps"] + 1 <= 16 and spent[1] <= 60_000
    assert_ground_state(run, 0.1)


def test_a_killed_run_refuses_its_twin_and_resumes_with_no_job_sent_twice(
    standin, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ansatz.qasm").write_text(qasm3.dumps(ANSATZ), "utf-8")
    terms = tmp_path / "h.txt"
    terms.write_text("1 Z0 Z1\n0.6 X0\n0.6 X1\n2\n")
    undisturbed = qexec.minimize("ansatz.qasm", "h.txt", out="whole", **DEVICE, **SHORT)
    standin.jobs.clear()
    standin.wait(60)
    standin.generator = np.random.default_rng(0)

    def command(arguments, route=None, **when):
        """A real process, which is killed while the stand-in holds its call of `route`."""
        process, gone = command_process(arguments, tmp_path / "output"), threading.Event()
        if route:
            standin.fault(route, lambda: (os.kill(process.pid, 9), gone.wait(60)), **when)
        process.start()
        process.join(300)
        process.kill()
        gone.set()
        return process.exitcode, len(standin.jobs)

    line = ["minimize", "ansatz.qasm", "--observable", "h.txt"]
    line += [f"--{name.replace('_', '-')}={value}" for name, value in (DEVICE | SHORT).items()]
    assert command(line, "GET /jobs/job1") == (-signal.SIGKILL, 2)
    assert command(line) == (2, 2)
    assert "qexec resume runs/ansatz" in (tmp_path / "output").read_text()
    resume = ["resume", "runs/ansatz"]
    assert command(resume, "POST /jobs", after=True) == (-signal.SIGKILL, 3)
    terms.write_text("1 Z0\n")  # The run has its own copy.
    resumed = qexec.resume("runs/ansatz")
    assert resumed.summary["jobs"] == len(standin.jobs) == undisturbed.summary["jobs"]
    assert resumed.summary["shots"] == standin.executions
    assert (resumed.minimum, resumed.parameters) == (undisturbed.minimum, undisturbed.parameters)


@pytest.mark.parametrize(
    "other", [FIELD * 2, FIELD + SparsePauliOp("II")], ids=["scaled", "raised"]
)
def test_another_hamiltonian_is_no_twin_though_its_circuits_are_the_same(
    standin, tmp_path, monkeypatch, other
):
    monkeypatch.chdir(tmp_path)
    minimize = partial(qexec.minimize, ANSATZ, **DEVICE, **SHORT | {"steps": 1})
    standin.fault("GET /jobs/job0", 401)
    with pytest.raises(qexec.ExecutionError):
        minimize(FIELD)
    with pytest.raises(qexec.InputError, match=r"qexec\.resume"):
        minimize(FIELD)
    assert minimize(other).summary["jobs"] == len(standin.jobs) - 1 == 2


class OwnShots(qexec.Backend):
    """As in the manual. It knows nothing of observables."""

    def run(self, request):
        generator, parts = request.key.generator(), []
        for template, rows, angles in request.batch.by_template():
            unmeasured = replace(template, readout=(), postselect=())
            states = (qexec.to_pytket(unmeasured, row).get_statevector() for row in angles)
            outcomes = np.array(
                [generator.choice(len(s), request.shots, p=abs(s) ** 2) for s in states]
            )
            places = template.n_qubits - 1 - np.array(template.measured)
            parts.append(
                qexec.Samples.of_shots(template, rows, outcomes[..., None] >> places & 1 > 0)
            )
        return parts


class OwnExact(qexec.Backend):
    """Gives only the probabilities of outcomes, from qujax, which JAX can differentiate."""

    exact = True

    def run(self, request):
        assert not any(template.observed for template in request.batch.templates)
        return qexec.backend().measure(request)


@pytest.mark.parametrize(("kind", "shots", "error"), [(OwnExact, None, 0), (OwnShots, 6000, 0.05)])
def test_expect_on_a_backend_of_ones_own(kind, shots, error):
    assert_near(expect(backend=kind(), shots=shots, seed=0), TRUTH, error)


@pytest.mark.parametrize(
    ("kind", "options", "tolerance"),
    [
        (OwnExact, {"steps": 200}, 1e-3),
        (OwnExact, {"steps": 60, "optimizer": "shift"}, 1e-2),
        (OwnShots, {"max_shots": 100_000, "max_jobs": 25}, 0.05),
    ],
)
def test_minimize_on_a_backend_of_ones_own(kind, options, tolerance):
    run = qexec.minimize(ANSATZ, FIELD, backend=kind(), **options)
    assert_ground_state(run, tolerance)
    assert all(run.summary[name] <= options.get(f"max_{name}", 0) for name in ("shots", "jobs"))


@pytest.mark.parametrize("options", [{}, {"backend": "aer", "shots": 64}], ids=["exact", "aer"])
def test_a_scheduler_does_the_work_and_changes_no_result(options):
    cluster = shared_cluster().scale(2)

    def alone_and_shared(call):
        before = cluster.ask(lambda scheduler: scheduler.n_tasks)
        found = [call(scheduler=each, seed=1, **options) for each in (None, cluster.address)]
        return *found, cluster.ask(lambda scheduler: scheduler.n_tasks) - before

    rows = np.random.default_rng(0).uniform(-3, 3, (2000 if options else 17_000, 3))
    alone, shared, tasks = alone_and_shared(partial(qexec.expect, TRIPLE, SUMS, {TURNS: rows}))
    assert tasks >= 2 and all(map(np.array_equal, alone, shared))
    truth = [by_qiskit(TRIPLE, rows[-1], each) for each in SUMS]
    assert (abs(shared.values[-1] - truth) <= 4 * shared.errors[-1] + 1e-5).all()
    if options:
        alone, shared, tasks = alone_and_shared(partial(qexec.minimize, ANSATZ, FIELD, steps=3))
        assert tasks >= 4 and (alone.minimum, alone.parameters) == (
            shared.minimum,
            shared.parameters,
        )
