"""Other libraries' SPSA optimisers, on a sampled cost from qexec, so that only they differ."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import jax
import numpy as np

import qexec
from qexec.datasets.labels import class_indices
from qexec.measurements.request import Request
from qexec.measurements.tally import Tally, sample
from qexec.support.randomness import Key

_PROBES = (0.02, 0.06, 0.18)
# The whole grid runs on the first seed, and its finalists on all. None of them is reported.
_TUNING_SEEDS, _FINALISTS = (1000, 1001, 1002), 5
_DECAY = 0.602


class Budget(NamedTuple):
    jobs: int
    shots: int


class Objective:
    """A cost over all the training rows, exact or from shots."""

    def __init__(self, classifier: qexec.Classifier, data: object, cost: str) -> None:
        model, rows, exact = classifier.model, classifier.read(data), qexec.backend("qujax")
        encoded, self.labels = model.encode(rows), class_indices(rows, classifier.classes)
        self._model = model
        self._costs = classifier.objective(cost, exact=False).costs
        self._lossless = not any(template.postselect for template in encoded.templates)

        def execute(batch):
            return exact.measure(Request(batch, 0, Key(0, "exact")))

        self._joint = jax.jit(lambda weights: model.tally(weights, encoded, execute).counts)

    def start(self, seed: int) -> np.ndarray:
        """The weights from which `qexec.train` starts with this seed."""
        return self._model.initial_weights(Key(seed, "weights").generator())

    def __call__(self, weights, shots: int = 0, generator=None) -> np.float64:
        tally = Tally(np.asarray(self._joint(np.asarray(weights, np.float32)), float))
        if shots:
            counts = sample(tally.counts, shots, generator, self._lossless)
            tally = Tally(counts, np.full(len(counts), shots))
        return np.mean(self._costs(tally, self.labels))


def _lambeq(cost: Callable, weights: np.ndarray, steps: int, gain: float, probe: float):
    from lambeq import SPSAOptimizer
    from lambeq.backend.tensor import Diagram

    class Model:
        symbols = range(len(weights))

        def __call__(self, diagrams):
            return self.weights

    model, stability = Model(), 0.01 * steps
    model.weights = weights
    gains = {"a": gain * (1 + stability) ** _DECAY, "c": probe, "A": stability}
    optimiser = SPSAOptimizer(model=model, loss_fn=lambda w, _: cost(w), hyperparams=gains)
    batch = [Diagram.id()], None  # With no symbols in the batch, lambeq updates every weight.
    for _ in range(steps):
        optimiser.backward(batch)
        optimiser.step()
    return model.weights


def _pennylane(cost: Callable, weights: np.ndarray, steps: int, gain: float, probe: float):
    import pennylane as qml

    optimiser = qml.SPSAOptimizer(steps, c=probe, a=gain * (1 + 0.1 * steps) ** _DECAY)
    weights = qml.numpy.array(weights, requires_grad=True)
    for _ in range(steps):
        weights = optimiser.step(cost, weights)
    return np.asarray(weights)


def _qiskit(cost: Callable, weights: np.ndarray, steps: int, gain: float, probe: float):
    from qiskit_machine_learning.optimizers import SPSA

    stability = 0.1 * steps
    first_step = gain * (1 + stability) ** _DECAY
    rates, probes = SPSA.calibrate(cost, weights, probe, stability, first_step)
    optimiser = SPSA(steps, learning_rate=rates, perturbation=probes, last_avg=max(steps // 5, 1))
    return optimiser.minimize(cost, weights).x


class Peer(NamedTuple):
    minimise: Callable
    gains: tuple[float, ...] = (0.01, 0.03, 0.1, 0.3, 1, 3)
    """What multiplies the first gradient or, after calibration, the size of the first step."""
    seed: Callable[[int], None] = np.random.seed
    calibration: int = 0
    """Evaluations before the first step. All of them count as one job."""

    def plan(self, objective: Objective, budget: Budget) -> tuple[int, int, Budget]:
        """The steps, the shots per row, and what they spend. A step's two probes are one job."""
        steps = budget.jobs - bool(self.calibration)
        circuits = (2 * steps + self.calibration) * len(objective.labels)
        shots = max(budget.shots // circuits, 1)
        return steps, shots, Budget(budget.jobs, shots * circuits)

    def train(self, objective: Objective, budget: Budget, gains: tuple, seed: int) -> np.ndarray:
        steps, shots, _ = self.plan(objective, budget)
        generator = np.random.default_rng(seed)
        self.seed(seed)
        start = objective.start(seed)
        return self.minimise(lambda w: objective(w, shots, generator), start, steps, *gains)

    def tune(self, objective: Objective, budget: Budget, quick: bool) -> tuple[float, float]:
        """The gains with the lowest exact training cost. The search is not charged."""

        @cache
        def score(gains: tuple, seed: int) -> float:
            return objective(self.train(objective, budget, gains, seed))

        grid = list(product(self.gains, _PROBES))[:: 10 if quick else 1]
        finalists = sorted(grid, key=lambda gains: score(gains, _TUNING_SEEDS[0]))[:_FINALISTS]
        return min(finalists, key=lambda gains: sum(score(gains, s) for s in _TUNING_SEEDS))


def _seed_qiskit(seed: int) -> None:
    from qiskit_machine_learning.utils import algorithm_globals

    algorithm_globals.random_seed = seed


PEERS = {
    "lambeq SPSA": Peer(_lambeq),
    "PennyLane SPSA": Peer(_pennylane),
    "Qiskit calibrated SPSA": Peer(_qiskit, (0.003, 0.01, 0.02, 0.04, 0.1, 0.3), _seed_qiskit, 50),
}
