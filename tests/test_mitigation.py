"""Mitigated shots: costs and gradients have the right mean, and users see probabilities."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from pytket import Circuit
from qiskit_aer.noise import NoiseModel, ReadoutError
from scipy.stats import multinomial
from sympy import symbols

import qexec
from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.measurements.samples import CALIBRATION_SHOTS, Samples
from qexec.objectives.classification import classification
from qexec.objectives.decoding import Decoding
from qexec.objectives.intervals import intervals, survival_intervals
from qexec.training.optimizers import DIFFERENTIATORS
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split

W, X0 = symbols("w x0")
FLIPS = np.array([[0.04, 0.12], [0.1, 0.06]])
READING = np.kron(*([[1 - a, b], [a, 1 - b]] for a, b in FLIPS))
TWO_BITS, POST_SELECTED = Template(2, (), (0, 1)), Template(2, (), (0,), ((1, 0),))
YORKTOWN = {"backend": "aer", "device": "fake_yorktown", "mitigate_readout": True, "seed": 0}
CALIBRATION_ERROR = 4 * np.sqrt(0.1 / CALIBRATION_SHOTS)


@pytest.fixture(scope="module")
def coin():
    """A model whose probability of class 1 is sin(pi x / 2) squared."""
    circuit = Circuit(1).Ry(W * X0, 0)
    return qexec.train(
        [[0], [1]] * 2, [0, 1] * 2, circuit=circuit, init=[1], steps=0, holdout=0
    ).model


@pytest.fixture(scope="module")
def misreading():
    noise = NoiseModel()
    noise.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.1, 0.9]]))
    return {"backend": "aer", "noise_model": noise, "mitigate_readout": True, "seed": 0}


def mitigated(form, counts):
    return Samples.of_counts(form, np.arange(len(counts)), counts)._replace(flips=FLIPS).tally()


def every_result(form, true, shots):
    """The mitigated tally of each way that the shots can fall, and its chance."""
    firsts = itertools.product(range(shots + 1), repeat=3)
    counts = np.array([(*first, shots - sum(first)) for first in firsts if sum(first) <= shots])
    tally = mitigated(form, counts)
    return tally, multinomial.pmf(counts, shots, READING @ true)


def mean_cost(name, decoding, tally, chances):
    cost = classification(name, decoding, tally.counts.shape[1], exact=False)
    values = cost.costs(tally, np.zeros(len(chances), int))
    return np.average(values, weights=chances * ~cost.starved(tally))


@pytest.mark.parametrize(
    ("decoding", "classes"),
    [
        (Decoding(2), [0.9, 0.1]),
        (Decoding(3), [0.9 + 0.1 / 3, 0.1 / 3, 0.1 / 3]),
        (Decoding(3, "modulo"), [1, 0, 0]),
        (Decoding(2, ((0,), (1,), (1,), (0, 1))), [0.95, 0.05]),
    ],
)
def test_costs_have_their_exact_value_as_their_mean(decoding, classes):
    results = every_result(TWO_BITS, [0.9, 0, 0, 0.1], 3)
    brier = np.sum((classes - np.eye(len(classes))[0]) ** 2)
    assert mean_cost("brier", decoding, *results) == pytest.approx(brier, abs=1e-12)
    assert mean_cost("hamming", decoding, *results) == pytest.approx(1 - classes[0])
    assert mean_cost("bitwise-hamming", decoding, *results) == pytest.approx(0.2)


def test_post_selection_leaves_much_less_bias_than_the_plain_ratio_has():
    tally, chances = every_result(POST_SELECTED, [0.45, 0.05, 0.05, 0.45], 24)
    full = ~tally.empty
    plain = np.average(tally.counts[full, 1] / tally.kept[full], weights=chances[full]) - 0.1
    assert abs(mean_cost("hamming", Decoding(2), tally, chances) - 0.1) < abs(plain) / 5
    assert mean_cost("brier", Decoding(2), tally, chances) == pytest.approx(0.02, abs=0.003)


@pytest.mark.parametrize("shots", [4, 24])
@pytest.mark.parametrize("true", [[0.5, 0, 0, 0.5], [0.1, 0.4, 0.2, 0.3], [0, 0, 1, 0]])
def test_intervals_cover_the_truth(true, shots):
    def coverage(bounds, truth):
        return chances @ ((bounds[0] <= truth) & (truth <= bounds[1]))

    tally, chances = every_result(TWO_BITS, true, shots)
    assert coverage(intervals(tally, Decoding(3), 0.05), np.add(true[:3], true[3] / 3)).min() > 0.94
    tally, chances = every_result(POST_SELECTED, true, shots)
    survival = sum(true[::2])
    assert (
        coverage(intervals(tally, Decoding(2), 0.05), np.divide(true[::2], survival)).min() > 0.94
    )
    assert coverage(survival_intervals(tally, 0.05), survival) > 0.94


def test_intervals_are_not_much_wider_than_the_estimates_scatter():
    counts = np.random.default_rng(0).multinomial(1000, READING @ [0.2, 0.3, 0.2, 0.3], 2000)
    tally = mitigated(POST_SELECTED, counts)
    low, high = intervals(tally, Decoding(2), 0.05)
    assert 1 < np.mean(high - low) / (2 * 1.96 * tally.probabilities[:, 0].std()) < 1.15


def test_pooled_rows_equal_one_row_with_all_their_shots():
    counts = np.array([[5, 0, 1, 2], [0, 9, 30, 1]])
    parts = mitigated(POST_SELECTED, counts)
    whole = mitigated(POST_SELECTED, counts.sum(0)[None])
    for pooled, expected in zip(parts.pooled(np.zeros(2, int))[:5], whole[:5], strict=True):
        np.testing.assert_allclose(pooled, expected)


def test_a_certain_outcome_costs_nothing_at_sixteen_shots(coin):
    inputs, options = np.ones((4000, 1)), YORKTOWN | {"shots": 16}
    for cost in ("hamming", "brier", lambda p, label: 1 - p[0, label]):
        found = coin.evaluate(inputs, np.ones(4000, int), cost=cost, **options).cost
        assert abs(found) < CALIBRATION_ERROR
    seen = qexec.run(Circuit(1).Ry(X0, 0), {X0: inputs[:, 0]}, **options)
    for probabilities in (
        coin.predict_proba(inputs, **options),
        seen.probabilities,
        seen.counts / 16,
    ):
        assert probabilities.min() == 0 and probabilities.max() == pytest.approx(1)
        np.testing.assert_allclose(probabilities.sum(1), 1)


def test_a_logarithm_of_the_users_own_gets_no_negative_share(coin, misreading):
    def cost(probabilities, labels):
        return -jnp.log(probabilities[0, labels] + 1e-3)

    score = coin.evaluate(np.ones((50, 1)), np.zeros(50, int), cost=cost, shots=4, **misreading)
    assert 1 < score.cost <= -np.log(1e-3)


@pytest.mark.parametrize(("name", "cost"), [("spsa", "hamming"), ("shift", "brier")])
def test_gradients_from_two_shots_are_unbiased(coin, name, cost):
    """At this angle the probes' probabilities are near 0 and 1, where clipping would bite."""
    rows, weights = np.arange(20_000), np.array([0.5], "f4")
    split = Split(coin.model.encode(Dataset(np.ones((len(rows), 1)))), np.ones(len(rows), int))
    scoring = coin.objective(cost, exact=False)
    problem = Problem(coin.model, split, None, scoring, qexec.backend(**YORKTOWN), 0)
    plan = Plan(name, 1, len(rows), 0.1, perturbation=0.5, shots=2)
    gradient = DIFFERENTIATORS[name](problem)(weights, rows, plan, 0).gradient[0]
    assert gradient == pytest.approx(-np.pi / (2 if cost == "hamming" else 1), rel=0.035)


def test_extra_shots_cannot_narrow_an_interval_below_the_calibrations_error(coin):
    found = coin.infer([[0.5]], shots=16, extra_shots=10**8, **YORKTOWN)
    low, high = (bound[0, 0] for bound in found.interval)
    assert found.kept[0] > 10**7 and low < 0.5 < high
    assert high - low > CALIBRATION_ERROR / 4


def test_check_does_not_take_clipping_for_bias(coin):
    assert qexec.check(coin, np.ones((4000, 1)), shots=16, **YORKTOWN).agrees
    raw = YORKTOWN | {"mitigate_readout": False}
    assert qexec.check(coin, np.ones((4000, 1)), shots=16, **raw).biased
