"""The classical baseline: lambeq's `SpiderAnsatz` in JAX, with a sigmoid on each output.

A word that has no tensor takes the mean one of its type. On real text from a parser, a word also
has a meaning that all its types share.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import prod
from typing import Any, ClassVar, Self

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.formats.model_file import MAX_CLASSES
from qexec.formats.schema import require
from qexec.formats.text_models import StoredSpider
from qexec.measurements.request import Batch
from qexec.measurements.tally import Tally
from qexec.models.lambeq_symbols import by_symbol
from qexec.models.model import Encoded, Model, Rows
from qexec.models.word_meanings import Meanings
from qexec.support.arrays import Array, Floats, pad_to
from qexec.support.caching import Recent
from qexec.support.imports import import_in_turn
from qexec.support.limits import check_limit, check_memory
from qexec.text import serialise
from qexec.text.diagram import Shape
from qexec.text.network import N_CONSTANTS, ONES, Network, Step, network
from qexec.text.outputs import check_output
from qexec.text.reader import Reader
from qexec.text.refusals import accept, attempt
from qexec.text.symbol_names import sides_of
from qexec.text.types import Atom, Type
from qexec.text.vocabulary import MISSING, Vocabulary

_USUAL_DIMENSION = 2
# Products of ones neither vanish nor explode in a long sentence.
_UNTRAINED_ENTRY = 1.0
_START_NOISE = 0.05
# On real text, two kinds of entry mostly learn rows by heart, and so go slowly: those that turn one
# class's component into another's, and a role's own where its word has a meaning.
_MIXING_PACE, _OWN_PACE = 0.02, 0.1
# Each entry of each register: indices on the host, and values and cotangents in JAX.
_BYTES_PER_ENTRY = 32
_BYTES_PER_SLOT = 500  # With its share of the network's steps, factors and shape.
_TUTORIAL = {"cost": "log-score", "optimizer": "gd", "learning_rate": 1.0, "steps": 90}
# Plain descent hardly moves a word that few rows have. And the tutorial's cost only raises outputs,
# so the common words alone take every class's sigmoid to 1, where nothing more is learnt.
_REAL_TEXT = {"cost": "cross-entropy", "optimizer": "adam", "learning_rate": 0.01, "steps": 90}


@dataclass(frozen=True, eq=False)
class SpiderModel(Model):
    kind: ClassVar[str] = "spider"
    schema = StoredSpider

    reader: Reader
    dimensions: dict[str, int]
    """By the name of a wire's type."""
    outputs: tuple[Type, ...]
    n_classes: int
    vocabulary: Vocabulary
    real_text: bool = False
    """Its sentences are long or its words rare, unlike those of lambeq's tutorial."""
    meaning_size: int = 0
    first_meanings: Floats = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        check_limit(self._side, MAX_CLASSES, "dimensions of one wire")

    @property
    def defaults(self) -> Mapping[str, Any]:
        return _REAL_TEXT if self.real_text else _TUTORIAL

    @cached_property
    def meanings(self) -> Meanings:
        return Meanings(self.vocabulary, self.meaning_size)

    def dimension(self, atom: Atom) -> int:
        return self.dimensions.get(atom.name, _USUAL_DIMENSION)

    @property
    def _side(self) -> int:
        return max([_USUAL_DIMENSION, *self.dimensions.values()])

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        """Matrices start near the identity, and vectors near all ones.

        The cost only ever raises an output. From uniform tensors it raises every class together,
        and this start instead gives each class its own component of each word.
        """
        starts = {kind: self._start(kind, size) for kind, size in self.vocabulary.sizes.items()}
        centres = np.concatenate([starts[kind] for _, kind in self.vocabulary.words])
        # In a long product the words' noise adds up, and a rare word's is never trained away.
        noise = _START_NOISE / (50 if self.real_text else 1)
        tensors = centres + generator.uniform(-noise, noise, len(centres))
        return np.concatenate([tensors, pad_to(self.first_meanings, self.meanings.n_weights)])

    @cached_property
    def paces(self) -> Floats | float:
        if not self.real_text:
            return 1.0
        starts = [self._start(kind, size) for kind, size in self.vocabulary.sizes.items()]
        by_type, size = np.maximum(np.concatenate(starts), _MIXING_PACE), self.meaning_size
        own = by_type[self.vocabulary.stand_ins] * (_OWN_PACE if size else 1)
        return np.concatenate([own, np.ones(size * self.meanings.n_words), by_type.repeat(size)])

    def _start(self, kind: str, size: int) -> Floats:
        names = [atom.partition(".")[0] for side in sides_of(kind) for atom in side]
        if len(names) != 2:
            return np.full(size, _UNTRAINED_ENTRY)
        rows, columns = np.indices([self.dimension(Atom(name)) for name in names])
        smaller = min(rows.shape)
        return np.resize(rows % smaller == columns % smaller, size).astype(float)

    def encode(self, data: Dataset) -> Encoded:
        worded = self.networks(data)
        length = max((len(net.steps) for net, _ in worded), default=1)
        registers = length + max((len(net.factors) for net, _ in worded), default=1)
        needed = _BYTES_PER_ENTRY * len(data) * registers * self._side**2
        check_memory(needed, "The spider model", "Use fewer classes or shorter sentences.")
        sentences = [(net.layout, words) for net, words in worded]
        self.vocabulary.warn_of_strangers(sentences, data.source, bool(self.meaning_size))
        own, shared = self.vocabulary.locate(sentences)
        # `tally` appends the stand-ins and two constants to the weights.
        zero = self.vocabulary.n_own + self.vocabulary.n_shared
        entries: Array = np.full(own.shape, zero, np.int32)
        steps = np.zeros((len(data), length, len(Step._fields)), np.int32)
        distinct = {id(net): net for net, _ in worded}
        by_network = {key: _arrays(net, length) for key, net in distinct.items()}
        for row, (net, _) in enumerate(worded):
            steps[row], used = by_network[id(net)]
            entries[row, used] = zero + 1
        entries = np.where(own != MISSING, own, np.where(shared != MISSING, shared, entries))
        entries = entries.reshape(len(data), own.shape[1] // self._side**2, self._side, self._side)
        arrays = {"entries": entries, "steps": steps}
        if self.meaning_size:
            arrays["word"] = self.meanings.locate(sentences, own.shape[1])
            arrays["stand_in"] = np.where(shared == MISSING, zero, shared)
        return Encoded((), Rows(np.zeros(len(data), np.int32), arrays))

    def parameters(self, weights: Floats) -> dict[str, Any]:
        return by_symbol(self.meanings, weights, self.vocabulary.entries(), tensors=True)

    @property
    def n_outcomes(self) -> int:
        return self.n_classes

    def vectors(self, weights: Array, rows: Rows) -> Array:
        """(rows, classes): each sentence's tensor, before the sigmoid."""
        import_in_turn("qexec.models.spider_contraction")
        from qexec.models.spider_contraction import contracted

        data, n_own, offsets = rows.data, self.vocabulary.n_own, 0.0
        if self.meaning_size:
            by_slot = self.meanings.offsets(weights[n_own:], data["word"], data["stand_in"])
            offsets = by_slot.reshape(data["entries"].shape)
        arrays = self.vocabulary.stand_ins, data["entries"], offsets, data["steps"]
        return contracted(weights[:n_own], _UNTRAINED_ENTRY, *arrays)[:, : self.n_classes]

    def tally(self, weights: Array, encoded: Encoded, execute: Callable[[Batch], Tally]) -> Tally:
        contraction = import_in_turn("qexec.models.spider_contraction")
        return Tally(contraction.sigmoid(self.vectors(weights, encoded.rows)))

    def networks(self, data: Dataset) -> list[tuple[Network, tuple[str, ...]]]:
        """Each row's tensor network and words. Rows of one shape share their network."""
        net_of = cache(lambda shape: self._networks.recall(shape, lambda: self._network(shape)))
        diagrams = self.reader.read(data.inputs)
        return accept(data, attempt(lambda d: (net_of(d.shape), d.words), diagrams))

    @cached_property
    def _networks(self) -> Recent:
        return Recent(128, _n_bytes)

    def _network(self, shape: Shape) -> Network:
        check_output(shape, self.outputs)
        net = network(shape, self.dimension, self._side)
        self.vocabulary.check(net.layout)
        self._check_classes(net)
        return net

    def _check_classes(self, net: Network) -> None:
        legs = (leg for f in net.factors for leg in zip(f.indices, f.atoms, strict=True))
        found = next(self.dimension(atom) for index, atom in legs if index == net.output)
        if found != self.n_classes:
            raise InputError(
                f"Its output has dimension {found}, and there are {self.n_classes} classes. "
                "Give the ansatz's output type one dimension for each class."
            )

    def with_words(self, vocabulary: Vocabulary, reader: Reader) -> Self:
        return replace(self, vocabulary=vocabulary, reader=reader)

    def with_objects(self, given: Mapping[str, Any]) -> Self:
        return replace(self, reader=self.reader.with_objects(given))

    def store(self) -> StoredSpider:
        return StoredSpider(
            reader=serialise.store_reader(self.reader),
            dimensions=self.dimensions,
            outputs=tuple(map(serialise.store_type, self.outputs)),
            n_classes=self.n_classes,
            vocabulary=serialise.store_vocabulary(self.vocabulary),
            real_text=self.real_text,
            meaning_size=self.meaning_size,
        )

    @classmethod
    def restore(cls, stored: StoredSpider) -> Self:
        reader = serialise.restore_reader(stored.reader)
        outputs = tuple(map(serialise.restore_type, stored.outputs))
        vocabulary = serialise.restore_vocabulary(stored.vocabulary)
        vocabulary.check_sizes(stored.dimensions, lambda dom, cod: prod(dom + cod))
        parts = reader, stored.dimensions, outputs, stored.n_classes, vocabulary
        model = cls(*parts, stored.real_text, stored.meaning_size)
        fits = [model.dimension(atom) for atom in outputs[0]] == [stored.n_classes]
        require(fits, "n_classes is not the dimension of the output type")
        return model


def _n_bytes(net: Network) -> int:
    return _BYTES_PER_SLOT * len(net.layout.slots)


def _arrays(net: Network, length: int) -> tuple[Array, Array]:
    """The steps, followed by copies of the result up to `length`; and the slots that are in use."""
    copy = Step(N_CONSTANTS + len(net.steps) - 1, False, ONES, False, True)
    steps = np.array(net.steps + (copy,) * (length - len(net.steps)))
    return steps, np.flatnonzero(np.array(net.layout.slots)[:, 0] != MISSING)
