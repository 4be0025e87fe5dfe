"""Training from Python: the tutorial, every optimiser, callbacks, caps and users' own pieces."""

from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from oracles import statevector_joint
from pytket import Circuit
from sympy import Symbol, sqrt, symbols

import qexec
from qexec.backends import aer

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (80, 2))
Y = np.where(X[:, 0] + X[:, 1] > 0, "above", "below")
SMALL = {"qubits": 1, "layers": 2, "holdout": 0}
OPTIMISERS = [("adam", None), ("gd", None), ("spsa", 16), ("spsa-classic", 64), ("shift", 8)]


def test_the_tutorials_data_start_and_settings_give_its_final_cost():
    with jax.threefry_partitionable(False):
        points = jax.random.uniform(jax.random.PRNGKey(0), (1000, 2), minval=-1, maxval=1)
        start = jax.random.uniform(jax.random.PRNGKey(1), (90,), maxval=2)
    radius = np.linalg.norm(points, axis=1)
    labels = ((radius > 0.25) & (radius < 0.75)).astype(int)
    settings = {"optimizer": "gd", "learning_rate": 0.1, "steps": 1000, "qubits": 3, "layers": 5}
    settings["ansatz"] = "re-uploading"
    run = qexec.train(np.asarray(points), labels, init=start, scale=False, holdout=0, **settings)
    assert run.summary["cost"] == pytest.approx(0.2595, abs=0.0005)
    assert run.summary["train_accuracy"] == pytest.approx(0.901, abs=0.003)


@pytest.mark.parametrize(("optimizer", "shots"), OPTIMISERS)
def test_every_optimiser_learns_reports_each_step_and_spends_its_forecast(optimizer, shots):
    settings = SMALL | {"optimizer": optimizer, "shots": shots, "steps": 150, "batch_size": 32}
    seen = []
    run = qexec.train(X, Y, callback=seen.append, **settings)
    assert run.summary["train_accuracy"] > 0.85
    assert [progress.step for progress in seen] == list(range(1, 151))
    forecast = qexec.train(X, Y, dry_run=True, **settings)
    for key in ("steps", "jobs", "shots", "training_shots"):
        assert getattr(forecast, key) == run.summary[key]


@pytest.mark.parametrize(("optimizer", "shots"), [OPTIMISERS[0], OPTIMISERS[2]])
def test_a_callback_stops_the_run_with_a_usable_model(optimizer, shots):
    settings = SMALL | {"optimizer": optimizer, "shots": shots}
    stopped = qexec.train(X, Y, steps=5, callback=lambda p: p.step == 3, **settings)
    assert (stopped.summary["steps"], len(stopped.history)) == (3, 3)
    shorter = qexec.train(X, Y, steps=3, **settings)
    np.testing.assert_array_equal(stopped.model.predict_proba(X), shorter.model.predict_proba(X))


def test_aer_compiles_once_and_takes_one_job_per_step(monkeypatch):
    compiled = Mock(wraps=aer.QuantumCircuit)
    monkeypatch.setattr(aer, "QuantumCircuit", compiled)
    summary = qexec.train(X, Y, backend="aer", steps=20, shots=16, **SMALL).summary
    assert (summary["jobs"], summary["training_shots"]) == (21, 20 * 2 * 80 * 3 * 16)
    assert compiled.call_count <= 2  # For the probes, and for scoring.
    assert summary["train_accuracy"] > 0.85


def test_three_string_labels_sorted_by_class_in_tiny_batches():
    inputs = np.concatenate([RNG.normal(centre, 0.2, (12, 1)) for centre in (-2, 0, 2)])
    labels = np.repeat(["red", "green", "blue"], 12)
    model = qexec.train(inputs, labels, batch_size=2, steps=300, holdout=0).model
    assert model.predict([[-2], [0], [2]]).tolist() == ["red", "green", "blue"]
    np.testing.assert_allclose(model.predict_proba(inputs).sum(1), 1, atol=1e-6)


@pytest.mark.parametrize("n_features", [1, 3, 6, 9, 18, 31])
def test_every_feature_can_reach_the_readout(n_features):
    inputs = RNG.normal(size=(10, n_features))
    trained = qexec.train(
        inputs, np.arange(10) % 2, ansatz="re-uploading", steps=0, holdout=0
    ).model
    shaken = qexec.Classifier(trained.model, RNG.uniform(0, 2, len(trained.weights)), (0, 1))
    moved = shaken.predict_proba(np.vstack([np.zeros(n_features), 0.3 * np.eye(n_features)]))
    assert np.abs(moved[1:, 0] - moved[0, 0]).min() > 1e-4


def test_scaling_comes_from_training_rows_alone():
    def weights(scale, shift, test):
        run = qexec.train(X * scale + shift, Y, test=(test, Y), steps=3, qubits=1, layers=2)
        return run.model.weights

    np.testing.assert_allclose(weights(1, 0, X), weights(1e6, 1e9, -X), atol=1e-4)


def test_own_circuit_takes_inputs_by_name_and_trains_the_rest():
    circuit = Circuit(2).Ry(Symbol("w[0]") * Symbol("x0") + Symbol("E"), 0).H(1)
    circuit.Ry(Symbol("w[1]") * Symbol("x1"), 0)
    run = qexec.train(X, Y, circuit=circuit, postselect={1: 0}, steps=60, holdout=0)
    assert run.summary["train_accuracy"] > 0.9
    assert run.summary["survival"] == pytest.approx(0.5)
    values = {name: [value] for name, value in run.model.parameters.items()}
    expected = 2 * statevector_joint(circuit, values | {"x0": [0.2], "x1": [0.4]}, [0], {1: 0})
    np.testing.assert_allclose(run.model.predict_proba([[0.2, 0.4]]), expected, atol=1e-5)


@pytest.mark.parametrize("shots", [None, 32])
def test_own_function_cost_and_optax_optimiser(shots, tmp_path):
    def angles(weights, row):
        return {"t": 0.5 + 0.5 * jnp.tanh(weights["w"] @ row + weights["b"])}

    def cost(probabilities, labels):
        return jnp.mean((probabilities[:, 1] - labels) ** 2)

    own = {"angles": angles, "cost": cost, "optimizer": optax.adam(0.1)}
    circuit, start = Circuit(1).Ry(Symbol("t"), 0), {"w": jnp.zeros(2), "b": 0.0}
    out = tmp_path / "run"
    qexec.train(X, Y, circuit=circuit, init=start, steps=20, shots=shots, holdout=0, out=out, **own)
    with pytest.raises(qexec.InputError, match=r"angles=.+cost=.+optimizer="):
        qexec.resume(out, steps=40)
    assert qexec.resume(out, steps=40, **own).summary["train_accuracy"] > 0.95
    assert np.mean(qexec.load(out, angles=angles).predict(X) == Y) > 0.95
    with pytest.raises(qexec.InputError, match="angles=function"):
        qexec.load(out).predict(X)


def test_a_table_of_distances_replaces_the_hamming_cost():
    run = qexec.train(X, Y, cost=[[0, 0.01], [5, 0]], steps=60, **SMALL)
    assert np.mean(run.model.predict(X) == "below") > 0.8


@pytest.mark.parametrize("shots", [None, 8])
def test_a_step_that_is_not_finite_changes_nothing(shots, tmp_path):
    w, x0, x1 = symbols("w x0 x1")
    circuit = Circuit(1).Ry(sqrt(w) * (x0 + x1), 0)
    with pytest.raises(qexec.ExecutionError, match="not finite"):
        qexec.train(X, Y, circuit=circuit, init=[0], shots=shots, holdout=0, out=tmp_path / "run")
    assert qexec.load(tmp_path / "run").weights.tolist() == [0]


def test_float64_training_stays_in_float64(tmp_path):
    run = qexec.train(X, Y, steps=3, precision="float64", out=tmp_path / "run", **SMALL)
    assert np.any(run.model.weights != run.model.weights.astype("f4"))
    assert qexec.resume(tmp_path / "run", steps=4).summary["steps"] == 4


@pytest.mark.parametrize("cap", [3_000, 100_000])
@pytest.mark.parametrize("fixed", [{}, {"steps": 7}, {"shots": 50}, {"batch_size": 20}])
def test_open_settings_are_fitted_to_the_cap(cap, fixed):
    forecast = qexec.train(X, Y, backend="aer", max_shots=cap, dry_run=True, **SMALL, **fixed)
    assert cap / 2 < forecast.shots <= cap
    assert fixed.items() <= forecast.details["settings"].items()


def test_a_dry_run_shows_what_a_careless_run_would_cost():
    settings = {"steps": 100, "batch_size": 32, "shots": 1000, "max_qpu_seconds": 600}
    forecast = qexec.train("donut", backend="aer", device="fake_kingston", dry_run=True, **settings)
    assert forecast.training_shots == 6_400_000
    assert forecast.qpu_seconds > 1800
    assert "max_qpu_seconds=600" in forecast.over_cap


def test_fine_tuning_keeps_the_model_but_not_the_backend():
    first = qexec.train(X, Y, backend="aer", steps=5, **SMALL)
    second = qexec.train(X * 3, Y, init=first, steps=0, holdout=0)
    assert (second.summary["backend"], second.summary["shots"]) == ("qujax", 0)
    np.testing.assert_allclose(second.model.predict_proba(X), first.model.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "aer", "optimizer": "adam"}, "needs autodiff"),
        ({"shots": 8, "cost": "cross-entropy"}, "no unbiased estimate"),
        ({"optimizer": "sgd"}, "Choose from: adam"),
        ({"cost": "mse"}, "Choose from: hamming"),
        ({"cost": np.eye(3)}, "table of distances"),
        ({"qubits": 40, "layers": 60}, "bytes"),
        ({"ansatz": "re-uploading", "qubits": 2, "layers": 1}, "cannot reach the readout"),
        ({"ansatz": "iqp"}, "A table takes ansatz="),
        ({"perturbation": 0.1}, "perturbation= does not apply"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"init": [1.0]}, "finite weights"),
        ({"circuit": Circuit(1).Rx(Symbol("w"), 0)}, "no input"),
        ({"circuit": Circuit(1).Rx(Symbol("w") * Symbol("x2"), 0)}, "only x0 to x1"),
        ({"test": (X, Y), "validation": (X, Y)}, "must never choose"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_folder(options, message, tmp_path):
    with pytest.raises(qexec.InputError, match=message):
        qexec.train(X, Y, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_patience_with_nothing_to_validate_on_is_refused():
    with pytest.raises(qexec.InputError, match="too few"):
        qexec.train([[0.0], [1.0]], [0, 1], patience=1, holdout=0)


def test_a_sentence_too_wide_for_the_device_is_named_by_line(tmp_path):
    long = "big_ADJ old_ADJ cook_N that_RPRON stirs_TV hot_ADJ soup_N eats_TV ripe_ADJ pear_N"
    (tmp_path / "s.txt").write_text(f"0 cook_N stirs_TV soup_N\n1 {long}\n")
    with pytest.raises(qexec.InputError, match=r"line 2: .*fake_manila"):
        qexec.train(tmp_path / "s.txt", backend="aer", device="fake_manila")
