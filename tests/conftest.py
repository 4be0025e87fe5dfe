"""Keeps every test, and every Python process that it starts, off the network and IBM accounts."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from standin import guard

_FOREIGN = ("QISKIT_IBM_", "IAM_", "GLOBAL_SEARCH_", "GLOBAL_CATALOG_", "VCAP_")


def pytest_configure(config):
    """Before any test module is imported, since IBM's client finds the home folder on import."""
    home = Path(tempfile.mkdtemp(prefix="qexec-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    for name in list(os.environ):
        if name.startswith(_FOREIGN) or name.lower().endswith("_proxy"):
            del os.environ[name]
    (home / "empty.env").touch()
    (home / "refusals").touch()
    paths = [str(Path(guard.__file__).parent / "site"), os.environ.get("PYTHONPATH")]
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ |= {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "XDG_CONFIG_HOME": str(home / "config"),
        "XDG_STATE_HOME": str(home / "state"),
        "IBM_CREDENTIALS_FILE": str(home / "empty.env"),
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        guard.VARIABLE: str(home / "refusals"),
    }
    guard.install()


@pytest.fixture(autouse=True)
def refusals():
    """The file in which the guard records what it has refused."""
    record = Path(os.environ[guard.VARIABLE])
    yield record
    refused = record.read_text()
    record.write_text("")
    assert not refused, f"The test tried to use the network:\n{refused}"


@pytest.fixture
def quick(monkeypatch, tmp_path):
    """No waiting between tries, and a default journal folder of the test's own."""
    monkeypatch.setenv("QEXEC_WAIT_SCALE", "0.001")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def standin(monkeypatch, quick):
    """IBM's service on loopback, with every host of IBM's client pointed at it."""
    from standin.clock import link
    from standin.server import StandIn

    server = StandIn()
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv(
        "USAGE_DATA_OPT_OUT", "True"
    )  # Else the client walks the stack on each call.
    monkeypatch.delenv("QEXEC_WAIT_SCALE")
    link(server.wait, monkeypatch.setattr)
    yield server
    server.stop()
