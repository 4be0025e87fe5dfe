"""How a model reads raw rows: which columns, and the numbers for text and missing cells."""

from typing import Self

from pydantic import StrictBool, StrictStr, model_validator

from qexec.formats.schema import Count, Index, Number, Schema, distinct, require


class StoredFeature(Schema):
    """A column of numbers or, if it has groups, of categories."""

    fill: Number = 0.0
    """Takes the place of a missing number."""
    flagged: StrictBool = False
    """Whether an indicator marks the missing numbers."""
    groups: tuple[tuple[StrictStr, ...], ...] = ()
    """The categories of each indicator. An empty string is a missing cell."""
    shares: tuple[Number, ...] = ()
    """Of the training rows, for each group."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        whole = all(self.groups) and len(self.shares) == len(self.groups)
        require(whole and not (self.groups and self.flagged), "a column's categories do not fit")
        return self


class StoredCoding(Schema):
    features: tuple[StoredFeature, ...] = ()
    positions: tuple[Index, ...] | None = None
    """Of the inputs among the training data's columns, less its label, if they were not all."""
    width: Count | None = None
    """The number of those columns."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if positions := self.positions:
            counted = len(positions) in ([len(self.features)] if self.features else [1, 2])
            inside = distinct(positions) and max(positions) < (self.width or 0)
            require(counted and inside, "the positions of its columns do not fit")
        return self
