"""How often the 95% intervals of `qexec.expect` hold the value from pytket's statevector."""

import numpy as np
from pytket import Qubit
from pytket.pauli import Pauli, QubitPauliString
from pytket.utils import QubitPauliOperator
from timing import header, row
from workloads import random_gates, to_pytket

import qexec

CIRCUITS, ROWS, SHOTS = 100, 20, (128, 1024, 16_384)


def _observable(generator: np.random.Generator, n: int) -> QubitPauliOperator:
    """Up to twelve products, each on one to all of the qubits."""
    terms = {}
    for _ in range(generator.integers(1, 13)):
        qubits = generator.permutation(n)[: generator.integers(1, n + 1)].tolist()
        paulis = {Qubit(q): Pauli[generator.choice(list("XYZ"))] for q in qubits}
        terms[QubitPauliString(paulis)] = generator.normal()
    return QubitPauliOperator(terms)


def measure(quick: bool) -> None:
    covered = {shots: [] for shots in SHOTS}
    for seed in range(2 if quick else CIRCUITS):
        generator, n = np.random.default_rng(seed), 2 + seed % 5
        work, observable = random_gates(n, 10 * n, 1, seed), _observable(generator, n)
        (circuit, symbols), matrix = to_pytket(work), observable.to_sparse_matrix(n)
        angles = generator.uniform(0, 2, (ROWS, work.n_angles))
        states = (to_pytket(work, own)[0].get_statevector() for own in angles.tolist())
        truth = [np.vdot(state, matrix @ state).real for state in states]
        for shots in SHOTS:
            options = {"backend": "aer", "shots": shots, "seed": seed + shots}
            found = qexec.expect(circuit, observable, {symbols: angles}, **options)
            covered[shots].extend(abs(found.values[:, 0] - truth) <= 1.96 * found.errors[:, 0])
    header("Shots", "Intervals", "Share that hold the truth")
    for shots, hits in covered.items():
        row(f"{shots:,}", f"{len(hits):,}", f"{np.mean(hits):.1%}")
