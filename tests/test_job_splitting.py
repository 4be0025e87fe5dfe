"""Splitting, and recognising a repeated request."""

from collections import Counter

import numpy as np
import pytest
from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots

from qexec.backends.budget import Usage
from qexec.backends.ibm.limits import ibm_limits
from qexec.backends.jobs.content import Content
from qexec.backends.jobs.device import Limits, Pub
from qexec.backends.jobs.splitting import forecast, split
from qexec.options import BackendOptions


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
    executed = ibm_limits(BackendOptions.parse(twirling=True)).executed_shots
    for shots in [*range(1, 3000), 99_999, 10_000_000]:
        assert executed(shots) == np.prod(calculate_twirling_shots(shots, "auto", "auto"))


def test_content_forgives_rounding_and_nothing_else():
    rng = np.random.default_rng(1)
    angles = rng.uniform(-4, 4, (200, 45))
    stored = Content.of("shape", [angles])
    assert stored.matches(Content.of("shape", [angles.astype(np.float32) * np.float32(1 + 3e-7)]))
    for column in range(45):
        changed = angles.copy()
        changed[rng.integers(200), column] += 1e-3
        assert not stored.matches(Content.of("shape", [changed]))
    for other in (angles[::-1], angles[:, ::-1], angles[1:], -angles):
        assert not stored.matches(Content.of("shape", [other]))
    assert not stored.matches(Content.of("another shape", [angles]))
