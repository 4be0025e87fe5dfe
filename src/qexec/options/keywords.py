"""Every option, once. The command line, profiles, run folders and keywords all derive from here."""

import difflib
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from qexec.errors import InputError
from qexec.support.files import PathLike, read_text
from qexec.support.limits import MAX_CIRCUIT_BYTES, MAX_QUBITS, MAX_SHOTS

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Shots = Annotated[int, Field(gt=0, le=MAX_SHOTS)]
Qubits = Annotated[int, Field(gt=0, le=MAX_QUBITS)]


def _option(default: Any, description: str, metavar: str | None = None) -> Any:
    """An option with a metavar, and any switch, is also a flag of the command line."""
    return Field(default, description=description, json_schema_extra={"metavar": metavar})


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls, profile: PathLike | None = None, **given: Any) -> Self:
        """Check keywords, over a profile if there is one. `None` leaves an option open."""
        values = _read_profile(profile) if profile is not None else {}
        values |= {name: value for name, value in given.items() if value is not None}
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(_explain(error, list(cls.model_fields))) from None

    def given(self) -> dict[str, Any]:
        """The options that the user set, as keywords."""
        return {name: getattr(self, name) for name in sorted(self.model_fields_set)}


class BackendOptions(Options):
    """Where circuits run, and what they may spend."""

    backend: Any = _option("qujax", "qujax (exact, the default), aer, ibmq or pytket.", "NAME")
    device: str | None = _option(
        None, "An IBM device, a fake_* snapshot, or MODULE:CLASS of a pytket backend.", "NAME"
    )
    device_option: dict[str, Any] | None = _option(
        None, "A constructor argument of a pytket backend. May be repeated.", "KEY=VALUE"
    )
    shots: Shots | None = _option(None, "Shots per circuit evaluation.", "N")
    eval_shots: Shots | None = _option(None, "Shots per row when train scores its model.", "N")
    extra_shots: Annotated[int, Field(ge=0, le=MAX_SHOTS)] = _option(
        0, "On predict, up to this many more shots for each row too close to call.", "N"
    )
    tiles: PositiveInt | Literal["auto"] = _option(
        1, "Copies of a circuit run side by side on the device.", "N|auto"
    )
    max_shots: PositiveInt | None = _option(None, "Cap on all shots spent.", "N")
    max_qpu_seconds: Positive | None = _option(None, "Cap on all device time spent.", "S")
    max_jobs: PositiveInt | None = _option(None, "Cap on all jobs submitted.", "N")
    mitigate_readout: bool = _option(False, "Measure the readout error and correct for it.")
    dynamical_decoupling: Literal["XX", "XpXm", "XY4"] | None = _option(
        None, "Pulse sequence for idle qubits on an IBM device.", "XX|XpXm|XY4"
    )
    twirling: bool = _option(False, "Twirl gates and measurements on an IBM device.")
    mode: Literal["job", "batch", "session"] = _option(
        "job", "IBM's execution mode; job by default.", "job|batch|session"
    )
    instance: str | None = _option(None, "The IBM instance to use, by name or CRN.", "NAME")
    journal: Path | None = _option(None, "Where device jobs are recorded.", "FILE")
    precision: Literal["float32", "float64"] | None = _option(
        None, "Of the qujax backend; JAX's own by default.", "float32|float64"
    )
    scheduler: Any = _option(None, "A Dask scheduler that shares out simulation.", "ADDRESS")
    noise_model: Any = _option(None, "An Aer NoiseModel, applied to the gates as written.")
    seed: NonNegativeInt | None = _option(None, "Fixes all randomness on a simulator.", "N")


class ModelOptions(Options):
    """What is trained. These are stored in the model."""

    qubits: Qubits | None = _option(None, "Qubits of the re-uploading circuit.", "N")
    layers: PositiveInt | None = _option(None, "Layers of the circuit or the ansatz.", "N")
    circuit: Any = _option(None, "Your own circuit, as pytket JSON or OpenQASM.", "FILE")
    readout: Any = _option(None, "Qubits of your circuit to read, such as 0,2.", "QUBITS")
    postselect: Any = _option(None, "Qubits of your circuit to post-select.", "QUBIT=BIT,...")
    scale: bool | None = _option(
        None, "Standardise the features; on for tables, off with --circuit."
    )
    angles: Callable[..., Any] | None = _option(
        None, "A JAX function from (weights, one row) to the values of the circuit's symbols."
    )
    ansatz: Any = _option(
        None, "For sentences: iqp (the default), another of lambeq's, or spider.", "NAME"
    )
    reader: str | None = _option(
        None, "pregroup, spacy, spiders, cups, stairs or bobcat; chosen by the text.", "NAME"
    )
    reader_model: str | None = _option(None, "spaCy's model, or Bobcat's model folder.", "NAME")
    lexicon: Path | None = _option(None, "A word and its tag or type on each line.", "FILE")
    noun_qubits: NonNegativeInt | None = _option(None, "Qubits per noun wire.", "N")
    sentence_qubits: Qubits | None = _option(None, "Qubits per sentence wire.", "N")
    keep_cups: bool = _option(False, "Keep the diagram's cups, which costs qubits and shots.")


class TrainingOptions(Options):
    """How it is trained. What is left open follows from the model and the budget."""

    optimizer: Any = _option(None, "adam (exact), gd, spsa (shots), spsa-classic or shift.", "NAME")
    cost: Any = _option(None, "hamming (the default), brier or cross-entropy.", "NAME")
    steps: NonNegativeInt | None = _option(None, "Training steps.", "N")
    batch_size: PositiveInt | None = _option(None, "Rows per step.", "N")
    learning_rate: Positive | None = _option(None, "The optimiser's first step size.", "RATE")
    perturbation: Annotated[float, Field(gt=0, le=0.5)] | None = _option(
        None, "SPSA's probe distance, in half-turns.", "SIZE"
    )
    directions: Annotated[int, Field(gt=0, le=10_000)] | None = _option(
        None, "Directions for each row of an spsa step.", "N"
    )
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = _option(
        None, "Share of rows kept for testing when there is no --test; 0.2 of a table.", "SHARE"
    )
    patience: PositiveInt | None = _option(
        None, "Stop after this many steps without a better validation cost.", "N"
    )


class RunOptions(BackendOptions, ModelOptions, TrainingOptions):
    """Everything that `train` takes."""


MAY_CHANGE = "steps", "max_shots", "max_qpu_seconds", "max_jobs", "scheduler", "instance", "journal"
"""On resuming."""


def _read_profile(path: PathLike) -> dict[str, Any]:
    try:
        table = tomllib.loads(read_text(path, MAX_CIRCUIT_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    values = {name.replace("-", "_"): value for name, value in table.items()}
    try:
        BackendOptions(**values)
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error, list(BackendOptions.model_fields))}") from None
    return values


def _explain(error: ValidationError, names: list[str]) -> str:
    first = error.errors()[0]
    name = str(first["loc"][0])
    if first["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, names, 1)
        remedy = f"Did you mean {close[0]!r}?" if close else f"Options: {', '.join(names)}."
        return f"Unknown option {name!r}. {remedy}"
    value = "..." if name == "device_option" else repr(first["input"])  # It may be a secret.
    return f"{name} = {value}: {first['msg'][0].lower()}{first['msg'][1:]}."
