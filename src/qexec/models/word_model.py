"""Sentences of any length, in which each word is a box: the sequence and tree readers.

A word's angles are its own offsets, plus its stem's, plus a linear map of any pretrained vector.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.formats.schema import require
from qexec.formats.word_models import StoredWords
from qexec.measurements.request import Batch
from qexec.models.model import Encoded, QuantumModel, Rows
from qexec.models.word_slots import encode_slots, gains, slots_of
from qexec.support.arrays import Array, Floats, Ints, pad_to, sums_at
from qexec.support.caching import Recent
from qexec.support.limits import check_limit
from qexec.text.fragment import HALF_TURNS_PER_TURN
from qexec.text.serialise import restore_fragment, store_fragment
from qexec.text.symbol_names import symbol_name
from qexec.text.unknown_words import warn_of_unknown_words
from qexec.text.vocabulary import MAX_WEIGHTS
from qexec.text.word_circuits import Design, Outline, WordCircuit
from qexec.text.word_rows import Words, read_words
from qexec.text.word_vectors import WordVectors
from qexec.text.words import stem_of

_STEPS, _BATCH_SIZE, _LEARNING_RATE = 300, 512, 0.04
# Off the saddle point that the identity is, if no word tells the class by itself.
_START_NOISE = 0.01
_SHARED_PACE = 2.0
# A merge acts once for each word, so its turns add up.
_MERGE_PACE = 0.1
_MAP_PACE = 1.5
_PENALTY = 3.2
# In spreads. Past this the penalty levels off, so that a word such as "not" can make a half-turn.
_LEVELS_OFF = 0.8
_MAP_SPREAD = 5.0


class Parts(NamedTuple):
    """The weights, in their order."""

    shared: Floats
    emphasis: Floats
    """One number: see `gains`."""
    own: Floats
    """(words and then stems, a word's angles)."""
    map: Floats
    """(dimensions of the vectors, a word's angles)."""

    def flat(self) -> Floats:
        return np.concatenate([np.ravel(part) for part in self])


@dataclass(frozen=True, eq=False)
class WordModel(QuantumModel):
    kind: ClassVar[str] = "words"
    schema = StoredWords

    design: Design
    spreads: dict[str, float]
    """For each word, in order, how large its offsets are expected to be beside the others'."""
    stems: dict[str, float]
    """The same for the beginnings that several words have, each with offsets that they share."""
    parser: str = ""
    """The spaCy model that shapes a tree, if any."""
    vectors: WordVectors | None = None
    penalty: float = 0.0
    anchor: Floats | None = None
    """The weights that the penalty pulls towards, if they are not zero."""

    def __post_init__(self) -> None:
        check_limit(self._n_weights, MAX_WEIGHTS, "weights of words")

    @property
    def _n_weights(self) -> int:
        rows = len(self._spreads) + (self.vectors.dimensions if self.vectors else 0)
        return self.design.n_shared + 1 + rows * self.design.word.n_weights

    def parts(self, weights: Floats) -> Parts:
        """Views of the weights."""
        shared, rest = weights[: self.design.n_shared], weights[self.design.n_shared :]
        rows, n_words = rest[1:].reshape(-1, self.design.word.n_weights), len(self._spreads)
        return Parts(shared, rest[:1], rows[:n_words], rows[n_words:])

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        """Every word starts as the identity."""
        weights = np.zeros(self._n_weights)
        shared = self.parts(self.paces).shared / _SHARED_PACE
        weights[: len(shared)] = generator.normal(0, _START_NOISE * shared)
        return weights

    @property
    def defaults(self) -> Mapping[str, Any]:
        # A merge of two wires is simulated as a density matrix, which grows 16-fold with a qubit.
        rows = _BATCH_SIZE >> 2 * (self.design.word.n_qubits - 1) * bool(self.design.merge)
        settings = {"steps": _STEPS, "batch_size": max(rows, 64), "learning_rate": _LEARNING_RATE}
        # Softmax is content with leads so small that a device's noise overturns them.
        return settings | {"exact_cost": "brier"}

    @cached_property
    def paces(self) -> Floats:
        paces = self.parts(flat := np.full(self._n_weights, _SHARED_PACE))
        for name, start in self.design.starts.items():
            if name.startswith("MERGE"):
                paces.shared[start : start + self.design.shared[name].n_weights] = _MERGE_PACE
        paces.own[:] = self._spreads
        # All the dimensions step at once.
        paces.map[:] = _MAP_PACE / max(len(paces.map), 1) ** 0.5
        return flat

    @cached_property
    def _spreads(self) -> Floats:
        return np.array([*self.spreads.values(), *self.stems.values()])[:, None]

    @cached_property
    def _stemmed(self) -> tuple[Ints, Ints]:
        """The rows of `Parts.own` of the words that have a stem, and of the stem of each."""
        rows = {stem: row for row, stem in enumerate(self.stems, len(self.spreads))}
        stems = np.array([rows.get(stem_of(word), -1) for word in self.spreads])
        return np.flatnonzero(stems >= 0), stems[stems >= 0]

    def penalised(
        self, start: Floats, n_rows: float, steepness: float, given: float | None
    ) -> Self:
        """For a run from `start`, on a cost that is `steepness` times as steep as Brier's."""
        usual = _PENALTY * steepness / n_rows**0.5 / self.n_outcomes**2
        anchor = start if self.parts(start).own.any() else None
        return replace(self, penalty=usual if given is None else given, anchor=anchor)

    def penalty_slopes(self, weights: Floats) -> Floats:
        moved = self.parts(weights if self.anchor is None else weights - self.anchor)
        squares = np.einsum("ij,ij->i", moved.own, moved.own)[:, None]
        own = moved.own / (self._spreads**2 + squares / _LEVELS_OFF**2)
        slopes = Parts(0 * moved.shared, 0 * moved.emphasis, own, moved.map / _MAP_SPREAD**2)
        return self.penalty * slopes.flat()

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """Number 0 is the identity."""
        return {word: number for number, word in enumerate(self.spreads, 1)}

    def encode(self, data: Dataset) -> Encoded:
        rows = read_words(data, self.design.pairs, self.parser)
        words = [word for row in rows for sentence in row for word in sentence.words]
        numbers, common = self._numbers, {}
        if self.vectors:
            new = np.array(sorted(set(words) - numbers.keys()), object)
            levels = self.vectors.of_new(list(new))
            common["levels"] = levels[levels.any(1)]
            numbers = numbers | {w: n for n, w in enumerate(new[levels.any(1)], len(numbers) + 1)}
        rule = "Words with no vector" if self.vectors else "Unknown words"
        rule += " are the identity" if self.parser else " are left out"
        warn_of_unknown_words(
            data.source, len(words), {rule: [w for w in words if w not in numbers]}
        )
        templates, slots = encode_slots(data, rows, numbers, self.design, self.circuit)
        return Encoded(templates, slots._replace(common=slots.common | common))

    def worded(self, data: Dataset) -> tuple[WordCircuit, list[str]]:
        """The circuit of the first row, and the words that it has a box for."""
        row = read_words(data, self.design.pairs, self.parser)[0]
        if not (self.parser or self.vectors):
            row = [Words([word for word in words if word in self.spreads]) for words, _ in row]
        outlines = tuple(heads or len(words) for words, heads in row)
        return self.circuit(outlines), [word for words, _ in row for word in words]

    @cached_property
    def _circuits(self) -> Recent:
        return Recent(128, attrgetter("template.memo.n_bytes"))

    def circuit(self, outlines: tuple[Outline, ...]) -> WordCircuit:
        circuit: WordCircuit = self._circuits.recall(
            outlines, lambda: self.design.circuit(outlines)
        )
        return circuit

    def _words(self, weights: Parts, new: Array = None) -> Floats:
        """(words, angles) by their numbers: the identity, the known ones, and any `new` levels."""
        own, (words, stems) = weights.own[: len(self.spreads)].copy(), self._stemmed
        own[words] += weights.own[stems]
        table = [np.zeros_like(own[:1]), own]
        if self.vectors:
            own += self.vectors.known @ weights.map.astype(np.float32)
            table += [] if new is None else [self.vectors.scaled(new) @ weights.map]
        return np.concatenate(table)

    def _table(self, weights: Parts, rows: Rows) -> Floats:
        return np.append(weights.shared, self._words(weights, rows.common.get("levels")))

    def angles(self, weights: Array, rows: Rows) -> Array:
        """Only as wide as the longest of these rows needs."""
        parts, slots = self.parts(weights), slots_of(rows)
        gain, _ = gains(rows, parts.emphasis[0])
        angles = np.zeros(slots.used.shape)
        angles[slots.used] = (
            self._table(parts, rows)[slots.sources] * slots.scales * gain[slots.places]
        )
        return angles

    def batch(self, weights: Array, encoded: Encoded) -> Batch:
        """Templates are in order of size, and those too long for these rows are left off."""
        templates, rows = encoded
        return Batch(templates[: rows.shapes.max() + 1], rows.shapes, self.angles(weights, rows))

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        parts, slots = self.parts(weights), slots_of(rows)
        table, (gain, rise) = self._table(parts, rows), gains(rows, parts.emphasis[0])
        scaled = slopes[:, : slots.used.shape[1]][slots.used] * slots.scales
        emphasis = (scaled * table[slots.sources]) @ rise[slots.places]
        sums = sums_at(slots.sources, scaled * gain[slots.places], len(table))
        shared, words = np.split(sums, [len(parts.shared)])
        own, new = np.split(words.reshape(-1, parts.own.shape[1])[1:], [len(self.spreads)])
        by_map = parts.map
        if self.vectors:
            by_map = (own.T.astype(np.float32) @ self.vectors.known).T
            by_map = by_map + self.vectors.scaled(rows.common["levels"]).T @ new
        own, (stemmed, stems) = pad_to(own, len(parts.own)), self._stemmed
        np.add.at(own, stems, own[stemmed])
        return Parts(shared, emphasis, own, by_map).flat()

    def parameters(self, weights: Floats) -> dict[str, float]:
        """Each box's angles in turns, named as lambeq would name them; and the emphasis."""
        parts, named = self.parts(weights), {}
        shared = np.split(parts.shared, [*self.design.starts.values()][1:])
        boxes = zip(
            [*self.design.shared, *self.spreads], [*shared, *self._words(parts)[1:]], strict=True
        )
        for name, angles in boxes:
            wires = "s@s" if name in ("MERGE", "MERGE-LEFT", "ALIGN", "COMPARE") else "s"
            for at, angle in enumerate(angles.tolist()):
                named[symbol_name(name, f"{wires}_{wires}", at)] = angle / HALF_TURNS_PER_TURN
        return named | ({} if self.design.merge else {"EMPHASIS": float(parts.emphasis[0])})

    @property
    def n_outcomes(self) -> int:
        return 1 << self.design.n_readout

    def store(self) -> StoredWords:
        design = self.design
        return StoredWords(
            word=store_fragment(design.word),
            merge=store_fragment(design.merge) if design.merge else None,
            n_readout=design.n_readout,
            discard=design.discard,
            pairs=design.pairs,
            parser=self.parser,
            spreads=self.spreads,
            stems=self.stems,
            vectors=self.vectors.stored if self.vectors else None,
            penalty=self.penalty,
            anchor=() if self.anchor is None else self.anchor.tolist(),
        )

    @classmethod
    def restore(cls, stored: StoredWords) -> Self:
        word = restore_fragment(stored.word)
        merge = restore_fragment(stored.merge) if stored.merge else None
        design = Design(word, stored.n_readout, merge, stored.discard, stored.pairs)
        # JSON's keys have no order.
        spreads, stems = (dict(sorted(it.items())) for it in (stored.spreads, stored.stems))
        vectors = WordVectors.restore(stored.vectors, [*spreads]) if stored.vectors else None
        anchor = np.array(stored.anchor) if stored.anchor else None
        model = cls(design, spreads, stems, stored.parser, vectors, stored.penalty, anchor)
        require(len(stored.anchor) in (0, model._n_weights), "its anchor does not fit its weights")
        return model
