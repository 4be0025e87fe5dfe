"""One budget for an object and all its copies, in any thread or process of one machine."""

import platform
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from platformdirs import user_state_path

from qexec.budget.account import Account
from qexec.budget.caps import Caps
from qexec.budget.outlook import CAUTION
from qexec.budget.usage import Usage
from qexec.errors import ExecutionError, InputError
from qexec.formats.versions import read_stored, reading, write_stored

_Result = TypeVar("_Result")

# A device may repeat a failed job, or bill more than the estimate.
_DEVICE_ALLOWANCE = 3
# Seconds summed job by job differ from their forecast by rounding.
_ROUNDING = 1e-6


def _new_ledger() -> Path:
    return user_state_path("qexec").absolute() / "budgets" / f"{uuid.uuid4().hex}.json"


@dataclass(frozen=True)
class SharedBudget:
    """Only the ledger's path is copied. The file is made by the first call that spends."""

    ledger: Path = field(default_factory=_new_ledger)
    machine: str = field(default_factory=platform.node)

    @property
    def charged(self) -> Usage:
        """What finished calls spent, and the whole allowance of every other call."""
        if not self.ledger.exists():
            return Usage()
        stored = read_stored(self.ledger, "budget")
        with reading(self.ledger):
            return Usage(int(stored["jobs"]), int(stored["shots"]), float(stored["seconds"]))

    def spend(
        self, caps: Caps, need: Usage, device: bool, call: Callable[[Caps], tuple[_Result, Usage]]
    ) -> _Result:
        """Make `call` under caps of its own, which are charged first and settled afterwards.

        So a call that fails or is killed stays charged with the most that it can have spent.
        """
        if self.machine != platform.node():
            raise InputError(
                f"This estimator's budget is kept on the machine {self.machine!r}, so a copy "
                "cannot spend here. Use local workers, or make a new estimator with its own cap."
            )
        # Calls to a device take turns, or one's spare allowance could get another refused.
        with self._locked("turn") if device else nullcontext():
            with self._locked("lock"):
                allowance = _allowance(caps, self.charged, need, _DEVICE_ALLOWANCE if device else 1)
                self._charge(allowance)
            result, spent = call(
                Caps(
                    caps.max_shots and allowance.shots,
                    caps.max_qpu_seconds and (allowance.qpu_seconds or caps.max_qpu_seconds),
                    caps.max_jobs and allowance.jobs,
                )
            )
            billed = (spent.billed_seconds or 0.0) + CAUTION * (spent.unbilled_seconds or 0.0)
            seconds = max(spent.qpu_seconds or 0.0, billed)
            with self._locked("lock"):
                self._charge(Usage(spent.jobs, spent.shots, seconds) - allowance)
        return result

    def _charge(self, usage: Usage) -> None:
        total = self.charged + usage
        content = {"jobs": total.jobs, "shots": total.shots, "seconds": total.qpu_seconds or 0.0}
        write_stored(self.ledger, "budget", content)

    @contextmanager
    def _locked(self, suffix: str) -> Iterator[None]:
        lock = FileLock(self.ledger.with_suffix(f".{suffix}"))
        try:
            self.ledger.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except (OSError, RuntimeError) as error:  # The second is a callback's call within a call.
            raise ExecutionError(f"Cannot lock the budget {self.ledger}: {error}") from error
        try:
            yield
        finally:
            lock.release()


def _allowance(caps: Caps, charged: Usage, need: Usage, factor: int) -> Usage:
    time = f" and {need.qpu_seconds:,.1f} QPU seconds" if need.qpu_seconds else ""
    why = (
        "Nothing was run: lower steps, batch_size or shots, or raise the cap with set_params. This "
        f"call needs {need.shots:,} shots{time}, and with what the estimator's clones have used it"
    )
    Account(caps, spent=charged).admit(need, why)
    shots, seconds = need.shots * factor, (need.qpu_seconds or 0.0) * factor * (1 + _ROUNDING)
    if caps.max_shots is not None:
        shots = min(shots, caps.max_shots - charged.shots)
    if caps.max_qpu_seconds is not None:
        seconds = min(seconds, caps.max_qpu_seconds - (charged.qpu_seconds or 0.0))
    jobs = 0 if caps.max_jobs is None else min(need.jobs * factor, caps.max_jobs - charged.jobs)
    return Usage(jobs, shots, seconds)
