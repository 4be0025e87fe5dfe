"""Reading tagged words, or words from a lexicon."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from qexec.errors import InputError, listing
from qexec.support.caching import recalled
from qexec.text.diagram import Diagram
from qexec.text.parser import Choices, parse
from qexec.text.tokens import Token, fold, unpunctuated
from qexec.text.types import OPEN_CLASSES, TAGS, Atom, Type, types_of

# More than the ranks of any sentence's other choices add up to.
_UNTRAINED_COST = 10_000


def merge_lexicon(entries: Iterable[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    """Each word's tags and types, in the order given and without repeats."""
    labels: dict[str, dict[str, None]] = {}
    for word, label in entries:
        try:
            types_of(label)
        except InputError as error:
            raise InputError(f"The lexicon's entry for {word!r}: {error}") from None
        labels.setdefault(fold(word), {})[label] = None
    return {word: tuple(found) for word, found in labels.items()}


def open_types(trained: Iterable[Type]) -> Choices:
    """What a word outside the lexicon may be, given the type of each word that was trained.

    Types with the most words come first. A type that only one word had is a closed class.
    """
    usual = [type_ for tag in OPEN_CLASSES for type_ in types_of(tag)]
    counts = Counter(trained)
    seen = [type_ for type_, words in counts.most_common() if words > 1 or type_ in usual]
    unseen = [(type_, _UNTRAINED_COST) for type_ in usual if type_ not in counts]
    return (*((type_, rank) for rank, type_ in enumerate(seen)), *unseen)


def read_pregroup(
    tokens: Sequence[Token],
    lexicon: Mapping[str, tuple[str, ...]],
    guesses: Choices,
    targets: tuple[Atom, ...],
) -> Diagram:
    """The diagram of words that take their types from tags, the lexicon or else `guesses`."""
    tokens = unpunctuated(tokens, lexicon)
    labels = [(tag,) if tag else lexicon.get(word, ()) for word, tag in tokens]
    words = tuple(token.word for token in tokens)
    missing = [word for word, found in zip(words, labels, strict=True) if not found]
    if missing and not guesses:
        raise InputError(
            f"No tag for {listing(dict.fromkeys(missing))}. "
            f"Add to the lexicon, or write word_TAG with one of {', '.join(TAGS)}."
        )
    shape = parse(tuple(_choices(found) or guesses for found in labels), targets)
    if shape is None:
        tagged = (f"{w}_{'/'.join(found) or '?'}" for w, found in zip(words, labels, strict=True))
        raise InputError(
            f"Cannot parse {' '.join(tagged)!r} as a sentence or a noun phrase. "
            "Correct its words or their tags, or train with another --reader."
        )
    return Diagram(shape, words)


@recalled(mebibytes=1)
def _choices(labels: tuple[str, ...]) -> Choices:
    types = dict.fromkeys(type_ for label in labels for type_ in types_of(label))
    return tuple((type_, rank) for rank, type_ in enumerate(types))
