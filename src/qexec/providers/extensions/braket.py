"""Amazon Braket, which makes and bills a task for each circuit, and its local simulators."""

from typing import Any

from pytket.circuit import Circuit, OpType
from pytket.passes import RemoveBarriers

from qexec.providers.extensions.extension import Extension, is_refusal
from qexec.providers.extensions.simulators import Simulator

# botocore raises these before it sends anything.
_UNSENT = {"NoCredentialsError", "PartialCredentialsError", "ParamValidationError"}


def braket(backend: Any, subclassed: bool) -> Extension:
    """How to use a `BraketBackend`, which may be a local simulator or a billed service."""
    module = type(backend._device).__module__
    in_process = backend._device_type == "LOCAL" and module == "braket.devices.local_simulator"
    return (LocalBraket if in_process else Braket)(backend, subclassed)


class LocalBraket(Simulator):
    def __init__(self, backend: Any, subclassed: bool) -> None:
        self.state_copies = 1 if backend.supports_state else 2
        super().__init__(backend, subclassed)
        self.least_shots, self.most_shots = _shot_range(backend)


class Braket(Extension):
    sends_barriers = False

    def __init__(self, backend: Any, subclassed: bool) -> None:
        super().__init__(backend, subclassed)
        self.least_shots, self.most_shots = _shot_range(backend)

    def compile(self, circuit: Circuit) -> Circuit:
        """Barriers are never sent. So they hold on a simulator, but not in a QPU's compiler."""
        if circuit.n_gates_of_type(OpType.Barrier) and self.backend._device_type == "QPU":
            raise ValueError("it does not send them to the device")
        circuit = super().compile(circuit)
        RemoveBarriers().apply(circuit)
        return circuit

    def made_no_job(self, error: Exception) -> bool:
        """botocore repeats a call by itself, and a try before the refused one may have worked."""
        if self.subclassed:
            return super().made_no_job(error)
        if is_refusal(error):
            return not vars(error)["response"]["ResponseMetadata"].get("RetryAttempts")
        return type(error).__name__ in _UNSENT or super().made_no_job(error)


def _shot_range(backend: Any) -> tuple[int, int]:
    least, most = backend._device.properties.service.shotsRange
    return max(least, backend._sample_min_shots, 1), min(most, backend._sample_max_shots)
