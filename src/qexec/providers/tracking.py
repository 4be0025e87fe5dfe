"""Takes one attempt from intent to stored counts, and never makes two jobs of it."""

from collections.abc import Sequence
from functools import partial

from qexec.errors import ExecutionError, QexecError
from qexec.providers.device import Bits, Device, Job, Missing, Status, Throttled, Unreachable
from qexec.providers.journal import encode
from qexec.providers.ledger import Attempt, RecordedRequest
from qexec.providers.pacing import Pacing
from qexec.support.display import say

_SUBMISSIONS = 5
# A new job may take a while to show in a search.
_SEARCHES = 4


class NeedsConsent(ExecutionError):
    """This job will give no result, and only the user can decide to pay for another."""


class JobTracker:
    def __init__(self, device: Device) -> None:
        self._device = device
        self.pacing = Pacing(device.limits.jobs_per_minute)

    def send(self, request: RecordedRequest, job: Job, **cost: float | None) -> None:
        """Submit again only when a search has shown that the try before made no job."""
        place = {"account": self._device.account, "reservation": job.reservation}
        for tries in range(1, _SUBMISSIONS + 1):
            self.pacing.keep_to_rate()
            attempt = request.record(job.tag, "intent", sent_at=self.pacing.now(), **place, **cost)
            try:
                self._submit(request, attempt, job)
                return
            except Unreachable as error:
                say(f"{error} Checking whether the job was made.")
                self._locate(request, attempt)
                if attempt.state != "unsent":
                    return
                if tries == _SUBMISSIONS:
                    raise ExecutionError(f"{error} No job was made. Resume later.") from None
                if isinstance(error, Throttled):
                    self.pacing.wait_a_minute()

    def _submit(self, request: RecordedRequest, attempt: Attempt, job: Job) -> None:
        try:
            name = self._device.submit(job)
        except QexecError as error:
            if not isinstance(error, Unreachable):
                request.record(attempt.tag, "unsent")
            raise
        finally:
            self.pacing.count_submissions([self.pacing.now()])
        request.record(attempt.tag, "submitted", job=name)

    def _locate(self, request: RecordedRequest, attempt: Attempt) -> None:
        """Settle an intent whose outcome is unknown."""
        for searches in range(_SEARCHES):
            if searches:
                self.pacing.back_off(searches + 1)
            found = self.pacing.patiently(self._device.find, attempt.tag)
            if found is None:
                self._give_up(request, attempt, "was cut off while being submitted, and may exist")
                return
            if found:
                request.record(attempt.tag, "submitted", job=found[0])
                return
        request.record(attempt.tag, "unsent", resent=True)

    def collect(self, request: RecordedRequest) -> None:
        """Bring each of a request's jobs to its end. One that needs consent holds up no other."""
        questions = []
        for attempt in request.latest().values():
            try:
                self._conclude(request, attempt)
            except NeedsConsent as question:
                questions.append(question)
        if questions:
            raise questions[0]

    def _conclude(self, request: RecordedRequest, attempt: Attempt) -> None:
        if attempt.state == "intent":
            self._locate(request, attempt)
        if attempt.state == "submitted":
            self._follow(request, attempt)
        if attempt.state == "cancelled":
            self._give_up(request, attempt, "was cancelled")

    def _follow(self, request: RecordedRequest, attempt: Attempt) -> None:
        """Wait until a submitted job is done, has failed or was cancelled."""
        try:
            self._drop_duplicates(request, attempt, may_switch=True)
            status = self._wait(attempt)
            self._drop_duplicates(request, attempt, may_switch=False)
            self._store(request, attempt, status)
        except Missing as error:
            self._give_up(request, attempt, f"gave no result ({str(error).rstrip('.')})")
        except Unreachable as error:
            raise ExecutionError(f"{error} The job is kept: resume to fetch it.") from None

    def note_bill(self, request: RecordedRequest, attempt: Attempt) -> bool:
        """Returns whether the provider could be asked. A missing bill never stops a run."""
        try:
            if attempt.job and (billed := self._device.billed_seconds(attempt.job)) is not None:
                request.record(attempt.tag, attempt.state, billed=billed)
        except QexecError:
            return False
        return True

    def _wait(self, attempt: Attempt) -> Status:
        shown = None
        for _ in self.pacing.polls(billed=self._device.limits.timed):
            status = self.pacing.patiently(self._device.poll, attempt.job)
            if status.state not in ("queued", "running"):
                break
            if status != shown and not self._device.local:
                say(f"Job {attempt.job} is {status.state}{status.detail and ': '}{status.detail}.")
            shown = status
        return status

    def _store(self, request: RecordedRequest, attempt: Attempt, status: Status) -> None:
        record = partial(request.record, attempt.tag, ended_at=self.pacing.now())
        if status.state == "done":
            bits = self.pacing.patiently(self._fetch, request, attempt)
            record("done", bits=[encode(array) for array in bits])
        elif status.state == "cancelled":
            record("cancelled", reported=False)
        else:
            reason = status.detail or "no reason given"
            record("failed", reason=reason, overran=status.state == "overran")
        self.note_bill(request, attempt)

    def _fetch(self, request: RecordedRequest, attempt: Attempt) -> Sequence[Bits]:
        bits = self._device.fetch(attempt.job or "")
        wanted = [stop - start for _, start, stop in request.chunks[attempt.chunk].pieces]
        if [len(array) for array in bits] != wanted or not all(array.size for array in bits):
            raise Missing("The result is empty or incomplete.")
        return bits

    def _drop_duplicates(
        self, request: RecordedRequest, attempt: Attempt, may_switch: bool
    ) -> None:
        """A search may have missed a job that was then sent again. The older is further ahead."""
        found = self.pacing.patiently(self._device.find, attempt.tag) if attempt.resent else None
        known = {other.job for other in request.attempts.values() if other.state == "duplicate"}
        jobs = [name for name in dict.fromkeys([*(found or ()), attempt.job]) if name not in known]
        keep = jobs[0] if may_switch else attempt.job
        if keep != attempt.job:
            request.record(attempt.tag, "submitted", job=keep)
        extras = [name for name in jobs if name != keep]
        for name in extras:
            started = self.pacing.patiently(self._device.poll, name).state in ("running", "done")
            self.pacing.patiently(self._device.cancel, name)
            cost = {"shots": attempt.shots, "seconds": attempt.seconds} if started else {}
            request.record(f"{attempt.tag}+{name}", "duplicate", job=name, **cost)
            say(f"Job {name} is a second copy of job {keep}: cancelled, unless it had ended.")

    def _give_up(self, request: RecordedRequest, attempt: Attempt, reason: str) -> None:
        """Stop and say why. If the user resumes and nothing has changed, the attempt has failed."""
        if attempt.reported:
            request.record(attempt.tag, "failed", reason=reason)
            return
        request.record(attempt.tag, attempt.state, reported=True)
        raise NeedsConsent(
            f"Job {attempt.job or attempt.tag} {reason}. "
            "Resume the run, or repeat the call, to pay for a new job in its place."
        )
