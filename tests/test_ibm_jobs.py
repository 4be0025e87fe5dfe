"""The runner and IBM's real client, against the stand-in: no job is lost, and none runs twice."""

import json
import logging
import math
import resource
import signal
import traceback

import numpy as np
import pytest
import qiskit_ibm_runtime
from oracles import assert_counts_fit
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_ibm_runtime import QiskitRuntimeService
from standin.server import DROP
from standin.service import FREE, PAID, TOKEN

from qexec.budget.caps import Caps
from qexec.budget.usage import Usage
from qexec.circuits.template import Gate, Template
from qexec.errors import BudgetError, ExecutionError, InputError, QexecError, UnusableShotsError
from qexec.measurements.request import Batch
from qexec.providers.device import Pub
from qexec.providers.ibm.connection import connect
from qexec.providers.ibm.ibm_device import IbmDevice
from qexec.providers.ibm.job_limits import JobStyle
from qexec.providers.identity import Subject
from qexec.providers.provider_account import ProviderAccount
from qexec.providers.request_store import default_folder
from qexec.providers.runner import JobRunner, Prepared
from qexec.support.randomness import Key

KEY = Key(1, "step", 7)
SUBMIT, POLL, FETCH, SEARCH = "POST /jobs", r"GET /jobs/\w+", r"GET /jobs/\w+/results", "GET /jobs"
ANGLES = np.array([0, 1, 0.5, 1]) * np.pi


def pubs(angles=ANGLES):
    """Bit 0 is 1 with probability cos(angle / 2)^2, and bit 1 is always 0."""
    circuit = QuantumCircuit(5, 2)
    circuit.sx(2)
    circuit.rz(Parameter("a"), 2)
    circuit.sx(2)
    circuit.cx(0, 1)
    circuit.measure([2, 1], [0, 1])
    return [Pub(circuit, np.reshape(angles, (-1, 1)), 3e-4)]


def assert_right(results, shots=100, angles=ANGLES):
    (bits,) = results
    assert bits.shape == (len(angles), shots, 2)
    assert not bits[:, :, 1].any()
    assert_counts_fit(bits[:, :, 0].sum(1), shots, np.cos(angles / 2) ** 2)


class Runner(JobRunner):
    def __init__(self, account):
        super().__init__(account)
        self.account = account

    def close(self, finished):
        self.account.end_call(finished, last=True)

    def sample(self, pubs, shots, key):
        """Recognises a request by the angles of its first pub."""
        angles = pubs[0].values / np.pi
        batch = Batch((Template(1, (Gate("Ry", (0,), (None,)),), (0,)),), [0] * len(angles), angles)
        return super().sample(Subject(batch), shots, key, lambda note: Prepared(pubs))[0]


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "run" / "journal.jsonl"


@pytest.fixture
def start(standin, journal):
    """Opens a runner as a new process would, after the one before has gone."""
    runners, connected = [], {}

    def start(run=True, sets=math.inf, keep=False, instance=None, journal=journal, **given):
        if runners and not keep:
            runners[-1].close(finished=False)
        if instance not in connected:
            connected[instance] = connect("ibm_manila", instance)
        style = JobStyle(**{name: given.pop(name) for name in JobStyle._fields if name in given})
        device = IbmDevice(connected[instance], style)
        device.limits = device.limits._replace(sets=sets)
        account = ProviderAccount(device, Caps(**{"max_qpu_seconds": 100} | given), journal)
        runners.append(Runner(account))
        if run:
            account.serve("a-run")
            account.restore(None)
        return runners[-1]

    yield start
    for runner in runners:
        runner.close(finished=False)


def test_opening_and_forecasting_leave_no_trace(start, standin, tmp_path):
    runner = start(max_qpu_seconds=None, mode="batch")
    assert runner.forecast(pubs(), 100) == Usage(1, 400, pytest.approx(2 + 1.2 * 0.12))
    with pytest.raises(InputError, match="never runs without a cap"):
        runner.sample(pubs(), 100, KEY)
    runner.close(finished=True)
    assert not (standin.jobs or standin.sessions or list(tmp_path.iterdir()))


@pytest.mark.parametrize(
    ("options", "shots"),
    [({}, 100), ({"twirling": True}, 128), ({"dynamical_decoupling": "XY4"}, 100)],
)
def test_the_forecast_is_what_ibm_receives(start, standin, options, shots):
    runner = start(sets=3, **options)
    forecast = runner.forecast(pubs(), 100)
    assert_right(runner.sample(pubs(), 100, KEY), shots)
    assert (
        (forecast.jobs, forecast.shots) == (len(standin.jobs), standin.executions) == (2, 4 * shots)
    )
    assert runner.account.spent.qpu_seconds == pytest.approx(forecast.qpu_seconds)
    assert runner.account.spent.billed_seconds == pytest.approx(
        sum(map(standin.billed, standin.jobs))
    )
    assert not standin.sessions


def test_a_request_over_ibms_limit_is_split_with_its_rows_in_order(start, standin):
    standin.queued_polls = math.inf
    standin.fault(POLL, 400)
    angles = np.linspace(0, 3, 3000)
    with pytest.raises(ExecutionError):
        start(max_qpu_seconds=5000).sample(pubs(angles), 4096, KEY)
    assert (len(standin.jobs), standin.executions) == (2, 3000 * 4096)
    sent = [job.program.items[0].circuit_arguments for job in standin.jobs]
    assert np.array_equal(np.concatenate(sent).ravel(), angles)
    assert sum(job.body["cost"] for job in standin.jobs) <= 5000


@pytest.mark.parametrize(
    ("route", "reply", "after", "times"),
    [
        (SUBMIT, 500, False, 2),
        (SUBMIT, 504, True, 6),
        (SUBMIT, 503, True, 1),
        (SUBMIT, DROP, False, 1),
        (SUBMIT, DROP, True, 1),
        (SUBMIT, 429, False, 2),
        (SUBMIT, 429, True, 1),
        (POLL, DROP, False, 2),
        (POLL, 404, False, 2),
        (POLL, 429, False, 2),
        (FETCH, 502, False, 2),
        (FETCH, DROP, False, 2),
        (r"GET /jobs/\w+/metrics", 500, False, 99),
    ],
)
def test_a_passing_fault_costs_nothing(start, standin, route, reply, after, times):
    runner = start()
    standin.fault(route, reply, after=after, times=times)
    assert_right(runner.sample(pubs(), 100, KEY))
    assert standin.faults[0].times < times
    assert len(standin.jobs) == runner.account.spent.jobs == 1


@pytest.mark.parametrize(
    "faults",
    [
        [(SUBMIT, 500, False)],
        [(SUBMIT, 400, False)],
        [(SUBMIT, 429, False)],
        [(SUBMIT, 500, True), (SEARCH, 500, False)],
        [(POLL, DROP, False)],
        [(POLL, 401, False)],
        [(POLL, 404, False)],
        [(FETCH, 500, False)],
    ],
)
def test_a_lasting_fault_stops_with_its_cause_and_no_token(start, standin, faults, journal, capsys):
    runner = start()
    for route, reply, after in faults:
        standin.fault(route, reply, after=after, times=math.inf)
    with pytest.raises(ExecutionError, match=r"HTTP \d+|connection failed") as caught:
        runner.sample(pubs(), 100, KEY)
    assert runner.account.spent.jobs == len(standin.jobs)
    said = "".join([*traceback.format_exception(caught.value), *capsys.readouterr()])
    assert TOKEN not in said + journal.read_text()
    assert "Bearer ey" not in said
    standin.faults.clear()
    assert_right(start().sample(pubs(), 100, KEY))
    assert len(standin.jobs) == 1


def test_a_job_that_searches_missed_is_kept_and_its_copy_cancelled(start, standin):
    standin.hidden_searches, standin.queued_polls = 4, 2
    standin.fault(SUBMIT, 504, after=True)
    standin.fault(SEARCH, lambda: setattr(standin, "hidden_searches", 0))
    runner = start()
    assert_right(runner.sample(pubs(), 100, KEY))
    assert [job.status for job in standin.jobs] == ["Completed", "Cancelled"]
    assert runner.account.spent.shots == 400


def test_a_copy_that_shows_only_after_the_wait_is_cancelled_too(start, standin):
    standin.hidden_searches, standin.queued_polls = 5, 9
    standin.fault(SUBMIT, 504, after=True)
    standin.fault(SEARCH, lambda: vars(standin).update(hidden_searches=0, queued_polls=0))
    assert_right(start().sample(pubs(), 100, KEY))
    assert [job.status for job in standin.jobs] == ["Cancelled", "Completed"]


def test_failed_jobs_are_tried_again_and_charged(start, standin):
    standin.fates = ["failed"] * 4
    with pytest.raises(ExecutionError, match="fridge warmed up"):
        start().sample(pubs(), 100, KEY)
    assert len(standin.jobs) == 3
    with pytest.raises(BudgetError):
        start(max_shots=1600).sample(pubs(), 100, KEY)
    runner = start()
    assert_right(runner.sample(pubs(), 100, KEY))
    assert runner.account.spent.shots == standin.executions == 2000
    assert len({job.tags[0] for job in standin.jobs}) == 5


@pytest.mark.parametrize(
    ("fate", "cause"), [("cancelled", "was cancelled"), ("empty", "empty"), ("overran", "too long")]
)
def test_some_jobs_are_replaced_only_when_the_user_resumes(start, standin, fate, cause):
    standin.fates = ["done", fate]
    with pytest.raises(ExecutionError, match=f"job1.*{cause}.*Resume"):
        start(sets=2).sample(pubs(), 100, KEY)
    assert len(standin.jobs) == 2
    assert_right(start(sets=2).sample(pubs(), 100, KEY))
    assert (len(standin.jobs), standin.executions) == (3, 600)


def test_a_job_that_overruns_the_rest_of_the_cap_is_a_stop_at_the_cap(start, standin):
    standin.rate = 4
    with pytest.raises(BudgetError, match=r"job0 ran too long.*Resume.*higher cap"):
        start(max_qpu_seconds=5).sample(pubs(), 100, KEY)
    assert (len(standin.jobs), standin.total_bill) == (1, 5)
    assert_right(start().sample(pubs(), 100, KEY))


def test_one_resume_replaces_every_cancelled_job(start, standin):
    standin.fates = ["cancelled", "done", "cancelled", "cancelled"]
    with pytest.raises(ExecutionError, match="was cancelled"):
        start(sets=1).sample(pubs(), 100, KEY)
    assert_right(start(sets=1).sample(pubs(), 100, KEY))
    assert len(standin.jobs) == 7


def test_only_the_shots_that_came_back_are_given(start, standin):
    standin.fates = ["short"]
    assert_right(start().sample(pubs(), 100, KEY), shots=50)


def test_a_repeated_step_is_free_even_at_the_cap(start, standin):
    (first,) = start(max_shots=400).sample(pubs(), 100, KEY)
    runner = start(max_shots=400)
    assert runner.account.spent.shots == 400
    rounded = ANGLES.astype(np.float32)
    assert np.array_equal(runner.sample(pubs(rounded), 100, KEY)[0], first)
    with pytest.raises(BudgetError):
        runner.sample(pubs(), 100, KEY._replace(step=8))
    assert len(standin.jobs) == 1


def test_a_steps_job_that_ran_other_circuits_is_fetched_charged_and_not_used(start, standin):
    standin.fault(POLL, 401)
    with pytest.raises(ExecutionError):
        start().sample(pubs(), 100, KEY)
    runner = start()
    with pytest.raises(UnusableShotsError, match=r"job0.*cannot be used"):
        runner.sample(pubs(ANGLES + 1e-3), 100, KEY)
    assert (len(standin.jobs), runner.account.pending()) == (1, None)
    assert runner.account.spent.billed_seconds == pytest.approx(standin.total_bill)
    assert_right(runner.sample(pubs(ANGLES[::-1]), 100, KEY), angles=ANGLES[::-1])


def test_a_request_is_checked_against_the_cap_whole(start, standin, journal):
    with pytest.raises(BudgetError, match="400 shots"):
        start(sets=1, max_shots=399).sample(pubs(), 100, KEY)
    assert not standin.jobs
    assert not journal.exists()


def test_billing_above_the_estimate_counts_against_the_cap(start, standin):
    standin.seconds_per_execution = 0.01
    runner = start(max_qpu_seconds=7)
    runner.sample(pubs(), 100, KEY)
    assert standin.jobs[0].body["cost"] == 7
    with pytest.raises(BudgetError):
        runner.sample(pubs(), 100, KEY._replace(step=8))


def test_a_pending_bill_is_unknown_and_is_read_later(start, standin):
    standin.pending_asks = 1
    runner = start()
    runner.sample(pubs(), 100, KEY)
    assert runner.account.spent.billed_seconds is None
    assert runner.account.spent.unbilled_seconds == runner.account.spent.qpu_seconds
    runner.close(finished=True)
    assert runner.account.spent.billed_seconds == pytest.approx(standin.total_bill)
    assert runner.account.spent.unbilled_seconds is None


def test_submissions_keep_to_ibms_rate_across_a_restart(start, standin):
    start(sets=1).sample(pubs(np.zeros(7)), 10, KEY)
    start(sets=1).sample(pubs(np.zeros(7)), 10, KEY._replace(step=8))
    assert standin.calls.count(SUBMIT) == len(standin.jobs) == 14


def test_the_queue_is_shown_on_standard_error(start, standin, capsys):
    standin.queued_polls = 3
    start().sample(pubs(), 100, KEY)
    assert capsys.readouterr() == (
        "",
        "Job job0 is queued: ibm_manila has 7 waiting.\nJob job0 is running.\n",
    )


def test_a_journal_cut_at_any_line_or_within_it_resumes_with_the_same_job(start, standin, journal):
    (first,) = start().sample(pubs(), 100, KEY)
    whole = journal.read_bytes()
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    # The job exists, so its intent had reached the disk.
    for size in [ends[2], *(end - cut for end in ends[3:] for cut in (0, 1, 20))]:
        journal.write_bytes(whole[:size])
        assert np.array_equal(start().sample(pubs(), 100, KEY)[0], first)
    assert len(standin.jobs) == 1
    assert not journal.read_bytes().endswith(b"\n")
    start().sample(pubs(), 100, KEY._replace(step=8))
    assert all(json.loads(line) for line in journal.read_text().splitlines())


def test_a_damaged_or_foreign_journal_is_refused_and_left_alone(start, journal):
    start().sample(pubs(), 100, KEY)
    damaged = journal.read_text().replace('"event":"intent"', '"event":')
    for text, cause in [(damaged, "line 3"), ("my notes", "not a qexec journal")]:
        journal.write_text(text)
        with pytest.raises(InputError, match=cause):
            start().sample(pubs(), 100, KEY)
        assert journal.read_text() == text


@pytest.mark.parametrize("records", [1, 2, 3, 4])
def test_a_full_disk_stops_resumably(start, standin, journal, tmp_path, records):
    start(journal=tmp_path / "model.jsonl").sample(pubs(), 100, KEY)
    lines = (tmp_path / "model.jsonl").read_bytes().splitlines(keepends=True)
    standin.jobs.clear()
    runner, usual = start(), resource.getrlimit(resource.RLIMIT_FSIZE)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(b"".join(lines[:records])) + 30, usual[1]))
    try:
        with pytest.raises(ExecutionError, match=r"journal.*File too large"):
            runner.sample(pubs(), 100, KEY)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert len(standin.jobs) == (records > 2)
    assert_right(start().sample(pubs(), 100, KEY))
    assert len(standin.jobs) == 1


def test_a_journal_has_one_writer(start, standin):
    start().sample(pubs(), 100, KEY)
    with pytest.raises(InputError, match="in use"):
        start(keep=True).sample(pubs(), 100, KEY._replace(step=8))
    assert len(standin.jobs) == 1


@pytest.mark.parametrize("named", [True, False])
def test_an_interrupted_call_is_picked_up_and_a_finished_one_is_not(start, standin, journal, named):
    options = {"run": False, "journal": journal if named else None, "max_shots": 400}
    standin.fault(POLL, 401)
    runner = start(**options)
    with pytest.raises(ExecutionError):
        runner.sample(pubs(), 100, Key(1, "run"))
    assert "job0" in runner.account.pending()
    assert str(journal if named else default_folder()) in runner.account.pending()
    runner.account.end_call(finished=False, last=False)
    results = []
    for jobs in (1, 2):
        runner = start(keep=True, **options)
        results += runner.sample(pubs(), 100, Key(2, "run"))
        runner.close(finished=True)
        assert (len(standin.jobs), runner.account.spent.shots, runner.account.pending()) == (
            jobs,
            400,
            None,
        )
    assert not np.array_equal(*results)
    assert not list(default_folder().glob("*.jsonl*"))


def test_calls_on_one_open_backend_are_independent_and_share_its_cap(start, standin):
    runner = start(run=False, journal=None, max_shots=800)
    first, second = (runner.sample(pubs(), 100, Key(1, "run"))[0] for _ in range(2))
    assert not np.array_equal(first, second)
    runner.account.end_call(finished=True, last=False)
    with pytest.raises(BudgetError):
        runner.sample(pubs(), 100, Key(1, "run"))
    start(run=False, journal=None, keep=True).sample(pubs(), 100, Key(1, "run"))
    assert len(standin.jobs) == 3


def test_an_open_backend_gives_a_failed_call_its_answers_again_and_no_one_else(start, standin):
    runner = start(run=False, journal=None)
    (first,) = runner.sample(pubs(), 100, Key(1, "predict"))
    runner.account.end_call(finished=False, last=False)
    assert np.array_equal(runner.sample(pubs(), 100, Key(2, "predict"))[0], first)
    runner.account.end_call(finished=True, last=False)
    assert runner.account.spent.jobs == 1
    start(run=False, journal=None).sample(pubs(), 100, Key(3, "predict"))
    assert len(standin.jobs) == 2


def test_jobs_in_another_instance_are_not_taken_for_lost(start, standin):
    standin.fault(SUBMIT, 500, after=True)
    standin.fault(SEARCH, 401)
    with pytest.raises(ExecutionError):
        start().sample(pubs(), 100, KEY)
    with pytest.raises(InputError, match="with instance="):
        start(instance="paid-one").sample(pubs(), 100, KEY)
    assert len(standin.jobs) == 1


def test_what_ibm_would_reject_is_never_submitted(start, standin):
    (good,) = pubs()
    foreign, unlinked = good.circuit.copy(), good.circuit.copy()
    foreign.h(0)
    unlinked.cx(0, 4)
    runner = start()
    for bad in [*(good._replace(circuit=c) for c in (foreign, unlinked)), *pubs([np.nan])]:
        with pytest.raises(InputError, match=r"not supported|NaN"):
            runner.sample([good, bad], 100, KEY)
    standin.exhausted = True
    with pytest.raises(ExecutionError, match="used all its time"):
        runner.sample([good], 100, KEY)
    assert SUBMIT not in standin.calls
    assert runner.account.spent.jobs == 0


@pytest.mark.parametrize("mode", ["batch", "session"])
def test_one_session_serves_the_run_and_is_closed(start, standin, mode):
    runner = start(mode=mode, instance=PAID)
    runner.sample(pubs(), 100, KEY)
    standin.fault(POLL, 401)
    standin.wait(30)
    with pytest.raises(ExecutionError):
        runner.sample(pubs(), 100, KEY._replace(step=8))
    runner.close(finished=False)
    assert [job.body["session_id"] for job in standin.jobs] == ["session0"] * 2
    assert not standin.sessions["session0"].accepting(standin.now)
    standin.wait(1000)
    start(mode=mode, instance=PAID).sample(pubs(), 100, KEY._replace(step=9))
    first, second = standin.sessions.values()
    if mode == "session":
        assert (first.max_ttl, second.max_ttl) == (100, int(100 - first.length(standin.now)))


def test_sessions_that_cannot_be_had_or_capped_are_refused(start, standin):
    with pytest.raises(ExecutionError, match=r"open plan.*mode='job'"):
        start(mode="session").sample(pubs(), 100, KEY)
    with pytest.raises(InputError, match="by the clock"):
        start(mode="session", max_qpu_seconds=None, max_shots=999).sample(pubs(), 100, KEY)
    runner = start()
    with (
        qiskit_ibm_runtime.Batch(QiskitRuntimeService().backend("ibm_manila")),
        pytest.raises(InputError),
    ):
        runner.sample(pubs(), 100, KEY)
    assert not standin.jobs


def test_a_paid_instance_is_used_only_if_named(standin, monkeypatch):
    def instance(device, instance=None):
        return connect(device, instance)._instance

    assert instance("ibm_manila") == FREE
    with pytest.raises(InputError, match=r"No free instance.*ibm_manila.*instance="):
        instance("ibm_lagos")
    with pytest.raises(InputError, match="no instance 'mine'"):
        instance("ibm_lagos", instance="mine")
    assert instance("ibm_lagos", instance="paid-one") == PAID
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", PAID)
    assert instance("ibm_manila") == PAID
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", "auto")
    with pytest.raises(InputError, match="No free instance"):
        instance("ibm_lagos")


def test_a_saved_account_is_used(standin, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    with pytest.raises(InputError, match="No IBM account"):
        connect("ibm_lagos", None)
    url = standin.environment["QISKIT_IBM_URL"]
    QiskitRuntimeService.save_account(token=TOKEN, url=url, instance="paid-one", name="test")
    try:
        assert connect("ibm_lagos", None)._instance == PAID
    finally:
        QiskitRuntimeService.delete_account(name="test")


def test_a_wrong_key_and_an_outage_are_told_apart_without_the_key(
    standin, monkeypatch, caplog, capsys
):
    caplog.set_level(logging.DEBUG)
    standin.fault("POST /v3/resources/search", 500, times=3)
    with pytest.raises(QexecError, match="Check the network") as outage:
        connect("ibm_manila", None)
    monkeypatch.setenv("QISKIT_IBM_TOKEN", TOKEN + "-wrong")
    with pytest.raises(InputError, match="API key") as wrong:
        connect("ibm_manila", None)
    shown = [*traceback.format_exception(outage.value), *traceback.format_exception(wrong.value)]
    assert TOKEN not in "".join([*shown, caplog.text, *capsys.readouterr()])
