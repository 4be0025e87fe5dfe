"""A circuit's shape, as model files and runs store it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, StrictBool, StrictStr

from qexec.formats.schema import Count, Index, Number, Schema

_Setting = tuple[Index, Annotated[Index, Field(le=1)]]
"""A wire or a bit, and the value that it must hold."""
_StoredWait = tuple[Annotated[Number, Field(ge=0)], Literal["s", "dt"]]
_WITHOUT_WAIT = 5


def _padded(gate: Any) -> Any:
    return (*gate, None) if isinstance(gate, list | tuple) and len(gate) == _WITHOUT_WAIT else gate


def _trimmed(gate: tuple[Any, ...]) -> Any:
    return gate[:_WITHOUT_WAIT] if gate[-1] is None else gate


StoredGate = Annotated[
    tuple[
        StrictStr,  # The name of a pytket OpType.
        tuple[Index, ...],  # Its qubits.
        tuple[Number | None, ...],  # Its angles in half-turns, with null for a variable one.
        Index | None,  # The bit that a measurement writes.
        tuple[_Setting, ...],  # Its condition.
        _StoredWait | None,  # Stored only for a delay.
    ],
    BeforeValidator(_padded),
    PlainSerializer(_trimmed),
]


class StoredObservables(Schema):
    products: Annotated[
        tuple[Annotated[StrictStr, Field(pattern="^I*[XYZ][IXYZ]*$")], ...], Field(min_length=1)
    ]
    """Each has a letter for every readout wire."""
    weights: tuple[tuple[Number, ...], ...]
    """For each product and sum, as a share of the sum's reach."""
    reaches: Annotated[tuple[Annotated[Number, Field(gt=0)], ...], Field(min_length=1)]
    constants: tuple[Number, ...]


class StoredTemplate(Schema):
    n_qubits: Count
    gates: tuple[StoredGate, ...]
    readout: tuple[Index, ...]
    postselect: tuple[_Setting, ...]
    n_bits: Index
    barriers_hold: StrictBool = True
    """Stored only when false."""
    observed: StoredObservables | None = None
