"""Telling the user how much of a text the model has no weights for."""

from collections.abc import Mapping, Sequence

from qexec.errors import listing, warn

_MOST_NAMED = 30


def warn_of_unknown_words(source: str, n_words: int, rules: Mapping[str, Sequence[str]]) -> None:
    """One warning, with the share of the text's `n_words` that each rule applies to.

    `rules` maps what happens to such words to every occurrence of them, repeats included.
    """
    said = [
        f"{rule}: {listing(sorted(set(found)), _MOST_NAMED)} "
        f"({len(found):,} of {n_words:,} words, {100 * len(found) / n_words:.3g}%)."
        for rule, found in rules.items()
        if found
    ]
    if said:
        warn(f"{source}: {' '.join(said)}")
