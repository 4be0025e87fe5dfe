"""Sharing out simulation, on a real scheduler and real worker processes."""

import json
import os
import signal
import socket
import sys
import time
import uuid
import warnings
from contextlib import suppress
from functools import cache, partial

import numpy as np
import psutil
import pytest
from by_hand import KEY, rows_of
from dask_cluster import LoopbackCluster, shared_cluster, until
from distributed import Client
from pytket import Circuit
from qiskit_aer.noise import NoiseModel, depolarizing_error
from sympy import symbols

import qexec
from qexec.backends.cluster import Cluster
from qexec.backends.simulator import OnCluster, Simulator
from qexec.measurements.request import Request

A, B = symbols("a b")
CIRCUIT = Circuit(3).Ry(A, 0).Rx(B, 1).CX(0, 1).CX(1, 2).Ry(A, 2)
NOISE = NoiseModel()
NOISE.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cx")
# Each has rows enough for several blocks.
CASES = {
    "exact": (17_000, {}),
    "sampled": (17_000, {"shots": 16}),
    "aer": (4_200, {"backend": "aer", "shots": 16}),
    "emulator": (4_200, {"backend": "aer", "device": "fake_manila", "shots": 16}),
    "noise model": (530, {"backend": "aer", "noise_model": NOISE, "shots": 4}),
}
TRAINING = {"shots": 8, "steps": 3, "layers": 2, "batch_size": 8, "eval_shots": 8}


def run(case, scheduler):
    rows, options = CASES[case]
    values = dict(zip("ab", np.random.default_rng(0).uniform(0, 2, (2, rows)), strict=True))
    return qexec.run(CIRCUIT, values, postselect={1: 0}, seed=3, scheduler=scheduler, **options)


@cache
def alone(case):
    return run(case, None)


def assert_same_as_alone(case, scheduler):
    for ours, expected in zip(run(case, scheduler), alone(case), strict=True):
        np.testing.assert_array_equal(ours, expected)


def share_out(function, calls, cluster):
    """As the tasks of a simulator."""

    class Calls(Simulator):
        def tasks(self, request):
            return [partial(function, *call) for call in calls]

    return OnCluster(Calls(), cluster).run(Request(rows_of(None, []), 0, KEY))


def tasks_seen(cluster):
    return cluster.ask(lambda scheduler: scheduler.n_tasks)


def clients(cluster):
    return cluster.ask(lambda scheduler: set(scheduler.clients))


@pytest.fixture
def cluster():
    return shared_cluster().scale(2)


@pytest.fixture(autouse=True)
def empty_rows_are_expected():
    warnings.filterwarnings("ignore", ".*surviv", qexec.QexecWarning)


@pytest.mark.parametrize("case", ["sampled", "aer"])
def test_no_workers_computes_here_and_says_so_once(case):
    with pytest.warns(qexec.QexecWarning) as said:
        assert_same_as_alone(case, shared_cluster().scale(0).address)
    assert sum("no workers" in str(warning.message) for warning in said) == 1


def test_losing_the_last_worker_computes_the_rest_here():
    cluster = shared_cluster().scale(0)
    doomed = cluster.add_doomed_worker()
    with pytest.warns(qexec.QexecWarning, match="no workers"):
        assert_same_as_alone("aer", cluster.address)
    assert doomed.wait() == 9


@pytest.mark.parametrize("case", ["sampled", "emulator"])
def test_a_worker_killed_mid_run_changes_nothing(case):
    cluster = shared_cluster().scale(1)
    doomed = cluster.add_doomed_worker()
    assert_same_as_alone(case, cluster.address)
    assert doomed.wait(10) == 9


@pytest.mark.parametrize(("workers", "case"), [(1, "aer"), *((2, case) for case in CASES)])
def test_results_do_not_depend_on_the_workers(workers, case):
    cluster = shared_cluster().scale(workers)
    before = tasks_seen(cluster)
    assert_same_as_alone(case, cluster.address if workers == 1 else cluster.client)
    assert tasks_seen(cluster) - before >= 2
    assert cluster.client.status == "running"


def test_the_cluster_listens_on_loopback_alone(cluster):
    for process in (cluster.scheduler, *cluster.workers):
        sockets = psutil.Process(process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_calls_keep_their_order_and_use_every_worker(cluster):
    calls = [(number,) for number in range(61)]
    results = share_out(lambda n: (n, os.getpid()), calls, Cluster(cluster.client))
    assert [number for number, _ in results] == list(range(61))
    assert {pid for _, pid in results} == {worker.pid for worker in cluster.workers}


def test_equal_calls_are_never_cached(cluster):
    shared = Cluster(cluster.client)
    assert len({r for _ in range(2) for r in share_out(uuid.uuid4, [(), ()], shared)}) == 4
    until(lambda: cluster.ask(lambda scheduler: not scheduler.tasks))


def test_training_uses_one_connection_and_closes_it(cluster, tmp_path):
    until(lambda: len(clients(cluster)) == 2)  # The test's own, and Dask's "fire-and-forget".
    before, during = clients(cluster), []
    shared = qexec.train(
        "donut",
        scheduler=cluster.address,
        out=tmp_path / "run",
        callback=lambda progress: during.append(frozenset(clients(cluster) - before)),
        **TRAINING,
    )
    assert len(during) == 3
    assert [len(names) for names in set(during)] == [1]
    until(lambda: clients(cluster) == before)
    np.testing.assert_array_equal(
        shared.model.weights, qexec.train("donut", **TRAINING).model.weights
    )
    assert "scheduler" not in json.loads((tmp_path / "run/run.json").read_text())["options"]


def test_a_workers_error_arrives_as_itself_and_the_connection_closes(cluster):
    def fail(number):
        raise qexec.InputError(f"Row {number} is bad.")

    before = clients(cluster)
    with (
        pytest.raises(qexec.InputError, match=r"^Row 7 is bad\.$"),
        Cluster(cluster.address) as opened,
    ):
        share_out(fail, [(7,)], opened)
    until(lambda: clients(cluster) <= before)


def test_a_package_missing_on_a_worker_is_named(cluster):
    with pytest.raises(qexec.ExecutionError, match=r"lacks a package.*not_installed"):
        share_out(__import__, [("not_installed",)], Cluster(cluster.client))
    until(lambda: cluster.ask(lambda scheduler: not scheduler.tasks))


def test_ctrl_c_cancels_the_tasks(cluster, tmp_path):
    me = os.getpid()

    def block(number):
        from qexec.backends.cluster import is_cancelled

        (tmp_path / str(number)).touch()
        if number == 0:
            os.kill(me, signal.SIGINT)
        while not is_cancelled():
            time.sleep(0.01)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            share_out(block, [(number,) for number in range(20)], Cluster(cluster.client))
    finally:
        signal.signal(signal.SIGINT, handler)
    until(lambda: cluster.ask(lambda scheduler: not scheduler.tasks))
    until(
        lambda: (
            not any(cluster.client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())
        )
    )
    assert len(list(tmp_path.iterdir())) <= 6


def test_autodiff_says_that_it_stays_here(cluster):
    with pytest.warns(qexec.QexecWarning, match="a sweep") as said:
        qexec.train("donut", steps=1, layers=2, scheduler=cluster.client)
    assert sum("a sweep" in str(each.message) for each in said) == 1


def test_a_scheduler_that_dies_is_an_error_not_a_hang(caplog):
    own = LoopbackCluster().scale(1)
    own.client.close()
    pid = own.scheduler.pid

    def kill_the_scheduler():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    try:
        with (
            pytest.raises(qexec.ExecutionError, match="scheduler went away"),
            Cluster(own.address) as opened,
        ):
            share_out(kill_the_scheduler, [()], opened)
    finally:
        own.close()
    assert not [record for record in caplog.records if record.exc_info]


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_that_does_not_answer_leaves_no_run(listening, tmp_path, monkeypatch):
    monkeypatch.setattr("qexec.backends.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(qexec.InputError, match=f"No Dask scheduler answers at tcp://{address}"):
            qexec.train("donut", scheduler=address, out=tmp_path / "run", **TRAINING)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "address",
    ["", "8786", "127.0.0.1", ":8786", "127.0.0.1:port", "127.0.0.1:99999", "inproc://x:1", "[::1"],
)
def test_a_malformed_address_is_refused_without_connecting(address):
    with pytest.raises(qexec.InputError, match="is not an address"):
        Cluster(address)


def test_a_workers_address_is_not_taken_for_the_schedulers(cluster):
    with pytest.raises(qexec.InputError, match="it is a Worker"):
        Cluster(next(iter(cluster.client.nthreads()))).connect()


def test_other_objects_and_closed_clients_are_refused(cluster):
    with pytest.raises(qexec.InputError, match="not int"):
        Cluster(8786)
    with Client(cluster.address, set_as_default=False) as client:
        pass
    with pytest.raises(qexec.InputError, match="closed"):
        Cluster(client)


def test_a_missing_extra_is_named(cluster, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(qexec.InputError, match=r"\[dask\]"):
        patch.setitem(sys.modules, "distributed", None)
        Cluster(cluster.address).connect()
