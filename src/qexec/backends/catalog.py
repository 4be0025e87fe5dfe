"""What `qexec backends` shows. It imports no simulator, and contacts no one."""

import json
import os
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# The backends that can be named on the command line, because they need no arguments.
_EXTENSIONS = {
    "pytket-qiskit": "pytket.extensions.qiskit:AerBackend",
    "pytket-qulacs": "pytket.extensions.qulacs:QulacsBackend",
}
_NO_SHOTS = {"pytket-qujax"}


def list_backends() -> list[dict[str, Any]]:
    """For each backend: its name, whether it is ready here, what it needs, and its devices."""
    fakes, account, extensions = _snapshots(), _has_ibm_account(), _installed_extensions()
    live = "--device ibm_NAME" if account else "an IBM account (QISKIT_IBM_TOKEN, or a saved one)"
    others = sorted(extensions - set(_EXTENSIONS) - _NO_SHOTS)
    entries = [
        ("qujax", True, "", []),
        ("aer", True, f"nothing; for live calibration, {live}", fakes),
        ("ibmq", account, f"{live} and a cap; nothing to rehearse on one of aer's devices", []),
        (
            "pytket",
            bool(extensions),
            "--device MODULE:CLASS, or an instance from Python; --max-shots if it is not local"
            + (f"; also installed: {', '.join(others)}" if others else ""),
            [device for package, device in _EXTENSIONS.items() if package in extensions],
        ),
    ]
    return [dict(zip(("backend", "ready", "needs", "devices"), e, strict=True)) for e in entries]


def _snapshots() -> list[str]:
    spec = find_spec("qiskit_ibm_runtime")
    files = (
        Path(spec.origin).parent.glob("fake_provider/backends/*/conf_*.json")
        if spec and spec.origin
        else ()
    )
    return sorted(f"fake_{path.parent.name}" for path in files)


def _has_ibm_account() -> bool:
    """Whether one is set up. Only IBM can say whether it is valid."""
    if os.environ.get("QISKIT_IBM_TOKEN"):
        return True
    try:
        return bool(json.loads((Path.home() / ".qiskit" / "qiskit-ibm.json").read_bytes()))
    except (OSError, ValueError):
        return False


def _installed_extensions() -> set[str]:
    names = (str(each.name).lower().replace("_", "-") for each in distributions())
    return {name for name in names if name.startswith("pytket-")}
