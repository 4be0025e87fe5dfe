"""The default model for tables: its circuit, its penalty and its reach."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from oracles import statevector_joint
from pytket import Circuit
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import qexec
from qexec.api import penalties
from qexec.circuits.simplify import simplify
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.models.dense import DenseModel
from qexec.support.products import product

ROWS = np.random.default_rng(0).normal(size=(60, 3))
LABELS = (ROWS @ [1, -1, 0.5] > 0).astype(int)


def train(**keywords):
    return qexec.train(ROWS, LABELS, **{"steps": 6, "penalty": 0.02} | keywords)


@pytest.mark.parametrize(("classes", "qubits"), [(2, 1), (2, 2), (2, 5), (3, 2), (4, 4), (10, 4)])
@pytest.mark.parametrize("layers", [1, 2, 3, 6])
def test_no_angle_is_dead_or_merges_with_another(classes, qubits, layers):
    model = DenseModel.build(Dataset(ROWS), classes, {"qubits": qubits, "layers": layers})
    assert simplify(model.template).template.n_slots == model.template.n_slots


def test_the_named_parameters_give_the_manuals_circuit():
    run = train(layers=3, scale=False, holdout=0)
    named, row, slots = run.parameters, ROWS[7], iter(range(8))

    def angle():
        at = next(slots)
        return named[f"b{at}"] + sum(named[f"w{at}_{f}"] * x for f, x in enumerate(row))

    circuit = Circuit(2).Ry(angle(), 0).Ry(angle(), 1).Rz(angle(), 0).Rz(angle(), 1).CX(1, 0)
    circuit.Ry(angle(), 0).Ry(angle(), 1).Rz(angle(), 0).CX(1, 0).Ry(angle(), 0)
    assert len(named) == 8 * 4
    expected = statevector_joint(circuit, {}, [0])
    assert run.model.predict_proba([row]) == pytest.approx(expected, abs=1e-5)


def test_the_penalty_is_the_manuals_formula():
    model = train(layers=2).model.model
    weights = np.random.default_rng(1).normal(0, 0.05, 4 * 4)

    def penalty(weights):
        named = model.parameters(weights)
        squares = np.array([sum(named[f"w{a}_{f}"] ** 2 for a in range(4)) for f in range(3)])
        return 0.02 * (squares / 2 + 0.09 * np.sqrt(squares + 0.017**2)).sum()

    steps = 1e-6 * np.eye(len(weights))
    slopes = [(penalty(weights + step) - penalty(weights - step)) / 2e-6 for step in steps]
    assert model.penalty_slopes(weights) == pytest.approx(slopes, abs=1e-9)


def test_a_wide_noisy_table_is_learned_and_not_memorised():
    options = {"n_informative": 5, "n_redundant": 0, "n_clusters_per_class": 1, "flip_y": 0.1}
    rows, labels = make_classification(2200, 60, random_state=3, **options)
    known, unseen = (rows[:200], labels[:200]), (rows[200:], labels[200:])
    logistic = LogisticRegression().fit(*known).score(*unseen)
    chosen, none = (qexec.train(*known, test=unseen, penalty=p).summary for p in (None, 0))
    assert chosen["test_accuracy"] > max(logistic, none["test_accuracy"] + 0.03)
    sampled = qexec.train(*known, test=unseen, penalty=chosen["penalty"], shots=16).summary
    assert sampled["test_accuracy"] > chosen["test_accuracy"] - 0.03


def test_the_choice_costs_no_shots_and_sees_no_test_rows():
    exact = train(penalty=None, steps=1, test=(ROWS, LABELS)).summary
    other = {"steps": 1, "backend": "aer", "batch_size": 4, "test": (ROWS * 3, 1 - LABELS)}
    chosen, given = (train(penalty=each, **other) for each in (None, exact["penalty"]))
    assert chosen.summary["penalty"] == exact["penalty"] > 0
    assert chosen.summary["shots"] == given.summary["shots"]
    assert np.array_equal(chosen.model.weights, given.model.weights)  # It starts untrained.


def test_the_choice_waits_for_the_first_step_and_is_then_kept(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(penalties, "chosen_penalty", lambda *_: calls.append(1) or 0.3)
    train(penalty=None, dry_run=True)
    assert train(penalty=None, steps=0, out=tmp_path / "run").summary["penalty"] is None
    assert not calls
    qexec.resume(tmp_path / "run", steps=3)
    resumed, whole = qexec.resume(tmp_path / "run", steps=6), train(penalty=0.3)
    assert np.array_equal(
        resumed.model.predict_proba(ROWS * 9), whole.model.predict_proba(ROWS * 9)
    )
    assert train(penalty=None, init=tmp_path / "run").summary["penalty"] == 0.3
    assert train(penalty=0.5, init=tmp_path / "run").summary["penalty"] == 0.5
    assert len(calls) == 1


def test_light_rows_have_no_say_in_the_choice():
    generator = np.random.default_rng(2)
    rows = generator.uniform(-1, 1, (300, 4))
    clean = np.arange(300) < 150
    labels = np.where(clean, rows[:, 0] * rows[:, 1] > 0, generator.random(300) < 0.5)
    sharp, smooth = (
        qexec.train(rows, labels, sample_weight=np.where(heavy, 1e3, 1), steps=1, holdout=0)
        for heavy in (clean, ~clean)
    )
    assert sharp.summary["penalty"] < smooth.summary["penalty"]


@pytest.mark.parametrize("width", [1, 2, 20])
def test_far_rows_keep_their_side_in_every_direction(width, tmp_path):
    generator = np.random.default_rng(width)
    rows, normal = generator.normal(size=(400, width)), generator.normal(size=width)
    run = qexec.train(rows, rows @ normal > 0, penalty=0.002, out=tmp_path / "run")
    ways = generator.normal(size=(400, width)) + np.outer(generator.choice([-1, 1], 400), normal)
    cosines = ways @ normal / np.linalg.norm(ways, axis=1) / np.linalg.norm(normal)
    ways = (ways / np.linalg.norm(ways, axis=1, keepdims=True))[abs(cosines) > 0.6]
    for model in run.model, qexec.load(run.path):
        for distance in 5, 20, 1e3, 1e300:
            assert (model.predict(distance * ways) == (ways @ normal > 0)).all()


def test_holding_the_angles_changes_no_training_row_and_no_unmoved_model():
    trained = train(steps=50, holdout=0).model
    rows = trained.model.encode(Dataset(ROWS)).rows
    held, free = (
        m.angles(trained.weights, rows) for m in (trained.model, trained.model.released())
    )
    assert trained.model.ranges and np.array_equal(held, free)
    again = qexec.train(ROWS[:10] / 9, LABELS[:10], init=trained, steps=0).model
    assert np.array_equal(again.predict_proba(ROWS * 2), trained.predict_proba(ROWS * 2))


def test_only_the_donut_keeps_the_tutorials_model():
    def model(name, **keywords):
        return qexec.train(name, steps=0, **keywords).model.model

    assert (model("donut").kind, model("donut").qubits) == ("re-uploading", 3)
    assert (model("donut", ansatz="dense").kind, model("circle").kind) == ("dense", "dense")
    assert model("circle", ansatz="re-uploading").kind == "re-uploading"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ansatz": "iqp"}, "ansatz='dense' or 're-uploading'"),
        ({"ansatz": "re-uploading"}, "has no penalty="),
        ({"penalty": -1}, "penalty"),
        ({"penalty": float("nan")}, "penalty"),
        ({"layers": 10**6}, "Too many gates"),
    ],
)
def test_options_that_do_not_fit_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        train(**keywords)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model["ranges"].pop(), "not its angles'"),
        (lambda model: model["ranges"][0].reverse(), "out of order"),
        (lambda model: model["scaling"]["limits"].append([3, 0.0, 1.0]), "no column"),
        (lambda model: model["scaling"].update(bends=[[0, 1.0, 0.0]]), "greater than 0"),
    ],
)
def test_a_damaged_model_is_refused(damage, message, tmp_path):
    train().model.save(file := tmp_path / "model.json")
    damage((stored := json.loads(file.read_text()))["model"])
    file.write_text(json.dumps(stored))
    with pytest.raises(InputError, match=f"damaged.*{message}"):
        qexec.load(file)


@pytest.mark.parametrize("sizes", [(1, 9000, 1), (70, 3, 5000), (130, 700, 65), (5, 4, 0)])
def test_tiled_products_are_the_product(sizes):
    generator = np.random.default_rng(0)
    left, right = generator.normal(size=(2, *sizes[:2])), generator.normal(size=(2, *sizes[1:]))
    np.testing.assert_allclose(product(left, right), left @ right, atol=1e-10)


def test_the_number_of_blas_threads_changes_nothing():
    script = (
        "import numpy as np, qexec; rows = np.random.default_rng(0).normal(size=(1300, 100));"
        "run = qexec.train(rows, rows[:, 0] > 0, steps=3, penalty=0.1);"
        "print(run.model.weights.tolist())"
    )
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": threads}
        )
        for threads in "12"
    )
    assert one == two
