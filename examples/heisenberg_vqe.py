"""Find the ground state of a Heisenberg chain: exactly, and then on shots under caps."""

from pytket import Circuit
from sympy import Symbol

import qexec

SPINS, LAYERS = 4, 2
hamiltonian = {f"{p}{q} {p}{q + 1}": 1.0 for q in range(SPINS - 1) for p in "XYZ"}

# Singlets on the even bonds, and then exchange along the odd and the even bonds in turn.
circuit = Circuit(SPINS)
for q in range(0, SPINS, 2):
    circuit.X(q).X(q + 1).H(q).CX(q, q + 1)
for layer in range(LAYERS):
    for q in (*range(1, SPINS - 1, 2), *range(0, SPINS - 1, 2)):
        circuit.ESWAP(Symbol(f"t{layer}{q}"), q, q + 1)

exact = qexec.minimize(circuit, hamiltonian)
print("exact minimum:", exact.minimum)

# The caps set the steps and their shots. The three settings of every probe go in one job.
on_shots = qexec.minimize(circuit, hamiltonian, backend="aer", max_shots=300_000, max_jobs=30)
print("minimum on shots:", on_shots.minimum, "+-", on_shots.summary["standard_error"])
print("jobs and shots:", on_shots.summary["jobs"], on_shots.summary["shots"])
print("its true energy:", qexec.expect(circuit, hamiltonian, on_shots.parameters).values[0, 0])
