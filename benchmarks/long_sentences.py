"""Post-selected models on long sentences: their time by length, and their accuracy on SST-2.

    python benchmarks/long_sentences.py FOLDER [--seeds N] [--only TEXT] [--quick]

FOLDER holds stsa.binary.train, stsa.binary.dev and stsa.binary.test. `--seeds 0` gives only the
times. The spacy reader needs its model.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from timing import duration, header, row, seconds, warm_seconds

import qexec
from qexec.datasets.dataset import Dataset
from qexec.datasets.loading import load_dataset
from qexec.models.text_builder import build_text_model
from qexec.simulation.rounding import settled

MODELS = [
    ("spiders", "iqp"),
    ("stairs", "iqp"),
    ("cups", "iqp"),
    ("cups", "sim4"),
    ("spacy", "iqp"),
    ("spacy", "sim4"),
    ("spiders", "spider"),
    ("spacy", "spider"),
]
ROWS = 64


def times(folder: Path, lengths: list[int]) -> None:
    """The sentences are runs of words from the reviews, one after another."""
    text = " ".join(load_dataset(folder / "stsa.binary.dev").inputs)
    words = [word for word in text.split() if word.isalpha()]
    qexec.train("food-it", steps=1)  # Loads the engine.
    header(f"Gradient of {ROWS} sentences: first call, and warm", *(f"{n} words" for n in lengths))
    for reader in ("spiders", "stairs", "cups", "spacy"):
        cells = []
        for length in lengths:
            data = Dataset([" ".join(words[at * length :][:length]) for at in range(ROWS)])
            model = build_text_model(data, 2, {"reader": reader})
            weights = model.initial_weights(np.random.default_rng(0))
            batch = model.batch(weights, model.encode(data))
            gradient = partial(settled, batch, False, np.eye(2)[np.arange(ROWS) % 2], True)
            cells.append(f"{duration(seconds(gradient))}, {duration(warm_seconds(gradient, 0.5))}")
        row(reader, *cells)


def without_new_roles(classifier, data: Dataset) -> float:
    """The accuracy if a known word in a new role were treated as an unknown one."""
    model = classifier.model
    encoded = model.encode(data)
    arrays = encoded.rows.data
    own = arrays["own"] if "own" in arrays else arrays["entries"].reshape(len(data), -1)
    arrays["word"][own >= model.vocabulary.n_own] = model.meanings.n_words
    if model.kind == "spider":
        scores = np.asarray(model.vectors(classifier.weights, encoded.rows))
    else:
        scores = settled(model.batch(classifier.weights, encoded), False).joint
    return float(np.mean(scores.argmax(1) == classifier.targets(data)))


def accuracies(folder: Path, models: list[tuple[str, str]], seeds: int, rows: int | None) -> None:
    train, validation, test = (
        (data := load_dataset(folder / f"stsa.binary.{name}")).take(np.arange(len(data))[:rows])
        for name in ("train", "dev", "test")
    )
    scores = "Training", "Test", "TF-IDF's test", "Validation", "The same, with no new roles"
    header(f"SST-2, median of {seeds}", *scores, "Time")
    for reader, ansatz in models:
        found = []
        for seed in range(seeds):
            run = qexec.train(train, test=test, reader=reader, ansatz=ansatz, seed=seed)
            figures = [run.summary[f"{name}_accuracy"] for name in ("train", "test", "baseline")]
            figures.append(run.model.evaluate(validation).accuracy)
            figures.append(
                without_new_roles(run.model, validation) if reader == "spacy" else np.nan
            )
            found.append([*figures, run.summary["seconds"]])
        *medians, took = np.median(np.array(found, float), axis=0)
        shown = ("" if np.isnan(median) else f"{median:.3f}" for median in medians)
        row(f"{reader}, {ansatz}", *shown, duration(took))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", help="only the accuracies of rows whose name has this text")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    given = parser.parse_args()
    warnings.simplefilter("ignore", qexec.QexecWarning)
    if given.only is None:
        times(given.folder, [5, 10] if given.quick else [10, 20, 50, 200])
    if given.seeds:
        models = [model for model in MODELS if (given.only or "") in ", ".join(model)]
        accuracies(given.folder, models, *((1, 40) if given.quick else (given.seeds, None)))


if __name__ == "__main__":
    main()
