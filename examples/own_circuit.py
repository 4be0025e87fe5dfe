"""Train your own pytket circuit, then run the same weights by shots on Aer."""

from pytket import Circuit
from sympy import Symbol

import qexec

# Symbols named after the data's columns are inputs. All others are trained.
x, y = Symbol("x"), Symbol("y")
circuit = Circuit(2)
for layer in range(3):
    for qubit, feature in enumerate((x, y)):
        bias, weight = Symbol(f"b{layer}{qubit}"), Symbol(f"w{layer}{qubit}")
        circuit.Ry(bias + weight * feature, qubit)
    circuit.CX(1, 0)

run = qexec.train("circle", circuit=circuit, readout=[0], steps=150)
on_shots = run.model.evaluate("circle", backend="aer", shots=256, seed=0)

print("trained symbols:", len(run.model.weights))
print("majority class:", run.summary["majority_accuracy"])
print("exact accuracy:", run.summary["test_accuracy"])
print("accuracy on shots:", on_shots.accuracy)
