"""Every example runs from an empty folder, and does what it says."""

import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp, Statevector
from sympy import Symbol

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


def final_state(circuit, run):
    circuit = circuit.copy()
    circuit.symbol_substitution({Symbol(name): value for name, value in run.parameters.items()})
    return circuit.get_statevector()


def heisenberg_vqe(names):
    ground, on_shots = -3 - 2 * 3**0.5, names["on_shots"]  # Of the open chain of four spins.
    assert names["exact"].minimum == pytest.approx(ground, abs=1e-4)
    bonds = SparsePauliOp([("I" * q + 2 * p).ljust(4, "I") for q in range(3) for p in "XYZ"])
    energy = Statevector(final_state(names["circuit"], on_shots)).expectation_value(bonds).real
    assert energy - ground < 0.02
    assert abs(on_shots.minimum - energy) < 4 * on_shots.summary["standard_error"] < 0.1
    assert on_shots.summary["jobs"] <= 30 and 0 < on_shots.summary["shots"] <= 300_000


def maxcut_qaoa(names):
    edges, sides = names["edges"].items(), product((0, 1), repeat=names["NODES"])
    cuts = np.array([sum(w for (a, b), w in edges if side[a] != side[b]) for side in sides])
    chances = abs(final_state(names["circuit"], names["run"])) ** 2
    assert -names["run"].minimum == pytest.approx(chances @ cuts, abs=1e-4)
    assert chances @ cuts > 0.9 * cuts.max() and names["cuts"].max() == cuts.max()
    found, best = names["cuts"] == cuts.max(), chances[cuts == cuts.max()].sum()
    assert abs(found.mean() - best) < 4 * (best * (1 - best) / len(found)) ** 0.5


def hydrogen(names):
    """Against the molecule's known Hartree-Fock and full configuration interaction energies."""
    values, errors, _ = names["measured"]
    assert names["hartree_fock"] == pytest.approx(-1.116684, abs=1e-5)
    assert names["run"].minimum == pytest.approx(-1.137270, abs=1e-5)
    assert abs(values[0, 0] + 1.137270) < 4 * errors[0, 0] < 0.004


CHECKS = {
    check.__name__: check
    for check in (
        own_circuit,
        scikit_learn,
        fine_tune_on_noise,
        lambeq_diagrams,
        kernel_svm,
        hybrid_torch,
        heisenberg_vqe,
        maxcut_qaoa,
        hydrogen,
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
