"""Inputs such as timestamps keep their digits, though the simulator works in float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytket import Circuit
from sympy import expand, symbols

import qexec
from qexec.errors import QexecWarning

EPOCH = 1_700_000_000
SECONDS = np.linspace(0, 60, 20)[:, None]
LABELS = (SECONDS[:, 0] > 30).astype(int)
B, W, T, X = symbols("b w t x0")
BACKENDS = {
    "exact": {},
    "float32": {"precision": "float32", "batch_size": 8},
    "exact-shift": {"optimizer": "shift"},
    "shots": {"shots": 256},
    "classic": {"shots": 256, "optimizer": "spsa-classic"},
    "aer": {"backend": "aer", "shots": 256},
    "device": {"backend": "aer", "device": "fake_manila", "shots": 256},
}


def in_expression(epoch):
    angle = B + W * ((X - epoch) / 30 - 1)
    return {"circuit": Circuit(1).Ry(angle, 0), "init": {"b": 0.4, "w": 0.1}}


def expanded(epoch):
    angle = expand(B + W * (X - epoch - 30) / 30)
    return {"circuit": Circuit(1).Ry(angle, 0), "init": {"b": 0.4, "w": 0.1}}


def in_weight(epoch):
    return {"circuit": Circuit(1).Ry(0.5 + (X - T) / 70, 0), "init": {"t": epoch + 21.0}}


def in_function(epoch):
    def angles(weights, row):
        return {"t": weights[0] + weights[1] * jnp.tanh((row[0] - epoch - 30) / 30)}

    return {"circuit": Circuit(1).Ry(T, 0), "angles": angles, "init": [0.4, 0.1]}


@pytest.mark.parametrize(
    ("model", "backend"),
    [
        *((in_expression, backend) for backend in BACKENDS),
        *(
            (m, backend)
            for m in (expanded, in_weight, in_function)
            for backend in ("exact", "shots")
        ),
    ],
)
def test_timestamps_train_as_the_seconds_since_the_first_do(model, backend):
    options = BACKENDS[backend] | {"steps": 12, "holdout": 0, "seed": 0}
    near, far = (qexec.train(SECONDS + at, LABELS, **model(at), **options) for at in (0, EPOCH))
    costs = [[progress.cost for progress in run.history] for run in (near, far)]
    # With one seed, the same shots fall unless rounding tips one over.
    tolerance = 2 / 256 if "shots" in options else 1e-5
    np.testing.assert_allclose(*costs, atol=tolerance)
    expected = near.model.predict_proba(SECONDS)
    np.testing.assert_allclose(far.model.predict_proba(SECONDS + EPOCH), expected, atol=tolerance)
    assert far.summary["train_accuracy"] == near.summary["train_accuracy"] >= 0.8


def test_the_gradient_around_a_float32_simulator_is_that_of_the_formula():
    options = {"optimizer": "gd", "learning_rate": 0.5, "steps": 1, "holdout": 0}
    run = qexec.train(SECONDS + EPOCH, LABELS, **in_expression(EPOCH), **options)
    x = SECONDS[:, 0] / 30 - 1
    slopes = (1 - 2 * LABELS) * np.pi / 2 * np.sin(np.pi * (0.4 + 0.1 * x))
    expected = np.array([0.4, 0.1]) - 0.5 * np.array([slopes.mean(), (slopes * x).mean()])
    np.testing.assert_allclose(run.model.weights, expected, atol=1e-5)


@pytest.mark.parametrize("optimizer", ["adam", "shift"])
def test_unscaled_features_train_as_in_float64(optimizer):
    # A larger step would make a turn of every rounding error in the gradient.
    options = {"scale": False, "learning_rate": 1e-11, "steps": 3, "holdout": 0}
    options |= {"qubits": 1, "layers": 2}
    single, double = (
        qexec.train(SECONDS + EPOCH, LABELS, optimizer=optimizer, precision=precision, **options)
        for precision in ("float32", "float64")
    )
    np.testing.assert_allclose(*([p.cost for p in r.history] for r in (single, double)), atol=1e-4)
    assert single.history[-1].cost < single.history[0].cost - 1e-3


def test_a_resumed_run_keeps_the_digits_of_its_inputs_and_weights(tmp_path):
    options = in_weight(EPOCH) | {"holdout": 0}
    qexec.train(SECONDS + EPOCH, LABELS, steps=2, out=tmp_path / "run", **options)
    (resumed,) = qexec.resume(tmp_path / "run", steps=6).model.weights
    assert [resumed] == qexec.train(SECONDS + EPOCH, LABELS, steps=6, **options).model.weights
    assert EPOCH + 21 < resumed < EPOCH + 30


def drawing(weights, row):
    return weights * row * jax.random.normal(jax.random.key(0), (1,))


def convolving(weights, row):
    kernel = jnp.ones((1, 1, 1), jnp.float32)
    return weights * jax.lax.conv(row[None, None], kernel, (1,), "VALID").ravel()


@pytest.mark.parametrize("angles", [drawing, convolving])
def test_a_function_that_float64_would_change_keeps_its_meaning(angles):
    options = {"circuit": Circuit(1).Ry(T, 0), "angles": angles, "init": [0.01], "holdout": 0}
    model = qexec.train(SECONDS, LABELS, steps=2, **options).model
    turns = np.array([angles(jnp.asarray(model.weights), jnp.asarray(row))[0] for row in SECONDS])
    expected = np.sin(np.pi * turns / 2) ** 2
    np.testing.assert_allclose(model.predict_proba(SECONDS)[:, 1], expected, atol=1e-4)
    with pytest.warns(QexecWarning, match="cannot be moved to float64"):
        model.predict(SECONDS + EPOCH)
