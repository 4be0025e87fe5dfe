"""Classic SPSA's groups and gains, and the schedule of the default one."""

from dataclasses import replace

import numpy as np
import pytest
from pytket import Circuit
from sympy import symbols

import qexec
from qexec.datasets.dataset import Dataset
from qexec.models.own_circuit import CircuitModel
from qexec.objectives.classification import classification
from qexec.objectives.decoding import Decoding
from qexec.support.randomness import Key
from qexec.training.classic_spsa import calibrated_gains
from qexec.training.optimizers import DIFFERENTIATORS, update_rule
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split

U, V, W, X = symbols("u v w x0")
POINTS, LABELS = np.linspace(-1, 1, 7)[:, None], np.array([0, 0, 0, 1, 1, 1, 1])
ROWS, WEIGHTS = np.arange(7), np.array([0.3, -0.7, 0.45])
CLASSIC = Plan("spsa-classic", 1, 7, 0.1, perturbation=0.01)


def circuit(unit=1):
    return Circuit(1).Ry(unit * (U + V * X), 0).Rx(unit * W, 0)


def differentiator(name):
    data = Dataset(POINTS)
    model = CircuitModel.build(data, 2, {"circuit": circuit()})
    objective = classification("hamming", Decoding(2), model.n_outcomes, True)
    train = Split(model.encode(data), LABELS)
    return DIFFERENTIATORS[name](Problem(model, train, None, objective, qexec.backend(), 0))


def settings(*data, **options):
    return qexec.train(*data, shots=16, dry_run=True, **options).details["settings"]


def test_unequal_groups_average_to_the_gradient():
    classic, plan = differentiator("spsa-classic"), replace(CLASSIC, row_groups=3)
    samples = np.array([classic(WEIGHTS, ROWS, plan, step).gradient for step in range(400)])
    truth, error = differentiator("adam")(WEIGHTS, ROWS, plan, 0).gradient, samples.std(0) / 20
    assert np.all(abs(samples.mean(0) - truth) < 5 * error)
    assert np.all(error < 0.1 * abs(truth).max())


def test_a_plan_without_groups_probes_one_direction_that_the_seed_and_step_give():
    classic, exact = differentiator("spsa-classic"), differentiator("adam")
    move = 0.01 / 5**0.101 * Key(0, "directions", 4).generator().choice([-1, 1], 3)
    above, below = (exact(WEIGHTS + side * move, ROWS, CLASSIC, 0).cost for side in (1, -1))
    found = classic(WEIGHTS, ROWS, CLASSIC, 4).gradient
    assert found == pytest.approx((above - below) / (2 * move), abs=1e-4)


def test_a_weight_that_the_rows_do_not_use_gets_no_noise():
    classic, at_zero = differentiator("spsa-classic"), np.array([3, 3])
    gradient = classic(WEIGHTS, at_zero, replace(CLASSIC, row_groups=2), 1).gradient
    assert (gradient != 0).tolist() == [True, False, True]


def test_classic_probes_and_steps_turn_the_gates_as_far_in_any_units():
    options = {"optimizer": "spsa-classic", "holdout": 0}
    plain, tenfold = (settings(POINTS, LABELS, circuit=circuit(n), **options) for n in (1, 10))
    for name in ("perturbation", "learning_rate"):
        assert tenfold[name] == pytest.approx(plain[name] / 10)


def test_grouped_gains_recover_from_a_steep_start():
    rule, weights = calibrated_gains(0.3, grouped=True), np.zeros(2)
    state = rule.init(weights)
    for slope in [10.0] * 10 + [0.1] * 89:
        changes, state = rule.update(np.full(2, slope), state, weights)
    assert changes == pytest.approx(-0.3 * (2 / 100) ** 0.602, rel=1e-3)


def test_a_rate_that_warms_up_rises_and_then_stays_high():
    weights = np.zeros(1)
    rule = update_rule(None, Plan("spsa", 1, 1, 0.1, warm_up=15))
    state, sizes = rule.init(weights), []
    for _ in range(301):
        changes, state = rule.update(np.ones(1), state, weights)
        sizes.append(-changes[0])
    assert sizes[0] < 0.01
    assert np.all(np.diff(sizes[:15]) > 0)
    assert sizes[-1] == pytest.approx(0.1 / 2**0.5)


def test_only_a_fresh_rugged_model_warms_up():
    assert settings("donut")["warm_up"]
    assert not settings("donut", init=qexec.train("donut", steps=0).model)["warm_up"]
    assert not settings(POINTS, LABELS, holdout=0)["warm_up"]


def test_classic_spsa_learns_sentences_in_a_few_jobs():
    run = qexec.train("food-it", optimizer="spsa-classic", shots=128, steps=59)
    assert run.summary["train_accuracy"] > 0.85
