"""The pretrained vectors that a model keeps of its own words, and how it gets those of others."""

import base64
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from qexec.errors import InputError, listing
from qexec.formats.schema import require
from qexec.formats.word_models import StoredVectors
from qexec.support.arrays import Array, Floats
from qexec.text.vector_sources import Source, locate

# Steps in a typical entry. Rounding adds 1% to a vector's variance, and leaves 3.6 bits an entry.
_STEPS = 3
_WITNESSES = 8
_SAME_DIRECTION = 0.95
_NO_DIRECTION, _MOST_GAIN = 0.1, 4.0


@dataclass(frozen=True, eq=False)
class WordVectors:
    source: Source
    words: tuple[str, ...]
    centre: Floats
    levels: Array
    """(words, dimensions) small integers: zeros for a word that the source lacks."""

    @classmethod
    def fetch(cls, given: str | os.PathLike[str], words: Sequence[str]) -> Self:
        """It may download, since here the user has just named the source."""
        source = locate(given)
        found = source.vectors(words, download=True)
        if (present := found.any(1)).sum() < 2:
            raise InputError(
                f"{source.name} has vectors for fewer than two of the training words, such as "
                f"{listing(words, 5)}. Give --embeddings of the text's language."
            )
        centre = found[present].mean(0).astype(float).round(6)
        return cls(source, tuple(words), centre, _levels(found, centre))

    def moved_to(self, given: str | os.PathLike[str], download: bool) -> Self:
        """With another source, such as a copy on another machine, that has the same vectors."""
        moved = replace(self, source=locate(given))
        if moved._looked_up([], download) is None:
            raise InputError(
                f"{moved.source.name} does not hold the vectors that the model was trained with. "
                f"Give --embeddings a copy of {self.source.name}."
            )
        return moved

    @property
    def dimensions(self) -> int:
        return len(self.centre)

    @cached_property
    def known(self) -> Floats:
        """(words, dimensions), each about 1 long."""
        return self.scaled(self.levels)

    def scaled(self, levels: Array) -> Floats:
        return np.asarray(levels * np.float32(1 / _STEPS / self.dimensions**0.5))

    def of_new(self, words: Sequence[str]) -> Array:
        """Their `levels`. Only new words need the source, and it is never downloaded for them."""
        if not words:
            return self.levels[:0]
        try:
            levels = self._looked_up(words, download=False)
        except InputError as error:
            raise InputError(f"The new words {listing(words)} need vectors. {error}") from None
        if levels is None:
            raise InputError(
                f"{self.source.name} no longer holds the vectors that the model was trained with, "
                f"and the new words {listing(words)} need them. Put those back, or train again."
            )
        return self._within_span(levels)

    def _looked_up(self, words: Sequence[str], download: bool) -> Array | None:
        """Their `levels`, or `None` if some known words show that the source has other vectors."""
        witnesses = np.flatnonzero(self.levels.any(1))[:_WITNESSES]
        found = self.source.vectors([*words, *(self.words[at] for at in witnesses)], download)
        if found.shape[1] != self.dimensions:
            return None
        levels, again = np.split(_levels(found, self.centre), [len(words)])
        overlaps = (self.scaled(again) * self.known[witnesses]).sum(1)
        same = overlaps > _SAME_DIRECTION * (self.known[witnesses] ** 2).sum(1) - 0.1
        return levels if same.all() else None

    def _within_span(self, levels: Array) -> Array:
        """A few known words span few directions, and training tells a map nothing of the others.

        So a new word keeps only those, and is lengthened again to be heard like a known one.
        """
        if len(self.words) >= self.dimensions:
            return levels
        within = levels @ np.linalg.pinv(self.known, rtol=_NO_DIRECTION) @ self.known
        whole, part = (np.linalg.norm(it, axis=1, keepdims=True) for it in (levels, within))
        gains = np.minimum(whole / np.where(part > 0, part, 1), _MOST_GAIN)
        return _rounded(gains * within)

    @cached_property
    def stored(self) -> StoredVectors:
        """Without its words, which the model has."""
        packed = base64.b64encode(zlib.compress(self.levels.tobytes(), 1)).decode()
        kind, name = self.source
        return StoredVectors(kind=kind, name=name, centre=self.centre.tolist(), levels=packed)

    @classmethod
    def restore(cls, stored: StoredVectors, words: Sequence[str]) -> Self:
        size = len(words) * len(stored.centre)
        try:
            raw = zlib.decompressobj().decompress(base64.b64decode(stored.levels), size + 1)
        except zlib.error as error:
            raise ValueError(f"its word vectors cannot be unpacked: {error}") from None
        require(len(raw) == size, "its word vectors do not fit its words")
        levels = np.frombuffer(raw, np.int8).reshape(len(words), -1)
        return cls(Source(stored.kind, stored.name), tuple(words), np.array(stored.centre), levels)


def _levels(vectors: Floats, centre: Floats) -> Array:
    """Centred, since what all words share tells none apart; of one length; and rounded."""
    centred = (vectors - centre) * vectors.any(1, keepdims=True)
    typical = np.sqrt((centred**2).mean(1, keepdims=True))
    return _rounded(_STEPS * centred / np.where(typical > 0, typical, 1))


def _rounded(steps: Floats) -> Array:
    return steps.round().clip(-127, 127).astype(np.int8)
