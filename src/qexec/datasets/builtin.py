"""The built-in data sets, which are generated and never downloaded."""

import math
from typing import NamedTuple

import numpy as np

from qexec.datasets.dataset import Dataset, Splits
from qexec.errors import InputError, listing
from qexec.support.arrays import Floats, Ints
from qexec.support.randomness import Key

_ROWS = {"train": 1_000, "test": 4_000}


class _Disc(NamedTuple):
    """Points inside get `label`, unless a later disc covers them. Points in no disc get 0."""

    x: float
    y: float
    radius: float
    label: int


_DISCS = {
    "donut": [_Disc(0, 0, 0.75, 1), _Disc(0, 0, 0.25, 0)],
    "circle": [_Disc(0, 0, math.sqrt(2 / math.pi), 1)],
    "three-circles": [
        _Disc(-1, 1, 1, 1),
        _Disc(1, 0, math.sqrt(6 / math.pi - 1), 2),
        _Disc(-0.5, -0.5, 0.5, 3),
    ],
    "annulus": [_Disc(0, 0, math.sqrt(0.8), 1), _Disc(0, 0, math.sqrt(0.8 - 2 / math.pi), 2)],
}
NAMES = (*_DISCS, "food-it")


def dataset(name: str) -> Splits:
    """Give the `train` and `test` splits of a built-in data set.

    Args:
        name: One of donut, circle, three-circles, annulus and food-it.
    """
    if name == "food-it":
        from qexec.datasets.food_it import food_it

        return food_it()
    if name not in _DISCS:
        raise InputError(f"There is no built-in data set {name!r}. Choose from {listing(NAMES)}.")
    return Splits(_points(name, "train"), _points(name, "test"))


def true_circles(name: str) -> list[tuple[float, float, float]]:
    """The centre and radius of each true class boundary, if `name` is a set of points."""
    return [(disc.x, disc.y, disc.radius) for disc in _DISCS.get(name, [])]


def _points(name: str, split: str) -> Dataset:
    points = Key(0, f"{name} {split}").generator().uniform(-1, 1, (_ROWS[split], 2))
    return Dataset(points, _labels(points, _DISCS[name]), ("x", "y"), "label", name)


def _labels(points: Floats, discs: list[_Disc]) -> Ints:
    labels = np.zeros(len(points), int)
    for disc in discs:
        labels[np.hypot(points[:, 0] - disc.x, points[:, 1] - disc.y) < disc.radius] = disc.label
    return labels


def builtin_model_options(name: str, ansatz: object) -> dict[str, int | bool | str]:
    """The model options that suit a built-in set of points.

    Points are already in [-1, 1], and the donut is defined together with its circuit.
    """
    if name == "donut" and ansatz in (None, "re-uploading"):
        return {"scale": False, "ansatz": "re-uploading", "qubits": 3, "layers": 5}
    return {"scale": False}
