"""The stand-in's state and its replies. They follow what IBM's client reads, not IBM's server."""

import base64
import json
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import qiskit_ibm_runtime

from standin.programs import Program

TOKEN = "made-up-key-0123456789abcdefghij"
FREE = "crn:v1:bluemix:public:quantum-computing:us-east:a/test:free::"
PAID = "crn:v1:bluemix:public:quantum-computing:us-east:a/test:paid::"
_INSTANCES = {FREE: ("free-one", "open", "free"), PAID: ("paid-one", "pay-as-you-go", "paid")}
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
    status: str = "Queued"
    result: str | None = None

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
    jobs_per_window: tuple = (10**9, 0.0)
    seconds_per_execution: float = 2.5e-4
    billing_pending: bool = False
    session_seconds: float = 0.0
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

    def answer(self, method, path, query, body, headers):
        """Returns a status and a body."""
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
        most, window = self.jobs_per_window
        if sum(time.monotonic() - at < window for at in self.submission_times) >= most:
            return 429, {"errors": [{"message": "Too many jobs"}]}
        if "session_id" in body and not self.sessions[body["session_id"]]["accepting_jobs"]:
            return 409, {"errors": [{"message": "The session is closed"}]}
        program = Program(body["params"])
        if objection := program.objection(snapshot(body["backend"], "conf")):
            return 400, {"errors": [{"message": objection}]}
        if len(body.get("tags", ())) > 5 or body.get("cost", 0) > 3 * 3600:
            return 400, {"errors": [{"message": "Too many tags, or too long a time limit"}]}
        fate = self.fates.pop(0) if self.fates else "done"
        name, waits = f"job{len(self.jobs)}", (self.queued_polls, self.hidden_searches)
        self.jobs.append(Job(name, instance, body, program, fate, *waits))
        self.submission_times.append(time.monotonic())
        return 200, {"id": name, "backend": body["backend"]}

    def _search(self, tag, instance):
        tagged = [job for job in self.jobs if tag in job.tags and job.instance == instance]
        shown = [_summary(job) for job in tagged if job.hidden_searches <= 0]
        for job in tagged:
            job.hidden_searches -= 1
        return 200, {"jobs": shown, "count": len(shown)}

    def _about_job(self, job, path):
        match path:
            case []:
                self._advance(job)
                return 200, _summary(job)
            case ["results"]:
                return 200, job.result or ""
            case ["metrics"]:
                status = "pending" if self.billing_pending else "complete"
                seconds = 0 if self.billing_pending else self.billed(job)
                return 200, {"usage": {"status": status, "qpu_charge_time_seconds": seconds}}
            case ["cancel"] if job.status == "Queued":
                job.status = "Cancelled"
                return 204, ""
        return 409, {"errors": [{"message": "The job has ended"}]}

    def billed(self, job):
        seconds = min(self._duration(job), job.body.get("cost", 3 * 3600))
        return seconds if job.result or job.fate == "overran" else 0

    def _duration(self, job):
        return 1 + self.seconds_per_execution * job.program.executions

    def _advance(self, job):
        job.queued_polls -= 1
        if job.status != "Queued" or job.queued_polls >= 0:
            return
        if self._duration(job) > job.body.get("cost", 3 * 3600):
            job.fate = "overran"
        ended = {"failed": "Failed", "overran": "Cancelled", "cancelled": "Cancelled"}
        job.status = ended.get(job.fate, "Completed")
        if job.fate in ("done", "short"):
            shots = job.program.shots // 2 if job.fate == "short" else None
            job.result = job.program.result(self.generator, shots)

    def _about_session(self, method, path, body, instance):
        if not path:
            if body["mode"] == "dedicated" and instance == FREE:
                return 400, {"errors": [{"message": "The open plan cannot run a session"}]}
            name = f"session{len(self.sessions)}"
            self.sessions[name] = body | {"id": name, "accepting_jobs": True}
            return 200, {"id": name}
        if method == "PATCH":
            self.sessions[path[0]].update(body)
            return 204, ""
        return 200, self.sessions[path[0]] | {"elapsed_time": self.session_seconds}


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
    if job.status != "Queued" and job.fate == "failed":
        state |= {"reason": "The fridge warmed up", "reason_code": 9999}
    if job.status != "Queued" and job.fate == "overran":
        state |= {"reason": "Ran too long", "reason_code": 1305}
    known = {"id": job.id, "backend": job.body["backend"], "tags": job.tags, "state": state}
    return known | {"program": {"id": "executor"}, "created": "2026-01-01T00:00:00Z"}
