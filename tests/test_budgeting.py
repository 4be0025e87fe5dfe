"""Fitting open settings to caps where much of the cost is fixed, and fewer shots save little."""

import numpy as np
import pytest

import qexec

X = np.random.default_rng(0).uniform(-1, 1, (24, 2))
Y = X[:, 0] > 0
DEVICE = {"backend": "aer", "device": "fake_manila", "layers": 2, "holdout": 0}


def fitted(**options):
    forecast = qexec.train(X, Y, dry_run=True, **DEVICE | options)
    assert forecast.over_cap is None
    return forecast, forecast.details["settings"]


@pytest.mark.parametrize("validation", [None, (X, Y)], ids=["plain", "validated"])
@pytest.mark.parametrize("mitigate", [False, True])
@pytest.mark.parametrize("cap", [16, 20, 23])
def test_a_small_cap_is_not_all_spent_on_the_charges_of_jobs(cap, mitigate, validation):
    forecast, settings = fitted(
        max_qpu_seconds=cap, mitigate_readout=mitigate, validation=validation
    )
    assert settings["batch_size"] == len(X)
    assert settings["shots"] >= 4
    assert settings["eval_shots"] >= 32
    assert forecast.qpu_seconds > 0.9 * cap - 3  # The rest is the reserve, and less than a job.


def test_validation_jobs_do_not_starve_the_scoring():
    assert fitted(max_qpu_seconds=100, validation=(X, Y))[1]["eval_shots"] >= 128


def test_a_calibration_that_takes_most_of_the_shots_leaves_many_steps():
    assert fitted(max_shots=20_000, mitigate_readout=True)[0].steps >= 10


def test_shots_are_not_lowered_below_what_twirling_runs_anyway():
    with pytest.warns(qexec.QexecWarning, match="rehearsal"):
        _, settings = fitted(backend="ibmq", twirling=True, steps=6, max_shots=20_000)
    assert (settings["shots"], settings["eval_shots"]) == (16, 128)
