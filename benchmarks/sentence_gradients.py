"""The part of sentences.py that times an exact post-selected gradient beside lambeq's models.

Both sides get the same lambeq circuits and weights, and differentiate the mean Hamming cost in
every weight. Cold is from those circuits to the first gradient. lambeq's models take the sentences
one at a time, and JAX needs many seconds to compile each, so they are timed on a few and scaled.
"""

import importlib.util
import time
from collections.abc import Callable

import jax
import lambeq
import numpy as np
import torch
from timing import duration, row, warm_seconds

import qexec
from qexec.datasets.dataset import Dataset
from qexec.gradients import adjoint
from qexec.measurements.request import Request
from qexec.support.randomness import Key
from qexec.text.symbol_names import split_angle_name

Gradient = Callable[[], np.ndarray]
# PennyLane simulates every qubit at once, and keeps each state for its backward pass.
MOST_PENNYLANE_QUBITS = 22
PEER_ROWS = 3
# lambeq's models divide by this where less survives, and their answer is then wrong.
LAMBEQ_LEAST_SURVIVAL = 1e-9


def by_qexec(circuits, symbols, weights, wrong) -> Gradient:
    loaded = qexec.from_lambeq(dict(zip(symbols, weights, strict=True)), circuits)
    model, backend, key = loaded.model, qexec.backend("qujax"), Key(0, "benchmark")
    encoded, names = model.encode(Dataset(circuits)), (split_angle_name(s.name) for s in symbols)
    places = np.array([model.vocabulary.start(word, kind) + at for word, kind, at in names])

    def gradient():
        request = Request(model.batch(loaded.weights, encoded), 0, key)
        slopes = adjoint.pull_back(backend, request, wrong).values
        return 2 * model.pull_back(loaded.weights, encoded.rows, slopes)[places]  # In turns.

    return gradient


def by_numpy_model(jit: str, circuits, symbols, weights, wrong) -> Gradient:
    """The model compiles each "sentence". A user can also compile the gradient of a whole "batch".

    Its NumPy path has no gradient, so "none" is its JAX path, run eagerly.
    """
    model = lambeq.NumpyModel.from_diagrams(circuits, use_jit=True)
    model.symbols, point = symbols, jax.numpy.asarray(weights)

    def cost(values):
        model.weights = values
        return (model(circuits) * wrong).sum()

    slopes = jax.jit(jax.grad(cost)) if jit == "batch" else jax.grad(cost)

    def gradient():
        with jax.disable_jit(jit == "none"):
            return np.asarray(slopes(point))

    return gradient


def by_torch(kind, circuits, symbols, weights, wrong) -> Gradient:
    model = kind.from_diagrams(circuits)
    model.symbols = symbols
    model.initialise_weights()
    single = isinstance(model.weights, torch.nn.Parameter)
    leaves = [model.weights] if single else list(model.weights)
    for leaf, value in zip(leaves, [weights] if single else weights, strict=True):
        leaf.data.copy_(torch.as_tensor(value))

    def gradient():
        cost = (model(circuits).reshape(wrong.shape) * torch.as_tensor(wrong)).sum()
        return torch.hstack(torch.autograd.grad(cost, leaves)).numpy()

    return gradient


def timed(make: Callable[..., Gradient], *given) -> tuple[np.ndarray, float, float]:
    """The gradient, and its cold and warm seconds."""
    began = time.perf_counter()
    gradient = make(*given)
    found, cold = gradient(), time.perf_counter() - began
    return found, cold, warm_seconds(gradient)


def problem(circuits):
    """The circuits, their symbols and weights, and each outcome's share of the cost."""
    symbols = sorted({symbol.unscaled for c in circuits for symbol in c.free_symbols})
    weights = np.random.default_rng(0).random(len(symbols))
    return circuits, symbols, weights, np.eye(2)[np.arange(len(circuits)) % 2] / len(circuits)


def problem_for_peers(circuits):
    """The first few neighbouring sentences on which lambeq's models are right."""
    for start in range(len(circuits)):
        few, symbols, weights, _ = given = problem(circuits[start : start + PEER_ROWS])
        states = (circuit.lambdify(*symbols)(*weights).eval() for circuit in few)
        if all(np.sum(np.abs(state) ** 2) > LAMBEQ_LEAST_SURVIVAL for state in states):
            return given
    raise SystemExit("Too little of these sentences survives for lambeq's models.")


def compare_gradients(what: str, circuits) -> None:
    """Rows under `header("Sentences", "Model", "Cold", "Warm", "Cold ratio", "Warm ratio")`."""
    _, cold, warm = timed(by_qexec, *problem(circuits))
    given = problem_for_peers(circuits)
    ours, scale = by_qexec(*given)(), len(circuits) / len(given[0])
    row(what, "qexec", duration(cold), duration(warm), "", "")
    peers = {
        "NumpyModel, jit": (by_numpy_model, "sentence"),
        "NumpyModel, with its batch's gradient in one jax.jit": (by_numpy_model, "batch"),
        "NumpyModel, no jit": (by_numpy_model, "none"),
        "PytorchQuantumModel": (by_torch, lambeq.PytorchQuantumModel),
        "PennyLaneModel": (by_torch, lambeq.PennyLaneModel),
    }
    qubits = max(sum(type(box).__name__ == "Ket" for box in c.boxes) for c in circuits)
    if qubits > MOST_PENNYLANE_QUBITS or not importlib.util.find_spec("pennylane"):
        del peers["PennyLaneModel"]
        row(what, "PennyLaneModel", f"not installed, or too wide at {qubits} qubits", "", "", "")
    for name, peer in peers.items():
        jax.clear_caches()
        theirs, its_cold, its_warm = timed(*peer, *given)
        np.testing.assert_allclose(ours, theirs, atol=2e-3 * np.abs(ours).max())
        its_cold, its_warm = scale * its_cold, scale * its_warm
        ratios = (f"{ratio:.3g}x" for ratio in (its_cold / cold, its_warm / warm))
        row(what, name, duration(its_cold), duration(its_warm), *ratios)
