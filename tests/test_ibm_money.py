"""Caps and bills on the stand-in: late, missing and dear bills, expiry, and lost journals."""

import json
import math
import os
import shutil
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from pytket import Circuit
from standin.service import FREE, PAID

import qexec
from qexec.cli.main import qexec as cli
from qexec.errors import BudgetError, ExecutionError, InputError
from qexec.providers.ibm import client

SUBMIT, POLL = "POST /jobs", r"GET /jobs/\w+"
X = np.random.default_rng(0).uniform(-1, 1, (40, 2))
Y = X[:, 0] > 0
DEVICE = {"backend": "ibmq", "device": "ibm_manila", "instance": PAID}
MODEL = {"qubits": 1, "layers": 2}
FIXED = {"steps": 12, "batch_size": 8, "shots": 500, "eval_shots": 100}
ESTIMATED_SECONDS_PER_EXECUTION = 306.5e-6
HISTORIES = int(os.environ.get("QEXEC_TEST_HISTORIES", 9))


def train(out, **options):
    return qexec.train(X, Y, out=out, **DEVICE | MODEL | options)


def stopped_at_the_cap(out, **options):
    with warnings.catch_warnings(action="ignore"), pytest.raises(BudgetError) as caught:
        train(out, **options)
    return caught.value.summary


@pytest.mark.parametrize(
    "service",
    [
        {"pending_asks": 1},
        {"pending_asks": 4, "whole_seconds": True},
        {"pending_asks": math.inf},
        {"bill_form": "units"},
        {"bill_form": "nanoseconds"},
    ],
    ids=str,
)
def test_explicit_settings_stop_at_the_cap_however_the_bills_come(standin, tmp_path, service):
    vars(standin).update(service, rate=1.5)
    summary = stopped_at_the_cap(tmp_path / "run", max_qpu_seconds=31, **FIXED)
    assert 18 < standin.total_bill <= 31
    assert {job.status for job in standin.jobs} == {"Completed"}
    assert summary["changes"] == []
    if standin.pending_asks != math.inf:
        assert summary["billed_seconds"] == pytest.approx(standin.total_bill)


@pytest.mark.parametrize(
    ("rate", "options"),
    [
        (1.028, {}),
        (1.4, {}),
        (1.4, {"steps": 14}),
        (1.25, {"mode": "batch", "validation": (X[:9], Y[:9]), "mitigate_readout": True}),
        (1.4, {"mode": "session", "max_qpu_seconds": 400}),
    ],
    ids=str,
)
def test_a_fitted_run_ends_with_a_score_inside_its_cap(standin, tmp_path, rate, options):
    standin.rate, standin.seconds_per_execution = rate, ESTIMATED_SECONDS_PER_EXECUTION
    options = {"max_qpu_seconds": 80} | options
    planned = train(None, dry_run=True, **options).details["settings"]
    summary = train(tmp_path / "run", **options).summary
    assert summary["status"] == "finished" and summary["test_accuracy"] is not None
    assert 0.7 * options["max_qpu_seconds"] < standin.total_bill <= options["max_qpu_seconds"]
    assert bool(summary["changes"]) or rate < 1.1 or options.get("mode") == "session"
    for change in summary["changes"]:
        assert change["setting"] not in options and planned[change["setting"]] == change["old"]
        planned[change["setting"]] = change["new"]
    assert planned == summary["settings"]
    assert json.loads((tmp_path / "run" / "run.json").read_text())["changes"] == summary["changes"]


@pytest.mark.parametrize("seed", range(HISTORIES // 3))
def test_a_run_fitted_to_any_cap_is_scored_at_up_to_two_fifths_dearer(standin, tmp_path, seed):
    rng, mode = np.random.default_rng(seed), ("job", "batch", "session")[seed % 3]
    standin.rate, standin.pending_asks = rng.uniform(1, 1.4), rng.integers(3)
    standin.seconds_per_execution = ESTIMATED_SECONDS_PER_EXECUTION
    cap = int(rng.integers(150, 400) if mode == "session" else rng.integers(20, 120))
    summary = train(tmp_path / "run", mode=mode, max_qpu_seconds=cap).summary
    assert summary["test_accuracy"] is not None and standin.total_bill <= cap


def test_a_price_for_each_shot_that_small_steps_hide_leaves_room_for_the_score(standin, tmp_path):
    standin.seconds_per_execution = 1.4 * ESTIMATED_SECONDS_PER_EXECUTION
    run = train(tmp_path / "run", max_qpu_seconds=60, batch_size=2, shots=4, eval_shots=1500)
    assert run.summary["status"] == "finished" and standin.total_bill <= 60


def test_scikit_learn_keeps_its_settings_and_stops(standin, tmp_path):
    standin.rate = 1.5
    estimator = qexec.QuantumClassifier(**DEVICE, **MODEL, steps=6, out=tmp_path, random_state=0)
    need = estimator.forecast(X, Y)
    with pytest.raises(BudgetError):
        estimator.set_params(max_qpu_seconds=need.qpu_seconds + 1).fit(X, Y)
    assert len({job.program.executions for job in standin.jobs}) == 1
    assert standin.total_bill <= need.qpu_seconds + 1


def test_a_session_is_forecast_by_the_clock(standin, tmp_path):
    standin.queue_seconds = 5000
    options = {"mode": "session", "max_qpu_seconds": 300, "batch_size": 2, "shots": 4}
    forecast = train(None, dry_run=True, **options)
    summary = train(tmp_path / "run", **options).summary
    assert 12 * forecast.jobs <= forecast.qpu_seconds <= 300
    assert summary["jobs"] == forecast.jobs >= 15 and len(standin.sessions) == 1
    assert forecast.qpu_seconds - 61 < standin.total_bill <= forecast.qpu_seconds
    assert summary["billed_seconds"] == pytest.approx(standin.total_bill)


@pytest.mark.parametrize("queue_seconds", [0, 250])
def test_a_batch_that_expires_is_followed_by_another(standin, tmp_path, queue_seconds):
    standin.queue_seconds, standin.batch_seconds[FREE] = queue_seconds, 600 if queue_seconds else 50
    options = FIXED | {"mode": "batch", "instance": FREE, "max_qpu_seconds": 70}
    assert train(tmp_path / "run", **options).summary["status"] == "finished"
    assert len(standin.sessions) > 1
    assert sum(job.status == "Completed" for job in standin.jobs) == 13


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_no_history_loses_a_job_pays_twice_or_passes_the_cap(standin, tmp_path, seed):
    rng, mode = np.random.default_rng(seed), ("job", "batch", "session")[seed % 3]
    rate, missing = rng.uniform(0.8, 2), rng.choice([0, 0.3, 1])
    vars(standin).update(
        seconds_per_execution=ESTIMATED_SECONDS_PER_EXECUTION,
        rate=lambda: np.clip(rate * rng.uniform(0.95, 1.05), 0.8, 2),
        pending_asks=lambda: math.inf if rng.random() < missing else rng.integers(4),
        bill_form=rng.choice(["seconds", "units", "nanoseconds"]),
        session_clock=rng.choice(["always", "when closed", "never"]),
        queue_seconds=rng.choice([0, 40, 300]),
        batch_seconds={PAID: rng.choice([60, 600])},
    )
    cap = int(rng.integers(250, 400) if mode == "session" else rng.integers(40, 70))
    options = {"mode": mode, "max_qpu_seconds": cap} | (FIXED if rng.random() < 0.3 else {})
    run, summary = tmp_path / "run", None
    for life in range(4):
        when = {"skip": rng.integers(40) if life < 3 else math.inf, "after": rng.random() < 0.5}
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                standin.killing(run, r"\w+ /(jobs|sessions).*", **when),
            ):
                summary = (qexec.resume(run) if life else train(run, **options)).summary
        except BudgetError as error:
            summary = error.summary
        standin.wait(rng.choice([1, 100, 5000]))

    paid = [job for job in standin.jobs if standin.total_bill and standin.billed(job)]
    errors = [job.duration - 2 - job.program.executions * 306.5e-6 for job in paid]
    assert standin.total_bill <= cap + max(*errors, 0)
    assert {job.status for job in paid} == {"Completed"}
    assert all(f"GET /jobs/{job.id}/results" in standin.calls for job in paid)
    assert len(paid) == summary["steps"] + (summary["status"] == "finished")
    assert summary["status"] == "finished" or "steps" in options or len(paid) < len(standin.jobs)


@pytest.fixture
def interrupted(standin, tmp_path):
    """A run in `p/run` with the journal `p/jobs.jsonl`, killed with its third job in flight."""
    options = FIXED | {"steps": 4, "max_qpu_seconds": 30, "journal": tmp_path / "p" / "jobs.jsonl"}
    with standin.killing(tmp_path / "p", "GET /jobs/job2"):
        train(tmp_path / "p" / "run", **options)
    return tmp_path / "p"


def test_a_journal_that_moved_with_its_run_is_found(standin, interrupted):
    moved = interrupted.rename(interrupted.with_name("q"))
    assert qexec.resume(moved / "run").summary["jobs"] == len(standin.jobs) == 5


def test_a_run_that_moved_without_its_journal_finds_it(standin, interrupted, tmp_path):
    assert qexec.resume((interrupted / "run").rename(tmp_path / "r")).summary["jobs"] == 5
    assert len(standin.jobs) == 5


def test_a_missing_or_stale_journal_is_refused_until_it_is_named(standin, interrupted, tmp_path):
    moved = (interrupted / "jobs.jsonl").rename(tmp_path / "elsewhere.jsonl")
    for lines in (None, 1, 3):
        if lines:
            (interrupted / "jobs.jsonl").write_text("".join(moved.open().readlines()[:lines]))
        with pytest.raises(InputError, match="journal="):
            qexec.resume(interrupted / "run")
    assert len(standin.jobs) == 3
    result = CliRunner().invoke(cli, ["resume", str(interrupted / "run"), "--journal", str(moved)])
    assert (result.exit_code, len(standin.jobs)) == (0, 5)


def test_a_deleted_journal_is_missed_even_during_the_first_job(standin, tmp_path):
    with standin.killing(tmp_path / "run", POLL):
        train(tmp_path / "run", max_qpu_seconds=99, **FIXED)
    (tmp_path / "run" / "journal.jsonl").unlink()
    with pytest.raises(InputError, match="journal"):
        qexec.resume(tmp_path / "run")
    assert len(standin.jobs) == 1


@pytest.mark.parametrize("journal", [None, "jobs.jsonl"])
def test_another_try_at_an_unfinished_run_is_refused(standin, tmp_path, monkeypatch, journal):
    monkeypatch.chdir(tmp_path)
    standin.fault(POLL, 401)
    with pytest.raises(ExecutionError):
        train(None, max_qpu_seconds=30, journal=journal)
    for changed in (
        {},
        {"seed": 0},
        {"steps": 2},
        {"cost": "hamming", "optimizer": "spsa", "holdout": 0.2},
        {"mode": "batch", "max_jobs": 9},
    ):
        with pytest.raises(InputError, match=r"qexec.resume\('runs.run'\),"):
            train(None, max_qpu_seconds=60, journal=journal, **changed)
    assert len(standin.jobs) == 1
    qexec.train(X, ~Y, **DEVICE | MODEL, steps=1, max_qpu_seconds=60)
    assert len(standin.jobs) == 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["predict", "evaluate", "check"])
def test_results_that_could_not_be_written_are_free_the_next_time(
    standin, tmp_path, monkeypatch, command
):
    qexec.train("circle", layers=2, steps=0, out=tmp_path / "run")
    (tmp_path / "rows.csv").write_text("x,y,label\n0.1,0.2,0\n0.9,0.9,1\n")
    line = [command, str(tmp_path / "run"), str(tmp_path / "rows.csv"), "--max-shots=9999"]
    line += ["--backend=ibmq", "--device=ibm_manila"]
    with monkeypatch.context() as patch, pytest.raises(ExecutionError, match="Cannot write"):
        patch.setattr(sys, "stdout", Path("/dev/full").open("w"))  # noqa: SIM115
        cli.main(line, standalone_mode=False)
    for jobs in (1, 2):
        assert (CliRunner().invoke(cli, line).exit_code, len(standin.jobs)) == (0, jobs)


@pytest.mark.parametrize("skip", range(3))
def test_no_call_waits_for_ever(standin, monkeypatch, skip):
    """The client lists the devices, with no time limit, on connecting and on each submission."""
    monkeypatch.setattr(client, "_READ_SECONDS", 1.5)
    over, answered = threading.Event(), []
    standin.fault("GET /backends", lambda: answered.append(over.wait(60)), skip=skip)
    result = qexec.run(Circuit(1).X(0), shots=9, max_shots=9, **DEVICE)
    assert not (answered or standin.faults[0].times)
    over.set()
    assert result.counts.tolist() == [[0, 9]] and len(standin.jobs) == 1


def test_a_cap_on_jobs_sets_the_steps_and_stands_in_for_no_other(standin, tmp_path):
    with pytest.raises(InputError, match="without a cap"):
        train(tmp_path / "run", max_jobs=4)
    free = train(None, dry_run=True).details["settings"]
    summary = train(tmp_path / "run", max_jobs=4, max_qpu_seconds=999).summary
    assert summary["settings"] == free | {"steps": 3} and len(standin.jobs) == 4
    with warnings.catch_warnings(action="ignore"), pytest.raises(BudgetError, match="jobs"):
        qexec.resume(tmp_path / "run", steps=5)
    assert qexec.resume(tmp_path / "run", max_jobs=7).summary["jobs"] == len(standin.jobs) == 7


@pytest.mark.parametrize("before", [3, 4], ids=["last step", "score"])
def test_a_cap_on_jobs_keeps_one_for_a_late_failure(standin, tmp_path, before):
    standin.fates = ["done"] * before + ["failed"]
    summary = train(tmp_path / "run", max_jobs=6, max_qpu_seconds=999).summary
    assert (summary["status"], summary["steps"], len(standin.jobs)) == ("finished", 4, 6)


@pytest.mark.parametrize("options", [{}, {"tiles": "auto"}], ids=str)
def test_a_fitted_run_is_scored_though_no_bill_ever_comes(standin, tmp_path, options):
    vars(standin).update(
        pending_asks=math.inf, seconds_per_execution=ESTIMATED_SECONDS_PER_EXECUTION
    )
    summary = train(tmp_path / "run", max_qpu_seconds=31, mitigate_readout=True, **options).summary
    assert summary["status"] == "finished" and standin.total_bill <= 31


def test_a_kill_in_the_last_step_of_a_session_leaves_room_for_the_score(standin, tmp_path):
    options = {"mode": "session", "max_qpu_seconds": 200}
    steps = train(None, dry_run=True, **options).steps
    with standin.killing(tmp_path / "run", f"GET /jobs/job{steps - 1}"):
        train(tmp_path / "run", **options)
    standin.wait(600)
    assert qexec.resume(tmp_path / "run").summary["status"] == "finished"
    assert standin.total_bill <= 200


@pytest.mark.parametrize(
    "stop",
    [{"callback": lambda at: at.step == 2}, {"patience": 1, "validation": (X[:9], ~Y[:9])}],
    ids=["callback", "patience"],
)
def test_a_run_that_stopped_short_pays_for_its_score_once(standin, tmp_path, stop):
    standin.rate, options = 1.4, {"max_qpu_seconds": 90, "steps": 16} | stop
    whole = train(tmp_path / "whole", **options).summary
    assert whole["status"].startswith("stopped")
    with standin.killing(tmp_path / "run", f"GET /jobs/job{2 * whole['jobs'] - 1}"):
        train(tmp_path / "run", **options)
    summary = qexec.resume(tmp_path / "run").summary
    assert len(standin.jobs) == 2 * whole["jobs"]
    assert [summary[name] for name in ("status", "steps", "settings")] == [
        whole[name] for name in ("status", "steps", "settings")
    ]


@pytest.mark.parametrize("named", [False, True])
def test_a_run_on_a_held_backend_keeps_its_jobs_and_its_cap(standin, tmp_path, monkeypatch, named):
    monkeypatch.chdir(tmp_path)

    def held(cap, journal=None):
        return qexec.backend(**DEVICE, max_qpu_seconds=cap, journal=journal)

    standin.fault("GET /jobs/job0", 401)
    with pytest.raises(ExecutionError), held(99, "jobs.jsonl" if named else None) as backend:
        qexec.train(X, Y, backend=backend, **MODEL, **FIXED)
    with pytest.raises(InputError, match="same run"), held(99) as backend:
        qexec.train(X, Y, backend=backend, **MODEL, **FIXED)
    for _ in range(2):
        with warnings.catch_warnings(action="ignore"), pytest.raises(BudgetError) as caught:
            qexec.resume("runs/run", backend=held(20))
    assert 12 < standin.total_bill <= 20
    assert caught.value.summary["jobs"] == caught.value.summary["steps"] == len(standin.jobs)
    with held(99) as backend:
        assert qexec.resume("runs/run", backend=backend).summary["jobs"] == len(standin.jobs) == 13


IN_FLIGHT = Path(__file__).parent / "formats" / "1" / "in-flight"


def with_jobs_of(standin, name, tmp_path):
    for body in json.loads((IN_FLIGHT / f"{name}-jobs.json").read_text()):
        standin.add_job(body)
    return Path(shutil.copytree(IN_FLIGHT, tmp_path / "stored"))


def test_a_run_of_the_first_release_resumes_with_its_job_in_flight(standin, tmp_path):
    run = qexec.resume(with_jobs_of(standin, "run", tmp_path) / "run")
    assert run.summary["jobs"] == len(standin.jobs) == 5
    assert all(progress.cost is not None for progress in run.history)


def test_it_makes_no_second_job_even_if_the_probes_have_changed(standin, tmp_path, monkeypatch):
    monkeypatch.setattr("qexec.gradients.spsa._PAIRS_PER_MONITOR", 1.5)
    with pytest.warns(qexec.QexecWarning) as said:
        run = qexec.resume(with_jobs_of(standin, "run", tmp_path) / "run")
    assert "Job job2" in str(said[0].message) and "cannot be used" in str(said[0].message)
    assert (run.summary["jobs"], run.summary["shots"]) == (5, standin.executions)
    assert [progress.cost is None for progress in run.history] == [False, False, True, False]


def test_a_prediction_of_the_first_release_is_fetched(standin, tmp_path, monkeypatch):
    stored = with_jobs_of(standin, "predict", tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(stored / "state"))
    model, rows = qexec.load(stored / "predictor.json"), stored / "points.csv"
    options = {"device": "ibm_guadalupe", "shots": 400, "tiles": "auto", "mitigate_readout": True}
    found = model.predict_proba(rows, backend="ibmq", max_qpu_seconds=60, **options)
    assert len(standin.jobs) == 2
    np.testing.assert_allclose(found, model.predict_proba(rows), atol=4 * 0.5 / 400**0.5)
