"""Serves the stand-in over HTTP on loopback, and injects faults."""

import json
import re
import shutil
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlsplit

import numpy as np

from standin.service import TOKEN, Service

DROP = "drop"


@dataclass
class Fault:
    route: str
    reply: object
    after: bool
    times: float
    skip: int


class StandIn(Service):
    def __init__(self):
        super().__init__()
        self.faults, self.calls, self.deaf = [], [], False
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self):
        """All four of the client's hosts. It takes a runtime URL as given if it has this word."""
        return {
            "IAM_URL": self.url,
            "GLOBAL_SEARCH_URL": self.url,
            "GLOBAL_CATALOG_URL": f"{self.url}/catalog",
            "QISKIT_IBM_URL": f"{self.url}/experimental",
            "QISKIT_IBM_TOKEN": TOKEN,
        }

    def fault(self, route, reply, *, after=False, times=1, skip=0):
        """Answer calls that match `route` with a status, a `DROP`, or a function and a drop.

        With `after`, the call takes effect first.
        """
        self.faults.append(Fault(route, reply, after, times, skip))

    @contextmanager
    def killing(self, folder, route=".*", **when):
        """As if the caller were killed at a call, which is quicker than a real process.

        Nothing that it does from then on reaches the service, or stays in `folder`.
        """
        with TemporaryDirectory() as saved:

            def kill():
                self.deaf = True
                shutil.copytree(folder, saved, dirs_exist_ok=True)

            self.fault(route, kill, **when)
            try:
                yield
            except Exception:
                if not self.deaf:
                    raise
            finally:
                self.faults.pop()
                if self.deaf:
                    shutil.rmtree(folder)
                    shutil.copytree(saved, folder)
                self.deaf = False

    def wait(self, seconds):
        """Gives the time afterwards."""
        self.now += seconds
        return self.now

    def respond(self, method, url, body, headers):
        call = f"{method} {url.path.removeprefix('/experimental')}"
        if call == "POST /clock":
            return 200, self.wait(body["seconds"])
        if self.deaf:
            return 401, {}
        with self._lock:
            self.calls.append(call)
            fault = self._fault_for(call)
            if fault is None or fault.after:
                path = url.path.strip("/").split("/")
                answer = self.answer(method, path, parse_qs(url.query), body, headers)
        if fault is None:
            return answer
        if isinstance(fault.reply, int):
            # A careless server quotes credentials back, and qexec must not pass them on.
            return fault.reply, {"errors": [f"Fault for {TOKEN}, {headers.get('Authorization')}"]}
        if callable(fault.reply):
            fault.reply()
        return None

    def _fault_for(self, call):
        for fault in self.faults:
            if fault.times > 0 and re.fullmatch(fault.route, call):
                fault.skip -= 1
                if fault.skip < 0:
                    fault.times -= 1
                    return fault
        return None


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def handle_call(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = json.loads(raw) if raw.startswith("{") else parse_qs(raw)
        answer = self.server.standin.respond(self.command, urlsplit(self.path), body, self.headers)
        if answer is None:
            return
        status, content = answer
        text = content if isinstance(content, str) else json.dumps(content, default=np.generic.item)
        data = text.encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_call

    def log_message(self, *_):
        pass
