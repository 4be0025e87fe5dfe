"""Other vendors' real extensions: their local simulators, and their clients on loopback."""

# ruff: noqa: F811 (fixtures are imported)

import importlib
import json

import numpy as np
import pytest
from by_hand import measure, rows_of
from oracles import assert_counts_fit
from pytket import Circuit
from standin.vendors import SIMULATORS, TOKEN, braket, iqm, named, simulator  # noqa: F401
from sympy import Symbol

import qexec
from qexec.circuits.normalise import normalise
from qexec.errors import BudgetError, ExecutionError, InputError
from qexec.measurements.request import Batch
from qexec.providers.extensions.arguments import Arguments
from qexec.providers.extensions.pytket_device import PytketDevice

TURN = Circuit(1).Ry(Symbol("a"), 0)
ECHO = Circuit(2).X(0)
for _ in range(5):
    ECHO.CX(0, 1).add_barrier([0, 1])


def ones(shots=100, angles=(0, 1, 0), **options):
    return qexec.run(TURN, {"a": list(angles)}, shots=shots, **options).counts[:, 1].tolist()


def class_of(options):
    module, name = options["device"].split(":")
    return getattr(importlib.import_module(module), name)


def interrupt(*arguments, **keywords):
    raise KeyboardInterrupt


def interrupted(monkeypatch, **options):
    """Stop a call once its jobs are submitted."""
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PytketDevice, "poll", interrupt)
        ones(**options)


@pytest.mark.parametrize("vendor", SIMULATORS)
def test_a_local_simulator_needs_no_cap_or_journal(vendor, quick, tmp_path, monkeypatch):
    interrupted(monkeypatch, **simulator(vendor))
    assert ones(**simulator(vendor)) == [0, 100, 0]
    assert qexec.run(ECHO, shots=5, **simulator(vendor)).counts.tolist() == [[0, 0, 0, 5]]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("vendor", SIMULATORS)
def test_a_subclass_is_remote_and_its_lost_handles_lead_to_new_jobs(vendor, quick, monkeypatch):
    options = simulator(vendor)
    kind = type("Subclass", (class_of(options),), {})

    def fresh():
        return {"backend": kind(**options["device_option"]), "max_shots": 600, "max_jobs": 6}

    with pytest.raises(InputError, match=r"cap|max_"):
        ones(backend=fresh()["backend"])
    interrupted(monkeypatch, **fresh())
    with pytest.raises(ExecutionError, match="pay for a new job"):
        ones(**fresh())
    assert ones(**fresh()) == [0, 100, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"device_name": "H2-1"}, "no longer reaches hardware"),
        ({"device_name": "H2-1LE", "machine_debug": True}, "machine_debug"),
        ({"device_name": "H9-9LE"}, "DeviceNotAvailable: <device_name>"),
    ],
)
def test_quantinuum_has_only_its_local_emulators(arguments, cause):
    with pytest.raises(InputError, match=cause):
        ones(**named("quantinuum", "QuantinuumBackend", arguments))


def test_cirqs_noise_acts_on_the_gates_as_written():
    kind = class_of(named("cirq", "CirqDensityMatrixSampleBackend", {}))
    import cirq

    class FlipAfterCX(cirq.NoiseModel):
        def noisy_operation(self, operation):
            return [operation, *[cirq.X(operation.qubits[0])] * (operation.gate == cirq.CNOT)]

    backend = kind(noise_model=FlipAfterCX())
    circuit = Circuit(2).CX(0, 1).CX(0, 1).U3(1, 0, 0, 0)
    assert qexec.run(circuit, backend=backend, shots=9).counts.tolist() == [[0, 0, 0, 9]]
    with pytest.raises(InputError, match="barriers"):
        qexec.run(ECHO, backend=backend)


@pytest.mark.parametrize("arguments", [{}, {"region": "us-east-1"}, {"local": False}])
def test_braket_is_not_built_on_its_billed_default(arguments, braket, monkeypatch):
    monkeypatch.setattr("pytket.extensions.braket.backends.braket.AwsDevice", interrupt)
    with pytest.raises(InputError, match=r"billed.*'device': NAME.*'local': True"):
        ones(**braket.options | {"device_option": arguments})


def test_each_braket_task_counts_as_a_job(braket):
    with pytest.raises(BudgetError, match="3 jobs, over max_jobs=2"):
        ones(**braket.options | {"max_jobs": 2})
    assert not braket.jobs
    assert ones(**braket.options) == [0, 100, 0]
    assert len(braket.jobs) == 3


def test_a_plan_on_braket_needs_and_fits_max_jobs(braket, tmp_path):
    options = braket.options | {"out": tmp_path / "run"}
    assert qexec.train("donut", **options | {"max_jobs": 4000}, dry_run=True).jobs <= 4000
    with pytest.raises(InputError, match=r"max.jobs"):
        qexec.train("donut", **options | {"max_jobs": None})
    assert not braket.jobs


def test_too_few_shots_for_braket_are_refused_before_any_task(braket):
    with pytest.raises(InputError, match=r"at least 100 shots.* 16 were asked"):
        ones(16, **braket.options, dry_run=True)
    with qexec.backend(**braket.options) as backend:
        with pytest.raises(InputError, match="at least 100 shots"):
            ones(16, backend=backend)
        assert (backend.spent.jobs, braket.jobs) == (0, {})


def test_shots_that_qexec_chose_are_raised_and_too_many_are_split(braket):
    batch = rows_of(normalise(Circuit(1).X(0)).template, [[]])
    with qexec.backend(**braket.options) as backend:
        assert measure(backend, batch, 16).probabilities.tolist() == [[0, 1]]
        assert qexec.run(Circuit(1).X(0), backend=backend, shots=1500).counts[0, 1] == 1500
        assert backend.spent.shots == 1600
    assert [task["shots"] for task in braket.jobs.values()] == [100, 750, 750]


def test_barriers_hold_on_brakets_simulators_and_are_refused_on_its_qpus(braket):
    assert qexec.run(ECHO, shots=100, **braket.options).counts[0, 3] == 100
    [task] = braket.jobs.values()
    assert json.loads(task["action"])["source"].count("cnot") == 5
    backend = class_of(braket.options)(**braket.options["device_option"])
    backend._device_type = type(backend._device_type).QPU
    with pytest.raises(InputError, match="barriers"):
        qexec.run(ECHO, backend=backend, dry_run=True)


@pytest.fixture(params=["braket", "iqm"])
def service(request):
    return request.getfixturevalue(request.param)


def test_a_definite_refusal_gives_its_reason_and_costs_nothing(service):
    service.refusal = 402
    with qexec.backend(**service.options | {"max_shots": 300}) as backend:
        with pytest.raises(ExecutionError, match="the quota is used up"):
            ones(backend=backend)
        assert backend.spent.jobs == 0
        service.refusal = None
        assert ones(backend=backend) == [0, 100, 0]


def test_a_gateway_error_is_charged_and_not_repeated(service):
    service.refusal = 502
    with qexec.backend(**service.options) as backend:
        with pytest.raises(ExecutionError, match="may exist"):
            ones(backend=backend)
        assert backend.spent.jobs == len(service.jobs) == 1


def test_an_interrupted_call_is_fetched_and_no_token_is_stored(service, monkeypatch, tmp_path):
    interrupted(monkeypatch, **service.options)
    made = list(service.jobs)
    assert ones(**service.options) == [0, 100, 0]
    assert list(service.jobs) == made
    [journal] = tmp_path.rglob("*.jsonl")
    for value in [TOKEN, service.options["device_option"]["device"]]:
        assert value not in journal.read_text()


def test_a_job_that_the_service_has_lost_leads_to_a_new_one(service, monkeypatch):
    options = service.options | {"angles": [1]}
    interrupted(monkeypatch, **options)
    service.jobs.clear()
    with pytest.raises(ExecutionError, match="pay for a new job"):
        ones(**options)
    assert ones(**options) == [100]


@pytest.mark.parametrize("order", [list, reversed, sorted])
def test_iqms_bits_are_read_by_name(order, iqm):
    iqm.order = order
    for qubit in range(3):
        counts = qexec.run(Circuit(3).X(qubit), shots=9, **iqm.options).counts
        assert counts[0, 4 >> qubit] == 9


def test_iqm_gets_many_circuits_in_one_job_wherever_they_are_placed(iqm):
    ghz = Circuit(4).Ry(Symbol("a"), 0).CX(0, 1).CX(1, 2).CX(2, 3)
    templates = normalise(TURN).template, normalise(ghz, [3], {0: 1, 1: 1, 2: 1}).template
    batch = Batch(templates, np.array([0, 1, 0, 1]), np.array([[0], [1], [1], [0.5]]))
    with qexec.backend(**iqm.options) as backend:
        tally = measure(backend, batch, 400)
        assert backend.spent.jobs == len(iqm.jobs) == 1
    assert_counts_fit(tally.counts, 400, [[1, 0], [0, 1], [0, 1], [0, 0.5]])


def test_an_iqm_job_of_the_first_release_is_read_by_name(iqm):
    iqm.order = lambda keys: sorted(keys, reverse=True)
    backend = class_of(iqm.options)(**iqm.options["device_option"])
    circuit = backend.get_compiled_circuit(Circuit(2).X(0).measure_all())
    job = json.dumps(["", [[0, 1], [str(backend.process_circuit(circuit, 2))]]])
    assert PytketDevice(backend, Arguments()).fetch(job)[0].tolist() == [[[True, False]] * 2]


def test_a_failed_iqm_job_gives_its_reason(iqm):
    iqm.state = "failed"
    with pytest.raises(ExecutionError, match="failed: the fridge is warm"):
        ones(**iqm.options)


def test_iqm_refuses_barriers_by_name(iqm):
    with pytest.raises(InputError, match="barriers"):
        qexec.run(ECHO, dry_run=True, **iqm.options)
