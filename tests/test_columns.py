"""Which columns become the inputs and the label, in files of every kind. Doubt must stop."""

import gzip
import io
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import qexec.options.keywords  # noqa: F401  Messages name only the options that are loaded.
from qexec.datasets.columns import Columns
from qexec.datasets.labels import find_classes
from qexec.datasets.loading import load_dataset
from qexec.errors import InputError, QexecWarning

ROWS = 60
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=ROWS).round(3), np.arange(ROWS) // 30
TOWNS = RANDOM.choice(["Köln", "São Paulo", "old port"], ROWS)
WORDS = ["cooks", "stir", "soup", "owls", "hunt", "mice", "taps", "leak"]
LEFT, RIGHT = ([" ".join(row) for row in RANDOM.choice(WORDS, (ROWS, 4))] for _ in range(2))
MIXED = pd.DataFrame({"town": TOWNS, "x": np.where(X > 1, np.nan, X), "big": X > 0, "kind": Y})


@pytest.fixture
def file(tmp_path):
    def write(content, header=True, sep=","):
        if isinstance(content, dict):
            content = pd.DataFrame(content).to_csv(index=False, header=header, sep=sep)
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def workbook(**sheets):
    with pd.ExcelWriter(stream := io.BytesIO()) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return stream.getvalue()


def assert_is_mixed(dataset):
    assert dataset.feature_names == ("town", "x", "big")
    assert (dataset.cells(0).tolist(), dataset.labels.tolist()) == (TOWNS.tolist(), Y.tolist())
    np.testing.assert_array_equal(dataset.inputs[:, 1:], MIXED[["x", "big"]].to_numpy(float))


@pytest.mark.parametrize(
    ("save", "encoding"),
    [
        (lambda: MIXED.to_csv(na_rep="NA").encode(), "utf-8"),
        (lambda: MIXED.to_csv(sep=";", decimal=",").encode("cp1252"), "cp1252"),
        (lambda: MIXED.to_csv(sep="\t", na_rep="?").encode("utf-16"), "utf-16"),
        (lambda: gzip.compress(MIXED.to_csv().encode()), "utf-8"),
        (lambda: workbook(notes=pd.DataFrame({"Read me": ["Hello"]}), data=MIXED), "workbook"),
        (lambda: MIXED.set_axis(X.argsort()).astype({"town": "category"}).to_parquet(), "parquet"),
    ],
)
def test_a_mixed_table_in_every_container(file, save, encoding):
    dataset = load_dataset(file(save()))
    assert_is_mixed(dataset)
    assert dataset.encoding == encoding


@pytest.mark.parametrize("frame", [MIXED, MIXED.convert_dtypes(), MIXED.to_dict("records")])
def test_a_mixed_table_in_memory(frame):
    assert_is_mixed(load_dataset(frame, label="kind"))


def test_a_sheet_or_an_encoding_is_named_where_it_cannot_be_told(file):
    path = file(workbook(old=MIXED[:9], new=MIXED))
    with pytest.raises(InputError, match=r"sheets 'old', 'new'\. Name one with sheet="):
        load_dataset(path)
    assert_is_mixed(load_dataset(path, sheet="new"))
    assert_is_mixed(load_dataset(file(MIXED.to_csv().encode("mac-roman")), encoding="mac-roman"))


@pytest.mark.parametrize(
    "save", [lambda: workbook(a=MIXED), MIXED.to_parquet, lambda: gzip.compress(b"1,2\n" * 99)]
)
def test_a_file_that_is_cut_short(file, save):
    with pytest.raises(InputError, match="Cannot read"):
        load_dataset(file(save()[:-12]))


@pytest.mark.parametrize(
    ("columns", "header", "message"),
    [
        ({"x": X, "label": Y, "fold": Y[::-1]}, True, "any of 'label', 'fold'"),
        ({"x": X, "label": Y, "target": 1 - Y}, True, "any of 'label', 'target'"),
        ({"a": Y, "x": X, "b": 7 * X.argsort()}, False, "any of 'column 1', 'column 3'"),
        ({"a": TOWNS, "x": X, "b": ["f", "m", None] * 20}, True, "any of 'a', 'b'"),
        ({"a": Y, "s": LEFT, "b": ["NP", "VP"] * 30}, False, "any of 'column 1', 'column 3'"),
        ({"a": LEFT, "b": RIGHT, "y": Y}, True, "sentences in 'a', 'b'.*text='1,2'"),
        ({"a": LEFT, "b": RIGHT, "y": Y}, False, "sentences in 'column 1', 'column 2'"),
        ({"x": X, "remark": LEFT, "y": Y}, True, "sentences in 'remark', or 'x'"),
        ({"n": ["1O", *X.argsort()[1:] % 5], "y": Y}, True, "line 2, column 1.*'1O'"),
        ({"n": np.where(X > 0, "high", X), "y": Y}, True, "'high' is not a finite number"),
        ({"n": [f"{x} kg" for x in X], "y": Y}, True, "without units"),
        ({"id": X.argsort(), "y": Y}, True, "no feature.*id: an identifier.*features="),
    ],
)
def test_a_table_that_could_mean_two_things(file, columns, header, message):
    with pytest.raises(InputError, match=message):
        load_dataset(file(columns, header))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("patient_id", np.arange(ROWS) // 2, "an identifier"),
        ("PassengerId", 3 * X.argsort(), "an identifier"),
        ("subject", 3 * X.argsort(), "an identifier"),
        ("n", 100 + np.arange(ROWS), "a running number"),
        ("n", np.arange(ROWS) ** 2, "a running number"),
        ("who", [f"P{at}" for at in range(ROWS)], "text that hardly repeats"),
        ("note", [None] * ROWS, "empty"),
        ("index", X + 1.5, None),
        ("acid", X.argsort() % 9, None),
        ("doors", ["2", "4", "5more"] * 20, None),
    ],
)
def test_an_identifier_is_no_feature_unless_it_is_named(file, name, cells, reason):
    path = file({name: cells, "x": X, "y": Y})
    dataset = load_dataset(path)
    assert dataset.left_out == (((name, reason),) if reason else ())
    assert dataset.feature_names == (("x",) if reason else (name, "x"))
    with pytest.warns(QexecWarning, match="little can") if name == "who" else nullcontext():
        assert load_dataset(path, features=["x", name]).feature_names == ("x", name)


def test_an_error_cell_is_missing_and_no_header(file):
    with pytest.warns(QexecWarning, match=r"line 2.*(#DIV/0|#REF)!.*count as missing"):
        dataset = load_dataset(file({"a": ["#DIV/0!", *X[1:]], "b": ["#REF!", *X[1:]], "y": Y}))
    assert dataset.feature_names == ("a", "b")
    np.testing.assert_array_equal(dataset.inputs[:, 0], [np.nan, *X[1:]])


@pytest.mark.parametrize("header", [True, False])
def test_categories_of_several_words_are_no_sentences(file, header):
    jobs, risks = (
        RANDOM.choice(two, ROWS) for two in (["head cook", "bank clerk"], ["no risk", "at risk"])
    )
    dataset = load_dataset(
        file({"town": ["new town", "old port"] * 30, "job": jobs, "risk": risks}, header)
    )
    assert (dataset.cells(1).tolist(), dataset.labels.tolist()) == (jobs.tolist(), risks.tolist())


def test_labels_that_are_nearly_alike_in_a_file(file):
    with pytest.raises(InputError, match="line 3: the label 'Red' is nearly"):
        find_classes(load_dataset(file("1,red\n2,blue\n3,Red\n")))


def test_later_rows_without_names_have_the_training_columns_or_only_the_features(file):
    whole = {"y": Y, "n": np.arange(ROWS), "a": X, "b": -X}
    first = load_dataset(file(whole, False), label=1, features=[4, 3])
    np.testing.assert_array_equal(first.inputs, np.c_[-X, X])
    expected = Columns.of(first, (0, 1))
    assert load_dataset(file(whole, False), expected=expected).labels.tolist() == Y.tolist()
    for names in ("ynab", "nab", "ba"):
        columns = {name: whole[name] for name in names}
        for source in (file(columns, False), pd.DataFrame(columns).to_numpy()):
            later = load_dataset(source, labelled=False, expected=expected)
            np.testing.assert_array_equal(later.inputs, first.inputs)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"drop": ["twon"]}, "no column 'twon'. For drop= give one of 'town'"),
        ({"label": "x", "features": ["x"]}, "'x' is named twice"),
        ({"text": ["town"], "features": ["x"]}, "goes without features="),
    ],
)
def test_columns_that_are_named_wrongly(file, keywords, message):
    with pytest.raises(InputError, match=message):
        load_dataset(file(MIXED.to_csv()), **keywords)


@pytest.mark.parametrize("header", [True, False])
def test_pairs(file, header):
    pairs = list(zip(RIGHT, LEFT, strict=True))
    first = load_dataset(file({"a": LEFT, "b": RIGHT, "y": Y}, header), text=[2, 1])
    assert (first.inputs, first.labels.tolist()) == (pairs, Y.tolist())
    expected = Columns.of(first, (0, 1))
    assert (
        load_dataset(file({"a": LEFT, "b": RIGHT, "y": Y}, header), expected=expected).inputs
        == pairs
    )
    for source in (file({"a": LEFT, "b": RIGHT}, header), pairs):
        assert load_dataset(source, labelled=False, expected=expected).inputs == pairs
    assert load_dataset(pairs, Y).inputs == pairs
    with pytest.raises(InputError, match="trained on pairs"):
        load_dataset(LEFT, labelled=False, expected=expected)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("odd", [{0: '"Best cake'}, {1: '"Best cake', 3: 'It was cold."'}])
def test_stray_quotation_marks_swallow_no_row(file, separator, odd):
    sentences = [odd.get(at, sentence) for at, sentence in enumerate(LEFT[:6])]
    text = "".join(f"{sentence}{separator}{at % 2}\n" for at, sentence in enumerate(sentences))
    dataset = load_dataset(file(text))
    assert (dataset.inputs, dataset.labels.tolist()) == (sentences, [0, 1] * 3)


def test_a_label_at_the_end_of_the_line(file):
    with pytest.raises(InputError, match="do not look like labels"):
        load_dataset(file("".join(f"{s}._tra_{y}\n" for s, y in zip(LEFT, Y, strict=True))))
    path = file("".join(f"{s} {y}\n" for s, y in zip(LEFT, Y, strict=True)))
    with pytest.raises(InputError, match=r"first word.*or its last.*label='last'"):
        load_dataset(path)
    dataset = load_dataset(path, label="last")
    assert (dataset.inputs, dataset.labels.tolist()) == (LEFT, Y.tolist())
    assert load_dataset(path, labelled=False, expected=Columns.of(dataset, (0, 1))).inputs == LEFT
