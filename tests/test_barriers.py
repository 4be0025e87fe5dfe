"""On a device, barriers hold and delays are real waits. Ideal simulators see through both."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from by_hand import measure, rows_of, run_once
from noise_oracles import device_model
from oracles import assert_counts_fit
from pydantic import TypeAdapter
from pytket import Circuit, OpType
from qiskit_aer import AerSimulator
from sympy import Symbol

import qexec
from qexec.backends import emulator
from qexec.backends.ibmq import _bits_of
from qexec.circuits.convert import to_pytket
from qexec.circuits.normalise import normalise
from qexec.circuits.simplify import simplify, simplify_for_device
from qexec.circuits.template import Gate, Template, Wait
from qexec.errors import InputError
from qexec.hardware.chip import Chip, snapshot
from qexec.hardware.compiler import compile_for
from qexec.hardware.tiling import tiled_circuit
from qexec.measurements.request import Workload

MANILA = {"backend": "aer", "device": "fake_manila"}
IBM = {"backend": "ibmq", "device": "ibm_manila", "max_qpu_seconds": 100}
X = Gate("X", (0,))


def repeated(gate, times, width=2, barrier=None, start=None):
    circuit = start or Circuit(width)
    for _ in range(times):
        gate(circuit).add_barrier(barrier or list(range(width)))
    return circuit


def cx(circuit):
    return circuit.CX(0, 1)


def sent(circuit, device="fake_manila", tiles=1, **measurement):
    template = (
        circuit if isinstance(circuit, Template) else normalise(circuit, **measurement).template
    )
    return tiled_circuit(compile_for(snapshot(device), template), tiles, tiles).circuit


def delay(amount, unit="s", qubits=(0,), **more):
    return Gate("Barrier", qubits, wait=Wait(amount, unit), **more)


def run(template, shots, **options):
    with qexec.backend(**options) as backend:
        return run_once(backend, template, shots)


@pytest.mark.filterwarnings("ignore:.*rehearsal")
@pytest.mark.parametrize("backend", ["aer", "ibmq"])
def test_repeated_gates_add_up_their_noise(backend):
    circuit = repeated(cx, 101, start=Circuit(2).X(0))
    options = {"backend": backend, "device": "fake_manila", "shots": 4000, "seed": 0}
    assert qexec.run(circuit, dry_run=True, **options).details["two_qubit_gates"] == 101
    assert 0.3 < qexec.run(circuit, **options).probabilities[0, 0b11] < 0.7


@pytest.mark.parametrize("device", ["fake_manila", "fake_kingston", "fake_sherbrooke"])
@pytest.mark.parametrize(
    ("circuit", "readout", "pairs"),
    [
        (repeated(cx, 4), None, 4),  # The control is still in the zero state.
        (repeated(cx, 4, barrier=[1]), None, 4),
        (repeated(cx, 4, start=Circuit(2).X(0)), [0], 4),  # Outside the light cone.
        (repeated(lambda c: c.CZ(0, 1), 4, barrier=[0]), None, 4),
        (repeated(lambda c: c.ZZPhase(0.3, 0, 1), 3), None, 6),
        (repeated(lambda c: c.SWAP(0, 1), 2), None, 6),
        (repeated(cx, 4, start=Circuit(2).H(0).Reset(0)), None, 4),
        (repeated(lambda c: c.CZ(0, 1).CZ(0, 1), 4), None, 0),  # Between barriers, gates merge.
    ],
)
def test_no_two_qubit_gate_is_lost_across_a_barrier(circuit, readout, pairs, device):
    assert sent(circuit, device, readout=readout).num_nonlocal_gates() == pairs


def test_one_qubit_gates_stay_on_their_side_of_a_barrier():
    steps = [each.name for each in sent(repeated(lambda c: c.X(0), 3, 1)).data]
    assert [name for name in steps if name != "rz"] == ["x", "barrier"] * 3 + ["measure"]
    elsewhere = repeated(lambda c: c.X(0), 3, barrier=[1])
    assert sent(elsewhere).count_ops()["x"] == 1


@pytest.mark.parametrize(("width", "pairs"), [(2, 4), (4, 12)])
def test_a_mirror_circuit_runs_both_its_halves(width, pairs):
    x, half = 2 * np.random.RandomState(0).random(width), Circuit(width)
    for qubit in range(width):
        half.H(qubit).Rz(x[qubit], qubit)
    for i in [*range(0, width - 1, 2), *range(1, width - 1, 2)]:
        half.CX(i, i + 1).Rz(np.pi * (1 - x[i]) * (1 - x[i + 1]), i + 1).CX(i, i + 1)
    mirror = half.copy().add_barrier(list(range(width))).add_circuit(half.dagger(), half.qubits)
    assert sent(mirror, "fake_kingston").count_ops()["cz"] == pairs


def test_an_ideal_simulator_simplifies_across_barriers():
    assert not simplify(normalise(repeated(lambda c: c.X(0), 2, 1)).template).template.gates


@pytest.mark.parametrize("dynamic", [False, True])
def test_routing_keeps_each_gate_between_its_barriers(dynamic):
    circuit, pairs = Circuit(4), [(0, 1), (2, 3), (0, 2), (1, 3), (0, 3), (1, 2), (0, 1)]
    if dynamic:
        circuit.Reset(0)
    for at, pair in enumerate(pairs):
        circuit.ZZPhase(Symbol(f"a{at}"), *pair).add_barrier([0, 1, 2, 3])
    tile = compile_for(snapshot("fake_manila"), normalise(circuit).template).best
    marks = [g.name for g in tile.form.gates if g.name == "Barrier" or None in g.angles]
    assert marks == ["Rz", "Barrier"] * len(pairs)
    assert tile.mapping.sources.tolist() == list(range(len(pairs)))


def test_each_tile_has_barriers_of_its_own():
    circuit = sent(repeated(cx, 3), "fake_kingston", tiles=4)
    barriers = [each.qubits for each in circuit.get_instructions("barrier")]
    assert circuit.count_ops()["cz"] == 12
    assert [(len(qubits), len(list(same))) for qubits, same in groupby(barriers)] == [(2, 3)] * 4


def test_idle_qubits_under_a_barrier_or_a_delay_take_no_room():
    gates = X, Gate("Barrier", tuple(range(50))), delay(1e-6, qubits=tuple(range(50)))
    assert sent(Template(50, gates, (0,))).count_ops()["delay"] == 1


def test_a_built_in_models_barriers_cost_nothing():
    template = normalise(repeated(cx, 5, start=Circuit(2).H(0))).template
    marked = sent(replace(template, barriers_hold=False))
    assert marked == sent(Circuit(2).H(0).CX(0, 1))


def test_probes_are_of_the_angles_that_a_device_runs():
    w = Symbol("w")
    circuit = Circuit(1).Ry(w, 0).add_barrier([0]).Ry(2 * w * Symbol("x0"), 0).measure_all()
    template = normalise(circuit).template
    device, ideal = qexec.backend(**MANILA), qexec.backend("aer")
    form = device.backend.rewrite(template).template
    assert (form.n_slots, ideal.backend.rewrite(template).template.n_slots) == (2, 1)
    batches = (rows_of(t, [[0.1, 0.4]]) for t in (template, form))
    first, second = (measure(device, batch, 10**6).probabilities for batch in batches)
    assert np.array_equal(first, second) and first[0, 1] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("device", "wait", "ticks"),
    [
        ("fake_manila", Wait(1e-6, "s"), [4496]),
        ("fake_manila", Wait(1001, "dt"), [1008]),
        ("fake_manila", Wait(3, "dt"), [64]),
        ("fake_kingston", Wait(1e-6, "s"), [250]),
        ("fake_kingston", Wait(0, "s"), []),
    ],
)
def test_a_delay_meets_the_devices_timing(device, wait, ticks):
    circuit = sent(Template(1, (X, delay(*wait), X), (0,)), device)
    found = [each.operation for each in circuit.get_instructions("delay")]
    assert [(each.duration, each.unit) for each in found] == [(count, "dt") for count in ticks]
    assert circuit.count_ops()["x"] == 2


def test_a_delay_counts_in_the_seconds_and_a_barrier_makes_others_wait_for_it():
    gates = delay(1e-3, qubits=(1,)), Gate("Barrier", (0, 1)), X, delay(2e-3)
    backend, rows = qexec.backend(**MANILA), np.array([1])
    slow, quick = (
        backend.forecast(Workload([Template(2, g, (0,))], rows, 1000)) for g in (gates, (X,))
    )
    waited = 1000 * (1e-3 + 2e-3)
    assert slow.qpu_seconds - quick.qpu_seconds == pytest.approx(1.2 * waited, abs=1e-3)


@pytest.mark.parametrize("route", ["density matrix", "shots", "conditional"])
def test_qubits_relax_in_a_delay_as_in_aers_device_model(route, monkeypatch):
    condition = ((0, 0),) if route == "conditional" else ()
    turn, waits = (
        Gate("H", (1,)),
        [delay(4e-5, qubits=(0, 1)), delay(9e4, "dt", condition=condition)],
    )
    gates = Gate("Ry", (0,), (None,)), turn, *waits, turn
    template = Template(
        3, (*[Gate("Measure", (2,), bit=0)] * len(condition), *gates), (0, 1), (), 1
    )
    if route == "shots":
        monkeypatch.setattr(emulator, "_MOST_COEFFICIENTS", 1)
    ours = run(template, 8000, **MANILA).counts[0]
    # Aer lets no idle qubit decay, so qubit 1's wait for the other's delay is written out.
    waiting = replace(template, gates=(*template.gates[:-1], delay(9e4, "dt", qubits=(1,)), turn))
    sheet = tiled_circuit(compile_for(snapshot("fake_manila"), waiting), 1, 1)
    circuit = sheet.circuit.assign_parameters(sheet.pub(np.ones((1, 1))).values[0])
    aer = AerSimulator(noise_model=device_model("fake_manila"))
    theirs = np.zeros(4)
    for word, count in aer.run(circuit, shots=8000, seed_simulator=1).result().get_counts().items():
        theirs[int("".join(word[-1 - bit] for bit in _bits_of(template, 0)), 2)] += count
    assert np.all(abs(ours - theirs) <= 5 * np.sqrt(ours + theirs + 1))
    assert ours[:2].sum() > 0.2 * 8000 and ours[1::2].sum() > 0.1 * 8000


@pytest.mark.parametrize("backend", ["qujax", "aer"])
def test_a_delay_does_nothing_without_noise(backend):
    tally = run(Template(1, (X, delay(1.0)), (0,)), 100, backend=backend)
    assert tally.probabilities[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"twirling": True}, {"dynamical_decoupling": "XX"}])
def test_ibm_receives_the_barriers_and_the_delay(standin, options):
    pair = Gate("CX", (0, 1)), Gate("Barrier", (0, 1))
    tally = run(Template(2, (X, *pair * 5, delay(1e-6)), (0, 1)), 64, **IBM, **options)
    assert_counts_fit(tally.counts, 64, [[0, 0, 0, 1]])
    (job,) = standin.jobs
    (circuit,) = job.program.circuits
    assert circuit.count_ops()["cx"] == 5 and circuit.count_ops()["delay"]
    assert options or circuit.count_ops()["barrier"] == 5


@pytest.mark.filterwarnings("ignore:.*rehearsal")
def test_twirling_is_refused_where_it_would_merge_across_a_barrier():
    with pytest.raises(InputError, match="twirling= would merge"):
        qexec.run(
            repeated(lambda c: c.X(0), 2, 1), backend="ibmq", device="fake_manila", twirling=True
        )


def test_a_calibration_stored_without_a_clock_loads_and_refuses_delays():
    adapter = TypeAdapter(Chip)
    chip = adapter.validate_json(adapter.dump_json(snapshot("fake_manila"), exclude={"clock"}))
    assert compile_for(chip, Template(1, (X,), (0,))).best.seconds > 0
    with pytest.raises(InputError, match="has no delay"):
        compile_for(chip, Template(1, (delay(1e-6),), (0,)))


@pytest.mark.parametrize("amount", [-1, np.nan, np.inf])
def test_a_delay_needs_a_length(amount):
    with pytest.raises(InputError, match="negative or not finite"):
        Template(1, (delay(amount),), (0,))


def test_pytket_receives_the_barriers_and_the_delay():
    template = Template(1, (X, Gate("Barrier", (0,)), X, delay(0.5)), (0,))
    circuit = to_pytket(simplify_for_device(template).template, [0.1, 0.2])
    assert {op.data for op in circuit.ops_of_type(OpType.Barrier)} == {"", "delay[0.5s]"}
    assert circuit.n_gates_of_type(OpType.Ry) == 2
