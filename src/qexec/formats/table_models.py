"""The "model" object of a model file, for the kinds that take tables."""

import sys
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, StrictStr, model_validator

from qexec.formats.schema import Count, Index, Number, Schema, distinct, require
from qexec.formats.templates import StoredTemplate
from qexec.support.limits import MAX_FEATURES, MAX_GATES, MAX_QUBITS, MAX_READOUT_QUBITS


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _expression(stored: Any) -> Any:
    """A number, a symbol's name, or an operation's name followed by its arguments."""
    if isinstance(stored, str) or _is_number(stored):
        return stored
    named = isinstance(stored, list | tuple) and stored and isinstance(stored[0], str)
    require(named, "an angle holds what is no finite number, symbol or operation")
    return tuple(map(_expression, stored))


def _shape(array: Any) -> tuple[int, ...]:
    if not isinstance(array, list):
        require(_is_number(array), "an array holds what is no finite number")
        return ()
    shapes = set(map(_shape, array)) or {()}
    require(len(shapes) == 1, "an array's rows differ in length")
    return len(array), *shapes.pop()


def _tree(stored: Any) -> Any:
    """{"dict": {key: tree}}, {"list": [tree]}, or {"array": a number or nested lists of them}."""
    match stored:
        case {"dict": dict(named), **rest} if not rest:
            return {"dict": {key: _tree(branch) for key, branch in named.items()}}
        case {"list": list(branches), **rest} if not rest:
            return {"list": [_tree(branch) for branch in branches]}
        case {"array": array, **rest} if not rest:
            _shape(array)
            return stored
    raise ValueError("the first weights hold what is no dict, list or array")


class StoredScaling(Schema):
    centres: Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_FEATURES)]
    factors: tuple[Annotated[Number, Field(ge=0)], ...]
    limits: tuple[tuple[Index, Number, Number], ...] = ()
    """A column, and its lowest and highest value."""
    bends: tuple[tuple[Index, Number, Annotated[Number, Field(gt=0)]], ...] = ()
    """A column, an origin and a width."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.centres) == len(self.factors), "centres and factors differ in number")
        for columns in ([each[0] for each in part] for part in (self.limits, self.bends)):
            fits = distinct(columns) and max(columns, default=0) < len(self.centres)
            require(fits, "a limit or a bend has no column of its own")
        require(all(low <= high for _, low, high in self.limits), "a limit is upside down")
        return self


class StoredReuploading(Schema):
    qubits: Annotated[Count, Field(le=MAX_QUBITS)]
    layers: Annotated[Count, Field(le=MAX_GATES)]
    n_readout: Annotated[Count, Field(le=MAX_READOUT_QUBITS)]
    scaling: StoredScaling

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.n_readout <= self.qubits, "it reads more qubits than it has")
        return self


class StoredDense(StoredReuploading):
    penalty: Annotated[Number, Field(ge=0)] | None = None
    ranges: tuple[tuple[Number, Number, Number], ...] = ()
    """The lowest, mean and highest value of each angle."""

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        require(all(a <= b <= c for a, b, c in self.ranges), "a range is out of order")
        return self


class StoredOwnCircuit(Schema):
    """What both models of a user's circuit store."""

    template: StoredTemplate
    expressions: tuple[Annotated[Any, AfterValidator(_expression)], ...]
    """One for each variable angle."""
    scaling: StoredScaling


class StoredCircuit(StoredOwnCircuit):
    inputs: Annotated[dict[StrictStr, Index], Field(min_length=1)]
    """Each input symbol's column."""
    trained: Annotated[tuple[StrictStr, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(distinct([*self.inputs, *self.trained]), "a symbol is listed twice")
        width = len(self.scaling.centres)
        require(max(self.inputs.values()) < width, f"an input lies past the {width} features")
        return self


class StoredFunction(StoredOwnCircuit):
    symbols: tuple[StrictStr, ...]
    start: Annotated[Any, AfterValidator(_tree)]
    """The first weights, which give all weights their form."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(distinct(self.symbols), "a symbol is listed twice")
        return self


class StoredVariational(Schema):
    """A circuit that takes no rows."""

    template: StoredTemplate
    expressions: tuple[Annotated[Any, AfterValidator(_expression)], ...]
    symbols: Annotated[tuple[StrictStr, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(distinct(self.symbols), "a symbol is listed twice")
        return self
