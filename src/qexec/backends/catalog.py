"""What `qexec backends` shows. It imports no simulator, and contacts no one."""

import json
import os
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_REMOTE = "--max-shots and --max-jobs"
# Each extension's backend, and the --device-option values that it needs.
_EXTENSIONS = {
    "pytket-braket": (
        "pytket.extensions.braket:BraketBackend",
        "--device-option local=true; or for a billed device, --device-option with each of "
        f"device, device_type, provider and region, {_REMOTE}",
    ),
    "pytket-cirq": ("pytket.extensions.cirq:CirqStateSampleBackend", ""),
    "pytket-iqm": (
        "pytket.extensions.iqm:IQMBackend",
        f"--device-option with each of device and api_token, {_REMOTE}",
    ),
    "pytket-qiskit": ("pytket.extensions.qiskit:AerBackend", ""),
    "pytket-quantinuum": (
        "pytket.extensions.quantinuum:QuantinuumBackend",
        "--device-option device_name=H2-1LE, and its pecos extra",
    ),
    "pytket-qulacs": ("pytket.extensions.qulacs:QulacsBackend", ""),
}
_UNKNOWN = f"--device-option for each constructor argument, {_REMOTE}"
# These give no counts, or have no backend.
_NO_SHOTS = {"pytket-pecos", "pytket-phir", "pytket-qir", "pytket-qujax"}
# Every two-qubit gate had failed its calibration when the snapshot was taken.
_BROKEN_SNAPSHOTS = {"fake_kyoto"}


def list_backends() -> list[dict[str, Any]]:
    """For each backend: its name, whether it is ready here, what it needs, and its devices.

    `devices` work as they are. `other_devices` maps each of the rest to what it needs.
    """
    account = _has_ibm_account()
    live = "--device ibm_NAME" if account else "an IBM account (QISKIT_IBM_TOKEN, or a saved one)"
    extensions = dict(
        _EXTENSIONS.get(package, (f"{package.replace('-', '.extensions.', 1)}:CLASS", _UNKNOWN))
        for package in sorted(_installed_extensions() - _NO_SHOTS)
    )
    entries: list[tuple[Any, ...]] = [
        ("qujax", True, "", [], {}),
        ("aer", True, f"nothing; for live calibration, {live}", _snapshots(), {}),
        ("ibmq", account, f"{live} and a cap; nothing to rehearse on one of aer's devices", [], {}),
        (
            "pytket",
            bool(extensions),
            "--device MODULE:CLASS, or an instance from Python",
            [device for device, needs in extensions.items() if not needs],
            {device: needs for device, needs in extensions.items() if needs},
        ),
    ]
    keys = "backend", "ready", "needs", "devices", "other_devices"
    return [dict(zip(keys, entry, strict=True)) for entry in entries]


def _snapshots() -> list[str]:
    """Those that have the gates which qexec compiles to."""
    spec = find_spec("qiskit_ibm_runtime")
    files = (
        Path(spec.origin).parent.glob("fake_provider/backends/*/conf_*.json")
        if spec and spec.origin
        else ()
    )
    names = {
        f"fake_{path.parent.name}"
        for path in files
        if {"rz", "sx", "x"} <= set(json.loads(path.read_bytes())["basis_gates"])
    }
    return sorted(names - _BROKEN_SNAPSHOTS)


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
