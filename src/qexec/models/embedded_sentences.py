"""A pregroup model with pretrained vectors: each type has a linear map from them to its angles."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.formats.word_models import StoredEmbeddedSentences
from qexec.models.model import Encoded, Rows
from qexec.models.sentence_circuits import SentenceModel, Worded
from qexec.support.arrays import Array, Floats, Ints, sums_at
from qexec.support.limits import check_limit
from qexec.text.refusals import attempt
from qexec.text.symbol_names import kind_of
from qexec.text.tokens import fold, tokenise, unpunctuated
from qexec.text.types import spell
from qexec.text.unknown_words import warn_of_unknown_words
from qexec.text.vocabulary import MAX_WEIGHTS, Sentence
from qexec.text.word_vectors import WordVectors

# Words' own offsets are held back, or they would learn what should carry over to new words.
_OWN_PACE, _OWN_PENALTY = 0.1, 1000.0
_MAP_PACE, _MAP_PENALTY = 0.3, 10.0


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbeddedSentences(SentenceModel):
    """Its weights end with the maps, as (dimensions of the vectors, stand-ins)."""

    kind: ClassVar[str] = "embedded-sentences"
    schema = StoredEmbeddedSentences  # type: ignore[assignment]

    vectors: WordVectors
    strength: float
    """Of the penalty."""

    @classmethod
    def of(cls, plain: SentenceModel, given: str | os.PathLike[str], n_rows: int) -> Self:
        """The vectors stand in for the meanings that `plain` would have learnt."""
        model = cls._with(plain, WordVectors.fetch(given, _words_of(plain)), 1 / n_rows)
        first = {name: start for name, start in plain.first.items() if name != "meanings"}
        return replace(model, meaning_size=0, first=first)

    @classmethod
    def _with(cls, plain: SentenceModel, vectors: WordVectors, strength: float) -> Self:
        check_limit(vectors.dimensions * plain.vocabulary.n_shared, MAX_WEIGHTS, "weights of maps")
        own = {field.name: getattr(plain, field.name) for field in fields(plain)}
        return cls(**own, vectors=vectors, strength=strength)

    def _split(self, weights: Floats) -> tuple[Floats, Floats]:
        plain, maps = np.split(weights, [self._n_by_type])
        return plain, maps.reshape(self.vectors.dimensions, -1)

    def _by_part(self, own: float, stand_ins: float, maps: float) -> Floats:
        n_shared = self.vocabulary.n_shared
        sizes = self.vocabulary.n_own, n_shared, n_shared * self.vectors.dimensions
        return np.repeat([own, stand_ins, maps], sizes)

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        maps = np.zeros(self.vectors.dimensions * self.vocabulary.n_shared)
        return np.append(super().initial_weights(generator), maps)

    @property
    def defaults(self) -> Mapping[str, Any]:
        """The Hamming cost would push the known words to extremes, which new ones never reach."""
        return {**super().defaults, "exact_cost": "brier"}

    @cached_property
    def paces(self) -> Floats:
        return self._by_part(_OWN_PACE, self.pace, _MAP_PACE / self.vectors.dimensions**0.5)

    def penalty_slopes(self, weights: Floats) -> Floats:
        return self.strength * self._by_part(_OWN_PENALTY, 0, _MAP_PENALTY) * weights

    def _warn_of_strangers(self, sentences: Sequence[Sentence], source: str) -> None:
        """`encode` warns of those that have no vector either."""

    def circuits(self, data: Dataset) -> list[Worded]:
        """An untagged new word tries first the type of the known word that is most like it."""
        reader, guesses = self.reader, [type_ for type_, _ in self.reader.guesses]
        texts = (row for row in data.inputs if isinstance(row, str) and guesses)
        rows = attempt(lambda text: unpunctuated(tokenise(text), reader.lexicon), texts)
        bare = {w for row in rows if isinstance(row, tuple) for w, tag in row if not tag}
        if not (new := sorted(bare - reader.lexicon.keys())):
            return super().circuits(data)
        overlaps = self.vectors.scaled(self.vectors.of_new(new)) @ self.vectors.known.T
        have = [
            [(word, kind_of((), type_)) in self.vocabulary.starts for word in self.vectors.words]
            for type_ in guesses
        ]
        nearest = np.array([overlaps.max(1, where=np.array(own), initial=-1) for own in have])
        orders = np.argsort(-nearest.T, kind="stable")
        guessed = {
            word: tuple(spell(guesses[at]) for at in order)
            for word, order in zip(new, orders, strict=True)
        }
        knowing = self.changed(reader=replace(reader, lexicon=reader.lexicon | guessed))
        return SentenceModel.circuits(knowing, data)

    def encode(self, data: Dataset) -> Encoded:
        templates, rows = super().encode(data)
        worded = [(circuit.layout, [*map(fold, words)]) for circuit, words in self.circuits(data)]
        used = [words[part.word] for layout, words in worded for part in layout.parts if part.size]
        new = sorted(set(used) - set(self.vectors.words))
        levels = self.vectors.of_new(new)
        absent = {word for word, row in zip(new, levels, strict=True) if not row.any()}
        rule = {"Words with no vector get a trained stand-in": [w for w in used if w in absent]}
        warn_of_unknown_words(data.source, len(used), rule)
        number = {word: at for at, word in enumerate([*self.vectors.words, *new])}
        owners = np.zeros(rows.data["scale"].shape, np.int32)
        for row, ((parts, slots), words) in enumerate(worded):
            owners[row, : len(slots)] = [number[words[parts[part].word]] for part, _ in slots]
        return Encoded(
            templates, Rows(rows.shapes, rows.data | {"vector": owners}, {"new": levels})
        )

    def _cells(self, rows: Rows) -> tuple[Floats, Ints, Floats]:
        """The vectors that these rows use; and each slot's cell in their map's table, and scale."""
        used, owners = np.unique(rows.data["vector"], return_inverse=True)
        known, new = np.split(used, [used.searchsorted(len(self.vectors.words))])
        found = self.vectors.scaled(rows.common["new"][new - len(self.vectors.words)])
        columns, width = rows.data["stand_in"] - self.vocabulary.n_own, self.vocabulary.n_shared
        trained = columns < width  # A type unlike any in training has no map.
        cells = (owners.reshape(columns.shape) * width + columns) * trained
        return np.vstack([self.vectors.known[known], found]), cells, rows.data["scale"] * trained

    def angles(self, weights: Array, rows: Rows) -> Array:
        (plain, maps), (vectors, cells, scales) = self._split(weights), self._cells(rows)
        return super().angles(plain, rows) + scales * (vectors @ maps).ravel()[cells]

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        (plain, maps), (vectors, cells, scales) = self._split(weights), self._cells(rows)
        table = sums_at(cells, scales * slopes, len(vectors) * maps.shape[1])
        by_map = vectors.T @ table.reshape(len(vectors), -1)
        return np.append(super().pull_back(plain, rows, slopes), by_map)

    def plain_weights(self, weights: Floats) -> Floats:
        (plain, maps), vocabulary = self._split(weights), self.vocabulary
        number = {word: at for at, word in enumerate(self.vectors.words)}
        words, _, sizes = zip(*vocabulary.entries(), strict=True)
        owners = np.repeat([number[fold(word)] for word in words], sizes)
        added = (self.vectors.known @ maps)[owners, vocabulary.stand_ins]
        return plain + np.append(added, np.zeros(vocabulary.n_shared))

    def store(self) -> Any:
        return StoredEmbeddedSentences(
            sentences=super().store(), vectors=self.vectors.stored, penalty=self.strength
        )

    @classmethod
    def restore(cls, stored: Any) -> Self:
        plain = SentenceModel.restore(stored.sentences)
        vectors = WordVectors.restore(stored.vectors, _words_of(plain))
        return replace(cls._with(plain, vectors, stored.penalty), meaning_size=0)


def _words_of(model: SentenceModel) -> list[str]:
    return sorted({fold(word) for word, _ in model.vocabulary.words})
