"""A device's calibration, as it is kept beside a journal."""

from qexec.formats.schema import Schema

_Coherence = tuple[float | None, float | None]


class StoredChip(Schema):
    name: str
    n_qubits: int
    calibrations: tuple[tuple[str, tuple[int, ...], float, float, tuple[_Coherence, ...]], ...]
    """Each instruction's name, qubits, error and seconds, and its qubits' T1 and T2."""
    edges: tuple[tuple[int, ...], ...]
    repetition_delay: float
    has_conditions: bool
    clock: tuple[float, int, int] | None = None
    """The seconds in a tick, and the step and least length of a delay in ticks."""
