"""`--mitigate-readout` on the emulator, for every kind of measurement, against ideal answers."""

from functools import partial

import numpy as np
import pytest
from pytket import Circuit
from sympy import symbols

import qexec

X0, A = symbols("x0 a")
PAIR = Circuit(2).Ry(X0, 0).Ry(A, 1).CX(0, 1)
FIELD = {"Z0 Z1": 1.0, "Z0": 0.5, "X0": 0.3}
X = np.linspace(0, 1, 9)[:, None]
# Readout is nearly all of this circuit's error there.
DEVICE = {"backend": "aer", "device": "fake_lima", "seed": 0}
MANY = {"shots": 200_000}


def assert_corrects(call, ideal):
    plain, corrected = (call(mitigate_readout=choice, **DEVICE) - ideal for choice in (False, True))
    assert np.linalg.norm(corrected) < np.linalg.norm(plain) / 2.5


def test_expect():
    call = partial(qexec.expect, PAIR, FIELD, {X0: X[:, 0], A: 0.1})
    assert_corrects(lambda **options: call(**MANY, **options).values, call().values)


@pytest.mark.parametrize("optimizer", ["shift", "spsa", "spsa-classic"])
def test_minimize(optimizer):
    def gap(**options):
        given = {"optimizer": optimizer, "steps": 4, "init": [0.8, 0.9], "eval_shots": 200_000}
        run = qexec.minimize(PAIR, FIELD, **given, **options)
        return run.minimum - qexec.expect(PAIR, FIELD, run.parameters).values

    assert_corrects(gap, 0)


def test_kernel():
    call = partial(qexec.kernel, Circuit(2).Ry(X0, 0).Ry(X0 / 2, 1), X[:3], X[:4] + 0.05)
    assert_corrects(partial(call, **MANY), call())


@pytest.mark.parametrize("observables", [None, FIELD], ids=["probabilities", "observables"])
def test_the_layer_and_its_gradient(observables):
    torch = pytest.importorskip("torch")
    from qexec.torch import QuantumLayer

    def passed(**options):
        layer = QuantumLayer(PAIR, observables, init={A: 0.3}, **options)
        (outputs := layer(inputs := torch.tensor(X, requires_grad=True)))[:, 0].sum().backward()
        return torch.cat([outputs.detach().ravel(), inputs.grad.ravel(), layer.weight.grad]).numpy()

    assert_corrects(partial(passed, **MANY), passed())


def test_regression_predicts_and_trains():
    y, circuit = np.cos(np.pi * (X[:, 0] + 0.1)), Circuit(1).Ry(X0 + A, 0)
    train = partial(qexec.train, X, y, task="regression", circuit=circuit, holdout=0)
    model = train(steps=100).model
    assert_corrects(partial(model.predict, X, **MANY), model.predict(X))
    run = train(steps=40, shots=4096, mitigate_readout=True, **DEVICE)
    assert abs(run.model.predict(X, backend="qujax") - model.predict(X)).max() < 0.1
