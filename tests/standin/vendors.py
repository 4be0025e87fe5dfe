"""IQM's and Braket's services on loopback, for their real clients. Absent packages skip a test."""

import json
import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from pytket import Circuit

SIMULATORS = {
    "braket": ("BraketBackend", {"local": True}),
    "cirq": ("CirqStateSampleBackend", {}),
    "quantinuum": ("QuantinuumBackend", {"device_name": "H2-1LE"}),
}
TOKEN = "made-up-token"


def named(vendor, kind, arguments):
    pytest.importorskip(f"pytket.extensions.{vendor}")
    device = f"pytket.extensions.{vendor}:{kind}"
    return {"backend": "pytket", "device": device, "device_option": arguments}


def simulator(vendor):
    """The options that name a vendor's local simulator."""
    return named(vendor, *SIMULATORS[vendor])


class Service:
    def __init__(self):
        self.jobs = {}
        self.refusal = None
        """The status with which a submission is answered. From 500 up, the job is made too."""
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                path = unquote(urlsplit(self.path).path)
                status, reply = service.submit(json.loads(body)) if body else service.get(path)
                text = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def submit(self, request):
        if self.refusal and self.refusal < 500:
            return self.refusal, {"message": "the quota is used up"}
        name = str(uuid.uuid4())
        self.jobs[name] = request
        return (self.refusal, {}) if self.refusal else self.accepted(name)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class IQM(Service):
    """Five qubits in a line, with no noise."""

    def __init__(self):
        super().__init__()
        self.state = "ready"
        self.order = list
        """Arranges a circuit's measurement keys for the reply."""
        self._rng = np.random.default_rng(0)
        self._replies = {}

    def accepted(self, name):
        request = self.jobs[name]
        measured = [self._sample(each, request["shots"]) for each in request["circuits"]]
        if len({frozenset(qubits) for qubits, _ in measured}) > 1:
            self.state = "failed"  # As the client's documentation says.
        self._replies[name] = [reply for _, reply in measured]
        return 201, {"id": name}

    def _sample(self, program, shots):
        circuit, keys = Circuit(5), {}
        for step in program["instructions"]:
            qubits, args = [int(name[-2]) for name in step["qubits"]], step["args"]
            if step["name"] == "prx":
                circuit.PhasedX(2 * args["angle_t"], 2 * args["phase_t"], *qubits)
            elif step["name"] == "cz":
                circuit.CZ(*qubits)
            else:
                keys[args["key"]] = qubits[0]
        outcomes = self._rng.choice(32, (shots, 1), p=abs(circuit.get_statevector()) ** 2)
        return keys.values(), {key: (outcomes >> 4 - q & 1).tolist() for key, q in keys.items()}

    def get(self, path):
        if path.endswith("/client-libraries"):
            return 200, {"iqm-client": {"name": "iqm-client", "min": "1", "max": "999"}}
        if path.endswith("/gates"):
            return 200, self._architecture()
        if (name := path.rsplit("/")[-1]) not in self.jobs:
            return 404, {}
        replies = [{key: each[key] for key in self.order(each)} for each in self._replies[name]]
        reply = {"status": self.state, "message": "the fridge is warm", "metadata": {}}
        return 200, reply | {"measurements": replies if self.state == "ready" else None}

    @staticmethod
    def _architecture():
        qubits = [f"QB{number}" for number in range(1, 6)]
        single, pairs = [[q] for q in qubits], [qubits[at : at + 2] for at in range(4)]
        gates = {
            name: {
                "implementations": {"plain": {"loci": loci}},
                "default_implementation": "plain",
                "override_default_implementation": {},
            }
            for name, loci in {"prx": single, "measure": single, "cz": pairs}.items()
        }
        calibration = {"calibration_set_id": str(uuid.UUID(int=1))}
        return calibration | {"qubits": qubits, "computational_resonators": [], "gates": gates}


class Braket(Service):
    """A billed simulator that takes from 100 to 1,000 shots, and the bucket for its results."""

    def __init__(self):
        from braket.default_simulator import StateVectorSimulator

        super().__init__()
        self._simulator = StateVectorSimulator()

    def accepted(self, name):
        return 201, {"quantumTaskArn": f"arn:aws:braket:us-east-1:1:quantum-task/{name}"}

    def get(self, path):
        from braket.ir.openqasm import Program

        if path.startswith("/device/"):
            facts = json.loads(self._simulator.properties.json())
            facts["service"]["shotsRange"] = [100, 1000]
            return 200, {"deviceType": "SIMULATOR", "deviceCapabilities": json.dumps(facts)}
        name = path.removesuffix("/results.json").rsplit("/")[-1]
        if name not in self.jobs:
            return 404, {"message": "no such task"}
        if path.startswith("/quantum-task/"):
            place = {"outputS3Bucket": "bucket", "outputS3Directory": name}
            return 200, {"quantumTaskArn": name, "status": "COMPLETED"} | place
        task = self.jobs[name]
        result = self._simulator.run(Program.parse_raw(task["action"]), shots=task["shots"])
        return 200, json.loads(result.json())


def _forget_accounts(monkeypatch, *prefixes):
    for name in list(os.environ):
        if name.startswith(prefixes):
            monkeypatch.delenv(name)


@pytest.fixture
def iqm(monkeypatch, quick):
    options = named("iqm", "IQMBackend", {"device": "line-of-five", "api_token": TOKEN})
    _forget_accounts(monkeypatch, "IQM_")
    service = IQM()
    service.options = options | {"max_shots": 10**6, "max_jobs": 9}
    # The constructor takes a `server_url`, and ignores it.
    monkeypatch.setattr("pytket.extensions.iqm.backends.iqm._SERVER_URL", service.url)
    yield service
    service.stop()


@pytest.fixture
def braket(monkeypatch, quick):
    arguments = {"device": "mock", "s3_bucket": "bucket", "s3_folder": "folder"}
    options = named("braket", "BraketBackend", arguments)
    _forget_accounts(monkeypatch, "AWS_", "AMZN_", "BRAKET_")
    service = Braket()
    service.options = options | {"max_shots": 10**6, "max_jobs": 9}
    for name, value in {
        "AWS_ENDPOINT_URL": service.url,
        "BRAKET_ENDPOINT": service.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": TOKEN,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_MAX_ATTEMPTS": "1",
    }.items():
        monkeypatch.setenv(name, value)
    yield service
    service.stop()
