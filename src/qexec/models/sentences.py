"""Sentences as circuits: each angle is its type's stand-in plus its word's own offset.

Every training row therefore trains the stand-ins, at no cost in shots, and an unknown word is one
with no offset.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from qexec.arrays import Array, Floats, namespace
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.models.base import Encoded, PlainModel, Rows
from qexec.text.ansatz import Ansatz
from qexec.text.assembly import SentenceCircuit, assemble, check_width, least_width, whole_circuit
from qexec.text.diagram import Diagram, Shape
from qexec.text.fragment import read_circuit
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
class SentenceModel(PlainModel):
    kind: ClassVar[str] = "sentences"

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

    @property
    def signature(self) -> Hashable:
        return self.kind

    def circuits(self, data: Dataset) -> list[Worded]:
        """Each row's circuit and words. Rows of one shape share their circuit."""
        if len(data) and all(map(is_circuit, data.inputs)):
            worded = attempt(lambda circuit: whole_circuit(*read_circuit(circuit)), data.inputs)
        else:
            diagrams = accept(data, attempt(self._screened, self.reader.read(data.inputs)))
            worded = attempt(lambda d: (self._circuit(d.shape), d.words), diagrams)
        return accept(data, attempt(self._checked, worded))

    def _screened(self, diagram: Diagram) -> Diagram:
        """What can be refused without importing lambeq."""
        if diagram.shape not in self._circuits:
            check_output(diagram.shape, self.outputs)
            check_width(least_width(diagram.shape, self.ansatz, self.keep_cups))
        return diagram

    @cached_property
    def _circuits(self) -> dict[Shape, SentenceCircuit]:
        return {}

    def _circuit(self, shape: Shape) -> SentenceCircuit:
        if shape not in self._circuits:
            self._circuits[shape] = assemble(shape, self.ansatz, self.keep_cups)
        return self._circuits[shape]

    def _checked(self, worded: Worded) -> Worded:
        self.vocabulary.check(worded[0].layout)
        if (found := len(worded[0].template.readout)) != self.n_readout:
            raise InputError(
                f"This has {found} output qubits, and the model reads {self.n_readout}. "
                "Give every sentence the same output type, or remove it."
            )
        return worded

    def with_words(self, vocabulary: Vocabulary, reader: Reader) -> Self:
        model = replace(self, vocabulary=vocabulary, reader=reader)
        model._circuits.update(self._circuits)
        return model
