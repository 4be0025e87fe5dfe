"""IBM's published limits on a job. Imports nothing heavy, so that a rehearsal can use it."""

import math
from typing import Any, NamedTuple

from qexec.providers.device import Limits

MAX_JOB_SECONDS = 3 * 3600
JOB_OVERHEAD_SECONDS = 2.0
# Public records of billed time lie 5% to 17% above what the devices' timings add up to.
_MARGIN = 1.2
# In a Session, fetching one job and sending the next is billed too.
_TURNAROUND_SECONDS = 2.0
MAX_INSTRUCTIONS = 26_800_000
# A value takes about 10 bytes of a request, and older IBM pages limit a request to 64 MB.
_MAX_VALUES = 4_000_000
_INSTRUCTIONS = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_OTHER_GATE, _INITIALISATION = 5, 50


class JobStyle(NamedTuple):
    """How IBM is asked to run jobs."""

    mode: str = "job"
    twirling: bool = False
    dynamical_decoupling: str | None = None


def ibm_limits(style: JobStyle) -> Limits:
    def load(circuit: Any, shots: int) -> tuple[float, float]:
        variants = _twirled(shots)[0] if style.twirling else 1
        return circuit.num_parameters, variants * instructions(circuit)

    timed = style.mode == "session"
    return Limits(
        executions=10_000_000,
        seconds=MAX_JOB_SECONDS / 2,  # Leaves room for an estimate that is too low.
        room=(_MAX_VALUES, MAX_INSTRUCTIONS),
        load=load,
        executed_shots=(lambda shots: math.prod(_twirled(shots))) if style.twirling else int,
        overhead_seconds=JOB_OVERHEAD_SECONDS + _TURNAROUND_SECONDS * timed,
        margin=_MARGIN,
        jobs_per_minute=5,
        timed=timed,
        idle_seconds=60.0,
    )


def instructions(circuit: Any) -> int:
    """An upper bound on the control instructions of any one qubit: those of all qubits."""
    counts: dict[str, int] = circuit.count_ops()
    return _INITIALISATION + sum(_INSTRUCTIONS.get(op, _OTHER_GATE) * n for op, n in counts.items())


def _twirled(shots: int) -> tuple[int, int]:
    """IBM's default number of randomisations, and the shots of each."""
    each = max(64, math.ceil(shots / 32))
    return math.ceil(shots / each), each
