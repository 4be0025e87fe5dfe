"""Gauss-Newton against finite differences, and the rule that ends a run on shots."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from pytket import Circuit
from sympy import symbols

import qexec
from qexec.circuits.normalise import normalise
from qexec.gradients.jacobian import ShiftedJacobian
from qexec.measurements.request import Batch, Request
from qexec.support.randomness import Key
from qexec.training.plan import Plan
from qexec.training.stopping import stopped_paying

NEWTON = {"optimizer": "gauss-newton"}
A, B, C = symbols("a b c")
SELECTED = Circuit(3).Ry(A, 0).Ry(B, 1).CX(0, 2).CRy(C, 1, 2).H(0)
POINTS = np.random.default_rng(0).uniform(-1, 1, (200, 2))
SIDES = (POINTS[:, 0] > POINTS[:, 1] ** 2 - 0.3).astype(int)


def conditional(angles):
    circuit = SELECTED.copy()
    circuit.symbol_substitution(dict(zip((A, B, C), angles, strict=True)))
    joint = abs(circuit.get_statevector().reshape(4, 2)[:, 0]) ** 2
    return joint / joint.sum()


@pytest.mark.parametrize("options", [{}, {"engine": "qujax"}, {"shots": 400}])
def test_the_jacobian_and_its_noise_are_those_of_the_conditional_probabilities(options):
    angles, rows = np.array([0.3, 0.6, 0.4]), 2000 if "shots" in options else 1
    directions = np.random.default_rng(1).normal(size=(4, 2))
    rises = [conditional(angles + h) - conditional(angles - h) for h in 1e-5 * np.eye(3)]
    expected = np.array(rises) / 2e-5 @ directions
    template = normalise(SELECTED, [0, 1], {2: 0}).template
    prober, shapes = ShiftedJacobian(qexec.backend(**options), [template]), np.zeros(rows, int)
    batch = Batch((template,), shapes, np.tile(angles, (rows, 1)))
    _, slopes, noise = prober.jacobian(
        Request(batch, options.get("shots", 0), Key(0, "t")), directions
    )
    found = np.stack([prober.from_forms(shapes, part, 3) for part in slopes.transpose(2, 0, 1)], 2)
    assert (abs(found.mean(0) - expected) <= 1e-4 + 5 * found.std(0) / rows**0.5).all()
    # The scatter also holds that of the survival, which only rescales a row.
    assert noise.mean(0).sum() == pytest.approx(slopes.var(0).sum(), rel=0.15)


@pytest.mark.parametrize(
    "options", [{}, {"backend": "aer", "batch_size": 60}, {"shots": 4, "cost": "hamming"}]
)
def test_it_classifies_in_a_few_jobs(options):
    run = qexec.train(POINTS, SIDES, steps=14, penalty=1e-4, layers=2, **NEWTON, **options)
    assert run.summary["train_accuracy"] > 0.9 and run.summary["jobs"] in (0, 15)
    assert run.model.cost == options.get("cost", "brier")


def test_it_fits_numbers_and_post_selected_circuits():
    numbers = np.sin(POINTS[:, 0]) + POINTS[:, 1] / 2
    run = qexec.train(POINTS, numbers, task="regression", shots=8, steps=15, penalty=0, **NEWTON)
    assert run.summary["test_r2"] > 0.95
    x = symbols("x0")
    circuit = Circuit(2).H(1).Ry(A * x + B, 0).CRy(C, 1, 0)
    given = {"circuit": circuit, "postselect": {1: 1}, "shots": 16, "steps": 12} | NEWTON
    assert qexec.train(POINTS[:, :1], POINTS[:, 0] > 0.2, **given).summary["test_accuracy"] > 0.9


def test_thousands_of_weights_need_no_matrix_of_them():
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(40, 600))
    given = {"steps": 8, "penalty": 1e-3, "layers": 5, "holdout": 0} | NEWTON
    qexec.train(rows[:, :2], rows[:, 0] > 0, **given)  # So that loading is not counted.
    tracemalloc.start()
    run = qexec.train(rows, rows[:, 0] > 0, **given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (size := len(run.model.weights)) > 4000 and peak < size**2
    assert run.summary["train_accuracy"] > 0.95


def test_a_device_gets_eight_shots_a_circuit_whatever_the_cap():
    given = {"backend": "aer", "device": "fake_kingston", "max_shots": 60_000, "dry_run": True}
    forecast = qexec.train("donut", **given, **NEWTON)
    assert forecast.details["settings"]["shots"] == 8 and not forecast.over_cap


@pytest.mark.parametrize("cost", ["cross-entropy", lambda p, y: p[:, 0] ** 3])
def test_a_cost_that_is_not_squared_is_refused(cost):
    with pytest.raises(qexec.InputError, match="squared cost"):
        qexec.train("donut", cost=cost, **NEWTON)


def stops_at(costs, **settings):
    plan = replace(Plan("spsa", 299, 1, 1, least_gain=0.01, flat_steps=100), **settings)
    return next((n for n in range(len(costs)) if stopped_paying(costs[:n], plan)), None)


@pytest.mark.parametrize("seed", range(5))
def test_the_rule_tells_a_falling_cost_from_a_flat_one(seed):
    noise, steps = np.random.default_rng(seed).normal(0, 0.02, 300), np.arange(300)
    assert stops_at(0.2 + noise, flat_steps=20) < 29
    assert stops_at(0.5 - 0.001 * steps + noise) is None
    assert stops_at(np.where(steps < 70, 0.5, 0.5 - 0.002 * (steps - 70)) + noise) is None
    assert 40 < stops_at(0.2 + 0.3 * np.exp(-steps / 8) + noise) < 200
    assert 20 <= stops_at(0.5 * np.exp(-steps / 10) + noise / 4, good_cost=0.06) < 40


@pytest.fixture(scope="module")
def good():
    return qexec.train(POINTS, SIDES, penalty=1e-4, layers=2).model


def test_fine_tuning_a_good_model_stops_soon_unless_steps_are_given(good):
    given = {"init": good, "shots": 16}
    forecast, run = (qexec.train(POINTS, SIDES, dry_run=dry, **given) for dry in (True, False))
    assert run.summary["status"] == "converged" and run.summary["jobs"] <= 30 < forecast.jobs
    assert forecast.details["upper_bound"]
    assert qexec.train(POINTS, SIDES, steps=40, **given).summary["steps"] == 40
    assert (
        qexec.train(POINTS, SIDES, max_steps=40, **given).summary["steps"] == run.summary["steps"]
    )


@pytest.mark.parametrize("options", [{}, NEWTON])
def test_a_resumed_run_stops_where_an_uninterrupted_one_does(good, options, tmp_path):
    given = {"init": good, "shots": 4, "batch_size": 40} | options
    whole = qexec.train(POINTS, SIDES, **given)

    def interrupt(progress):
        if progress.step == 9:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qexec.train(POINTS, SIDES, out=tmp_path / "run", callback=interrupt, **given)
    for _ in range(2):
        resumed = qexec.resume(tmp_path / "run")
        assert resumed.history == whole.history and resumed.summary["status"] == "converged"
    assert (resumed.model.weights == whole.model.weights).all()
    more = whole.summary["steps"] + 3
    assert qexec.resume(tmp_path / "run", steps=more).summary["steps"] == more


def test_a_dry_run_on_a_device_gives_the_wall_time_and_a_setting_with_fewer_jobs():
    given = {"backend": "aer", "device": "fake_kingston", "tiles": "auto", "dry_run": True}
    forecast = qexec.train("donut", **given)
    # IBM accepts five jobs a minute, and the first five at once.
    assert forecast.jobs == 300 and forecast.details["least_wall_seconds"] == 59 * 60
    advice = eval(f"dict({forecast.details['for_fewer_jobs']})")
    assert qexec.train("donut", **given, **advice).jobs == 30


def test_a_higher_bound_extends_a_run_until_it_converges(good, tmp_path, capsys):
    given = {"init": good, "shots": 4, "batch_size": 40}
    whole = qexec.train(POINTS, SIDES, **given)
    short = qexec.train(POINTS, SIDES, max_steps=5, out=tmp_path / "run", **given)
    assert qexec.resume(short, max_jobs=100).summary["steps"] == 5
    assert "give a higher max_steps" in capsys.readouterr().err
    longer = qexec.resume(short, max_steps=90)
    assert longer.summary["status"] == "converged"
    assert (longer.model.weights == whole.model.weights).all()
    with pytest.raises(qexec.errors.InputError, match="takes all of them"):
        qexec.resume(short, steps=95, max_steps=99)


@pytest.mark.parametrize("optimizer", ["gauss-newton", "spsa-classic"])
def test_one_shot_for_a_squared_cost_is_refused(optimizer):
    with pytest.raises(qexec.errors.InputError, match="One shot cannot"):
        qexec.train("circle", optimizer=optimizer, cost="brier", shots=1, dry_run=True)


def test_fine_tuning_warns_before_it_swaps_the_cost():
    given = {"init": qexec.train("circle", steps=1, **NEWTON), "shots": 8, "dry_run": True}
    with pytest.warns(qexec.errors.QexecWarning, match="trained on the Brier cost"):
        qexec.train("circle", **given)
    for chosen in ({"cost": "hamming"}, NEWTON):
        assert qexec.train("circle", **given, **chosen).jobs
