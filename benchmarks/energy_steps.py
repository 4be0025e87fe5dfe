"""One exact step of VQE: the energy of a Heisenberg chain, its gradient, and Adam's update."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import hamiltonians
import numpy as np
from gradients import TOLERANCE, against_fastest, difference
from isolation import isolated, peer_home
from simulators import CONTESTANTS, Compiled
from timing import cells, duration, header, row, warm_seconds
from workloads import Workload, to_pytket

OURS = "qexec.minimize", "qexec.expect"
_NATIVE = "prism qulacs mindquantum lightning"
# For each width, the steps of a long run, and the peers that may be the fastest.
WIDTHS = {
    4: (2000, "prism qulacs-one-thread mindquantum-no-openmp qujax tensorcircuit"),
    12: (500, f"{_NATIVE} qulacs-one-thread mindquantum-no-openmp tensorcircuit-scan"),
    18: (40, _NATIVE),
}
_DENSE_QUBITS = 6


class Chain(Workload):
    """One row, whose angles are the weights and whose cost is the energy."""

    @property
    def terms(self):
        terms = hamiltonians.heisenberg(self.qubits).items()
        return [(weight, hamiltonians.factors(text)) for text, weight in terms]

    def measure(self, states):
        """For the JAX peers. The sum is Hermitian, so its action needs no differentiating."""
        from jax.lax import stop_gradient

        indices, by_flips = np.arange(1 << self.qubits), defaultdict(complex)
        for weight, paulis in self.terms:
            flips, phases = 0, np.full(len(indices), weight, np.complex64)
            for qubit, pauli in paulis.items():
                bit = 1 << self.qubits - 1 - qubit
                flips |= bit * (pauli != "Z")
                zero, one = {"X": (1, 1), "Y": (-1j, 1j), "Z": (1, -1)}[pauli]
                phases *= np.where(indices & bit, one, zero)
            by_flips[flips] += phases

        def act(rows):
            return sum(phases * rows[:, indices ^ flips] for flips, phases in by_flips.items())

        fixed = stop_gradient(states)
        acted = fixed @ act(np.eye(len(indices))) if self.qubits <= _DENSE_QUBITS else act(fixed)
        return (acted.conj() * (2 * states - fixed)).real.sum(1)

    def start(self, seed: int = 0):
        return super().start(seed)[0]

    def angles(self, weights):
        return weights[None]

    def cost(self, energies):
        return energies[0]

    def gradient(self, by_angle):
        return by_angle[0]


def _chain(n: int) -> Chain:
    return Chain(*hamiltonians.ansatz(n, last_chain=True))


def _with_adam(both: Callable, weights: np.ndarray) -> Callable[[], None]:
    mean, square, done = np.zeros_like(weights), np.zeros_like(weights), 0

    def step() -> None:
        nonlocal weights, mean, square, done
        gradient, done = np.asarray(both(weights)[1], np.float32), done + 1
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        rate = 0.05 * (1 - 0.999**done) ** 0.5 / (1 - 0.9**done)
        weights = weights - rate * mean / (np.sqrt(square) + 1e-8)

    return step


def _expect(work: Chain) -> Compiled:
    import qexec

    (circuit, symbols), terms = to_pytket(work), hamiltonians.heisenberg(work.qubits)
    return Compiled(work, lambda rows: qexec.expect(circuit, terms, {symbols: rows}).values[:, 0])


def time_step(name: str, n: int, budget: float) -> Iterator[dict]:
    if name in CONTESTANTS and CONTESTANTS[name].one_thread:
        os.environ.update(OMP_NUM_THREADS="1", QULACS_NUM_THREADS="1")
    work = _chain(n)
    both = CONTESTANTS[name].build(work) if name in CONTESTANTS else _expect(work)
    start = work.start().astype(np.float32)
    value, gradient = both(start)
    yield {"value": float(value), "gradient": np.ravel(gradient).tolist()}
    yield {"step": warm_seconds(_with_adam(both, start), budget)}


def time_minimize(n: int, steps: int, budget: float) -> Iterator[dict]:
    """Its gradient is read from one step of plain descent."""
    import qexec

    work = _chain(n)
    circuit, symbols = to_pytket(work)
    start = dict(zip(map(str, symbols), work.start(), strict=True))
    run = partial(qexec.minimize, circuit, hamiltonians.heisenberg(n), init=start)
    moved = run(optimizer="gd", learning_rate=1, steps=1).parameters
    yield {"value": run(steps=0).minimum, "gradient": [start[k] - moved[k] for k in start]}

    def take(count: int) -> None:
        assert run(steps=count).summary["steps"] == count

    few = steps // 10
    long, short = (warm_seconds(partial(take, count), budget) for count in (steps, few))
    yield {"step": (long - short) / (steps - few)}


def compare(widths: list[int], quick: bool, limit: float) -> bool:
    """Whether every answer agrees with that of `qexec.minimize`."""
    budget, tables, agreed = 0 if quick else 1, {}, True
    header("Qubits", "Contestant", "Step", "Difference", "Note")
    for n in widths[:1] if quick else widths:
        steps, peers = WIDTHS[n]
        ours = isolated(time_minimize, n, 20 if quick else steps, budget, limit=limit)
        results = tables[n] = {}
        for name in (*OURS, *peers.split()):
            home = {} if name in OURS else peer_home(name)
            found = ours
            if name != OURS[0]:
                found = isolated(time_step, name, n, budget, limit=limit, **home)
                if "value" in found and "value" in ours:
                    found["difference"] = difference(ours, found)
                    if not found["difference"] < TOLERANCE:
                        found["failure"], agreed = "DISAGREES", False
            results[name] = found
            figures = cells(found, step=duration, difference="{:.0e}".format)
            row(n, name, *figures, found["failure"] or "")
    header("Qubits", *(f"{name} against the fastest peer" for name in OURS))
    for n, results in tables.items():
        peers = WIDTHS[n][1].split()
        row(n, *(against_fastest(results | {"qexec": results[k]}, "step", peers) for k in OURS))
    return agreed
