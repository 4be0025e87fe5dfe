"""IBM's runtime as a `Device`."""

import math
import weakref
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np
from qiskit_ibm_runtime import Batch, RuntimeJobV2, SamplerOptions, Session
from qiskit_ibm_runtime.executor_sampler import Sampler
from qiskit_ibm_runtime.executor_sampler.prepare import prepare
from qiskit_ibm_runtime.utils.default_session import get_cm_session
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

from qexec.errors import ExecutionError, InputError, QexecError
from qexec.providers.device import (
    Bits,
    Device,
    Job,
    Missing,
    ReservationState,
    Status,
    Unreachable,
)
from qexec.providers.ibm.client import calling, redacted, tame
from qexec.providers.ibm.job_limits import (
    JOB_OVERHEAD_SECONDS,
    MAX_INSTRUCTIONS,
    MAX_JOB_SECONDS,
    JobStyle,
    ibm_limits,
    instructions,
)
from qexec.support.limits import check_limit

_RAN_TOO_LONG = 1305


class IbmDevice(Device):
    def __init__(self, backend: Any, style: JobStyle) -> None:
        extras = [style.dynamical_decoupling, "twirled" if style.twirling else None]
        self.name = " ".join(filter(None, [backend.name, *extras]))
        self.account = backend._instance
        self.limits = ibm_limits(style)
        self._backend, self._style = backend, style
        self._client = backend.service._get_api_client(backend._instance)
        tame(self._client)
        tame(backend._api_client)
        self._sessions: dict[str, Any] = {}
        self._checked: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def check(self, circuit: Any) -> None:
        """IBM's current `Sampler` checks none of this, and a job that fails by it is charged."""
        if self._checked.get(id(circuit)) is circuit:
            return
        check_limit(instructions(circuit), MAX_INSTRUCTIONS, "control instructions in a circuit")
        if problem := self._problem(circuit):
            raise InputError(f"{self._backend.name} cannot run this circuit. {problem}")
        self._checked[id(circuit)] = circuit

    def _problem(self, circuit: Any) -> str:
        try:
            self._backend.check_faulty(circuit)
        except ValueError:
            return "It uses a qubit or a coupling that is marked as faulty."
        dynamic = circuit.has_control_flow_op()
        if dynamic and (self._style.dynamical_decoupling or self._style.twirling):
            return "Conditional gates rule out --dynamical-decoupling and --twirling."
        if len(circuit.cregs) != 1:
            return "It needs exactly one classical register."
        return str(is_isa_circuit(circuit, self._backend.target)) or self._pulse_problem(circuit)

    def _pulse_problem(self, circuit: Any) -> str:
        """The client twirls and decouples while it submits, where a failure would look remote."""
        if self._style.dynamical_decoupling or self._style.twirling:
            options = SamplerOptions(**self._pulse_options())
            try:
                prepare(
                    [(circuit, np.zeros(circuit.num_parameters))], options, 1, False, self._backend
                )
            except Exception as error:
                return f"{redacted(error, None)}. Leave out --twirling and --dynamical-decoupling."
        return ""

    def submit(self, job: Job) -> str:
        if get_cm_session():
            raise InputError(
                "IBM's client would put this job in the Session or Batch that is open around it. "
                "Leave that block, and pass mode= to qexec instead."
            )
        mode = self._sessions[job.reservation] if job.reservation else self._backend
        pubs = [(pub.circuit, np.asarray(pub.values, float)) for pub in job.pubs]
        with self._calling("submit a job"):
            self._check_allowance()
            sampler = Sampler(mode, options=self._sampler_options(job))
            return str(sampler.run(pubs, shots=job.shots).job_id())

    def _check_allowance(self) -> None:
        """The client only warns of this, and the job would then wait until time comes free."""
        if self._client.cloud_usage().get("usage_limit_reached"):
            raise ExecutionError(
                "This IBM instance has used all its time. Resume when it has more, "
                "or name another with --instance."
            )

    def _sampler_options(self, job: Job) -> dict[str, Any]:
        return self._pulse_options() | {
            "environment": {"job_tags": [job.tag]},
            "max_execution_time": min(job.max_seconds or MAX_JOB_SECONDS, MAX_JOB_SECONDS),
        }

    def _pulse_options(self) -> dict[str, Any]:
        twirl = self._style.twirling
        options: dict[str, Any] = {"twirling": {"enable_gates": twirl, "enable_measure": twirl}}
        if sequence := self._style.dynamical_decoupling:
            options["dynamical_decoupling"] = {"enable": True, "sequence_type": sequence}
        return options

    def find(self, tag: str) -> list[str]:
        with self._calling("search for a job"):
            found = self._client.jobs_get(limit=20, job_tags=[tag], descending=False)["jobs"]
            return [job["id"] for job in found if tag in (job.get("tags") or ())]

    def poll(self, job: str) -> Status:
        with self._calling(f"check job {job}"):
            state = self._client.job_get(job)["state"]
            status = state["status"].lower()
        reason = redacted(state.get("reason") or "", self._token)
        if (state.get("reason_code") or state.get("reasonCode")) == _RAN_TOO_LONG:
            return Status("overran", reason or "it ran past its time limit")
        if "ran too long" in status:
            return Status("overran", "it ran past its time limit")
        if status in ("failed", "cancelled", "running"):
            return Status(status, reason)
        return Status("done") if status == "completed" else Status("queued", self._queue())

    def _queue(self) -> str:
        with suppress(QexecError), self._calling("read the queue"):
            status = self._backend.status()
            paused = "" if status.status_msg == "active" else f", and is {status.status_msg}"
            return redacted(f"{self._backend.name} has {status.pending_jobs} waiting{paused}", None)
        return ""

    def fetch(self, job: str) -> list[Bits]:
        with self._calling(f"fetch job {job}"):
            service = self._backend.service
            handle = RuntimeJobV2(self._backend, self._client, job, "executor", service)
            result = handle.result(timeout=0)
        try:
            return [_bits(pub.join_data()) for pub in result]
        except (TypeError, AttributeError, ValueError):
            raise Missing("The result is empty or unreadable.") from None

    def cancel(self, job: str) -> None:
        try:
            with self._calling(f"cancel job {job}"):
                self._client.job_cancel(job)
        except Unreachable:
            raise
        except ExecutionError:
            return  # IBM refuses to cancel a job that has ended.

    def how_to_cancel(self, job: str, account: str) -> str:
        service = f"QiskitRuntimeService(instance={account!r})"
        return f"To cancel one, use IBM's Workloads page, or {service}.job({job!r}).cancel()"

    def billed_seconds(self, job: str) -> float | None:
        """IBM reports 0 while billing is pending, and is retiring its plain field of seconds."""
        with self._calling(f"read the usage of job {job}"):
            metrics = self._client.job_metadata(job)
            usage = metrics.get("usage") or {}
            seconds = usage.get("qpu_charge_time_seconds")
            seconds = _metered_seconds(usage) if seconds is None else float(seconds)
            if seconds is None and (nanoseconds := metrics.get("circuits_execution_time_ns")):
                seconds = JOB_OVERHEAD_SECONDS + nanoseconds / 1e9
            settled = usage["status"] != "pending" if "status" in usage else seconds
            return seconds if settled else None

    def reserve(self, max_seconds: float | None) -> str | None:
        mode = self._style.mode
        if mode == "job":
            return None
        if mode == "session" and max_seconds is None:
            raise InputError(
                "An IBM Session is charged by the clock, idle time included. "
                "Cap it with --max-qpu-seconds."
            )
        try:
            with self._calling(f"open an IBM {mode}"):
                if mode == "session":
                    session = Session(self._backend, max(1, math.floor(max_seconds or 0)))
                else:
                    session = Batch(self._backend)
        except ExecutionError as error:
            raise ExecutionError(f"{error} --mode job works on every plan.") from None
        self._sessions[session.session_id] = session
        return str(session.session_id)

    def release(self, reservation: str) -> None:
        try:
            with self._calling(f"close session {reservation}"):
                self._client.close_session(reservation)
        except ExecutionError:
            if self.reservation_state(reservation).accepting:
                raise

    def reservation_state(self, reservation: str) -> ReservationState:
        with suppress(Missing), self._calling(f"check session {reservation}"):
            details = self._client.session_details(reservation)
            ended = details.get("state", "closed") == "closed"
            accepting = details.get("accepting_jobs", True) and details.get("state") != "closed"
            if details.get("mode") != "dedicated":
                return ReservationState(accepting)
            usage = details.get("usage") or {}
            seconds = float(details.get("elapsed_time") or _metered_seconds(usage) or 0) or None
            settled = ended and not accepting and usage.get("status") != "pending"
            return ReservationState(accepting, seconds, settled and seconds is not None)
        return ReservationState(accepting=False)

    @property
    def _token(self) -> str:
        return str(self._backend.service._account.token)

    def _calling(self, doing: str) -> AbstractContextManager[None]:
        return calling(doing, self._token)


def _bits(array: Any) -> Bits:
    bits = np.asarray(array.to_bool_array(order="little"))
    return bits.reshape(-1, array.num_shots, array.num_bits)


def _metered_seconds(usage: dict[str, Any]) -> float | None:
    """A bill in resource units still names the seconds that it was worked out from."""
    values: list[Any] = [
        (part.get("metric") or {}).get("value") for part in usage.get("details") or ()
    ]
    return float(sum(values)) if values and None not in values else None
