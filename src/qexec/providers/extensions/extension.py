"""How to use a pytket backend of which nothing more is known."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pytket.backends.backend_exceptions import CircuitNotRunError, CircuitNotValidError
from pytket.backends.resulthandle import ResultHandle
from pytket.backends.status import CircuitStatus, StatusEnum
from pytket.circuit import Bit, Circuit
from pytket.predicates import Predicate

from qexec.providers.device import Bits


class Extension:
    """Assumes the worst: the backend is remote, and makes and bills a job for each circuit.

    Subclasses say what a known extension does otherwise. Their methods raise its own errors.
    """

    local = False
    """Free, and in this process."""
    ideal = False
    """Barriers and delays can have no effect on it."""
    noisy = False
    """A noise model attaches to its gates, which must then stay as written."""
    sends_barriers = True
    """Or else `compile` honours them and takes them out."""
    verbatim = False
    """Its service is sent the chip's own gates, and has no optimiser to cancel any."""
    rows_per_job = 1
    """More is safe only if one call makes one job: a call that fails part-way returns no handle."""
    least_shots = 1
    most_shots = math.inf

    def __init__(self, backend: Any, subclassed: bool) -> None:
        self.backend = backend
        self.subclassed = subclassed
        """The backend only inherits from the known class, and may send its circuits anywhere."""

    def predicates(self) -> list[Predicate]:
        """What a compiled circuit must satisfy."""
        return list(self.backend.required_predicates)

    def check_width(self, n_qubits: int) -> None:
        """Raise `InputError` if this machine cannot hold such a circuit."""

    def compile(self, circuit: Circuit) -> Circuit:
        compiled: Circuit = self.backend.get_compiled_circuit(circuit)
        return compiled

    def start(
        self, circuits: list[Circuit], shots: int, seeds: np.random.Generator
    ) -> list[ResultHandle]:
        return list(self.backend.process_circuits(circuits, shots))

    def made_no_job(self, error: Exception) -> bool:
        """Whether this error from `start` proves that nothing will be billed."""
        return isinstance(error, CircuitNotValidError)

    def status(self, handle: ResultHandle) -> CircuitStatus:
        try:
            status: CircuitStatus = self.backend.circuit_status(handle)
        except NotImplementedError:
            return CircuitStatus(StatusEnum.COMPLETED)  # `read` waits.
        return status

    def read(self, handles: list[ResultHandle], wanted: Sequence[list[Bit]]) -> list[Bits]:
        """For each circuit, a (shots, bits) array of its wanted bits.

        From counts, which more extensions offer than shots. The order of shots is not used.
        """
        rows = []
        for handle, bits in zip(handles, wanted, strict=True):
            counts = self.backend.get_result(handle).get_counts(bits)
            outcomes = np.array(list(counts), bool).reshape(len(counts), len(bits))
            rows.append(np.repeat(outcomes, np.array(list(counts.values()), int), axis=0))
        return rows

    def lost(self, error: Exception) -> bool:
        """Whether this error from `status` or `read` says that the handle is unknown.

        Simulators that claim persistent handles look an earlier instance's up in a dictionary.
        """
        return isinstance(error, CircuitNotRunError | KeyError) or _http_status(error) == 404


def is_refusal(error: Exception) -> bool:
    """Whether a server answered that the request was at fault."""
    return 400 <= (_http_status(error) or 0) < 500


def _http_status(error: Exception) -> int | None:
    """Of the reply behind an error from requests, httpx or botocore."""
    reply = getattr(error, "response", None)
    if isinstance(reply, dict):
        reply = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    status = getattr(reply, "status_code", reply)
    return status if isinstance(status, int) else None
