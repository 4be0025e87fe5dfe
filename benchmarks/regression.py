"""Regression of smooth functions of two variables at the defaults, and by each shot optimiser."""

import argparse
import warnings

import numpy as np
from timing import header, row

import qexec

ROWS = 500
UNTUNED = {
    "a² - b²": lambda a, b: a * a - b * b,
    "sin(πa) cos(πb)": lambda a, b: np.sin(np.pi * a) * np.cos(np.pi * b),
    "ln(2.2 + a + b)": lambda a, b: np.log(2.2 + a + b),
    "exp(a + ab)": lambda a, b: np.exp(a + a * b),
    "1 / (1 + 9a² + 4b²)": lambda a, b: 1 / (1 + 9 * a * a + 4 * b * b),
    "tanh(4a - 4b²)": lambda a, b: np.tanh(4 * (a - b * b)),
}
"""No default was chosen on these."""
WAYS = {
    "exact": {},
    "spsa": {"shots": 16},
    "shift": {"shots": 8, "optimizer": "shift"},
    "spsa-classic": {"shots": 40, "optimizer": "spsa-classic"},
}
"""Shots are drawn on qujax. Each optimiser's are its default on these circuits."""


def trained(function, seed: int, **options: object) -> dict:
    points = np.random.default_rng(seed).uniform(-1, 1, (ROWS, 2))
    return qexec.train(points, function(*points.T), task="regression", seed=seed, **options).summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", qexec.QexecWarning)
    seeds, steps = (range(1), 2) if given.quick else (range(given.seeds), None)
    shots = {}
    header("Median test R² (lowest)", *WAYS)
    for name, function in UNTUNED.items():
        cells = []
        for way, options in WAYS.items():
            runs = [trained(function, seed, steps=steps, **options) for seed in seeds]
            scores, shots[way] = [run["test_r2"] for run in runs], runs[0]["training_shots"]
            cells.append(f"{np.median(scores):.3f} ({min(scores):.3f})")
        row(name, *cells)
    row("Training shots", *(f"{each / 1e6:.1f} M" for each in shots.values()))


if __name__ == "__main__":
    main()
