"""The emulator against Aer's full noise model; tiling; forecasts; readout mitigation."""

import gc
import pickle

import numpy as np
import pytest
from by_hand import measure, rows_of
from noise_oracles import aer_for, confusion, scheduled
from oracles import (
    COMMON_TYPES,
    assert_counts_fit,
    random_circuit,
    random_values,
    statevector_joint,
)
from pytket import Circuit
from qiskit_aer.noise import NoiseModel
from sympy import Symbol

import qexec
from qexec.backends import emulator, simulator
from qexec.backends.ibmq import _bits_of
from qexec.budget.usage import Usage
from qexec.circuits import memo
from qexec.circuits.normalise import normalise
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Gate, Template
from qexec.errors import BudgetError, InputError
from qexec.hardware import channels, density
from qexec.hardware.chip import snapshot, snapshots
from qexec.hardware.compiler import compile_for
from qexec.hardware.tiling import tiled_circuit
from qexec.measurements.request import Batch, Workload
from qexec.measurements.samples import CALIBRATION_SHOTS, Samples
from qexec.support.randomness import Key

KINGSTON = {"backend": "aer", "device": "fake_kingston"}
MANILA = {"backend": "aer", "device": "fake_manila"}
ROTATION = Template(1, (Gate("Ry", (0,), (None,)),), (0,))


def aer_counts(device, tiling, radians, shots):
    """For each tile, (sets, outcomes) from Aer's shots of the whole device circuit."""
    circuits = [scheduled(device, tiling.circuit.assign_parameters(row)) for row in radians]
    result = aer_for(device, circuits[0]).run(circuits, shots=shots, seed_simulator=1).result()
    places = [_bits_of(tile.form, at) for at, tile in enumerate(tiling.tiles)]
    counts = np.zeros((len(places), len(circuits), 1 << len(places[0])), int)
    for row in range(len(circuits)):
        for word, times in result.get_counts(row).items():
            for tile, bits in enumerate(places):
                counts[tile, row, int("".join(word[-1 - bit] for bit in bits), 2)] += times
    return counts


def probabilities(tile, angles):
    return density.with_every_outcome(tile).simulate(angles, float64=True).joint


def random_form(rng, width, readout=None):
    circuit = random_circuit(rng, width, 8 * width, COMMON_TYPES)
    return simplify(normalise(circuit, readout).template).template


def mitigated(form, counts, flips):
    return Samples.of_counts(form, np.arange(len(counts)), counts)._replace(flips=flips).tally()


@pytest.mark.parametrize(("device", "tiles"), [("fake_manila", 1), ("fake_prague", 2)])
def test_each_tile_agrees_with_aers_shots_under_the_full_noise_model(device, tiles):
    rng = np.random.default_rng(3)
    form = random_form(rng, 3, [2, 0])
    tiling = tiled_circuit(compile_for(snapshot(device), form), 2 * tiles, tiles)
    angles = rng.uniform(-2, 2, (2 * tiles, form.n_slots))
    counts = aer_counts(device, tiling, tiling.pub(angles).values, 50_000)
    ours = qexec.backend(backend="aer", device=device, tiles=tiles)
    shares = measure(ours, rows_of(form, angles), 10**9).probabilities
    assert len(counts) == tiles
    for at in range(tiles):
        assert_counts_fit(counts[at], 50_000, shares[at::tiles], slack=1e-4)


def test_channels_equal_aers_own_conversion():
    gates = snapshot("fake_manila").calibrations + snapshot("fake_kingston").calibrations[::100]
    errors = [channels._error(gate) for gate in gates if gate.name != "Measure"]
    assert len(errors) > 20
    for error in errors:
        assert channels._superoperator(error) == error.to_quantumchannel()


def test_trajectories_agree_with_the_density_matrix(monkeypatch):
    rng = np.random.default_rng(7)
    form = random_form(rng, 3)
    angles = rng.uniform(-2, 2, (2, form.n_slots))
    expected = probabilities(compile_for(snapshot("fake_manila"), form).best, angles)
    monkeypatch.setattr(emulator, "_MOST_COEFFICIENTS", 1)
    tally = measure(qexec.backend(**MANILA), rows_of(form, angles), 20_000)
    assert_counts_fit(tally.counts, 20_000, expected)


def test_a_dynamic_circuit_agrees_with_aers_shots(monkeypatch):
    a = Symbol("a")
    circuit = Circuit(3, 3).Ry(a, 0).CX(0, 1).CX(1, 2).CX(2, 0).Measure(1, 0).Reset(1)
    circuit.Ry(a + 0.3, 1, condition_bits=[0], condition_value=1)
    circuit.CX(0, 2, condition_bits=[0], condition_value=0).SWAP(0, 1).Measure(0, 1).Measure(2, 2)
    exact = qexec.run(circuit, {"a": [0.4]}, device="fake_manila").probabilities
    assert exact == pytest.approx(qexec.run(circuit, {"a": [0.4]}).probabilities, abs=0.15)
    for most, shots in (4**11, 10**7), (1, 6000):
        monkeypatch.setattr(emulator, "_MOST_COEFFICIENTS", most)
        noisy = qexec.run(circuit, {"a": [0.4]}, shots=shots, seed=0, **MANILA).counts
        assert_counts_fit(noisy, shots, exact)


@pytest.mark.parametrize("most", [4**11, 1], ids=["density matrix", "shots"])
@pytest.mark.parametrize("by_condition", [False, True])
def test_a_qubit_decays_while_it_waits_for_measurements(most, by_condition, monkeypatch):
    """Qubit 0 is in 1 while another is measured eight times. Its own readout adds no decay."""
    flip, fence = Gate("X", (0,)), Gate("Barrier", (0, 1))
    reads = [Gate("Measure", (1,), bit=0)] * 8
    last = Gate("Z", (0,), condition=((0, 1),)) if by_condition else fence
    template = Template(2, (flip, fence, *reads, last), (0,), n_bits=1)
    monkeypatch.setattr(emulator, "_MOST_COEFFICIENTS", most)
    tile = compile_for(snapshot("fake_manila"), template).best
    own, other = tile.readouts
    excited = np.exp(-8 * other.seconds / own.coherence[0][0])
    expected = np.array([[1 - excited, excited]]) @ confusion("fake_manila", tile.qubits[0])
    shots = 10**5 if most > 1 else 4000
    tally = measure(qexec.backend(**MANILA), rows_of(template, np.zeros((1, 0))), shots)
    assert excited < 0.85
    assert_counts_fit(tally.counts, shots, expected, slack=1e-3)


@pytest.mark.filterwarnings("ignore:.*rehearsal")
@pytest.mark.parametrize("twirling", [False, True])
def test_readout_errs_more_on_one_unless_it_is_twirled(twirling):
    backend = qexec.backend("ibmq", device="fake_manila", twirling=twirling)
    (qubit,) = compile_for(snapshot("fake_manila"), ROTATION).best.qubits
    flips = confusion("fake_manila", qubit)[[0, 1], [1, 0]]
    assert flips[1] > 2 * flips[0]
    flips = np.full(2, flips.mean()) if twirling else flips
    read = measure(backend, rows_of(ROTATION, [[0], [1]]), 10**8).probabilities
    assert read[[0, 1], [1, 0]] == pytest.approx(flips, abs=1e-3)
    misread = backend.backend.calibrate(None, Key(0, "calibration"))(qubit) * CALIBRATION_SHOTS
    assert_counts_fit(misread, CALIBRATION_SHOTS, flips, slack=1e-3)


def test_physical_qubits_are_not_taken_for_logical_ones():
    result = qexec.run(Circuit(2).X(0), shots=1000, seed=0, **KINGSTON)
    assert result.counts.shape == (1, 4) and result.counts.sum() == 1000
    assert result.probabilities[0, 0b10] > 0.95


def test_rows_and_steps_get_independent_shots():
    backend, batch = qexec.backend(**MANILA), rows_of(ROTATION, np.full((200, 1), 0.5))
    across_rows = measure(backend, batch, 1000, Key(1, "step")).counts[:, 1]
    one = rows_of(ROTATION, [[0.5]])
    across_steps = [
        measure(backend, one, 1000, Key(1, "step", at)).counts[0, 1] for at in range(200)
    ]
    assert 12 < np.std(across_rows) < 20 and 12 < np.std(across_steps) < 20
    assert np.array_equal(across_rows, measure(backend, batch, 1000, Key(1, "step")).counts[:, 1])


def test_blocks_give_the_same_counts_in_any_order_and_after_pickling(monkeypatch):
    def far_away(tasks):
        assert len(tasks) > 2
        return [pickle.loads(pickle.dumps(task))() for task in reversed(tasks)][::-1]

    batch = rows_of(ROTATION, np.linspace(0, 1, 20_000)[:, None])
    options = {"tiles": 2, "mitigate_readout": True, **MANILA}
    here = measure(qexec.backend(**options), batch, 10)
    monkeypatch.setattr(simulator, "_in_turn", far_away)
    assert np.array_equal(measure(qexec.backend(**options), batch, 10).counts, here.counts)


@pytest.mark.parametrize("tiles", [1, "auto"])
def test_mixed_widths_come_back_in_order(tiles):
    def chain(width):
        links = [Gate("CX", (qubit, qubit + 1)) for qubit in range(width - 1)]
        return Template(width, (Gate("Ry", (0,), (None,)), *links), (width - 1,))

    shapes, angles = np.array([0, 1, 0, 2, 0, 1, 0]), np.linspace(0, 1, 7)[:, None]
    backend = qexec.backend(tiles=tiles, **KINGSTON)
    tally = measure(backend, Batch(tuple(map(chain, (3, 7, 5))), shapes, angles), 10**5)
    assert tally.probabilities[:, 1] == pytest.approx(
        np.sin(np.pi * angles.T[0] / 2) ** 2, abs=0.04
    )
    assert backend.spent.jobs == 1 and backend.spent.shots == (7 if tiles == 1 else 3) * 10**5


def test_tiling_the_donut_saves_twentyfold_and_answers_every_row():
    circuit = Circuit(3)
    for layer in range(5):
        for qubit in range(3):
            for at, gate in enumerate((circuit.Rz, circuit.Ry, circuit.Rz)):
                gate(Symbol(f"a{layer}{qubit}{at}"), qubit)
        if layer < 4:
            circuit.CZ(layer % 3, (layer + 1) % 3)
    values = random_values(np.random.default_rng(0), circuit, 211)
    options = {"readout": [0], "shots": 10**5, "seed": 0, **KINGSTON}
    plain = qexec.run(circuit, values, dry_run=True, **options)
    tiled = qexec.run(circuit, values, dry_run=True, tiles="auto", **options)
    assert plain.shots == 211 * 10**5 >= 20 * tiled.shots
    assert plain.details["tiling_divides_shots_by"] == round(plain.shots / tiled.shots, 2)
    assert (plain.details["tiles"], plain.details["qubits"]) == (1, 3)
    exact = qexec.run(circuit, values, readout=[0]).probabilities
    result = qexec.run(circuit, values, tiles="auto", **options)
    assert result.probabilities == pytest.approx(exact, abs=0.05)


def test_more_tiles_than_fit_are_refused():
    with pytest.raises(InputError, match="room for only 1 of a circuit with 3 qubits"):
        qexec.run(Circuit(3).H(0).CX(0, 1).CX(1, 2), tiles=2, **MANILA)


@pytest.mark.parametrize(("device", "delay"), [("fake_kingston", 250e-6), ("fake_miami", 4e-3)])
def test_seconds_come_from_the_devices_own_timings(device, delay):
    form = random_form(np.random.default_rng(1), 3)
    tiling = tiled_circuit(compile_for(snapshot(device), form), 1, 1)
    length = tiling.circuit.estimate_duration(snapshots()[device]().target)
    usage = qexec.backend(backend="aer", device=device).forecast(
        Workload([form], np.array([64]), 1000)
    )
    assert (usage.jobs, usage.shots) == (1, 64_000)
    with_margin = 2 + 1.2 * 64_000 * (delay + length)
    assert usage.qpu_seconds == pytest.approx(with_margin, rel=1e-3)
    assert usage.qpu_seconds >= with_margin - 1e-9


def test_a_forecast_splits_jobs_at_ibms_limit():
    usage = qexec.backend(**KINGSTON).forecast(Workload([ROTATION], np.array([3000]), 4096))
    assert (usage.jobs, usage.shots) == (2, 3000 * 4096)


def test_mitigation_halves_the_bias_and_corrects_postselection():
    circuit = Circuit(3).Ry(Symbol("a"), 0).Ry(0.7, 1).CX(1, 0).X(2)
    values, measurement = {"a": np.linspace(0, 1, 9)}, {"readout": [0], "postselect": {1: 0, 2: 1}}
    joint = statevector_joint(circuit, values, **measurement)
    options = {"shots": 10**7, "seed": 0, **measurement, **MANILA}
    raw, fixed = (qexec.run(circuit, values, mitigate_readout=m, **options) for m in (False, True))
    raw_bias, bias = (abs(r.probabilities - joint / joint.sum(1)[:, None]) for r in (raw, fixed))
    assert bias.mean() < raw_bias.mean() / 2


def test_mitigation_inverts_asymmetric_error_exactly():
    form = Template(3, (), (2, 0), ((1, 1),))
    flips = np.array([[0.1, 0.2], [0.0, 0.3], [0.25, 0.05]])
    first, second, third = (np.array([[1 - a, b], [a, 1 - b]]) for a, b in flips)
    true = np.arange(1, 9) * 10**4
    read = np.rint(np.kron(np.kron(first, second), third) @ true).astype(int)
    tally = mitigated(form, read[None], flips)
    assert tally.counts[0] == pytest.approx(true[1::2])
    assert tally.shots[0] == true.sum()


def test_mitigated_counts_are_never_negative_and_never_conjure_survivors():
    form, flips = Template(3, (), (0,), ((1, 0), (2, 0))), np.full((3, 2), 0.1)
    counts = np.zeros((3, 8), int)
    counts[0, 0b000] = counts[1, 0b001] = counts[2, 0b011] = 10
    tally = mitigated(form, counts, flips)
    assert tally.physical.counts.tolist() == [[10, 0], [0, 0], [0, 0]]


def test_calibration_is_forecast_capped_and_paid_for_once_across_a_resume():
    options, batch = {"mitigate_readout": True, **MANILA}, rows_of(ROTATION, [[0.3]])
    capped = qexec.backend(max_shots=2 * CALIBRATION_SHOTS + 99, **options)
    with pytest.raises(BudgetError):
        measure(capped, batch, 100, Key(4, "step"))
    assert capped.spent == Usage()

    first = qexec.backend(**options)
    expected = first.setup + first.forecast(Workload([ROTATION], np.array([1]), 100))
    measure(first, batch, 100, Key(4, "step"))
    assert first.spent == expected and expected.shots == 2 * CALIBRATION_SHOTS + 100
    resumed = qexec.backend(**options)
    resumed.account.restore(first.spent)
    assert resumed.setup == Usage()
    a, b = (measure(backend, batch, 100, Key(4, "step", 1)) for backend in (first, resumed))
    assert np.array_equal(a.counts, b.counts) and first.spent == resumed.spent


def test_mitigation_refuses_a_mid_circuit_measurement():
    circuit = Circuit(1, 2).H(0).Measure(0, 0).H(0).Measure(0, 1)
    with pytest.raises(InputError, match="mid-circuit Measure"):
        qexec.run(circuit, mitigate_readout=True, **MANILA)


@pytest.mark.parametrize("options", [MANILA, {"backend": "aer", "noise_model": NoiseModel()}])
@pytest.mark.parametrize("dynamic", [False, True])
def test_no_cache_but_the_bounded_memo_keeps_a_circuit(options, dynamic):
    turns = Gate("Ry", (0,), (None,)), Gate("CX", (0, 1)), *[Gate("Reset", (0,))] * dynamic
    template = Template(2, turns, (1,), n_bits=37)
    measure(qexec.backend(**options), rows_of(template, [[0.3]]), 1)
    del template
    memo._recent._entries.clear()
    gc.collect()
    assert not [kept for kept in gc.get_objects() if type(kept) is Template and kept.n_bits == 37]
