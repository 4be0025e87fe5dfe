"""Value and gradient of a noisy circuit, against PennyLane's `default.mixed` and qujax.

Four layers of Ry and Rz and a ring of CX, which keeps every qubit in use. Each Rz is followed by
amplitude damping, and each CX by depolarising noise on both its qubits. The cost is the mean over
the rows of the sum of all Zs. Everyone runs in single precision under `jax.jit`.
"""

import argparse
import math

from isolation import isolated, peer_home
from timing import cells, duration, header, megabytes, row, seconds, warm_seconds

LAYERS, DAMPING, DEPOLARISING = 4, 0.01, 0.02
CASES = {"4x64": (4, 64), "4x1": (4, 1), "8x16": (8, 16), "8x1": (8, 1)}
PEERS = "pennylane-vmap", "pennylane-map", "qujax-vmap", "qujax-map"


def ring(qubits):
    return [(qubit, (qubit + 1) % qubits) for qubit in range(qubits)]


def by_qexec(qubits):
    """From (rows, layers, qubits, 2) angles in half-turns to each row's sum of Zs."""
    import numpy as np
    from pytket import Circuit
    from qiskit_aer.noise import NoiseModel, amplitude_damping_error, depolarizing_error
    from sympy import Symbol

    import qexec

    noise, one = NoiseModel(["ry", "rz", "cx"]), depolarizing_error(DEPOLARISING, 1)
    noise.add_all_qubit_quantum_error(amplitude_damping_error(DAMPING), "rz")
    noise.add_all_qubit_quantum_error(one.tensor(one), "cx")
    circuit, names = Circuit(qubits), []
    for layer in range(LAYERS):
        for qubit in range(qubits):
            for axis, turn in ("y", circuit.Ry), ("z", circuit.Rz):
                names.append(f"{axis}{layer}_{qubit}")
                turn(Symbol(names[-1]), qubit)
        for pair in ring(qubits):
            circuit.CX(*pair)
    scores = qubits - 2.0 * np.bitwise_count(np.arange(1 << qubits))

    def sums(angles):
        values = {tuple(names): angles.reshape(len(angles), -1)}
        return qexec.run(circuit, values, noise_model=noise).probabilities @ scores

    return sums


def by_pennylane(qubits):
    """For one row. PennyLane's chance of depolarising is that of any of the three Paulis."""
    import pennylane as qml

    @qml.qnode(qml.device("default.mixed", wires=qubits), interface="jax", diff_method="backprop")
    def one_row(angles):
        for layer in math.pi * angles:
            for qubit in range(qubits):
                qml.Rot(0.0, layer[qubit, 0], layer[qubit, 1], qubit)
                qml.AmplitudeDamping(DAMPING, qubit)
            for pair in ring(qubits):
                qml.CNOT(pair)
                for qubit in pair:
                    qml.DepolarizingChannel(0.75 * DEPOLARISING, qubit)
        return qml.probs(range(qubits))

    return one_row


def by_qujax(qubits):
    """For one row. Each qubit's rotations and damping are one set of Kraus operators."""
    import jax
    import jax.numpy as jnp
    import qujax
    from qujax import gates

    damping = jnp.array([[[1, 0], [0, (1 - DAMPING) ** 0.5]], [[0, DAMPING**0.5], [0, 0]]])
    paulis = (DEPOLARISING / 4) ** 0.5 * jnp.array([gates.X, gates.Y, gates.Z])
    depolarising = jnp.concatenate([(1 - 0.75 * DEPOLARISING) ** 0.5 * jnp.eye(2)[None], paulis])

    def layer(density, angles):
        for qubit in range(qubits):
            turn = gates.Rz(angles[qubit, 1]) @ gates.Ry(angles[qubit, 0])
            density = qujax.kraus(density, damping @ turn, [qubit])
        for pair in ring(qubits):
            density = qujax.kraus(density, gates.CX, pair)
            for qubit in pair:
                density = qujax.kraus(density, depolarising, [qubit])
        return density, None

    def one_row(angles):
        density, _ = jax.lax.scan(layer, qujax.all_zeros_densitytensor(qubits), angles)
        return jnp.diagonal(density.reshape(1 << qubits, -1)).real

    return one_row


def contestant(name, qubits, rows):
    import jax
    import numpy as np

    library, _, batching = name.partition("-")
    function = {"qexec": by_qexec, "pennylane": by_pennylane, "qujax": by_qujax}[library](qubits)
    scores, rng = qubits - 2.0 * np.bitwise_count(np.arange(1 << qubits)), np.random.default_rng(0)
    weights = jax.numpy.asarray(rng.uniform(-0.3, 0.3, (LAYERS, qubits, 2)))
    inputs = np.zeros((rows, *weights.shape), np.float32)
    inputs[:, 0, :, 0] = rng.uniform(-0.3, 0.3, (rows, qubits))

    def cost(weights, inputs):
        angles = weights + inputs
        if not batching:
            return function(angles).mean()
        each = jax.vmap(function)(angles) if batching == "vmap" else jax.lax.map(function, angles)
        return (each @ scores).mean()

    both = jax.jit(jax.value_and_grad(cost))

    def call():
        return jax.block_until_ready(both(weights, inputs))

    first = seconds(call)
    value, gradient = call()
    yield {"first": first, "answer": [float(value), *np.ravel(gradient).tolist()]}
    yield {"warm": warm_seconds(call)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", choices=CASES, default=[*CASES], help="qubits x rows")
    parser.add_argument("--peer", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--limit", type=float, default=600, help="seconds for each contestant")
    parser.add_argument("--quick", action="store_true", help="3 qubits and 2 rows")
    args = parser.parse_args()
    isolated(contestant, "qexec", 2, 1)  # Compiles what is compiled once for each installation.
    header("Qubits", "Rows", "Contestant", "Warm", "First call", "Peak memory", "Ratio")
    for qubits, rows in [(3, 2)] if args.quick else map(CASES.get, args.case):
        ours = isolated(contestant, "qexec", qubits, rows, limit=args.limit)
        for name in "qexec", *(peer for peer in args.peer if rows > 1 or peer.endswith("vmap")):
            options = {"limit": args.limit, **peer_home(name)}
            found = ours if name == "qexec" else isolated(contestant, name, qubits, rows, **options)
            pairs = zip(found.get("answer", ()), ours["answer"], strict=False)
            assert all(abs(theirs - own) < 1e-3 for theirs, own in pairs), name
            ratio = found["failure"] or f"{found['warm'] / ours['warm']:.3g}x"
            shown = cells(found, warm=duration, first=duration, peak=megabytes)
            row(qubits, rows, name, *shown, ratio)


if __name__ == "__main__":
    main()
