"""Regression: its values, its errors on shots, its gradient, and every way to reach it."""

import json

import numpy as np
import pytest
from pytket.circuit import Circuit
from sympy import Symbol

import qexec
from qexec.api.opening import backend_for
from qexec.cli.main import qexec as qexec_command
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, QexecWarning
from qexec.measurements.tally import Tally
from qexec.objectives.regression import TargetScaling, squared_error
from qexec.training.optimizers import DIFFERENTIATORS
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (200, 2))
Y = 100 + 10 * np.sin(2 * X[:, 0]) * X[:, 1]
x0, a, b = Symbol("x0"), Symbol("a"), Symbol("b")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return qexec.train(
        X, Y, task="regression", penalty=0.003, steps=150, out=tmp_path_factory.mktemp("run")
    )


def own(circuit, weights, **options):
    """A regressor with these weights, whose training targets were -8 and 8."""
    rows, targets = [[0.0], [1.0]], [-8.0, 8.0]
    start = {"circuit": circuit, "init": weights, "steps": 0, "holdout": 0}
    return qexec.train(rows, targets, task="regression", **start, **options).model


def lossy():
    """Two readout qubits, of whose shots a third qubit keeps about half."""
    circuit = Circuit(3).Ry(a + x0, 0).Ry(b, 1).CX(0, 1).Ry(0.35, 2).CRy(0.3, 0, 2)
    return circuit, own(circuit, {"a": 0.3, "b": 0.2}, readout=[0, 1], postselect={2: 0})


def test_a_smooth_function_is_learned_and_scored_as_scikit_learn_scores_it(run):
    metrics = pytest.importorskip("sklearn.metrics")
    assert run.summary["test_r2"] > 0.98 > 0.2 > run.summary["baseline_r2"]
    predicted, scores = run.model.predict(X), run.model.evaluate(X, Y)
    assert scores.r2 == pytest.approx(metrics.r2_score(Y, predicted))
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(Y, predicted))
    assert scores.mae == pytest.approx(metrics.mean_absolute_error(Y, predicted))
    assert scores.cost == pytest.approx((scores.rmse / run.model.scaling.deviation) ** 2)


def test_a_value_is_affine_in_the_mean_z_of_the_readout():
    circuit, model = lossy()
    bound = circuit.copy()
    bound.symbol_substitution({x0: 0.4, a: 0.3, b: 0.2})
    kept = (abs(bound.get_statevector()) ** 2).reshape(4, 2)[:, 0]
    assert model.predict([[0.4]]) == pytest.approx(10 * (kept[0] - kept[3]) / kept.sum(), abs=1e-5)


def test_shots_estimate_the_squared_error_without_bias_under_post_selection():
    _, model = lossy()
    rows, targets = np.full((20_000, 1), 0.4), np.full(20_000, 1.0)
    exact = model.evaluate(rows[:1], targets[:1]).cost
    tally = model.infer(rows, shots=30, seed=0).tally
    costs = model.objective(None, False).costs(tally, model.scaling.as_z(targets))
    error = costs.std() / len(costs) ** 0.5
    assert abs(costs.mean() - exact) < 4 * error
    plain = np.mean((model.scaling.values(tally) - targets) ** 2) / model.scaling.deviation**2
    assert plain - exact > 20 * error
    targets += RNG.normal(0, 2, len(targets))
    exact, sampled = (
        model.evaluate(rows, targets, **how) for how in ({}, {"shots": 30, "seed": 0})
    )
    assert exact.unbiased_r2 == exact.r2 > sampled.r2 + 0.2
    assert sampled.unbiased_r2 == pytest.approx(exact.r2, abs=0.1)


@pytest.mark.parametrize("survival", [1, 0.6])
def test_mitigated_shots_estimate_the_squared_error_without_bias(survival):
    """The shots are drawn here, through a known readout error, and spread by its inverse."""
    flips, rows, shots = np.array([[0.9, 0.2], [0.1, 0.8]]), 40_000, 200
    joint = np.outer([0.7, 0.3], [survival, 1 - survival])  # The readout, then the selected bit.
    selected = flips if survival < 1 else np.eye(2)
    read = RNG.multinomial(shots, (flips @ joint @ selected.T).ravel(), rows).reshape(rows, 2, 2)
    inverse, weight = np.linalg.inv(flips), np.linalg.inv(selected)[0]
    inverses = np.broadcast_to(inverse, (rows, 1, 2, 2))
    sums = read @ weight @ inverse.T, np.full(rows, shots), read @ weight**2
    tally, scaling = Tally(*sums, inverses, np.zeros(rows)), TargetScaling(0, 1, 1)
    costs = squared_error(scaling, 2).costs(tally, np.full(rows, 0.3))
    assert abs(costs.mean() - (0.4 - 0.3) ** 2) < 4 * costs.std() / rows**0.5
    assert scaling.errors(tally).mean() == pytest.approx(scaling.values(tally).std(), rel=0.03)


def test_standard_errors_match_the_scatter_and_are_never_zero_on_shots():
    _, model = lossy()
    found = model.infer(np.full((4000, 1), 0.4), shots=400, seed=1)
    assert found.errors.mean() == pytest.approx(found.values.std(), rel=0.05)
    assert not model.infer([[0.4]]).errors.any()
    certain = own(Circuit(1).Ry(a + x0, 0), {"a": 0})
    assert certain.infer([[0.0]], shots=10).errors[0] > 0


@pytest.mark.parametrize("optimizer", ["spsa", "shift"])
def test_the_gradient_on_shots_has_no_bias(optimizer):
    model = own(Circuit(2).Ry(a + x0, 0).Ry(b, 1).CX(1, 0).Ry(a, 0), [0.1, 0.2], readout=0)
    rows, step = np.full((2000, 1), 0.1), 1e-3
    costs = [
        own(Circuit(2).Ry(a + x0, 0).Ry(b, 1).CX(1, 0).Ry(a, 0), model.weights + shift, readout=0)
        .evaluate(rows[:1], [3.0], precision="float64")
        .cost
        for shift in step * np.vstack([np.eye(2), -np.eye(2)])
    ]
    expected = np.subtract(costs[:2], costs[2:]) / (2 * step)
    split = Split(model.model.encode(Dataset(rows)), model.scaling.as_z(np.full(len(rows), 3.0)))
    with backend_for({"shots": 4}) as backend:
        problem = Problem(model.model, split, None, model.objective(None, False), backend, 0)
        method = DIFFERENTIATORS[optimizer](problem)
        plan = Plan(optimizer, 20, len(rows), 0.1, perturbation=0.5, directions=1, shots=4)
        found = np.array(
            [method(model.weights, np.arange(len(rows)), plan, at).gradient for at in range(20)]
        )
    assert (abs(found.mean(0) - expected) < 5 * found.std(0) / 20**0.5).all()
    assert (found.std(0) / 20**0.5 < 0.05 * abs(expected).max()).all()


def test_training_on_shots_spends_what_was_forecast_and_learns():
    options = {"task": "regression", "shots": 16, "steps": 80, "seed": 0, "penalty": 0.003}
    forecast, run = qexec.train(X, Y, dry_run=True, **options), qexec.train(X, Y, **options)
    assert (run.summary["jobs"], run.summary["shots"]) == (81, forecast.shots)
    assert run.summary["test_r2"] > 0.9


def test_one_wild_target_is_named_and_spoils_nothing():
    spoilt = np.where(np.arange(len(Y)) == 7, -9999, Y)
    with pytest.warns(QexecWarning, match="row 7.*-9999"):
        model = qexec.train(X, spoilt, task="regression", holdout=0, steps=150, penalty=0.003).model
    assert model.evaluate(X, Y).r2 > 0.95


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-12), (0, -1e200)])
def test_the_units_of_the_target_do_not_matter(offset, unit):
    options = {"task": "regression", "steps": 5, "holdout": 0, "penalty": 0.003}
    plain = qexec.train(X, np.sign(unit) * Y, **options).summary
    scaled = qexec.train(X, offset + unit * Y, **options).summary
    assert scaled["train_r2"] == pytest.approx(plain["train_r2"], abs=1e-3)
    assert scaled["train_rmse"] == pytest.approx(abs(unit) * plain["train_rmse"], rel=1e-3)


def test_a_run_is_stored_resumed_and_fine_tuned(run):
    loaded = qexec.load(run.path, task="regression")
    np.testing.assert_array_equal(loaded.predict(X), run.model.predict(X))
    with pytest.raises(InputError, match="'regression', not 'classification'"):
        qexec.load(run.path, task="classification")
    whole = qexec.train(X, Y, task="regression", penalty=0.003, steps=6)
    qexec.train(X, Y, task="regression", penalty=0.003, steps=3, out="part")
    resumed = qexec.resume("part", steps=6)
    np.testing.assert_allclose(resumed.model.weights, whole.model.weights)
    assert resumed.summary["baseline_r2"] == whole.summary["baseline_r2"]
    tuned = qexec.train(X[:100], Y[:100], init=run.path, steps=2)
    assert tuned.model.scaling == run.model.scaling and tuned.summary["test_r2"] > 0.9
    with pytest.raises(InputError, match="is for regression"):
        qexec.train(X, Y > 100, init=run.path, task="classification")


def test_a_check_passes_a_right_backend_and_fails_a_wrong_one(run):
    class Flipped(qexec.Backend):
        def run(self, request):
            return Tally(
                np.tile([request.shots, 0], (len(request.batch.angles), 1)),
                np.full(len(request.batch.angles), request.shots),
            )

    assert qexec.check(run, X[:20], backend="qujax", shots=500, seed=0).agrees
    assert qexec.check(lossy()[1], X[:20, :1], seed=0).agrees
    assert not qexec.check(run, X[:20], backend=Flipped()).agrees


def test_an_angle_function_and_sentences():
    def line(weights, row):
        return [weights[0] + weights[1] * row[0]]

    options = {"task": "regression", "holdout": 0, "steps": 100}
    circuit = Circuit(1).Ry(a, 0)
    fitted = qexec.train(X, X[:, 0], circuit=circuit, angles=line, init=[0.4, 0.0], **options)
    assert fitted.summary["train_r2"] > 0.98
    sentences, classes = (
        qexec.dataset("food-it").train.inputs,
        qexec.dataset("food-it").train.labels,
    )
    stars = np.where(classes == classes[0], 4.5, 1.5)
    assert qexec.train(sentences[:8], stars[:8], **options).summary["train_r2"] > 0.8


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.ones(200), {}, "nothing to learn"),
        (["low"] * 200, {}, "row 0: the target 'low' is not a finite number"),
        (np.append(Y[1:], np.nan), {}, "row 199"),
        (Y, {"cost": "brier"}, "squared error"),
        (Y, {"class_weight": "balanced"}, "does not apply to a regression"),
    ],
)
def test_what_cannot_be_regressed_is_refused(labels, options, message):
    with pytest.raises(InputError, match=message):
        qexec.train(X, labels, task="regression", **options)


def test_the_commands(capsys):
    def command(*words):
        qexec_command.main([*words], standalone_mode=False)
        return capsys.readouterr().out

    np.savetxt("data.csv", np.column_stack([X, Y]), delimiter=",", header="u,v,y", comments="")
    options = "--task", "regression", "--steps", "40", "--penalty", "0.003"
    trained = json.loads(command("train", "data.csv", *options, "--out", "run", "--json"))
    assert trained["test_r2"] > 0.8 and "test_accuracy" not in trained
    assert json.loads(command("evaluate", "run", "data.csv", "--json"))["r2"] > 0.8
    header, first, *_ = command("predict", "run", "data.csv", "--shots", "900").splitlines()
    value, error, kept = map(float, first.split(","))
    assert (header, kept) == ("value,standard_error,kept", 900)
    assert abs(value - qexec.load("run").predict(X[:1])[0]) < 5 * error
    table = json.loads(command("sweep", "data.csv", *options, "--seeds", "2", "--json"))["table"]
    assert table[0]["test_r2"]["min"] > 0.8
    assert "index.html" in command("report", "run")
