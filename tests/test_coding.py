"""Text and missing cells: coded from the training rows, stored, and applied to later rows."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytket.circuit import Circuit
from sklearn.preprocessing import OneHotEncoder
from sympy import symbols

import qexec
from qexec.cli.using import predict
from qexec.datasets.coding import MOST_CATEGORIES, Coding
from qexec.datasets.loading import load_dataset
from qexec.errors import InputError, QexecWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than")
ROWS = 120
RANDOM = np.random.default_rng(0)
COLOURS = RANDOM.choice(["red", "green", "blue"], ROWS)
FRAME = pd.DataFrame(
    {
        "size": np.where(np.arange(ROWS) % 10, RANDOM.normal(size=ROWS).round(3), np.nan),
        "colour": COLOURS,
        "depth": RANDOM.normal(size=ROWS).round(3),
        "ripe": np.where(COLOURS == "green", "no", "yes"),
    }
)
INPUTS = FRAME.drop(columns="ripe")


@pytest.fixture(scope="module")
def fruit(tmp_path_factory):
    path = tmp_path_factory.mktemp("fruit") / "fruit.csv"
    FRAME.assign(id=range(ROWS)).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def run(fruit):
    return qexec.train(fruit, drop="id", steps=60, out=fruit.with_name("run"))


def coded(frame, **keywords):
    data = load_dataset(frame, labelled=False, **keywords)
    data = Coding.learn(data).apply(data)
    return pd.DataFrame(data.inputs, columns=data.feature_names)


def test_the_numbers_equal_those_of_pandas_and_scikit_learn():
    table = coded(INPUTS)
    fill = FRAME["size"].quantile(0.5, interpolation="lower")
    np.testing.assert_array_equal(table["size"], FRAME["size"].fillna(fill))
    np.testing.assert_array_equal(table["size missing"], FRAME["size"].isna())
    hot = OneHotEncoder().fit_transform(FRAME[["colour"]]).toarray()
    np.testing.assert_array_equal(table[["colour=blue", "colour=green", "colour=red"]], hot)
    assert (table.shape[1], table.columns[2]) == (6, "depth")


def test_complete_numbers_code_to_themselves():
    data = load_dataset(rows := np.eye(3), labelled=False)
    assert Coding.learn(data).apply(data).inputs is rows


def test_rare_categories_are_pooled_and_the_width_is_bounded():
    table = coded(
        pd.DataFrame({"c": ["a"] * 300 + ["B b", "b B"] * 150 + ["x", "y"]}), features=[1]
    )
    assert table.sum().to_dict() == {"c=a": 300, "c=B b": 300, "c=rare": 2}
    many = coded(pd.DataFrame({"c": [f"c{at % 90}" for at in range(900)]}))
    assert many.shape[1] == MOST_CATEGORIES
    assert (many.sum(axis=1) == 1).all()


def test_only_training_rows_shape_the_coding():
    test = FRAME.assign(size=1e6, colour="mauve")
    with pytest.warns(QexecWarning, match=r"120 in 'colour' \('mauve'\)"):
        tested = qexec.train(FRAME, label="ripe", steps=0, test=test)
    assert tested.model.coding == qexec.train(FRAME, label="ripe", steps=0, holdout=0).model.coding
    alone = FRAME.assign(colour=[f"c{at}" for at in range(ROWS)])
    with pytest.warns(QexecWarning, match="little can be learned"):
        held = qexec.train(alone, label="ripe", features="colour", steps=0)
    assert sum(map(len, held.model.coding.features[0].groups)) == held.summary["train_rows"] < ROWS


def test_the_stored_model_takes_every_raw_form(run, fruit):
    assert run.summary["test_accuracy"] == 1
    model, expected = qexec.load(run), run.model.predict_proba(fruit)
    forms = [fruit, FRAME[FRAME.columns[::-1]], INPUTS.to_numpy(), INPUTS.to_numpy().tolist()]
    for data in (*forms, INPUTS.to_dict("records"), FRAME.assign(colour=FRAME.colour.str.upper())):
        np.testing.assert_array_equal(model.predict_proba(data), expected)
    np.testing.assert_allclose(model.predict_proba(INPUTS[:1]), expected[:1], atol=1e-6)
    assert model.evaluate(fruit).accuracy == 1
    assert qexec.check(model, fruit, backend="qujax", shots=200, seed=0).agrees


def test_new_kinds_of_cell_are_typical_and_counted(run):
    rows = [
        {"size": 1.0, "colour": "mauve", "depth": None},
        {"size": 1.0, "colour": None, "depth": 0},
    ]
    with pytest.warns(QexecWarning, match=r"2 in 'colour' \('mauve', 'missing'\); 1 in 'depth'"):
        inputs = run.model.coding.apply(run.model.read(rows, labelled=False)).inputs
    shares = pd.DataFrame(inputs, columns=run.model.input_names).filter(like="colour=")
    np.testing.assert_allclose(shares, 1 / 3, atol=0.1)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    with pytest.raises(InputError, match="column 'size': 'big' is not a finite number"):
        run.model.predict(INPUTS.assign(size="big"))


def test_the_run_says_what_it_read(run, fruit, capsys):
    read = run.summary["data"]
    assert (read["rows"], read["label"], read["encoding"]) == (ROWS, "ripe", "utf-8")
    assert {c["label"]: c["rows"] for c in read["classes"]} == FRAME.ripe.value_counts().to_dict()
    assert [(c["name"], c["kind"], c["missing"]) for c in read["columns"]] == [
        ("size", "number", 12),
        ("colour", "category", 0),
        ("depth", "number", 0),
    ]
    assert read["example"] == {"inputs": [None, COLOURS[0], FRAME.depth[0]], "label": FRAME.ripe[0]}
    forecast = qexec.train(fruit, dry_run=True, progress=True)
    assert forecast.details["data"] == read | {
        "left_out": [{"name": "id", "reason": "an identifier"}]
    }
    assert "left out  'id' (an identifier)" in capsys.readouterr().err
    with pytest.warns(QexecWarning, match="left out 'id'"):
        qexec.train(fruit, dry_run=True)
    assert qexec.resume(run, steps=61).summary["data"] == read


def test_fine_tuning_and_sweeps_keep_the_coding(run, fruit, tmp_path):
    tuned = qexec.train(FRAME[FRAME.colour != "blue"], init=run, steps=1)
    assert tuned.model.coding == run.model.coding
    sweep = qexec.sweep(fruit, drop="id", steps=60, seeds=1, out=tmp_path / "sweep")
    np.testing.assert_array_equal(qexec.load(sweep.runs[0]).weights, run.model.weights)


def test_a_damaged_coding_is_refused(run, tmp_path):
    stored = json.loads((run.path / "model.json").read_text())
    stored["coding"]["features"][0]["flagged"] = False
    (tmp_path / "model.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="its coding does not fit"):
        qexec.load(tmp_path)


def test_a_symbol_named_after_a_column_never_becomes_a_weight():
    depth, colour, w = symbols("depth colour w")
    circuit = Circuit(1).Ry(w * depth + colour, 0).measure_all()
    with pytest.raises(InputError, match="'colour' are named after columns"):
        qexec.train(FRAME, label="ripe", circuit=circuit, dry_run=True)


def test_listed_inputs_need_not_take_the_indicators():
    a, b = symbols("a b")
    circuit = Circuit(1).Ry(symbols("w") * a + b, 0).measure_all()
    chosen = {"features": "depth,size", "circuit": circuit, "inputs": "b,a"}
    with pytest.warns(QexecWarning, match="'size missing' cannot reach"):
        model = qexec.train(FRAME, label="ripe", steps=0, init=[0.5], **chosen).model
    ones = np.sin(np.pi / 2 * (0.5 * 0.4 + 0.1)) ** 2
    assert model.predict_proba([{"size": 0.4, "depth": 0.1}])[0, 1] == pytest.approx(ones, abs=1e-6)


def test_the_estimators_take_mixed_frames():
    fitted = qexec.QuantumClassifier(steps=60, random_state=0).fit(INPUTS, FRAME.ripe)
    assert fitted.score(INPUTS, FRAME.ripe) == 1
    assert fitted.feature_names_in_.tolist() == ["size", "colour", "depth"]
    regressor = qexec.QuantumRegressor(drop=["depth"], steps=100, random_state=0)
    targets = 3.0 * (COLOURS == "red")
    assert regressor.fit(INPUTS, targets).score(INPUTS, targets) > 0.8
    assert regressor.model_.feature_names == ("size", "colour")


@pytest.mark.parametrize("reader", ["sequence", "spiders"])
def test_a_row_with_no_words_is_counted_and_keeps_its_line(tmp_path, reader):
    path = tmp_path / "odd.txt"
    path.write_text("1 cooks stir soup\n0 \n0 taps leak\n1 !!!\n")
    with pytest.warns(QexecWarning, match="line 2: the sentence has no words. Left out 2"):
        odd = qexec.train(
            path, reader=reader, steps=1, sample_weight=[1, 1, 2, 1], out=tmp_path / "run"
        )
    assert (odd.summary["train_rows"], odd.summary["data"]["rows_left_out"]) == (2, 2)
    with pytest.warns(QexecWarning, match="2 of 4 rows have no words"):
        printed = CliRunner().invoke(predict, [str(odd.path), str(path)]).stdout
    assert [line[0] == "," for line in printed.splitlines()[1:]] == [False, True, False, True]


def test_arrays_load_no_file_reader():
    program = (
        "import sys, qexec; qexec.train([[0.], [1.]], [0, 1], dry_run=True);"
        "print({'pyarrow', 'pandas', 'python_calamine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
