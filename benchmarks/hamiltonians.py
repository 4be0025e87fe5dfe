"""Sums of Pauli products, and the layered circuit on which the energy benchmarks minimise them."""

from pathlib import Path

import numpy as np
from workloads import Gate, Workload, ry_rz

Terms = dict[str, float]


def ansatz(n: int, depth: int = 4, last_chain: bool = False) -> Workload:
    """Layers of Ry and Rz, with a chain of CX between them."""
    layer = ry_rz(n) + [Gate("CX", (q, q + 1)) for q in range(n - 1)]
    layers = [layer] * (depth - 1) + [layer if last_chain else ry_rz(n)]
    return Workload(n, layers, [], np.zeros((1, 1)), np.zeros(1))


def factors(product: str) -> dict[int, str]:
    return {int(factor[1:]): factor[0] for factor in product.split()}


def ising(n: int) -> Terms:
    return {f"X{q} X{q + 1}": 1.0 for q in range(n - 1)} | {f"Z{q}": 1.0 for q in range(n)}


def heisenberg(n: int) -> Terms:
    return {f"{p}{q} {p}{q + 1}": 1.0 for q in range(n - 1) for p in "XYZ"}


def j1_j2_ring(n: int) -> Terms:
    couplings = {1: 1.0, 2: 0.5}.items()
    return {f"{p}{q} {p}{(q + d) % n}": j for d, j in couplings for q in range(n) for p in "XYZ"}


def hydrogen() -> Terms:
    lines = (Path(__file__).parents[1] / "examples" / "h2.txt").read_text().splitlines()
    parts = (line.partition(" ") for line in lines if not line.startswith("#"))
    return {product: float(weight) for weight, _, product in parts}


# Each has its number of qubits.
TASKS = {"ising": (5, ising(5)), "h2": (4, hydrogen()), "j1-j2": (8, j1_j2_ring(8))}
