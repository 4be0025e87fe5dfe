"""The classification tasks that the benchmarks share, as keywords of `qexec.train`."""

from pathlib import Path

import numpy as np

POINT_SETS = ("donut", "circle", "three-circles", "annulus")
FROM_SCIKIT_LEARN = ("iris", "wine", "moons")
PUBLISHED_TABLES = {
    "linearly-separable": "linearly_separable_10d",
    "two-curves": "two_curves-5degree-0.1offset-10d",
}
FOLDER_HELP = "holds the published data files that README.md lists"


def task(name: str, folder: Path = Path()) -> dict:
    if name in POINT_SETS:
        return {"data": name}
    if name in FROM_SCIKIT_LEARN:
        inputs, test_inputs, labels, test_labels = scikit_learn_split(name)
        return {"data": inputs, "labels": labels, "test": (test_inputs, test_labels)}
    if name == "mc":
        files = {"data": "mc_train_data.txt", "test": "mc_test_data.txt"}
        files["lexicon"] = "mc_lexicon.tsv"
    else:
        stem = PUBLISHED_TABLES[name]
        files = {"data": f"{stem}_train.csv", "test": f"{stem}_test.csv"}
    return {keyword: folder / file for keyword, file in files.items()}


def scikit_learn_split(name: str) -> list[np.ndarray]:
    """Training inputs, test inputs, and their labels: one fixed, stratified 30% test split."""
    from sklearn import datasets, model_selection

    if name == "moons":
        inputs, labels = datasets.make_moons(600, noise=0.2, random_state=0)
    else:
        inputs, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    return model_selection.train_test_split(
        inputs, labels, test_size=0.3, stratify=labels, random_state=0
    )


def donut(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    points = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    radii = np.hypot(*points.T)
    return points, ((radii > 0.25) & (radii < 0.75)).astype(int)


def spread(values: list[float]) -> str:
    return f"{np.median(values):.3f} ({min(values):.3f} to {max(values):.3f})"
