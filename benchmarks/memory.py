"""Resident memory against the number of distinct circuits that one process has run."""

import argparse
import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil
from pytket import Circuit
from sympy import Symbol
from timing import header, megabytes, row

import qexec

BACKENDS = {
    "qujax": {},
    "aer": {"backend": "aer", "shots": 16},
    "fake_manila": {"backend": "aer", "device": "fake_manila", "shots": 16},
}
READINGS = 5


def large(generator: np.random.Generator) -> Circuit:
    """About 2,750 gates on five qubits. Lengths differ, so few circuits share compiled code."""
    circuit = Circuit(5).Ry(Symbol("a"), 0)
    for qubit in generator.integers(4, size=generator.integers(700, 1130)).tolist():
        circuit.Ry(generator.random(), qubit).Rz(generator.random(), qubit + 1).CX(qubit, qubit + 1)
    return circuit.measure_all()


def dynamic(generator: np.random.Generator) -> Circuit:
    circuit = Circuit(2, 2).Ry(Symbol("a"), 0).Ry(generator.random(), 1).CX(1, 0).Measure(0, 0)
    circuit.Ry(generator.random(), 1, condition_bits=[0], condition_value=1)
    return circuit.Measure(1, 1)


KINDS = {"large": large, "dynamic": dynamic}


def resident_bytes(kind: str, backend: str, counts: list[int]) -> list[int]:
    generator, readings = np.random.default_rng(0), []
    for count in range(1, counts[-1] + 1):
        qexec.run(KINDS[kind](generator), {"a": 0.3}, **BACKENDS[backend])
        if count in counts:
            gc.collect()
            readings.append(psutil.Process().memory_info().rss)
    return readings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--circuits", type=int, default=2000)
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--backend", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    parser.add_argument("--quick", action="store_true", help="only show that the script works")
    chosen = parser.parse_args()
    step = 1 if chosen.quick else max(chosen.circuits // READINGS, 2)
    counts = sorted({1, *range(step, step * READINGS + 1, step)})
    header("Circuits", "Backend", *(f"After {count:,}" for count in counts), "Last, per circuit")
    for kind in chosen.kind:
        for backend in chosen.backend:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                readings = fresh.submit(resident_bytes, kind, backend, counts).result()
            growth = (readings[-1] - readings[-2]) / step
            row(kind, backend, *map(megabytes, readings), f"{growth / 1e3:,.0f} kB")


if __name__ == "__main__":
    main()
