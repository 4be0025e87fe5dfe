"""The files of a run folder, apart from its model and its journal."""

from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, JsonValue, NonNegativeInt, PositiveInt

from qexec.formats.schema import Schema
from qexec.formats.versions import Migration
from qexec.support.limits import MAX_SHOTS

Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Shots = Annotated[int, Field(ge=0, le=MAX_SHOTS)]


class StoredPlan(Schema):
    optimizer: Literal["adam", "gd", "spsa", "spsa-classic", "shift", "gauss-newton"]
    steps: NonNegativeInt
    batch_size: PositiveInt
    learning_rate: Size
    perturbation: Size
    directions: PositiveInt
    shots: Shots
    eval_shots: Shots
    validation_interval: PositiveInt
    patience: PositiveInt | None
    averaging: Size
    scored_rows: PositiveInt | None = None
    least_gain: Size | None = None
    good_cost: FiniteFloat | None = None
    flat_steps: NonNegativeInt = 0
    row_groups: PositiveInt = 1
    warm_up: NonNegativeInt = 0


class StoredChange(Schema):
    step: NonNegativeInt
    setting: str
    old: int | None
    new: int | None


class RunFile(Schema):
    """`run.json`"""

    id: str
    """Names the run in journals. Empty if it began before runs had one."""
    data: str
    builtin: bool
    sample: dict[str, list[Any]]
    init: str | None = None
    options: dict[str, JsonValue]
    """Under their public names."""
    python_objects: list[str]
    """The options that a file cannot or must not hold."""
    relative_journal: str | None = None
    """A named journal as seen from the run folder, which finds it after both have moved."""
    plan: StoredPlan
    changes: list[StoredChange] = Field(default_factory=list)
    known: dict[str, JsonValue] = Field(default_factory=dict)
    """The part of the summary that needs the raw data, such as a baseline's score."""


RUN_MIGRATIONS: dict[int, Migration] = {1: lambda stored: stored | {"id": ""}}


class StoredCircuits(Schema):
    """As a backend runs them: on a device in its own gates, after routing."""

    shapes: PositiveInt
    qubits: NonNegativeInt
    """Of the widest shape."""
    gates: dict[str, PositiveInt]
    """By name, in one copy of the shape that has the most."""
    two_qubit_gates: NonNegativeInt
    """The most of any shape."""
    physical_qubits: list[list[NonNegativeInt]] | None
    """Those of each tile of the widest shape, where qexec places the circuits."""


class Provenance(Schema):
    versions: dict[str, str]
    """Of Python, and of the libraries that were in use."""
    device: str | None
    circuits: StoredCircuits | None


class EvaluationFile(Schema):
    """A file in `evaluations/`."""

    time: str
    model: str
    """A digest of the weights that were scored."""
    data: str
    backend: str
    shots: Shots
    """For each row; 0 when exact."""
    options: dict[str, JsonValue]
    """Those that were given, under their public names."""
    scores: dict[str, JsonValue]
    """With the spending, under the public keys of `qexec evaluate --json`."""
    provenance: Provenance


class ResultsFile(Schema):
    """`results.json`"""

    summary: dict[str, JsonValue]
    """Under the public keys of `qexec train --json`."""
    confusion: dict[str, list[list[NonNegativeInt]]]
    survival: list[float]
    provenance: Provenance | None = None
    doubt: str | None = None
    """The warning that the model does no better than a guess."""


RESULTS_MIGRATIONS: dict[int, Migration] = {
    1: lambda stored: (
        stored | {"summary": stored["summary"] | {"unbilled_seconds": None, "changes": []}}
    )
}


class StoredUsage(Schema):
    jobs: NonNegativeInt
    shots: NonNegativeInt
    qpu_seconds: float | None
    billed_seconds: float | None
    unbilled_seconds: float | None = None


class CheckpointFacts(Schema):
    """In `checkpoint.npz`, beside the arrays `weights`, `average`, `best` and `optimizer/N`."""

    step: NonNegativeInt
    spent: StoredUsage
    training_shots: NonNegativeInt
    best: tuple[NonNegativeInt, float] | None
    """Its step and its validation cost."""
    leaves: NonNegativeInt
    """The number of the optimiser's arrays."""


class MetricsLine(Schema):
    """A line of `metrics.jsonl`."""

    step: NonNegativeInt
    cost: float | None
    survival: float | None
    starved_rows: NonNegativeInt
    validation_cost: float | None
    jobs: NonNegativeInt
    shots: NonNegativeInt
    qpu_seconds: float | None


def migrated_templates(
    splits: dict[str, list[dict[str, Any]]], version: int
) -> dict[str, list[dict[str, Any]]]:
    """The facts of `data.npz`, beside `SPLIT/labels`, `SPLIT/shapes` and `SPLIT/data/NAME`.

    A run goes on with the circuits that it began with, and in version 1 no barrier held.
    """
    if version > 1:
        return splits
    return {name: [t | {"barriers_hold": False} for t in own] for name, own in splits.items()}
