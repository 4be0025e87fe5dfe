"""Noisy emulation on Dask: two single-threaded workers against one, and whether results agree.

The scheduler and its workers are started here, on loopback. It needs two idle cores.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from pytket import Circuit
from sympy import Symbol
from timing import duration, header, row, warm_seconds

import qexec

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dask_cluster import LoopbackCluster


def entangled(qubits, layers):
    circuit = Circuit(qubits)
    for layer in range(layers):
        for qubit in range(qubits):
            circuit.Ry(Symbol(f"y{layer}_{qubit}"), qubit).Rz(Symbol(f"z{layer}_{qubit}"), qubit)
        for qubit in range(qubits - 1):
            circuit.CZ(qubit, qubit + 1)
    return circuit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A tiny size, to try the script.")
    qubits, layers, rows = (6, 2, 1100) if parser.parse_args().quick else (7, 6, 3072)
    circuit, generator = entangled(qubits, layers), np.random.default_rng(0)
    names = sorted(symbol.name for symbol in circuit.free_symbols())
    values = {name: generator.uniform(0, 2, rows) for name in names}
    options = {"backend": "aer", "device": "fake_kingston", "shots": 256, "seed": 0}
    results = []

    def run(scheduler):
        results.append(qexec.run(circuit, values, scheduler=scheduler, **options).counts)

    def timed(workers):
        address = cluster.scale(workers).address
        run(address)  # New workers load their libraries.
        return warm_seconds(lambda: run(address), budget=0)

    cluster = LoopbackCluster()
    run(None)
    with warnings.catch_warnings(action="ignore", category=qexec.QexecWarning):
        run(cluster.address)
    one, two = timed(1), timed(2)
    doomed = cluster.scale(1).add_doomed_worker()
    run(cluster.address)
    if doomed.poll() is None:
        sys.exit("The worker that should have died mid-run was given no task.")
    identical = all(np.array_equal(counts, results[0]) for counts in results)

    header("What", "Result", "Target")
    what = f"Noisy emulation, {qubits} qubits, {rows:,} rows: two single-threaded workers"
    row(f"{what} against one", f"{one / two:.3g}x ({duration(two)}, {duration(one)})", "1.7x")
    what = "Results with no scheduler, 0, 1 or 2 workers, and a worker killed mid-run"
    row(what, "identical" if identical else "DIFFERENT", "identical")
    sys.exit(not identical)


if __name__ == "__main__":
    main()
