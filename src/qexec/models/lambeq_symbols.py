"""A sentence model's weights under lambeq's names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qexec.errors import InputError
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
    vocabulary: Vocabulary, weights: Floats, entries: Iterable[tuple[str, str, int]], tensors: bool
) -> dict[str, Any]:
    """Each angle in turns, or each flat tensor, of these words, types and sizes."""
    # A MISSING position reads the zero at the end.
    table = np.concatenate([weights, vocabulary.means(weights) if tensors else [], [0]])
    exported: dict[str, Any] = {}
    sentences = []
    for word, kind, size in entries:
        check_size(word, kind, size, vocabulary.sizes.get(kind, size))
        layout = WeightLayout((Part(0, kind, size),), tuple((0, at) for at in range(size)))
        sentences.append((layout, (word,)))
        (own,), (shared,) = vocabulary.locate(sentences[-1:])
        if MISSING in shared:
            raise InputError(f"Nothing like {symbol_name(word, kind)!r} was trained. Remove it.")
        if tensors:
            exported[symbol_name(word, kind)] = table[shared if MISSING in own else own]
        else:
            turns = (table[own] + table[shared]) / HALF_TURNS_PER_TURN
            exported |= {symbol_name(word, kind, at): float(v) for at, v in enumerate(turns)}
    vocabulary.warn_of_strangers(sentences, "the lambeq model")
    return exported
