"""`qexec backends`, the profiles, and the guard that keeps the tests offline."""

import socket
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from pytket import Circuit

import qexec
from qexec.backends import catalog
from qexec.backends.catalog import list_backends
from qexec.errors import InputError
from qexec.hardware.chip import snapshot, snapshots

PROFILES = sorted((Path(__file__).parents[1] / "backends").glob("*.toml"))


def listed():
    return {entry["backend"]: entry for entry in list_backends()}


def test_the_list_follows_what_is_set_up(monkeypatch):
    assert [name for name, entry in listed().items() if not entry["ready"]] == ["ibmq"]
    assert "QISKIT_IBM_TOKEN" in listed()["ibmq"]["needs"]
    monkeypatch.setenv("QISKIT_IBM_TOKEN", "made-up")
    assert listed()["ibmq"]["ready"]
    assert "made-up" not in str(listed())


@pytest.mark.filterwarnings("ignore:Properties of fake_")
def test_the_snapshots_that_work_are_listed():
    def works(name):
        try:
            chip = snapshot(name)
        except InputError:
            return False
        return bool(chip.couplers) or len(chip.qubits) == 1

    fakes = listed()["aer"]["devices"]
    assert {"fake_kingston", "fake_manila"} <= set(fakes)
    assert not {"fake_almaden", "fake_cambridge", "fake_kyoto"} & set(fakes)
    assert not any(map(works, snapshots().keys() - set(fakes)))
    assert all(map(works, fakes[::10]))


def test_listing_imports_no_client():
    code = """
import sys
from qexec.backends.catalog import list_backends
list_backends()
assert not {"qiskit", "qiskit_ibm_runtime", "pytket"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_extensions_are_listed_with_what_they_need(monkeypatch):
    installed = {"pytket-braket", "pytket-cirq", "pytket-other", "pytket-qir"}
    monkeypatch.setattr(catalog, "_installed_extensions", lambda: installed)
    entry = listed()["pytket"]
    assert entry["devices"] == ["pytket.extensions.cirq:CirqStateSampleBackend"]
    braket, other = entry["other_devices"].items()
    assert (braket[0], other[0]) == (
        "pytket.extensions.braket:BraketBackend",
        "pytket.extensions.other:CLASS",
    )
    assert "local=true" in braket[1]
    assert "--max-jobs" in other[1]


def test_listed_extensions_can_be_opened():
    for device in listed()["pytket"]["devices"]:
        result = qexec.run(Circuit(1).X(0), backend="pytket", device=device, shots=5)
        assert result.counts.tolist() == [[0, 5]]


@pytest.mark.parametrize("profile", PROFILES, ids=lambda path: path.stem)
def test_each_profile_works(profile, standin):
    named = {"instance": "paid-one"} if "session" in profile.stem else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*rehearsal")
        result = qexec.run(Circuit(1).X(0), profile=profile, shots=200, **named)
    assert result.probabilities[0, 1] > 0.9
    assert len(standin.jobs) == (profile.stem in ("ibm-open-plan", "ibm-session"))


def test_the_guard_records_refusals_here_and_in_subprocesses(refusals):
    """Only the audit event is raised, so nothing could be reached even with no guard."""
    with socket.socket() as sock, pytest.raises(OSError, match="may not reach"):
        sys.audit("socket.connect", sock, ("here.invalid", 443))
    code = "import sys; sys.audit('socket.getaddrinfo', 'there.invalid', 443, 0, 0, 0)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 1
    assert refusals.read_text().split()[1::2] == ["here.invalid", "there.invalid"]
    refusals.write_text("")
