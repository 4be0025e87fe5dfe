"""`qexec.QuantumClassifier` as scikit-learn uses it, and the budget that its clones share."""

import copy
import pickle
import platform
from contextlib import suppress

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache
from oracles import assert_counts_fit
from pytket import Circuit
from sympy import Symbol

import qexec
from qexec.errors import BudgetError, InputError, QexecError
from qexec.options.keywords import FitKeywords

pytest.importorskip("sklearn", reason="needs the sklearn extra")

import joblib
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from qexec.interop.scikit_learn import QuantumClassifier, QuantumRegressor

Y = np.arange(24) % 2
X = np.random.default_rng(0).normal(2.0 * Y[:, None], 0.3, (24, 2))
SMALL = {"qubits": 1, "layers": 2, "random_state": 0}
# A fit of n rows takes 2 steps of 2 probes of 4 rows of 8 shots, and scores n rows with 8 shots.
CHEAP = SMALL | {"shots": 8, "eval_shots": 8, "steps": 2, "batch_size": 4, "directions": 1}
FULL_FIT, HALF_FIT = 128 + 24 * 8, 128 + 12 * 8


@pytest.fixture(scope="module", autouse=True)
def compile_once(tmp_path_factory):
    """Scikit-learn's checks repeat the same few fits, each of which would be compiled again."""
    settings = {
        "jax_compilation_cache_dir": str(tmp_path_factory.mktemp("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }
    before = {name: getattr(jax.config, name) for name in settings}

    def use(values):
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    use(settings)
    yield
    use(before)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@parametrize_with_checks([QuantumClassifier(steps=40), QuantumRegressor(steps=40)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_every_option_of_train_is_a_parameter():
    missing = set(FitKeywords.__annotations__) - set(QuantumClassifier().get_params())
    assert missing == {"seed", "holdout", "task"}


def test_a_fit_is_qexec_train_on_every_row(tmp_path):
    fitted = QuantumClassifier(steps=5, **SMALL).fit(X, Y)
    run = qexec.train(X, Y, holdout=0, steps=5, qubits=1, layers=2, seed=0)
    np.testing.assert_array_equal(fitted.model_.weights, run.model.weights)
    assert (fitted.summary_["train_rows"], len(fitted.history_)) == (24, 5)
    assert not list(tmp_path.iterdir())


def test_no_random_state_means_a_fresh_one():
    first, second = (QuantumClassifier(qubits=1, steps=0).fit(X, Y) for _ in range(2))
    assert not np.array_equal(first.model_.weights, second.model_.weights)


@pytest.mark.parametrize(
    "names", [("red", "Red"), ("9", "10"), ("", "NA"), (True, False), (7, -2), (2.0, 1.0)]
)
def test_labels_come_back_as_given(names):
    labels = np.array(names)[Y]
    fitted = QuantumClassifier(steps=40, **SMALL).fit(X, labels)
    assert fitted.classes_.tolist() == sorted(names)
    predicted = fitted.predict(X)
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted == labels) > 0.9


def test_data_frames_name_the_inputs_of_a_circuit_and_the_saved_model():
    frame, labels = pd.DataFrame(X, columns=["mass", "size"]), pd.Series(np.array(["a", "b"])[Y])
    circuit = Circuit(1).Ry(Symbol("b") + Symbol("w") * (Symbol("size") + Symbol("mass")), 0)
    fitted = QuantumClassifier(circuit=circuit, steps=5, out="fits").fit(frame, labels)
    saved = qexec.load(fitted.summary_["run"])
    assert (saved.classes, saved.feature_names) == (("a", "b"), ("mass", "size"))
    np.testing.assert_allclose(saved.predict_proba(frame), fitted.predict_proba(frame), atol=1e-6)
    with pytest.raises(InputError, match="feature names"):
        fitted.predict(frame.rename(columns={"size": "age"}))


def test_each_fit_gets_its_own_run_folder(tmp_path):
    cross_val_score(QuantumClassifier(out="fits", **CHEAP), X, Y, cv=2, error_score="raise")
    with pytest.raises(InputError):
        QuantumClassifier(out="fits", cost="none").fit(X, Y)
    assert sorted(path.name for path in (tmp_path / "fits").iterdir()) == ["fit-1", "fit-2"]


def test_sentences():
    data = qexec.dataset("food-it").train
    sentences, labels = pd.Series(data.inputs[:12], index=range(5, 17)), data.labels[:12]
    pytest.importorskip("lambeq")
    fitted = QuantumClassifier(reader="stairs", steps=3, random_state=0).fit(sentences, labels)
    expected = fitted.model_.predict_proba(list(sentences))
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_allclose(restored.predict_proba(sentences.to_frame()), expected, atol=1e-6)
    with pytest.raises(InputError, match="one label for each row"):
        clone(fitted).fit(sentences, labels[:-1])


def line(weights, row):
    return [weights[0] + weights[1] * row.sum()]


def test_a_fitted_angle_function_pickles():
    circuit = Circuit(1).Ry(Symbol("a"), 0)
    fitted = QuantumClassifier(circuit=circuit, angles=line, init=[0.1, 0.2], steps=2).fit(X, Y)
    expected = fitted.predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(X), expected)


def test_fine_tuning_keeps_classes_that_y_lacks():
    start = qexec.train(X, np.arange(24) % 3, qubits=2, layers=2, steps=0)
    fitted = QuantumClassifier(init=start.model, steps=0).fit(X, 2 * Y)
    assert fitted.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(fitted.predict_proba(X), start.model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: QuantumClassifier().predict(X), NotFittedError),
        (lambda: QuantumClassifier().fit(X + np.inf, Y), ValueError),
        (lambda: QuantumClassifier().fit(X, X[:, 0]), ValueError),
        (lambda: QuantumClassifier().fit(np.array([[{}, 1]] * 24), Y), TypeError),
        (lambda: QuantumClassifier(backend="air").fit(X, Y), ValueError),
        (lambda: QuantumClassifier(random_state=-1).fit(X, Y), ValueError),
        (lambda: QuantumClassifier(steps=1.5).fit(X, Y), ValueError),
    ],
)
def test_errors_are_both_ours_and_scikit_learns(call, kind):
    with pytest.raises(kind) as caught:
        call()
    assert isinstance(caught.value, QexecError)


@pytest.mark.filterwarnings("ignore:.*rehearsal")
@pytest.mark.parametrize(
    "backend",
    [
        {"backend": "qujax"},
        {"backend": "aer"},
        {"backend": "ibmq", "device": "fake_manila", "max_qpu_seconds": 1000},
        {"backend": "pytket", "device": "pytket.extensions.qulacs:QulacsBackend"},
    ],
    ids=lambda options: options["backend"],
)
def test_grid_search_over_a_pipeline_on_shots(backend):
    options = CHEAP | {"batch_size": 12, "learning_rate": 0.05, "directions": 2} | backend
    pipeline = make_pipeline(StandardScaler(), QuantumClassifier(**options))
    grid = {"quantumclassifier__steps": [0, np.int64(40)]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(pd.DataFrame(X), Y)
    assert search.best_params_ == {"quantumclassifier__steps": 40}
    assert search.best_score_ > 0.8
    assert search.best_estimator_[-1].summary_["backend"] == backend["backend"]


def test_predictions_are_as_precise_as_the_score_of_the_fit():
    fitted = QuantumRegressor(optimizer="gauss-newton", shots=4, steps=12, **SMALL).fit(X, X[:, 0])
    assert fitted.infer(X).spent.shots == len(X) * fitted.summary_["settings"]["eval_shots"]
    assert fitted.score(X, X[:, 0]) == pytest.approx(fitted.summary_["train_r2"], abs=0.05)
    assert fitted.set_params(shots=5).infer(X).spent.shots == len(X) * 5


def test_shot_noise_is_new_in_each_call_and_repeats_with_the_random_state():
    def two_calls():
        fitted = QuantumClassifier("aer", **CHEAP).fit(X, Y).set_params(shots=500)
        return fitted, np.array([fitted.predict_proba(X), fitted.predict_proba(X)])

    (fitted, calls), (_, again) = two_calls(), two_calls()
    np.testing.assert_array_equal(calls, again)
    assert not np.array_equal(*calls)
    assert_counts_fit(np.rint(calls * 500), 500, fitted.model_.predict_proba(X))


def test_clones_call_the_users_own_callback():
    class Counter:
        calls = 0

        def __call__(self, progress):
            self.calls += 1

    counter = Counter()
    cross_val_score(QuantumClassifier(callback=counter, **CHEAP), X, Y, cv=2)
    assert counter.calls == 4


@pytest.mark.parametrize(
    "duplicate",
    [
        clone,
        copy.deepcopy,
        lambda estimator: pickle.loads(pickle.dumps(estimator)),
        lambda estimator: clone(make_pipeline(estimator))[0].set_params(learning_rate=0.01),
    ],
)
def test_copies_draw_on_one_cap(duplicate):
    original = QuantumClassifier(max_shots=2 * FULL_FIT - 1, **CHEAP)
    first, second = duplicate(original), duplicate(original)
    first.fit(X, Y)
    with pytest.raises(BudgetError, match=f"needs {FULL_FIT} shots"):
        second.fit(X, Y)
    assert original.spent.shots == first.summary_["shots"] == FULL_FIT
    second.set_params(max_shots=2 * FULL_FIT).fit(X, Y)
    with pytest.raises(BudgetError):
        second.predict(X[:1])
    assert QuantumClassifier(**original.get_params()).spent.shots == 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning", "ignore:Scoring failed")
@pytest.mark.parametrize("workers", ["threading", "loky"])
def test_parallel_workers_draw_on_one_cap(workers):
    estimator = QuantumClassifier(max_shots=3 * HALF_FIT + 100, **CHEAP)
    folds = [(np.arange(12), np.arange(12, 24))] * 6
    with joblib.parallel_config(workers):
        result = cross_validate(estimator, X, Y, cv=folds, n_jobs=2, scoring=lambda *_: 1.0)
    assert np.isfinite(result["test_score"]).sum() == 3
    assert estimator.spent.shots == 3 * HALF_FIT


def test_a_cap_never_changes_the_settings():
    free = QuantumClassifier(shots=8, steps=3, **SMALL)
    need = free.forecast(X, Y).shots
    capped = clone(free).set_params(max_shots=need)
    np.testing.assert_array_equal(capped.fit(X, Y).model_.weights, free.fit(X, Y).model_.weights)
    short = QuantumClassifier(shots=8, steps=3, max_shots=need - 1, **SMALL)
    assert short.forecast(X, Y).over_cap
    with pytest.raises(BudgetError):
        short.fit(X, Y)
    assert short.spent.shots == 0


def test_unused_extra_shots_are_given_back():
    fitted = QuantumClassifier(max_shots=10**6, extra_shots=2000, **CHEAP).fit(X, Y)
    used = fitted.infer(X).spent.shots
    assert fitted.spent.shots - FULL_FIT == used < 24 * 2008


def test_an_interrupted_fit_stays_charged():
    def interrupt(progress):
        raise KeyboardInterrupt

    estimator = QuantumClassifier(max_shots=10**6, callback=interrupt, **CHEAP)
    with suppress(KeyboardInterrupt):
        estimator.fit(X, Y)
    assert estimator.spent.shots == FULL_FIT


def test_a_profiles_cap_is_shared(tmp_path):
    (tmp_path / "lab.toml").write_text(f'backend = "aer"\nmax-shots = {FULL_FIT}\n')
    estimator = QuantumClassifier(profile="lab.toml", **CHEAP)
    assert clone(estimator).fit(X, Y).summary_["backend"] == "aer"
    with pytest.raises(BudgetError):
        clone(estimator).fit(X, Y)


def test_caps_that_cannot_be_shared_are_refused(monkeypatch):
    with pytest.raises(InputError, match="own copy"):
        clone(QuantumClassifier(qexec.backend("aer", max_shots=10**6), **CHEAP)).fit(X, Y)
    estimator = QuantumClassifier(max_shots=10**6, **CHEAP)
    monkeypatch.setattr(platform, "node", lambda: "another machine")
    with pytest.raises(InputError, match="kept on the machine"):
        clone(estimator).fit(X, Y)


def test_clones_share_device_time(standin):
    estimator = QuantumClassifier("ibmq", device="ibm_manila", **CHEAP)
    with pytest.raises(InputError, match="without a cap"):
        estimator.fit(X, Y)
    need = estimator.forecast(X, Y).qpu_seconds
    estimator.set_params(max_qpu_seconds=1.9 * need)
    clone(estimator).fit(X, Y).predict(X)
    with pytest.raises(BudgetError):
        clone(estimator).fit(X, Y)
    assert standin.executions == estimator.spent.shots == FULL_FIT + 24 * 8
    assert need < estimator.spent.qpu_seconds <= 1.9 * need


def test_a_guess_for_an_empty_row_warns_and_never_scores():
    circuit = Circuit(2).Ry(Symbol("w") * Symbol("x0"), 1)
    estimator = QuantumClassifier(circuit=circuit, postselect={1: 0}, init=[1], steps=0)
    estimator.fit([[0.0], [0.5]] * 2, ["a", "b"] * 2)
    with pytest.warns(qexec.QexecWarning, match="guess"):
        assert estimator.predict([[0], [1]]).tolist() == ["a", "a"]
        assert estimator.score([[0], [1]], ["a", "a"]) == 0.5
        assert estimator.score([[0], [1]], ["a", "a"], sample_weight=[1, 3]) == 0.25
        assert estimator.score([[1]], ["a"]) == 0


def test_clones_share_a_cap_on_jobs():
    jobs = QuantumClassifier(**CHEAP).forecast(X, Y).jobs
    estimator = QuantumClassifier(max_jobs=2 * jobs - 1, **CHEAP)
    clone(estimator).fit(X, Y)
    assert estimator.spent.jobs == jobs
    with pytest.raises(qexec.BudgetError, match="max_jobs="):
        clone(estimator).fit(X, Y)
