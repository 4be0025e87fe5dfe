"""How near `qexec.minimize` and its peers come to a ground state, on equal shots."""

from functools import cache, partial
from itertools import product

import hamiltonians
import numpy as np
import pennylane as qml
from qiskit_algorithms.optimizers import NFT, QNSPSA, SPSA
from qiskit_algorithms.utils import algorithm_globals
from sampled_energy import SampledEnergy
from timing import header, row
from workloads import to_pytket

import qexec

SHOTS, JOBS, STARTS, SEARCH_STARTS = 1_230_000, 60, range(20), range(1000, 1005)
_CALIBRATION, _FIRST_STEPS = 50, (0.002, 0.005, 0.01, 0.02, 0.05, 0.15, 0.5)


def _qexec(energy, start, budget, seed):
    circuit, symbols = to_pytket(hamiltonians.ansatz(energy.n))
    names = list(map(str, symbols))
    init, caps = (
        dict(zip(names, start / np.pi, strict=True)),
        {"max_shots": budget, "max_jobs": JOBS},
    )
    run = qexec.minimize(circuit, energy.terms, init=init, backend="aer", seed=seed, **caps)
    end, energy.spent = np.pi * np.array([run.parameters[k] for k in names]), run.summary["shots"]
    gap = run.minimum - energy.ground - energy.error(end)
    assert abs(gap) < 5 * run.summary["standard_error"], "The two simulators disagree."
    return end, run.summary["jobs"]


def _nft(energy, start, budget, seed, shots, reset_interval):
    optimiser = NFT(maxfev=budget // shots - 3, reset_interval=reset_interval)
    found = optimiser.minimize(energy.cost(shots), start)
    return found.x, found.nit + 1


def _spsa(energy, start, budget, seed, shots, first_step, perturbation):
    cost, steps = energy.cost(shots), (budget // shots - _CALIBRATION - 1) // 2
    gains = _calibrated(cost, start, steps, first_step, perturbation)
    return SPSA(steps, last_avg=max(steps // 20, 1), **gains).minimize(cost, start).x, steps + 2


def _qn_spsa(energy, start, budget, seed, shots, first_step, regularization, perturbation):
    """A step takes three energies and four fidelities. Blocking first takes 26 energies."""
    cost, steps = energy.cost(shots), (budget // shots - _CALIBRATION - 27) // 7
    gains = _calibrated(cost, start, steps, first_step, perturbation)
    fidelity = energy.fidelity(shots, np.random.default_rng(seed))
    optimiser = QNSPSA(fidelity, steps, regularization=regularization, **gains)
    return optimiser.minimize(cost, start).x, 2 * steps + 2


def _calibrated(cost, start, steps, first_step, perturbation) -> dict:
    """With Spall's stability constant of a tenth of the steps, and `first_step` in radians."""
    offset = steps / 10
    gains = SPSA.calibrate(cost, start, perturbation, offset, first_step * (1 + offset) ** 0.602)
    return dict(zip(("learning_rate", "perturbation"), gains, strict=True))


class _ShotAdaptive(qml.ShotAdaptiveOptimizer):
    """With the statistics of a QNode's single-shot gradients, drawn without a QNode."""

    def compute_grad(self, objective_fn, args, kwargs):
        means, variances = objective_fn.slopes(np.asarray(args[0]), np.asarray(self.s[0]))
        return [means], [variances]


def _shot_adaptive(energy, start, budget, seed, min_shots, rate):
    """`rate` is in units of one over the Lipschitz constant, and must be below 2."""
    weights = [weight for text, weight in energy.terms.items() if text]
    optimiser = _ShotAdaptive(min_shots, stepsize=rate / np.abs(weights).sum())
    optimiser.check_learning_rate(weights)
    angles, samples = qml.numpy.array(start), min_shots * len(start)
    while energy.spent + 2 * energy.n_settings * samples <= budget:
        angles = optimiser.step(energy, angles)
        samples = int(optimiser.s[0].sum())
    return np.asarray(angles), optimiser.k


# Each setting has a ladder of values, and the search begins in the middle of it.
CONTESTANTS = {
    "qexec": (_qexec, {}),
    "NFT": (_nft, {"shots": (128, 256, 512, 1024, 2048), "reset_interval": (1, 4, 32, 128)}),
    "SPSA": (
        _spsa,
        {"first_step": _FIRST_STEPS, "perturbation": (0.1, 0.2, 0.4, 0.6), "shots": (512, 128)},
    ),
    "QN-SPSA": (
        _qn_spsa,
        {
            "first_step": _FIRST_STEPS,
            "regularization": (0.01, 0.1, 0.5, 2),
            "perturbation": (0.1, 0.2, 0.4),
            "shots": (1024, 256),
        },
    ),
    "ShotAdaptive": (
        _shot_adaptive,
        {"rate": (0.25, 0.5, 1.0, 1.5, 1.9), "min_shots": (2, 8, 16, 32, 128)},
    ),
}


def _searched(outcomes, ladders: dict[str, tuple]) -> dict:
    """Move each setting along its ladder, while the geometric mean of the errors falls."""

    def settings(rungs: tuple[int, ...]) -> dict:
        return {name: ladders[name][rung] for name, rung in zip(ladders, rungs, strict=True)}

    @cache
    def score(rungs: tuple[int, ...]) -> float:
        return np.log(outcomes(SEARCH_STARTS, settings(rungs))[0]).mean()

    best = tuple(len(ladder) // 2 for ladder in ladders.values())
    for (at, ladder), way in product(enumerate(ladders.values()), (-1, 1)):
        while 0 <= best[at] + way < len(ladder):
            moved = (*best[:at], best[at] + way, *best[at + 1 :])
            if score(moved) >= score(best):
                break
            best = moved
    return settings(best)


def _outcomes(method, energy: SampledEnergy, budget: int, seeds, settings: dict) -> np.ndarray:
    """The true error, the jobs and the shots of a run from each seed's uniform start."""
    found = []
    for seed in seeds:
        start = np.random.default_rng(seed).uniform(0, 2 * np.pi, 8 * energy.n)
        energy.restart(seed)
        algorithm_globals.random_seed = seed
        end, jobs = method(energy, start, budget, seed, **settings)
        assert energy.spent <= budget
        found.append((energy.error(end), jobs, energy.spent))
    return np.transpose(found)


def compare(tasks: list[str], quick: bool) -> None:
    budget, starts = (SHOTS // 8, STARTS[:1]) if quick else (SHOTS, STARTS)
    header("Task", "Optimiser", "Median error", "Quartiles", "Jobs", "Shots", "Settings")
    for task in tasks:
        energy = SampledEnergy(*hamiltonians.TASKS[task])
        for name, (method, choices) in CONTESTANTS.items():
            outcomes = partial(_outcomes, method, energy, budget)
            first = {setting: ladder[0] for setting, ladder in choices.items()}
            best = first if quick else _searched(outcomes, choices)
            errors, jobs, shots = outcomes(starts, best)
            low, median, high = np.percentile(errors, (25, 50, 75))
            spending = (f"{np.median(each):,.0f}" for each in (jobs, shots))
            chosen = ", ".join(f"{key}={value}" for key, value in best.items()) or "defaults"
            row(task, name, f"{median:.3g}", f"{low:.3g} to {high:.3g}", *spending, chosen)
