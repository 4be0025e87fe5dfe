"""From text to diagrams."""

import itertools
import json
import sys
from functools import cache
from importlib.metadata import version

import numpy as np
import pytest
from sentence_oracles import PHRASES, SENTENCES, import_lambeq, lambeq_diagram

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.text.dependency import DEFAULT_MODEL, tree_shape
from qexec.text.diagram import wiring
from qexec.text.lambeq_objects import read_diagram
from qexec.text.parser import parse
from qexec.text.reader import Reader, choose_reader
from qexec.text.refusals import accept
from qexec.text.types import NOUN, SENTENCE, Atom, spell, types_of


def read(*sentences, lexicon=None, **options):
    data = Dataset(list(sentences), lexicon=lexicon)
    return accept(data, choose_reader(data, options).read(data.inputs))


def types(diagram):
    return [spell(box.cod) for box in diagram.shape if box.role == "word"]


def links(shape):
    """The pairs of words that cups join, after checking that each cup joins adjoints."""
    nodes = wiring(shape).nodes
    legs = {w: (n.word, a) for n in nodes for w, a in zip(n.outputs, n.box.cod, strict=True)}
    cups = [[legs[wire] for wire in node.inputs] for node in nodes if node.box.role == "cup"]
    assert all(left.adjoint(1) == right for (_, left), (_, right) in cups)
    return sorted((left, right) for (left, _), (right, _) in cups)


@pytest.mark.parametrize("case", SENTENCES + PHRASES, ids=lambda case: case[0])
def test_tagged_text_gives_the_diagram_built_in_lambeq(case):
    (ours,), theirs = read(case[0]), read_diagram(lambeq_diagram(*case))
    assert (ours.words, types(ours)) == (theirs.words, types(theirs))
    assert links(ours.shape) == links(theirs.shape)


@pytest.mark.parametrize(
    "text",
    [
        "the_DET cook_N will_AUX often_ADV stir_V soup_N slowly_ADV",
        "cook_N gives_DTV pilot_N soup_N in_PREP bowls_N",
        "cook_N sleeps_IV at_PREP home_N and_CONJ pilot_N and_CONJ crew_N eat_IV",
        "cook_N sleeps_IV and_CONJ stirs_TV soup_N",
        "soup_N that_RPRON cook_N who_RPRON sleeps_IV stirs_TV boils_IV",
    ],
)
def test_each_tag_takes_part_in_a_sentence(text):
    (diagram,) = read(text)
    assert wiring(diagram.shape).output_type == (SENTENCE,)
    assert {word for pair in links(diagram.shape) for word in pair} == set(range(len(text.split())))


def test_an_ambiguous_word_takes_the_type_that_parses():
    lexicon = [("fish", "TV"), ("fish", "N"), ("Fish", "n.r @ s"), ("cooks", "N"), ("cooks", "V")]
    first, second = read("cooks fish", "fish cooks fish", lexicon=lexicon)
    assert (types(first), types(second)) == (["n", "n.r@s"], ["n", "n.r@s@n.l", "n"])


@cache
def reduces(atoms, target):
    """By trying every cup."""
    cups = (at for at in range(len(atoms) - 1) if atoms[at].adjoint(1) == atoms[at + 1])
    return atoms == (target,) or any(reduces(atoms[:at] + atoms[at + 2 :], target) for at in cups)


def test_the_parser_finds_the_cheapest_parse_whenever_there_is_one():
    rng, parsed = np.random.default_rng(0), 0

    def choices():
        atoms = (rng.integers(-1, 2, rng.integers(1, 4)).tolist() for _ in range(3))
        distinct = dict.fromkeys(tuple(Atom("n", z) for z in zs) for zs in atoms)
        return tuple((type_, int(rng.integers(5))) for type_ in distinct)

    for _ in range(300):
        words = tuple(choices() for _ in range(rng.integers(1, 5)))
        paths = (tuple(zip(*path, strict=True)) for path in itertools.product(*words))
        costs = [sum(cost) for chosen, cost in paths if reduces(sum(chosen, ()), NOUN)]
        shape = parse(words, (NOUN,))
        assert (shape is not None) == bool(costs)
        if shape:
            parsed += 1
            links(shape)
            assert wiring(shape).output_type == (NOUN,)
            assert "swap" not in {box.role for box in shape}
            pairs = zip(words, shape, strict=False)
            assert sum(dict(word)[box.cod] for word, box in pairs) == min(costs)
    assert parsed > 50


def test_a_long_sentence_may_be_ambiguous_in_every_word():
    lexicon = [("buffalo", tag) for tag in ("N", "ADJ", "TV", "RPRON")]
    (diagram,) = read(" ".join(["buffalo"] * 100), lexicon=lexicon)
    assert wiring(diagram.shape).output_type == (SENTENCE,)
    with pytest.raises(InputError, match="row 0: Too many words in one sentence: 1,001"):
        read(" ".join(["buffalo"] * 1001), lexicon=lexicon)
    with pytest.raises(InputError, match="row 0: Too many wires"):
        read(" ".join(["buffalo"] * 100), lexicon=[*lexicon, ("buffalo", "CONJ")])


@pytest.mark.parametrize("reader", ["pregroup", "spiders", "cups", "stairs"])
def test_case_and_a_closing_full_stop_change_nothing(reader):
    text = "café_N stirs_TV soup_N"
    variants = [
        text + " .",
        text + ".",
        text.upper(),
        text.lower(),
        " Cafe\u0301_N\tstirs_TV soup_N",
    ]
    assert len(set(read(text, *variants, reader=reader))) == 1


def test_every_bad_line_is_reported():
    lines = ["cook stirs soup", "stirs stirs", ".", "cook stirs gravel"]
    lines += ["soup " * words for words in range(2, 6)]
    lexicon = [("cook", "N"), ("soup", "N"), ("stirs", "TV")]
    data = Dataset(lines, source="a.txt", lines=np.arange(11, 19), lexicon=lexicon)
    with pytest.raises(InputError) as caught:
        accept(data, choose_reader(data, {}).read(lines))
    said = str(caught.value).splitlines()
    assert said[0].startswith("a.txt, line 12: Cannot parse 'stirs_TV stirs_TV'")
    assert said[1].startswith("a.txt, line 13: The sentence has no words")
    assert said[2].startswith("a.txt, line 14: No tag for 'gravel'")
    assert said[5:] == ["Also refused: line 17, line 18."]


def test_foreign_tags_are_refused_and_underscores_in_plain_text_are_no_tags():
    with pytest.raises(InputError, match=r"No tag for 'stirs_vbz'.*N, ADJ"):
        read("cook_N stirs_VBZ soup_N")
    plain = Dataset(["raise MAX_SIZE in file_n today"])
    assert choose_reader(plain, {}).name == "spacy"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reader": "bush"}, "Unknown reader 'bush'. Choose from: sequence, tree, pregroup, spacy"),
        ({"reader": "cups", "reader_model": "x"}, "uses no reader_model="),
        ({"reader": "bobcat"}, "never downloads Bobcat"),
        ({"lexicon": [("soup", "NOUN")]}, "entry for 'soup': 'NOUN' is neither a tag"),
    ],
)
def test_bad_reader_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        read("soup", **options)


def test_types_may_be_spelt_in_several_ways():
    assert types_of("n.r n n.ll s.l") == types_of("n.r @ n@n.l.l @ s.l") == types_of("rpron")[1:]


def test_each_arc_of_any_tree_is_a_cup_and_only_crossings_need_swaps():
    rng = np.random.default_rng(0)
    for _ in range(200):
        order = rng.permutation(rng.integers(1, 9)).tolist()
        heads = {word: order[rng.integers(max(at, 1))] for at, word in enumerate(order)}
        shape = tree_shape(tuple(heads[word] for word in sorted(heads)))
        arcs = sorted(tuple(sorted(arc)) for arc in heads.items() if arc[0] != arc[1])
        assert links(shape) == arcs
        assert wiring(shape).output_type == (SENTENCE,)
        spans = [*arcs, (-1, order[0])]
        crossing = any(a < c < b < d for a, b in spans for c, d in spans)
        assert any(box.role == "swap" for box in shape) == crossing


@pytest.fixture
def spacy():
    spacy = pytest.importorskip("spacy", reason="needs the lambeq extra")
    if DEFAULT_MODEL not in spacy.util.get_installed_models():
        pytest.skip(f"spaCy's model {DEFAULT_MODEL} is not installed")
    return spacy


def test_plain_english_goes_through_spacy(spacy):
    first, *same = read(
        "The chef prepares hot soup.", "the chef prepares hot soup", "THE CHEF PREPARES HOT SOUP ."
    )
    assert first.words == ("the", "chef", "prepares", "hot", "soup")
    assert links(first.shape) == [(0, 1), (1, 2), (2, 4), (3, 4)]
    assert types(first) == ["n", "n.r@n", "n.r@s@n.l", "n", "n.r@n"]
    assert same == [first, first]


def test_spacy_gives_one_tree_whatever_the_punctuation(spacy):
    for diagram in read('Wow! It works. "Really", she said...', "well - (maybe) not?", "soup"):
        assert wiring(diagram.shape).output_type == (SENTENCE,)
        assert len(links(diagram.shape)) == len(diagram.words) - 1
        assert all(word.isalpha() for word in diagram.words)
    with pytest.raises(InputError, match="row 1: The sentence has only punctuation"):
        read("it works", "?!")


@pytest.mark.parametrize("name", ["en_core_web_missing", "tabnanny"])
def test_only_an_installed_spacy_model_is_loaded(name):
    pytest.importorskip("spacy", reason="needs the lambeq extra")
    with pytest.raises(InputError, match=rf"(?s)spacy download {name}.*lexicon=.*spiders"):
        Reader("spacy", name).read(["cook stirs soup"])
    assert name not in sys.modules


@pytest.fixture
def no_downloads(monkeypatch):
    import_lambeq()
    from lambeq.text2diagram.model_based_reader import base

    monkeypatch.setattr(base, "ModelDownloader", lambda *_: pytest.fail("It tried to download."))


@pytest.fixture
def bobcat_folder(tmp_path, no_downloads):
    """A real Bobcat model, tiny and untrained, whose grammar allows noun, verb, noun."""
    if int(version("transformers").split(".")[0]) >= 5:
        pytest.skip("lambeq's Bobcat needs transformers<5")
    import torch
    from lambeq.bobcat.tagger import BertForChartClassification, ChartClassifierConfig
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    verb, phrase = r"(S\NP)/NP", r"S\NP"
    tags, cats = ["NP", verb], ["N", "S", phrase, "NP"]
    small = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = ChartClassifierConfig(tags=tags, cats=cats, vocab_size=2, intermediate_size=4, **small)
    torch.manual_seed(0)
    BertForChartClassification(config).save_pretrained(tmp_path)
    words = Tokenizer(models.WordLevel({"[PAD]": 0, "[UNK]": 1}, unk_token="[UNK]"))
    PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]").save_pretrained(tmp_path)
    grammar = {
        "categories": {"NP": "NP{_}", verb: r"((S{_}\NP{Y}<1>){_}/NP{Z}<2>){_}"},
        "binary_rules": [[verb, "NP"], ["NP", phrase]],
        "type_changing_rules": [],
        "type_raising_rules": [],
    }
    tagger = {"tag_top_k": 0, "tag_prob_threshold": 0, "span_top_k": 0, "span_prob_threshold": 0}
    parser = {"eisner_normal_form": True, "max_parse_trees": 100, "beam_size": 8}
    parser |= {"input_tag_score_weight": 1, "missing_cat_score": 0.01, "missing_span_score": 1}
    (tmp_path / "grammar.json").write_text(json.dumps(grammar))
    (tmp_path / "pipeline_config.json").write_text(json.dumps({"tagger": tagger, "parser": parser}))
    return tmp_path


def test_bobcat_reads_from_a_local_folder(bobcat_folder):
    options = {"reader": "bobcat", "reader_model": str(bobcat_folder)}
    (diagram,) = read("Cook stirs soup.", **options)
    assert diagram.words == ("cook", "stirs", "soup")
    assert types(diagram) == ["n", "n.r@s@n.l", "n"]
    with pytest.raises(InputError, match="row 1: Bobcat cannot parse"):
        read("cook stirs soup", "a b c d e", **options)


def test_a_changed_bobcat_folder_is_read_afresh(bobcat_folder):
    options = {"reader": "bobcat", "reader_model": str(bobcat_folder)}
    read("cook stirs soup", **options)
    grammar = json.loads((bobcat_folder / "grammar.json").read_text())
    (bobcat_folder / "grammar.json").write_text(json.dumps(grammar | {"binary_rules": []}))
    with pytest.raises(InputError, match="row 0: Bobcat cannot parse"):
        read("cook stirs soup", **options)


def test_bobcat_neither_downloads_nor_runs_named_code(tmp_path, no_downloads):
    with pytest.raises(InputError, match="is not a Bobcat model folder"):
        read("cook stirs soup", reader="bobcat", reader_model="bobcat")
    for name in ("pipeline_config", "grammar", "config"):
        (tmp_path / f"{name}.json").write_text("{}")
    with pytest.raises(InputError, match="Cannot load Bobcat's model"):
        read("cook stirs soup", reader="bobcat", reader_model=str(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text('{"auto\\u005fmap": {}}')
    with pytest.raises(InputError, match="names code to run"):
        read("cook stirs soup", reader="bobcat", reader_model=str(tmp_path))


@pytest.mark.parametrize(
    "written",
    [
        "cook stirs soup!",
        "cook stirs soup ?",
        '"Cook", stirs (soup).',
        "cook_N, stirs_TV, soup_N!",
    ],
)
def test_punctuation_is_never_guessed_to_be_a_word(written):
    (plain,) = read("cook_N stirs_TV soup_N")
    lexicon = {"cook": ("N",), "stirs": ("TV",), "soup": ("N",)}
    guesses = ((types_of("N")[0], 0), (types_of("ADJ")[0], 1))
    assert Reader("pregroup", lexicon=lexicon, guesses=guesses).read([written]) == [plain]


def test_punctuation_hides_no_tag_and_is_a_word_once_it_has_a_type():
    assert len(set(read("cook_N, stirs_TV, soup_N!", "cook stirs soup", reader="pregroup"))) == 1
    assert read("cook_N, stirs_TV, soup_N!") == read("cook_N stirs_TV soup_N")
    (diagram,) = read("dr. ,_CONJ cook_N sleep_IV", lexicon=[("dr.", "N")])
    assert diagram.words == ("dr.", ",", "cook", "sleep")
    with pytest.raises(InputError, match="row 1: The sentence has only punctuation"):
        read("cook_N sleeps_IV", "? !")


def test_rows_refused_for_one_reason_share_a_line():
    results = [InputError("Too wide."), "fine", InputError("No tag."), InputError("Too wide.")]
    with pytest.raises(InputError) as refusal:
        accept(Dataset(list("abcd"), source="f.txt", lines=np.array([2, 3, 5, 8])), results)
    assert str(refusal.value) == "f.txt, line 2, line 8: Too wide.\nf.txt, line 5: No tag."
