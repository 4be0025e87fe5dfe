"""A sentence model's weights under lambeq's names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qexec.errors import InputError
from qexec.models.word_meanings import Meanings
from qexec.support.arrays import Floats
from qexec.text.fragment import HALF_TURNS_PER_TURN
from qexec.text.symbol_names import symbol_name
from qexec.text.vocabulary import MISSING, Part, WeightLayout

SAME_SETTINGS = "Give the ansatz, sizes, reader and sentences that were used in lambeq."


def check_size(word: str, kind: str, theirs: int, ours: int) -> None:
    if theirs != ours:
        raise InputError(
            f"{symbol_name(word, kind)!r} has {theirs} weights in lambeq, and {ours} here. "
            + SAME_SETTINGS
        )


def by_symbol(
    meanings: Meanings, weights: Floats, entries: Iterable[tuple[str, str, int]], tensors: bool
) -> dict[str, Any]:
    """Each angle in turns, or each flat tensor, of these words, types and sizes."""
    vocabulary = meanings.vocabulary
    # A MISSING position reads the zero at the end.
    weights, rest = np.split(weights, [len(weights) - meanings.n_weights])
    table = np.concatenate([weights, vocabulary.means(weights) if tensors else [], [0]])
    entries, layouts = list(entries), dict[tuple[str, int], WeightLayout]()
    for word, kind, size in entries:
        check_size(word, kind, size, vocabulary.sizes.get(kind, size))
        slots = tuple((0, at) for at in range(size))
        layouts.setdefault((kind, size), WeightLayout((Part(0, kind, size),), slots))
    sentences = [(layouts[kind, size], (word,)) for word, kind, size in entries]
    own, shared = vocabulary.locate(sentences)
    values = table[np.where(own == MISSING, shared, own)] if tensors else table[own] + table[shared]
    if meanings.size:
        words = meanings.locate(sentences, own.shape[1])
        values += meanings.offsets(rest, words, np.maximum(shared, vocabulary.n_own))
    exported: dict[str, Any] = {}
    for (word, kind, size), row, stand_in in zip(entries, values, shared[:, 0], strict=True):
        if stand_in == MISSING:
            raise InputError(f"Nothing like {symbol_name(word, kind)!r} was trained. Remove it.")
        if not tensors:
            turns = row[:size] / HALF_TURNS_PER_TURN
            exported |= {symbol_name(word, kind, at): float(v) for at, v in enumerate(turns)}
        else:
            exported[symbol_name(word, kind)] = row[:size]
    vocabulary.warn_of_strangers(sentences, "the lambeq model", bool(meanings.size))
    return exported
