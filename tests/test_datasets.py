"""Built-in sets, data in memory, labels and splits."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import qexec
from qexec.datasets.builtin import true_circles
from qexec.datasets.columns import Columns
from qexec.datasets.dataset import Dataset
from qexec.datasets.labels import class_indices, find_classes
from qexec.datasets.loading import load_dataset
from qexec.datasets.splitting import hold_out
from qexec.errors import InputError

ROWS = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
FRAME = pd.DataFrame({"a": [1.0, 3.0, 5.0], "kind": ["x", "y", "x"], "b": [2, 4, 6]})
TRAINED = Columns("table", 2, ("a", "b"), "kind", ("x", "y"))


def three_circles(x, y):
    if math.hypot(x + 0.5, y + 0.5) < 0.5:
        return 3
    if (x - 1) ** 2 + y**2 < 6 / math.pi - 1:
        return 2
    return int(math.hypot(x + 1, y - 1) < 1)


RULES = {
    "donut": lambda x, y: int(0.25 < math.hypot(x, y) < 0.75),
    "circle": lambda x, y: int(x * x + y * y < 2 / math.pi),
    "three-circles": three_circles,
    "annulus": lambda x, y: (x * x + y * y < 0.8) + (x * x + y * y < 0.8 - 2 / math.pi),
}


def labelled(labels):
    return load_dataset(np.zeros((len(labels), 1)), labels)


@pytest.mark.parametrize("name", RULES)
def test_points_follow_their_rule(name):
    train, test = qexec.dataset(name)
    assert (train.inputs.shape, test.inputs.shape, train.source) == ((1000, 2), (4000, 2), name)
    for split in (train, test):
        assert split.labels.tolist() == [RULES[name](*point) for point in split.inputs.tolist()]
        assert 0.99 < abs(split.inputs).max() <= 1
    assert not np.isin(train.inputs, test.inputs).any()
    np.testing.assert_array_equal(load_dataset(name).inputs, test.inputs)


def test_true_circles():
    assert sorted(true_circles("donut")) == [(0, 0, 0.25), (0, 0, 0.75)]
    assert true_circles("flowers.csv") == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"source": ROWS, "labels": ["x", "y", "x"]},
        {"source": (np.array(ROWS), np.array(["x", "y", "x"]))},
        {"source": (ROWS, [["x"], ["y"], ["x"]])},
        {"source": FRAME, "label": "Kind"},
        {"source": FRAME, "label": 2},
        {"source": FRAME[["a", "b"]], "labels": FRAME["kind"]},
        {"source": (FRAME[["b", "a"]], FRAME["kind"]), "expected": TRAINED},
        {"source": FRAME.assign(id=[7, 8, 9]), "expected": TRAINED},
        {"source": pd.DataFrame(ROWS), "labels": FRAME["kind"], "expected": TRAINED},
        {"source": FRAME.convert_dtypes(), "label": "kind"},
    ],
)
def test_tables_in_memory(arguments):
    dataset = load_dataset(**arguments)
    assert (dataset.inputs.tolist(), dataset.labels.tolist()) == (ROWS, ["x", "y", "x"])


def test_a_data_set_is_reordered_by_name():
    swapped = Dataset(np.array(ROWS)[:, ::-1], np.zeros(3), ("B", "a"))
    dataset = load_dataset(swapped, labelled=False, expected=TRAINED)
    assert (dataset.inputs.tolist(), dataset.labels) == (ROWS, None)


def test_a_tuple_of_two_rows_is_no_pair():
    assert load_dataset(((1, 2), (3, 4)), labelled=False).inputs.tolist() == [[1, 2], [3, 4]]


def test_an_array_is_not_copied():
    rows = np.array(ROWS)
    assert load_dataset(rows, labelled=False, expected=TRAINED).inputs is rows


@pytest.mark.parametrize(
    "wrap", [list, tuple, np.array, pd.Series, lambda s: pd.DataFrame({"t": s})]
)
def test_sentences_in_memory(wrap):
    sentences = ["owls hunt mice", "mice hide"]
    assert load_dataset(wrap(sentences), [0, 1]).inputs == sentences
    assert load_dataset((wrap(sentences), [0, 1]), labelled=False).inputs == sentences


def test_other_objects_pass_through():
    class Diagram:
        def __len__(self):
            return 3

    diagrams = [Diagram(), Diagram()]
    assert load_dataset(diagrams, [0, 1]).inputs == diagrams


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": [[1, 2], [3, math.inf]], "labels": [0, 1]}, "row 1, column 1"),
        ({"source": [[1, 2], [3, "4o"]], "labels": [0, 1]}, "row 1, column 1"),
        ({"source": [[1, 2], [3]], "labels": [0, 1]}, "row 1: the rows differ"),
        ({"source": [[1j], [2]], "labels": [0, 1]}, "real numbers"),
        ({"source": [1, 2], "labels": [0, 1]}, "Reshape"),
        ({"source": [], "labels": []}, "no rows"),
        ({"source": ROWS, "labels": [0, 1]}, "one label for each row"),
        ({"source": ROWS}, "no labels"),
        ({"source": None}, "Cannot read data"),
        ({"source": FRAME}, "label="),
        ({"source": FRAME.assign(b=[2, 4, "6 m"]), "label": "kind"}, "row 2, column 'b'"),
        ({"source": FRAME[["a", "kind"]], "expected": TRAINED}, "lacks columns .* 'b'"),
        (
            {"source": [[1, 2, 3]], "labelled": False, "expected": TRAINED},
            "3 columns, and the model needs 2",
        ),
        ({"source": ["owls hunt"], "labelled": False, "expected": TRAINED}, "holds sentences"),
        ({"source": ["owls hunt", None], "labels": [0, 1]}, "row 1: expected a sentence"),
        ({"source": np.zeros((2, 10_001)), "labels": [0, 1]}, "Too many features"),
        ({"source": "doughnut"}, "built-in data sets are 'donut'"),
    ],
)
def test_bad_data_in_memory(arguments, message):
    with pytest.raises(InputError, match=message):
        load_dataset(**arguments)


@pytest.mark.parametrize(
    ("labels", "classes", "indices"),
    [
        (["red", "green", "red "], ["green", "red"], [1, 0, 1]),
        (np.array([10, -1, 9], np.int8), [-1, 9, 10], [2, 0, 1]),
        (np.array([True, False]), [False, True], [1, 0]),
        (np.array([1.0, -1.0]), [-1.0, 1.0], [1, 0]),
        (["10", "9", "1", "1.0"], ["1", "9", "10"], [2, 1, 0, 0]),
        ([2, "other", 2], [2, "other"], [0, 1, 0]),
        (["red", "blue", "Red"], ["Red", "blue", "red"], [2, 1, 0]),
        (["EU", "NA", "null"], ["EU", "NA", "null"], [0, 1, 2]),
        (np.eye(3)[[2, 0, 1]], [0, 1, 2], [2, 0, 1]),
        (pd.get_dummies(["b", "a", "b"]), ["a", "b"], [1, 0, 1]),
        (["caf\u00e9", "cafe\u0301", "bar"], ["bar", "caf\u00e9"], [1, 1, 0]),
    ],
)
def test_classes_are_sorted_and_as_given(labels, classes, indices):
    dataset = labelled(labels)
    found = find_classes(dataset)
    assert json.dumps(found) == json.dumps(classes)
    assert class_indices(dataset, found).tolist() == indices


def test_spellings_match_between_sources():
    assert class_indices(labelled(["1.0", 0, "1", True]), (0, 1)).tolist() == [1, 0, 1, 1]
    assert class_indices(labelled([" RED"]), ("green", "red")).tolist() == [1]
    with pytest.raises(InputError, match="row 1: the label 2 is not one"):
        class_indices(labelled([1, 2]), (0, 1))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 1], "only one class"),
        (np.array([0, 1, math.nan]), "row 2: the label is missing"),
        (["a", None, "b"], "row 1: the label is missing"),
        (pd.Series(["a", "b", None], dtype="string"), "row 2: the label is missing"),
        (np.linspace(0, 1, 9), "continuous.*label="),
        (np.arange(600) // 2, "limit is 256"),
        (np.arange(50), "no class repeats"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(InputError, match=message):
        find_classes(labelled(labels))


@pytest.mark.parametrize("seed", range(10))
def test_holding_out_is_stratified_and_loses_nothing(seed):
    generator = np.random.default_rng(seed)
    indices = generator.permutation(np.repeat(np.arange(4), [1, *generator.integers(2, 40, 3)]))
    share = generator.uniform(0.05, 0.95)
    dataset = Dataset(np.arange(len(indices), dtype=float)[:, None], indices)
    train, test = hold_out(dataset, indices, share, generator)
    assert sorted([*train.inputs[:, 0], *test.inputs[:, 0]]) == list(range(len(indices)))
    np.testing.assert_array_equal(indices[test.inputs[:, 0].astype(int)], test.labels)
    assert set(train.labels) == {0, 1, 2, 3}
    assert abs(np.bincount(test.labels, minlength=4) - share * np.bincount(indices)).max() <= 1
