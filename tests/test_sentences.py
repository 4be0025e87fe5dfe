"""Sentence models: stand-ins, classes, limits, files, training and pictures."""

import io
import itertools
import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from sentence_oracles import PHRASES, SENTENCES, batch_of, build, execute, import_lambeq, texts

import qexec
from qexec.api.classifier import Classifier
from qexec.datasets.dataset import Dataset
from qexec.datasets.food_it import food_it
from qexec.errors import InputError, QexecWarning
from qexec.report.sentences import sentence_figures
from qexec.report.sketch import Sketch

TAGGED = texts(SENTENCES)


@pytest.fixture(params=["iqp", "spider"])
def ansatz(request):
    if request.param != "spider":
        import_lambeq()
    return request.param


def random_classifier(inputs, **options):
    model, rng = build(inputs, **options), np.random.default_rng(0)
    return Classifier(model, rng.uniform(-1, 1, len(model.initial_weights(rng))), ("a", "b"))


def numbers(classifier, sentence):
    """All that the weights give a sentence: its angles, or its vector."""
    model, rows = classifier.model, classifier.model.encode(Dataset([sentence])).rows
    return (model.vectors if model.kind == "spider" else model.angles)(classifier.weights, rows)[0]


def test_food_it_is_balanced_and_its_splits_share_words_but_no_sentence():
    train, test = food_it()
    assert (len(set(train.inputs)), len(set(test.inputs))) == (100, 40)
    assert not set(train.inputs) & set(test.inputs)
    assert set(" ".join(train.inputs).split()) == {word for word, _ in train.lexicon}
    assert np.mean(train.labels == "food") == np.mean(test.labels == "food") == 0.5
    assert food_it().train.inputs == train.inputs


def test_food_it_is_learnt_and_plain_sentences_are_then_predicted(ansatz):
    run = qexec.train("food-it", ansatz=ansatz, seed=0)
    assert run.summary["test_accuracy"] >= 0.95
    sentences = ["Student roasts spicy stew.", "volunteer deploys buggy code"]
    assert run.model.predict(sentences).tolist() == ["food", "it"]
    with pytest.warns(QexecWarning, match="'pilot', 'sleepy'"):
        labels = run.model.predict(["pilot stirs soup", "sleepy student compiles code"])
    assert labels.tolist() == ["food", "it"]


def test_three_classes_with_any_labels(ansatz):
    things = {"red": "roses", "green": "grass", "blue": "sea"}
    rows = list(itertools.product(things, ["ann", "bob"], ["sees", "paints"]))
    sentences = [f"{who}_N {verb}_TV {things[label]}_N" for label, who, verb in rows]
    labels = [label for label, _, _ in rows]
    model = qexec.train(sentences, labels, ansatz=ansatz, seed=0).model
    assert model.predict(sentences).tolist() == labels
    np.testing.assert_allclose(model.predict_proba(sentences) @ np.ones(3), 1, rtol=1e-6)


def test_nouns_widen_with_the_classes_only_while_circuits_stay_small():
    import_lambeq()
    assert build(TAGGED, n_classes=3).ansatz.widths == {"n": 2, "s": 2}
    assert build([*TAGGED, "big_ADJ " * 4 + TAGGED[0]], n_classes=3).ansatz.widths == {
        "n": 1,
        "s": 2,
    }
    assert build(TAGGED, n_classes=3, noun_qubits=1).ansatz.widths == {"n": 1, "s": 2}


def test_an_unknown_word_is_named_and_takes_its_types_stand_in(ansatz):
    classifier = random_classifier(["cook_N stirs_TV soup_N"], ansatz=ansatz)
    with pytest.warns(QexecWarning, match="Unknown words get a trained stand-in: 'pilot'"):
        found = numbers(classifier, "Pilot stirs soup.")
    vocabulary, weights = classifier.model.vocabulary, classifier.weights
    cook, soup = (at for (word, _), at in vocabulary.starts.items() if word != "stirs")
    if ansatz == "spider":
        weights[cook : cook + 2] = (weights[cook : cook + 2] + weights[soup : soup + 2]) / 2
    else:
        weights[cook : cook + 3] = 0
    np.testing.assert_allclose(found, numbers(classifier, "cook stirs soup"), rtol=1e-6)


def test_an_unknown_word_takes_any_open_type_that_parses():
    reader = build(TAGGED, ansatz="spider").reader
    strange = reader.read(["zib stirs soup", "zib cook zob stew", "zib zob zub stew"])
    known = reader.read(["cook stirs soup", "busy cook stirs stew"])
    assert [d.shape for d in strange[:2]] == [d.shape for d in known]
    assert not isinstance(strange[2], InputError)


def test_new_types_follow_the_stated_rules():
    import_lambeq()
    classifier = random_classifier(TAGGED)
    with pytest.warns(QexecWarning, match="Known words with a new type .* stand-in: 'soup'"):
        retyped = numbers(classifier, "cook soup_TV stew")
    with pytest.warns(QexecWarning, match="Unknown words"):
        np.testing.assert_array_equal(retyped, numbers(classifier, "cook zib stew"))
    with pytest.warns(QexecWarning, match="Unknown words get a trained stand-in: 'zib'"):
        intransitive, adjective = (
            numbers(classifier, s) for s in ("cook zib", "zib cook stirs stew")
        )
    assert intransitive[0] in adjective  # Both words have two wires.
    with pytest.warns(QexecWarning, match="fixed, untrained weights: 'gives'"):
        assert numbers(classifier, "cook gives_DTV pilot soup")[:3].tolist() == [0.5] * 3


def test_a_noun_phrase_among_sentences_is_unified_or_refused_by_row(ansatz):
    mixed = [*TAGGED, "hot_ADJ soup_N"]
    with pytest.warns(QexecWarning, match="row 3: not of the type 's'"):
        classifier = random_classifier(mixed, ansatz=ansatz)
    assert classifier.predict_proba(mixed).shape == (4, 2)
    with pytest.raises(InputError, match="row 3: This has the type 'n', and the model reads"):
        random_classifier(TAGGED, ansatz=ansatz).predict(mixed)


def test_wide_and_unparsable_sentences_are_refused_together():
    wide = "big_ADJ " * 600 + TAGGED[0]
    with pytest.raises(InputError, match=r"(?s)row 1: Too many qubits: 1,205.*row 2: Cannot parse"):
        build([TAGGED[0], wide, "soup_N soup_N"], keep_cups=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ansatz": "iq"}, "Unknown ansatz 'iq'. Choose from: iqp"),
        ({"ansatz": "spider", "layers": 2}, "layers= is for circuits"),
        ({"sentence_qubits": 1, "n_classes": 3}, "1 output qubits cannot tell 3 classes apart"),
        ({"layers": 10**6}, "Too many layers"),
    ],
)
def test_bad_model_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        build(TAGGED, **options)


def test_the_spider_model_is_refused_on_shots():
    with pytest.raises(InputError, match="classical"):
        qexec.train("food-it", ansatz="spider", backend="aer")


def test_mixed_widths_keep_their_order_with_traced_rows():
    import_lambeq()
    sentences = [TAGGED[0], "big_ADJ " * 4 + TAGGED[0], "soup_N tastes_TV stew_N", TAGGED[1]]
    classifier = random_classifier(sentences)
    model, weights = classifier.model, classifier.weights
    batch = batch_of(model, weights, sentences)
    assert [batch.templates[shape].n_qubits for shape in batch.shapes] == [3, 7, 3, 4]
    alone = [execute(batch_of(model, weights, [s])).counts[0] for s in sentences]
    traced = jax.jit(model.angles)(weights, model.encode(Dataset(sentences)).rows)
    np.testing.assert_allclose(execute(batch._replace(angles=traced)).counts, alone, atol=1e-6)


def test_spiders_serve_more_than_two_classes():
    """lambeq has no spiders on several qubits. One multiplies its words' amplitudes."""
    import_lambeq()
    model = build(["hot soup"], n_classes=4, reader="spiders", ansatz="sim14")
    weights = np.random.default_rng(0).uniform(
        0, 2, len(model.initial_weights(np.random.default_rng(0)))
    )
    hot, soup, both = execute(batch_of(model, weights, ["hot", "soup", "hot soup"])).joint
    np.testing.assert_allclose(both, hot * soup, atol=1e-6)


def test_a_stored_model_reads_new_shapes_without_lambeq(tmp_path):
    import_lambeq()
    sentences = ["café_N don't_TV 3d_N", "hot_ADJ w[0]_N lambda_TV E_N"]
    new = [*sentences, "hot hot 3d don't hot café"]
    classifier = random_classifier(sentences)
    classifier.save(tmp_path / "model.json")
    script = (
        "import json, sys, qexec\n"
        "from qexec.datasets.dataset import Dataset\n"
        "stored = qexec.load(sys.argv[1])\n"
        "rows = stored.model.encode(Dataset(sys.argv[2:])).rows\n"
        "assert not {'lambeq', 'spacy', 'torch'} & set(sys.modules)\n"
        "print(json.dumps(stored.model.angles(stored.weights, rows).tolist()))"
    )
    command = [sys.executable, "-c", script, tmp_path / "model.json", *new]
    angles = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    np.testing.assert_array_equal(
        angles, batch_of(classifier.model, classifier.weights, new).angles
    )


def test_a_damaged_circuit_in_a_model_file_is_refused(tmp_path):
    import_lambeq()
    random_classifier(TAGGED).save(path := tmp_path / "model.json")
    good = path.read_text()
    for old, new in [('"CRz"', '"Rq"'), ('"n_qubits": 3', '"n_qubits": 2'), ('"_n": 3', '"_x": 3')]:
        path.write_text(good.replace(old, new))
        with pytest.raises(InputError, match="damaged"):
            qexec.load(path)


def test_pictures_show_words_as_text(ansatz):
    sentence = PHRASES[1][0].replace("pilot", "$\\x$")
    figures = sentence_figures(build([sentence], ansatz=ansatz), sentence)
    assert list(figures) == ["diagram", "network" if ansatz == "spider" else "circuit"]
    for figure in figures.values():
        figure.savefig(io.BytesIO(), format="png")  # As a formula, this word would raise.
        labels = " ".join(text.get_text() for text in figure.axes[0].texts)
        assert all(word in labels for word in ("soup", "that", "$\\x$", "tastes"))


def test_a_tensor_network_has_its_dots_where_wires_branch(monkeypatch):
    dots, corners = [], []
    monkeypatch.setattr(Sketch, "dot", lambda _, *point: dots.append(point))
    monkeypatch.setattr(Sketch, "line", lambda _, *points: corners.append(points[1]))
    sentence_figures(build(TAGGED, ansatz="spider", reader="stairs"), TAGGED[0])
    assert len(dots) == 2
    assert set(dots) <= set(corners)


@pytest.mark.parametrize("words", [1, 6, 60])
def test_a_long_sentence_keeps_its_class_where_the_sigmoid_saturates(words):
    classifier = qexec.from_lambeq(
        {"good_0__s": [2.0, 3.0]}, ["good"], classes=["a", "b"], ansatz="spider", reader="spiders"
    )
    assert classifier.predict(["good " * words]).tolist() == ["b"]
