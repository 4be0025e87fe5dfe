"""A provider's sessions: opened with the first job, recorded, and always closed."""

from qexec.backends.jobs.device import Device
from qexec.backends.jobs.ledger import Ledger
from qexec.backends.jobs.pacing import Pacing
from qexec.display import say
from qexec.errors import QexecError


class Reservations:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._open: tuple[Ledger, str] | None = None

    def current(self, ledger: Ledger, max_seconds: float | None) -> str | None:
        if self._open is None and (name := self._device.reserve(max_seconds)):
            self._open = ledger, name
            ledger.write({"event": "reserved", "reservation": name})
        return self._open[1] if self._open else None

    def release(self) -> None:
        if reservation := self._open:
            self._open = None
            self._close(*reservation)

    def release_abandoned(self, ledger: Ledger) -> None:
        """Close what a killed process left open. Jobs that are queued in it still run."""
        for name in list(ledger.reserved):
            if (ledger, name) != self._open:
                self._close(ledger, name)

    def _close(self, ledger: Ledger, name: str) -> None:
        try:
            seconds = Pacing().patiently(self._device.release, name, tries=3)
        except QexecError as error:
            say(f"Session {name} could not be closed, so close it at the provider. {error}")
            return
        if name in ledger.reserved:
            ledger.write({"event": "released", "reservation": name, "seconds": seconds})
