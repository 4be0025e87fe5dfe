"""The derivatives and updates that are written out in NumPy, against JAX and optax."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from pytket import Circuit
from sympy import sin, symbols

import qexec
from qexec.circuits.derivatives import PARTIALS
from qexec.circuits.expressions import OPERATIONS, Formulas
from qexec.circuits.lowering import decomposition, import_qujax
from qexec.circuits.single_qubit import euler_angles
from qexec.datasets.dataset import Dataset
from qexec.measurements.tally import Tally
from qexec.models.registry import build_model
from qexec.objectives.classification import classification
from qexec.objectives.decoding import Decoding
from qexec.training.classic_spsa import calibrated_gains
from qexec.training.optimizers import update_rule
from qexec.training.plan import Plan

U, V, X0, X1 = symbols("u v x0 x1")
CIRCUIT = Circuit(2).Ry(U + V * X1, 0).Rx(sin(U * X0), 1).CRy(V, 1, 0).Rz(X0, 0).Ry(U**2, 0)
LONG_TABLE = Dataset(np.random.default_rng(0).normal(size=(9000, 3)))
TABLE = Dataset(np.random.default_rng(0).normal(size=(7, 2)))


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


def gradient_by_jax(function, point, slopes):
    return jax.jit(jax.grad(lambda point: (function(point) * slopes).sum()))(point)


def assert_formulas_match_jax(expressions, per_row, shared):
    formulas = Formulas(expressions, ["x"], ["a", "b", "unused"])
    slopes = np.random.default_rng(1).normal(size=(len(per_row), len(expressions)))
    expected = gradient_by_jax(lambda shared: formulas(per_row, shared), shared, slopes)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(formulas.pull_back(per_row, shared, slopes), expected, atol=1e-12)


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_has_the_derivative_that_jax_gives_it(name, float64):
    rng = np.random.default_rng(2)
    first = ("Add", float(name == "acosh"), ("Mul", "a", "x"))
    if getattr(np, OPERATIONS[name]).nin == 1:
        forms = [(name, first), (name, ("Add", "b", float(name == "acosh")))]
    else:
        forms = [(name, first, "b"), (name, "b", first), (name, "x", "a"), (name, "b", 0.3)]
    assert_formulas_match_jax(forms, rng.uniform(0.1, 0.9, (9, 1)), rng.uniform(0.1, 0.9, 3))
    assert PARTIALS.keys() == OPERATIONS.keys()


def test_kinks_zeros_chains_and_repeats_have_the_slopes_that_jax_gives_them(float64):
    product = ("Mul", "a", "x")
    forms = [("Abs", product), ("Max", "a", "x", "b"), ("Min", "a", "x"), ("Pow", product, 2.0)]
    forms += [("Pow", ("Abs", "x"), "b"), ("Pow", ("Abs", "x"), 0.5), ("Mod", product, "b"), 0.3]
    forms += [("Mul", "a", "a", "b", 2.0), "a", "x", "a", ("Abs", "b")]
    assert_formulas_match_jax(forms, np.array([[0], [-1.3], [0.5]]), np.array([0.5, 1.5, 1]))


def mixed(weights, row):
    return jnp.tanh(weights["matrix"] @ row)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (TABLE, {"qubits": 3, "layers": 3}),
        (LONG_TABLE, {"layers": 2}),
        (TABLE, {"ansatz": "re-uploading", "qubits": 3, "layers": 3}),
        (LONG_TABLE, {"ansatz": "re-uploading", "layers": 2}),
        (TABLE, {"circuit": CIRCUIT}),
        (TABLE, {"circuit": CIRCUIT, "angles": mixed}),
        (Dataset(["man_N cooks_TV meal_N", "hot_ADJ man_N sees_TV man_N"]), {}),
    ],
    ids=["dense", "long dense", "re-uploading", "many rows", "circuit", "function", "sentences"],
)
def test_a_models_pull_back_is_the_gradient_of_its_angles(data, options, float64):
    model = build_model(data, 2, options, {"matrix": np.ones((4, 2))})
    rng, rows = np.random.default_rng(3), model.encode(data).rows
    weights = rng.normal(size=len(model.initial_weights(rng)))
    slopes = rng.normal(size=model.angles(weights, rows).shape)
    expected = gradient_by_jax(lambda weights: model.angles(weights, rows), weights, slopes)
    for laid_out in (slopes, np.asfortranarray(slopes)):
        np.testing.assert_allclose(model.pull_back(weights, rows, laid_out), expected, atol=1e-12)


def quartic(probabilities, labels):
    return (1 - probabilities[jnp.arange(len(labels)), labels]) ** 4


COSTS = {name: name for name in ("hamming", "bitwise-hamming", "brier", "cross-entropy")} | {
    "by class": np.random.default_rng(4).uniform(size=(3, 3)),
    "by outcome": np.random.default_rng(5).uniform(size=(3, 4)),
    "function": quartic,
}


@pytest.mark.parametrize("outcome_map", ["even", "modulo", ((0,), (1, 2), (2,), (1,))], ids=str)
@pytest.mark.parametrize("cost", COSTS)
def test_slopes_in_the_joint_probabilities_are_those_of_jax(cost, outcome_map, float64):
    objective = classification(COSTS[cost], Decoding(3, outcome_map), 4, exact=True)
    joint = np.random.default_rng(6).uniform(0, 0.25, (5, 4)) * [[1], [0], [1e-20], [1], [1]]
    labels = np.array([0, 1, 2, 1, 2])
    expected = jax.jit(jax.grad(lambda joint: objective.costs(Tally(joint), labels).mean()))(joint)
    np.testing.assert_allclose(objective.in_joint(Tally(joint), labels), expected, rtol=1e-9)


def test_slopes_stay_right_at_a_survival_that_float32_cannot_hold():
    objective = classification("hamming", Decoding(2), 2, exact=True)
    tally = Tally(np.float32([[0.25, 0.75]]), log_scale=np.log([1e-40]))
    np.testing.assert_allclose(objective.in_joint(tally, np.array([0])), [[-0.75e40, 0.25e40]])


def decaying_adam(steps, momentum):
    # optax counts in int32, which would make the rate float32.
    return optax.adam(lambda step: 0.3 * (1 + step.astype(float) / steps) ** -0.5, momentum, 0.99)


@pytest.mark.parametrize(
    ("given", "name", "reference"),
    [
        (None, "gd", optax.sgd(0.3)),
        (None, "adam", decaying_adam(200, 0.9)),
        (None, "spsa", decaying_adam(20, 0.8)),
        (None, "shift", decaying_adam(20, 0.8)),
        (optax.adamw(0.1), "adam", optax.adamw(0.1)),
    ],
)
def test_an_update_has_the_changes_and_the_state_of_optax(given, name, reference, float64):
    rule, rng = update_rule(given, Plan(name, 1, 1, 0.3)), np.random.default_rng(7)
    weights, update = rng.normal(size=5), jax.jit(reference.update)
    leaves, state = rule.init(weights), reference.init(weights)
    for gradient in rng.normal(size=(30, 5)) * [1, 1e-9, 0, 100, 1]:
        changes, leaves = rule.update(gradient, leaves, weights)
        expected, state = update(gradient, state, weights)
        np.testing.assert_allclose(changes, expected, rtol=1e-10)
    for found, leaf in zip(leaves, jax.tree.leaves(state), strict=True):
        np.testing.assert_allclose(np.asarray(found), np.asarray(leaf), rtol=1e-10, strict=True)


def test_an_optax_optimiser_takes_up_a_state_in_float32():
    rule = update_rule(optax.apply_if_finite(optax.sgd(0.5, 0.5), 3), Plan("adam", 1, 1, 0.1))
    *counters, momentum = rule.init(np.zeros(2))
    changes, _ = rule.update(np.ones(2), [*counters, np.ones(2, "f4")], np.zeros(2))
    assert (momentum.dtype, changes.tolist()) == (float, [-0.75, -0.75])


def test_classic_gains_decay_as_spalls_and_take_their_scale_from_the_first_steps():
    rule, gradients = calibrated_gains(0.07), np.random.default_rng(8).normal(size=(25, 3))
    state = rule.init(np.zeros(3))
    for step, gradient in enumerate(gradients):
        changes, state = rule.update(gradient, state, np.zeros(3))
        scale = np.sqrt(np.mean(gradients[: min(step + 1, 20)] ** 2))
        assert changes == pytest.approx(-0.07 * (21 / (step + 21)) ** 0.602 * gradient / scale)
    assert state == [25, pytest.approx(20 * scale**2)]


@pytest.mark.parametrize("name", [*"XYZHSTV", "Sdg", "Tdg", "Vdg", "SX", "SXdg"])
def test_a_constant_gate_has_the_euler_angles_of_qujaxs_matrix(name):
    angles = euler_angles(np.asarray(getattr(import_qujax().gates, name), complex))
    turns = zip(("Rz", "Ry", "Rz"), np.round(angles, 4), strict=True)
    found = [(op.name, op.angle.constant) for op in decomposition(name, 1, 0)]
    assert found == [turn for turn in turns if turn[1]]


@pytest.mark.parametrize("cost", ["hamming", "brier"])
@pytest.mark.parametrize("batch_size", [3, 7])
def test_exact_steps_equal_those_through_jax(cost, batch_size, monkeypatch):
    options = {"circuit": CIRCUIT, "postselect": {1: 0}, "cost": cost, "batch_size": batch_size}
    options |= {"steps": 4, "holdout": 0, "optimizer": "gd"}
    native = qexec.train(TABLE.inputs, np.arange(7) % 2, **options)
    monkeypatch.setattr("qexec.gradients.adjoint.serves", lambda backend: False)
    through_jax = qexec.train(TABLE.inputs, np.arange(7) % 2, **options)
    np.testing.assert_allclose(native.model.weights, through_jax.model.weights, atol=1e-5)
    for one, other in zip(native.history, through_jax.history, strict=True):
        assert one[:4] == pytest.approx(other[:4], abs=1e-5)


def test_built_in_training_resuming_and_predicting_never_load_jax(tmp_path):
    program = """
import sys, qexec, qexec.cli.main, qexec.sweeps.running
for at, options in enumerate([{}, {"shots": 16}, {"optimizer": "spsa-classic"}]):
    qexec.train("donut", steps=2, out=str(at), **options)
    qexec.resume(str(at), steps=3).model.predict([[0.1, 0.2]])
qexec.train("food-it", steps=2)
assert not {"jax", "optax", "qujax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
