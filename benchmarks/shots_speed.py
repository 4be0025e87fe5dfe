"""Shots on Aer: the time per row beside other ways to reach Aer, and qexec's share of a step."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np
from pytket import Circuit, OpType
from pytket.extensions.qiskit import AerBackend
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from scipy import stats
from timing import duration, header, row, warm_seconds
from workloads import Workload, elementary, to_pytket, tutorial

import qexec

Ones = Callable[[np.ndarray, int], np.ndarray]
"""From angles and shots to how often each row read 1."""
_FALSE_ALARM = 1e-6
_COMPILING_STEPS = 3


def _qexec(work: Workload) -> Ones:
    circuit, symbols = to_pytket(work)
    run = partial(qexec.run, circuit, backend="aer", readout=work.read)
    return lambda angles, shots: run({symbols: angles}, shots=shots).counts[:, 1]


def _pytket(work: Workload, symbolic: bool) -> Ones:
    """Aer has all of these gates, so nothing needs compiling."""
    backend, (template, symbols), gates = AerBackend(), to_pytket(work), elementary(work.gates)

    def bound(angles: list[float]) -> Circuit:
        circuit = template.copy() if symbolic else Circuit(work.qubits)
        if symbolic:
            circuit.symbol_substitution(dict(zip(symbols, angles, strict=True)))
        else:
            for name, qubits, slots in gates:
                circuit.add_gate(getattr(OpType, name), [angles[k] for k in slots], qubits)
        circuit.add_c_register("c", 1)
        return circuit.Measure(work.read[0], 0)

    def ones(angles: np.ndarray, shots: int) -> np.ndarray:
        results = backend.run_circuits(list(map(bound, angles.tolist())), shots, valid_check=False)
        backend.empty_cache()
        return np.array([result.get_counts()[(1,)] for result in results])

    return ones


def _sampler(work: Workload, runtime_binding: bool) -> Ones:
    circuit, parameters = QuantumCircuit(work.qubits, 1), ParameterVector("t", work.n_angles)
    for name, qubits, slots in elementary(work.gates):
        getattr(circuit, name.lower())(*(parameters[k] for k in slots), *qubits)
    circuit.measure(work.read[0], 0)
    settings = {"runtime_parameter_bind_enable": True} if runtime_binding else {}
    sampler = SamplerV2(options={"backend_options": settings})

    def ones(angles: np.ndarray, shots: int) -> np.ndarray:
        result = sampler.run([(circuit, np.pi * angles)], shots=shots).result()
        return result[0].data.c.array.sum((1, 2), dtype=int)

    return ones


# Each with the share of the rows that it is given. pytket's time per row does not depend on it.
CONTESTANTS = {
    "qexec": (_qexec, 1),
    "pytket AerBackend, symbols substituted": (partial(_pytket, symbolic=True), 0.1),
    "pytket AerBackend, circuits built with numbers": (partial(_pytket, symbolic=False), 0.1),
    "Aer SamplerV2": (partial(_sampler, runtime_binding=False), 1),
    "Aer SamplerV2, runtime binding": (partial(_sampler, runtime_binding=True), 1),
}


def fits(ones: np.ndarray, shots: int, exact: np.ndarray) -> bool:
    """Whether every row's count is a plausible draw from its exact probability."""
    law = stats.binom(shots, np.clip(exact, 1e-6, 1 - 1e-6))
    return np.minimum(law.cdf(ones), law.sf(ones - 1)).min() > _FALSE_ALARM / len(ones)


def per_row(rows: int, budget: float) -> bool:
    work, agreed = tutorial(rows), True
    angles = work.angles(np.random.default_rng(0).uniform(0, 2, work.start().shape))
    circuit, symbols = to_pytket(work)
    exact = qexec.run(circuit, {symbols: angles}, readout=work.read).probabilities[:, 1]
    header("The donut circuit", "Shots", "Rows", "Time per row", "Over qexec's", "Counts fit")
    for shots in (32, 1024):
        times = {}
        for name, (build, share) in CONTESTANTS.items():
            used = round(rows * share)
            call = partial(build(work), angles[:used], shots)
            right = fits(call(), shots, exact[:used])
            times[name], agreed = warm_seconds(call, budget) / used, agreed and right
            ratio = f"{times[name] / times['qexec']:.3g}x"
            row(name, shots, used, duration(times[name]), ratio, "yes" if right else "NO")
    return agreed


def step_times(data: str, steps: int, **options) -> tuple[float, float]:
    """A mean warm step, and the part of it inside `AerSimulator.run(...).result()`."""
    inside, marks, real_run = [], [], AerSimulator.run

    def timed_run(*arguments, **keywords):
        began = time.perf_counter()
        job = real_run(*arguments, **keywords)
        job.result()  # The job keeps its result, so qexec's own call then returns at once.
        inside.append(time.perf_counter() - began)
        return job

    def mark(progress: qexec.Progress) -> None:
        marks.append((time.perf_counter(), sum(inside)))

    with mock.patch.object(AerSimulator, "run", timed_run):
        qexec.train(data, backend="aer", steps=_COMPILING_STEPS + steps, callback=mark, **options)
    return tuple(np.subtract(marks[-1], marks[_COMPILING_STEPS - 1]) / steps)


def own_share(steps: int, quick: bool) -> None:
    header("Training on Aer, defaults", "Optimiser", "Step", "Inside Aer", "qexec's share")
    runs = [("donut", "spsa"), ("donut", "spsa-classic"), ("donut", "shift"), ("food-it", "spsa")]
    for data, optimizer in runs[:1] if quick else runs:
        step, aer = step_times(data, steps, optimizer=optimizer)
        row(data, optimizer, duration(step), duration(aer), f"{1 - aer / step:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few rows, to see that it runs")
    quick = parser.parse_args().quick
    agreed = per_row(*((20, 0) if quick else (1000, 1)))
    own_share(2 if quick else 30, quick)
    if not agreed:
        sys.exit("Some counts do not fit the exact probabilities.")


if __name__ == "__main__":
    main()
