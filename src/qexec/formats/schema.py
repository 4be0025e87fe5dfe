"""What the schemas of stored circuits and models share."""

from collections.abc import Collection, Hashable
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt, ValidationError

Number = Annotated[StrictFloat, Field(allow_inf_nan=False)]
Index = Annotated[StrictInt, Field(ge=0)]
Count = Annotated[StrictInt, Field(gt=0)]


class Schema(BaseModel):
    """The names of its fields are the stored keys. Changing one needs a migration."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def read(cls, stored: Any) -> Self:
        """Raises a `ValueError` of one line, which names the first key at fault."""
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            why = first["msg"].removeprefix("Value error, ")
            raise ValueError(f"{why}, at {where!r}" if where else why) from None


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def distinct(items: Collection[Hashable]) -> bool:
    return len(set(items)) == len(items)
