"""What one run or call leaves behind is reused only where it is right, and takes bounded room."""

import gc
import pickle
import tracemalloc
import weakref

import jax
import numpy as np
import pytest
from cachetools import LRUCache
from pytket import Circuit
from sympy import symbols

import qexec
from qexec.backends.contract import Backend
from qexec.backends.qujax import QujaxBackend
from qexec.measurements.tally import Tally
from qexec.models import sentence_circuits, spider
from qexec.simulation import compiled
from qexec.support.caching import Recent
from qexec.text.diagram import Box, wiring
from qexec.text.types import Atom, types_of

W, X0, X1 = symbols("w x0 x1")
X, LABELS = np.array([[0.2, 0.9], [0.7, 0.1], [1.1, 0.5]]), np.array([0, 1, 1])
ONE_STEP = {"steps": 1, "holdout": 0}


def first_cost(angle=W * X0 + X1, **options):
    circuit = Circuit(1).Ry(angle, 0)
    return (
        qexec.train(X, LABELS, circuit=circuit, init=[0.5], **ONE_STEP, **options).history[0].cost
    )


def hamming(angles):
    return np.abs(np.sin(np.pi * angles / 2) ** 2 - LABELS).mean()


class Flipping(Backend):
    name, exact, flips = "flipping", True, 0.0

    def run(self, request):
        joint = qexec.backend().measure(request).counts
        return Tally((1 - self.flips) * joint + self.flips * joint[:, ::-1])


class FlippingQujax(QujaxBackend):
    run = Flipping.run


@pytest.mark.parametrize("kind", [Flipping, FlippingQujax])
def test_each_backend_trains_with_its_own_present_settings(kind):
    first, second = kind(), kind()
    clean = hamming(0.5 * X[:, 0] + X[:, 1])
    for backend, flips in [(first, 0.1), (second, 0.3), (first, 1.0)]:
        backend.flips = flips
        expected = clean + flips * (1 - 2 * clean)
        assert first_cost(backend=backend) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("optimizer", ["adam", "shift"])
def test_circuits_of_one_shape_train_with_their_own_expressions(optimizer):
    for angle, values in [
        (W * X0 + X1, 0.5 * X[:, 0] + X[:, 1]),
        (W * X1 + X0, 0.5 * X[:, 1] + X[:, 0]),
        (W * X0 + 2 * X1, 0.5 * X[:, 0] + 2 * X[:, 1]),
    ]:
        assert first_cost(angle, optimizer=optimizer) == pytest.approx(hamming(values), abs=1e-5)


@pytest.mark.parametrize("model", [{"layers": 2}, {"circuit": Circuit(1).Ry(W * X0 + X1, 0)}])
@pytest.mark.parametrize("backend", [{}, {"shots": 16}, {"engine": "qujax"}])
def test_a_second_fit_compiles_nothing(model, backend, caplog):
    qexec.train(X, LABELS, steps=3, holdout=0, seed=1, **model, **backend)
    with jax.log_compiles():
        qexec.train(X + 1, LABELS, steps=3, holdout=0, seed=2, **model, **backend)
        assert not caplog.messages
        jax.jit(lambda x: x + 1)(1)
        assert caplog.messages


def test_the_code_and_models_of_finished_runs_are_let_go(monkeypatch):
    room = LRUCache(4.5 * compiled._BYTES_PER_PROGRAM, compiled._recent.getsizeof)
    monkeypatch.setattr(compiled, "_recent", room)
    models, programs = [], []
    for number in range(4):
        circuit = Circuit(1).Ry(W * X0 + (number + 2) * X1, 0)
        options = {"circuit": circuit, "engine": "qujax"} | ONE_STEP
        models.append(weakref.ref(qexec.train(X, LABELS, **options).model.model))
        gc.collect()
        programs.append(len(jax.devices()[0].client.live_executables()))
    assert [model() for model in models[:2]] == [None] * 2
    assert programs[-1] <= programs[1]


def kept_by(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_large_inputs_do_not_fill_the_caches_of_text():
    def read_labels():
        for number in range(100):
            types_of(f"{'n' * 100_000}{number}")

    def wire_shapes():
        for number in range(100):
            wiring((Box("word", 0, (), (Atom(f"{'n' * 1_000_000}{number}"),)),))

    assert kept_by(read_labels) < 2 << 20
    assert kept_by(wire_shapes) < 34 << 20


@pytest.mark.parametrize("ansatz", ["iqp", "spider"])
def test_a_model_keeps_a_bounded_number_of_the_shapes_that_it_has_read(ansatz, monkeypatch):
    if ansatz == "iqp":
        pytest.importorskip("lambeq", reason="needs the lambeq extra")
    for module in (sentence_circuits, spider):
        monkeypatch.setattr(module, "Recent", lambda _, size: Recent(1, size))
    model = qexec.train(["a", "b"], [0, 1], reader="spiders", ansatz=ansatz, steps=0).model
    texts = [" ".join("a" * words) for words in range(1, 25 if ansatz == "iqp" else 101)]
    before = model.model.encode(model.read(texts, labelled=False)).rows
    (cache,) = (held for held in vars(model.model).values() if isinstance(held, Recent))
    assert 0 < len(cache._entries) < len(texts)
    after = pickle.loads(pickle.dumps(model)).model.encode(model.read(texts, labelled=False)).rows
    np.testing.assert_equal(after, before)


@pytest.mark.parametrize("reader", ["sequence", "tree"])
def test_a_word_model_pickles_after_it_has_read_sentences(reader):
    texts = ["good meal", "bad meal", "very good", "very bad"]
    model = qexec.train(texts, [1, 0, 1, 0], reader=reader, steps=20, holdout=0).model
    expected = model.predict_proba(texts)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(texts), expected)


def test_a_cache_keeps_its_latest_results_however_large():
    made, cache = [], Recent(1, size=lambda _: 1 << 30, always_kept=2)
    for key in "ababcab":
        cache.recall(key, lambda key=key: made.append(key))
    assert "".join(made) == "abcab"
