"""The circuits of `to_tk()`, against lambeq's and DisCoPy's own evaluation of the diagram."""

import numpy as np
import pytest
from discopy import quantum as discopy
from lambeq import AtomicType, IQPAnsatz, NumpyModel, RemoveCupsRewriter
from lambeq.backend import Symbol
from lambeq.backend.grammar import Cup, Id, Word
from lambeq.backend.quantum import CX, Bra, Ket, Measure, Ry, qubit
from oracles import assert_counts_fit

import qexec


def pair(angle, bit):
    return Ket(0, 0) >> Ry(angle) @ qubit >> CX >> Bra(bit) @ qubit


@pytest.mark.parametrize("backend", ["qujax", "aer"])
def test_post_selection_is_honoured_and_may_change(backend):
    circuit = pair(1 / 6, 1).to_tk()
    for expected in ([0, 0.25], [0.75, 0]):
        result = qexec.run(circuit, backend=backend, shots=4000, seed=0)
        assert_counts_fit(result.counts, 4000, [expected])
        circuit.post_select({0: 0})


@pytest.mark.parametrize("cups", [True, False])
@pytest.mark.parametrize("measure", [True, False])
def test_sentences_agree_with_lambeq(cups, measure):
    n, s = AtomicType.NOUN, AtomicType.SENTENCE
    words = Word("cooks", n) @ Word("make", n.r @ s @ n.l) @ Word("soup", n)
    diagram = words >> Cup(n, n.r) @ Id(s) @ Cup(n.l, n)
    diagram = IQPAnsatz({n: 1, s: 2}, 2)(diagram if cups else RemoveCupsRewriter()(diagram))
    model = NumpyModel.from_diagrams([diagram])
    model.weights = np.random.default_rng(0).random(len(model.symbols))
    circuit = (diagram >> Measure() @ Measure() if measure else diagram).to_tk()
    values = {
        symbol.name: value for symbol, value in zip(model.symbols, model.weights, strict=True)
    }
    ours = qexec.run(circuit, values).probabilities[0]
    np.testing.assert_allclose(ours, model([diagram]).ravel(), atol=1e-5)


def test_outputs_are_in_the_order_of_the_wires_not_of_their_measurements():
    diagram = Ket(0, 0) >> Ry(1 / 6) @ qubit >> qubit @ Measure()
    circuit = (diagram >> Measure() @ diagram.cod[1:]).to_tk()
    np.testing.assert_allclose(qexec.run(circuit).probabilities[0], [0.75, 0, 0.25, 0], atol=1e-6)


def _discopy_state():
    d = discopy
    state = d.Ket(0, 0, 0) >> d.Ry(0.1) @ d.Ry(0.2) @ d.Ry(0.35) >> d.qubit @ d.CX >> d.CX @ d.qubit
    return state >> d.qubit**2 @ d.Bra(1) >> d.Measure(2)


@pytest.mark.parametrize("swap", [False, True])
def test_discopy_selects_bits_and_may_swap_them(swap):
    diagram = _discopy_state() @ discopy.scalar(3)
    circuit = diagram.to_tk()
    if swap:
        process = discopy.Circuit.swap(discopy.bit, discopy.bit)
        diagram, circuit = diagram >> process, circuit.post_process(process)
    result = qexec.run(circuit)
    expected = diagram.eval(mixed=True).array.real.ravel() / 9
    np.testing.assert_allclose(result.probabilities[0] * result.survival[0], expected, atol=1e-6)


def test_what_cannot_be_honoured_is_refused():
    parity = discopy.ClassicalGate("XOR", discopy.bit**2, discopy.bit, [1, 0, 0, 1, 0, 1, 1, 0])
    with pytest.raises(qexec.InputError, match="post_processing holds XOR"):
        qexec.run((_discopy_state() >> parity).to_tk())
    with pytest.raises(qexec.InputError, match="contradicts"):
        qexec.run(pair(0.1, 1).to_tk(), postselect={0: 0})
    with pytest.raises(qexec.InputError, match="measured last"):
        qexec.run(pair(0.1, 1).to_tk().post_select({1: 0}))


def test_training_honours_post_selection():
    diagram = Ket(0, 0) >> Ry(Symbol("x0")) @ Ry(Symbol("w")) >> CX >> Bra(1) @ qubit
    inputs = np.linspace(0.1, 0.4, 8)[:, None]
    options = {"steps": 1, "holdout": 0, "init": {"w": 0.1}}
    model = qexec.train(inputs, [0, 1] * 4, circuit=diagram.to_tk(), **options).model
    zero = np.sin(np.pi * model.weights[0]) ** 2
    np.testing.assert_allclose(model.predict_proba(inputs), [[zero, 1 - zero]] * 8, atol=1e-5)
