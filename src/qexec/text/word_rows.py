"""Reading rows of text as words, for the sequence and tree readers."""

from typing import Any, NamedTuple

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, warn
from qexec.text.dependency import dependency_trees
from qexec.text.refusals import accept, attempt, places
from qexec.text.tokens import MAX_WORDS
from qexec.text.words import plainly_typed, split_words

# A parse can be as deep as it is long, and building its circuit recurses.
MAX_PARSED_WORDS = 250


class Words(NamedTuple):
    """One sentence."""

    words: list[str]
    heads: tuple[int, ...] = ()
    """From a parser, each word's head. The root is its own."""


def read_words(data: Dataset, pairs: bool, parser: str, quiet: bool = False) -> list[list[Words]]:
    """Each row's sentences. `parser` is one of spaCy's models, or empty for none."""
    rows = accept(data, attempt(lambda row: _sentences(row, pairs), data.inputs))
    most = MAX_PARSED_WORDS if parser else MAX_WORDS
    split = [[split_words(sentence) for sentence in row] for row in rows]
    long = [at for at, row in enumerate(split) if max(map(len, row)) > most]
    for at in long:
        split[at] = [w[: most // 2] + w[-most // 2 :] if len(w) > most else w for w in split[at]]
        rows[at] = tuple(map(" ".join, split[at]))
    if long and not quiet:
        warn(
            f"{data.source}, {places(data, long, 8)}: of a sentence with more than {most:,} words, "
            f"only the first and the last {most // 2} are read."
        )
    if not parser:
        return [list(map(Words, row)) for row in split]
    sentences = tuple(plainly_typed(sentence) for row in rows for sentence in row)
    trees = iter(dependency_trees(sentences, parser))
    return [[Words(*next(trees)) for _ in row] for row in rows]


def _sentences(row: Any, pairs: bool) -> tuple[str, ...]:
    sentences = row if isinstance(row, tuple) else (row,)
    if not all(isinstance(sentence, str) for sentence in sentences):
        raise InputError("The sequence and tree readers take text, and no diagram or circuit.")
    if len(sentences) != 1 + pairs:
        raise InputError(
            "The model takes pairs of sentences. Give two columns with --text A,B, or 2-tuples."
            if pairs
            else "The model takes single sentences, and this is a pair. Name one with --text."
        )
    return sentences
