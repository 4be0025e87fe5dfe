"""The "model" object of a model file, for the sequence and tree readers and for word vectors."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictStr, model_validator

from qexec.formats.schema import Count, Number, Schema, require
from qexec.formats.text_models import StoredFragment, StoredSentences
from qexec.support.limits import MAX_READOUT_QUBITS

MAX_DIMENSIONS = 16_384


class StoredVectors(Schema):
    kind: Literal["file", "folder", "hub"]
    name: StrictStr
    """A path, or the name of a Hugging Face model."""
    centre: Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_DIMENSIONS)]
    levels: StrictStr
    """A signed byte for each word and dimension, through zlib and base64."""


class StoredWords(Schema):
    word: StoredFragment
    merge: StoredFragment | None = None
    """The tree reader has one."""
    n_readout: Annotated[Count, Field(le=MAX_READOUT_QUBITS)]
    discard: StrictBool = True
    pairs: StrictBool = False
    parser: StrictStr = ""
    spreads: Annotated[dict[StrictStr, Annotated[Number, Field(gt=0)]], Field(min_length=1)]
    """By word. The words' weights are in their sorted order."""
    stems: dict[StrictStr, Annotated[Number, Field(gt=0)]]
    """The spreads of the stems, whose weights follow likewise."""
    vectors: StoredVectors | None = None
    penalty: Annotated[Number, Field(ge=0)] = 0.0
    anchor: tuple[Number, ...] = ()
    """The weights that fine-tuning began from."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        width = self.word.n_qubits
        require(self.n_readout <= width, "the readout is wider than a wire")
        require(self.merge or not self.parser, "a sequence has no parser")
        for box, size in ((self.word, width), (self.merge, 2 * width)):
            fits = box is None or (box.slots and box.n_inputs == box.n_qubits == size)
            require(fits, "a box does not fit its wires")
        return self


class StoredEmbeddedSentences(Schema):
    sentences: StoredSentences
    vectors: StoredVectors
    penalty: Annotated[Number, Field(ge=0)]
