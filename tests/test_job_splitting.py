"""Splitting, and recognising a repeated request."""

from collections import Counter

import numpy as np
import pytest
from pytket import Circuit
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots
from sympy import Symbol

import qexec
from qexec.budget.usage import Usage
from qexec.circuits.template import Gate, Template, Wait
from qexec.measurements.request import Batch
from qexec.providers.chunking import forecast, split
from qexec.providers.device import Limits, Pub
from qexec.providers.ibm.job_limits import JobStyle, ibm_limits
from qexec.providers.identity import Subject, fingerprints


def test_jobs_hold_every_shot_once_keep_the_limits_and_add_up_to_the_forecast():
    rng = np.random.default_rng(0)
    for _ in range(300):
        sets, executions, seconds, size = rng.integers(5, 60, 4).tolist()
        limits = Limits(sets, 50, executions, seconds, (size,), lambda c, _: (c,), int, 2.0)
        rows, shots = rng.integers(1, 20, rng.integers(1, 5)), int(rng.integers(1, 80))
        pubs = [Pub(int(rng.integers(5)), np.zeros((n, 1)), rng.uniform(0.1, 1)) for n in rows]
        chunks, given = split(pubs, shots, limits), Counter()
        for chunk in chunks:
            usage, parts = chunk.usage(pubs, limits), chunk.of(pubs)
            assert usage.shots <= executions
            assert usage.qpu_seconds <= seconds + 2 + 1e-9
            assert sum(len(part.values) for part in parts) <= sets
            assert sum(len(part.values) * part.circuit for part in parts) <= size
            for pub, start, stop in chunk.pieces:
                given.update({(pub, row): chunk.shots for row in range(start, stop)})
        assert given == {(pub, row): shots for pub, n in enumerate(rows) for row in range(n)}
        total = sum((chunk.usage(pubs, limits) for chunk in chunks), Usage())
        assert forecast(pubs, shots, limits) == Usage(
            len(chunks), total.shots, pytest.approx(total.qpu_seconds)
        )


def test_a_huge_forecast_lists_no_jobs():
    pubs = [Pub(None, np.empty((20_000_000, 0)))]
    assert forecast(pubs, 10**9, Limits(executions=10**7)) == Usage(2 * 10**9, 2 * 10**16)


def test_twirling_rounds_shots_as_ibms_client_does():
    executed = ibm_limits(JobStyle(twirling=True)).executed_shots
    for shots in [*range(1, 3000), 99_999, 10_000_000]:
        assert executed(shots) == np.prod(calculate_twirling_shots(shots, "auto", "auto"))


def fingerprint(angles, *more, form=2):
    template = Template(1, (Gate("Ry", (0,), (None,)),) * angles.shape[1] + more, (0,))
    batch = Batch((template,), np.zeros(len(angles), int), angles)
    return fingerprints(Subject(batch), ("ibm_manila", 16, 0, "step", 3))[form]


def test_a_fingerprint_forgives_rounding_and_nothing_else():
    rng = np.random.default_rng(1)
    angles = rng.uniform(-4, 4, (200, 45))
    stored = fingerprint(angles)
    assert stored.matches(fingerprint(angles.astype(np.float32) * np.float32(1 + 3e-7)))
    for column in range(45):
        changed = angles.copy()
        changed[rng.integers(200), column] += 1e-3
        assert not stored.matches(fingerprint(changed))
    for other in (angles[::-1], angles[:, ::-1], angles[1:], -angles):
        assert not stored.matches(fingerprint(other))
    assert not fingerprint(angles + 1.7e9).matches(fingerprint(angles + 1.7e9 + 0.5))
    barriers = [
        Gate("Barrier", (0,), wait=wait) for wait in (None, Wait(1e-7, "s"), Wait(2e-7, "s"))
    ]
    assert len({stored.digest, *(fingerprint(angles, gate).digest for gate in barriers)}) == 4


def test_fingerprints_are_fixed_for_good():
    """Journals hold them. The first is what the first release wrote."""
    angles, gate = np.array([[0.25, 1.5]]), Gate("Rz", (0,), (0.5,))
    first, second = (fingerprint(angles, gate, form=form) for form in (1, 2))
    assert (first.digest, second.digest) == (
        "59b348c494c000582f6ca7e3fca0ed6c",
        "65a200ada297ae6a10afe31b7d68c7e6",
    )
    assert first.sketch[1].tolist() == pytest.approx(
        [1.52069, 0.95453, -0.68572, 1.11953], abs=1e-5
    )
    assert second.sketch[1].tolist() == pytest.approx([1.0, -0.37438, 1.39257, 0.59604], abs=1e-5)


@pytest.mark.parametrize(
    ("device", "qubits", "sets", "shots", "billed"),
    [
        *[(device, 8, 592, 512, 85) for device in ("fez", "kingston", "marrakesh")],
        ("marrakesh", 12, 20_250, 384, 2308),
        ("kingston", 2, 1000, 100, 27.6),
    ],
)
def test_the_forecast_is_never_below_a_public_record(device, qubits, sets, shots, billed):
    """Even for the shallowest circuit of that width, which the records' circuits were not."""
    circuit = Circuit(qubits)
    for qubit in range(qubits):
        circuit.Ry(Symbol("a"), qubit)
    options = {"backend": "aer", "device": f"fake_{device}", "shots": shots, "dry_run": True}
    seconds = qexec.run(circuit, {"a": np.zeros(sets)}, **options).qpu_seconds
    assert billed <= seconds < 1.25 * billed
