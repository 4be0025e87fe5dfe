"""Formatted numbers, codes, and tables that would pose another task than the one meant."""

import bz2
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

import qexec
from qexec.datasets.loading import load_dataset
from qexec.errors import InputError, QexecWarning

ROWS = 120
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=ROWS).round(3), np.arange(ROWS) % 2
MONEY = RANDOM.uniform(-3000, 3000, ROWS).round(2)
QUICK = {"steps": 0, "holdout": 0}


@pytest.fixture
def file(tmp_path):
    def write(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "data.csv", index=False)
        return tmp_path / "data.csv"

    return write


def continental(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        ("${:,.2f}".format, MONEY),
        ("{:,.2f}".format, MONEY),
        (lambda v: f"£{v:,.0f}" if v >= 0 else f"(£{-v:,.0f})", MONEY.round()),
        (lambda v: continental(v) + " €", MONEY),
        (lambda v: continental(v).replace(".", "\xa0"), MONEY),
        ("{:,.0f}".format, MONEY.round() * 1001),
        ("{:.1%}".format, X),
        ("{:.3%}".format, X),
    ],
)
def test_formatted_numbers_are_read(file, written, numbers):
    cells = [*map(written, numbers[:-1]), "unknown"]
    found = load_dataset(file(amount=cells, kind=np.where(Y, "a", "b")))
    assert found.feature_names == ("amount",)
    np.testing.assert_allclose(found.inputs[:, 0], [*numbers[:-1], np.nan])


@pytest.mark.parametrize(
    "cells",
    [["45%", "0.3"], ["$3.50", "€3.50"], ["1.234 €", "5 €"], ["$1,234.50", "$1.234,50"]],
)
def test_a_column_of_unlike_or_unclear_formats_is_refused(file, cells):
    with pytest.raises(InputError, match="line 2, column 1"):
        load_dataset(file(amount=cells * (ROWS // 2), y=Y))


def test_percentages_above_plain_numbers_are_names(file):
    assert load_dataset(file(**{"5%": X, "95%": MONEY, "kind": Y})).feature_names == ("5%", "95%")


def test_money_may_be_the_target_and_come_in_later_files(file):
    cells = [f"${v:,.2f}" for v in MONEY]
    run = qexec.train(file(cost=cells[::-1], price=cells), task="regression", **QUICK)
    assert run.summary["data"]["range"] == [MONEY.min(), MONEY.max()]
    assert run.model.predict(file(cost=["$1,200"])) == run.model.predict([[1200.0]])


def test_dates_are_left_out_however_they_are_written(file):
    path = file(x=X, day=pd.date_range("2020", periods=ROWS).strftime("%d.%m.%Y"), y=Y)
    assert load_dataset(path).left_out == (("day", "text that hardly repeats"),)
    with pytest.warns(QexecWarning, match="little can be learned from 'day'"):
        load_dataset(path, features=["x", "day"])


def test_postcodes_and_a_frames_categories_have_no_order(file):
    codes = np.array([2139, 10001, 94110])[np.arange(ROWS) % 3]
    model = qexec.train(file(zip=[f"{c:05}" for c in codes], y=Y), **QUICK).model
    assert model.input_names == ("zip=10001", "zip=02139", "zip=94110")
    same = model.predict_proba([{"zip": 2139}, {"zip": "02139"}])
    np.testing.assert_array_equal(same[0], same[1])
    frame = pd.DataFrame({"ward": pd.Categorical(codes), "level": pd.Categorical(Y, ordered=True)})
    assert list(load_dataset(frame, Y).categories) == [0]


def test_a_frames_numbered_columns_are_not_taken_for_their_neighbours():
    frame = pd.DataFrame({0: X, 1: Y[::-1], 2: Y})
    with pytest.raises(InputError, match="'2' for the first, or 'column 2' for the second"):
        load_dataset(frame, label=2)
    for label, wanted in {"2": Y, "column 2": Y[::-1], 3: Y, 0: X}.items():
        np.testing.assert_array_equal(load_dataset(frame, label=label).labels, wanted)
    found = load_dataset(frame.assign(kind=Y), label="kind", drop=["1", "2"])
    np.testing.assert_array_equal(found.inputs, X[:, None])


def test_a_quantity_is_not_taken_for_classes(file):
    path = file(x=X, age=(40 + 10 * X).round().astype(int))
    with pytest.raises(InputError, match=r"could be a quantity.*regression.*classification"):
        qexec.train(path, label="age", dry_run=True)
    assert qexec.train(path, label="age", task="regression", dry_run=True).details["data"]["range"]
    with pytest.warns(QexecWarning, match="Is it a class"):
        qexec.train(path, label="age", task="classification", dry_run=True)


def test_a_copy_of_the_label_is_pointed_out(file):
    path = file(x=X, alive=np.where(Y, "yes", "no"), near=[1, *Y[1:]], survived=Y)
    with pytest.warns(QexecWarning, match="repeated by 'alive', so"):
        qexec.train(path, dry_run=True)
    qexec.train(path, drop=["alive"], dry_run=True)
    frame = pd.DataFrame({"x": X, "price": MONEY})
    with pytest.warns(QexecWarning, match="repeated by 'price'"):
        qexec.train(frame, frame.price, task="regression", dry_run=True)


def test_an_archive_is_called_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "0", "w") as archive:
        archive.writestr("table.csv", "1,2\n")
    (tmp_path / "1").write_bytes(bz2.compress(b"1,2\n"))
    (tmp_path / "2").write_bytes(lzma.compress(b"1,2\n"))
    for name in "012":
        with pytest.raises(InputError, match="is an archive"):
            load_dataset(tmp_path / name)


def test_one_bare_row_is_told_how_to_be_a_table():
    frame = pd.DataFrame({"soil": ["clay", "sand", "peat"] * 40, "x": X})
    model = qexec.train(frame, Y, **QUICK).model
    with pytest.raises(InputError, match="for one row"):
        model.predict(frame.iloc[0])
    with pytest.raises(InputError, match="one row in a list"):
        model.predict(frame.iloc[0].to_dict())
