"""The sequence and tree readers, and pairs: their circuits, and what they learn."""

import json
import subprocess
import sys

import numpy as np
import pytest
from lambeq import AtomicType, IQPAnsatz, Sim4Ansatz, stairs_reader
from lambeq.backend.grammar import Box as LambeqBox
from pytket import Circuit, OpType
from scipy.linalg import expm

import qexec
from qexec.circuits.reuse import without_resets
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, QexecWarning
from qexec.text.ansatz import ANSATZ_CLASSES, Ansatz
from qexec.text.lambeq_circuits import read_fragment
from qexec.text.word_boxes import box_on
from qexec.text.words import split_words

GOOD, BAD = ["good", "fine", "great"], ["bad", "dull", "awful"]
PAULI = {"x": np.array([[0, 1], [1, 0]]), "z": np.diag([1, -1])}
S = AtomicType.SENTENCE


def reviews(n, seed, negated=0.0):
    generator, labels = np.random.default_rng(seed), np.arange(n) % 2
    rows = []
    for label in labels:
        flips = int(generator.random() < negated)
        subject = [generator.choice(["the", "this"]), generator.choice(["film", "meal"]), "is"]
        words = [*subject, *["not"] * flips, generator.choice([BAD, GOOD][label ^ flips])]
        rows.append(" ".join(words))
    return rows, labels


def scrambled(model, seed=0):
    """The same classifier with every weight far from the identity."""
    weights = np.random.default_rng(seed).uniform(-0.5, 0.5, len(model.weights))
    return type(model)(model.model, weights, model.classes)


@pytest.fixture(scope="module")
def sequence():
    return qexec.train(*reviews(40, 0), steps=40).model


@pytest.fixture(scope="module")
def tree():
    return qexec.train(*reviews(40, 0), reader="tree", steps=40).model


def turn(axis, turns):
    return expm(-1j * np.pi * turns * PAULI[axis])


def box(named, name, wires="s", gain=1.0):
    a, b, c = (gain * named[f"{name}_{wires}_{wires}_{at}"] for at in range(3))
    return turn("x", c) @ turn("z", b) @ turn("x", a)


def test_text_is_split_at_punctuation_in_any_script():
    assert split_words("Wow... Didn't LIKE_V it!") == [
        *["wow", ".", ".", ".", "didn", "'", "t", "like", "it", "!"]
    ]
    assert split_words("हिन्दी.") == ["हिन्दी"]
    assert split_words("很好 snake_case") == ["很", "好", "snake_case"]


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("didn\u2019t \u201clike\u201d", 'didn\'t "like"'),
        ("\u2764\ufe0fsoup", "\u2764 soup"),
        ("👩\u200d🍳 cooks", "👩 🍳 cooks"),
        ("\ufeffde\u00adlicious\u200bsoup\u200f", "delicious soup"),
        ("很好\u3002", "很好"),
    ],
)
def test_the_keyboard_does_not_change_the_words(typed, plain):
    assert split_words(typed) == split_words(plain)


def test_a_sequence_is_the_product_of_its_words(sequence):
    model, words = scrambled(sequence), ["this", "film", "is", "good", "good"]
    named = model.parameters
    gains = np.arange(1, 6) ** named["EMPHASIS"]
    state = box(named, "START") @ turn("x", 0.25)[:, 0]
    for word, gain in zip(words, gains / np.linalg.norm(gains), strict=True):
        state = box(named, word, gain=gain) @ state
    expected = abs(box(named, "END") @ state) ** 2
    assert model.predict_proba([" ".join(words)])[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("discard", [True, False])
def test_a_tree_is_a_cascade_of_beam_splitters(discard):
    model = scrambled(qexec.train(*reviews(8, 0), reader="tree", discard=discard, steps=0).model)
    named, half = model.parameters, 0.5**0.5
    angles = [2 * named[f"MERGE_s@s_s@s_{at}"] for at in range(5)]
    trained = Circuit(2).Rx(angles[0], 0).Rx(angles[1], 1).Rz(angles[2], 0).Rz(angles[3], 1)
    splitter = np.array([[1, 0, 0, 0], [0, half, -half, 0], [0, half, half, 0], [0, 0, 0, 1]])
    unitary = splitter @ trained.CRx(angles[4], 0, 1).get_unitary()

    def merged(left, right):
        both = (unitary @ np.kron(left, right) @ unitary.conj().T).reshape(2, 2, 2, 2)
        return np.einsum("ajbj->ab", both) if discard else both[:, 0, :, 0]

    words = list(model.model.spreads)[:5]
    a, b, c, d, e = (np.outer(box(named, w)[:, 0], box(named, w)[:, 0].conj()) for w in words)
    last = box(named, "END") @ box(named, "START") @ turn("x", 0.25)
    joint = np.diag(last @ merged(merged(merged(a, b), c), merged(d, e)) @ last.conj().T).real
    found = model.infer([" ".join(words)])
    assert found.probabilities[0] == pytest.approx(joint / joint.sum(), abs=1e-5)
    assert found.survival[0] == pytest.approx(joint.sum(), abs=1e-5)


@pytest.mark.parametrize(("width", "layers"), [(1, 2), (2, 1), (3, 2)])
def test_the_default_box_is_lambeqs(width, layers):
    theirs, names = read_fragment(Sim4Ansatz({S: width}, layers)(LambeqBox("w", S, S)))
    ours = box_on(1, Ansatz("sim4", {"s": width}, layers))
    assert ours.gates == theirs.gates
    assert [(f"w_s_s_{at}", scale) for at, scale in ours.slots] == [
        (names[at], scale) for at, scale in theirs.slots
    ]


@pytest.mark.parametrize("name", ANSATZ_CLASSES)
def test_every_ansatz_starts_at_the_identity(name):
    circuit = Circuit(3)
    for gate in box_on(1, Ansatz(name, {"s": 3}, 2)).gates:
        circuit.add_gate(getattr(OpType, gate.name), [a or 0 for a in gate.angles], gate.qubits)
    assert abs(np.trace(circuit.get_unitary())) == pytest.approx(8)


@pytest.mark.parametrize(
    "options",
    [
        {"ansatz": "sim15", "sentence_qubits": 2},
        {"ansatz": "strongly-entangling", "reader": "tree"},
        {"ansatz": IQPAnsatz({S: 1}, 1)},
        {"reader": "tree", "discard": False},
        {"backend": "aer", "steps": 12},
    ],
)
def test_other_boxes_and_shots_learn(options):
    run = qexec.train(*reviews(40, 0), test=reviews(20, 1), seed=0, **{"steps": 30} | options)
    assert run.model.model.kind == "words"
    assert run.summary["test_accuracy"] == 1
    assert run.model.cost == ("hamming" if "backend" in options else "brier")


def test_it_learns_negation():
    run = qexec.train(*reviews(100, 0, negated=0.5), test=reviews(100, 1, negated=0.5))
    assert run.summary["test_accuracy"] == run.summary["survival"] == pytest.approx(1)


def test_it_learns_which_of_two_words_comes_first():
    generator = np.random.default_rng(0)
    rows = [list(generator.permutation(["cat", "dog", "a", "big", "sees"])) for _ in range(300)]
    labels = [row.index("cat") < row.index("dog") for row in rows]
    assert qexec.train([*map(" ".join, rows)], labels, holdout=0.3).summary["test_accuracy"] > 0.9


def test_many_classes_get_leads_that_outlast_noise():
    rows, labels = [f"it is {word}" for word in "abcdef"] * 40, np.arange(240) % 6
    ranked = np.sort(qexec.train(rows, labels).model.predict_proba(rows[:6]))
    assert (ranked[:, -1] - ranked[:, -2]).min() > 0.5


def test_many_classes_train_on_the_softmax_and_are_scored_on_shots():
    rows, labels = [f"it is {word}" for word in "abcde"] * 4, np.arange(20) % 5
    model = qexec.train(rows, labels, steps=60, cost="softmax").model
    scores = 20 * model.predict_proba(rows)
    expected = (np.log(np.exp(scores).sum(1)) - scores[np.arange(20), labels]).mean() / 10
    assert model.evaluate(rows, labels).cost == pytest.approx(expected, abs=1e-5)
    assert model.evaluate(rows, labels, shots=4096, seed=0).accuracy == 1


def test_a_word_learns_from_others_with_its_stem():
    start = qexec.train(["enjoyed it", "hated it", "enjoyable", "dire"], [1, 0, 1, 0], steps=0)
    named = qexec.train(["enjoyed it", "hated it"], [1, 0], init=start, steps=30).model.parameters
    assert named["enjoyable_s_s_0"] / named["enjoyed_s_s_0"] > 0.2
    assert named["dire_s_s_0"] == 0


def test_the_penalty_keeps_noise_from_being_learnt_by_heart():
    generator = np.random.default_rng(0)
    rows = [" ".join(f"w{at}" for at in generator.integers(300, size=8)) for _ in range(300)]
    labels = generator.integers(2, size=300)
    held, free = (qexec.train(rows, labels, steps=80, penalty=it) for it in (None, 0))
    assert held.summary["cost"] > 3 * free.summary["cost"]


def pairs(n, seed, relation):
    generator, ranks = np.random.default_rng(seed), ["none", "few", "many", "all"]
    drawn = generator.integers(4, size=(n, 2))
    rows = [tuple(f"{ranks[at]} of them left" for at in pair) for pair in drawn]
    return rows, relation(*drawn.T)


@pytest.mark.parametrize(
    ("relation", "reader"),
    [(np.equal, None), (np.greater, None), (lambda a, b: a % 2 == b % 2, "tree")],
)
def test_pairs_learn_likeness_and_one_way_relations(relation, reader):
    run = qexec.train(*pairs(120, 0, relation), test=pairs(60, 1, relation), reader=reader)
    assert run.summary["test_accuracy"] == run.summary["survival"] == pytest.approx(1)
    with pytest.raises(InputError, match="pair"):
        run.model.predict(["all of them left"])


@pytest.mark.parametrize("options", [{}, {"reader": "tree"}, {"sentence_qubits": 2}])
def test_the_chain_rule_matches_differences(options):
    rows = [("a liked c", "b"), ("c", "a likeds b b"), ("b", "c")]
    trained = scrambled(qexec.train(rows, [0, 1, 0], steps=0, **options).model)
    model, weights, generator = trained.model, trained.weights, np.random.default_rng(0)
    encoded = model.encode(Dataset(rows)).rows.take(np.array([1, 0]))
    slopes = generator.normal(size=model.angles(weights, encoded).shape)
    step = 1e-6 * generator.normal(size=len(weights))
    rise = model.angles(weights + step, encoded) - model.angles(weights - step, encoded)
    expected = (rise * slopes).sum() / 2
    assert model.pull_back(weights, encoded, slopes) @ step == pytest.approx(expected, rel=1e-6)


def test_unknown_words_change_nothing(sequence, tree):
    for model in (sequence, tree):
        with pytest.warns(QexecWarning, match=r"left out: 'zzz' \(3 of 5 words"):
            found = model.predict_proba(["zzz film zzz good", "zzz"])
        assert found[0] == pytest.approx(model.predict_proba(["Film good."])[0], abs=1e-6)
        assert found[1] == pytest.approx(0.5, abs=0.2)


def test_one_long_row_lengthens_no_other(sequence):
    rows = ["the film is good"] * 200 + ["dull " * 1500]
    with pytest.warns(QexecWarning, match="row 200: .* only the first and the last 500"):
        encoded = sequence.model.encode(Dataset(rows))
    arrays = [*encoded.rows.data.values(), *encoded.rows.common.values()]
    assert max(array.size for array in arrays) == 200 * (4 * 3 + 6) + 1000 * 3 + 6
    assert sequence.model.angles(sequence.weights, encoded.rows.take(np.arange(9))).shape == (9, 18)


@pytest.mark.parametrize(
    ("backend", "n_words", "noise"),
    [
        ({"backend": "aer"}, 50, 0),
        ({"backend": "aer", "device": "fake_kingston"}, 20, 0.2),
        ({"backend": "aer", "device": "fake_melbourne"}, 3, 0.2),
        ({"backend": "pytket", "device": "pytket.extensions.qulacs:QulacsBackend"}, 7, 0),
    ],
)
def test_a_tree_runs_with_resets_or_with_enough_qubits(tree, backend, n_words, noise):
    row = [" ".join(np.resize(["the", "film", "good", "is"], n_words))]
    found = tree.infer(row, shots=1024, seed=0, **backend)
    assert found.survival[0] == 1
    exact = tree.predict_proba(row, backend="qujax", device=backend["device"] if noise else None)
    assert found.probabilities == pytest.approx(exact, abs=2 / 1024**0.5)
    assert exact == pytest.approx(tree.predict_proba(row), abs=noise)


def test_a_tree_of_fifty_words_needs_six_qubits_or_else_fifty(tree):
    row = ["good " * 50]
    (template,) = tree.model.encode(Dataset(row)).templates
    assert (template.n_qubits, without_resets(template).n_qubits) == (6, 50)
    with pytest.raises(InputError, match=r"row 0: .*Reset.*fake_melbourne"):
        tree.predict(row, backend="aer", device="fake_melbourne")


def test_a_tree_follows_the_parse(monkeypatch):
    def parse(sentences, model):
        return [(s.split(), (1, 1, 1) if s[0] == "a" else (1, 2, 2)) for s in sentences]

    monkeypatch.setattr("qexec.text.word_rows.dependency_trees", parse)
    run = qexec.train(["a b c", "c b a"], [0, 1], reader="tree", reader_model="any", steps=30)
    assert run.summary["train_accuracy"] == 1
    model = run.model.model
    for row, boxes in {"a b c": {"MERGE", "MERGE-LEFT"}, "c b a": {"MERGE-LEFT"}}.items():
        circuit, _ = model.worded(Dataset([row]))
        used = set(map(model.design.box_of, circuit.symbols[circuit.words < 0]))
        assert (used - {"START", "END"}, circuit.template.n_qubits) == (boxes, 2)


def test_discarding_stairs_are_lambeqs_on_two_qubits():
    rows = ["a b c d", "d c a"]
    model = qexec.train(rows, [0, 1], reader="stairs", discard=True, steps=2).model
    ansatz, named = IQPAnsatz({S: 1}, 1, discard=True), qexec.to_lambeq(model)
    circuit = ansatz(stairs_reader.sentence2diagram(rows[0]))
    symbols = list(circuit.free_symbols)
    density = circuit.lambdify(*symbols)(*(named[it.name] for it in symbols)).eval(mixed=True)
    assert model.predict_proba(rows)[0] == pytest.approx(np.diag(density).real, abs=1e-5)
    assert model.model.encode(Dataset(["a b " * 25])).templates[0].n_qubits == 2


@pytest.mark.parametrize(
    ("rows", "options", "kind"),
    [
        (["a b", "b c"], {"ansatz": "iqp", "layers": 2, "keep_cups": False}, "words"),
        (["a_N b_IV", "c_N b_IV"], {}, "sentences"),
        (["a_N b_IV", "c_N b_IV"], {"reader": "sequence"}, "words"),
    ],
)
def test_the_default_reader(rows, options, kind):
    assert qexec.train(rows, [0, 1], steps=0, **options).model.model.kind == kind


@pytest.mark.parametrize(
    "options",
    [{"ansatz": "spider"}, {"reader_model": "any"}, {"noun_qubits": 0}, {"keep_cups": True}],
)
def test_options_for_grammar_keep_the_parser(options, monkeypatch):
    def pipeline(model):
        raise InputError("spaCy was asked")

    monkeypatch.setattr("qexec.text.dependency._pipeline", pipeline)
    with pytest.raises(InputError, match="spaCy was asked"):
        qexec.train(["only here", "and here"], [0, 1], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discard": True}, "discard= does not apply to reader='sequence'"),
        ({"reader": "cups", "discard": True}, "cut words off"),
        ({"reader": "tree", "noun_qubits": 2}, "noun_qubits= does not apply"),
        ({"reader": "sequence", "ansatz": "spider"}, "does not apply"),
        ({"sentence_qubits": 1}, "cannot tell 3 classes apart"),
        ({"ansatz": IQPAnsatz({S: 2}, 1, n_ancillas=1)}, "adds qubits"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        qexec.train(["a b", "b c", "c a"], [0, 1, 2], **options)


def test_pairs_are_refused_by_readers_of_grammar():
    with pytest.raises(InputError, match="Pairs of sentences need reader='sequence' or 'tree'"):
        qexec.train([("a", "b"), ("b", "a")], [0, 1], reader="cups")


@pytest.mark.parametrize("options", [{}, {"shots": 16, "seed": 0}, {"reader": "tree"}])
def test_resuming_equals_one_longer_run(options, tmp_path):
    data = reviews(20, 0, negated=0.3)
    qexec.train(*data, steps=3, batch_size=4, out=tmp_path / "run", **options)
    whole = qexec.train(*data, steps=6, batch_size=4, **options).model
    assert qexec.resume(tmp_path / "run", steps=6).model.weights == pytest.approx(whole.weights)


def test_fine_tuning_forgets_no_word_that_it_does_not_see(sequence):
    tuned = qexec.train(["the film is good", "the film is bad"], [1, 0], init=sequence).model
    before, after = sequence.parameters, tuned.parameters
    assert after["awful_s_s_0"] == pytest.approx(before["awful_s_s_0"], abs=1e-3)
    assert abs(before["awful_s_s_0"]) > 0.1
    assert after["bad_s_s_0"] != pytest.approx(before["bad_s_s_0"])


def test_it_predicts_numbers():
    rows, labels = reviews(40, 0)
    run = qexec.train(rows, 3.0 * labels + 1, task="regression", steps=60)
    assert run.summary["train_r2"] > 0.95


def test_a_damaged_model_is_refused(sequence, tmp_path):
    sequence.save(file := tmp_path / "model.json")
    stored = json.loads(file.read_text())
    stored["model"]["n_readout"] = 2
    file.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="wider than a wire"):
        qexec.load(file)


def test_the_default_loads_no_lambeq_torch_or_jax():
    program = (
        "import sys, qexec; qexec.train(['a b', 'b c', 'c a'], [0, 1, 2], steps=2);"
        "assert not {'lambeq', 'torch', 'spacy', 'jax'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
