"""Which weights belong to which word, and what stands in for a word that has none."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from qexec.errors import InputError
from qexec.support.arrays import Array, Ints
from qexec.support.limits import check_limit
from qexec.text.symbol_names import sides_of
from qexec.text.tokens import fold
from qexec.text.unknown_words import warn_of_unknown_words

MAX_WEIGHTS = 10_000_000
MISSING = -1
_ADJOINTS = re.compile(r"(\.[lr])+$")


class Part(NamedTuple):
    """One set of weights that a shape uses."""

    word: int
    """A position among the sentence's words."""
    kind: str
    size: int


class WeightLayout(NamedTuple):
    """Where a shape takes its numbers from."""

    parts: tuple[Part, ...]
    slots: tuple[tuple[int, int], ...]
    """For each number, a position in `parts` and an index into that part, or `MISSING` twice."""


Sentence = tuple[WeightLayout, tuple[str, ...]]


@dataclass(frozen=True)
class Vocabulary:
    """Positions in one table: each word's weights in turn, and then each kind's stand-in."""

    words: tuple[tuple[str, str], ...]
    """Pairs of a word and its kind. A word has separate weights for each kind."""
    sizes: dict[str, int]

    def __post_init__(self) -> None:
        if set(self.sizes) != {kind for _, kind in self.words}:
            raise ValueError("the vocabulary's words and types do not match")
        check_limit(self.n_own, MAX_WEIGHTS, "weights of words")

    @classmethod
    def of(cls, entries: Iterable[tuple[str, str, int]]) -> "Vocabulary":
        """From each word, kind and size that training uses."""
        ordered = sorted(set(entries))
        sizes = dict(sorted((kind, size) for _, kind, size in ordered))
        return cls(tuple(dict.fromkeys((word, kind) for word, kind, _ in ordered)), sizes)

    def entries(self) -> list[tuple[str, str, int]]:
        return [(word, kind, self.sizes[kind]) for word, kind in self.words]

    @cached_property
    def starts(self) -> dict[tuple[str, str], int]:
        starts = accumulate((self.sizes[kind] for _, kind in self.words), initial=0)
        return dict(zip(self.words, starts, strict=False))

    @cached_property
    def n_own(self) -> int:
        return sum(self.sizes[kind] for _, kind in self.words)

    @property
    def n_shared(self) -> int:
        return sum(self.sizes.values())

    @cached_property
    def stand_ins(self) -> Ints:
        """For each weight of a word, the position of its stand-in among the stand-ins."""
        spans = (self._shared[kind] + np.arange(self.sizes[kind]) for _, kind in self.words)
        return np.concatenate([np.zeros(0, int), *spans])

    @cached_property
    def _shared(self) -> dict[str, int]:
        return dict(zip(self.sizes, accumulate(self.sizes.values(), initial=0), strict=False))

    @cached_property
    def _folded(self) -> dict[tuple[str, str], int]:
        """Text has no letter case, though the lambeq diagrams that were trained on may."""
        return {(fold(word), kind): start for (word, kind), start in self.starts.items()}

    @cached_property
    def _commonest(self) -> dict[tuple[tuple[int, ...], int], str]:
        """The kind with the most words, for each number of wires and of weights."""
        ranked = Counter(kind for _, kind in self.words).most_common()
        return {(_wires(kind), self.sizes[kind]): kind for kind, _ in reversed(ranked)}

    def check(self, layout: WeightLayout, whole: bool = True) -> None:
        """Unless the layout's words are `whole`, they may leave their last weights unused."""
        for _, kind, size in layout.parts:
            if size > (own := self.sizes.get(kind, size)) or (whole and size < own):
                raise InputError(
                    f"A word of type {kind!r} has {size} weights here, and {own} in "
                    "the model. Use the ansatz that the model was trained with."
                )

    def check_sizes(
        self, wires: Mapping[str, int], size_of: Callable[[list[int], list[int]], int | None]
    ) -> None:
        """Raise `ValueError` unless each kind has the `size_of` its input and output wires.

        Only kinds made of `wires` can be told: imported weights may have others, of any size.
        """
        for kind, size in self.sizes.items():
            sides = [[_ADJOINTS.sub("", atom) for atom in side] for side in sides_of(kind)]
            if re.fullmatch(r"([0-9]+_)?[^_]*_[^_]*", kind) and wires.keys() >= {*chain(*sides)}:
                dom, cod = ([wires[name] for name in side] for side in sides)
                if size_of(dom, cod) not in (size, None):
                    raise ValueError(f"words of type {kind!r} cannot have {size} weights")

    def locate(self, sentences: Sequence[Sentence]) -> tuple[Ints, Ints]:
        """Two (rows, the most slots) arrays: each slot's own weight, and its stand-in."""
        rows_of: dict[int, list[int]] = defaultdict(list)
        for row, (layout, _) in enumerate(sentences):
            rows_of[id(layout)].append(row)
        width = max((len(layout.slots) for layout, _ in sentences), default=0)
        own, shared = np.full((2, len(sentences), width), MISSING, np.int32)
        for rows in rows_of.values():
            layout = sentences[rows[0]][0]
            starts = [self._own_starts(*sentences[row]) for row in rows]
            stand_ins = [[self._stand_in(part) for part in layout.parts]]
            own[rows, : len(layout.slots)] = _positions(starts, layout)
            shared[rows, : len(layout.slots)] = _positions(stand_ins, layout)
        return own, shared

    def _own_starts(self, layout: WeightLayout, words: tuple[str, ...]) -> list[int]:
        return [self.start(words[part.word], part.kind) for part in layout.parts]

    def start(self, word: str, kind: str) -> int:
        if (word, kind) in self.starts:
            return self.starts[word, kind]
        return self._folded.get((fold(word), kind), MISSING)

    def means(self, values: Array) -> Array:
        """For each stand-in, the mean of the words' values that it stands in for."""
        return np.bincount(self.stand_ins, values) / np.bincount(self.stand_ins)

    def _stand_in(self, part: Part) -> int:
        kind = part.kind
        if kind not in self.sizes:
            kind = self._commonest.get((_wires(kind), part.size), kind)
        return self.n_own + self._shared[kind] if kind in self.sizes else MISSING

    def warn_of_strangers(
        self, sentences: Iterable[Sentence], source: str, meanings: bool = False
    ) -> None:
        """Name the words that have no weights of their own, and give their share.

        With `meanings`, the model carries a word over to a new type.
        """
        known, n_words = {word for word, _ in self._folded}, 0
        rules: dict[str, list[str]] = defaultdict(list)
        for layout, words in sentences:
            n_words += len(words)
            # A tensor network splits a word into several parts.
            strangers = {
                part.word: part
                for part, start in zip(layout.parts, self._own_starts(layout, words), strict=True)
                if start == MISSING and part.size
            }
            for at, part in strangers.items():
                if self._stand_in(part) == MISSING:
                    rule = "Words unlike any trained type get fixed, untrained weights"
                elif fold(words[at]) in known:
                    rule = "Known words with a new type get a trained stand-in"
                    rule = "Known words keep their meaning in a new type" if meanings else rule
                else:
                    rule = "Unknown words get a trained stand-in"
                rules[rule].append(words[at])
        warn_of_unknown_words(source, n_words, rules)


def entries_of(sentences: Iterable[Sentence]) -> set[tuple[str, str, int]]:
    """Each word, kind and size that the sentences need weights for."""
    parts = ((words, part) for layout, words in sentences for part in layout.parts)
    return {(words[part.word], part.kind, part.size) for words, part in parts if part.size}


def _wires(kind: str) -> tuple[int, ...]:
    return tuple(map(len, sides_of(kind)))


def _positions(starts: list[list[int]], layout: WeightLayout) -> Ints:
    part, index = np.array(layout.slots, int).reshape(-1, 2).T
    start = np.array([[*row, MISSING] for row in starts])[:, part]
    return np.where(start == MISSING, MISSING, start + index)
