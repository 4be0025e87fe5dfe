"""Run folders and model files: interruption, resuming, damage and predictions with evidence."""

import json
import os
import re
import shutil
import time

import numpy as np
import pytest
from oracles import assert_counts_fit
from pytket import Circuit
from sympy import Symbol

import qexec
from qexec.training.run_folder import RunFolder

RNG = np.random.default_rng(1)
X = RNG.uniform(-1, 1, (60, 2))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)
SMALL = {"qubits": 1, "layers": 3, "batch_size": 16}


def interrupt_at(step):
    def callback(progress):
        if progress.step == step:
            raise KeyboardInterrupt

    return callback


def assert_same_run(a, b):
    np.testing.assert_array_equal(a.model.weights, b.model.weights)
    assert a.history == b.history
    ignored = {"run": None, "seconds": None}
    assert a.summary | ignored == b.summary | ignored


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"backend": "aer"},
        {"shots": 8, "optimizer": "spsa-classic"},
        {"shots": 8, "patience": 5},
    ],
)
def test_an_interrupted_run_resumes_to_the_same_end(options, tmp_path):
    settings, out = SMALL | options | {"steps": 30}, tmp_path / "run"
    with pytest.raises(KeyboardInterrupt) as caught:
        qexec.train(X, Y, out=out, callback=interrupt_at(7), **settings)
    assert f"qexec.resume({str(out)!r})" in caught.value.__notes__[0]
    with (out / "metrics.jsonl").open("a") as stream:
        stream.write('{"step": 8, "co')
    resumed = qexec.resume(out)
    assert_same_run(resumed, qexec.train(X, Y, **settings))
    assert RunFolder(out).read_history() == resumed.history
    assert qexec.resume(out).summary == resumed.summary


def test_an_extended_run_equals_a_longer_one(tmp_path):
    qexec.train(X, Y, steps=5, shots=8, out=tmp_path, **SMALL)
    extended, longer = qexec.resume(tmp_path, steps=9), qexec.train(X, Y, steps=9, shots=8, **SMALL)
    np.testing.assert_array_equal(extended.model.weights, longer.model.weights)
    with pytest.raises(qexec.InputError, match="already done 9"):
        qexec.resume(tmp_path, steps=3)
    with pytest.raises(qexec.InputError, match="keeps its shots"):
        qexec.resume(tmp_path, steps=12, shots=9)


def test_early_stopping_delivers_the_best_validated_weights():
    validation = X[:20], RNG.integers(2, size=20)
    run = qexec.train(X, Y, validation=validation, patience=4, holdout=0, **SMALL)
    costs = [progress.validation_cost for progress in run.history]
    assert run.summary["status"] == "stopped early"
    assert run.summary["best_step"] == np.argmin(costs) + 1 == len(costs) - 4
    assert run.model.evaluate(*validation).cost == pytest.approx(min(costs), abs=1e-6)


def test_a_capped_run_stops_under_the_cap_and_resumes_under_a_higher_one(tmp_path):
    settings = SMALL | {"steps": 10, "shots": 10, "eval_shots": 10}
    with (
        pytest.warns(qexec.QexecWarning, match="3,800 shots"),
        pytest.raises(qexec.BudgetError) as caught,
    ):
        qexec.train(X, Y, out=tmp_path, max_shots=1000, **settings)
    assert (caught.value.summary["steps"], caught.value.summary["shots"]) == (3, 960)
    assert qexec.resume(tmp_path, max_shots=3800, dry_run=True).shots == 3800
    assert_same_run(qexec.resume(tmp_path, max_shots=3800), qexec.train(X, Y, **settings))


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    def fill_disk(progress):
        monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(qexec.ExecutionError, match="No space left"):
        qexec.train(X, Y, out=tmp_path, steps=4, callback=fill_disk, **SMALL)
    monkeypatch.undo()
    assert_same_run(qexec.resume(tmp_path), qexec.train(X, Y, steps=4, **SMALL))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return qexec.train(X, Y, steps=40, out=tmp_path_factory.mktemp("run"), **SMALL)


def test_a_run_is_never_overwritten_or_written_by_two(trained):
    with pytest.raises(qexec.InputError, match="never overwritten"):
        qexec.train(X, Y, out=trained.path)
    with RunFolder(trained.path).locked(), pytest.raises(qexec.InputError, match="Another process"):
        qexec.resume(trained.path, steps=50)


def test_a_saved_model_predicts_the_same_on_another_backend(trained):
    model = qexec.load(trained.path / "model.json")
    np.testing.assert_array_equal(model.predict_proba(X), trained.model.predict_proba(X))
    sampled = model.infer(X, backend="aer", shots=500, seed=0)
    assert_counts_fit(sampled.tally.counts, 500, model.predict_proba(X))
    assert model.infer(X).kept is None


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"version": 99}), "Upgrade qexec"),
        (lambda text: json.dumps(json.loads(text) | {"weights": [0.5]}), "do not fit"),
        (lambda text: json.dumps(json.loads(text) | {"kind": "os.system"}), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"task": "regression"}), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"class_weights": [1]}), "do not fit"),
        (lambda text: json.dumps([1]), "not a qexec model"),
    ],
)
def test_a_damaged_model_file_gets_a_clear_error(trained, damage, message, tmp_path):
    (tmp_path / "model.json").write_text(damage((trained.path / "model.json").read_text()))
    with pytest.raises(qexec.InputError, match=message):
        qexec.load(tmp_path)


def test_check_passes_a_right_backend_and_fails_a_noisy_one(trained):
    assert qexec.check(trained.path, X, seed=0).agrees
    noisy = {"device": "fake_manila", "shots": 20_000, "seed": 0}
    assert not qexec.check(trained.path, X, **noisy).agrees
    assert qexec.check(trained.path, X, tolerance=0.1, **noisy).agrees


@pytest.fixture(scope="module")
def coin():
    """A model whose probability of class 1 is sin(pi x / 2) squared."""
    circuit = Circuit(1).Ry(Symbol("w") * Symbol("x0"), 0)
    return qexec.train(X[:, :1], Y, circuit=circuit, init=[1], steps=0, holdout=0).model


@pytest.mark.parametrize("extra_shots", [0, 200, 4000])
def test_intervals_cover_the_truth_even_near_a_tie(coin, extra_shots):
    truth = np.concatenate([RNG.uniform(0, 1, 2000), RNG.uniform(0.48, 0.52, 2000)])
    inputs = 2 / np.pi * np.arcsin(np.sqrt(truth))[:, None]
    options = {"shots": 64, "extra_shots": extra_shots, "seed": 0}
    result = coin.infer(inputs, **options)
    low, high = (bound[:, 1] for bound in result.interval)
    covered = ((low <= truth) & (truth <= high)).reshape(2, -1).mean(1)
    assert np.all((covered > 0.95 - 4 * np.sqrt(0.05 * 0.95 / 2000)) & (covered < 0.997))
    assert np.all(result.kept[np.abs(truth - 0.5) > 0.45] == 64)
    assert np.median(result.kept[2000:]) == 64 + extra_shots
    assert (
        result.kept.sum() == result.spent.shots <= coin.infer(inputs, dry_run=True, **options).shots
    )


def test_an_interrupt_that_python_drops_still_stops_the_run(tmp_path):
    class Finaliser:
        def __del__(self):
            raise KeyboardInterrupt

    def drop_one(progress):
        Finaliser()
        for _ in range(1000):
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        qexec.train(X, Y, steps=1, callback=drop_one, out=tmp_path, **SMALL)
    assert qexec.resume(tmp_path).summary["steps"] == 1


def test_a_run_stands_for_its_folder(tmp_path):
    run = qexec.train(X, Y, test=[X[:5], Y[:5]], steps=1, out=tmp_path, **SMALL)
    assert run.summary["test_rows"] == 5
    np.testing.assert_array_equal(qexec.load(run).weights, run.model.weights)
    assert qexec.resume(run, steps=2).summary["steps"] == 2
    unsaved = run._replace(path=None)
    assert qexec.check(unsaved, X, backend="qujax", shots=100, seed=0).agrees
    with pytest.raises(qexec.InputError, match="out=FOLDER"):
        qexec.resume(unsaved)


def test_other_files_and_folders_are_not_called_damaged_models(tmp_path):
    (tmp_path / "new.csv").write_text("x,y\n1,2\n")
    for path in (tmp_path, tmp_path / "new.csv"):
        with pytest.raises(qexec.InputError, match="is not a run folder"):
            qexec.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": np.where(X > 0.9, np.inf, X)}, "not a finite number"),
        ({"labels": np.ma.masked_array(Y, np.arange(60) == 3)}, "row 3.*missing"),
        ({"labels": Y.astype("datetime64[ns]")}, "not datetime64"),
        ({"data": qexec.dataset("circle"), "labels": None}, r"\.train"),
        ({"data": X[:1], "labels": Y[:1]}, "only one row"),
        ({"callback": [print]}, "callback="),
        ({"out": 3}, "out="),
        ({"init": [[1], [1, 2]]}, "init="),
    ],
)
def test_bad_arguments_are_refused_before_any_step(change, cause):
    with pytest.raises(qexec.InputError, match=cause):
        qexec.train(**{"data": X, "labels": Y, "steps": 1} | SMALL | change)


def test_masked_cells_are_missing():
    read = qexec.train(np.ma.masked_greater(X, 0.9), Y, dry_run=True).details["data"]
    assert [column["missing"] for column in read["columns"]] == (X > 0.9).sum(0).tolist()


def test_fine_tuning_never_tests_on_rows_that_were_trained_on(tmp_path):
    first = qexec.train(X, Y, steps=0, seed=3, out=tmp_path / "a", **SMALL)
    second = qexec.train(X, Y, steps=0, init=first.path / "model.json", out=tmp_path / "b")
    third = qexec.train(X, Y, steps=0, init=second, seed=5, out=tmp_path / "c")
    other = qexec.train(X, Y, steps=0, seed=5, out=tmp_path / "d", **SMALL)
    a, b, c, d = (
        RunFolder.existing(run.path).read_run().sample for run in (first, second, third, other)
    )
    assert a == b == c != d


@pytest.mark.parametrize("unit", [np.float32(1e25), np.float32(1e-25), 1e200, 1e-200])
def test_a_features_unit_does_not_matter(unit):
    inputs = X.astype(np.asarray(unit).dtype)
    plain, scaled = (qexec.train(x, Y, steps=0, **SMALL).model for x in (inputs, inputs * unit))
    np.testing.assert_allclose(
        scaled.predict_proba(inputs * unit), plain.predict_proba(inputs), atol=1e-5
    )


def test_an_interrupt_while_saving_loses_and_repeats_no_metrics(tmp_path, monkeypatch):
    write = RunFolder.write_checkpoint

    def cut_short(folder, state, history):
        if history:
            monkeypatch.undo()
            write(folder, state, history[:1])
            raise KeyboardInterrupt
        write(folder, state, history)

    monkeypatch.setattr(RunFolder, "write_checkpoint", cut_short)
    with pytest.raises(KeyboardInterrupt):
        qexec.train(X, Y, out=tmp_path, steps=6, **SMALL)
    assert [progress.step for progress in qexec.resume(tmp_path).history] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("name", ["checkpoint.npz", "data.npz", "run.json", "metrics.jsonl"])
def test_damage_to_any_byte_of_a_run_gives_a_clear_error_or_none(trained, tmp_path, name):
    run = shutil.copytree(trained.path, tmp_path / "run")
    whole, rng, refused = (run / name).read_bytes(), np.random.default_rng(0), 0
    headers = [match.start() + at for match in re.finditer(b"PK", whole) for at in (4, 6, 8, 10)]
    for position in [*headers, *rng.integers(len(whole), size=30)]:
        (run / name).write_bytes(whole[:position] + b"\x63" + whole[position + 1 :])
        try:
            qexec.resume(run, dry_run=True)
        except qexec.InputError:
            refused += 1
    assert refused
