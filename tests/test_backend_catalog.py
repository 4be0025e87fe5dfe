"""`qexec backends`, the profiles, and the guard that keeps the tests offline."""

import socket
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from pytket import Circuit

import qexec
from qexec.backends.catalog import list_backends
from qexec.backends.chips.chip import snapshot

PROFILES = sorted((Path(__file__).parents[1] / "backends").glob("*.toml"))


def listed():
    return {entry["backend"]: entry for entry in list_backends()}


def test_the_list_follows_what_is_set_up(monkeypatch):
    assert [name for name, entry in listed().items() if not entry["ready"]] == ["ibmq"]
    assert "QISKIT_IBM_TOKEN" in listed()["ibmq"]["needs"]
    monkeypatch.setenv("QISKIT_IBM_TOKEN", "made-up")
    assert listed()["ibmq"]["ready"]
    assert "made-up" not in str(listed())


def test_listed_devices_can_be_opened():
    fakes = listed()["aer"]["devices"]
    assert {"fake_kingston", "fake_manila"} <= set(fakes)
    assert snapshot(fakes[0]).name == fakes[0]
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
