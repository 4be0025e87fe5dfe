"""Costs and gradients, against enumeration and autodiff."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from pytket import Circuit
from scipy.stats import multinomial
from sympy import symbols

import qexec
from qexec.circuits.simplify import unchanged
from qexec.datasets.dataset import Dataset
from qexec.measurements.tally import Tally
from qexec.models.own_circuit import CircuitModel
from qexec.objectives.classification import classification
from qexec.objectives.decoding import Decoding
from qexec.training.optimizers import DIFFERENTIATORS
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split, batch_rows

U, V, W, X = symbols("u v w x0")
# Controlled rotations, a shared weight, and a gate whose angle has two frequencies.
CIRCUIT = Circuit(3).Ry(U + X, 0).Ry(V * X + 0.3, 1).H(2).CRz(W, 0, 2).CRx(U, 1, 0)
CIRCUIT.PhasedX(0.4, V, 0).CRy(W + V, 2, 1).H(2).CX(1, 0)
WEIGHTS = np.array([0.3, -0.7, 0.45], "f4")
DATA = Dataset(np.linspace(-1, 1, 6)[:, None])
LABELS = np.array([0, 0, 0, 0, 1, 1])


def problem(cost="hamming", postselect=None, n_classes=2, **options):
    chosen = {"circuit": CIRCUIT} | ({"postselect": postselect} if postselect else {})
    model, backend = CircuitModel.build(DATA, n_classes, chosen), qexec.backend(**options)
    objective = classification(cost, Decoding(n_classes), model.n_outcomes, backend.exact)
    return Problem(model, Split(model.encode(DATA), LABELS), None, objective, backend, 0)


def gradients(name, problem, steps=1, **settings):
    differentiator, plan = (
        DIFFERENTIATORS[name](problem),
        replace(Plan(name, 1, 6, 0.1), **settings),
    )
    return np.array([differentiator(WEIGHTS, np.arange(6), plan, s).gradient for s in range(steps)])


def assert_unbiased(samples, truth):
    error = samples.std(0) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(0) - truth) < 5 * error)
    assert np.all(error < 0.1 * np.abs(truth).max())


@pytest.mark.parametrize(("cost", "least"), [("hamming", 1), ("brier", 2), ("bitwise-hamming", 1)])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_a_costs_shot_estimate_has_the_exact_value_as_its_mean(cost, least, n_classes):
    objective, rng = problem(cost, n_classes=n_classes).objective, np.random.default_rng(n_classes)
    shares, shots = rng.dirichlet(np.ones(3 if n_classes == 2 else 5)), 4  # The last is lost.
    every = itertools.product(range(shots + 1), repeat=len(shares))
    counts = np.array([c for c in every if sum(c) == shots and shots - c[-1] >= least])
    chances, label = multinomial.pmf(counts, shots, shares), n_classes - 1
    tally = Tally(counts[:, :-1], np.full(len(counts), shots))
    mean = np.average(objective.costs(tally, np.full(len(counts), label)), weights=chances)

    outcomes = shares[:-1] / shares[:-1].sum()
    classes = outcomes[:n_classes] + outcomes[n_classes:].sum() / n_classes
    expected = {
        "hamming": 1 - classes[label],
        "brier": ((classes - np.eye(n_classes)[label]) ** 2).sum(),
        "bitwise-hamming": sum(p * (i ^ label).bit_count() for i, p in enumerate(outcomes)),
    }[cost]
    assert mean == pytest.approx(expected)
    assert objective.costs(Tally(shares[None, :-1]), np.array([label])) == pytest.approx(expected)


def test_a_row_with_too_few_survivors_scores_chance():
    tally = Tally(np.array([[0, 0, 0, 0], [0, 1, 0, 0]]), np.array([9, 9]))
    for cost, expected in [("hamming", [2 / 3, 0]), ("brier", [2 / 3, 2 / 3])]:
        found = problem(cost, n_classes=3).objective.costs(tally, np.array([0, 1]))
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("cost", ["hamming", "brier", "cross-entropy"])
def test_shift_equals_autodiff_on_exact_post_selected_probabilities(cost):
    exact = problem(cost, postselect={2: 0})
    np.testing.assert_allclose(gradients("shift", exact), gradients("adam", exact), atol=2e-5)


def test_shift_is_right_on_gates_as_written():
    written = problem()
    written.backend.backend.rewrite = unchanged  # As under a user's noise model.
    assert "CRx" in {gate.name for gate in DIFFERENTIATORS["shift"](written).prober.forms[0].gates}
    np.testing.assert_allclose(gradients("shift", written), gradients("adam", problem()), atol=2e-5)


@pytest.mark.parametrize("name", ["shift", "spsa"])
def test_hamming_gradients_from_few_shots_are_unbiased(name):
    samples = gradients(name, problem(shots=2), 600, shots=2, perturbation=0.5, directions=24)
    assert_unbiased(samples, gradients("adam", problem())[0])


def test_shift_converges_with_shots_on_a_post_selected_ratio():
    truth, sampled = gradients("adam", problem("brier", {2: 0})), problem("brier", {2: 0}, shots=1)
    few, many = (gradients("shift", sampled, 20, shots=shots) - truth for shots in (100, 10**6))
    assert np.abs(many).mean() < np.abs(few).mean() / 50


def test_a_hundred_times_the_directions_cut_the_error_tenfold():
    exact = problem()
    truth = gradients("adam", exact)
    few, many = (
        np.sqrt(
            np.mean((gradients("spsa", exact, 30, perturbation=0.5, directions=n) - truth) ** 2)
        )
        for n in (10, 1000)
    )
    assert 6 < few / many < 16


def test_classic_spsa_averages_to_the_gradient():
    exact = problem()
    samples = gradients("spsa-classic", exact, 500, perturbation=0.01)
    assert_unbiased(samples, gradients("adam", exact)[0])


def test_each_pass_of_mini_batches_takes_every_row_once():
    rows = np.concatenate([batch_rows(10, 4, 3, step) for step in range(5)])
    assert sorted(rows[:10]) == sorted(rows[10:]) == list(range(10))
    assert rows[:10].tolist() != rows[10:].tolist()


def test_spsa_reports_the_cost_at_its_weights_and_not_at_its_probes():
    exact, rows = problem("brier"), np.arange(6)
    plan = Plan("spsa", 1, 6, 0.1, perturbation=0.5, directions=2000)
    truth = float(DIFFERENTIATORS["adam"](exact)(WEIGHTS, rows, plan, 0).cost)
    # 1,000 monitors, each on a random row, whose costs lie between 0 and 2.
    reported = DIFFERENTIATORS["spsa"](exact)(WEIGHTS, rows, plan, 0).cost
    assert reported == pytest.approx(truth, abs=0.06)
