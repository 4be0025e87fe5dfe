"""The top level of `model.json`. Its names are the format's, and follow no class in the code."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    FiniteFloat,
    NonNegativeInt,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

from qexec.formats.codings import StoredCoding
from qexec.formats.schema import Schema
from qexec.formats.versions import Migration, read_stored, write_stored
from qexec.support.files import PathLike

MAX_CLASSES = 256
_StoredLabel = StrictBool | StrictInt | StrictFloat | StrictStr
_Positive = Annotated[FiniteFloat, Field(gt=0)]
_MIGRATIONS: dict[int, Migration] = {
    # Version 1 gave every outcome to class `outcome mod classes`, whatever the cost.
    1: lambda stored: {"split_seed": None} | stored | {"outcome_map": "modulo"},
    2: lambda stored: stored | {"task": "classification"},
}


def read_model_fields(path: Path) -> dict[str, Any]:
    """A model file's content in today's form. Its `task` says which schema it must meet."""
    stored = read_stored(path, "model", _MIGRATIONS)
    return {key: value for key, value in stored.items() if key not in ("format", "version")}


class ModelFile(Schema):
    """What is stored for every task."""

    task: str
    kind: str
    cost: str | list[list[FiniteFloat]]
    """A name, or a table of distances."""
    weights: list[FiniteFloat]
    model: dict[str, Any]
    """Each kind of model has its own schema."""

    def write(self, path: PathLike) -> None:
        write_stored(path, "model", self.model_dump())


class PredictorFile(ModelFile):
    """For a model that takes rows."""

    feature_names: tuple[str, ...] | None
    label_name: str | None
    split_seed: NonNegativeInt | None
    coding: StoredCoding | None = None


class ClassifierFile(PredictorFile):
    classes: Annotated[tuple[_StoredLabel, ...], Field(min_length=2, max_length=MAX_CLASSES)]
    outcome_map: Literal["even", "modulo"] | tuple[tuple[NonNegativeInt, ...], ...]
    """The name of a rule or, for each outcome, the positions of the classes that share it."""
    class_weights: tuple[_Positive, ...] | None = None
    """What a row of each class counts for in the cost."""


class RegressorFile(PredictorFile):
    centre: FiniteFloat
    reach: _Positive
    """A prediction is `centre + reach * Z`."""
    deviation: _Positive
    """Of the training targets. It is the unit of error in the cost."""
