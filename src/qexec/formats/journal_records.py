"""The lines of a journal. Version 2 only adds events and optional keys to version 1."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, NonNegativeInt, TypeAdapter

from qexec.formats.schema import Schema

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RunBegan(Schema):
    """Shows a resumed run that this is its journal."""

    event: Literal["run"]
    run: str


class Requested(Schema):
    event: Literal["request"]
    request: str
    device: str
    of_run: bool
    """Whether it counts against the caps of the runs that share this journal."""
    run: str = ""
    purpose: str
    step: NonNegativeInt
    identity: Literal[1, 2] = 1
    """The form of `digest` and `sketch`."""
    digest: str
    sketch: dict[str, Any]
    sets: list[NonNegativeInt]
    """The parameter sets of each circuit."""
    chunks: list[tuple[list[tuple[int, int, int]], int]]
    """For each job, its (circuit, first set, end) ranges and its shots."""
    note: JsonValue


class Attempted(Schema):
    """News of one job. A key that is absent keeps its value from the job's earlier lines."""

    event: Literal["intent", "submitted", "unsent", "done", "failed", "cancelled", "duplicate"]
    request: str
    tag: str
    chunk: NonNegativeInt = 0
    shots: NonNegativeInt = 0
    seconds: Seconds | None = None
    billed: Seconds | None = None
    account: str = ""
    reservation: str | None = None
    job: str | None = None
    sent_at: float | None = None
    ended_at: float | None = None
    resent: bool = False
    reason: str = ""
    overran: bool = False
    reported: bool = False
    bits: list[dict[str, Any]] = Field(default_factory=list)


class Delivered(Schema):
    event: Literal["delivered"]
    requests: list[str]


class Reserved(Schema):
    event: Literal["reserved"]
    reservation: str
    timed: bool = False


class Released(Schema):
    """Repeated when the provider's figure changes."""

    event: Literal["released"]
    reservation: str
    seconds: Seconds | None
    final: bool = True
    clocked: Seconds = 0.0


JournalRecord = RunBegan | Requested | Attempted | Delivered | Reserved | Released


@cache
def _adapter() -> TypeAdapter[JournalRecord]:
    return TypeAdapter(Annotated[JournalRecord, Field(discriminator="event")])


def journal_record(line: dict[str, Any]) -> JournalRecord:
    """Raises `ValueError` if the line is no record."""
    return _adapter().validate_python(line)
