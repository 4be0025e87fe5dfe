"""Running a contestant in its own process, for cold times, peak memory and a time limit.

A parent's memory counts towards its child's peak, so scripts that use this import nothing heavy.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

_MARK = "figures: "


class Process(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str
    failure: str | None


def run_process(
    command: list, limit: float = 600, cwd: Path | None = None, path: str | None = None
) -> Process:
    """`path` goes before the rest of PYTHONPATH."""
    paths = os.pathsep.join(filter(None, (path, os.environ.get("PYTHONPATH"))))
    words, variables = list(map(str, command)), os.environ | {"PYTHONPATH": paths}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        child = subprocess.Popen(words, stdout=output, stderr=errors, cwd=cwd, env=variables)
        timer = threading.Timer(limit, child.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(child.pid, 0)
        finally:
            timer.cancel()
        elapsed, failure = time.perf_counter() - began, None
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode and elapsed >= limit:
            failure = f"passed the {limit:g} s limit"
        elif child.returncode:
            print(errors.read()[-2000:], file=sys.stderr)
            failure = f"failed with status {child.returncode}"
        return Process(elapsed, _bytes(usage.ru_maxrss), output.read(), failure)


def isolated(
    worker: Callable[..., Iterator[dict]],
    *arguments,
    limit: float = 600,
    python: str = sys.executable,
    path: str | None = None,
) -> dict:
    """All that `worker` yielded, even if it was stopped, with `process`, `peak` and `failure`."""
    module = Path(worker.__code__.co_filename).stem
    command = [python, __file__, module, worker.__name__, json.dumps(arguments)]
    process = run_process(command, limit, path=path)
    figures = {"process": process.seconds, "peak": process.peak_bytes, "failure": process.failure}
    for line in process.output.splitlines():
        if line.startswith(_MARK):
            figures |= json.loads(line.removeprefix(_MARK))
    return figures


def peer_home(name: str) -> dict:
    """Keywords of `isolated` that find a peer which is installed apart from qexec."""
    python = os.environ.get("MINDQUANTUM_PYTHON") if name.startswith("mindquantum") else None
    return {"python": python} if python else {"path": os.environ.get("PEERS_PATH")}


def import_seconds(*modules: str) -> float:
    began = time.perf_counter()
    for module in modules:
        importlib.import_module(module)
    return time.perf_counter() - began


def peak_bytes() -> int:
    """Of this process so far."""
    import resource

    return _bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _bytes(max_rss: int) -> int:
    return max_rss if sys.platform == "darwin" else max_rss * 1024


def _work(module: str, name: str, arguments: str) -> None:
    try:
        for figures in getattr(importlib.import_module(module), name)(*json.loads(arguments)):
            print(_MARK + json.dumps(figures), flush=True)
    except ModuleNotFoundError as error:
        print(_MARK + json.dumps({"failure": f"missing ({error.name})"}))


if __name__ == "__main__":
    _work(*sys.argv[1:])
