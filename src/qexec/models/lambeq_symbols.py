"""A sentence model's weights under lambeq's names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qexec.errors import InputError
from qexec.models.word_meanings import Meanings
from qexec.support.arrays import Floats
from qexec.text.fragment import HALF_TURNS_PER_TURN
from qexec.text.symbol_names import symbol_name
from qexec.text.vocabulary import MISSING, Part, Vocabulary, WeightLayout

SAME_SETTINGS = "Give the ansatz, sizes, reader and sentences that were used in lambeq."


def check_size(word: str, kind: str, theirs: int, ours: int) -> None:
    if theirs != ours:
        raise InputError(
            f"{symbol_name(word, kind)!r} has {theirs} weights in lambeq, and {ours} here. "
            + SAME_SETTINGS
        )


def by_symbol(
    vocabulary: Vocabulary,
    weights: Floats,
    entries: Iterable[tuple[str, str, int]],
    meanings: Meanings | None,
) -> dict[str, Any]:
    """Each angle in turns of these words, types and sizes, or with no `meanings` each tensor."""
    # A MISSING position reads the zero at the end.
    table = np.concatenate([weights, [] if meanings else vocabulary.means(weights), [0]])
    entries, layouts = list(entries), dict[tuple[str, int], WeightLayout]()
    for word, kind, size in entries:
        check_size(word, kind, size, vocabulary.sizes.get(kind, size))
        slots = tuple((0, at) for at in range(size))
        layouts.setdefault((kind, size), WeightLayout((Part(0, kind, size),), slots))
    sentences = [(layouts[kind, size], (word,)) for word, kind, size in entries]
    own, shared = vocabulary.locate(sentences)
    values = (
        table[own] + table[shared] if meanings else table[np.where(own == MISSING, shared, own)]
    )
    if meanings and meanings.size:
        words, rest = meanings.locate(sentences, own.shape[1]), weights[-meanings.n_weights :]
        values += meanings.offsets(rest, words, np.maximum(shared, vocabulary.n_own))
    exported: dict[str, Any] = {}
    for (word, kind, size), row, stand_in in zip(entries, values, shared[:, 0], strict=True):
        if stand_in == MISSING:
            raise InputError(f"Nothing like {symbol_name(word, kind)!r} was trained. Remove it.")
        if meanings:
            turns = row[:size] / HALF_TURNS_PER_TURN
            exported |= {symbol_name(word, kind, at): float(v) for at, v in enumerate(turns)}
        else:
            exported[symbol_name(word, kind)] = row[:size]
    vocabulary.warn_of_strangers(sentences, "the lambeq model", bool(meanings and meanings.size))
    return exported
