"""What a word keeps in every grammatical role.

A word's circuit, and so the sense of its angles, changes with its type. So each word also has a
meaning, a few numbers that all its types share, and each type learns in which direction a meaning
moves its angles. A word thus brings its meaning to a role in which it was never trained.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qexec.support.arrays import Array, Floats, Ints, namespace, sums_at
from qexec.text.tokens import fold
from qexec.text.vocabulary import Sentence, Vocabulary

# As if each word also stood in this many rows of no class, so that one row says little.
_NEUTRAL_ROWS = 2


@dataclass(frozen=True, eq=False)
class Meanings:
    """Its weights are each word's meaning, and then a direction for each angle of a stand-in."""

    vocabulary: Vocabulary
    size: int
    """The numbers in a meaning. With none, a word's roles share nothing."""

    @cached_property
    def _positions(self) -> dict[str, int]:
        words = sorted({fold(word) for word, _ in self.vocabulary.words})
        return {word: at for at, word in enumerate(words)}

    @property
    def n_words(self) -> int:
        return len(self._positions)

    @property
    def n_weights(self) -> int:
        return self.size * (self.n_words + self.vocabulary.n_shared)

    def locate(self, sentences: Sequence[Sentence], width: int) -> Ints:
        """(rows, width): the word of each slot, where `n_words` stands for an unknown one."""
        found = np.full((len(sentences), width), self.n_words, np.int32)
        for row, (layout, words) in enumerate(sentences):
            own = [self._position(words[part.word]) for part in layout.parts]
            found[row, : len(layout.slots)] = [own[part] for part, _ in layout.slots]
        return found

    def leanings(self, sentences: Sequence[Sequence[str]], targets: Floats) -> Floats:
        """The first meanings: the mean of the centred `targets` of the rows that have the word.

        From random ones, two roles that share no word could settle on opposite signs.
        """
        sums = np.zeros((self.n_words + 1, targets.shape[1]))
        counts = np.full(len(sums), _NEUTRAL_ROWS)
        for words, target in zip(sentences, targets, strict=True):
            present = [self._position(word) for word in words]
            sums[present] += target
            counts[present] += 1
        means = (sums / counts[:, None])[:-1]
        axes = np.linalg.eigh(means.T @ means).eigenvectors[:, ::-1]
        leanings: Floats = means @ axes[:, : self.size]
        return leanings

    def offsets(self, weights: Array, words: Array, stand_ins: Array) -> Array:
        """What each slot's angle gains, given its word and the position of its stand-in."""
        meanings, directions = self._by_slot(weights, words, stand_ins)
        return (meanings * directions).sum(-1)

    def pull_back(self, weights: Floats, words: Ints, stand_ins: Ints, slopes: Floats) -> Floats:
        """From slopes in `offsets` to the gradient in its weights."""
        meanings, directions = self._by_slot(weights, words, stand_ins)
        n_shared, places = self.vocabulary.n_shared, stand_ins - self.vocabulary.n_own
        gradient = np.zeros((self.n_words + n_shared, self.size))
        for axis, column in enumerate(gradient.T):
            by_word = sums_at(words, slopes * directions[..., axis], self.n_words)
            by_place = sums_at(places, slopes * meanings[..., axis], n_shared)
            column[:] = np.concatenate([by_word[: self.n_words], by_place[:n_shared]])
        return gradient.ravel()

    def _position(self, word: str) -> int:
        return self._positions.get(fold(word), self.n_words)

    def _by_slot(self, weights: Array, words: Array, stand_ins: Array) -> tuple[Array, Array]:
        xp, table = namespace(weights, words), weights.reshape(-1, self.size)
        # For an unknown word, and for the two constants that follow the stand-ins.
        zeros = xp.zeros((2, self.size), weights.dtype)
        meanings = xp.concatenate([table[: self.n_words], zeros])
        directions = xp.concatenate([table[self.n_words :], zeros])
        return meanings[words], directions[stand_ins - self.vocabulary.n_own]
