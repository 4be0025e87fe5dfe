"""Whole commands on `--backend ibmq` against the stand-in, some as processes that get killed."""

import json
import math
import os
import signal
import threading

import numpy as np
import pytest
from click.testing import CliRunner
from pytket import Circuit
from standin.process import command_process
from standin.service import FREE, TOKEN

import qexec
from qexec.cli.main import qexec as cli
from qexec.errors import BudgetError, ExecutionError, InputError

SUBMIT, POLL = "POST /jobs", r"GET /jobs/\w+"
DEVICE = {"backend": "ibmq", "device": "ibm_manila", "max_qpu_seconds": 200}
SMALL = {"qubits": 2, "layers": 2, "steps": 4, "batch_size": 4, "shots": 16, "eval_shots": 16}


@pytest.fixture
def table(tmp_path):
    points = np.random.default_rng(0).uniform(-1, 1, (12, 2))
    np.savetxt(tmp_path / "points.csv", np.column_stack([points, points[:, 0] > 0]), "%g", ",")
    return tmp_path / "points.csv"


def flags(**options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def command(*arguments):
    result = CliRunner().invoke(cli, [*map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture
def signalled(standin, tmp_path):
    def signalled(arguments, number, route, **when):
        """Runs a real process, and signals it while the stand-in holds one of its calls."""
        process, gone = command_process(arguments, tmp_path / "output"), threading.Event()
        standin.fault(route, lambda: (os.kill(process.pid, number), gone.wait(60)), **when)
        process.start()
        process.join(300)
        process.kill()
        gone.set()
        assert_no_token(tmp_path)
        return process.exitcode, (tmp_path / "output").read_text()

    return signalled


def last_event(run):
    return json.loads((run / "journal.jsonl").read_text().splitlines()[-1])["event"]


def assert_no_token(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    assert not any(TOKEN.encode() in path.read_bytes() for path in files)


def test_the_donut_fits_its_cap_on_kingston_and_spends_what_was_forecast(standin, tmp_path):
    line = ["train", "donut", *flags(backend="ibmq", device="ibm_kingston", max_qpu_seconds=300)]
    line += flags(out=tmp_path / "run")
    forecast = command(*line, "--dry-run")
    assert not (standin.jobs or list(tmp_path.iterdir()))
    summary = command(*line)
    assert summary["steps"] <= forecast["steps"] and forecast["qpu_seconds"] <= 300
    chosen = {name: forecast["settings"][name] for name in ("batch_size", "shots", "eval_shots")}
    line = [*line[:-2], *flags(steps=summary["steps"], **chosen)]
    forecast = command(*line, "--dry-run")
    assert (forecast["jobs"], forecast["shots"]) == (len(standin.jobs), standin.executions)
    assert (summary["jobs"], summary["shots"]) == (len(standin.jobs), standin.executions)
    assert summary["jobs"] == summary["steps"] + 1
    assert summary["qpu_seconds"] == pytest.approx(forecast["qpu_seconds"])
    assert summary["qpu_seconds"] <= 300
    assert summary["billed_seconds"] == pytest.approx(sum(map(standin.billed, standin.jobs)))
    assert not standin.sessions
    assert_no_token(tmp_path)


def test_a_process_killed_in_each_state_ends_as_if_never_killed(
    standin, signalled, table, tmp_path
):
    undisturbed = qexec.train(table, **DEVICE, **SMALL)
    standin.jobs.clear()
    standin.wait(60)
    standin.generator = np.random.default_rng(0)
    run = tmp_path / "run"
    arguments = ["train", table, *flags(out=run, mode="batch", **DEVICE, **SMALL)]
    for state, jobs, fates, route, when in [
        ("intent", 0, [], SUBMIT, {}),
        ("intent", 1, [], SUBMIT, {"after": True}),
        ("submitted", 2, [], "GET /jobs/job1", {}),
        ("done", 2, [], "GET /jobs/job1/metrics", {}),
        ("failed", 3, ["failed"], "GET /jobs/job2/metrics", {}),
        ("cancelled", 4, ["cancelled"], "GET /jobs/job3/metrics", {}),
    ]:
        standin.fates = fates
        status, output = signalled(arguments, signal.SIGKILL, route, **when)
        assert status == -signal.SIGKILL, output
        assert (last_event(run), len(standin.jobs)) == (state, jobs)
        arguments = ["resume", run]
    with pytest.raises(ExecutionError, match="job3 was cancelled"):
        qexec.resume(run)
    resumed = qexec.resume(run)
    assert np.array_equal(resumed.model.weights, undisturbed.model.weights)
    assert resumed.summary["cost"] == undisturbed.summary["cost"]
    assert resumed.summary["jobs"] == len(standin.jobs) == undisturbed.summary["jobs"] + 2
    assert resumed.summary["shots"] == standin.executions
    assert standin.calls.count("GET /jobs/job1/results") == 2  # Once in each of the two runs.
    assert not any(session.accepting(standin.now) for session in standin.sessions.values())
    assert_no_token(tmp_path)


def test_ctrl_c_says_what_is_queued_and_the_same_command_fetches_it(
    standin, signalled, table, tmp_path
):
    qexec.train(table, out=tmp_path / "run", qubits=2, layers=2, steps=0)
    arguments = ["predict", tmp_path / "run", table, *flags(shots=16, mode="batch", **DEVICE)]
    standin.queued_polls = 2
    status, output = signalled(arguments, signal.SIGINT, POLL, skip=1)
    assert status == 130, output
    for words in ("job0 is queued", "not yet fetched: job0", "Repeat the call", ".cancel()"):
        assert words in output
    assert "Traceback" not in output
    assert not standin.sessions["session0"].accepting(standin.now)
    for jobs in (1, 2):
        assert command(*arguments)["kept"] == [16] * 12
        assert len(standin.jobs) == jobs
    assert_no_token(tmp_path)


def test_a_capped_run_resumes_and_is_extended_under_one_total(standin, table, tmp_path):
    options, run = DEVICE | SMALL | {"max_qpu_seconds": 5}, tmp_path / "run"
    with pytest.warns(qexec.QexecWarning, match="cap"), pytest.raises(BudgetError):
        qexec.train(table, out=run, **options)
    assert len(standin.jobs) == 2
    assert qexec.resume(run, max_qpu_seconds=11).summary["jobs"] == len(standin.jobs) == 5
    with pytest.warns(qexec.QexecWarning, match="cap"), pytest.raises(BudgetError):
        qexec.resume(run, steps=5)
    extended = qexec.resume(run, steps=5, max_qpu_seconds=15).summary
    assert (extended["jobs"], extended["shots"]) == (7, standin.executions)


def test_a_recalibration_loses_no_job(standin):
    circuit = Circuit(2).X(0).CZ(0, 1)
    options = DEVICE | {"device": "ibm_guadalupe", "shots": 20}
    standin.fault(POLL, 500, times=math.inf)
    with pytest.raises(ExecutionError, match="job is kept"):
        qexec.run(circuit, **options)
    standin.faults.clear()
    used = measured_qubits(standin.jobs[0])

    def spoil(properties):
        for qubit in used:
            for figure in properties["qubits"][qubit]:
                if figure["name"].startswith(("readout_error", "prob_meas")):
                    figure["value"] = 0.45

    standin.recalibrate = spoil
    for jobs in (1, 2):
        assert qexec.run(circuit, **options).counts.tolist() == [[0, 0, 20, 0]]
        assert len(standin.jobs) == jobs
    assert not used & measured_qubits(standin.jobs[1])


def measured_qubits(job):
    (circuit,) = job.program.circuits
    return {circuit.find_bit(each.qubits[0]).index for each in circuit.get_instructions("measure")}


def test_without_a_cap_only_a_dry_run_works(standin, table, tmp_path):
    options = {"backend": "ibmq", "device": "ibm_manila", "out": tmp_path / "run", **SMALL}
    assert qexec.train(table, dry_run=True, **options).jobs == 5
    with pytest.raises(InputError, match="without a cap"):
        qexec.train(table, **options)
    assert not standin.jobs
    assert not (tmp_path / "run").exists()  # Its settings were fitted to no cap.


def test_repeating_an_unfinished_run_pays_nothing_again(standin, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    standin.fault(POLL, 401)
    with pytest.raises(ExecutionError):
        qexec.train(table, **DEVICE, **SMALL)
    with pytest.raises(InputError, match=r"qexec.resume\(.runs.points.\),"):
        qexec.train(table, **DEVICE, **SMALL)
    assert len(standin.jobs) == 1
    assert qexec.resume("runs/points", instance=FREE).summary["jobs"] == len(standin.jobs) == 5


def test_an_open_backend_shares_its_cap_and_resumes_an_interrupted_call(standin):
    circuit = Circuit(1).H(0)
    with qexec.backend("ibmq", device="ibm_manila", max_shots=200) as backend:
        qexec.run(circuit, backend=backend, shots=100)
        standin.fault(POLL, 401)
        with pytest.raises(ExecutionError):
            qexec.run(circuit, backend=backend, shots=100)
        qexec.run(circuit, backend=backend, shots=100)
        with pytest.raises(BudgetError):
            qexec.run(circuit, backend=backend, shots=100)
    assert len(standin.jobs) == 2


@pytest.mark.parametrize("interrupted_job", [1, 4, 5])
def test_a_job_in_flight_is_forecast_once(standin, table, tmp_path, interrupted_job):
    """A step, the validation, and the final scoring, each under a cap with nothing to spare."""
    options = DEVICE | SMALL | {"validation": table}
    whole = qexec.train(table, dry_run=True, **options)
    standin.fault(f"GET /jobs/job{interrupted_job}", 401)
    with pytest.raises(ExecutionError):
        qexec.train(table, out=tmp_path / "run", max_shots=whole.shots, **options)
    again = qexec.resume(tmp_path / "run", dry_run=True)
    assert (again.jobs, again.shots, again.over_cap) == (whole.jobs, whole.shots, None)
    assert again.qpu_seconds == pytest.approx(whole.qpu_seconds)
    qexec.resume(tmp_path / "run")
    assert (len(standin.jobs), standin.executions) == (whole.jobs, whole.shots)


def test_a_calibration_waits_for_the_call_that_was_interrupted(standin):
    options = DEVICE | {"mitigate_readout": True, "shots": 10}
    standin.fault("GET /jobs/job1", 401)
    with pytest.raises(ExecutionError):
        qexec.run(Circuit(1).H(0), **options)
    qexec.run(Circuit(1).X(0), **options)
    assert len(standin.jobs) == 4
    qexec.run(Circuit(1).H(0), **options)
    assert len(standin.jobs) == 4


def test_the_way_to_cancel_names_the_instance_that_holds_the_job(
    standin, table, tmp_path, monkeypatch
):
    standin.fault(POLL, 401)
    with pytest.raises(ExecutionError):
        qexec.train(table, out=tmp_path / "run", **DEVICE, **SMALL)
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", "paid-one")
    with pytest.raises(InputError, match="unfinished jobs") as caught:
        qexec.resume(tmp_path / "run")
    assert f"(instance={FREE!r}).job('job0')" in caught.value.__notes__[-1]


def test_the_instance_auto_is_the_free_one(standin, monkeypatch):
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", "paid-one")
    qexec.run(Circuit(1).H(0), instance="auto", **DEVICE)
    assert [job.instance for job in standin.jobs] == [FREE]


def test_a_run_is_fitted_to_what_another_run_in_its_journal_has_left(standin, table, tmp_path):
    options = DEVICE | {"layers": 2, "steps": 2, "max_shots": 1500, "journal": tmp_path / "jobs"}
    for name in ("first", "second"):
        assert qexec.train(table, out=tmp_path / name, **options).summary["status"] == "finished"
    assert standin.executions <= 1500
