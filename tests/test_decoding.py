"""From outcomes to classes: fairness, tables of distances, stored maps and empty rows."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from pytket import Circuit
from pytket.circuit import CircBox
from scipy.stats import multinomial
from sympy import symbols

import qexec
from qexec.measurements.tally import Tally
from qexec.objectives.decoding import Decoding
from qexec.objectives.intervals import intervals

W, X0 = symbols("w x0")
VERSION_1 = Path(__file__).parent / "formats" / "1"
BACKENDS = [{}, {"shots": 64}, {"backend": "aer", "shots": 64}]
PARITY = [[0, 1, 1, 0], [1, 0, 0, 1]]


def fixed(circuit, n_classes, **options):
    """An untrained model whose weight is 1."""
    labels = np.arange(2 * n_classes) % n_classes
    settings = {"circuit": circuit, "init": [1], "steps": 0, "holdout": 0} | options
    return qexec.train(np.full((len(labels), 1), 0.25), labels, **settings).model


@pytest.mark.parametrize(("n_classes", "qubits"), [(3, 2), (5, 3), (10, 4)])
def test_pure_noise_favours_no_class(n_classes, qubits):
    circuit = Circuit(qubits)
    for qubit in range(qubits):
        circuit.Ry(W * X0, qubit)
    model = fixed(circuit.measure_all(), n_classes)
    np.testing.assert_allclose(model.predict_proba([[0.5]]), 1 / n_classes, atol=1e-6)
    sampled = model.predict_proba([[0.5]], backend="aer", shots=10**6, seed=0)
    np.testing.assert_allclose(sampled, 1 / n_classes, atol=5 * 0.5 / 10**3)


def test_ten_classes_all_survive_a_noisy_device():
    """The features are the label's bits."""
    labels = np.repeat(np.arange(10), 2)
    circuit = Circuit(4)
    for qubit, feature in enumerate(symbols("x:4")):
        circuit.Ry(W * feature, qubit)
    bits = labels[:, None] >> np.arange(4)[::-1] & 1
    # Each bit is right with a chance of only 0.6, as at the end of a deep circuit.
    inputs = np.where(bits, 0.564, 0.436)
    model = qexec.train(inputs, labels, circuit=circuit, init=[1], steps=0, holdout=0).model
    noisy = {"backend": "aer", "device": "fake_yorktown", "mitigate_readout": True}
    assert model.evaluate(inputs, labels, shots=50_000, seed=0, **noisy).accuracy == 1


def test_a_wide_readout_needs_no_matrix_of_outcomes_by_classes():
    counts = np.ones((1, 2**23), np.float32)  # That matrix would take 16 GiB.
    np.testing.assert_allclose(Decoding(255).probabilities(Tally(counts)), 1 / 255, rtol=1e-4)


@pytest.mark.parametrize("shots", [3, 16, 40])
def test_intervals_cover_the_truth_where_outcomes_are_shared(shots):
    pairs = itertools.product(range(shots + 1), repeat=2)
    counts = np.array([(a, b, 0, shots - a - b) for a, b in pairs if a + b <= shots])
    low, high = intervals(Tally(counts, np.full(len(counts), shots)), Decoding(3), 0.05)
    for own, other, spare in np.random.default_rng(0).dirichlet([1, 1, 0.5], 100):
        chances = multinomial.pmf(counts[:, [0, 1, 3]], shots, [own, other, spare])
        truth = own + spare / 3
        assert chances @ ((low[:, 0] <= truth) & (truth <= high[:, 0])) >= 0.95


@pytest.mark.parametrize("options", BACKENDS)
@pytest.mark.parametrize(
    ("qubits", "table"), [(2, PARITY), (2, np.add(PARITY, [[0], [7]])), (1, [[1, 0], [0, 1]])]
)
def test_a_table_of_distances_by_outcome_defines_the_map(qubits, table, options, tmp_path):
    circuit = Circuit(qubits).Ry(W * X0, 0).measure_all()
    inputs, labels = [[0], [1]] * 2, [0, 1] * 2 if qubits == 2 else [1, 0] * 2
    settings = {"circuit": circuit, "init": [1], "steps": 0, "holdout": 0, "out": tmp_path / "run"}
    summary = qexec.train(inputs, labels, cost=table, **settings, **options).summary
    assert summary["cost"] == pytest.approx(np.min(table, 1).mean(), abs=1e-6)
    assert summary["train_accuracy"] == 1
    assert qexec.load(tmp_path / "run").predict(inputs, **options).tolist() == labels
    tuned = qexec.train(inputs, labels, init=tmp_path / "run", steps=0, holdout=0, **options)
    assert tuned.summary["train_accuracy"] == 1
    assert tuned.summary["cost"] == pytest.approx(0, abs=1e-6)


def test_classes_share_an_outcome_to_which_they_are_equally_near():
    model = fixed(Circuit(2).Ry(W * X0, 0).measure_all(), 2, cost=[[0, 1, 1, 2], [2, 1, 1, 0]])
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), [[1, 0], [0.5, 0.5]], atol=1e-6)


def test_a_table_under_which_a_class_could_never_win_is_refused():
    with pytest.raises(qexec.InputError, match="class 1 has no outcome that class 0 lacks"):
        fixed(Circuit(2).Ry(W * X0, 0).measure_all(), 2, cost=[[0, 0, 0, 0], [0, 1, 1, 1]])


def test_a_model_of_version_1_keeps_its_map_when_fine_tuned_and_saved_again(tmp_path):
    stored = VERSION_1 / "re-uploading"
    expected = json.loads((stored / "expected.json").read_text())
    inputs, out = expected["inputs"], tmp_path / "run"
    labels = np.resize(["blue", "green", "red"], len(inputs))
    with pytest.warns(qexec.QexecWarning, match="was trained on the Brier cost"):
        qexec.train(inputs, labels, init=stored, steps=0, holdout=0, out=out)
    found = qexec.load(out).predict_proba(inputs)
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"n_readout": 1}}, "3 classes do not fit 2 outcomes"),
        ({"classes": list("abcde")}, "5 classes do not fit 4 outcomes"),
        ({"classes": list("aab")}, "listed twice"),
        ({"classes": [[0], 1, 2]}, r"at .classes\.0"),
        ({"feature_names": ["only"] * 7}, "feature names do not fit"),
        ({"cost": "mse"}, "cost does not fit"),
        ({"cost": [[0, 1], [1, 0]]}, "cost does not fit"),
        ({"cost": [[0, 1, 1], [1, 0], [1]]}, "cost does not fit"),
        ({"weights": [0.5]}, "weights do not fit"),
        ({"weights": [None]}, r"at .weights\.0"),
        ({"outcome_map": "fair"}, "'even' or 'modulo', at .outcome_map"),
        ({"outcome_map": [[0], [1], [2]]}, "map of outcomes does not fit"),
        ({"outcome_map": [[0], [1], [1], [0]]}, "map of outcomes does not fit"),
        ({"outcome_map": [[0], [1], [2], [3]]}, "map of outcomes does not fit"),
        (
            {"outcome_map": [[1], [0], [2], [2]], "cost": (1 - np.eye(3, 4)).tolist()},
            "does not fit its table",
        ),
    ],
)
def test_a_model_file_whose_parts_do_not_fit_is_refused(changes, message, tmp_path):
    file = tmp_path / "model.json"
    qexec.load(VERSION_1 / "re-uploading").save(file)
    stored = json.loads(file.read_text())
    inner = stored["model"] | changes.get("model", {})
    file.write_text(json.dumps(stored | changes | {"model": inner}))
    with pytest.raises(qexec.InputError, match=f"damaged.*{message}"):
        qexec.load(file)


@pytest.mark.parametrize("options", BACKENDS)
def test_an_empty_row_is_a_guess_and_never_counts_as_right(options):
    model = fixed(Circuit(3).Ry(W * X0, 2), 3, postselect={2: 0})
    inputs = [[0], [1], [1]]
    with pytest.warns(qexec.QexecWarning, match="2 of 3 rows.*guess"):
        assert model.predict(inputs, **options).tolist() == [0, 0, 0]
        found = model.infer(inputs, **options)
    assert found.empty.tolist() == [False, True, True]
    np.testing.assert_allclose(found.probabilities[1], 1 / 3)
    if options:
        assert [bound[1].tolist() for bound in found.interval] == [[0] * 3, [1] * 3]
    with pytest.warns(qexec.QexecWarning, match="2 of 3 rows.*wrong"):
        score = model.evaluate(inputs, [0, 0, 1], **options)
    assert (score.rows, score.accuracy, score.empty_rows) == (3, 1 / 3, 2)
    assert score.confusion == [[1, 0, 0], [0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("options", BACKENDS)
@pytest.mark.parametrize("place", ["box", "nested box", "condition"])
def test_a_model_reads_the_measured_bits_wherever_they_are_measured(place, options):
    """Qubit 1 gives the feature, and qubit 0 its opposite."""
    circuit = Circuit(2, 1).Ry(W * X0 + 1, 0).Ry(W * X0, 1)
    box = CircBox(Circuit(2, 1).Measure(1, 0))
    if place == "nested box":
        box = CircBox(Circuit(2, 1).add_gate(box, [0, 1, 0]))
    if place == "condition":
        circuit.Measure(1, 0, condition_bits=[0], condition_value=0)
    else:
        circuit.add_gate(box, [0, 1, 0])
    direct = qexec.run(circuit, {"w": 1, "x0": [0, 1]}, **options).probabilities
    modelled = fixed(circuit, 2).predict_proba([[0], [1]], **options)
    np.testing.assert_allclose([direct, modelled], [np.eye(2)] * 2, atol=1e-6)


def test_a_model_with_bits_but_no_measurement_reads_the_first_qubit():
    model = fixed(Circuit(2, 1).Ry(W * X0, 0), 2)
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), np.eye(2), atol=1e-6)
    assert model.model.n_outcomes == 2
