"""Post-selected sentences of any length: exact answers, learning, new roles and hopeless shots."""

import numpy as np
import pytest
from pytket import Circuit
from sentence_oracles import (
    SENTENCES,
    build,
    import_lambeq,
    lambeq_diagram,
    lambeq_probabilities,
    lambeq_vectors,
    numpy_model,
)
from sympy import symbols

import qexec
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, QexecWarning
from qexec.simulation.planning import plan_of

WORKING = "exact simulation.*reader='?sequence.*reader='?tree.*discard"


def reviews(count, words, seed=0):
    """Three words anywhere tell the class, and the others say nothing."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    rows = [
        [f"{'ab'[label]}{n}" for n in rng.integers(5, size=3)]
        + [f"w{n}" for n in rng.integers(20, size=words - 3)]
        for label in labels
    ]
    return [" ".join(rng.permutation(row)) for row in rows], labels


@pytest.mark.parametrize("reader", ["spiders", "cups", "stairs"])
def test_the_cost_of_a_sentence_is_linear_in_its_words(reader):
    import_lambeq()
    sentences = [reviews(1, words)[0][0] for words in (50, 200)]
    short, long = map(plan_of, build(sentences, reader=reader).encode(Dataset(sentences)).templates)
    assert short.bits == long.bits <= 4
    assert long.cost < 4.2 * short.cost


def test_two_hundred_words_give_the_product_of_their_odds():
    import_lambeq()
    values = {f"{word}__s_{at}": 0.0 for word in "ab" for at in range(3)}
    values |= {"a__s_0": 0.252, "b__s_0": 0.249}
    model = qexec.from_lambeq(values, ["a b"], reader="spiders")
    odds = np.tan(np.pi * 0.252) ** 160 * np.tan(np.pi * 0.249) ** 240
    found = model.predict_proba(["a a b b b " * 40])
    np.testing.assert_allclose(found[0, 1], odds / (1 + odds), atol=1e-4)


def test_thirty_words_agree_with_lambeq():
    lambeq, (sentences, labels) = import_lambeq(), reviews(2, 30)
    model = qexec.train(sentences, labels, reader="cups", steps=5).model
    ansatz = lambeq.IQPAnsatz({lambeq.AtomicType.SENTENCE: 1}, n_layers=1)
    circuits = [ansatz(lambeq.cups_reader.sentence2diagram(sentences[0]))]
    qexec.to_lambeq(model, theirs := numpy_model(circuits))
    expected = lambeq_probabilities(theirs, circuits)
    np.testing.assert_allclose(model.predict_proba(sentences[:1]), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("reader", "ansatz"),
    [("spiders", "iqp"), ("stairs", "iqp"), ("cups", "sim4"), ("spiders", "spider")],
)
def test_long_sentences_are_learnt_with_the_defaults(reader, ansatz):
    import_lambeq()
    run = qexec.train(*reviews(200, 30), test=reviews(100, 30, 1), reader=reader, ansatz=ansatz)
    assert run.summary["test_accuracy"] >= 0.9
    assert run.summary["settings"]["batch_size"] == 200


def roles(size=16):
    """Half of the telling words are trained as nouns alone, and tested as adjectives."""
    words = [(f"{'ab'[label]}{n}", label, n % 2) for label in (0, 1) for n in range(size)]
    train = [(f"{word}_N is_TV it_N", label) for word, label, _ in words]
    either = [(f"{word}_ADJ one_N is_TV it_N", label, held) for word, label, held in words]
    train += [row[:2] for row in either if not row[2]]
    test = [row[:2] for row in either if row[2]]
    return [list(map(list, zip(*rows, strict=True))) for rows in (train, test)]


def test_a_known_word_keeps_its_meaning_in_a_new_role(tmp_path):
    lambeq, (train, test) = import_lambeq(), roles()
    qexec.train(*train, out=tmp_path)
    model = qexec.load(tmp_path)
    with pytest.warns(QexecWarning, match=r"keep their meaning .*\(16 of 64 words, 25%\)"):
        assert model.evaluate(*test).accuracy >= 0.9
    ansatz = lambeq.IQPAnsatz({lambeq.AtomicType.NOUN: 1, lambeq.AtomicType.SENTENCE: 1}, 1)
    circuits = [ansatz(lambeq_diagram(test[0][0], *SENTENCES[1][1:]))]
    with pytest.warns(QexecWarning, match="keep their meaning"):
        qexec.to_lambeq(model, theirs := numpy_model(circuits))
    with pytest.warns(QexecWarning, match="keep their meaning"):
        found = model.predict_proba(test[0][:1])
    np.testing.assert_allclose(found, lambeq_probabilities(theirs, circuits), atol=1e-5)


def test_the_spider_model_carries_meanings_too_and_exports_them():
    lambeq, (train, test) = import_lambeq(), roles(120)
    model = qexec.train(*train, ansatz="spider").model
    with pytest.warns(QexecWarning, match="keep their meaning"):
        assert model.evaluate(*test).accuracy >= 0.9
    sizes = dict.fromkeys(
        [lambeq.AtomicType.NOUN, lambeq.AtomicType.SENTENCE], lambeq.backend.tensor.Dim(2)
    )
    network = lambeq.SpiderAnsatz(sizes)(lambeq_diagram(train[0][-1], *SENTENCES[1][1:]))
    sigmoids = 1 / (1 + np.exp(-lambeq_vectors([network], model.parameters)))
    np.testing.assert_allclose(model.predict_proba(train[0][-1:]), sigmoids / sigmoids.sum(), 1e-5)


def test_the_gradient_in_meanings_is_that_of_the_angles():
    import_lambeq()
    (sentences, _), rng = roles(3)[0], np.random.default_rng(0)
    model = qexec.train(sentences, np.arange(len(sentences)) % 3, steps=0).model.model
    rows = model.encode(Dataset(sentences)).rows
    weights, move = rng.normal(size=(2, len(model.initial_weights(rng))))
    slopes = rng.normal(size=model.angles(weights, rows).shape)
    change = (model.angles(weights + move, rows) - model.angles(weights - move, rows)) / 2
    assert model.meaning_size == 2
    assert model.pull_back(weights, rows, slopes) @ move == pytest.approx((slopes * change).sum())


def test_the_warning_gives_the_share_of_unknown_words():
    model = qexec.train("food-it", ansatz="spider", steps=0).model
    with pytest.warns(QexecWarning, match=r"'zib' \(2 of 6 words, 33.3%\)"):
        model.predict(["zib stirs soup", "zib compiles code"])


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("backend", [{"backend": "aer"}, {"shots": 1000}])
def test_hopeless_training_is_refused_with_what_works(dry_run, backend):
    import_lambeq()
    with pytest.raises(InputError, match=f"hopeless.*{WORKING}"):
        qexec.train(*reviews(4, 40), reader="spiders", dry_run=dry_run, **backend)


def test_a_hopeless_free_prediction_is_warned_of_and_enough_shots_are_not():
    import_lambeq()
    sentences, labels = reviews(4, 14)
    model = qexec.train(sentences, labels, reader="spiders", steps=0).model
    with pytest.warns(QexecWarning, match=f"hopeless.* one in 8,... survives.*{WORKING}"):
        model.infer(sentences, backend="aer", dry_run=True)
    assert not model.infer(sentences, shots=200_000, seed=0).empty.any()


def test_a_circuit_whose_post_selection_is_built_to_pass_is_not_hopeless():
    weight, feature = symbols("w x0")
    circuit = Circuit(13).Ry(weight * feature, 0)
    options = {"circuit": circuit, "readout": [0], "postselect": dict.fromkeys(range(1, 13), 0)}
    rows = np.array([[0.0], [1.0]])
    assert qexec.train(rows, [0, 1], shots=16, dry_run=True, **options).shots
    for qubit in range(1, 13):
        circuit.H(qubit)
    with pytest.raises(InputError, match=r"hopeless.*shots=409[67] "):
        qexec.train(rows, [0, 1], shots=16, **options)
