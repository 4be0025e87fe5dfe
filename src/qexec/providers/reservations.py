"""A provider's sessions: opened with the first job, replaced when they end, and always closed."""

from contextlib import suppress

from qexec.errors import QexecError
from qexec.providers.billing import clocked_seconds
from qexec.providers.device import Device
from qexec.providers.ledger import Attempt, Ledger, Reservation
from qexec.providers.pacing import Pacing
from qexec.support.display import say


class Reservations:
    def __init__(self, device: Device, pacing: Pacing) -> None:
        self._device, self._pacing = device, pacing
        self._open: tuple[Ledger, Reservation] | None = None

    def current(self, ledger: Ledger, max_seconds: float | None) -> str | None:
        """The session for the next job, which is opened if there is none."""
        if self._open is not None and self._open[0] is not ledger:
            self.release()  # A session and its jobs must stand in one journal.
        if self._open is None and (name := self._device.reserve(max_seconds)):
            timed = self._device.limits.timed
            try:
                ledger.write({"event": "reserved", "reservation": name, "timed": timed})
            except BaseException:
                with suppress(QexecError):
                    self._device.release(name)
                raise
            self._open = ledger, ledger.reservations[name]
        return self._open[1].name if self._open else None

    def check_open(self) -> bool:
        """Read the open session's clock, and let go of it if it has ended. Says whether it had."""
        if self._open is None:
            return False
        ledger, session = self._open
        session.clocked = clocked_seconds(_jobs_in(ledger, session), self._pacing.now())
        with suppress(QexecError):  # If it has ended after all, the submission will say so.
            state = self._device.reservation_state(session.name)
            session.billed = state.seconds
            if not state.accepting:
                self.release()
        return self._open is None

    def release(self) -> None:
        if self._open:
            (ledger, session), self._open = self._open, None
            self._close(ledger, session, self._pacing.now())

    def release_abandoned(self, ledger: Ledger) -> None:
        """Close what a killed process left open. Jobs that are queued in it still run."""
        for session in ledger.reservations.values():
            if not session.closed and (ledger, session) != self._open:
                self._close(ledger, session, None)

    def note_bills(self, ledger: Ledger) -> None:
        """A closed session goes on while it has jobs, and its bill may come later still."""
        for session in ledger.reservations.values():
            if session.closed and session.timed and not session.final:
                self._note_bill(ledger, session)

    def _close(self, ledger: Ledger, session: Reservation, now: float | None) -> None:
        session.clocked = clocked_seconds(_jobs_in(ledger, session), now)
        session.clocked += self._device.limits.idle_seconds if now is None else 0.0
        try:
            self._pacing.patiently(self._device.release, session.name, tries=3)
        except QexecError as error:
            say(f"Session {session.name} could not be closed, so close it at the provider. {error}")
            return
        self._note_bill(ledger, session)

    def _note_bill(self, ledger: Ledger, session: Reservation) -> None:
        figures = session.billed, False
        with suppress(QexecError):
            state = self._device.reservation_state(session.name)
            figures = state.seconds, state.final
        if not session.closed or figures != (session.billed, session.final):
            ledger.write(
                {"event": "released", "reservation": session.name, "clocked": session.clocked}
                | {"seconds": figures[0], "final": figures[1]}
            )


def _jobs_in(ledger: Ledger, session: Reservation) -> list[Attempt]:
    every = (job for request in ledger.requests.values() for job in request.attempts.values())
    return [job for job in every if job.reservation == session.name and job.state != "unsent"]
