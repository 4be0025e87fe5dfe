"""What a run trains and stores, whatever its task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from qexec.formats.model_file import ModelFile
from qexec.formats.schema import require
from qexec.measurements.tally import Tally
from qexec.models.model import Model
from qexec.objectives.objective import Objective
from qexec.support.arrays import Array, Floats
from qexec.support.files import PathLike
from qexec.training.problem import Split


class Scored(NamedTuple):
    """Rows, and what the final weights gave for them."""

    split: Split
    tally: Tally


class Scores(NamedTuple):
    """A task's part of a run's results."""

    summary: dict[str, Any]
    confusion: Mapping[str, list[list[int]]] = MappingProxyType({})
    doubt: str | None = None
    """Why the model should not be trusted, if its scores give a reason."""


@dataclass(frozen=True, eq=False)
class Trained(ABC):
    """A model with its weights, and what they were trained for."""

    task: ClassVar[str]
    """Names the class in a model file."""
    schema: ClassVar[type[ModelFile]]
    if_empty: ClassVar[str] = "They count as wrong."
    """What its scores do with rows in which nothing survived."""

    model: Model
    weights: Floats
    """As one flat vector. `parameters` names them."""
    _: KW_ONLY
    cost: Any
    """The name of the training cost, or its table of distances."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Backend options for calls that name no backend. They are never saved."""

    @property
    def parameters(self) -> Any:
        """The trained weights by symbol name, in the circuit's own units.

        Sentence models use lambeq's names and units. With `angles=`, they have the form of `init`.
        """
        return self.model.parameters(np.asarray(self.weights, float))

    def save(self, path: PathLike) -> None:
        """Write the model as one JSON file, which `qexec.load` opens.

        Args:
            path: The file to write.
        """
        self.stored().write(path)

    def stored(self) -> ModelFile:
        return self.schema(
            task=self.task,
            kind=self.model.kind,
            cost=self.cost if isinstance(self.cost, str) else np.asarray(self.cost).tolist(),
            weights=np.asarray(self.weights, float).tolist(),
            model=self.model.to_json(),
            **self._stored(),
        )

    @classmethod
    def restored(cls, model: Model, stored: ModelFile, options: Mapping[str, Any]) -> Self:
        """Raises `ValueError` for parts of a file that cannot belong to one model."""
        weights = np.array(stored.weights, float)
        trained = cls(model, weights, cost=stored.cost, options=options, **cls._restored(stored))
        trained._check_parts_fit()
        return trained

    @abstractmethod
    def objective(self, cost: Any, exact: bool) -> Objective:
        """For this cost, or with `None` for its own."""

    @abstractmethod
    def takes(self, targets: Array) -> bool:
        """Whether the targets in a run folder can be this model's."""

    @abstractmethod
    def summarise(self, objective: Objective, scored: Mapping[str, Scored]) -> Scores:
        """From the `train` and `test` rows that were scored. The keys are the same with neither."""

    @abstractmethod
    def headline(self, summary: Mapping[str, Any]) -> dict[str, Any]:
        """The scores of a run that are worth printing."""

    def _stored(self) -> dict[str, Any]:
        """The fields that its schema adds."""
        return {}

    @classmethod
    def _restored(cls, stored: Any) -> dict[str, Any]:
        """The fields that its class adds."""
        return {}

    def _check_parts_fit(self) -> None:
        expected = self.model.initial_weights(np.random.default_rng(0))
        require(self.weights.shape == expected.shape, "its weights do not fit its model")
