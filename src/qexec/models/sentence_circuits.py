"""Sentences as circuits: each angle is its type's stand-in plus its word's own offset.

Every training row therefore trains the stand-ins, at no cost in shots, and an unknown word is one
with no offset. With a parser, a word also has a meaning that all its types share.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.formats.schema import require
from qexec.formats.text_models import StoredSentences
from qexec.models.lambeq_symbols import by_symbol
from qexec.models.model import Encoded, QuantumModel, Rows
from qexec.models.word_meanings import Meanings
from qexec.support.arrays import Array, Floats, namespace, pad_to, sums_at
from qexec.support.caching import Recent
from qexec.support.limits import MAX_QUBITS, check_limit
from qexec.text import serialise
from qexec.text.ansatz import Ansatz
from qexec.text.assembly import SentenceCircuit, assemble, least_width, whole_circuit
from qexec.text.diagram import Diagram, Shape
from qexec.text.lambeq_circuits import read_fragment
from qexec.text.lambeq_objects import is_circuit
from qexec.text.outputs import check_output
from qexec.text.reader import Reader
from qexec.text.refusals import accept, attempt
from qexec.text.types import Type
from qexec.text.vocabulary import MISSING, Sentence, Vocabulary

# With no stand-in to take. Zero would cut a word's wires apart, and so fix the sentence's class.
_UNTRAINED_ANGLE = 0.5
_START_NOISE = 0.005
# Beside meanings, a role's own offsets go slowly, or they would learn what should carry over.
_OWN_PACE = 0.3

Worded = tuple[SentenceCircuit, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class SentenceModel(QuantumModel):
    kind: ClassVar[str] = "sentences"
    schema = StoredSentences

    reader: Reader
    ansatz: Ansatz
    keep_cups: bool
    outputs: tuple[Type, ...]
    n_readout: int
    vocabulary: Vocabulary
    meaning_size: int = 0
    pace: float = 1.0
    """The share of a training step that is taken by the weights that whole types share."""
    first: dict[str, Floats] = field(default_factory=dict)
    """The "stand_ins" and "meanings" to start from, where the training data has suggested any."""

    @cached_property
    def meanings(self) -> Meanings:
        return Meanings(self.vocabulary, self.meaning_size)

    @property
    def _n_by_type(self) -> int:
        """The words' own weights and the stand-ins, which come before those of `meanings`."""
        return self.vocabulary.n_own + self.vocabulary.n_shared

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        """Words start as their stand-ins, so that they come to differ only as the data says."""
        stand_ins = generator.uniform(0, 2, self.vocabulary.n_shared)
        if "stand_ins" in self.first:
            stand_ins = self.first["stand_ins"] + _START_NOISE * (stand_ins - 1)
        known: list[Any] = [
            np.zeros(self.vocabulary.n_own),
            stand_ins,
            self.first.get("meanings", []),
        ]
        return np.asarray(pad_to(np.concatenate(known), self._n_by_type + self.meanings.n_weights))

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Long sentences have so many words that more steps only learn them by heart."""
        return {"steps": 100, "learning_rate": 0.007} if self.pace < 1 else {}

    @cached_property
    def paces(self) -> Floats | float:
        n_shared, size = self.vocabulary.n_shared, self.meaning_size
        counts = self.vocabulary.n_own, n_shared, size * self.meanings.n_words, size * n_shared
        return np.repeat([_OWN_PACE if size else 1, self.pace, 1, self.pace**0.5], counts)

    def encode(self, data: Dataset) -> Encoded:
        worded = self.circuits(data)
        sentences = [(circuit.layout, words) for circuit, words in worded]
        self._warn_of_strangers(sentences, data.source)
        own, shared = self.vocabulary.locate(sentences)
        positions: dict[Any, int] = {}
        shapes = [positions.setdefault(circuit.template, len(positions)) for circuit, _ in worded]
        scales = np.zeros(own.shape)
        for row, (circuit, _) in enumerate(worded):
            scales[row, : len(circuit.scales)] = circuit.scales
        # `angles` appends two constants to the weights.
        zero = self._n_by_type
        own, shared = (
            np.where(own == MISSING, zero, own),
            np.where(shared == MISSING, zero + 1, shared),
        )
        arrays = {"own": own, "stand_in": shared, "scale": scales}
        if self.meaning_size:
            arrays["word"] = self.meanings.locate(sentences, own.shape[1])
        return Encoded(tuple(positions), Rows(np.array(shapes, np.int32), arrays))

    def _warn_of_strangers(self, sentences: Sequence[Sentence], source: str) -> None:
        self.vocabulary.warn_of_strangers(sentences, source, bool(self.meaning_size))

    def angles(self, weights: Array, rows: Rows) -> Array:
        xp, data, n = namespace(weights, rows), rows.data, self._n_by_type
        table = xp.concatenate([weights[:n], xp.asarray([0, _UNTRAINED_ANGLE], weights.dtype)])
        angles = table[data["own"]] + table[data["stand_in"]]
        if self.meaning_size:
            angles += self.meanings.offsets(weights[n:], data["word"], data["stand_in"])
        return data["scale"] * angles

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        data, n = rows.data, self._n_by_type
        scaled = data["scale"] * slopes
        own, shared = (sums_at(data[part], scaled, n + 2)[:n] for part in ("own", "stand_in"))
        if not self.meaning_size:
            return own + shared
        rest = self.meanings.pull_back(weights[n:], data["word"], data["stand_in"], scaled)
        return np.concatenate([own + shared, rest])

    def plain_weights(self, weights: Floats) -> Floats:
        """Those that give known words the same angles without pretrained vectors."""
        return weights

    def parameters(self, weights: Floats) -> dict[str, Any]:
        weights = self.plain_weights(weights)
        return by_symbol(self.meanings, weights, self.vocabulary.entries(), tensors=False)

    @property
    def n_outcomes(self) -> int:
        return 1 << self.n_readout

    def circuits(self, data: Dataset) -> list[Worded]:
        """Each row's circuit and words. Rows of one shape share their circuit."""
        if len(data) and all(map(is_circuit, data.inputs)):
            return accept(data, attempt(self._from_lambeq, data.inputs))
        screen, circuit_of = cache(self._screen), cache(self._circuit)
        diagrams = attempt(
            lambda d: Diagram(screen(d.shape), d.words), self.reader.read(data.inputs)
        )
        worded = attempt(lambda d: (circuit_of(d.shape), d.words), accept(data, diagrams))
        return accept(data, worded)

    def _from_lambeq(self, given: Any) -> Worded:
        circuit, words = whole_circuit(*read_fragment(given))
        return self._checked(circuit, whole_words=False), words

    def _screen(self, shape: Shape) -> Shape:
        """Refuse what can be refused without importing lambeq."""
        check_output(shape, self.outputs)
        check_limit(least_width(shape, self.ansatz, self.keep_cups), MAX_QUBITS, "qubits")
        return shape

    @cached_property
    def _circuits(self) -> Recent:
        return Recent(128, attrgetter("template.memo.n_bytes"))

    def _circuit(self, shape: Shape) -> SentenceCircuit:
        circuit = self._circuits.recall(shape, lambda: assemble(shape, self.ansatz, self.keep_cups))
        return self._checked(circuit, whole_words=True)

    def _checked(self, circuit: SentenceCircuit, whole_words: bool) -> SentenceCircuit:
        self.vocabulary.check(circuit.layout, whole_words)
        if (found := len(circuit.template.readout)) != self.n_readout:
            raise InputError(
                f"This has {found} output qubits, and the model reads {self.n_readout}. "
                "Give every sentence the same output type, or remove it."
            )
        return circuit

    def changed(self, **fields: Any) -> Self:
        """With other fields on which its circuits do not depend, so that it keeps those."""
        model = replace(self, **fields)
        vars(model)["_circuits"] = self._circuits
        return model

    def with_words(self, vocabulary: Vocabulary, reader: Reader) -> Self:
        return self.changed(vocabulary=vocabulary, reader=reader)

    def with_objects(self, given: Mapping[str, Any]) -> Self:
        return self.changed(reader=self.reader.with_objects(given))

    def store(self) -> StoredSentences:
        return StoredSentences(
            reader=serialise.store_reader(self.reader),
            ansatz=serialise.store_ansatz(self.ansatz),
            keep_cups=self.keep_cups,
            outputs=tuple(map(serialise.store_type, self.outputs)),
            n_readout=self.n_readout,
            vocabulary=serialise.store_vocabulary(self.vocabulary),
            meaning_size=self.meaning_size,
            pace=self.pace,
        )

    @classmethod
    def restore(cls, stored: StoredSentences) -> Self:
        reader = serialise.restore_reader(stored.reader)
        ansatz = serialise.restore_ansatz(stored.ansatz)
        outputs = tuple(map(serialise.restore_type, stored.outputs))
        vocabulary = serialise.restore_vocabulary(stored.vocabulary)
        vocabulary.check_sizes(ansatz.widths, ansatz.n_weights)
        # A model of the user's own circuits has no widths.
        fits = not ansatz.widths or ansatz.width(outputs[0]) == stored.n_readout
        require(fits, "n_readout is not the width of the output type")
        parts = reader, ansatz, stored.keep_cups, outputs, stored.n_readout, vocabulary
        return cls(*parts, stored.meaning_size, stored.pace)
