"""The generic adapter, on real extensions and on a remote one made up here."""

import subprocess
import sys

import numpy as np
import pytest
from oracles import assert_counts_fit, random_circuit, random_values, statevector_joint
from pytket import Circuit
from pytket.extensions.qiskit import AerBackend, AerStateBackend, IBMQBackend
from pytket.extensions.qulacs import QulacsBackend
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime import QiskitRuntimeService, SamplerOptions
from standin.service import PAID
from sympy import Symbol

import qexec
from qexec.backends.jobs.shelf import default_folder
from qexec.errors import BudgetError, ExecutionError, InputError

LOCAL = [AerBackend, QulacsBackend]
A = Symbol("a")
TURN, VALUES, ONES = Circuit(1).Ry(A, 0), {"a": [0, 1, 0]}, [0, 50, 0]


class Provider(QulacsBackend):
    """Not known to be local. Results outlive an instance, as they do at a provider."""

    def __init__(self, store, fail_at=None, persistent=True):
        super().__init__()
        self._cache, self.fail_at, self._persistent_handles = store, fail_at, persistent

    def process_circuits(self, circuits, n_shots=None, valid_check=True, **kwargs):
        assert not kwargs
        handles = super().process_circuits(circuits, n_shots, valid_check)
        if self.fail_at == len(self._cache):
            raise ConnectionError("the line went dead")
        return handles

    def circuit_status(self, handle):
        if self.fail_at == "poll":
            raise KeyboardInterrupt
        return super().circuit_status(handle)


def ones(backend, **options):
    return qexec.run(TURN, VALUES, backend=backend, shots=50, **options).counts[:, 1].tolist()


@pytest.mark.parametrize("kind", LOCAL)
def test_random_circuits_agree_with_pytkets_statevector(kind, quick, tmp_path):
    rng = np.random.default_rng(3)
    for _ in range(4):
        circuit = random_circuit(rng, 4, 14).H(1)
        values, measurement = random_values(rng, circuit, 3), ([3, 0], {1: 1})
        options = {"readout": measurement[0], "postselect": measurement[1], "seed": 1}
        result = qexec.run(circuit, values, backend=kind(), shots=2000, **options)
        assert_counts_fit(result.counts, 2000, statevector_joint(circuit, values, *measurement))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", LOCAL)
def test_rows_and_calls_are_independent_and_a_seed_repeats_them(kind):
    def counts(seed):
        values = {"a": np.full(40, 0.5)}
        return qexec.run(TURN, values, backend=kind(), shots=1000, seed=seed).counts[:, 1]

    first, second = counts(0), counts(1)
    assert np.array_equal(first, counts(0))
    assert 7 < first.std() < 26
    assert 10 < (first - second).std() < 37


def test_dynamic_circuits_run_right_or_are_refused_by_name():
    circuit = Circuit(2, 2).H(0).Measure(0, 0).X(1, condition_bits=[0], condition_value=1)
    circuit.Reset(0).Measure(1, 1)
    counts = qexec.run(circuit, backend=AerBackend(), shots=400, seed=0).counts
    assert_counts_fit(counts, 400, [[0.5, 0, 0, 0.5]])
    for dynamic, name in [(circuit, "Conditional"), (Circuit(1).X(0).Reset(0), "Reset")]:
        with pytest.raises(InputError, match=f"QulacsBackend.*{name}"):
            qexec.run(dynamic, backend=QulacsBackend(), dry_run=True)


@pytest.mark.parametrize(("gate", "circuit"), [("x", Circuit(2).X(0)), ("sx", Circuit(2).Ry(1, 0))])
def test_the_noise_of_pytkets_aer_backend_acts(gate, circuit):
    noise = NoiseModel()
    noise.add_quantum_error(depolarizing_error(1, 1), gate, [0])
    noise.add_quantum_error(depolarizing_error(0.01, 2), "cx", [0, 1])
    result = qexec.run(circuit, backend=AerBackend(noise), readout=[0], shots=400, seed=0)
    assert_counts_fit(result.counts, 400, [[0.5, 0.5]])


def test_a_backend_is_found_by_name():
    assert ones("pytket", device="pytket.extensions.qulacs:QulacsBackend") == ONES


@pytest.mark.parametrize(
    ("device", "cause"),
    [
        (None, "needs a --device"),
        ("this:Backend", "outside pytket.extensions"),
        ("pytket.extensions.nowhere:Backend", "pytket-nowhere"),
        ("pytket.extensions.qulacs:tk_to_qulacs", "no pytket backend"),
        ("pytket.extensions.qiskit:AerStateBackend", "gives no counts"),
        ("pytket.extensions.qiskit:IBMQBackend", "--backend ibmq"),
    ],
)
def test_bad_names_are_refused(device, cause, standin):
    with pytest.raises(InputError, match=cause):
        ones("pytket", device=device)


def test_caps_hold_on_a_local_backend():
    with pytest.raises(BudgetError):
        ones(AerBackend(), max_shots=149)
    with pytest.raises(InputError, match="no counts"):
        ones(AerStateBackend())


def test_an_unknown_backend_needs_max_shots_except_for_a_dry_run(quick):
    store = {}
    forecast = qexec.run(TURN, VALUES, backend=Provider(store), shots=50, dry_run=True)
    with pytest.raises(InputError, match="--max-shots"):
        ones(Provider(store))
    assert not store
    assert ones(Provider(store), max_shots=150) == ONES
    assert (forecast.jobs, forecast.shots) == (len(store), 150)


def test_an_interrupted_call_is_fetched_by_its_handles(quick):
    store = {}
    with pytest.raises(KeyboardInterrupt) as caught:
        ones(Provider(store, fail_at="poll"), max_shots=150)
    assert "Repeat the call" in caught.value.__notes__[0]
    assert ones(Provider(store), max_shots=150) == ONES
    assert len(store) == 3


def test_a_backend_that_is_never_closed_delivers_its_results_at_exit(quick):
    script = """
import pytket, qexec
from pytket.extensions.qulacs import QulacsBackend
class Remote(QulacsBackend): pass
qexec.run(pytket.Circuit(1).H(0), backend=qexec.backend(Remote(), max_shots=9), shots=9)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [path.parent.name for path in default_folder().rglob("*.jsonl")] == ["delivered"]


def test_handles_that_do_not_persist_are_not_trusted(quick):
    store = {}
    with pytest.raises(KeyboardInterrupt):
        ones(Provider(store, "poll", persistent=False), max_shots=300)
    with pytest.raises(ExecutionError, match="earlier instance"):
        ones(Provider(store, persistent=False), max_shots=300)
    assert ones(Provider(store, persistent=False), max_shots=300) == ONES


def test_a_submission_that_may_have_worked_is_charged_and_not_repeated_unasked(quick):
    store = {}
    with pytest.raises(ExecutionError, match="may exist"):
        ones(Provider(store, fail_at=2), max_shots=150)
    with pytest.raises(BudgetError):
        ones(Provider(store), max_shots=150)
    assert len(store) == 2
    assert ones(Provider(store), max_shots=200) == ONES
    assert len(store) == 4


def test_ibmq_backend_makes_one_job_and_no_session(standin):
    backend = IBMQBackend("ibm_manila", service=QiskitRuntimeService())
    with pytest.raises(InputError, match="cap"):
        ones(backend)
    standin.fault("POST /jobs", 504, after=True)
    assert ones(backend, max_shots=150) == ONES
    assert (len(standin.jobs), standin.sessions) == (1, {})


def test_ibmq_backend_spends_nothing_unasked(standin):
    fallen_back = IBMQBackend("ibm_lagos", service=QiskitRuntimeService())
    with pytest.raises(InputError, match="paid-one"):
        ones(fallen_back, max_shots=150)
    twirled = SamplerOptions(twirling={"enable_gates": True})
    service = QiskitRuntimeService(instance=PAID)
    with pytest.raises(InputError, match="sampler_options"):
        ones(IBMQBackend("ibm_lagos", service=service, sampler_options=twirled), max_shots=150)
    assert not standin.jobs
    assert ones(IBMQBackend("ibm_lagos", service=service), max_shots=150) == ONES
