"""The generic adapter, on real extensions and on a remote one made up here."""

import subprocess
import sys
import traceback
import types
import warnings

import numpy as np
import pytest
from by_hand import run_once
from click.testing import CliRunner
from oracles import assert_counts_fit, random_circuit, random_values, statevector_joint
from pytket import Circuit, OpType
from pytket.backends.backendinfo import BackendInfo
from pytket.backends.resulthandle import ResultHandle
from pytket.extensions.qiskit import AerBackend, AerStateBackend, IBMQBackend, IBMQEmulatorBackend
from pytket.extensions.qulacs import QulacsBackend
from pytket.passes import RemoveBarriers
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error, pauli_error
from qiskit_ibm_runtime import QiskitRuntimeService, SamplerOptions
from standin.service import PAID
from sympy import Symbol

import qexec
from qexec.circuits.template import Gate, Template, Wait
from qexec.cli.main import qexec as cli
from qexec.errors import BudgetError, ExecutionError, InputError
from qexec.providers.extensions.arguments import Arguments
from qexec.providers.extensions.pytket_device import PytketDevice
from qexec.providers.request_store import default_folder

LOCAL = [AerBackend, QulacsBackend]
A = Symbol("a")
TURN, VALUES, ONES = Circuit(1).Ry(A, 0), {"a": [0, 1, 0]}, [0, 50, 0]


class Provider(QulacsBackend):
    """Not known to be local. Results outlive an instance, as they do at a provider."""

    def __init__(self, store, fail_at=None, persistent=True):
        super().__init__()
        self._cache, self.fail_at, self._persistent_handles = store, fail_at, persistent
        self.sent = []

    def process_circuits(self, circuits, n_shots=None, valid_check=True, **kwargs):
        assert not kwargs
        self.sent += circuits
        handles = super().process_circuits(circuits, n_shots, valid_check)
        if self.fail_at == len(self._cache):
            raise ConnectionError("the line went dead")
        return handles

    def circuit_status(self, handle):
        if self.fail_at == "poll":
            raise KeyboardInterrupt
        return super().circuit_status(handle)


def ones(backend, **options):
    options = {"max_jobs": 9} | options if "max_shots" in options else options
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


def noisy(*errors):
    """Each error is a gate's name, its qubits, and the Pauli string that always follows it."""
    noise = NoiseModel()
    for gate, qubits, pauli in errors:
        noise.add_quantum_error(pauli_error([(pauli[::-1], 1)]), gate, qubits)
    return AerBackend(noise)


def outcome(circuit, backend, **options):
    """Of a circuit that has only one."""
    counts = qexec.run(circuit, backend=backend, shots=20, **options).counts[0]
    assert counts.max() == 20
    return f"{counts.argmax():0{len(counts).bit_length() - 1}b}"


@pytest.mark.parametrize(
    ("circuit", "errors", "expected"),
    [
        (Circuit(2).H(0).H(0), [("h", [0], "Z"), ("x", [1], "Z")], "10"),
        (Circuit(3).X(2), [("x", [0], "Z"), ("x", [1], "Z"), ("x", [2], "X")], "000"),
        (Circuit(3).CX(2, 1), [("cx", [0, 1], "ZZ"), ("cx", [2, 1], "XI")], "001"),
        (Circuit(2).CZ(1, 0), [("cz", [0, 1], "XI")], "10"),
        (Circuit(2).CY(0, 1), [("cy", [0, 1], "XI"), ("cx", [0, 1], "ZZ")], "10"),
        (Circuit(1).add_gate(OpType.noop, [0]), [("id", [0], "X")], "1"),
    ],
)
def test_aers_errors_follow_the_gates_and_qubits_as_written(circuit, errors, expected):
    assert outcome(circuit, noisy(*errors)) == expected


@pytest.mark.parametrize("gate", ["cx", "cz", "ecr", "rzz"])
@pytest.mark.parametrize("qubits", [[0, 1], [1, 0]])
def test_aers_two_qubit_errors_reach_any_gate_on_their_pair(gate, qubits):
    circuit = Circuit(2).Ry(0.3, 0).Rx(0.2, 1).CY(0, 1).Rx(0.4, 0).Ry(0.1, 1)
    for strength, expected in [(1e-6, statevector_joint(circuit, {}, [0, 1])), (1, [[0.25] * 4])]:
        noise = NoiseModel()
        noise.add_quantum_error(depolarizing_error(strength, 2), gate, qubits)
        result = qexec.run(circuit, backend=AerBackend(noise), shots=1000, seed=0)
        assert_counts_fit(result.counts, 1000, expected)


@pytest.mark.parametrize("gate", ["sx", "u", "rx", "ry", "r"])
def test_aers_one_qubit_errors_reach_gates_that_the_model_lacks(gate):
    circuit = Circuit(1).H(0).T(0).Rx(0.3, 0).S(0).V(0)
    for strength, expected in [(1e-6, statevector_joint(circuit, {}, [0])), (1, [[0.5, 0.5]])]:
        noise = NoiseModel()
        noise.add_quantum_error(depolarizing_error(strength, 1), gate, [0])
        result = qexec.run(circuit, backend=AerBackend(noise), shots=1000, seed=0)
        assert_counts_fit(result.counts, 1000, expected)


def test_gates_between_pairs_that_aers_model_lacks_are_routed_through_its_noise():
    circuit = Circuit(3).X(0).CX(0, 2)
    for strength, least, most in [(1e-6, 1, 1), (1, 0, 0.5)]:
        noise = NoiseModel()
        for gate, qubits in [("cx", [0, 1]), ("ecr", [2, 1])]:
            noise.add_quantum_error(depolarizing_error(strength, 2), gate, qubits)
        result = qexec.run(circuit, backend=AerBackend(noise), shots=200, seed=0)
        assert least <= result.probabilities[0, 0b101] <= most


def test_aers_errors_reach_conditional_gates():
    circuit = Circuit(3, 3).X(2).Measure(2, 2).CZ(1, 0, condition_bits=[2], condition_value=1)
    circuit.CZ(1, 0, condition_bits=[2], condition_value=0).Measure(0, 0).Measure(1, 1)
    assert outcome(circuit, noisy(("cz", [0, 1], "XI"), ("x", [2], "Z"))) == "101"


def test_noise_that_aer_would_drop_is_refused_by_name():
    readout = NoiseModel()
    readout.add_readout_error(ReadoutError(np.eye(8)[::-1]), [0, 1, 2])
    for backend, name in [
        (AerBackend(readout), "ReadoutError"),
        (noisy(("unitary", [0, 1, 2], "XXX")), "'unitary'"),
        (noisy(("u3", [0], "X")), "'u3'"),
    ]:
        with pytest.raises(InputError, match=name):
            qexec.run(Circuit(3).U3(0.1, 0.2, 0.3, 0), backend=backend, dry_run=True)


def test_the_emulator_of_an_ibm_device_is_local(standin):
    backend = IBMQEmulatorBackend("ibm_manila", service=QiskitRuntimeService())
    result = qexec.run(Circuit(3).X(0).CX(0, 2), backend=backend, shots=200, seed=0)
    assert result.probabilities[0, 0b101] > 0.7
    assert not standin.jobs


def echo(pairs=5):
    circuit = Circuit(2).X(0)
    for _ in range(pairs):
        circuit.CX(0, 1).add_barrier([0, 1])
    return circuit


def test_barriers_hold_on_a_remote_backend_and_under_noise(quick):
    provider = Provider({})
    assert outcome(echo(), provider, max_shots=20, max_jobs=1) == "11"
    assert provider.sent[0].n_2qb_gates() == 5
    # The first gate flips the second qubit, and each of the three errors flips the first.
    assert outcome(echo(3), noisy(("cx", [0, 1], "XI"))) == "00"


def test_barriers_that_an_extension_would_drop_are_refused_unless_they_part_nothing(quick):
    class Careless(Provider):
        def default_compilation_pass(self, optimisation_level=1):
            return RemoveBarriers()

    with pytest.raises(InputError, match="Careless cannot keep this circuit's barriers"):
        qexec.run(echo(), backend=Careless({}), dry_run=True)
    assert outcome(echo(1), Careless({}), max_shots=20, max_jobs=1) == "11"


def test_the_barriers_of_a_built_in_model_cost_nothing(quick):
    gates = (Gate("H", (0,)), *[Gate("CX", (0, 1)), Gate("Barrier", (0, 1))] * 3)
    provider = Provider({})
    with qexec.backend(provider, max_shots=9, max_jobs=1) as backend:
        run_once(backend, Template(2, gates, (0, 1), barriers_hold=False), 9)
    assert provider.sent[0].n_2qb_gates() == 1


def test_a_delay_is_ignored_only_where_it_can_have_no_effect(quick):
    template = Template(1, (Gate("X", (0,)), Gate("Barrier", (0,), wait=Wait(1e-6, "s"))), (0,))
    assert run_once(qexec.backend(QulacsBackend()), template, 9).counts.tolist() == [[0, 9]]
    for backend in [Provider({}), noisy(("x", [0], "Z"))]:
        with pytest.raises(InputError, match="cannot run a delay"):
            run_once(qexec.backend(backend, max_shots=9, max_jobs=1), template, 9)


def test_a_backend_is_found_by_name():
    assert ones("pytket", device="pytket.extensions.qulacs:QulacsBackend") == ONES


@pytest.mark.parametrize(
    ("device", "cause"),
    [
        (None, "needs a device="),
        ("this:Backend", "outside pytket.extensions"),
        ("pytket.extensions.nowhere:Backend", "pytket-nowhere"),
        ("pytket.extensions.qulacs:tk_to_qulacs", "no pytket backend"),
        ("pytket.extensions.qiskit:AerStateBackend", "gives no counts"),
        ("pytket.extensions.qiskit:IBMQBackend", "backend='ibmq'"),
    ],
)
def test_bad_names_are_refused(device, cause, standin):
    with pytest.raises(InputError, match=cause):
        ones("pytket", device=device)


SECRET, MACHINE = "hunter2-hunter2/xyz", "big-machine"


@pytest.fixture
def cloud(monkeypatch, quick):
    """Options for an extension that repeats its arguments wherever it can."""
    store = {}

    class Cloud(Provider):
        def __init__(self, token, device="billed", trouble=None):
            super().__init__(store, "poll" if trouble == "interrupt" else None)
            self.token, self.device, self.trouble = token, device, trouble
            self._backend_info = BackendInfo("Cloud", device, "1", None, self._GATE_SET)
            self.fail("build")
            if trouble == "warn":
                warnings.warn(f"The token {token} ends soon", stacklevel=1)

        def fail(self, when):
            if self.trouble == when:
                raise OSError(f"no entry to /{self.device}?key={self.token[:9]}... today")

        def process_circuits(self, *arguments):
            self.fail("submit")
            [handle] = super().process_circuits(*arguments)
            named = ResultHandle(f"{self.device}/{handle[0]}")
            store[named] = store.pop(handle)
            return [named]

        def get_result(self, handle):
            self.fail("fetch")
            return super().get_result(handle)

    module = types.SimpleNamespace(Cloud=Cloud, store=store)
    monkeypatch.setitem(sys.modules, "pytket.extensions.cloud", module)

    def options(**more):
        given = {"token": SECRET, "device": MACHINE} | more
        given = {name: value for name, value in given.items() if value is not None}
        return {"device": "pytket.extensions.cloud:Cloud", "device_option": given, "max_shots": 300}

    options.store = store
    return options


def assert_discreet(text):
    assert "hunter2" not in text
    assert MACHINE not in text


@pytest.mark.parametrize("trouble", ["build", "submit", "fetch"])
def test_no_argument_reaches_an_error_or_the_journal(trouble, cloud, tmp_path, capsys):
    with pytest.raises(qexec.QexecError) as caught:
        ones("pytket", **cloud(trouble=trouble))
    text = "".join([*traceback.format_exception(caught.value), *capsys.readouterr()])
    assert "no entry to" in text
    journals = [path.read_text() for path in tmp_path.rglob("*.jsonl")]
    assert len(journals) == (trouble != "build")
    assert_discreet(text + "".join(journals))


def test_no_argument_reaches_a_warning_or_a_complaint_about_options(cloud):
    with pytest.warns(UserWarning, match="The token <token> ends soon") as caught:
        assert ones("pytket", **cloud(trouble="warn")) == ONES
    assert_discreet("".join(str(warning.message) for warning in caught))
    with pytest.raises(InputError, match="device_option") as refused:
        ones("pytket", **cloud() | {"device_option": f"token={SECRET}"})
    assert_discreet(str(refused.value))


def test_jobs_are_fetched_under_a_new_token_and_not_from_another_device(cloud):
    with pytest.raises(KeyboardInterrupt):
        ones("pytket", **cloud(trouble="interrupt"))
    assert ones("pytket", **cloud(device="other-machine")) == ONES
    assert len(cloud.store) == 6
    assert ones("pytket", **cloud(token="a-new-token")) == ONES
    assert len(cloud.store) == 6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"token": None}, "missing a required argument: 'token'"),
        ({"tokn": "x"}, "'tokn'. It takes 'token', 'device'"),
        ({"device": None}, "billed. Give device_option={'device': NAME}"),
    ],
)
def test_wrong_or_missing_arguments_are_named(change, cause, cloud):
    with pytest.raises(InputError, match=cause):
        ones("pytket", **cloud(**change))


def test_arguments_reach_the_constructor_but_not_an_instance():
    named = {"device": "pytket.extensions.qiskit:AerBackend", "device_option": {"n_qubits": 1}}
    assert ones("pytket", **named) == ONES
    with pytest.raises(InputError, match="MaxNQubits"):
        qexec.run(Circuit(2).H(0).H(1), backend="pytket", **named)
    with pytest.raises(InputError, match="already exists"):
        ones(AerBackend(), device_option={"n_qubits": 1})


def test_caps_hold_on_a_local_backend():
    with pytest.raises(BudgetError):
        ones(AerBackend(), max_shots=149)
    with pytest.raises(InputError, match="no counts"):
        ones(AerStateBackend())


def test_an_unknown_backend_needs_max_shots_except_for_a_dry_run(quick):
    store = {}
    forecast = qexec.run(TURN, VALUES, backend=Provider(store), shots=50, dry_run=True)
    with pytest.raises(InputError, match="max_shots="):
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
backend = qexec.backend(Remote(), max_shots=9, max_jobs=1)
qexec.run(pytket.Circuit(1).H(0), backend=backend, shots=9)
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


def test_each_row_of_an_unknown_backend_counts_as_a_job(quick):
    store = {}
    with pytest.raises(BudgetError, match="3 jobs, over max_jobs=2"):
        ones(Provider(store), max_shots=150, max_jobs=2)
    assert not store
    assert PytketDevice(Provider(store), Arguments()).charges_per_job
    assert not PytketDevice(QulacsBackend(), Arguments()).charges_per_job


def test_a_plan_needs_and_fits_max_jobs(quick, tmp_path):
    store = {}
    options = {"backend": Provider(store), "max_shots": 100_000, "out": tmp_path / "run"}
    assert qexec.train("donut", **options, max_jobs=4000, dry_run=True).jobs <= 4000
    with pytest.raises(InputError, match=r"max.jobs"):
        qexec.train("donut", **options)
    assert not store


def test_a_job_id_of_the_first_release_is_fetched():
    provider = Provider({})
    provider._cache[ResultHandle("kept")] = provider.pop_result(
        provider.process_circuit(Circuit(2).X(0).measure_all(), 3)
    )
    device, job = PytketDevice(provider, Arguments()), """["",[[1,0],["('kept',)"]]]"""
    assert device.name == f"{__name__} Provider"
    assert device.poll(job).state == "done"
    assert [bits.tolist() for bits in device.fetch(job)] == [[[[False, True]] * 3]]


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


def test_device_options_are_typed_never_stored_and_given_again_to_resume(tmp_path):
    def invoke(*arguments):
        return CliRunner().invoke(cli, [*map(str, arguments)])

    run, given = tmp_path / "run", ["--device-option", "simulation_method=density_matrix"]
    given += ["--device-option=n_qubits=17"]
    line = ["train", "circle", "--backend=pytket", "--device=pytket.extensions.qiskit:AerBackend"]
    line += ["--steps=1", "--layers=2", "--batch-size=2", "--shots=2", "--max-shots=9"]
    with pytest.warns(qexec.QexecWarning, match="cap"):
        assert isinstance(invoke(*line, *given, "--out", run).exception, BudgetError)
    assert not any(b"density" in file.read_bytes() for file in run.iterdir())
    assert "Give them again" in str(invoke("resume", run, "--dry-run").exception)
    assert invoke("resume", run, "--dry-run", *given).exit_code == 0
    refusal = str(invoke(*line, "--device-option", "a-secret").exception)
    assert "KEY=VALUE" in refusal and "a-secret" not in refusal
