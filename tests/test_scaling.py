"""Scaling that wild cells, rare levels and long tails do not upset."""

import numpy as np
import pytest
from pytket import Circuit
from sympy import Symbol

import qexec
from qexec.datasets.dataset import Dataset
from qexec.models.scaling import Scaling

ROWS = np.random.default_rng(0).normal(5, 2, (400, 2))
LABELS = (ROWS[:, 0] > 5).astype(int)
OWN = Circuit(1).Ry(Symbol("b") + Symbol("v") * Symbol("x0") + Symbol("w") * Symbol("x1"), 0)


def scaled(column, bounded=True, weights=None):
    data = Dataset(np.array(column, float)[:, None], weights=weights)
    return Scaling.learn(data, True, bounded).rows(data).data["features"][:, 0]


@pytest.mark.parametrize("wild", [-9999, 1e300])
@pytest.mark.parametrize(
    "model", [{"penalty": 0.01}, {"ansatz": "re-uploading"}, {"circuit": OWN, "scale": True}]
)
def test_a_wild_cell_does_not_move_the_accuracy(model, wild):
    spoilt = ROWS[:100].copy()
    spoilt[3, 0] = wild
    clean, found = (
        qexec.train(rows, LABELS[:100], test=(ROWS[100:], LABELS[100:]), steps=100, **model)
        for rows in (ROWS[:100], spoilt)
    )
    assert found.summary["test_accuracy"] > clean.summary["test_accuracy"] - 0.03 > 0.85


def test_tame_columns_are_just_standardised_and_new_rows_pass():
    new = Dataset(ROWS * 50)
    found = Scaling.learn(Dataset(ROWS), True).rows(new).data["features"]
    assert found == pytest.approx((new.inputs - ROWS.mean(0)) / ROWS.std(0) / 3**0.5)


@pytest.mark.parametrize("tame", [ROWS[:100, 0], np.arange(100) % 2, np.arange(100) % 3])
@pytest.mark.parametrize("count", [1, 30])
def test_a_code_for_missing_stays_apart_and_leaves_the_rest_their_spread(tame, count):
    found = scaled([*tame, *[-9999] * count])
    assert found[:100].std() > 0.3 and found[100] < found[:100].min() - 0.2


def test_a_rare_level_is_neither_lost_nor_blown_up():
    found = scaled(np.arange(5000) == 0)
    assert found[0] == pytest.approx(4 / 3**0.5) and abs(found[1:]).max() < 1e-3


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_becomes_nearly_its_logarithm(sign):
    assert np.corrcoef(scaled(sign * np.exp(ROWS[:, 0])), sign * ROWS[:, 0])[0, 1] > 0.98


def test_two_clusters_are_not_taken_for_a_tail():
    column = ROWS[:, 0] + 12 * (np.arange(400) % 5 < 2)
    assert np.corrcoef(scaled(column), column)[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("bounded", [False, True])
def test_a_whole_weight_is_as_many_rows(bounded):
    column, counts = np.append(np.exp(ROWS[:, 0]), -9999), np.arange(401) % 4 + 1
    weighed = scaled(column, bounded, counts.astype(float)).repeat(counts)
    assert weighed == pytest.approx(scaled(column.repeat(counts)[::-1], bounded)[::-1])


def test_the_span_is_in_the_columns_own_units():
    column = np.exp(ROWS[:, :1])
    low, high = Scaling.learn(Dataset(column), True, True).span()[:, 0]
    assert np.mean((low < column) & (column < high)) > 0.85 and high < column.max()
