"""Qiskit's circuits in qexec, and circuits too wide for an array of their outcomes."""

import argparse
import time
import warnings

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from sklearn.datasets import load_iris

import qexec


def seconds(call, *arguments, **keywords):
    began = time.perf_counter()
    call(*arguments, **keywords)
    return f"{time.perf_counter() - began:.3g} s"


def iris(quick):
    """Features are scaled to the range 0 to 1, and a fifth of the rows is held out."""
    rows, labels = load_iris(return_X_y=True)
    rows = (rows - rows.min(0)) / np.ptp(rows, axis=0)
    circuit = zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=3))
    for name, options in (("exact", {}), ("on 1,024 shots", {"shots": 1024})):
        options |= {"circuit": circuit, "steps": 2 if quick else None}
        runs = [qexec.train(rows, labels, seed=seed, **options) for seed in range(5)]
        scores = [run.summary["test_accuracy"] for run in runs]
        spread = f"{np.mean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})"
        yield f"Test accuracy on iris, {name}", spread


def calls(quick):
    qexec.run(QuantumCircuit(1))
    circuit = efficient_su2(8, reps=2 if quick else 30)
    values = {tuple(circuit.parameters): np.ones(circuit.num_parameters)}
    for which in ("First", "Second"):
        yield f"{which} run of {circuit.size()} Qiskit gates", seconds(qexec.run, circuit, values)


def wide(quick):
    size, shots = (30, 10) if quick else (100, 1024)
    chain = QuantumCircuit(size)
    chain.ry(1.0, 0)
    chain.cx(range(size - 1), range(1, size))
    fez = {"backend": "ibmq", "device": "fake_fez"}
    gates = qexec.sample(chain, dry_run=True, **fez).details["two_qubit_gates"]
    yield f"Two-qubit gates of a chain of {size} qubits on `fake_fez`", gates
    for name, options in (("`aer`", {"backend": "aer"}), ("its emulator", fez)):
        took = seconds(qexec.sample, chain, shots=shots, **options)
        yield f"{shots:,} shots of that chain on {name}", took


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A tiny size, to show that it works.")
    quick = parser.parse_args().quick
    warnings.filterwarnings("ignore", ".* is a snapshot")
    print("| What | Figure |\n|---|---|")
    for part in (iris, calls, wide):
        for what, figure in part(quick):
            print(f"| {what} | {figure} |", flush=True)
