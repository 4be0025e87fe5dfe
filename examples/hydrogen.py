"""The ground energy of the hydrogen molecule, from a file of Pauli terms and a Qiskit circuit."""

from pathlib import Path

from qiskit.circuit import Parameter, QuantumCircuit

import qexec

hamiltonian = Path(__file__).with_name("h2.txt")

# The angle moves both electrons from the bonding orbital, 1100, to the antibonding one, 0011.
circuit = QuantumCircuit(4)
circuit.ry(Parameter("theta"), 2)
circuit.cx(2, [3, 1, 0])
circuit.x([0, 1])

hartree_fock = qexec.expect(circuit, hamiltonian, {"theta": 0.0}).values[0, 0]
run = qexec.minimize(circuit, hamiltonian)
measured = qexec.expect(circuit, hamiltonian, run.parameters, backend="aer", shots=200_000, seed=0)

print(f"Hartree-Fock: {hartree_fock:.5f} hartree")
print(f"ground state: {run.minimum:.5f} hartree, at theta = {run.parameters['theta']:.4f} radians")
print(f"on shots: {measured.values[0, 0]:.5f} +- {measured.errors[0, 0]:.5f} hartree")
