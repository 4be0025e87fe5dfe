"""The top level of `model.json`. Its names are the format's, and follow no class in the code."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    FiniteFloat,
    NonNegativeInt,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

from qexec.formats.schema import Schema
from qexec.formats.versions import read_as, write_stored
from qexec.support.files import PathLike

MAX_CLASSES = 256
_StoredLabel = StrictBool | StrictInt | StrictFloat | StrictStr


def _from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 gave every outcome to class `outcome mod classes`, whatever the cost."""
    return {"split_seed": None} | stored | {"outcome_map": "modulo"}


class ModelFile(Schema):
    """What a trained classifier stores."""

    kind: str
    classes: Annotated[tuple[_StoredLabel, ...], Field(min_length=2, max_length=MAX_CLASSES)]
    outcome_map: Literal["even", "modulo"] | tuple[tuple[NonNegativeInt, ...], ...]
    """The name of a rule or, for each outcome, the positions of the classes that share it."""
    feature_names: tuple[str, ...] | None
    label_name: str | None
    cost: str | list[list[FiniteFloat]]
    """A name, or a table of distances."""
    split_seed: NonNegativeInt | None
    weights: list[FiniteFloat]
    model: dict[str, Any]
    """Each kind of model has its own schema."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_as(cls, path, "model", {1: _from_version_1})

    def write(self, path: PathLike) -> None:
        write_stored(path, "model", dict(self))
