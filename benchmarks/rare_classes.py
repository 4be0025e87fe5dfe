"""Mammography, with 2% positives: what balanced weights change, exactly and on shots."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from tasks import FOLDER_HELP
from timing import header, row

import qexec

SCORES = "test_accuracy", "test_balanced_accuracy", "test_auc", "baseline_balanced_accuracy"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", qexec.QexecWarning)
    seeds, steps = (range(1), 2) if given.quick else (range(given.seeds), None)
    table = given.folder / "tables" / "mammography.csv"
    header("Mean (range)", "Accuracy", "Balanced accuracy", "AUC", "Logistic regression, balanced")
    for weight, shots in (None, None), ("balanced", None), ("balanced", 16):
        options = {"class_weight": weight, "shots": shots, "steps": steps}
        runs = [qexec.train(table, seed=seed, **options).summary for seed in seeds]
        columns = ([run[name] for run in runs] for name in SCORES)
        cells = (f"{np.mean(each):.3f} ({min(each):.3f} to {max(each):.3f})" for each in columns)
        row(f"{weight or 'no'} weights, {'shots' if shots else 'exact'}", *cells)


if __name__ == "__main__":
    main()
