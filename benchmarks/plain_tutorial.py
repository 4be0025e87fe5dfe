"""The method of pytket-qujax's donut tutorial, without its plots, for the benchmarks to time.

Arguments: the number of steps, and a NumPy archive of `points`, `labels` and starting `weights`.
"""

import json
import sys

import jax
import numpy as np
from pytket import Circuit
from pytket.extensions.qujax import tk_to_qujax

QUBITS, LAYERS, RATE = 3, 5, 0.1


def build_circuit() -> Circuit:
    circuit = Circuit(QUBITS)
    for layer in range(LAYERS):
        for qubit in range(QUBITS):
            circuit.Rz(0.0, qubit).Ry(0.0, qubit).Rz(0.0, qubit)
        if layer < LAYERS - 1:
            for qubit in range(layer, layer + QUBITS - 1, 2):
                circuit.CZ(qubit % QUBITS, (qubit + 1) % QUBITS)
            circuit.add_barrier(list(range(QUBITS)))
    return circuit


def prepare(arrays: str) -> tuple:
    """The compiled cost with its gradient, and the starting weights."""
    to_state, given = tk_to_qujax(build_circuit()), np.load(arrays)
    points, labels, weights = given["points"], given["labels"], given["weights"]

    def hamming(weights, point, label):
        biases, slopes = weights.reshape(2, -1)
        state = to_state(biases + slopes * point[np.arange(len(slopes)) % 2])
        return abs(label - (abs(state[1]) ** 2).sum())

    def cost(weights):
        return jax.vmap(hamming, (None, 0, 0))(weights, points, labels).mean()

    return jax.jit(jax.value_and_grad(cost)), weights


def main(steps: str, arrays: str) -> None:
    step, weights = prepare(arrays)
    for _ in range(int(steps)):
        weights = weights - RATE * step(weights)[1]
    print(json.dumps({"cost": float(step(weights)[0])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
