"""The default table model beside an RBF SVM, logistic regression and ridge, on the same splits."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import GAP_TO_EXACT, on_sampled_qujax
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from tasks import FOLDER_HELP
from timing import header, row

import qexec

TEST_SHARE, GAP_TO_LOGISTIC = 0.3, 0.03
POINTS = "circle", "three-circles", "annulus"
REGRESSIONS = "abalone", "diabetes"
TUNED_ON = (
    *("sonar", "ionosphere", "pima", "two-curves", "wine", "digits", "noisy-60"),
    *("diabetes", "three-circles", "annulus"),
)
Table = tuple[pd.DataFrame, np.ndarray]


def published(folder: Path, *names: str, label: str | None = None, drop: tuple = ()) -> Table:
    """With no `label`, the files have no header, and their last column is the label."""
    options = {"header": 0 if label else None, "na_values": "?"}
    table = pd.concat(pd.read_csv(folder / "tables" / f"{name}.csv", **options) for name in names)
    labels = table.pop(label or table.columns[-1]).to_numpy()
    return table.drop(columns=list(drop)).rename(columns=lambda name: f"column {name}"), labels


def generated(make: Callable, **options: object) -> Table:
    features, labels = make(**options)
    return pd.DataFrame(features).rename(columns=lambda at: f"column {at}"), labels


def tables(folder: Path) -> dict[str, Callable[[], Table]]:
    file, bundled = (
        partial(partial, published, folder),
        partial(partial, generated, return_X_y=True),
    )
    noisy = partial(partial, generated, datasets.make_classification, flip_y=0.05, random_state=0)
    plain = {"n_redundant": 0, "n_clusters_per_class": 1}
    return {
        "sonar": file("sonar"),
        "ionosphere": file("ionosphere"),
        "haberman": file("haberman"),
        "pima": file("pima-indians-diabetes"),
        "wisconsin": file("breast-cancer-wisconsin"),
        "mammography": file("mammography"),
        "penguins": file("penguins", label="species"),
        "titanic": file("titanic", label="survived", drop=("alive",)),
        "two-curves": file("two_curves-10d-10degree_train", "two_curves-10d-10degree_test"),
        "iris": bundled(datasets.load_iris),
        "wine": bundled(datasets.load_wine),
        "breast-cancer": bundled(datasets.load_breast_cancer),
        "digits": bundled(datasets.load_digits),
        "noisy-60": noisy(n_samples=290, n_features=60, n_informative=5, **plain),
        "noisy-200": noisy(n_samples=400, n_features=200, n_informative=10, n_redundant=10),
        "noisy-3-class": noisy(
            n_samples=500, n_features=100, n_informative=8, n_classes=3, **plain
        ),
        "abalone": file("abalone"),
        "diabetes": bundled(datasets.load_diabetes),
    }


def classical(estimator: object) -> object:
    """At scikit-learn's defaults, on standardised numbers and one-hot text."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=text
    )
    return make_pipeline(columns, estimator)


def scores(name: str, table: Table, seed: int, args: argparse.Namespace) -> list[float]:
    """Of the peers, exact training and shots, on one split."""
    numeric = name in REGRESSIONS
    train, test, known, wanted = train_test_split(
        *table, test_size=TEST_SHARE, stratify=None if numeric else table[1], random_state=seed
    )
    peers = [Ridge()] if numeric else [SVC(), LogisticRegression(max_iter=5000)]
    found = [classical(peer).fit(train, known).score(test, wanted) for peer in peers]
    keywords = {"data": train, "labels": known, "test": (test, wanted), "seed": seed}
    keywords |= ({"task": "regression"} if numeric else {}) | ({"steps": 2} if args.quick else {})
    shots = {"backend": "aer"}
    if args.backend == "qujax":
        shots = on_sampled_qujax(keywords | shots)
    key = "test_r2" if numeric else "test_accuracy"
    exact = qexec.train(**keywords)
    # Every backend would choose the same penalty, so once will do.
    sampled = qexec.train(**keywords, **shots, penalty=exact.model.model.penalty)
    return [*found, exact.summary[key], sampled.summary[key]]


def shown(name: str, figures: np.ndarray, met: bool) -> None:
    cells = (f"{figure:.3f}" for figure in figures)
    row(name, "yes" * (name in TUNED_ON), *cells, "yes" if met else "NO")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--task", nargs="+", choices=[*tables(Path()), *POINTS])
    parser.add_argument("--splits", type=int, default=5, help="each with its own seed")
    parser.add_argument("--first-seed", type=int, default=0, help="tuning counts from 100")
    parser.add_argument("--backend", choices=("aer", "qujax"), default="qujax", help="of shots")
    parser.add_argument("--quick", action="store_true", help="two steps, to see that it runs")
    args = parser.parse_args()
    warnings.simplefilter("ignore", qexec.QexecWarning)
    loaders = tables(args.folder)
    names = args.task or [*loaders, *POINTS]
    seeds = range(args.first_seed, args.first_seed + (1 if args.quick else args.splits))

    def means(name: str) -> np.ndarray:
        table = loaders[name]()
        return np.mean([scores(name, table, seed, args) for seed in seeds], 0)

    if chosen := [name for name in names if name not in (*REGRESSIONS, *POINTS)]:
        header("Mean test accuracy", "Tuned on", "RBF SVM", "Logistic", "Exact", "Shots", "Met")
        found = {}
        for name in chosen:
            _, logistic, exact, shots = found[name] = means(name)
            met = exact >= logistic - GAP_TO_LOGISTIC and shots >= exact - GAP_TO_EXACT
            shown(name, found[name], met)
        untuned = [name for name in chosen if name not in TUNED_ON]
        for title, group in ("Mean", chosen), ("Mean of those not tuned on", untuned):
            if group:
                mean = np.mean([found[name] for name in group], 0)
                shown(title, mean, mean[2] > mean[0])
    if chosen := [name for name in names if name in REGRESSIONS]:
        header("Mean test R²", "Tuned on", "Ridge", "Exact", "Shots", "Met")
        for name in chosen:
            ridge, exact, shots = mean = means(name)
            shown(name, mean, exact >= ridge and shots >= exact - GAP_TO_EXACT)
    if chosen := [name for name in names if name in POINTS]:
        header("Mean test accuracy", "Tuned on", "Re-uploading", "Exact", "Met")
        for name in chosen:
            train = partial(qexec.train, name, steps=2 if args.quick else None)
            runs = [[train(seed=s, ansatz=a) for a in ("re-uploading", None)] for s in seeds]
            mean = np.mean([[run.summary["test_accuracy"] for run in pair] for pair in runs], 0)
            shown(name, mean, mean[1] >= mean[0])


if __name__ == "__main__":
    main()
