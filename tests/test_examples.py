"""Every example runs from an empty folder, and does what it says."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


def own_circuit(names):
    run, on_shots = names["run"], names["on_shots"]
    assert len(run.model.weights) == 12
    assert run.summary["test_accuracy"] > run.summary["majority_accuracy"] + 0.2
    assert (on_shots.backend, on_shots.shots) == ("aer", 4000 * 256)
    assert on_shots.accuracy == pytest.approx(run.summary["test_accuracy"], abs=0.03)


def scikit_learn(names):
    quantum = names["best"]["quantum"]
    assert quantum.spent.shots == len(names["y_test"]) * 256
    exact = quantum.model_.predict(names["best"]["pca"].transform(names["X_test"]))
    assert np.mean(exact == names["y_test"]) > 0.8


def fine_tune_on_noise(names):
    exact, before, tuned = names["exact"], names["before"], names["tuned"]
    assert before.cost > exact.model.evaluate("circle").cost + 0.005  # The noise is real.
    assert 0 < np.abs(tuned.model.weights - exact.model.weights).max() < 0.5
    assert 0 < tuned.summary["shots"] <= 1_000_000
    assert tuned.summary["test_accuracy"] > max(before.accuracy - 0.03, 0.8)


def lambeq_diagrams(names):
    diagrams, probabilities = names["diagrams"], names["model"].predict_proba(names["diagrams"])
    np.testing.assert_allclose(names["in_lambeq"](names["circuits"]), probabilities, atol=1e-4)
    np.testing.assert_allclose(names["back"].predict_proba(diagrams), probabilities, atol=1e-4)
    assert list(names["model"].predict(diagrams)) == list(names["examples"].values())


def kernel_svm(names):
    assert min(names["accuracy"].values()) > 0.9
    assert names["backend"].spent.shots == (150 * 149 // 2 + 50 * 150) * 1024


def hybrid_torch(names):
    assert min(names["exact"], names["on_shots"]) > 0.9
    assert names["layer"].spent.jobs == 2 * 10 + 1


CHECKS = {
    check.__name__: check
    for check in (
        own_circuit,
        scikit_learn,
        fine_tune_on_noise,
        lambeq_diagrams,
        kernel_svm,
        hybrid_torch,
    )
}
EXTRAS = {
    "kernel_svm": "sklearn",
    "hybrid_torch": "torch",
    "scikit_learn": "sklearn",
    "lambeq_diagrams": "lambeq",
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, tmp_path, monkeypatch, capsys):
    assert example.stem in CHECKS, "Add a check of this example's results."
    if example.stem in EXTRAS:
        pytest.importorskip(EXTRAS[example.stem])
    monkeypatch.chdir(tmp_path)
    CHECKS[example.stem](runpy.run_path(str(example), run_name="__main__"))
    assert capsys.readouterr().out


def test_every_check_has_its_example():
    assert set(CHECKS) <= {example.stem for example in EXAMPLES}
