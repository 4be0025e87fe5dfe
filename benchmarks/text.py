"""Accuracy of the sequence and tree readers at their defaults, beside classical baselines."""

import argparse
import tempfile
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from tasks import FOLDER_HELP

import qexec
from qexec.errors import QexecWarning
from qexec.text.vector_sources import locate
from qexec.text.words import split_words

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
KINGSTON = {"backend": "ibmq", "device": "fake_kingston", "max_qpu_seconds": 600}
ON_SHOTS = {"backend": "aer", "max_shots": 10_000_000}
# Verbs, adjectives and things. None is in food-it, and none was used in choosing a default.
NEW_WORDS = {
    "food": (("bakes", "grills"), ("tasty", "crispy"), ("bread", "pasta", "chicken")),
    "it": (("debugs", "uploads"), ("encrypted", "virtual"), ("software", "websites", "algorithms")),
}
NEW_PEOPLE, NEW_TRAITS = ("man", "cousin"), ("young",)


def label_first(path: Path, encoding: str = "utf-8") -> tuple[list[str], np.ndarray]:
    rows = [line.split(" ", 1) for line in path.read_text(encoding).split("\n") if line]
    return [text for _, text in rows], np.array([int(label) for label, _ in rows])


def take(data, rows):
    return [data[0][row] for row in rows], data[1][rows]


def sst(folder: Path, seed: int):
    return [label_first(folder / "text" / f"stsa.binary.{part}") for part in ("train", "test")]


def sst_500(folder: Path, seed: int):
    train, test = sst(folder, seed)
    return take(train, np.random.default_rng(seed).permutation(len(train[1]))[:500]), test


def trec(folder: Path, seed: int):
    return [label_first(folder / "text" / f"TREC.{p}.all", "latin-1") for p in ("train", "test")]


def yelp(folder: Path, seed: int):
    """Every fifth row is for testing."""
    lines = (folder / "text" / "yelp_labelled.txt").read_text("utf-8").splitlines()
    texts, labels = zip(*(line.rsplit("\t", 1) for line in lines), strict=True)
    held = np.arange(len(texts)) % 5 == 4
    return [take((texts, np.array(labels, int)), np.flatnonzero(rows)) for rows in (~held, held)]


def food_new_words(folder: Path, seed: int):
    texts, labels = [], []
    for topic, (verbs, adjectives, things) in NEW_WORDS.items():
        for parts in (
            (NEW_PEOPLE, verbs, things),
            (NEW_TRAITS, NEW_PEOPLE, verbs, things),
            (NEW_PEOPLE, verbs, adjectives, things),
        ):
            texts += map(" ".join, product(*parts))
        labels += [topic] * (len(texts) - len(labels))
    train = qexec.dataset("food-it").train
    return (train.inputs, train.labels), (texts, np.array(labels))


def food_pairs(folder: Path, seed: int):
    """Training pairs are of training sentences, and test pairs of test sentences."""
    generator, splits = np.random.default_rng(seed), []
    for data in qexec.dataset("food-it"):
        rows = generator.integers(len(data), size=(400, 2))
        same = np.equal(*data.labels[rows].T)
        splits.append(([(data.inputs[a], data.inputs[b]) for a, b in rows], same.astype(int)))
    return splits


VECTORS = {"embeddings": MODEL}
DEVICES = {"kingston": KINGSTON, "manila": {"backend": "aer", "device": "fake_manila"}}
STUDIES = {
    "sst": (sst, {}, 0.82),
    "sst-kingston": (sst, {}, None),
    "sst-vectors": (sst, VECTORS, 0.84),
    "sst-500": (sst_500, {}, None),
    "sst-500-vectors": (sst_500, VECTORS, 0.74),
    "sst-tree": (sst, {"reader": "tree"}, 0.80),
    "trec": (trec, {}, 0.87),
    "trec-manila": (trec, {}, None),
    "trec-softmax": (trec, {"cost": "softmax"}, None),
    "trec-softmax-manila": (trec, {"cost": "softmax"}, None),
    "yelp": (yelp, {}, None),
    "yelp-shots": (yelp, ON_SHOTS, None),
    "food-new-words": (food_new_words, {"reader": "pregroup"}, None),
    "food-new-words-vectors": (food_new_words, {"reader": "pregroup"} | VECTORS, 0.95),
    "food-new-words-sequence": (food_new_words, VECTORS, 0.95),
    "food-pairs": (food_pairs, {}, 0.95),
}


def words_of(row) -> list[str]:
    """Those of a pair's two sentences are told apart."""
    if isinstance(row, str):
        return split_words(row)
    return [f"{at} {word}" for at, sentence in enumerate(row) for word in split_words(sentence)]


def mean_vectors(texts) -> np.ndarray:
    rows = [split_words(text) for text in texts]
    words = sorted({word for row in rows for word in row})
    vector = dict(zip(words, locate(MODEL).vectors(words, download=True), strict=True))
    return np.array([np.mean([vector[word] for word in row], 0) for row in rows])


@cache
def baseline(load, folder: Path, seed: int, vectors: bool) -> float:
    """Logistic regression, with its penalty from cross-validation on the training rows."""
    train, test = load(folder, seed)
    steps = [FunctionTransformer(mean_vectors), StandardScaler()]
    strengths = [1e-3, 1e-2, 1e-1] if vectors else [1, 10, 100]
    logistic = LogisticRegressionCV(Cs=strengths, cv=3, max_iter=300, scoring="accuracy")
    features = steps if vectors else [TfidfVectorizer(analyzer=words_of)]
    return make_pipeline(*features, logistic).fit(*train).score(*test)


def study(name: str, folder: Path, seeds: int) -> str:
    load, options, target = STUDIES[name]
    scores, notes = [], set()
    for seed in range(seeds):
        train, test = load(folder, seed)
        # By its name, food-it brings the lexicon that the pregroup reader needs.
        data = ("food-it",) if options.get("reader") == "pregroup" else train
        run = qexec.train(*data, seed=seed, **options)
        device = DEVICES.get(name.rpartition("-")[2])
        found = run.model.evaluate(*test, **device | {"seed": seed} if device else {})
        scores.append(found.accuracy)
        if "kingston" in name:
            notes.add(f"{found.qpu_seconds:.0f} QPU seconds")
        if run.summary["shots"]:
            notes.add(f"{run.summary['shots']:,} shots in {run.summary['jobs']} jobs")
    if load is sst and "embeddings" in options:
        with tempfile.TemporaryDirectory() as place:
            run.model.save(file := Path(place, "model.json"))
            notes.add(f"a model file of {file.stat().st_size / 1e6:.1f} MB")
    splits = range(seeds if load in (sst_500, food_pairs) else 1)
    tf_idf, on_vectors = (
        f"{np.median([baseline(load, folder, seed, vectors) for seed in splits]):.3f}"
        if "embeddings" in options or not vectors
        else ""
        for vectors in (False, True)
    )
    spread = f"{np.median(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})"
    cells = name, spread, str(target or ""), tf_idf, on_vectors, "; ".join(sorted(notes))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=[*STUDIES])
    given = parser.parse_args()
    for kind in (QexecWarning, FutureWarning):
        warnings.simplefilter("ignore", kind)
    print("| Study | Median (range) | Target | TF-IDF | Mean vector | Notes |\n" + "|---" * 6 + "|")
    for name in given.only:
        print(study(name, given.folder, given.seeds), flush=True)


if __name__ == "__main__":
    main()
