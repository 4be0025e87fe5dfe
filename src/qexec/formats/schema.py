"""What the schemas of stored circuits and models share."""

from collections.abc import Collection, Hashable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt

Number = Annotated[StrictFloat, Field(allow_inf_nan=False)]
Index = Annotated[StrictInt, Field(ge=0)]
Count = Annotated[StrictInt, Field(gt=0)]


class Schema(BaseModel):
    """The names of its fields are the stored keys. Changing one needs a migration."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def require(holds: object, otherwise: str) -> None:
    """Raise the `ValueError` that marks a file as damaged, unless a fact about it holds."""
    if not holds:
        raise ValueError(otherwise)


def distinct(items: Collection[Hashable]) -> bool:
    """Whether no item occurs twice."""
    return len(set(items)) == len(items)
