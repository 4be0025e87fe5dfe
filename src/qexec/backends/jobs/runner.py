"""Runs requests on a device, under a cap and through the journal."""

from collections.abc import Sequence

from qexec.backends.budget import Usage
from qexec.backends.jobs import splitting
from qexec.backends.jobs.device import Bits, Device, Pub
from qexec.options import BackendOptions
from qexec.randomness import Key


class JobRunner:
    def __init__(self, device: Device, options: BackendOptions) -> None:
        self.device = device

    @property
    def spent(self) -> Usage:
        raise NotImplementedError

    def restore(self, spent: Usage | None = None) -> None:
        raise NotImplementedError

    def forecast(self, pubs: Sequence[Pub], shots: int) -> Usage:
        return splitting.forecast(pubs, shots, self.device.limits)

    def sample(self, pubs: Sequence[Pub], shots: int, key: Key) -> list[Bits]:
        raise NotImplementedError

    def pending(self) -> str | None:
        raise NotImplementedError

    def close(self, finished: bool) -> None:
        raise NotImplementedError
