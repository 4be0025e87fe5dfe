"""IQM, through the client inside `IQMBackend`.

The extension itself makes a job of each circuit, numbers the bits in the order of the reply, and
raises an error where it should report a failed job.
"""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import numpy as np
from pytket.backends.backend_exceptions import CircuitNotRunError
from pytket.backends.resulthandle import ResultHandle
from pytket.backends.status import CircuitStatus, StatusEnum
from pytket.circuit import Bit, Circuit

from qexec.providers.device import Bits
from qexec.providers.extensions.extension import Extension, is_refusal
from qexec.support.imports import import_in_turn

_STATES = {"ready": StatusEnum.COMPLETED, "aborted": StatusEnum.CANCELLED}
_GONE = ("deleted", "pending deletion", "deletion failed")
# The client's own checks, and its names for the replies from 400 to 499.
_REFUSALS = {"CircuitValidationError", "ClientAuthenticationError", "ClientConfigurationError"}


class IQM(Extension):
    def __init__(self, backend: Any, subclassed: bool) -> None:
        super().__init__(backend, subclassed)
        self._client = backend._client
        self.verbatim = not subclassed
        self.rows_per_job = 1 if subclassed else 100

    def start(
        self, circuits: list[Circuit], shots: int, seeds: np.random.Generator
    ) -> list[ResultHandle]:
        if self.subclassed:
            return super().start(circuits, shots, seeds)
        iqm = import_in_turn("pytket.extensions.iqm.backends.iqm")
        circuits = _measuring_alike(circuits)
        batch = [
            iqm.IQMCircuit(name=f"circuit_{at}", instructions=iqm._translate_iqm(circuit))
            for at, circuit in enumerate(circuits)
        ]
        names = {str(node): iqm._as_name(node) for circuit in circuits for node in circuit.qubits}
        # After a 502 the client would submit again, without end, though a job may have been made.
        self._client._retry_request_on_error = lambda request: request()
        try:
            job = self._client.submit_circuits(batch, qubit_mapping=names, shots=shots)
        finally:
            del self._client._retry_request_on_error
        return [ResultHandle(job.bytes, "null")]

    def made_no_job(self, error: Exception) -> bool:
        refused = type(error).__name__ in _REFUSALS or is_refusal(error)
        return (refused and not self.subclassed) or super().made_no_job(error)

    def status(self, handle: ResultHandle) -> CircuitStatus:
        try:
            state = self._client.get_run(_job(handle)).status
        except RuntimeError as error:
            if type(error).__name__ != "CircuitExecutionError":
                raise
            return CircuitStatus(StatusEnum.ERROR, str(error))
        if state in _GONE:
            raise CircuitNotRunError(handle)
        return CircuitStatus(_STATES.get(state, StatusEnum.QUEUED))

    def read(self, handles: list[ResultHandle], wanted: Sequence[list[Bit]]) -> list[Bits]:
        [handle] = handles
        replies = self._client.get_run(_job(handle)).measurements or []
        if len(replies) != len(wanted):
            raise CircuitNotRunError(handle)
        return [
            np.hstack([np.array(reply[str(bit)], bool) for bit in bits])
            for reply, bits in zip(replies, wanted, strict=True)
        ]


def _job(handle: ResultHandle) -> UUID:
    name: Any = handle[0]
    return UUID(bytes=name)


def _measuring_alike(circuits: list[Circuit]) -> list[Circuit]:
    """All circuits of a job must measure the same qubits, however each was placed."""
    measured = sorted({node for circuit in circuits for node in circuit.qubit_to_bit_map})
    for circuit in circuits:
        own = circuit.qubit_to_bit_map
        for at, node in enumerate(measured):
            if node not in own:
                circuit.add_qubit(node, reject_dups=False)
                circuit.add_bit(Bit("spare", at))
                circuit.Measure(node, Bit("spare", at))
    return circuits
