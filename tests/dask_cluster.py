"""A real Dask scheduler and single-threaded worker processes, on loopback alone."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from distributed import Client

# With no host, Dask finds its own address by routing towards a public one, and its HTTP server
# listens everywhere even with no dashboard.
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_DIES_AT_ITS_FIRST_TASK = """
import os

class Fault:
    def transition(self, key, start, finish, **details):
        if finish == "executing":
            os._exit(9)

def dask_setup(worker):
    worker.plugins["fault"] = Fault()
"""


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return result


class LoopbackCluster:
    """The processes run in a folder of their own, so relative paths mean nothing to them."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="qexec-dask-")
        self._workers = []
        self.client = None
        file = Path(self._folder.name, "scheduler.json")
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file.name)
        atexit.register(self.close)
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    @property
    def workers(self):
        return [worker for worker in self._workers if worker.poll() is None]

    def scale(self, count):
        for worker in self.workers[count:]:
            worker.kill()
            worker.wait()
        for _ in range(count - len(self.workers)):
            self._add()
        self._settle()
        return self

    def add_doomed_worker(self):
        worker = self._add("--preload", _DIES_AT_ITS_FIRST_TASK)
        self._settle()
        return worker

    def ask(self, question):
        """`question(scheduler)`, evaluated in the scheduler's process."""
        return self.client.run_on_scheduler(lambda dask_scheduler: question(dask_scheduler))

    def close(self):
        if self.client is not None:
            self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()
        self._folder.cleanup()

    def _add(self, *flags):
        flags = "--no-nanny", "--nthreads", "1", "--memory-limit", "0", *flags
        self._workers.append(self._start("worker", self.address, *flags))
        return self._workers[-1]

    def _settle(self):
        until(lambda: self.ask(lambda scheduler: len(scheduler.running)) == len(self.workers))

    def _start(self, role, *flags):
        return subprocess.Popen(
            [sys.executable, "-m", "dask", role, *flags, *_LOOPBACK],
            cwd=self._folder.name,
            env=os.environ | _ONE_THREAD | {"DASK_TEMPORARY_DIRECTORY": self._folder.name},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


@cache
def shared_cluster():
    """One for all tests, because each new worker must load JAX and Qiskit."""
    return LoopbackCluster()
