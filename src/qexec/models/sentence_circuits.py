"""Sentences as circuits: each angle is its type's stand-in plus its word's own offset.

Every training row therefore trains the stand-ins, at no cost in shots, and an unknown word is one
with no offset.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.formats.schema import require
from qexec.formats.text_models import StoredSentences
from qexec.models.lambeq_symbols import by_symbol
from qexec.models.model import Encoded, QuantumModel, Rows
from qexec.support.arrays import Array, Floats, namespace, sums_at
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
from qexec.text.vocabulary import MISSING, Vocabulary

# With no stand-in to take. Zero would cut a word's wires apart, and so fix the sentence's class.
_UNTRAINED_ANGLE = 0.5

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

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        """Words start as their stand-ins, so that they come to differ only as the data says."""
        stand_ins = generator.uniform(0, 2, self.vocabulary.n_shared)
        return np.concatenate([np.zeros(self.vocabulary.n_own), stand_ins])

    def encode(self, data: Dataset) -> Encoded:
        worded = self.circuits(data)
        sentences = [(circuit.layout, words) for circuit, words in worded]
        self.vocabulary.warn_of_strangers(sentences, data.source)
        own, shared = self.vocabulary.locate(sentences)
        positions: dict[Any, int] = {}
        shapes = [positions.setdefault(circuit.template, len(positions)) for circuit, _ in worded]
        scales = np.zeros(own.shape)
        for row, (circuit, _) in enumerate(worded):
            scales[row, : len(circuit.scales)] = circuit.scales
        # `angles` appends two constants to the weights.
        zero = self.vocabulary.n_own + self.vocabulary.n_shared
        own, shared = (
            np.where(own == MISSING, zero, own),
            np.where(shared == MISSING, zero + 1, shared),
        )
        arrays = {"own": own, "stand_in": shared, "scale": scales}
        return Encoded(tuple(positions), Rows(np.array(shapes, np.int32), arrays))

    def angles(self, weights: Array, rows: Rows) -> Array:
        xp = namespace(weights, rows)
        table = xp.concatenate([weights, xp.asarray([0, _UNTRAINED_ANGLE], weights.dtype)])
        return rows.data["scale"] * (table[rows.data["own"]] + table[rows.data["stand_in"]])

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        scaled, size = rows.data["scale"] * slopes, len(weights) + 2
        own, shared = (sums_at(rows.data[part], scaled, size) for part in ("own", "stand_in"))
        return (own + shared)[:-2]

    def parameters(self, weights: Floats) -> dict[str, Any]:
        return by_symbol(self.vocabulary, weights, self.vocabulary.entries(), tensors=False)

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
        return Recent(mebibytes=128)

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

    def with_words(self, vocabulary: Vocabulary, reader: Reader) -> Self:
        model = replace(self, vocabulary=vocabulary, reader=reader)
        vars(model)["_circuits"] = self._circuits  # They depend on neither.
        return model

    def store(self) -> StoredSentences:
        return StoredSentences(
            reader=serialise.store_reader(self.reader),
            ansatz=serialise.store_ansatz(self.ansatz),
            keep_cups=self.keep_cups,
            outputs=tuple(map(serialise.store_type, self.outputs)),
            n_readout=self.n_readout,
            vocabulary=serialise.store_vocabulary(self.vocabulary),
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
        return cls(reader, ansatz, stored.keep_cups, outputs, stored.n_readout, vocabulary)
