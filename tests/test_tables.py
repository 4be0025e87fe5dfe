"""Tables, sentence files, lexicons and values, as people save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qexec.options.keywords  # noqa: F401  Messages name only the options that are loaded.
from qexec.datasets import cells, sheet, text_records
from qexec.datasets.columns import Columns
from qexec.datasets.labels import find_classes
from qexec.datasets.lexicon import read_lexicon
from qexec.datasets.loading import load_dataset
from qexec.datasets.values import read_values
from qexec.errors import InputError, QexecWarning

SAMPLES = Path(__file__).parents[1] / "datasets" / "samples"
BODY = "1.5,-2.25,red\n3.5,4,blue\n5.125,6e2,red\n"
CLEAN = "width,height,colour\n" + BODY
ROWS, LABELS = [[1.5, -2.25], [3.5, 4], [5.125, 600]], ["red", "blue", "red"]
TABLE = Columns("table", 2, ("width", "height"), "colour", ("blue", "red"))
SENTENCES = ["owls hunt mice", "cooks stir soup", "old owls sleep"]
NUMBERED, NAMED = (
    Columns("sentences", classes=(0, 1)),
    Columns("sentences", classes=("bird", "food")),
)


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


def each_line(text, form):
    return "".join(form.format(line, at=at) + "\n" for at, line in enumerate(text.splitlines()))


def european(text, separator=";"):
    return text.replace(",", separator).replace(".", ",")


FORMS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "semicolons": lambda text: text.replace(",", ";"),
    "spaces": lambda text: each_line(text.replace(",", "   "), "  {} "),
    "stray spaces": lambda text: text.replace(",", " , "),
    "decimal commas": european,
    "decimal commas and tabs": lambda text: european(text, "\t"),
    "decimal commas and spaces": lambda text: european(text, " "),
    "quoted decimal commas": lambda text: each_line(european(text).replace(";", '","'), '"{}"'),
    "quoted": lambda text: each_line(text.replace(",", '", "'), '"{}"'),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "Paint, 2026\n\n" + text if text[0].isalpha() else "Paint\n" + text,
    "padded title": lambda text: "Survey 2026,,\nRows:,3,\n" + text if text[0].isalpha() else text,
    "empty columns": lambda text: each_line(text, "{},,"),
    "declared separator": lambda text: "sep=;\n" + european(text),
    "minus sign": lambda text: text.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("text", [CLEAN, BODY], ids=["header", "no header"])
@pytest.mark.parametrize("expected", [None, TABLE], ids=["first", "later"])
def test_saved_forms_equal_the_clean_file(file, form, text, expected):
    dataset = load_dataset(file(FORMS[form](text)), expected=expected)
    assert (dataset.inputs.tolist(), dataset.labels.tolist()) == (ROWS, LABELS)
    assert dataset.feature_names == (("width", "height") if text == CLEAN else None)


@pytest.mark.parametrize(
    "text",
    [
        ",width,height,colour\n" + each_line(BODY, "{at},{}"),
        "Unnamed: 0,width,height,colour\n" + each_line(BODY, "{at},{}"),
        '"width" "height" "colour"\n' + each_line(BODY.replace(",", " "), '"{at}" {}'),
        "# " + CLEAN,
        each_line(CLEAN, ",{}"),
        '"wid\nth",height,colour\n' + BODY,
        "0,1,2\n" + BODY,
        "400,410,class\n" + BODY,
        "petal width  petal height  colour\n" + BODY.replace(",", "  "),
    ],
)
def test_headers_and_indices_that_programs_write(file, text):
    dataset = load_dataset(file(text))
    assert (dataset.inputs.tolist(), dataset.labels.tolist()) == (ROWS, LABELS)


@pytest.mark.parametrize("seed", range(12))
def test_what_pandas_writes_comes_back(file, seed):
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(60, generator.integers(1, 5))) * 10.0 ** (seed - 6)
    labels = generator.choice(["a, b", 'say "c"', "St. Ives", "d;e"][: 2 + seed % 3], 60)
    frame = pd.DataFrame(features).add_prefix("x").assign(kind=labels)
    separator = ",;\t"[seed % 3]
    text = frame.to_csv(sep=separator, decimal=".,"[seed // 6], index=bool(seed % 2))
    dataset = load_dataset(file(text))
    np.testing.assert_array_equal(dataset.inputs, features)
    assert dataset.labels.tolist() == labels.tolist()
    assert dataset.lines.tolist() == list(range(2, 62))


def test_a_clean_table_is_read_in_bulk(file, monkeypatch):
    monkeypatch.delattr(sheet, "_cells")
    monkeypatch.delattr(cells, "to_number")
    for form in ("clean", "spaces", "decimal commas", "empty columns", "windows"):
        assert len(load_dataset(file(FORMS[form](CLEAN + BODY * 20_000)))) == 60_003


def test_a_first_row_that_counts_is_data(file):
    assert load_dataset(file("0,1,1\n1,0,1\n0,0,0\n1,1,0\n")).inputs.tolist()[0] == [0, 1]


def test_labels_of_several_words_do_not_make_sentences(file):
    assert load_dataset(file("1.5,Iris setosa\n2,Iris virginica\n")).inputs.tolist() == [[1.5], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\n1,4o,red\n", r"line 6, column 2 \('height'\): '4o' is not"),
        (CLEAN + "1,inf,red\n", "line 5, column 2.*not a finite number"),
        (CLEAN + "1,1e999,red\n", "line 5, column 2.*too large"),
        (CLEAN + "1,1_0,red\n", "line 5, column 2.*not a finite number"),
        (CLEAN + "1,2\n", "line 5: found 2 cells"),
        (CLEAN + "1,2,3,red\n", "line 5: found 4 cells"),
        (CLEAN + '1,2,"red\n' + BODY, "line 5: a quotation mark"),
        (CLEAN + CLEAN, "line 5, column 1"),
        (CLEAN + BODY * 20_000 + "1,x,red\n", "line 60005, column 2"),
        ("1.5,abc,green\n" + BODY, "line 1, column 2"),
        ("a,b,red\n" + BODY, "line 1, column 1"),
        ("1.5,2\n" + BODY, "line 1: found 2 cells"),
        ("width,height,colour\ncm,cm,\n" + BODY, "line 2, column 1"),
        ("a;b;c\n1,234;5;x\n2,500;6;y\n", "line 2, column 1.*fraction or a number in thousands"),
        ("a;b;c\n1,5;5;x\n2.500;6;y\n", "line 3, column 1.*fraction or a number in thousands"),
        ("a;b;c\n1.234,5;5;x\n2;6;y\n", "line 2, column 1.*thousands separators"),
        (CLEAN.replace(".", ",").replace("4", "4,5").replace("6e2", "6,5"), "header has 3 names"),
        ("a,a,c\n" + BODY, "several columns named 'a'"),
        ("a,,c\n" + BODY, "column 2 has no name"),
        ("400,410,kind\n" + BODY * 5, "line 1: no other line has the label 'kind'"),
        ("1,2,remarks\n" + "3,4,checked\n" * 5, "line 1: no other line has the label"),
        ("colour,width\nred,1.5\nblue,2.5\n", "any of 'colour', 'width'. Name it with label="),
        (",a,c\n0,1,x\n1,2,y\nTotal,3,z\n", "line 4.*'Total' is no example"),
        ("width,height,colour\n", "no rows"),
        ("\n\n", "empty"),
        (CLEAN.encode("utf-16-le"), "name its encoding with encoding="),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_tables(file, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(file(text))


def test_too_many_lines(file, monkeypatch):
    monkeypatch.setattr(text_records, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="Too many lines"):
        load_dataset(file(CLEAN))


def test_doubtful_things_are_warned_of(file):
    with pytest.warns(QexecWarning, match="line 1: skipped"):
        load_dataset(file("Paint, doors, walls\n" + CLEAN))
    with pytest.warns(QexecWarning, match=r"line 17: no other row has the label 'red\.'"):
        find_classes(load_dataset(file(CLEAN + BODY * 4 + "1,2,red.\n")))


@pytest.mark.parametrize(
    ("typed", "labels"), [("-1 7", [-1, 7]), ("007 8", ["007", "8"]), ("1.50 2", ["1.50", "2"])]
)
def test_labels_come_back_as_typed(file, typed, labels):
    assert (
        load_dataset(file(each_line(typed.replace(" ", "\n"), "0.5,{}"))).labels.tolist() == labels
    )


@pytest.mark.parametrize("label", ["colour", " Colour", "1", 1])
def test_choosing_the_label(file, label):
    dataset = load_dataset(file("colour,a\nred,1\nblue,2\n"), label=label)
    assert (dataset.labels.tolist(), dataset.label_name) == (["red", "blue"], "colour")


@pytest.mark.parametrize("label", ["color", 0, 4])
def test_an_unknown_label_column(file, label):
    with pytest.raises(InputError, match="one of 'width', 'height', 'colour', or a number"):
        load_dataset(file(CLEAN), label=label)


def test_a_label_named_by_a_number_is_no_position(file):
    expected = Columns.of(load_dataset(file("0,1,2\n" + BODY)), ("blue", "red"))
    assert load_dataset(file(BODY), labelled=False, expected=expected).inputs.tolist() == ROWS


def test_a_label_position_is_remembered(file):
    path = file("1,0,0\n0,1,1\n")
    expected = Columns.of(load_dataset(path, label=1), (0, 1))
    assert load_dataset(path, labelled=False, expected=expected).inputs.tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "id, HEIGHT ,Width\nfirst,2,1\n",
        "width,height,colour\n1,2,\n",
        "colour,width,height\nunknown,1,2\n",
        "1,2\n",
        "1,2,red\n",
        "red,1,2\n",
    ],
)
def test_columns_for_prediction(file, text):
    dataset = load_dataset(file(text), labelled=False, expected=TABLE)
    assert (dataset.inputs.tolist(), dataset.labels) == ([[1, 2]], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("width,depth\n1,2\n", "lacks columns .*'height'"),
        ("7,1,2\n", "3 columns"),
        ("1\n", "needs 2"),
    ],
)
def test_wrong_columns_for_prediction(file, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(file(text), labelled=False, expected=TABLE)


def test_one_column_of_decimal_commas(file):
    expected = Columns("table", 1, ("x",), "y", (0, 5))
    assert (
        load_dataset(file("x\n0,5\n1,5\n"), labelled=False, expected=expected).inputs[1, 0] == 1.5
    )


SENTENCE_FORMS = [
    ("", "{label}  {text}"),
    ("", "{label}\t{text}"),
    ("", "{text}\t{label}"),
    ("", "{label},{text}"),
    ("", '"{text}";{label}'),
    ("", '"{label} {text}"'),
    ("", "{label} {text},,"),
    ("# Birds and food\n\n", "{label} {text}"),
    ("label sentence\n", "{label} {text}"),
    ("Text,Label\n", "{text},{label}"),
    ("utterance,topic\n", "{text},{label}"),
    ("Birds\n,label,sentence,checked\n", "{at},{label},{text},yes"),
    ('"text" "label"\n', '"{text}" {label}'),
]


@pytest.mark.parametrize(("top", "form"), SENTENCE_FORMS)
@pytest.mark.parametrize("trained", [NUMBERED, NAMED], ids=["numbers", "names"])
def test_sentence_files(file, top, form, trained):
    labels = [trained.classes[at] for at in (0, 1, 0)]
    rows = [form.format(at=at, label=labels[at], text=SENTENCES[at]) for at in range(3)]
    path = file(top + "\r\n".join(rows))
    for dataset in (load_dataset(path), load_dataset(path, expected=trained)):
        assert (dataset.inputs, dataset.labels.tolist()) == (SENTENCES, labels)
        assert dataset.lines[0] == top.count("\n") + 1
    assert load_dataset(path, labelled=False, expected=trained).inputs == SENTENCES


def test_commas_in_sentences_are_not_separators(file):
    sentences = ["well, owls hunt", "yes, cooks stir, too", "no, owls sleep"]
    assert load_dataset(file(each_line("\n".join(sentences), "{at} {}"))).inputs == sentences
    for some in (sentences, sentences[:1], sentences[::2]):
        assert load_dataset(file("\n".join(some)), labelled=False, expected=NAMED).inputs == some


@pytest.mark.parametrize("top", ["", "text\n"])
def test_unlabelled_sentences(file, top):
    sentences = ["food cools", *SENTENCES]
    assert (
        load_dataset(file(top + "\n".join(sentences)), labelled=False, expected=NAMED).inputs
        == sentences
    )


def test_a_header_settles_that_a_class_name_is_a_word(file):
    sentences = ["food cools", "bird sings"]
    path = file("text\n" + "\n".join(sentences))
    assert load_dataset(path, labelled=False, expected=NAMED).inputs == sentences
    for text in ("food cools", "food cools\nbird sings\nowls hunt"):
        with pytest.raises(InputError, match="line 1: 'food' may be a label or a word"):
            load_dataset(file(text), labelled=False, expected=NAMED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 owls hunt mice\nowls sleep\n1 cooks stir soup\n", "line 2: expected a label"),
        ("text,label\n,0\n!!,1\n", "no sentence with a word"),
        ("owls hunt,wild birds\ncooks stir,hot food\n", "not clear which part is the label"),
        ("text,label\nwell, owls hunt,0\ncooks stir,1\nowls sleep,0\n", "line 2: found 3 cells"),
    ],
)
def test_bad_sentence_files(file, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(file(text))


def test_a_title_above_sentences_is_skipped_aloud(file):
    with pytest.warns(QexecWarning, match="line 1: skipped 'My data'"):
        assert (
            load_dataset(file("My data\n" + each_line("\n".join(SENTENCES), "1 {}"))).inputs
            == SENTENCES
        )


@pytest.mark.parametrize("separator", ["\t", ",", ";", "  "])
@pytest.mark.parametrize("top", ["", "Word|Tag\n", "My words\n\nword|type\n", "# My words\n"])
def test_lexicons(file, separator, top):
    entries = [("cooks", "N"), ("cooks", "n.r @ s @ n.l"), ("word", "N"), ("don't", "ADJ")]
    text = top + "".join(f"{word}|{tag}\r\n" for word, tag in entries)
    assert read_lexicon(file(text.replace("|", separator))) == entries


def test_lexicon_columns_and_titles(file):
    assert read_lexicon(file(",tag,word,note\n0,N,owls,\n")) == [("owls", "N")]
    with pytest.warns(QexecWarning, match="skipped 'Weekly report'"):
        assert read_lexicon(file("Weekly report\nowls\tN\nhunt\tTV\n"))[0] == ("owls", "N")
    for text, message in [("owls\tN\nhunt\n", "line 2"), ("N\tcooks\nTV\tstir\n", "tags before")]:
        with pytest.raises(InputError, match=message):
            read_lexicon(file(text))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("A,a\n1,2\n", {"a": [2], "A": [1]}),
        ("note; Phi ;THETA\nfirst;0,5;1\n", {"theta": [1], "phi": [0.5]}),
        ("w[0],3d,E,nan\n1,2,3,4\n", {"w[0]": [1], "3d": [2], "E": [3], "nan": [4]}),
        ("0.5\n1\n", {"a": [0.5, 1]}),
        ("a\n0,5\n1\n2\n", {"a": [0.5, 1, 2]}),
    ],
)
def test_values(file, text, values):
    assert {k: v.tolist() for k, v in read_values(file(text), values).items()} == values


@pytest.mark.parametrize(
    ("text", "symbols", "message"),
    [
        ("1,2\n", "ab", "needs a header"),
        ("0,5\n1,5\n", "a", "needs a header"),
        ("a\n1\n", "aA", "no column for 'A'"),
        ("a,a\n1,2\n", "a", "several columns named 'a'"),
        ("a,b\n1,pi\n", "ab", "line 2, column 2"),
        ("a,b\npi,pi\n1,2\n", "ab", "line 2, column 1"),
        ('a\n1\n""\n2\n', "a", "line 3, column 1"),
    ],
)
def test_bad_values(file, text, symbols, message):
    with pytest.raises(InputError, match=message):
        read_values(file(text), symbols)


def test_the_samples():
    flowers = load_dataset(SAMPLES / "flowers.csv", label="species")
    expected = Columns.of(flowers, find_classes(flowers))
    assert expected.classes == ("aster", "poppy", "tulip")
    assert load_dataset(SAMPLES / "new.csv", labelled=False, expected=expected).inputs.shape == (
        6,
        4,
    )
    sentences = load_dataset(SAMPLES / "sentences.txt").inputs
    assert sentences == load_dataset(SAMPLES / "sentences.csv").inputs
    assert {*" ".join(sentences).split()} == {w for w, _ in read_lexicon(SAMPLES / "lexicon.tsv")}
    assert read_values(SAMPLES / "angles.csv", ["theta", "phi"])["phi"][-1] == 2.25
