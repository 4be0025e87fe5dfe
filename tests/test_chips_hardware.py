"""Layout, tiles and mitigation through IBM's real client, against the stand-in."""

import numpy as np
import pytest
from by_hand import measure
from oracles import assert_counts_fit
from pytket import Circuit
from standin import programs
from sympy import Symbol

import qexec
from qexec.budget.usage import Usage
from qexec.circuits.template import Gate, Template
from qexec.errors import InputError
from qexec.measurements.request import Batch, Workload
from qexec.measurements.samples import CALIBRATION_SHOTS
from qexec.support.randomness import Key

KEY = Key(3, "step", 7)
COPY = Template(2, (Gate("Ry", (0,), (None,)), Gate("CX", (0, 1))), (1,))
SELECTED = Template(2, (Gate("Ry", (1,), (None,)), Gate("H", (0,))), (1,), ((0, 1),))
SHAPES = np.array([0, 1, 0, 0, 1, 0, 0, 0, 1, 0])
BATCH = Batch((COPY, SELECTED), SHAPES, np.linspace(0, 1, 10)[:, None])
ONES = np.sin(np.pi * BATCH.angles / 2) ** 2
JOINT = np.hstack([1 - ONES, ONES]) / (1 + SHAPES[:, None])


@pytest.fixture
def device(standin, tmp_path):
    """Opens the backend of a run, as a new process would."""

    def device(**given):
        usual = {"backend": "ibmq", "device": "ibm_guadalupe", "max_qpu_seconds": 100}
        backend = qexec.backend(journal=tmp_path / "run" / "jobs.jsonl", **usual | given)
        backend.account.serve("a-run")
        backend.account.restore(None)
        return backend

    return device


@pytest.fixture
def misreading(monkeypatch):
    """Each physical qubit gets a large readout error of its own, which differs for 0 and 1."""
    ideal = programs._run_item

    def run_item(item, shots, generator):
        registers = ideal(item, shots, generator)
        (bits,), find = registers.values(), item.circuit.find_bit
        for step in item.circuit.get_instructions("measure"):
            qubit, read = find(step.qubits[0]).index, bits[..., find(step.clbits[0]).index]
            chances = np.where(read, 0.3 - 0.015 * qubit, 0.015 * qubit)
            read ^= generator.random(read.shape) < chances
        return registers

    monkeypatch.setattr(programs, "_run_item", run_item)


def places(job, name):
    """The physical qubits on which the job has this instruction."""
    steps = [(c, step) for c in job.program.circuits for step in c.get_instructions(name)]
    return {frozenset(c.find_bit(qubit).index for qubit in step.qubits) for c, step in steps}


def worsen_readout(spoilt, error=0.4):
    def recalibrate(properties):
        for (qubit,) in spoilt:
            for entry in properties["qubits"][qubit]:
                if entry["name"] in ("readout_error", "prob_meas0_prep1", "prob_meas1_prep0"):
                    entry["value"] = error

    return recalibrate


def break_couplers(spoilt):
    def recalibrate(properties):
        for gate in (gate for gate in properties["gates"] if frozenset(gate["qubits"]) in spoilt):
            gate["parameters"].append(gate["parameters"][0] | {"name": "operational", "value": 0})

    return recalibrate


@pytest.mark.parametrize(
    "options",
    [{}, {"tiles": "auto"}, {"tiles": 2, "twirling": True}, {"dynamical_decoupling": "XX"}],
)
def test_all_shapes_go_in_one_job_as_forecast_and_come_back_in_order(device, standin, options):
    with device(**options) as backend:
        backend.backend.check(BATCH.templates)
        forecast = backend.forecast(Workload(BATCH.templates, np.bincount(SHAPES), 500))
        tally = measure(backend, BATCH, 500, KEY)
        assert backend.spent.qpu_seconds == pytest.approx(forecast.qpu_seconds)
    assert (len(standin.jobs), standin.executions) == (1, forecast.shots)
    assert (forecast.shots < 5000) == ("tiles" in options)
    assert_counts_fit(tally.counts, tally.shots[:, None], JOINT)


def test_a_dry_run_needs_no_cap_and_leaves_no_trace(standin, tmp_path):
    options = {"backend": "ibmq", "device": "ibm_manila", "mitigate_readout": True, "shots": 10}
    forecast = qexec.run(Circuit(1).H(0), dry_run=True, **options)
    assert (forecast.jobs, forecast.shots) == (2, 2 * CALIBRATION_SHOTS + 10)
    with pytest.raises(InputError, match="never runs without a cap"):
        qexec.run(Circuit(1).H(0), **options)
    assert not standin.jobs and not list(tmp_path.iterdir())


def test_survival_is_divided_by_the_shots_that_came_back(device, standin):
    standin.fates = ["short"]
    with device() as backend:
        tally = measure(backend, BATCH, 100, KEY)
    assert set(tally.shots) == {50} and set(tally.survival[SHAPES == 0]) == {1}


def test_a_dynamic_circuit_runs(standin):
    circuit = Circuit(2, 3).Ry(Symbol("a"), 0).Measure(0, 0).Reset(0)
    circuit.X(1, condition_bits=[0], condition_value=1).Measure(0, 1).Measure(1, 2)
    options = {"backend": "ibmq", "device": "ibm_manila", "max_shots": 100, "shots": 20}
    counts = qexec.run(circuit, {"a": [0, 1]}, **options).counts
    assert counts[0, 0b000] == counts[1, 0b101] == 20


@pytest.mark.parametrize(("name", "spoil"), [("measure", worsen_readout), ("cx", break_couplers)])
def test_a_recalibration_loses_no_job_and_moves_only_later_ones(
    device, standin, misreading, name, spoil
):
    options = {"tiles": "auto", "mitigate_readout": True}
    with device(**options) as backend:
        first = measure(backend, BATCH, 4000, KEY)
        spent = backend.spent
    assert first.counts / 4000 == pytest.approx(JOINT, abs=0.06)
    assert (spent.jobs, spent.shots) == (2, standin.executions)

    spoilt = sorted(places(standin.jobs[1], name), key=sorted)[:3]
    standin.recalibrate = spoil(spoilt)
    with device(**options) as backend:
        assert backend.setup == Usage()
        assert np.array_equal(measure(backend, BATCH, 4000, KEY).counts, first.counts)
        assert len(standin.jobs) == 2
        later = measure(backend, BATCH, 4000, KEY._replace(step=8))
    assert len(standin.jobs) == 3 and places(standin.jobs[2], name).isdisjoint(spoilt)
    assert later.counts / 4000 == pytest.approx(JOINT, abs=0.06)


def test_aer_emulates_a_live_calibration_and_submits_nothing(standin):
    standin.recalibrate = worsen_readout([[qubit] for qubit in range(5)], 0.25)
    result = qexec.run(Circuit(1), backend="aer", device="ibm_manila", shots=10_000, seed=0)
    assert_counts_fit(result.counts, 10_000, [[0.75, 0.25]])
    assert not standin.jobs
