"""The stand-in's state and its replies.

Their form follows what IBM's client reads. Limits, expiry and billing follow IBM's documents.
"""

import base64
import json
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import qiskit_ibm_runtime

from standin.programs import Program
from standin.sessions import Session

TOKEN = "made-up-key-0123456789abcdefghij"
FREE = "crn:v1:bluemix:public:quantum-computing:us-east:a/test:free::"
PAID = "crn:v1:bluemix:public:quantum-computing:us-east:a/test:paid::"
_INSTANCES = {FREE: ("free-one", "open", "free"), PAID: ("paid-one", "pay-as-you-go", "paid")}
_SECONDS_PER_CALL = 0.1
_SNAPSHOTS = Path(qiskit_ibm_runtime.__file__).parent / "fake_provider" / "backends"


@dataclass
class Job:
    id: str
    instance: str
    body: dict
    program: Program
    fate: str
    """done, failed, overran, cancelled, empty (done, with no result) or short (half the shots)."""
    queued_polls: float
    hidden_searches: int
    ready_at: float
    """When it reaches the head of the queue."""
    duration: float
    silent_asks: float
    """How many times its bill is pending."""
    status: str = "Queued"
    result: str | None = None
    started: float | None = None
    reason: str = "The fridge warmed up"

    @property
    def ends(self):
        return self.started + self.duration

    @property
    def tags(self):
        return self.body.get("tags", [])


@dataclass
class Service:
    """Tests set these fields. The free instance plays the Open Plan, which has no Sessions."""

    devices: dict = field(
        default_factory=lambda: {
            FREE: ["ibm_manila", "ibm_guadalupe", "ibm_kingston"],
            PAID: ["ibm_manila", "ibm_guadalupe", "ibm_kingston", "ibm_lagos"],
        }
    )
    fates: list = field(default_factory=list)
    """Of the next jobs, in order."""
    queued_polls: float = 0
    hidden_searches: int = 0
    """How many searches miss a new job."""
    now: float = 1.8e9
    """A virtual clock. It moves with each call, and with the waits of a linked qexec."""
    queue_seconds: float = 0.0
    """For each job, except in a Session that is active."""
    jobs_per_minute: int = 5
    seconds_per_execution: float = 297e-6
    """The dearest public record."""
    rate: object = 1.0
    """Multiplies the time of each job: a number, or a function that draws one."""
    whole_seconds: bool = False
    pending_asks: object = 0
    """How many times each bill is pending: a number, or a function that draws one."""
    bill_form: str = "seconds"
    """seconds, units (resource units and their metric) or nanoseconds (units and no metric)."""
    session_clock: str = "when closed"
    """When a Session's length is given: always, when closed, or never."""
    batch_seconds: dict = field(default_factory=lambda: {FREE: 600, PAID: 8 * 3600})
    exhausted: bool = False
    recalibrate: object = None
    """A function that edits a device's properties."""
    jobs: list = field(default_factory=list)
    sessions: dict = field(default_factory=dict)
    submission_times: list = field(default_factory=list)
    generator: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def executions(self):
        return sum(job.program.executions for job in self.jobs)

    @property
    def total_bill(self):
        """Once everything has run, and every Session has gone idle."""
        self.now += 1e6
        self._catch_up()
        timed = {name for name, session in self.sessions.items() if session.dedicated}
        alone = (job for job in self.jobs if job.body.get("session_id") not in timed)
        return sum(map(self.billed, alone)) + sum(self.sessions[n].length(self.now) for n in timed)

    def answer(self, method, path, query, body, headers):
        """Returns a status and a body."""
        self.now += _SECONDS_PER_CALL
        self._catch_up()
        match method, path:
            case "POST", ["identity", "token"]:
                return self._log_in(body)
            case _ if not headers.get("Authorization", "").startswith("Bearer "):
                return 401, {"errors": [{"message": f"Refused {headers.get('Authorization')}"}]}
            case "POST", ["v3", "resources", "search"]:
                return 200, {"items": [_listing(crn) for crn in self.devices]}
            case "GET", ["catalog", plan]:
                pricing = next(kind for _, name, kind in _INSTANCES.values() if name == plan)
                overview = {"en": {"display_name": plan}}
                return 200, {"overview_ui": overview, "metadata": {"pricing": {"type": pricing}}}
            case _, ["experimental", *rest]:
                return self._runtime(method, rest, query, body, headers["Service-CRN"])
        return 404, {}

    def _log_in(self, form):
        if form.get("apikey") != [TOKEN]:
            return 400, {"errorMessage": f"The key {form['apikey'][0]} could not be found."}
        now = int(time.time())
        parts = [{"alg": "RS256"}, {"iat": now, "exp": now + 3600}, "unsigned"]
        encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts]
        return 200, {"access_token": b".".join(e.rstrip(b"=") for e in encoded).decode()}

    def _runtime(self, method, path, query, body, instance):
        match method, path:
            case "GET", ["backends"]:
                return 200, {"devices": [{"name": name} for name in self.devices[instance]]}
            case "GET", ["backends", name, "configuration"]:
                return 200, snapshot(name, "conf")
            case "GET", ["backends", name, "properties"]:
                properties = snapshot(name, "props")
                if self.recalibrate:
                    self.recalibrate(properties)
                return 200, properties
            case "GET", ["backends", _, "status"]:
                return 200, {"state": True, "status": "active", "length_queue": 7}
            case "GET", ["instances", "usage"]:
                return 200, {"usage_limit_seconds": 600, "usage_limit_reached": self.exhausted}
            case "POST", ["jobs"]:
                return self._submit(body, instance)
            case "GET", ["jobs"]:
                return self._search(query["tags"][0], instance)
            case _, ["jobs", name, *rest]:
                found = [job for job in self.jobs if (job.id, job.instance) == (name, instance)]
                return self._about_job(found[0], rest) if found else (404, {})
            case _, ["sessions", *rest]:
                return self._about_session(method, rest, body, instance)
        return 404, {}

    def _submit(self, body, instance):
        if sum(self.now - at < 60 for at in self.submission_times) >= self.jobs_per_minute:
            return 429, {"errors": [{"message": "Too many jobs"}]}
        session = self.sessions.get(body.get("session_id"))
        if session and not session.accepting(self.now):
            return 409, {"errors": [{"message": "The session is closed"}]}
        program = Program(body["params"])
        if objection := program.objection(snapshot(body["backend"], "conf")):
            return 400, {"errors": [{"message": objection}]}
        if len(body.get("tags", ())) > 5 or body.get("cost", 0) > 3 * 3600:
            return 400, {"errors": [{"message": "Too many tags, or too long a time limit"}]}
        self.submission_times.append(self.now)
        return 200, {"id": self.add_job(body, instance, program).id, "backend": body["backend"]}

    def add_job(self, body, instance=FREE, program=None):
        program, session = (
            program or Program(body["params"]),
            self.sessions.get(body.get("session_id")),
        )
        fate = self.fates.pop(0) if self.fates else "done"
        duration = _drawn(self.rate) * (2 + self.seconds_per_execution * program.executions)
        duration = math.ceil(duration) if self.whole_seconds else duration
        if duration > (limit := body.get("cost", 3 * 3600)):
            fate, duration = "overran", limit
        ready_at = self.now + (0 if session and session.active(self.now) else self.queue_seconds)
        waits = (
            self.queued_polls,
            self.hidden_searches,
            ready_at,
            duration,
            _drawn(self.pending_asks),
        )
        self.jobs.append(job := Job(f"job{len(self.jobs)}", instance, body, program, fate, *waits))
        if session:
            session.jobs.append(job)
        return job

    def _search(self, tag, instance):
        tagged = [job for job in self.jobs if tag in job.tags and job.instance == instance]
        shown = [_summary(job) for job in tagged if job.hidden_searches <= 0]
        for job in tagged:
            job.hidden_searches -= 1
        return 200, {"jobs": shown, "count": len(shown)}

    def _about_job(self, job, path):
        match path:
            case []:
                if job.queued_polls > 0:
                    job.queued_polls -= 1
                    job.ready_at = max(job.ready_at, self.now + _SECONDS_PER_CALL)
                return 200, _summary(job)
            case ["results"]:
                return 200, job.result or ""
            case ["metrics"]:
                return 200, self._metrics(job)
            case ["cancel"] if job.status == "Queued":
                job.status = "Cancelled"
                return 204, ""
        return 409, {"errors": [{"message": "The job has ended"}]}

    def billed(self, job):
        """A failure of IBM's own is free."""
        return job.duration if job.started and job.fate not in ("failed", "cancelled") else 0

    def _metrics(self, job):
        job.silent_asks -= 1
        pending = job.silent_asks >= 0 or job.status in ("Queued", "Running")
        seconds = 0 if pending else self.billed(job)
        usage = {"status": "pending" if pending else "complete"} | self._in_units(seconds)
        if self.bill_form == "seconds":
            usage["qpu_charge_time_seconds"] = seconds
        return {"usage": usage, "circuits_execution_time_ns": int(max(seconds - 2, 0) * 1e9)}

    def _in_units(self, seconds):
        units = {"value": seconds / 60, "unit": "resource_units"}
        metric = (
            {} if self.bill_form == "nanoseconds" else {"metric": {"id": "m", "value": seconds}}
        )
        return units | {"details": [units | metric]}

    def _catch_up(self):
        """One job runs at a time. One that is still queued when its session expires fails."""
        free_at = max((job.ends for job in self.jobs if job.started), default=0)
        for job in (job for job in self.jobs if job.status in ("Queued", "Running")):
            start = max(job.ready_at, free_at) if job.queued_polls <= 0 else math.inf
            session = self.sessions.get(job.body.get("session_id"))
            if not job.started and session and session.expires <= min(start, self.now):
                job.status, job.fate, job.reason = "Failed", "failed", "The session has timed out"
            elif not job.started and start <= self.now:
                job.status, job.started, free_at = "Running", start, start + job.duration
            if job.status == "Running" and job.ends <= self.now:
                self._finish(job)

    def _finish(self, job):
        ended = {"failed": "Failed", "overran": "Cancelled", "cancelled": "Cancelled"}
        job.status = ended.get(job.fate, "Completed")
        if job.fate in ("done", "short"):
            shots = job.program.shots // 2 if job.fate == "short" else None
            job.result = job.program.result(self.generator, shots)

    def _about_session(self, method, path, body, instance):
        if not path:
            dedicated = body["mode"] == "dedicated"
            if dedicated and instance == FREE:
                return 400, {"errors": [{"message": "The open plan cannot run a session"}]}
            longest = 8 * 3600 if dedicated else self.batch_seconds[instance]
            name = f"session{len(self.sessions)}"
            self.sessions[name] = Session(dedicated, min(body.get("max_ttl", longest), longest))
            return 200, {"id": name}
        if (session := self.sessions.get(path[0])) is None:
            return 404, {}
        if method == "PATCH":
            if not session.accepting(self.now):
                return 409, {"errors": [{"message": "The session is closed"}]}
            session.closed_at = self.now
            return 204, ""
        details = session.details(self.now) | {"id": path[0], "elapsed_time": None}
        if self.session_clock == "always" or (
            self.session_clock == "when closed" and details["state"] == "closed"
        ):
            seconds = session.length(self.now)
            details["usage"] = self._in_units(seconds)
            details["elapsed_time"] = seconds if self.bill_form == "seconds" else None
        return 200, details


def _drawn(setting):
    return setting() if callable(setting) else setting


def snapshot(device, kind):
    name = device.removeprefix("ibm_")
    stored = json.loads((_SNAPSHOTS / name / f"{kind}_{name}.json").read_text())
    return stored | {"backend_name": device}


def _listing(crn):
    name, plan, _ = _INSTANCES[crn]
    details = {"tags": [], "doc": {"extensions": {"allocated": True}}}
    return {"crn": crn, "name": name, "service_plan_unique_id": plan} | details


def _summary(job):
    state = {"status": job.status}
    if job.status == "Failed":
        state |= {"reason": job.reason, "reason_code": 9999}
    if job.status == "Cancelled" and job.fate == "overran":
        state |= {"reason": "Ran too long", "reason_code": 1305}
    known = {"id": job.id, "backend": job.body["backend"], "tags": job.tags, "state": state}
    return known | {"program": {"id": "executor"}, "created": "2026-01-01T00:00:00Z"}
