"""What `targets.py` runs in a process of its own, other than gradients.

Each function yields its times, and an `answer` that is compared with the other contestants'.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import classifiers
import gradients
import numpy as np
import workloads
from simulators import CONTESTANTS
from tasks import scikit_learn_split
from timing import seconds, warm_seconds

BUDGET = 0.4
"""Seconds of warm calls behind each median."""
UNSEEN_WIDTHS, UNSEEN_CIRCUITS = (3, 6, 10), 7
SHOTS = 1024
MOONS_ACCURACY, MOONS_SEEDS = 0.9, range(3)
_CHECKED_STEPS, _TIMED_STEPS = 20, 500


def install() -> Iterator[dict]:
    """Use each part of the engine, so that what is compiled once per installation is not timed."""
    import qexec

    for work in workloads.ring(3, 2, 64), workloads.ring(16, 2, 1):
        CONTESTANTS["qexec"].build(work)(work.start().astype(np.float32))
    qexec.run(_measured_twice(2))
    _chain_call(np.ones((2, 8)))()
    qexec.train("donut", steps=2)
    yield {"source": str(Path(qexec.__file__).parent)}


def warm_gradient(*arguments) -> Iterator[dict]:
    """Where only its warm time counts, a JAX peer keeps what it compiled for the next run."""
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path.home() / ".cache" / "qexec-benchmarks")
    yield from gradients.measure(*arguments)


def donut_step(folder: str) -> Iterator[dict]:
    """The difference between a long run and a short one, without and with a run folder."""
    import qexec

    data, start = qexec.dataset("donut").train, qexec.train("donut", steps=0).model.weights
    np.savez(Path(folder, "start.npz"), points=data.inputs, labels=data.labels, weights=start)
    train = partial(qexec.train, "donut", optimizer="gd")
    yield {"answer": train(steps=_CHECKED_STEPS).summary["cost"]}

    def timed(steps: int, logged: bool) -> float:
        with tempfile.TemporaryDirectory() as place:
            return seconds(partial(train, steps=steps, out=Path(place, "run") if logged else None))

    for figure, logged in ("step", False), ("logged", True):
        counts = _CHECKED_STEPS, _CHECKED_STEPS + _TIMED_STEPS
        short, long = (min(timed(steps, logged) for _ in range(2)) for steps in counts)
        yield {figure: (long - short) / _TIMED_STEPS}


def donut_step_on_qujax(folder: str) -> Iterator[dict]:
    from plain_tutorial import RATE, prepare

    both, weights = prepare(str(Path(folder, "start.npz")))

    def step(weights):
        return (weights - RATE * both(weights)[1]).block_until_ready()

    for _ in range(_CHECKED_STEPS):
        weights = step(weights)
    took = warm_seconds(partial(step, weights), BUDGET)
    yield {"answer": float(both(weights)[0]), "step": took, "logged": took}


def _exact_probabilities(on_aer: bool) -> Callable:
    if on_aer:
        from pytket.extensions.qiskit import AerStateBackend

        # Aer has all of these gates, so nothing needs compiling or checking.
        run = partial(AerStateBackend().run_circuit, valid_check=False)
        return lambda circuit: np.abs(run(circuit).get_state()) ** 2
    import qexec

    return lambda circuit: np.asarray(qexec.run(circuit).probabilities)[0]


def unseen(on_aer: bool) -> Iterator[dict]:
    """The median over random circuits of 6 to 12 gates a qubit, each of which is run once."""
    probabilities, answers = _exact_probabilities(on_aer), []
    for n in UNSEEN_WIDTHS:
        times = []
        for seed in range(UNSEEN_CIRCUITS):
            work = workloads.random_gates(n, (6 + seed) * n, 1, seed)
            angles = np.random.default_rng(seed).uniform(0, 2, work.n_angles).tolist()
            circuit, _ = workloads.to_pytket(work, angles)
            times.append(seconds(lambda c=circuit: answers.append(probabilities(c))))
        yield {str(n): np.median(times)}
    yield {"answer": np.concatenate(answers).tolist()}


def prepare_moons(folder: str) -> Iterator[dict]:
    """Store the data, so that no timed process imports scikit-learn, and find where qexec stops."""
    np.savez(Path(folder, "moons.npz"), *scikit_learn_split("moons"))
    found = (next(classifiers.fewest_steps(MOONS_ACCURACY, seed)) for seed in MOONS_SEEDS)
    yield {"steps": [figures["steps"] for figures in found]}


def moons(name: str, folder: str, seed: int, setting: object) -> Iterator[dict]:
    race = classifiers.Race(MOONS_ACCURACY, list(np.load(Path(folder, "moons.npz")).values()))
    figures = classifiers.attempt(classifiers.CONTESTANTS[name].train, race, seed, setting)
    yield {"reached": "seconds" in figures, "scoring": race.scoring_seconds}


def _measured_twice(n: int):
    """Both rounds of bits are read, and entangling gates come before each."""
    from pytket import Circuit

    circuit = Circuit(n, 2 * n)
    for turn, angles in enumerate(np.random.default_rng(0).uniform(0.1, 0.3, (2, n))):
        for qubit, angle in enumerate(angles):
            circuit.Ry(angle, qubit)
        for qubit in range(n - 1):
            circuit.CX(qubit, qubit + 1)
        for qubit in range(n):
            circuit.Measure(qubit, turn * n + qubit)
    return circuit


def measured_twice(on_aer: bool, n: int) -> Iterator[dict]:
    """The answer is how often each pair of bits are both 1."""
    if on_aer:
        from pytket.extensions.qiskit import AerBackend

        run = partial(AerBackend().run_circuit, n_shots=SHOTS, seed=0, valid_check=False)
    else:
        from qexec import run

    def call(circuit) -> np.ndarray:
        return run(circuit).get_shots() if on_aer else np.asarray(run(circuit).probabilities)

    call(_measured_twice(2))
    circuit, found = _measured_twice(n), []
    yield {"first": seconds(lambda: found.append(call(circuit)))}
    if on_aer:
        bits, shares = found[0], np.full(SHOTS, 1 / SHOTS)
    else:
        bits, shares = np.arange(4**n)[:, None] >> np.arange(2 * n)[::-1] & 1, found[0][0]
    yield {"answer": ((bits.T * shares) @ bits).tolist()}
    yield {"warm": warm_seconds(partial(call, circuit), BUDGET)}


def _chain_call(angles: np.ndarray, wrap: Callable = lambda run: run) -> Callable:
    """Each qubit is turned, joined to the next, turned again and post-selected, but the last."""
    from pytket import Circuit
    from sympy import symbols

    import qexec

    n = angles.shape[1] // 2
    circuit, names = Circuit(n), symbols(f"t:{2 * n}")
    for qubit in range(n):
        circuit.Ry(names[2 * qubit], qubit)
    for qubit in range(n):
        if qubit < n - 1:
            circuit.CX(qubit, qubit + 1)
        circuit.Ry(names[2 * qubit + 1], qubit)
    postselect = dict.fromkeys(range(n - 1), 0)

    def run(angles):
        return qexec.run(circuit, {names: angles}, readout=[n - 1], postselect=postselect)[0]

    wrapped = wrap(run)
    return lambda: np.asarray(wrapped(angles))


def chain_angles(n: int) -> np.ndarray:
    return np.random.default_rng(n).uniform(0.1, 0.4, (64, 2 * n))


def chain_by_hand(angles: np.ndarray) -> np.ndarray:
    """The chain's probabilities, from the two amplitudes of its one live qubit."""
    cos, sin = np.cos(np.pi / 2 * angles.T), np.sin(np.pi / 2 * angles.T)
    zero, one = cos[0], sin[0]
    for k in range(2, len(cos), 2):
        stays, flips = cos[k - 1] * zero, -sin[k - 1] * one
        state = np.array([stays * cos[k] + flips * sin[k], stays * sin[k] + flips * cos[k]])
        zero, one = state / np.hypot(*state)
    return np.column_stack([cos[-1] * zero - sin[-1] * one, sin[-1] * zero + cos[-1] * one]) ** 2


def chain(n: int) -> Iterator[dict]:
    """A short chain goes first, so that the first call pays only for its own circuit."""
    import qexec

    _chain_call(chain_angles(4))()
    call, found = _chain_call(chain_angles(n)), []
    try:
        yield {"first": seconds(lambda: found.append(call()))}
    except qexec.InputError:
        yield {"failure": "refused"}
        return
    yield {"answer": found[0].tolist(), "warm": warm_seconds(call, BUDGET)}
    import jax

    # Here pytket lists the circuit's gates only once, which takes it qubits times depth.
    (call := _chain_call(chain_angles(n), jax.jit))()
    yield {"under jit": warm_seconds(call, BUDGET)}
