"""The "model" object of a model file, for the kinds that take sentences."""

from itertools import pairwise
from typing import Annotated, Self, TypeVar

from pydantic import Field, StrictBool, StrictInt, StrictStr, model_validator

from qexec.formats.model_file import MAX_CLASSES
from qexec.formats.schema import Count, Index, Number, Schema, distinct, require
from qexec.formats.templates import StoredGate
from qexec.support.limits import MAX_QUBITS, MAX_READOUT_QUBITS

MAX_MEANING_SIZE = 8
_MOST = 1_000_000

_Item = TypeVar("_Item")
_Some = Annotated[tuple[_Item, ...], Field(min_length=1)]
_Small = Annotated[Index, Field(le=_MOST)]
_StoredAtom = tuple[StrictStr, Annotated[StrictInt, Field(ge=-_MOST, le=_MOST)]]
"""A name, and its right adjoints less its left ones."""
StoredType = _Some[_StoredAtom]


class StoredReader(Schema):
    name: StrictStr
    model: StrictStr
    lexicon: dict[StrictStr, _Some[StrictStr]]
    guesses: tuple[tuple[StoredType, _Small], ...]
    """The types that an unknown word may take, each with its cost."""
    targets: _Some[_StoredAtom]
    rewrite: tuple[StrictStr, ...] = ()
    """Names of lambeq's rules, or only "custom" for a rewriter that must be given again."""


class StoredFragment(Schema):
    n_inputs: Index
    n_qubits: Annotated[Index, Field(le=MAX_QUBITS)]
    gates: tuple[StoredGate, ...]
    slots: tuple[tuple[_Small, Number], ...]
    """For each variable angle, the number of its symbol and what multiplies it."""
    outputs: tuple[Index, ...]
    selected: tuple[Index, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.n_inputs <= self.n_qubits, "a word has more inputs than qubits")
        require(distinct(self.outputs + self.selected), "a word's qubit ends twice")
        return self


class StoredAnsatz(Schema):
    name: StrictStr
    widths: dict[StrictStr, _Small]
    layers: Count
    fragments: dict[Annotated[StrictStr, Field(pattern=r"^\d+>\d+\*?\+?$")], StoredFragment]
    """By a word's qubits in and out, with * if it is rotated and + if it is daggered."""
    discard: StrictBool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, fragment in self.fragments.items():
            size = f"{fragment.n_inputs}>{len(fragment.outputs)}"
            require(key.rstrip("*+") == size, f"the circuit for words of size {key} is {size}")
        return self


class StoredVocabulary(Schema):
    words: _Some[tuple[StrictStr, StrictStr]]
    """Pairs of a word and its kind, sorted, which is the order of their weights."""
    sizes: dict[StrictStr, Count]
    """Each kind's number of weights."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(all(a < b for a, b in pairwise(self.words)), "words are repeated or out of order")
        return self


class StoredSentences(Schema):
    reader: StoredReader
    ansatz: StoredAnsatz
    keep_cups: StrictBool
    outputs: _Some[StoredType]
    n_readout: Annotated[Count, Field(le=MAX_READOUT_QUBITS)]
    vocabulary: StoredVocabulary
    meaning_size: Annotated[Index, Field(le=MAX_MEANING_SIZE)] = 0
    """The numbers that each word shares among its types."""
    pace: Annotated[Number, Field(gt=0, le=1)] = 1.0
    """The share of a training step that the stand-ins take."""


class StoredSpider(Schema):
    reader: StoredReader
    dimensions: dict[StrictStr, Annotated[Count, Field(le=MAX_CLASSES)]]
    outputs: _Some[StoredType]
    n_classes: Annotated[Count, Field(le=MAX_CLASSES)]
    vocabulary: StoredVocabulary
    real_text: StrictBool = False
    """Whether it trains with other defaults than lambeq's tutorial."""
    meaning_size: Annotated[Index, Field(le=MAX_MEANING_SIZE)] = 0
