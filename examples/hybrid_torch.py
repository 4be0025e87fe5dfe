"""A circuit between two linear layers, trained exactly by PyTorch and then tuned by shots."""

import torch
from pytket import Circuit
from sympy import Symbol

from qexec.torch import QuantumLayer

torch.manual_seed(0)
points = 2 * torch.rand(600, 2) - 1
labels = (points.norm(dim=1) < 0.8).long()
train, test = slice(400), slice(400, None)

# x0 and x1 take the layer's input. All other symbols are its weights.
circuit = Circuit(2)
for depth in range(2):
    for qubit in range(2):
        circuit.Ry(Symbol(f"x{qubit}"), qubit).Rx(Symbol(f"w{depth}{qubit}"), qubit)
    circuit.CZ(0, 1)
layer = QuantumLayer(circuit, ["Z0", "Z1", "Z0 Z1"])
model = torch.nn.Sequential(torch.nn.Linear(2, 2), layer, torch.nn.Linear(3, 2))


def fit(steps, batch_size, learning_rate):
    """Gives the test accuracy afterwards."""
    optimiser = torch.optim.Adam(model.parameters(), learning_rate)
    for _ in range(steps):
        rows = torch.randint(train.stop, (batch_size,))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(points[rows]), labels[rows]).backward()
        optimiser.step()
    with torch.no_grad():
        return (model(points[test]).argmax(1) == labels[test]).float().mean().item()


exact = fit(steps=200, batch_size=64, learning_rate=0.05)
print(f"exact: test accuracy {exact:.2f}")

layer.run_on(backend="aer", shots=256, max_shots=1_000_000)
print(layer.dry_run(torch.zeros(16, 2, requires_grad=True)))  # One step: two jobs.
on_shots = fit(steps=10, batch_size=16, learning_rate=0.005)
print(f"on shots: test accuracy {on_shots:.2f}, {layer.spent.jobs} jobs")
