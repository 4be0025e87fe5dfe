"""One training step of a hybrid PyTorch model: `QuantumLayer` against PennyLane's `TorchLayer`.

The model is a linear layer, a circuit that gives each qubit's Z, and another linear layer. All
three are trained by Adam. Every contestant starts from the same weights, and its outputs and
gradients must match qexec's exact ones.
"""

import argparse
import copy
import math
from functools import partial

import pennylane as qml
import torch
from pytket import Circuit
from sympy import Symbol, pi
from timing import duration, header, row, seconds, warm_seconds

from qexec.torch import QuantumLayer

FEATURES, LAYERS, SHOTS = 8, 3, 1024
OURS = {
    "exact": {"qujax": {}},
    "shots": {"aer": {"backend": "aer", "shots": SHOTS}, "qujax": {"shots": SHOTS}},
}
# The device, the gradient, and whether its probes are broadcast.
PEERS = {
    "exact": [("default.qubit", "backprop", False), ("lightning.qubit", "adjoint", False)],
    "shots": [
        ("default.qubit", "parameter-shift", False),
        ("default.qubit", "parameter-shift", True),
        ("lightning.qubit", "parameter-shift", False),
    ],
}


def our_layer(weights: torch.Tensor, **options) -> QuantumLayer:
    qubits = weights.shape[1]
    circuit, init = Circuit(qubits), {}
    for qubit in range(qubits):
        circuit.Ry(Symbol(f"x{qubit}") / pi, qubit)
    for layer in range(LAYERS):
        for qubit in range(qubits):
            for at, turn in enumerate((circuit.Rz, circuit.Ry)):
                init[name := f"w{layer}_{qubit}_{at}"] = weights[layer, qubit, at].item()
                turn(Symbol(name) / pi, qubit)
        for qubit in range(qubits):
            circuit.CX(qubit, (qubit + 1) % qubits)
    return QuantumLayer(circuit, [f"Z{qubit}" for qubit in range(qubits)], init=init, **options)


def peer_layer(weights: torch.Tensor, name: str, method: str, broadcast: bool) -> torch.nn.Module:
    qubits = weights.shape[1]

    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(qubits), "Y")
        for layer in weights:
            for qubit, (about_z, about_y) in enumerate(layer):
                qml.RZ(about_z, qubit)
                qml.RY(about_y, qubit)
            for qubit in range(qubits):
                qml.CNOT([qubit, (qubit + 1) % qubits])
        return [qml.expval(qml.Z(qubit)) for qubit in range(qubits)]

    device = qml.device(name, wires=qubits, seed=0)
    options = {"gradient_kwargs": {"broadcast": True}} if broadcast else {}
    node = qml.QNode(circuit, device, interface="torch", diff_method=method, **options)
    if method == "parameter-shift":  # It cannot shift an input that is broadcast over the rows.
        node = qml.transforms.broadcast_expand(qml.set_shots(node, SHOTS))
    return qml.qnn.TorchLayer(node, {"weights": weights.shape}, {"weights": weights.clone()})


class Trial:
    def __init__(self, ends, middle: torch.nn.Module, inputs, targets) -> None:
        first, last = copy.deepcopy(ends)
        self.model = torch.nn.Sequential(first, torch.nn.Tanh(), middle, last)
        self.inputs, self.targets = inputs, targets
        self.optimiser = torch.optim.Adam(self.model.parameters(), 1e-3)

    def step(self) -> None:
        self.optimiser.zero_grad()
        self.outputs = self.model(self.inputs)
        torch.nn.functional.mse_loss(self.outputs, self.targets).backward()
        self.optimiser.step()

    def answers(self) -> torch.Tensor:
        """The outputs and the gradients of a first step."""
        self.step()
        parts = [self.outputs.detach(), *(each.grad for each in self.model.parameters())]
        return torch.cat([part.flatten() for part in parts])


def compare(qubits: int, rows: int, kind: str, budget: float) -> None:
    torch.manual_seed(0)
    weights = 2 * math.pi * torch.rand(LAYERS, qubits, 2)
    ends = torch.nn.Linear(FEATURES, qubits), torch.nn.Linear(qubits, 1)
    trial = partial(Trial, ends, inputs=torch.randn(rows, FEATURES), targets=torch.randn(rows, 1))
    truth = trial(our_layer(weights)).answers()
    tolerance = 1e-4 if kind == "exact" else 5 / math.sqrt(SHOTS)

    def timed(middle: torch.nn.Module) -> tuple[float, float]:
        own = trial(middle)
        difference = (own.answers() - truth).abs().max().item()
        assert difference < tolerance, difference
        once = seconds(own.step)
        return (once if once > budget else warm_seconds(own.step, budget)), difference

    peers = {
        f"{name}, {method}" + ", broadcast" * broadcast: timed(
            peer_layer(weights, name, method, broadcast)
        )
        for name, method, broadcast in PEERS[kind]
    }
    fastest = min(time for time, _ in peers.values())
    ours = {
        f"qexec, {name}": timed(our_layer(weights, **each)) for name, each in OURS[kind].items()
    }
    for name, (time, difference) in (ours | peers).items():
        row(kind, qubits, rows, name, duration(time), f"{fastest / time:.3g}x", f"{difference:.1g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="+", default=[4, 8])
    parser.add_argument("--rows", type=int, default=32)
    parser.add_argument("--kind", choices=OURS, nargs="+", default=list(OURS))
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    header("Kind", "Qubits", "Rows", "Contestant", "A step", "Over the fastest peer", "Difference")
    for kind in given.kind:
        for qubits in [2] if given.quick else given.qubits:
            compare(qubits, 2 if given.quick else given.rows, kind, 0 if given.quick else 2)


if __name__ == "__main__":
    main()
