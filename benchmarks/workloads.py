"""Circuits and costs in a neutral form, from which each simulator builds its own.

Angle `k` of a row is `b[k] + w[k] * x[k mod features]` half-turns. The cost is the share of the
read qubits that differ from the row's label, which is one expectation of a sum of Zs.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from tasks import donut


class Gate(NamedTuple):
    name: str
    """H, CX, CZ, Rx, Ry, Rz, ZZPhase, or ZYZ for Rz, Ry and Rz in turn."""
    qubits: tuple[int, ...]
    slots: tuple[int, ...] = ()
    """Positions among the angles of its layer."""


class Workload(NamedTuple):
    qubits: int
    layers: list[list[Gate]]
    read: list[int]
    inputs: np.ndarray
    labels: np.ndarray

    @property
    def width(self) -> int:
        """Angles in each layer."""
        return sum(len(gate.slots) for gate in self.layers[0])

    @property
    def n_angles(self) -> int:
        return self.width * len(self.layers)

    @property
    def gates(self) -> list[Gate]:
        """With slots that number the angles of the whole circuit."""
        return [
            gate._replace(slots=tuple(number * self.width + slot for slot in gate.slots))
            for number, layer in enumerate(self.layers)
            for gate in layer
        ]

    @property
    def features(self) -> np.ndarray:
        return self.inputs[:, np.arange(self.n_angles) % self.inputs.shape[1]]

    @property
    def signs(self) -> np.ndarray:
        return 1.0 - 2 * self.labels

    @property
    def terms(self) -> list[tuple[float, dict[int, str]]]:
        """The sum that is measured: each weight, with the Pauli on each qubit of its product."""
        return [(1 / len(self.read), {q: "Z"}) for q in self.read]

    def measure(self, states):
        """That sum in each row of `states`, where qubit 0 is the highest bit."""
        return (states.real**2 + states.imag**2) @ self.mean_z(list(range(self.qubits)))

    def start(self, seed: int = 0) -> np.ndarray:
        """Small, so that gradients stay far above rounding error on wide and deep circuits."""
        scale = 0.2 / len(self.layers) ** 0.5
        return np.random.default_rng(seed).normal(0, scale, (2, self.n_angles))

    def angles(self, weights):
        return weights[0] + weights[1] * self.features

    def cost(self, mean_z):
        return (1 - (self.signs * mean_z).mean()) / 2

    def gradient(self, by_angle: np.ndarray) -> np.ndarray:
        """By the chain rule, from each row's derivatives of `mean_z` in half-turns."""
        by_angle = by_angle * self.signs[:, None] / (-2 * len(by_angle))
        return np.stack([by_angle.sum(0), (by_angle * self.features).sum(0)])

    def mean_z(self, wires: list[int]) -> np.ndarray:
        """Its value for each outcome of `wires`, the first of which is the highest bit."""
        mask = sum(1 << place for place, wire in enumerate(wires[::-1]) if wire in self.read)
        ones = np.bitwise_count(np.arange(1 << len(wires), dtype=np.int32) & mask)
        return 1 - ones.astype(np.float32) * (2 / len(self.read))


def _rotations(n: int) -> list[Gate]:
    return [Gate("ZYZ", (q,), (q, n + q, 2 * n + q)) for q in range(n)]


def _rows(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(1).uniform(-1, 1, (rows, features)), np.arange(rows) % 2


def reuploading(n: int, depth: int, inputs: np.ndarray, labels: np.ndarray) -> Workload:
    """The tutorial's family of circuits, read on qubit 0."""
    layers = [_rotations(n) for _ in range(depth)]
    for number, layer in enumerate(layers[:-1]):
        layer += [Gate("CZ", (q % n, (q + 1) % n)) for q in range(number, number + n - 1, 2)]
    return Workload(n, layers, [0], inputs, labels)


def tutorial(rows: int) -> Workload:
    return reuploading(3, 5, *donut(rows))


def entangled(n: int, depth: int, rows: int) -> Workload:
    layer = _rotations(n) + [Gate("CX", (q, (q + 1) % n)) for q in range(n)]
    return Workload(n, [layer] * depth, list(range(n)), *_rows(rows, n))


def ry_rz(n: int) -> list[Gate]:
    return [Gate(name, (q,), (2 * q + k,)) for q in range(n) for k, name in enumerate(("Ry", "Rz"))]


def ring(n: int, depth: int, rows: int) -> Workload:
    layer = ry_rz(n) + [Gate("CX", (q, (q + 1) % n)) for q in range(n)]
    return Workload(n, [layer] * depth, list(range(n)), *_rows(rows, n))


def brick(n: int, depth: int, rows: int) -> Workload:
    """Each layer joins the even pairs of neighbours, and then the odd pairs."""
    layer = ry_rz(n) + [Gate("CX", (q, q + 1)) for odd in (0, 1) for q in range(odd, n - 1, 2)]
    return Workload(n, [layer] * depth, list(range(n)), *_rows(rows, n))


def random_gates(n: int, count: int, rows: int, seed: int = 0) -> Workload:
    """Gates of every kind on any qubits, with no layers to exploit."""
    generator, slots, gates = np.random.default_rng(seed), iter(range(count)), []
    sizes = {"H": 1, "Rx": 1, "Ry": 1, "Rz": 1, "CX": 2, "CZ": 2, "ZZPhase": 2}
    for name in generator.choice(list(sizes), count).tolist():
        qubits = tuple(generator.choice(n, sizes[name], replace=False).tolist())
        gates.append(Gate(name, qubits, () if name in ("H", "CX", "CZ") else (next(slots),)))
    return Workload(n, [gates], list(range(n)), *_rows(rows, n))


def qaoa(n: int, depth: int, rows: int) -> Workload:
    """On a random graph of mean degree three, with fields, and an angle for each gate."""
    pairs = list(combinations(range(n), 2))
    edges = np.random.default_rng(n).choice(len(pairs), 3 * n // 2, replace=False)
    parts = [("ZZPhase", pairs[edge]) for edge in edges]
    parts += [(name, (q,)) for name in ("Rz", "Rx") for q in range(n)]
    layer = [Gate(name, qubits, (slot,)) for slot, (name, qubits) in enumerate(parts)]
    layers = [[Gate("H", (q,)) for q in range(n)] + layer] + [layer] * (depth - 1)
    return Workload(n, layers, list(range(n)), *_rows(rows, n))


def iqp(n: int, rows: int) -> Workload:
    """Hadamards around a phase on every qubit and on every pair."""
    hadamards = [Gate("H", (q,)) for q in range(n)]
    phases = [Gate("Rz", (q,), (q,)) for q in range(n)]
    phases += [Gate("ZZPhase", pair, (k,)) for k, pair in enumerate(combinations(range(n), 2), n)]
    return Workload(n, [hadamards + phases + hadamards], list(range(n)), *_rows(rows, n))


def elementary(gates: list[Gate]) -> list[Gate]:
    """With each ZYZ as its three rotations."""
    found = []
    for gate in gates:
        parts = zip(("Rz", "Ry", "Rz"), gate.slots, strict=False)
        split = [Gate(name, gate.qubits, (slot,)) for name, slot in parts]
        found += split if gate.name == "ZYZ" else [gate]
    return found


def to_pytket(work: Workload, angles: list[float] | None = None):
    """The circuit and its angles, which are symbols unless given."""
    from pytket import Circuit, OpType
    from sympy import symbols

    circuit, names = Circuit(work.qubits), angles or symbols(f"t:{work.n_angles}")
    for name, qubits, slots in elementary(work.gates):
        circuit.add_gate(getattr(OpType, name), [names[slot] for slot in slots], list(qubits))
    return circuit, names
