"""lambeq's rewrite rules and reader objects on text, against lambeq's own circuits."""

import copy

import numpy as np
import pytest
from sentence_oracles import (
    PHRASES,
    SENTENCES,
    import_lambeq,
    lambeq_diagram,
    lambeq_probabilities,
    numpy_model,
    texts,
)

import qexec
from qexec.errors import InputError, QexecWarning
from qexec.text.rewriting import RULES

_N, _TV, _IV, _PRE = "n", "n.r s n.l", "n.r s", "n.r s s.l n"
_DETERMINED = "the_DET cook_N stirs_TV soup_N", ["n n.l", _N, _TV, _N], [(1, 2), (0, 3), (5, 6)]
_BEFORE_THE_VERB = [_N, _PRE, _IV], [(0, 1), (4, 5), (3, 6)]
CASES = {
    "auxiliary": ("cook_N does_AUX stir_IV", *_BEFORE_THE_VERB),
    "preadverb": ("cook_N often_ADV stirs_IV", *_BEFORE_THE_VERB),
    "connector": ("but_ADV cook_N stirs_IV", ["s s.l", _N, _IV], [(2, 3), (1, 4)]),
    "determiner": _DETERMINED,
    "curry": _DETERMINED,
    "coordination": (
        "cook_N and_CONJ pilot_N stir_IV",
        [_N, "n.r n n.l", _N, _IV],
        [(0, 1), (3, 4), (2, 5)],
    ),
    "postadverb": (
        "cook_N stirs_IV well_X",
        [_N, _IV, "s.r n.r.r n.r s"],
        [(2, 3), (1, 4), (0, 5)],
    ),
    "prepositional_phrase": (
        "cook_N stirs_IV at_X home_N",
        [_N, _IV, "s.r n.r.r n.r s n.l", _N],
        [(2, 3), (1, 4), (0, 5), (7, 8)],
    ),
    "subject_rel_pronoun": PHRASES[0],
    "object_rel_pronoun": PHRASES[1],
}
PLAIN, LABELS = ["ada stirs hot soup", "ben debugs code"], ["food", "it"]


def iqp(lambeq):
    return lambeq.IQPAnsatz({lambeq.AtomicType.NOUN: 1, lambeq.AtomicType.SENTENCE: 1}, n_layers=2)


def assert_as_in_lambeq(model, sentences, diagrams):
    circuits = [iqp(import_lambeq())(diagram) for diagram in diagrams]
    theirs = numpy_model(circuits)
    assert set(qexec.to_lambeq(model, theirs)) == set(model.parameters)
    expected = lambeq_probabilities(theirs, circuits)
    np.testing.assert_allclose(model.predict_proba(sentences), expected, atol=1e-5)


def test_every_rule_of_lambeq_is_offered_and_tested():
    assert set(import_lambeq().Rewriter.available_rules()) == set(RULES) == set(CASES)


@pytest.mark.parametrize("rule", RULES)
def test_a_stored_rule_gives_the_circuits_of_lambeq(rule, tmp_path):
    lambeq, (tagged, types, _) = import_lambeq(), CASES[rule]
    words = [token.rpartition("_")[0] for token in tagged.split()]
    lines = (
        f"{word}\t{type_.replace(' ', '@')}\n" for word, type_ in zip(words, types, strict=True)
    )
    (lexicon := tmp_path / "lexicon.tsv").write_text("".join(lines))
    sentence, plain = " ".join(words), lambeq_diagram(*CASES[rule])
    rewritten = lambeq.Rewriter([rule])(plain)
    assert rewritten != plain
    options = {"lexicon": lexicon, "layers": 2, "steps": 3, "out": tmp_path / "run"}
    qexec.train([sentence] * 2, [0, 1], rewrite=rule, **options)
    assert_as_in_lambeq(qexec.load(tmp_path / "run"), [sentence], [rewritten])


def test_rules_save_qubits_and_reach_new_sentences_and_diagrams():
    lambeq = import_lambeq()
    sentences, stock = [_DETERMINED[0], SENTENCES[0][0]], lambeq.Rewriter(["determiner", "curry"])
    model = qexec.train(sentences, LABELS, rewrite=copy.deepcopy(stock), steps=2).model
    assert model.model.store().reader.rewrite == ("determiner", "curry")
    assert model.infer(sentences, backend="aer", dry_run=True).details["qubits"] == 2
    found = model.predict_proba(["cook stirs soup", "cook stirs the soup"])
    np.testing.assert_allclose(found[0], found[1], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba([lambeq_diagram(*_DETERMINED)]), found[:1])


def test_a_rule_that_matches_nothing_is_named():
    import_lambeq()
    with pytest.warns(QexecWarning, match="changes nothing by 'auxiliary'. A rule"):
        qexec.train(texts(SENTENCES[:2]), LABELS, rewrite="auxiliary, curry", steps=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rewrite": "determiners"}, "Unknown rewrite rule 'determiners'. Choose from: auxiliary"),
        ({"rewrite": "custom"}, "Unknown rewrite rule"),
        ({"rewrite": 3}, "rewrite= cannot be 3"),
        ({"reader": "custom"}, "Unknown reader"),
        ({"reader": len}, "an instance of lambeq's Reader"),
    ],
)
def test_bad_rules_and_readers_are_refused(options, message):
    import_lambeq()
    with pytest.raises(InputError, match=message):
        qexec.train(texts(SENTENCES[:2]), LABELS, **options)


def test_an_own_rewriter_is_asked_for_again(tmp_path):
    lambeq, cases = import_lambeq(), SENTENCES[:2]
    rewriter = lambeq.Rewriter([lambeq.UnknownWordsRewriteRule({"cook", "stirs", "busy"})])
    sentences, run = texts(cases), tmp_path / "run"
    qexec.train(sentences, LABELS, rewrite=rewriter, layers=2, steps=2, out=run)
    with pytest.raises(InputError, match=r"qexec.load\(run, rewrite=...\)"):
        qexec.load(run).predict(sentences)
    with pytest.raises(InputError, match="keeps its rewrite rules"):
        qexec.load(run, rewrite="curry")
    diagrams = [rewriter(lambeq_diagram(*case)) for case in cases]
    assert_as_in_lambeq(qexec.load(run, rewrite=rewriter), sentences, diagrams)


@pytest.mark.parametrize("name", ["spiders", "cups", "stairs", "bag_of_words", "word_sequence"])
def test_lambeqs_stock_readers_are_stored_by_name(name, tmp_path):
    reader = getattr(import_lambeq(), f"{name}_reader")
    qexec.train(PLAIN, LABELS, reader=copy.deepcopy(reader), layers=2, steps=2, out=tmp_path)
    assert_as_in_lambeq(qexec.load(tmp_path), PLAIN, reader.sentences2diagrams(PLAIN))


def linear_reader():
    lambeq = import_lambeq()
    noun = lambeq.AtomicType.NOUN
    return lambeq.LinearReader(lambeq.backend.Box("JOIN", noun @ noun, noun).to_diagram(), noun)


def tree_reader():
    lambeq = import_lambeq()
    noun = lambeq.CCGType.NOUN

    class RightBranching(lambeq.CCGParser):
        def __init__(self):
            self.verbose = "suppress"

        def sentences2trees(self, sentences, *_, **__):
            return [self.tree(*sentence.split()) for sentence in sentences]

        def tree(self, first, *rest):
            if not rest:
                return lambeq.CCGTree(first, biclosed_type=noun)
            children = [lambeq.CCGTree(first, biclosed_type=noun << noun), self.tree(*rest)]
            return lambeq.CCGTree(rule="FA", biclosed_type=noun, children=children)

    return lambeq.TreeReader(ccg_parser=RightBranching())


@pytest.mark.parametrize("make", [linear_reader, tree_reader])
def test_an_own_reader_trains_loads_resumes_and_fine_tunes(make, tmp_path):
    reader, sentences = make(), ["Ada stirs hot soup .", "ben debugs code"]
    diagrams = reader.sentences2diagrams(sentences)
    qexec.train(sentences, LABELS, reader=reader, layers=2, steps=2, out=tmp_path)
    asked = rf"a '{type(reader).__name__}'.*qexec.load\(run, reader=...\)"
    with pytest.raises(InputError, match=asked):
        qexec.resume(tmp_path, steps=3).model.predict(sentences)
    with pytest.raises(InputError, match="keeps its reader"):
        qexec.load(tmp_path, reader="cups")
    assert qexec.load(tmp_path).predict(diagrams).shape == (2,)
    for model in (
        qexec.resume(tmp_path, steps=4, reader=reader).model,
        qexec.load(tmp_path, reader=reader),
        qexec.train(sentences, LABELS, init=tmp_path, reader=reader, steps=1).model,
    ):
        assert_as_in_lambeq(model, sentences, diagrams)


def test_an_own_readers_failures_are_named_by_row():
    lambeq = import_lambeq()

    class Picky(lambeq.Reader):
        def sentence2diagram(self, sentence, tokenised=False):
            return {"a b": lambeq.cups_reader.sentence2diagram("a b"), "c d": None}[sentence]

    with pytest.raises(InputError, match=r"(?s)row 1: Picky cannot parse.*row 2: Picky failed"):
        qexec.train(["a b", "c d", "e f"], [0, 1, 0], reader=Picky())
