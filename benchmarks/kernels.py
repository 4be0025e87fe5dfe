"""A kernel matrix of Qiskit's ZZ feature map: `qexec.kernel` against qiskit-machine-learning.

The fidelity kernel is timed on the pairs of a few rows, and scaled by the number of pairs.
"""

import argparse
from collections.abc import Callable

import numpy as np
from qiskit.circuit.library import zz_feature_map
from qiskit_aer.primitives import SamplerV2
from qiskit_aer.quantum_info import AerStatevector
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute
from timing import duration, header, row, seconds, warm_seconds

import qexec

SHOTS = 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, default=8)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--peer-rows", type=int, default=40, help="for the fidelity kernel")
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    qubits, rows, few = (2, 8, 4) if given.quick else (given.qubits, given.rows, given.peer_rows)
    circuit = zz_feature_map(qubits, reps=2, entanglement="linear")
    # Close enough together that the overlaps spread from 0 to 1, and agreeing means something.
    points = np.random.default_rng(0).uniform(0, 0.2, (rows, qubits))
    truth = qexec.kernel(circuit, points)

    def timed(find: Callable, size: int, tolerance: float) -> tuple[float, float, int]:
        difference = abs(find(points[:size]) - truth[:size, :size]).max()
        assert difference < tolerance, difference
        once = seconds(lambda: find(points[:size]))
        time = once if once > 2 or given.quick else warm_seconds(lambda: find(points[:size]))
        return time * rows * (rows - 1) / (size * (size - 1)), difference, size

    def ours(**options) -> Callable:
        return lambda table: qexec.kernel(circuit, table, **options)

    def by_states(**options) -> Callable:
        return FidelityStatevectorKernel(feature_map=circuit, enforce_psd=False, **options).evaluate

    fidelity = ComputeUncompute(SamplerV2(default_shots=SHOTS))
    by_pairs = FidelityQuantumKernel(feature_map=circuit, fidelity=fidelity, enforce_psd=False)
    noise = 6 * 0.5 / SHOTS**0.5
    tables = {
        "exact": {
            "qexec": timed(ours(), rows, 1e-9),
            "qexec, float32": timed(ours(precision="float32"), rows, 1e-5),
            "statevector kernel": timed(by_states(), rows, 1e-9),
            "statevector kernel, Aer": timed(
                by_states(statevector_type=AerStatevector), rows, 1e-9
            ),
        },
        "shots": {
            "qexec, aer": timed(ours(backend="aer", shots=SHOTS), rows, noise),
            "fidelity kernel, Aer's SamplerV2": timed(by_pairs.evaluate, few, noise),
            "statevector kernel with shots": timed(by_states(shots=SHOTS), rows, noise),
        },
    }
    header("Kind", "Contestant", "Rows timed", f"{rows} by {rows}", "Times qexec's", "Difference")
    for kind, found in tables.items():
        first = next(iter(found.values()))[0]
        for name, (time, difference, size) in found.items():
            row(kind, name, size, duration(time), f"{time / first:.3g}x", f"{difference:.1g}")


if __name__ == "__main__":
    main()
