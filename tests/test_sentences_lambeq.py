"""Class probabilities and weights against lambeq's own models."""

import itertools
import json

import numpy as np
import pytest
from oracles import assert_counts_fit
from pytket import Circuit
from sentence_oracles import (
    PHRASES,
    SENTENCES,
    batch_of,
    build,
    execute,
    import_lambeq,
    lambeq_diagram,
    lambeq_diagrams,
    lambeq_probabilities,
    lambeq_vectors,
    numpy_model,
    texts,
)

import qexec
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, QexecWarning
from qexec.measurements.request import Batch
from qexec.text.ansatz import ANSATZ_CLASSES

SHOTS = 1_000_000_000


@pytest.fixture(scope="module")
def lambeq():
    return import_lambeq()


def sizes(n=1, s=1):
    from lambeq.backend.grammar import Ty

    return {Ty("n"): n, Ty("s"): s}


def imported(model, inputs, **options):
    classifier = qexec.from_lambeq(model, inputs, **options)
    return batch_of(classifier.model, classifier.weights, inputs)


def assert_exact(pairs):
    batches, expected = zip(*pairs, strict=True)
    tally = execute(Batch.join(batches))
    np.testing.assert_allclose(tally.probabilities, np.concatenate(expected), atol=1e-5)


@pytest.mark.parametrize("outputs", [1, 2])
def test_every_shape_and_ansatz_agrees_exactly_and_on_aer(lambeq, outputs):
    batches, expected = [], []
    groups = [(SENTENCES, 1, outputs), (PHRASES, outputs, 1)]
    for (name, class_name), (cases, n, s) in itertools.product(ANSATZ_CLASSES.items(), groups):
        ansatz = getattr(lambeq, class_name)(sizes(n, s), n_layers=1)
        circuits = [ansatz(lambeq.RemoveCupsRewriter()(d)) for d in lambeq_diagrams(cases)]
        model = numpy_model(circuits)
        probabilities = lambeq_probabilities(model, circuits)
        for keep_cups in (False, True):
            options = {"noun_qubits": n, "sentence_qubits": s, "keep_cups": keep_cups}
            batches.append(imported(model, texts(cases), ansatz=name, **options))
            expected.append(probabilities)
    batch, expected = Batch.join(batches), np.concatenate(expected)
    np.testing.assert_allclose(execute(batch).probabilities, expected, atol=1e-5)
    tally = execute(batch, SHOTS, backend="aer")
    assert tally.kept.min() > 0 and np.median(tally.kept) > 1e6
    assert_counts_fit(tally.counts, tally.kept[:, None], expected, slack=1e-5)


def test_removing_cups_leaves_one_qubit_for_each_wire(lambeq):
    def widths(**options):
        batches = (batch_of(m := build(texts(cases), **options), weights(m), texts(cases))
                   for cases in (SENTENCES, PHRASES))  # fmt: skip
        return [template.n_qubits for batch in batches for template in batch.templates]

    def weights(model):
        return model.initial_weights(np.random.default_rng(0))

    assert widths() == [3, 4, 4, 5, 5]
    assert widths(keep_cups=True) == [5, 7, 7, 9, 9]


def test_survival_is_that_of_lambeqs_circuit(lambeq):
    ansatz = lambeq.IQPAnsatz(sizes(), n_layers=1)
    circuits = [ansatz(diagram) for diagram in lambeq_diagrams(SENTENCES)]
    model = numpy_model(circuits)
    bound = (c.lambdify(*model.symbols)(*model.weights) for c in circuits)
    # lambeq scales each cup by 2, which is what transposing a word gains.
    norms = np.array([np.sum(np.abs(circuit.eval()) ** 2) for circuit in bound])
    batches = [imported(model, texts(SENTENCES), keep_cups=keep) for keep in (False, True)]
    survival = execute(Batch.join(batches)).survival
    np.testing.assert_allclose(survival, [*norms, *norms / [4, 8, 8]], rtol=1e-4)


def test_own_diagrams_circuits_and_ansaetze_agree(lambeq):
    from lambeq.backend.quantum import H

    plain = lambeq_diagrams(SENTENCES)
    rewritten = [lambeq.RemoveCupsRewriter()(diagram) for diagram in plain]
    curried = [lambeq.Rewriter(["curry"])(diagram) for diagram in plain]
    pairs = []
    for ansatz, diagrams in [
        (lambeq.IQPAnsatz(sizes(), 2, n_single_qubit_params=2), plain),
        (lambeq.IQPAnsatz(sizes(n=0), 1), plain),
        (lambeq.IQPAnsatz(sizes(), 1, n_ancillas=1, postselection_basis=H), plain[:1]),
        (lambeq.IQPAnsatz(sizes(), 1, n_ancillas=1, discard=True), plain[:1]),
        (lambeq.IQPAnsatz(sizes(), 1, n_ancillas=1, discard=True), rewritten[:1]),
        (lambeq.Sim14Ansatz(sizes(), 1), rewritten),
        (lambeq.Sim15Ansatz(sizes(n=2), 1), curried[:1]),
        (lambeq.Sim4Ansatz(sizes(), 1), [diagram.normal_form() for diagram in curried]),
    ]:
        circuits = [ansatz(diagram) for diagram in diagrams]
        model = numpy_model(circuits)
        expected = lambeq_probabilities(model, circuits)
        pairs += [(imported(model, diagrams, ansatz=ansatz), expected)]
        pairs += [(imported(model, circuits), expected)]
    assert_exact(pairs)


def test_readers_without_grammar_are_lambeqs(lambeq):
    sentences = ["soup", "cook stirs soup", "soup stirs hot hot soup"]
    pairs = []
    for name in ("spiders", "cups", "stairs"):
        diagrams = getattr(lambeq, f"{name}_reader").sentences2diagrams(sentences)
        circuits = [lambeq.Sim14Ansatz(sizes(), 1)(diagram) for diagram in diagrams]
        model = numpy_model(circuits)
        batch = imported(model, sentences, reader=name, ansatz="sim14")
        pairs.append((batch, lambeq_probabilities(model, circuits)))
    assert_exact(pairs)


def random_trees(rng, count):
    """Dependency trees, many with crossing arcs, as diagrams that lambeq has type-checked."""
    from lambeq.backend import grammar

    from qexec.text.dependency import tree_shape
    from qexec.text.lambeq_objects import lambeq_type

    for _ in range(count):
        order = rng.permutation(rng.integers(2, 6))
        heads = {word: order[rng.integers(max(at, 1))] for at, word in enumerate(order)}
        diagram = grammar.Id()
        for at, box in enumerate(tree_shape(tuple(int(heads[w]) for w in sorted(heads)))):
            if box.role == "word":
                theirs = grammar.Word(f"w{at}", lambeq_type(box.cod))
            else:
                theirs = getattr(grammar, box.role.title())(*lambeq_type(box.dom))
            diagram = diagram.then_at(theirs, box.offset)
        yield diagram


def test_random_trees_with_swaps_agree(lambeq):
    diagrams = list(random_trees(np.random.default_rng(0), 12))
    assert sum(any(box.name == "SWAP" for box in d.boxes) for d in diagrams) >= 3
    circuits = [lambeq.Sim15Ansatz(sizes(), 1)(diagram) for diagram in diagrams]
    model = numpy_model(circuits)
    batch = imported(model, diagrams, ansatz="sim15")
    words = [sum(box.name[0] == "w" for box in diagram.boxes) for diagram in diagrams]
    assert [batch.templates[shape].n_qubits for shape in batch.shapes] == words
    assert_exact([(batch, lambeq_probabilities(model, circuits))])


def test_circuits_that_lambeq_cannot_send_to_pytket_agree(lambeq):
    from lambeq.backend import Symbol
    from lambeq.backend import quantum as q

    a, b = Symbol("E"), Symbol("don't-3d")
    start = q.Ket(0, 1, 0) >> q.H @ q.Ry(a) @ q.Rx(0.3)
    gates = start.CRy(0.5 * b, 2, 0).CY(0, 2).Rz(0.0, 1).S(0).T(2).CCX(0, 2, 1).CRx(-a, 0, 2)
    gates = (gates >> q.S.dagger() @ q.SWAP).Y(1).H(0).H(1).CCZ(2, 1, 0).H(2)
    circuits = [gates >> q.Bra(1) @ q.Id(2), gates >> q.Id(1) @ q.Discard() @ q.Id(1)]
    model = numpy_model(circuits)
    expected = lambeq_probabilities(model, circuits)
    measured = [circuit >> q.Measure() @ q.Measure() for circuit in circuits]
    assert_exact([(imported(model, circuits), expected), (imported(model, measured), expected)])


def test_spider_model_is_lambeqs(lambeq):
    from lambeq.backend.tensor import Dim

    rng = np.random.default_rng(0)
    sentences = ["soup", "cook stirs hot soup"]
    plain = lambeq_diagrams(SENTENCES)
    cases = [
        (texts(SENTENCES), plain, 2, 3, {}),
        (texts(PHRASES), lambeq_diagrams(PHRASES), 3, 2, {}),
    ]
    trees = list(random_trees(rng, 12)) + [lambeq.Rewriter(["curry"])(d) for d in plain]
    cases.append((trees, trees, 2, 3, {}))
    for name in ("spiders", "cups", "stairs"):
        diagrams = getattr(lambeq, f"{name}_reader").sentences2diagrams(sentences)
        cases.append((sentences, diagrams, 2, 3, {"reader": name}))
    for inputs, diagrams, n, s, options in cases:
        ansatz = lambeq.SpiderAnsatz(sizes(Dim(n), Dim(s)))
        networks = [ansatz(diagram) for diagram in diagrams]
        symbols = sorted({symbol for network in networks for symbol in network.free_symbols})
        values = {symbol.name: rng.uniform(-1, 1, symbol.size) for symbol in symbols}
        ours = qexec.from_lambeq(values, inputs, classes=list("abc"), ansatz=ansatz, **options)
        tally = ours.model.tally(ours.weights, ours.model.encode(Dataset(inputs)), None)
        expected = 1 / (1 + np.exp(-lambeq_vectors(networks, values)))
        np.testing.assert_allclose(tally.counts, expected, atol=1e-6)
        np.testing.assert_equal(qexec.to_lambeq(ours), values)


def test_spider_weights_go_to_and_from_pytorch(lambeq):
    from lambeq.backend.tensor import Dim

    ansatz = lambeq.SpiderAnsatz(sizes(Dim(4), Dim(2)))
    diagrams = lambeq_diagrams(SENTENCES)
    networks = [ansatz(diagram) for diagram in diagrams]
    ours = qexec.train(diagrams, [0, 1, 0], ansatz=ansatz, steps=2, seed=0).model
    theirs = lambeq.PytorchModel.from_diagrams(networks)
    qexec.to_lambeq(ours, theirs)
    vectors = ours.model.vectors(ours.weights, ours.model.encode(Dataset(diagrams)).rows)
    np.testing.assert_allclose(theirs(networks).detach(), vectors, rtol=1e-5)
    back = qexec.from_lambeq(theirs, diagrams, ansatz=ansatz)
    np.testing.assert_allclose(back.weights, ours.weights, rtol=1e-6)


def test_trained_weights_predict_the_same_in_lambeq(lambeq, tmp_path):
    names = "3d_N don't_TV a-b,c:d_N", "E_N w[0]_TV café_au_lait_N", "pilot_N don't_TV E_N"
    diagrams = [lambeq_diagram(text, *SENTENCES[0][1:]) for text in names]
    ansatz = lambeq.IQPAnsatz(sizes(), 2)
    qexec.train(diagrams[:2], ["no", "yes"], ansatz=ansatz, steps=3, seed=0).model.save(
        tmp_path / "m"
    )
    ours, circuits = qexec.load(tmp_path / "m"), [ansatz(diagram) for diagram in diagrams]
    theirs = lambeq.NumpyModel.from_diagrams(circuits)
    with pytest.warns(QexecWarning, match="'pilot'"):
        qexec.to_lambeq(ours, theirs)
    assert set(qexec.to_lambeq(ours)) == {s.name for s in theirs.symbols if "pilot" not in s.name}
    for inputs in (diagrams, circuits, list(names)):
        with pytest.warns(QexecWarning, match=r"stand-in: 'pilot' \(1 of 9 words, 11.1%\)\.$"):
            np.testing.assert_allclose(ours.predict_proba(inputs), theirs(circuits), atol=1e-5)


def test_weights_of_another_ansatz_are_refused(lambeq, tmp_path):
    circuits = [lambeq.IQPAnsatz(sizes(), 2)(diagram) for diagram in lambeq_diagrams(SENTENCES)]
    model, sentences = numpy_model(circuits), texts(SENTENCES)
    values = dict(zip(model.symbols, model.weights, strict=True))
    for weights, options, message in [
        (model, {}, "'busy__n@n.l' has 2 weights in lambeq, and 1 here"),
        (model, {"layers": 3}, "has 2 weights in lambeq, and 3 here"),
        (model, {"reader": "cups"}, "no weights for 'START__s'"),
        (model, {"ansatz": "spider"}, "no weights for"),
        (dict(list(values.items())[1:]), {"layers": 2}, "no value for 'busy__n@n.l_0'"),
        (values | {"x": float("nan")}, {"layers": 2}, "'x' is not a finite"),
        (tmp_path / "model.lt", {}, "never opens"),
    ]:
        with pytest.raises(InputError, match=message):
            qexec.from_lambeq(weights, sentences, **options)


def test_an_ansatz_that_looks_at_words_is_refused(lambeq):
    ansatz = lambeq.IQPAnsatz(sizes(), 1, n_ancillas=lambda box: int(box.name == "soup"))
    with pytest.raises(InputError, match=r"treats 'soup' unlike.*pass the circuits"):
        build(lambeq_diagrams(SENTENCES), ansatz=ansatz)


def test_a_circuit_with_other_outputs_is_refused_by_row(lambeq):
    diagrams = lambeq_diagrams(SENTENCES + PHRASES[:1])
    circuits = [lambeq.IQPAnsatz(sizes(s=2), 1)(diagram) for diagram in diagrams]
    with pytest.raises(InputError, match="row 3: This has 1 output qubits, and the model reads 2"):
        build(circuits)


def test_a_stored_model_of_an_own_ansatz_says_what_it_cannot_build(lambeq):
    model = build(texts(SENTENCES), ansatz=lambeq.IQPAnsatz(sizes(), 1))
    stored = type(model).from_json(json.loads(json.dumps(model.to_json())))
    with pytest.raises(InputError, match=r"row 0: .*holds no circuit for a word of this size"):
        stored.encode(Dataset(["cook gives_DTV pilot soup"]))


@pytest.mark.parametrize(
    ("sentences", "named"),
    [
        (["cook stirs .", "pilot flies ."], r"'\.'"),
        (["cook stirs soup.", "soup boils"], r"'soup\.'"),
        (["Cook stirs", "pilots cook"], "'Cook', 'cook'"),
    ],
)
def test_weights_that_text_cannot_reach_are_refused(lambeq, sentences, named):
    diagrams = lambeq.spiders_reader.sentences2diagrams(sentences)
    circuits = list(map(lambeq.IQPAnsatz(sizes(), 1), diagrams))
    theirs = numpy_model(circuits)
    with pytest.raises(InputError, match=f"separate weights for {named}"):
        qexec.from_lambeq(theirs, sentences, reader="spiders")
    ours = qexec.from_lambeq(theirs, diagrams).predict_proba(diagrams)
    np.testing.assert_allclose(ours, lambeq_probabilities(theirs, circuits), atol=1e-5)


def test_imported_words_outside_the_examples_keep_their_types(lambeq, tmp_path):
    circuits = list(map(lambeq.IQPAnsatz(sizes(), 1), lambeq_diagrams(SENTENCES)))
    theirs, examples = numpy_model(circuits), tmp_path / "labelled.txt"
    examples.write_text("0 cook_N stirs_TV soup_N\n1 soup_N stirs_TV cook_N\n")
    ours = qexec.from_lambeq(theirs, examples)
    found = ours.predict_proba(["cook stirs soup", "busy cook stirs stew", "pilot tastes hot soup"])
    np.testing.assert_allclose(found, lambeq_probabilities(theirs, circuits), atol=1e-5)
    assert ours.model.reader.lexicon["hot"] == ("n@n.l",)


def test_a_capital_in_a_diagram_finds_the_word_trained_from_text(lambeq):
    text, *grammar = SENTENCES[0]
    circuit = lambeq.IQPAnsatz(sizes(), 1)(lambeq_diagram(*SENTENCES[0]))
    ours = qexec.from_lambeq(numpy_model([circuit]), [text])
    capitals = lambeq_diagram(text.upper(), *grammar)
    np.testing.assert_array_equal(ours.predict_proba([capitals]), ours.predict_proba([text]))


def test_other_objects_than_those_wanted_are_named(lambeq):
    from lambeq.backend.grammar import Ty
    from lambeq.backend.tensor import Dim

    (diagram,) = lambeq_diagrams(SENTENCES[:1])
    circuit = lambeq.IQPAnsatz(sizes(), 1)(diagram)
    for inputs, ansatz, message in [
        ([diagram], lambeq.IQPAnsatz, "the class IQPAnsatz. Give an instance"),
        ([diagram], lambeq.IQPAnsatz({Ty("n"): 1}, 1), r"no size for the type Ty\(s\)"),
        ([diagram, circuit], None, "row 1: This is a lambeq circuit"),
        ([Circuit(1)], None, r"not pytket\S*Circuit"),
        ([lambeq.SpiderAnsatz(sizes(Dim(2), Dim(2)))(diagram)], None, "a tensor network"),
    ]:
        with pytest.raises(InputError, match=message):
            build(inputs, ansatz=ansatz)
    theirs = numpy_model([circuit])
    assert qexec.from_lambeq(theirs, [circuit], classes=[np.int64(1), "a"]).classes == (1, "a")
    with pytest.raises(InputError, match="two or more different labels"):
        qexec.from_lambeq(theirs, [circuit], classes=2)
    with pytest.raises(InputError, match="Expected a trained model, not a str"):
        qexec.to_lambeq("runs/food-it")
