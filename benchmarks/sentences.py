"""Sentence classification on the published MC set, beside lambeq.

    python benchmarks/sentences.py FOLDER [--quick] [--gradients ROWS]

FOLDER holds mc_train_data.txt, mc_test_data.txt and mc_lexicon.tsv. Imports are never timed.
--gradients times only the exact gradient on so many 20-word sentences, and reads no file.
"""

import argparse
import importlib
import time
from pathlib import Path

import lambeq
import numpy as np
from lambeq.backend.grammar import Cup, Diagram, Ty, Word
from pytket.extensions.qiskit import AerBackend
from sentence_gradients import compare_gradients
from timing import compare, duration, header, row, seconds, warm_seconds

import qexec
from qexec.datasets.lexicon import read_lexicon
from qexec.datasets.loading import load_dataset
from qexec.models.inference import measure
from qexec.support.randomness import Key

SHOTS = 1024
N, S = Ty("n"), Ty("s")
TYPES = {"N": N, "ADJ": N @ N.l, "TV": N.r @ S @ N.l}
ANSATZ = lambeq.IQPAnsatz({N: 1, S: 1}, n_layers=1)


def lambeq_circuit(tagged: list[tuple[str, str]], types=TYPES):
    """Built by lambeq alone. With these types, cancelling at the first chance is the parse."""
    words = [Word(word, types[tag]) for word, tag in tagged]
    cups, waiting = [], []
    for at, atom in enumerate(atom for word in words for atom in word.cod):
        if waiting and waiting[-1][1].r == atom:
            cups.append((Cup, waiting.pop()[0], at))
        else:
            waiting.append((at, atom))
    return ANSATZ(lambeq.RemoveCupsRewriter()(Diagram.create_pregroup_diagram(words, cups)))


def numpy_model(circuits, use_jit=True):
    model = lambeq.NumpyModel.from_diagrams(circuits, use_jit=use_jit)
    model.weights = np.random.default_rng(0).random(len(model.symbols))
    return model


def speeds(folder: Path, rows: int) -> None:
    lexicon = folder / "mc_lexicon.tsv"
    sentences, tags = (
        load_dataset(folder / "mc_train_data.txt").inputs[:rows],
        dict(read_lexicon(lexicon)),
    )
    circuits = [lambeq_circuit([(w, tags[w]) for w in s.rstrip(" .").split()]) for s in sentences]
    peer, what = numpy_model(circuits), f"{len(sentences)} MC sentences"

    began = time.perf_counter()
    ours = qexec.from_lambeq(peer, sentences, lexicon=lexicon)
    exact = ours.predict_proba(sentences)
    first = time.perf_counter() - began
    name, run_peer = "NumpyModel, jit", lambda: np.asarray(peer(circuits))
    compare(f"{what}, exact, first call (qexec from text)", first, name, seconds(run_peer))
    np.testing.assert_allclose(exact, run_peer(), atol=1e-5)

    encoded = ours.model.encode(load_dataset(sentences, labelled=False))

    def run(backend):
        shots = backend.shots(SHOTS)
        return measure(ours.model, ours.weights, [encoded], backend, shots, Key(0, "benchmark"))

    peer_warm, qujax, aer = warm_seconds(run_peer), qexec.backend("qujax"), qexec.backend("aer")
    compare("The same, warm, from circuits", warm_seconds(lambda: run(qujax)), name, peer_warm)
    from_text = warm_seconds(lambda: ours.predict_proba(sentences))
    compare("The same, warm (qexec from text)", from_text, name, peer_warm)

    # TketModel demands `shots`, and reads `n_shots`.
    backend = AerBackend()
    settings = {"backend": backend, "compilation": backend.default_compilation_pass(0)}
    settings |= {"shots": SHOTS, "n_shots": SHOTS}
    tket = lambeq.TketModel.from_diagrams(circuits, backend_config=settings)
    tket.weights = peer.weights
    tally, theirs = run(aer), tket(circuits)
    assert np.all(np.abs(tally.probabilities - exact)[:, 0] * np.sqrt(tally.kept) < 3)
    times = warm_seconds(lambda: run(aer)), warm_seconds(lambda: tket(circuits))
    error = np.abs(theirs - exact).max()
    compare(f"{what}, Aer, {SHOTS} shots", times[0], f"TketModel (off by {error:.2f})", times[1])


def generated(count: int, n_shapes: int) -> list[list[tuple[str, str]]]:
    """Up to 12 words, and so 12 qubits: clauses with adjectives and prepositional phrases."""
    rng = np.random.default_rng(0)

    def phrase() -> list[str]:
        return (
            ["ADJ"] * rng.integers(4) + ["N"] + (["PREP", *phrase()] if rng.random() < 0.45 else [])
        )

    shapes: dict[tuple[str, ...], None] = {("N", "TV", "N"): None}
    while len(shapes) < n_shapes:
        tags = (*phrase(), "TV", *phrase())
        shapes |= {tags: None} if len(tags) <= 12 else {}
    chosen = (list(shapes)[at % n_shapes] for at in range(count))
    return [[(f"{tag.lower()}{rng.integers(30)}", tag) for tag in tags] for tags in chosen]


def many_shapes(count: int, n_shapes: int) -> None:
    tagged = generated(count, n_shapes)
    sentences = [" ".join(map("_".join, words)) for words in tagged]
    stamps = [time.perf_counter()]
    run = qexec.train(
        sentences,
        np.arange(count) % 2,
        steps=2,
        seed=0,
        callback=lambda _: stamps.append(time.perf_counter()),
    )
    templates = run.model.model.encode(load_dataset(sentences, labelled=False)).templates
    widest = max(template.n_qubits for template in templates)
    # Compiling every sentence in lambeq would take hours, so time a few and scale.
    sample = [words for words in tagged if all(tag in TYPES for _, tag in words)][:3]
    circuits = [lambeq_circuit(words) for words in sample]
    peer = numpy_model(circuits)
    each = seconds(lambda: np.asarray(peer(circuits))) / len(sample)
    texts = [" ".join(map("_".join, words)) for words in sample]
    ours = qexec.from_lambeq(peer, texts).predict_proba(texts)
    np.testing.assert_allclose(ours, peer(circuits), atol=1e-4)
    what = f"{count:,} sentences, {len(templates)} shapes, up to {widest} qubits: first step"
    name = f"NumpyModel, jit: first call, scaled from {len(sample)} short sentences"
    compare(what, stamps[1] - stamps[0], name, each * count)


def gradients(count: int, words: int) -> None:
    """Cups are removed first, which suits lambeq's models best."""
    rng, types = np.random.default_rng(0), TYPES | {"OF": N.r @ N @ N.l, "AT": S.r @ S @ N.l}

    def phrase(length: int, link: str) -> list[str]:
        first = min(int(rng.integers(1, 5)), length)
        first += length - first == 1
        rest = [link, *phrase(length - first - 1, link)] if first < length else []
        return ["ADJ"] * (first - 1) + ["N", *rest]

    subjects = rng.integers(1, words - 1, count)
    tags = [[*phrase(size, "OF"), "TV", *phrase(words - 1 - size, "AT")] for size in subjects]
    tagged = [[(f"{tag.lower()}{rng.integers(30)}", tag) for tag in own] for own in tags]
    # The first call in a process loads the engine, which is an import.
    qexec.train("food-it", steps=1)
    header("Sentences", "Model", "Cold", "Warm", "Cold ratio", "Warm ratio")
    what = f"{count} of {words} words"
    shapes = len({tuple(own) for own in tags})
    compare_gradients(f"{what}, {shapes} shapes", [lambeq_circuit(own, types) for own in tagged])
    diagrams = lambeq.cups_reader.sentences2diagrams(
        [" ".join(w for w, _ in own) for own in tagged]
    )
    circuits = [ANSATZ(lambeq.RemoveCupsRewriter()(diagram)) for diagram in diagrams]
    compare_gradients(f"{what}, cups_reader", circuits)


def accuracies(folder: Path, seeds: int, steps: int | None) -> None:
    files = {"test": folder / "mc_test_data.txt", "lexicon": folder / "mc_lexicon.tsv"}
    for what, options, published in [
        ("Exact", {}, "1.0"),
        ("Aer, Hamming cost, SPSA", {"backend": "aer"}, "0.817 in 22 minutes"),
        ("Spider ansatz", {"ansatz": "spider"}, "0.867"),
    ]:
        runs = [
            qexec.train(folder / "mc_train_data.txt", seed=seed, steps=steps, **files, **options)
            for seed in range(seeds)
        ]
        scores, times, shots = np.array(
            [[run.summary[key] for key in ("test_accuracy", "seconds", "shots")] for run in runs]
        ).T
        spread = f"{np.median(scores):.3f} ({scores.min():.3f} to {scores.max():.3f})"
        row(what, spread, duration(np.median(times)), f"{np.median(shots):,.0f}", published)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--gradients", type=int, metavar="ROWS")
    arguments = parser.parse_args()
    for module in ("interop.lambeq_weights", "backends.qujax", "backends.aer", "api.starting"):
        importlib.import_module(f"qexec.{module}")
    if arguments.gradients:
        gradients(arguments.gradients, 5 if arguments.quick else 20)
        return
    header("What", "qexec", "Peer", "Peer's time", "Ratio")
    speeds(arguments.folder, 2 if arguments.quick else 70)
    for count, n_shapes in [(8, 4)] if arguments.quick else [(2000, 20), (2000, 250)]:
        many_shapes(count, n_shapes)
    seeds = 1 if arguments.quick else 10
    header("MC", f"Median test accuracy of {seeds} seeds", "Time", "Shots", "lambeq's published")
    accuracies(arguments.folder, seeds, 2 if arguments.quick else None)


if __name__ == "__main__":
    main()
