"""The contract that every model meets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.formats.schema import Schema
from qexec.measurements.request import Batch
from qexec.measurements.tally import Tally
from qexec.support.arrays import Array, Floats


class Rows(NamedTuple):
    """Encoded examples."""

    shapes: Array
    """Each row's position among the templates."""
    data: dict[str, Array]
    """Whatever the model's `angles` needs, with the rows on the first axis."""
    common: dict[str, Array] = {}  # noqa: RUF012
    """Arrays of any length that `data` points into, for rows of unequal size."""

    def take(self, rows: Array) -> "Rows":
        data = {name: array[rows] for name, array in self.data.items()}
        return Rows(self.shapes[rows], data, self.common)


class Encoded(NamedTuple):
    templates: tuple[Template, ...]
    rows: Rows


class Model(ABC):
    """A pure function from a flat vector of weights and rows to tallies. It never changes."""

    kind: ClassVar[str]
    """Names the class in a model file."""
    schema: ClassVar[type[Schema]]
    """What that file holds of it."""
    probed_pace: ClassVar[float] = 1
    """The share of the usual learning rate that it bears where probes give the gradient."""
    rugged: ClassVar[bool] = False
    """Whether its cost has plateaus and traps, which `spsa` leaves only if its rate stays high."""

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Training options in place of the usual ones, for their optimiser or else for adam."""
        return {}

    @abstractmethod
    def initial_weights(self, generator: np.random.Generator) -> Floats: ...

    @abstractmethod
    def encode(self, data: Dataset) -> Encoded:
        """Raise `InputError`, naming the row, for an input that this model cannot take."""

    @abstractmethod
    def tally(self, weights: Array, encoded: Encoded, execute: Callable[[Batch], Tally]) -> Tally:
        """`execute` runs circuits."""

    @abstractmethod
    def parameters(self, weights: Floats) -> Any:
        """The weights under the names that the user knows them by."""

    def penalty_slopes(self, weights: Floats) -> Floats | float:
        """The gradient of what training adds to the mean cost, against overfitting."""
        return 0.0

    def held(self, weights: Floats, train: Rows) -> Self:
        """As it is delivered with these weights: kept to what it did on these training rows."""
        return self

    def released(self) -> Self:
        """As it trains, free of what `held` has added."""
        return self

    @property
    def paces(self) -> Floats | float:
        """The share of the optimiser's step that each weight takes."""
        return 1.0

    def with_objects(self, given: Mapping[str, Any]) -> Self:
        """With the lambeq `reader` or `rewrite` that no file can hold, given again."""
        raise InputError(f"This model takes no --{min(given)}. Leave it out.")

    @property
    def n_features(self) -> int | None:
        """`None` for sentences."""
        return None

    @property
    @abstractmethod
    def n_outcomes(self) -> int:
        """The columns of its tallies."""

    @abstractmethod
    def store(self) -> Schema:
        """Everything that defines the model but its weights."""

    @classmethod
    @abstractmethod
    def restore(cls, stored: Any) -> Self:
        """From an instance of `schema`. Never evaluates or imports anything that it names."""

    def to_json(self) -> dict[str, Any]:
        return self.store().model_dump(exclude_defaults=True)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Raises `ValueError` for damage, which the caller reports with the name of the file."""
        try:
            return cls.restore(cls.schema.model_validate(stored))
        except InputError as error:
            raise ValueError(str(error)) from None


class QuantumModel(Model):
    """Its weights and rows give the angles of circuits."""

    @abstractmethod
    def angles(self, weights: Array, rows: Rows) -> Array:
        """(rows, the most slots of any template), in half-turns."""

    @abstractmethod
    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        """The chain rule: from slopes in `angles` to the gradient in the weights, in float64."""

    def batch(self, weights: Array, encoded: Encoded) -> Batch:
        return Batch(encoded.templates, encoded.rows.shapes, self.angles(weights, encoded.rows))

    def tally(self, weights: Array, encoded: Encoded, execute: Callable[[Batch], Tally]) -> Tally:
        return execute(self.batch(weights, encoded))


def readout_width(n_classes: int) -> int:
    """The fewest qubits that give every class an outcome."""
    return max(n_classes - 1, 1).bit_length()
