"""Wall time to train a classifier of two-feature moons to a stated accuracy on held-out rows.

Each contestant has its own process for each seed, and stops as soon as it gets there. Scoring is
off the clock, and so are imports, which are shown apart. Compiling is on the clock.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from isolation import import_seconds, isolated
from simulators import Compiled, pennylane_mean_z
from tasks import scikit_learn_split
from timing import duration, header, row
from workloads import reuploading

MOST_STEPS = 600
QEXEC_STEPS = (5, 10, 15, 20, 30, 40, 60, 100, 200, 400, MOST_STEPS)
# The best of 15 choices of size and rate, by steps to this accuracy on the training rows.
PENNYLANE_LAYERS, PENNYLANE_RATE = 3, 0.1
# With VQC's feature map and ansatz below, the best of 36 choices by training accuracy.
VQC_SCALE = 0.25


class Reached(Exception):
    """Ends training from inside a library's callback."""


class Race:
    """The data, and a clock that stops while a model is scored."""

    def __init__(self, target: float, split: list[np.ndarray] | None = None) -> None:
        split = split or scikit_learn_split("moons")
        self.inputs, self.held_inputs, self.labels, self._held_labels = split
        self.scoring_seconds = 0.0
        self._target, self._began, self.figures = target, time.perf_counter(), {"checks": 0}

    def standardised(self) -> tuple[np.ndarray, np.ndarray]:
        centre, scale = self.inputs.mean(0), self.inputs.std(0)
        return (self.inputs - centre) / scale, (self.held_inputs - centre) / scale

    def check(self, predict: Callable[[], np.ndarray]) -> None:
        paused = time.perf_counter()
        accuracy = float(np.mean(predict() == self._held_labels))
        self.scoring_seconds += time.perf_counter() - paused
        self.figures = {"checks": self.figures["checks"] + 1, "accuracy": accuracy}
        if accuracy >= self._target:
            self.figures["seconds"] = paused - self._began
            raise Reached
        self._began += time.perf_counter() - paused


def _qexec(race: Race, seed: int, steps: int | None) -> None:
    import qexec

    model = qexec.train(race.inputs, race.labels, holdout=0, steps=steps, seed=seed).model
    race.check(partial(model.predict, race.held_inputs))


def _pennylane(race: Race, seed: int, jit: bool) -> None:
    """A shallow re-uploading circuit, broadcast over all rows, with backpropagation and Adam."""
    import pennylane as qml

    inputs, held_inputs = race.standardised()
    work = reuploading(2, PENNYLANE_LAYERS, inputs, race.labels)
    held, mean_z = work._replace(inputs=held_inputs), pennylane_mean_z(work, "auto")
    weights = qml.numpy.array(work.start(seed), requires_grad=True)
    optimiser, compiled = qml.AdamOptimizer(PENNYLANE_RATE), jit and Compiled(work, mean_z)
    gradient = (lambda w: np.asarray(compiled(np.asarray(w, np.float32))[1])) if jit else None
    for _ in range(MOST_STEPS):
        weights = optimiser.step(
            lambda w: work.cost(mean_z(work.angles(w))), weights, grad_fn=gradient
        )
        race.check(lambda w=weights: mean_z(held.angles(np.asarray(w))) < 0)


def _vqc(race: Race, seed: int, on_aer: bool) -> None:
    """COBYLA, as in VQC's tutorials. A gradient costs two runs of the data for each weight."""
    from qiskit.circuit.library import efficient_su2, zz_feature_map
    from qiskit_aer.primitives import SamplerV2
    from qiskit_machine_learning.algorithms import VQC
    from qiskit_machine_learning.optimizers import COBYLA
    from qiskit_machine_learning.primitives import QMLSampler

    inputs, held_inputs = (VQC_SCALE * part for part in race.standardised())
    ansatz, best = efficient_su2(2, reps=2), np.inf

    def callback(weights: np.ndarray, cost: float) -> None:
        nonlocal best
        if cost < best:
            best = cost
            race.check(lambda: vqc.neural_network.forward(held_inputs, weights).argmax(1))

    vqc = VQC(
        feature_map=zz_feature_map(2, reps=1),
        ansatz=ansatz,
        optimizer=COBYLA(MOST_STEPS),
        initial_point=np.random.default_rng(seed).uniform(0, 1, ansatz.num_parameters),
        callback=callback,
        sampler=SamplerV2(default_shots=256, seed=seed) if on_aer else QMLSampler(),
    )
    vqc.fit(inputs, race.labels)


class Contestant(NamedTuple):
    train: Callable
    imports: tuple[str, ...]
    setting: object


_QEXEC = ("qexec.api.starting", "qexec.backends.qujax")
_QISKIT = ("qiskit_aer.primitives", "qiskit_machine_learning.algorithms")
CONTESTANTS = {
    "qexec": Contestant(_qexec, _QEXEC, None),
    "qexec-defaults": Contestant(_qexec, _QEXEC, None),
    "pennylane-autograd": Contestant(_pennylane, ("pennylane",), False),
    "pennylane-jit": Contestant(_pennylane, ("jax", "pennylane"), True),
    "vqc-exact": Contestant(_vqc, _QISKIT, False),
    "vqc-aer": Contestant(_vqc, _QISKIT, True),
}


def attempt(train: Callable, race: Race, seed: int, setting: object) -> dict:
    with suppress(Reached):
        train(race, seed, setting)
    return race.figures


def fewest_steps(target: float, seed: int) -> Iterator[dict]:
    """qexec's callbacks get no weights to score, so where to stop is found beforehand."""
    reaching = (n for n in QEXEC_STEPS if "seconds" in attempt(_qexec, Race(target), seed, n))
    yield {"steps": next(reaching, MOST_STEPS)}


def measure(name: str, target: float, seed: int, setting: object) -> Iterator[dict]:
    yield {"imports": import_seconds(*CONTESTANTS[name].imports)}
    yield attempt(CONTESTANTS[name].train, Race(target), seed, setting)


def run(name: str, seed: int, args: argparse.Namespace) -> dict:
    setting = CONTESTANTS[name].setting
    if name == "qexec":
        setting = isolated(fewest_steps, args.accuracy, seed)["steps"]
    return isolated(measure, name, args.accuracy, seed, setting, limit=args.limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--accuracy", type=float, default=0.9)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=60, help="seconds for each process")
    parser.add_argument("--quick", action="store_true", help="a low bar, to see that it runs")
    args, times = parser.parse_args(), {}
    if args.quick:
        args.accuracy, args.seeds = 0.6, 1
    columns = "Imports", "Median time", "Over qexec's", "Each seed's time and accuracy"
    header(f"Moons to an accuracy of {args.accuracy}", *columns)
    for name in dict.fromkeys(["qexec", *args.peer]):
        runs = [run(name, seed, args) for seed in range(args.seeds)]
        times[name] = np.median([found.get("seconds", np.inf) for found in runs])
        figures = duration(times[name]), f"{times[name] / times['qexec']:.3g}x"
        imports = duration(runs[0]["imports"]) if "imports" in runs[0] else ""
        shown = figures if np.isfinite(times[name]) else ("not reached", "")
        row(name, imports, *shown, "; ".join(map(_outcome, runs)))


def _outcome(found: dict) -> str:
    if found["failure"]:
        return found["failure"]
    took = duration(found["seconds"]) if "seconds" in found else "not reached"
    return f"{took}, {found['accuracy']:.3f}"


if __name__ == "__main__":
    main()
