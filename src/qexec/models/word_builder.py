"""Building the model of the sequence and tree readers from training data and options."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.datasets.targets import numeric_targets
from qexec.errors import InputError
from qexec.models.model import readout_width
from qexec.models.word_model import WordModel
from qexec.options.keywords import ModelKeywords
from qexec.options.parsing import flag
from qexec.support.arrays import Ints
from qexec.support.limits import check_limit
from qexec.text.ansatz import CUSTOM, MAX_LAYERS, Ansatz, ansatz_name, is_spider
from qexec.text.tokens import is_tagged
from qexec.text.types import SENTENCE
from qexec.text.word_boxes import DEFAULT_ANSATZ, box_on, check_ignores_words
from qexec.text.word_circuits import Design
from qexec.text.word_rows import read_words
from qexec.text.word_vectors import WordVectors
from qexec.text.words import stem_of

_FOR_GRAMMAR = ("lexicon", "noun_qubits", "keep_cups", "rewrite")
_PAIR_QUBITS = 2
# A word that tells no class by itself may still change what its neighbours tell.
_LEAST_TELLING = 0.3
# Of the variance of a word's angles, where it shares its stem with another.
_STEMS_PART = 1 / 3
# With fewer rows, words' own offsets are held back, and pretrained vectors do more of the work.
_ROWS_WORTH_VECTORS = 5_000


def word_reader(train: Dataset, options: ModelKeywords) -> str | None:
    """`sequence` or `tree`, if that is asked for or is the default for this text."""
    reader, pairs = options.get("reader"), _holds_pairs(train)
    if train.labels is None:  # It is about to be given lambeq's weights.
        return None
    if reader in ("sequence", "tree"):
        return str(reader)
    needs_grammar = _given(options, ("reader", "reader_model", *_FOR_GRAMMAR))
    needs_grammar += ["ansatz"] * is_spider(options.get("ansatz"))
    if pairs and needs_grammar:
        raise InputError(
            f"Pairs of sentences need --reader sequence or tree, and this {flag(needs_grammar[0])} "
            "asks for another model. Leave it out."
        )
    is_text = len(train) and all(isinstance(row, str) for row in train.inputs)
    is_plain = is_text and not (needs_grammar or train.lexicon or is_tagged(train.inputs))
    return "sequence" if pairs or is_plain else None


def build_word_model(
    train: Dataset, n_classes: int, options: ModelKeywords, reader: str
) -> WordModel:
    """The vocabulary comes from `train` alone."""
    unused = _given(options, _FOR_GRAMMAR + ("reader_model", "discard") * (reader == "sequence"))
    if unused or is_spider(options.get("ansatz")):
        option = flag(unused[0]) if unused else "--ansatz spider"
        raise InputError(
            f"{option} does not apply to --reader {reader}. Leave it out, or name another --reader."
        )
    pairs, parser = _holds_pairs(train), options.get("reader_model") or ""
    n_readout = readout_width(n_classes)
    ansatz = _ansatz(options, max(n_readout, _PAIR_QUBITS * (pairs and reader == "sequence")))
    if (width := ansatz.width((SENTENCE,))) < n_readout:
        raise InputError(
            f"{width} output qubits cannot tell {n_classes} classes apart. Give the sentence "
            f"type {n_readout} qubits or more, or leave its size open."
        )
    merge = box_on(2, ansatz) if reader == "tree" else None
    design = Design(
        box_on(1, ansatz), n_readout, merge, options.get("discard", True) is True, pairs
    )
    rows = read_words(train, pairs, parser, quiet=True)
    words = [{word for sentence in row for word in sentence.words} for row in rows]
    groups = _groups(train, options.get("task") == "regression")
    spreads = _spreads(words, groups, train)
    check_ignores_words(ansatz, spreads)
    vectors, share = None, 1.0
    if (given := options.get("embeddings")) is not None:
        vectors = WordVectors.fetch(given, [*spreads])
        n_rows = len(train) if train.weights is None else float(train.weights.sum())
        share = min(n_rows / _ROWS_WORTH_VECTORS, 1) ** 0.25
    stems = _spreads([set(map(stem_of, row)) for row in words], groups, train)
    sizes = Counter(map(stem_of, spreads))
    for word in spreads:
        spreads[word] *= share * (1 - _STEMS_PART * (sizes[stem_of(word)] > 1)) ** 0.5
    stems = {stem: share * _STEMS_PART**0.5 * it for stem, it in stems.items() if sizes[stem] > 1}
    spreads, stems = ({key: round(it, 3) for key, it in own.items()} for own in (spreads, stems))
    return WordModel(design, spreads, stems, parser, vectors)


def _holds_pairs(train: Dataset) -> bool:
    return bool(len(train)) and isinstance(train.inputs[0], tuple)


def _given(options: ModelKeywords, names: Sequence[str]) -> list[str]:
    return [
        name for name in names if options.get(name) is not None and options.get(name) is not False
    ]


def _ansatz(options: ModelKeywords, usual_width: int) -> Ansatz:
    given = options.get("ansatz") or DEFAULT_ANSATZ
    if not isinstance(given, str):
        for name in _given(options, ("layers", "sentence_qubits")):
            raise InputError(f"{flag(name)} is already set by your lambeq ansatz. Leave it out.")
        widths = {ty.name: len(qubits) for ty, qubits in given.ob_map.items()}
        return Ansatz(CUSTOM, widths, instance=given)
    name, width = ansatz_name(given), options.get("sentence_qubits") or usual_width
    # One layer of IQP commutes with every other, and so would not see the order of words.
    layers = options.get("layers") or 1 + (name == "iqp")
    check_limit(layers, MAX_LAYERS, "layers")
    return Ansatz(name, {SENTENCE.name: width}, layers)


def _groups(train: Dataset, regression: bool) -> Ints:
    """Each row's class or, of numbers, whether it lies in the upper half."""
    if regression:
        targets = numeric_targets(train)
        labels = targets > np.average(targets, weights=train.weights)
    else:
        labels = np.asarray(train.labels).astype(str)
    return np.unique(labels, return_inverse=True)[1]


def _spreads(present: Sequence[set[str]], groups: Ints, train: Dataset) -> dict[str, float]:
    """A word may move further the rarer it is, and the more unevenly the classes use it.

    That says nothing of which way it should move, which only the circuits' results decide.
    """
    if not (words := sorted(set().union(*present))):
        raise InputError(f"{train.source} has no words to train.")
    number, sizes = {word: at for at, word in enumerate(words)}, [*map(len, present)]
    counts = np.zeros((groups.max() + 1, len(words)))
    each = np.ones(len(present)) if train.weights is None else train.weights
    cells = np.repeat(groups, sizes), np.array([number[word] for row in present for word in row])
    np.add.at(counts, cells, np.repeat(each, sizes))
    shares = np.maximum(counts.sum(1) / counts.sum(), 1e-12)
    logs, totals = np.log1p(counts / (len(counts) * shares[:, None])), counts.sum(0)
    telling = (shares @ (logs - shares @ logs) ** 2) ** 0.25
    spreads = (telling + _LEAST_TELLING) * (1 + np.log(totals.max() / totals))
    spreads /= np.average(spreads**2, weights=totals) ** 0.5
    return dict(zip(words, spreads.tolist(), strict=True))
