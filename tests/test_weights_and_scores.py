"""Weights of rows and classes, the scores and their baseline, and what is kept of them."""

import json
import shutil
import sys
import warnings

import numpy as np
import pytest

import qexec
from qexec.api.saved_evaluations import saved_evaluations
from qexec.cli.main import qexec as qexec_command
from qexec.errors import InputError, QexecWarning
from qexec.objectives.scores import class_scores
from qexec.training.problem import WeightedDraw
from qexec.training.run_folder import RunFolder

pytest.importorskip("sklearn", reason="needs the sklearn extra")

from scipy.stats import binomtest
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

RNG = np.random.default_rng(0)
RARE = (np.arange(600) % 25 == 0).astype(int)
X = RNG.normal(1.2 * RARE[:, None], 1, (600, 2))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("weights", [None, RNG.uniform(0.1, 3, 300)])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_are_scikit_learns(n_classes, weights):
    labels = RNG.integers(n_classes, size=300)
    counts = 1 + RNG.integers(3, size=(300, n_classes)) + np.eye(n_classes)[labels]  # With ties.
    chances = counts / counts.sum(1, keepdims=True)
    found, chosen = class_scores(labels, chances, np.zeros(300, bool), weights), chances.argmax(1)
    both = {"y_true": labels, "y_pred": chosen, "sample_weight": weights}
    assert found.accuracy == pytest.approx(metrics.accuracy_score(**both))
    assert found.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(**both))
    assert found.macro_f1 == pytest.approx(metrics.f1_score(**both, average="macro"))
    assert found.recall == pytest.approx(metrics.recall_score(**both, average=None))
    auc = metrics.roc_auc_score(np.eye(n_classes)[labels], chances, sample_weight=weights)
    assert found.auc == pytest.approx(auc)
    if weights is None:
        interval = binomtest(int((chosen == labels).sum()), 300).proportion_ci(method="wilson")
        assert found.accuracy_interval == pytest.approx(tuple(interval))


def test_empty_rows_are_wrong_in_every_score_and_absent_classes_in_none():
    labels, empty = np.array([0, 0, 1, 1]), np.array([True, False, False, False])
    found = class_scores(labels, np.eye(3)[labels], empty, None)
    assert (found.accuracy, found.balanced_accuracy, found.recall) == (0.75, 0.75, [0.5, 1, None])
    assert (found.macro_f1, found.auc) == (pytest.approx((2 / 3 + 1) / 2), 0.5)
    assert class_scores(labels[:2], np.eye(3)[:2], empty[:2], None).auc is None


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_baseline_is_logistic_regression_with_the_same_weights(n_classes, class_weight):
    labels = RNG.choice(n_classes, 1000, p=[0.8, 0.2] if n_classes == 2 else [0.7, 0.2, 0.1])
    rows = RNG.normal(0.5 * labels[:, None], 1, (1000, 5)) * [1, 10, 100, 1e-3, 0]
    weights, ours, theirs = RNG.uniform(1, 3, 200), slice(200), slice(200, None)
    options = {"sample_weight": weights, "class_weight": class_weight, "steps": 0}
    run = qexec.train(rows[ours], labels[ours], test=(rows[theirs], labels[theirs]), **options)
    factors = weights * (np.array(run.model.class_weights)[labels[ours]] if class_weight else 1)
    scaled = StandardScaler().fit(rows[ours], sample_weight=factors).transform(rows)
    peer = LogisticRegression(class_weight=class_weight, tol=1e-8)
    chosen = peer.fit(scaled[ours], labels[ours], weights).predict(scaled[theirs])
    for name in ("accuracy", "balanced_accuracy"):
        expected = getattr(metrics, f"{name}_score")(labels[theirs], chosen)
        assert run.summary[f"baseline_{name}"] == pytest.approx(expected, abs=0.003)


def test_the_baselines_of_numbers_and_of_text():
    targets = X @ [1, -2] + RNG.normal(0, 2, len(X))
    test = X[40:], targets[40:]
    run = qexec.train(X[:40], targets[:40], test=test, task="regression", steps=0)
    scaled = StandardScaler().fit(X[:40]).transform(X)
    expected = Ridge().fit(scaled[:40], targets[:40]).score(scaled[40:], targets[40:])
    assert run.summary["baseline_r2"] == pytest.approx(expected, abs=1e-4)

    words, labels = [f"word{at}" for at in range(30)], RNG.integers(2, size=400)
    text = [" ".join(RNG.choice(words[4 * label :][:26], 4)) for label in labels]
    test = text[100:], labels[100:]
    run = qexec.train(text[:100], labels[:100], test=test, steps=0, reader="stairs")
    vectors = TfidfVectorizer().fit(text[:100]).transform(text)
    peer = LogisticRegression(tol=1e-8).fit(vectors[:100], labels[:100])
    assert run.summary["baseline_accuracy"] == pytest.approx(peer.score(vectors[100:], test[1]))


def test_there_is_no_baseline_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert qexec.train(X, RARE, steps=0).summary["baseline_accuracy"] is None


def test_the_warning_is_about_the_majority_of_the_training_rows():
    def constant(label, test_labels, **options):
        """Scored with one shot of a backend that always reads this label."""

        class Stuck(qexec.Backend):
            def run(self, request):
                shots = np.full(len(request.batch.angles), request.shots)
                return qexec.Tally(np.outer(shots, np.eye(2, dtype=int)[label]), shots)

        qexec.train(
            X, RARE, test=(X + 1, test_labels), backend=Stuck(), steps=1, penalty=0.01, **options
        )

    with pytest.warns(QexecWarning, match="commonest class, 0: its test accuracy is 0.960"):
        constant(0, RARE)
    with pytest.warns(QexecWarning, match="balanced accuracy is 0.500"):
        constant(1, 1 - RARE, class_weight="balanced")
    with warnings.catch_warnings(action="error"):
        constant(1, 1 - RARE)


@pytest.mark.parametrize("backend", [{}, {"shots": 16}], ids=["exact", "shots"])
def test_balanced_weights_find_the_rare_class(backend):
    options = {"holdout": 0, "steps": 60, "seed": 0, "penalty": 0.01} | backend
    plain = qexec.train(X, RARE, **options).model.evaluate(X, RARE)
    weighed = qexec.train(X, RARE, class_weight="balanced", **options).model.evaluate(X, RARE)
    assert plain.recall["1"] < 0.5 < 0.7 < weighed.recall["1"]
    assert weighed.accuracy == pytest.approx(np.trace(weighed.confusion) / len(X))


def test_every_drawn_step_has_each_class_in_proportion():
    weights = np.where(RARE, 24.0, 1.0) * np.where(np.arange(600) == 0, 3, 1)
    steps = np.array([WeightedDraw(RARE, weights, 0).rows(26, step) for step in range(500)])
    assert set(RARE[steps].sum(1)) <= {13, 14}
    expected = weights * steps.size / weights.sum()
    assert (abs(np.bincount(steps.ravel(), minlength=600) - expected) < 5 * expected**0.5).all()


@pytest.mark.parametrize("options", [{}, {"cost": "brier"}, {"engine": "qujax"}])
def test_a_whole_weight_trains_as_repeated_rows_do(options):
    rows, labels, counts = X[:30], np.arange(30) % 2, RNG.integers(4, size=30)
    start = qexec.train(rows, labels, steps=0, qubits=1, layers=2, penalty=0.01)
    shared = {"init": start, "holdout": 0, "steps": 3, "batch_size": 1000} | options
    weighed = qexec.train(rows, labels, sample_weight=counts, **shared)
    repeated = qexec.train(rows.repeat(counts, 0), labels.repeat(counts), **shared)
    np.testing.assert_allclose(weighed.model.weights, repeated.model.weights, atol=1e-5)
    for name in ("cost", "train_accuracy", "majority_accuracy"):
        assert weighed.summary[name] == pytest.approx(repeated.summary[name], abs=1e-5)


def test_class_weights_count_in_the_cost_and_in_validation_and_survive_a_resume():
    options = {
        "class_weight": {1: 5},
        "penalty": 0.01,
        "holdout": 0,
        "validation": (X[:100], RARE[:100]),
    }
    whole = qexec.train(X, RARE, steps=4, **options)
    wrong = 1 - whole.model.predict_proba(X)[np.arange(600), RARE]
    assert whole.summary["cost"] == pytest.approx(np.average(wrong, weights=1 + 4 * RARE), abs=1e-6)
    best = whole.history[whole.summary["best_step"] - 1].validation_cost
    assert best == pytest.approx(np.average(wrong[:100], weights=1 + 4 * RARE[:100]), abs=1e-6)
    qexec.train(X, RARE, steps=2, out="part", **options)
    resumed = qexec.resume("part", steps=4)
    np.testing.assert_allclose(resumed.model.weights, whole.model.weights)
    assert resumed.summary["baseline_accuracy"] == whole.summary["baseline_accuracy"]
    assert qexec.load("part").evaluate(X, RARE).cost == pytest.approx(whole.summary["cost"])
    as_flag = qexec.train(X, RARE, steps=0, holdout=0, class_weight="1=10,0=2")
    assert as_flag.model.class_weights == pytest.approx(whole.model.class_weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "even"}, "takes 'balanced'"),
        ({"class_weight": {0: 0}}, "above 0"),
        ({"class_weight": {2: 1}}, "2 is not one of the classes"),
        ({"sample_weight": [1, 2]}, "each of the 600 rows"),
        ({"sample_weight": -RARE}, "a number from 0"),
        ({"sample_weight": RARE * np.nan}, "a number from 0"),
        ({"sample_weight": 0 * RARE}, "zero"),
        ({"sample_weight": RARE}, "one class"),
    ],
)
def test_bad_weights_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        qexec.train(X, RARE, **options)


def test_evaluations_are_kept_with_the_run(tmp_path, capsys):
    def evaluate(*words):
        qexec_command.main(["evaluate", *words, "--json"], standalone_mode=False)
        return capsys.readouterr()

    np.savetxt("rows.csv", np.column_stack([X, RARE])[:50], "%g", ",")
    run = qexec.train("rows.csv", steps=2, qubits=2, layers=3, penalty=0.01, out="run")
    folder, device = RunFolder(run.path), ("--backend", "aer", "--device", "fake_manila")
    assert folder.results().provenance.versions["numpy"] == np.__version__
    printed = [evaluate("run", "rows.csv", *more).out for more in ((), (*device, "--shots", "9"))]
    exact, noisy = saved_evaluations(folder, run.model)
    assert [exact.scores, noisy.scores] == [*map(json.loads, printed)]
    assert (exact.data, exact.shots, noisy.shots) == ("rows.csv", 0, 9)
    assert "manila" in noisy.provenance.device and "qiskit" in noisy.provenance.versions
    circuits = noisy.provenance.circuits
    assert set(circuits.gates) <= {"Rz", "SX", "X", "CX"} and circuits.gates["CX"] > 0
    assert all(len(tile) == 2 and max(tile) < 5 for tile in circuits.physical_qubits)
    assert not saved_evaluations(folder, qexec.resume(run, steps=3).model)

    shutil.rmtree("run/evaluations")
    (tmp_path / "run/evaluations").touch()  # Unlike a folder's permissions, this stops root too.
    blocked = evaluate("run", "rows.csv")
    assert json.loads(blocked.out)["rows"] == 50 and "not saved" in blocked.err
    run.model.save("bare.json")
    assert evaluate("bare.json", "rows.csv") == (printed[0], "")
