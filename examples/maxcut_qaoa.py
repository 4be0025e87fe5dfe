"""Cut a weighted graph with QAOA: minimise the expected cost, and then sample cuts."""

import numpy as np
from pytket import Circuit
from sympy import symbols

import qexec

NODES, LAYERS = 6, 3
edges = {(0, 1): 1.0, (0, 2): 0.5, (0, 5): 1.0, (1, 2): 1.0, (1, 4): 0.5}
edges |= {(2, 3): 1.5, (3, 4): 1.0, (3, 5): 0.5, (4, 5): 1.5}

# An edge is cut when its ends differ, so this is minus the weight of the cut.
hamiltonian = {f"Z{a} Z{b}": weight / 2 for (a, b), weight in edges.items()}
hamiltonian[""] = -sum(edges.values()) / 2

circuit, start = Circuit(NODES), {}
for node in range(NODES):
    circuit.H(node)
for layer in range(LAYERS):
    gamma, beta = symbols(f"gamma{layer} beta{layer}")
    for (a, b), weight in edges.items():
        circuit.ZZPhase(weight * gamma, a, b)
    for node in range(NODES):
        circuit.Rx(beta, node)
    # QAOA has many local minima. An annealing schedule starts near a good one.
    progress = (layer + 0.5) / LAYERS
    start |= {gamma.name: 0.3 * progress, beta.name: -0.3 * (1 - progress)}

run = qexec.minimize(circuit, hamiltonian, init=start)
sides = qexec.sample(circuit, run.parameters, backend="aer", shots=500, seed=0).bits[0]
cuts = np.sum([weight * (sides[:, a] != sides[:, b]) for (a, b), weight in edges.items()], axis=0)

print("expected cut:", -run.minimum)
print("best cut:", cuts.max(), "around nodes", np.flatnonzero(sides[cuts.argmax()]))
print("share of shots that found it:", np.mean(cuts == cuts.max()))
