"""Every option, once. Signatures, help, flags, profiles and run folders all derive from here.

The text beside a type is the placeholder of its flag. An option without one has no flag, unless it
is a switch. `None` leaves any option open.
"""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, SkipValidation
from typing_extensions import TypedDict

from qexec.support.files import PathLike
from qexec.support.limits import MAX_QUBITS, MAX_SHOTS
from qexec.support.qiskit_objects import listed_names
from qexec.support.wording import KEYWORDS

if TYPE_CHECKING:
    from pytket.backends.backend import Backend as PytketBackend
    from pytket.circuit import Circuit, Qubit
    from qiskit import QuantumCircuit

    from qexec.backends.contract import Backend
    from qexec.backends.open_backend import OpenBackend
    from qexec.training.state import Progress
else:  # `--help` must not wait for these. Whoever takes such an object checks it.
    PytketBackend = Circuit = QuantumCircuit = Qubit = Backend = OpenBackend = Progress = object

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Shots = Annotated[int, Field(gt=0, le=MAX_SHOTS)]
Qubits = Annotated[int, Field(gt=0, le=MAX_QUBITS)]
ColumnNames = Annotated[Any, AfterValidator(lambda given: _column_names(given))]
File = Annotated[PathLike, AfterValidator(lambda path: Path(path))]


def _column_names(given: Any) -> tuple[str | int, ...]:
    """A name that holds a comma is quoted, as in a CSV file."""
    if isinstance(given, str):
        given = next(csv.reader([given.replace("\n", " ")], skipinitialspace=True))
    names = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(name, str | Integral) for name in names):
        raise ValueError("give columns' names, or their numbers counting from 1")
    return names


class ChoiceKeywords(TypedDict, total=False):
    """Where circuits run, and from which seed. The estimator takes these in its own way."""

    backend: Annotated[str | OpenBackend | Backend | PytketBackend | None, SkipValidation, "NAME"]
    """qujax (exact, the default), aer, ibmq or pytket. From Python, also a backend object."""
    seed: Annotated[NonNegativeInt | None, "N"]
    """Fixes all randomness on a simulator."""


class SpendingKeywords(TypedDict, total=False):
    """How circuits run there, and what they may spend."""

    device: Annotated[str | None, "NAME"]
    """An IBM device, a fake_* snapshot, or MODULE:CLASS of a pytket backend."""
    device_option: Annotated[Mapping[str, Any] | None, "KEY=VALUE"]
    """Constructor arguments of a pytket backend. They are never stored."""
    shots: Annotated[Shots | None, "N"]
    """Shots per circuit evaluation."""
    tiles: Annotated[PositiveInt | Literal["auto"] | None, "N|auto"]
    """Copies of a circuit run side by side on the device."""
    max_shots: Annotated[PositiveInt | None, "N"]
    """Cap on all shots spent."""
    max_qpu_seconds: Annotated[Positive | None, "S"]
    """Cap on all device time spent."""
    max_jobs: Annotated[PositiveInt | None, "N"]
    """Cap on all jobs submitted."""
    mitigate_readout: bool | None
    """Measure the readout error and correct for it."""
    zne: bool | None
    """Extrapolate expectation values to zero noise, and correct their readout where possible."""
    dynamical_decoupling: Annotated[Literal["XX", "XpXm", "XY4"] | None, "XX|XpXm|XY4"]
    """Pulse sequence for idle qubits on an IBM device."""
    twirling: bool | None
    """Twirl gates and measurements on an IBM device."""
    mode: Annotated[Literal["job", "batch", "session"] | None, "job|batch|session"]
    """IBM's execution mode; job by default."""
    instance: Annotated[str | None, "NAME"]
    """The IBM instance to use, by name or CRN."""
    journal: Annotated[File | None, "FILE"]
    """Where device jobs are recorded."""
    engine: Annotated[Literal["native", "qujax"] | None, "native|qujax"]
    """How the qujax backend simulates: on qexec's own engine, the default, or by qujax itself."""
    precision: Annotated[Literal["float32", "float64"] | None, "float32|float64"]
    """Of the qujax backend; JAX's own by default."""
    scheduler: Annotated[Any, "ADDRESS"]
    """A Dask scheduler that shares out simulation."""
    noise_model: Any
    """An Aer NoiseModel, applied to the gates as written."""
    profile: Annotated[PathLike | None, "FILE"]
    """A TOML file of backend options, which the others override."""


class BackendKeywords(ChoiceKeywords, SpendingKeywords):
    """For every call that runs circuits."""


class CloseCallKeywords(TypedDict, total=False):
    """For rows that are hard to call."""

    extra_shots: Annotated[Annotated[int, Field(ge=0, le=MAX_SHOTS)] | None, "N"]
    """Up to this many more shots for each predicted row that is too close to call."""


class PredictKeywords(BackendKeywords, CloseCallKeywords):
    """For predicting."""


class ScoringKeywords(TypedDict, total=False):
    """For the scores of a run."""

    eval_shots: Annotated[Shots | None, "N"]
    """Shots per row when a run validates and scores its model."""


class ProfileKeywords(PredictKeywords, ScoringKeywords):
    """What a profile, or a backend that is kept open, may hold for the calls that use it."""


class PostselectKeywords(TypedDict, total=False):
    """Which shots of your own circuit count."""

    postselect: Annotated[Mapping[Any, int] | None, SkipValidation, "QUBIT=BIT,..."]
    """Qubits to post-select, and the bit that each must read."""


class ReadoutKeywords(PostselectKeywords, total=False):
    """What is measured of your own circuit."""

    readout: Annotated[Sequence[int | Qubit] | int | Qubit | None, SkipValidation, "QUBITS"]
    """Qubits to read, such as 0,2, most significant first; the measured bits by default."""


class ExpectKeywords(BackendKeywords, PostselectKeywords):
    """For measuring observables."""


class RunKeywords(BackendKeywords, ReadoutKeywords):
    """For executing a circuit."""


class InputKeywords(TypedDict, total=False):
    """For a circuit of your own that takes rows of features."""

    inputs: Annotated[Any, AfterValidator(listed_names), "A,B"]
    """The symbols that take the features, in order; by default x0, x1, ... or columns' names."""


class KernelKeywords(BackendKeywords, InputKeywords):
    """For overlaps of states."""


class DirectionKeywords(TypedDict, total=False):
    """For gradients from probes that are drawn at random."""

    directions: Annotated[Annotated[int, Field(gt=0, le=10_000)] | None, "N"]
    """Angles that each row probes in an spsa step."""


class PassKeywords(BackendKeywords, DirectionKeywords, total=False):
    """Where and how the passes of a PyTorch layer run."""

    gradient: Literal["shift", "spsa"] | None
    """shift, the default on shots, probes every angle that matters; spsa a few in each row."""


class LayerKeywords(PassKeywords, ReadoutKeywords, InputKeywords):
    """For a PyTorch layer."""


class ModelKeywords(ReadoutKeywords, InputKeywords, total=False):
    """What is trained. These are stored in the model."""

    qubits: Annotated[Qubits | None, "N"]
    """Qubits of a built-in circuit."""
    layers: Annotated[PositiveInt | None, "N"]
    """Layers of the circuit or the ansatz."""
    circuit: Annotated[Circuit | QuantumCircuit | PathLike | None, SkipValidation, "FILE"]
    """Your own circuit: pytket's, Qiskit's, or a file of pytket JSON or OpenQASM."""
    scale: bool | None
    """Standardise the features; on for tables, off with your own circuit."""
    penalty: Annotated[Annotated[float, Field(ge=0, le=1e9)] | None, "STRENGTH"]
    """On the dense model's slopes, or on words' angles. The default follows from the data."""
    angles: Callable[..., Any] | None
    """A JAX function from (weights, one row) to the values of the circuit's symbols."""
    ansatz: Annotated[Any, "NAME"]
    """Tables: dense (default), re-uploading. Sentences: one of lambeq's, such as iqp; spider."""
    reader: Annotated[Any, "NAME"]
    """sequence (plain text), pregroup (tags), tree, spacy, spiders, cups, stairs or bobcat."""
    reader_model: Annotated[str | None, "NAME"]
    """spaCy's model, or Bobcat's model folder."""
    rewrite: Annotated[Any, "NAME,NAME"]
    """lambeq's rewrite rules, such as determiner,curry. From Python, also a lambeq Rewriter."""
    lexicon: Annotated[File | None, "FILE"]
    """A word and its tag or type on each line."""
    noun_qubits: Annotated[NonNegativeInt | None, "N"]
    """Qubits per noun wire."""
    sentence_qubits: Annotated[Qubits | None, "N"]
    """Qubits per sentence wire."""
    keep_cups: bool | None
    """Keep the diagram's cups, which costs qubits and shots."""
    discard: bool | None
    """Trace out the spare qubits of merging boxes, and so keep every shot; on for tree."""
    embeddings: Annotated[PathLike | None, "NAME|FILE"]
    """Pretrained word vectors: a Hugging Face model, or a GloVe or word2vec text file."""


class CostKeywords(TypedDict, total=False):
    """What is minimised or reported."""

    cost: Annotated[Any, "NAME"]
    """hamming (usual), brier, cross-entropy, softmax, bitwise-hamming; or a table or function."""


class OptimizerKeywords(ScoringKeywords, CostKeywords, total=False):
    """How a cost is minimised. What is left open follows from the model and the budget."""

    optimizer: Annotated[Any, "NAME"]
    """adam (exact), gd, spsa (shots), spsa-classic, shift or gauss-newton; in Python, optax's."""
    steps: Annotated[Annotated[int, Field(ge=0, le=10**9)] | None, "N"]
    """Training steps, all of which are run. By default a run on shots ends when it stops paying."""
    max_steps: Annotated[Annotated[int, Field(ge=0, le=10**9)] | None, "N"]
    """The most steps of a run that may end sooner."""
    learning_rate: Annotated[Positive | None, "RATE"]
    """The optimiser's first step size."""
    perturbation: Annotated[Annotated[float, Field(gt=0, le=0.5)] | None, "SIZE"]
    """SPSA's probe distance, in half-turns."""
    directions: Annotated[Annotated[int, Field(gt=0, le=10_000)] | None, "N"]
    """Angles that each row probes in an spsa step."""


class SettingKeywords(OptimizerKeywords, total=False):
    """For training on rows."""

    batch_size: Annotated[PositiveInt | None, "N"]
    """Rows per step."""
    patience: Annotated[PositiveInt | None, "N"]
    """Stop after this many steps without a better validation cost."""


class ClassKeywords(TypedDict, total=False):
    """For classification alone."""

    class_weight: Annotated[
        str | Mapping[Any, float] | None, SkipValidation, "balanced|LABEL=W,..."
    ]
    """Make classes count equally in the cost, or give each its weight. From Python, a mapping."""


class FitKeywords(BackendKeywords, ModelKeywords, SettingKeywords, ClassKeywords, total=False):
    """What a run is started with, and keeps."""

    task: Annotated[Literal["classification", "regression"] | None, "classification|regression"]
    """Whether the labels are classes, the default, or numbers to predict."""
    holdout: Annotated[Annotated[float, Field(ge=0, lt=1)] | None, "SHARE"]
    """Share of rows kept for testing when there is no test data; 0.2 of a table."""


class ProgressKeywords(TypedDict, total=False):
    """For anything that trains."""

    progress: Annotated[bool | None, None]
    """Show a progress bar, and notes on the data, on standard error."""


class WatchKeywords(ProgressKeywords, total=False):
    """For following one run."""

    callback: Callable[[Progress], Any] | None
    """Called after every step. Returning True ends the run there, with a usable model."""


class ResumeKeywords(FitKeywords, WatchKeywords):
    """For continuing a run. Only those in `MAY_CHANGE` may differ from the run's own."""


class ColumnKeywords(TypedDict, total=False):
    """Which columns are the inputs. Each is a name, or a number counting from 1."""

    features: Annotated[ColumnNames, "A,B"]
    """The feature columns, in order; by default all but the label and identifiers."""
    drop: Annotated[ColumnNames, "A,B"]
    """Columns to leave out."""
    text: Annotated[ColumnNames, "A[,B]"]
    """The column of sentences, or the two columns of sentence pairs."""


class DataKeywords(ColumnKeywords, total=False):
    """For every call that reads data."""

    encoding: Annotated[str | None, "NAME"]
    """Of a text file that is not UTF-8, UTF-16 or Windows-1252."""
    sheet: Annotated[str | None, "NAME"]
    """Of a workbook that has several."""


class InferKeywords(PredictKeywords, DataKeywords):
    """For predicting rows that may have to be read."""


class LabelKeywords(DataKeywords, total=False):
    """For labelled files."""

    label: Annotated[str | None, SkipValidation, "COLUMN"]
    """The label column; the last by default, unless another is likelier."""


class StartKeywords(TypedDict, total=False):
    """Where a run starts from, and where it is kept."""

    init: Annotated[Any, "RUN"]
    """A trained model to start from. From Python, also the first weights, or values by symbol."""
    out: Annotated[PathLike | bool | None, "DIR"]
    """The folder to write. The command, and True, make a new one under runs/."""


class MinimizeKeywords(
    BackendKeywords, ReadoutKeywords, OptimizerKeywords, StartKeywords, WatchKeywords
):
    """For minimising the cost of one circuit."""


class SourceKeywords(LabelKeywords, StartKeywords, total=False):
    """What a run reads, beside its training data."""

    test: Annotated[Any, "FILE"]
    """Held-out data. From Python, also an (inputs, labels) pair."""
    validation: Annotated[Any, "FILE"]
    """Data that picks the best model, and stops early."""
    sample_weight: Any
    """For each row of the data, the number of rows that it counts for."""


class TrainKeywords(ResumeKeywords, SourceKeywords):
    """For starting a run."""


class RegressionKeywords(TrainKeywords):
    """Those of `TrainKeywords`, by which a type checker knows that a `Regressor` comes back."""

    task: Literal["regression"]  # type: ignore[misc]


class EvaluateKeywords(BackendKeywords, LabelKeywords, CostKeywords, total=False):
    """For scoring a model."""

    save: Any
    """The model's run or run folder, in which to keep these scores for its report."""


class CheckKeywords(BackendKeywords, DataKeywords, total=False):
    """For comparing shots with exact simulation."""

    tolerance: Annotated[Annotated[float, Field(ge=0, le=1)] | None, "P"]
    """How far a probability may be off, to allow for a device's noise."""


class SweepKeywords(FitKeywords, SourceKeywords, ProgressKeywords, total=False):
    """For many runs."""

    seeds: Annotated[PositiveInt | None, "N"]
    """How many seeds to run, counting up from the seed; 5 by default."""
    vary: Annotated[Mapping[str, Iterable[Any]] | None, SkipValidation, "NAME=V1,V2"]
    """Options, and the values to try for each. On the command line, `default` leaves one out."""


class EstimatorKeywords(SpendingKeywords, ColumnKeywords, ModelKeywords, SettingKeywords):
    """For scikit-learn, whose fits and predictions share one set of parameters."""


class ClassifierKeywords(EstimatorKeywords, CloseCallKeywords, ClassKeywords):
    """For scikit-learn's classifier."""


MAY_CHANGE = (
    *("steps", "max_steps", "max_shots", "max_qpu_seconds", "max_jobs"),
    *("scheduler", "instance", "journal"),
)
"""On resuming."""
GIVEN_AGAIN = "reader", "rewrite"
"""These may be lambeq objects, without which a stored model cannot read new text."""

for _kind in (PassKeywords, TrainKeywords, SweepKeywords, CheckKeywords, ProfileKeywords):
    KEYWORDS.update(_kind.__annotations__)
