"""`QuantumLayer` against Qiskit, `gradcheck`, and the jobs that a device really gets."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
from pytket import Circuit
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError
from standin.service import TOKEN
from sympy import sin, symbols

import qexec
from qexec.errors import BudgetError, ExecutionError, InputError, QexecWarning

torch = pytest.importorskip("torch")
from qexec.torch import QuantumLayer  # noqa: E402

X0, X1, A, B, C = symbols("x0 x1 a b c")
INIT = {"a": 0.3, "b": -0.4, "c": 0.7}
SUMS = [{"Z0": 1.0, "X0 X1": -0.5, "": 2.0}, {"Y1": 1.0}]
READINGS = {
    "probabilities": {},
    "repeated": {"readout": [1, 0, 1]},
    "post-selected": {"postselect": {2: 0}},
    "observables": {"observables": SUMS},
    "post-selected observables": {"observables": SUMS, "postselect": {2: 0}},
}
DEVICE = {"backend": "ibmq", "device": "ibm_manila", "shots": 100}


def layer_of(**options):
    circuit = Circuit(3).Ry(X0, 0).Ry(A * X1 + B, 1).CX(0, 1).Rx(sin(X0) * C, 0).H(2)
    circuit.CRy(A, 1, 2).CRz(X1, 2, 0).Rx(B, 1).CX(1, 0)
    return QuantumLayer(circuit, init=INIT, dtype=torch.float64, **options)


def small_layer(**options):
    """One angle takes the input, and two take weights."""
    circuit = Circuit(2).Ry(X0, 0).Ry(A, 1).CX(0, 1).Rx(B, 1)
    return QuantumLayer(circuit, "Z1", init={"a": 0.3, "b": 0.2}, **options)


def rows(count=2, width=2, wanted=True):
    return torch.tensor(
        np.random.default_rng(0).uniform(-1, 1, (count, width)), requires_grad=wanted
    )


def answers(layer, count=2):
    """The outputs, and the gradients of a cost in the inputs and the weights."""
    outputs = layer(inputs := rows(count, layer.in_features))
    cost = (outputs * torch.cos(torch.arange(layer.out_features))).sum()
    parts = outputs.detach(), *torch.autograd.grad(cost, [inputs, layer.weight])
    return torch.cat([part.flatten() for part in parts]).numpy()


def test_values_match_qiskit():
    x, w, circuit = ParameterVector("u", 2), ParameterVector("w", 11), QuantumCircuit(2)
    for at, weight in enumerate(w):
        circuit.ry(weight + x[at % 2], at % 2)
        circuit.crx(x[0] * weight, at % 2, 1 - at % 2)
    observable, weights = SparsePauliOp(["XY", "IZ"], [0.5, 2]), np.linspace(-1, 2, 11)
    states = [Statevector(circuit.assign_parameters({x: r, w: weights})) for r in rows().tolist()]
    for observed, expected in [
        (None, [state.reverse_qargs().probabilities() for state in states]),
        (observable, [[state.expectation_value(observable).real] for state in states]),
    ]:
        layer = QuantumLayer(circuit, observed, inputs=x, init={w: weights})
        assert layer.symbols == tuple(weight.name for weight in w)
        np.testing.assert_allclose(layer(rows().float()).detach(), expected, atol=1e-5)


@pytest.mark.parametrize("gradient", [None, "shift"])
@pytest.mark.parametrize("reading", READINGS)
def test_gradcheck(reading, gradient):
    layer = layer_of(gradient=gradient, **READINGS[reading])

    def outputs(inputs, weight):
        return torch.func.functional_call(layer, {"weight": weight}, inputs)

    assert torch.autograd.gradcheck(outputs, (rows(), layer.weight), atol=1e-7, rtol=1e-6)


def test_the_qujax_engine_agrees():
    reading = READINGS["post-selected observables"]
    found = answers(layer_of(engine="qujax", **reading))
    np.testing.assert_allclose(found, answers(layer_of(**reading)), atol=1e-10)


@pytest.mark.parametrize("backend", ["aer", "qujax"])
@pytest.mark.parametrize("reading", READINGS)
def test_shots_agree_and_cost_what_was_forecast(reading, backend):
    shots = 10**8
    layer = layer_of(backend=backend, shots=shots, seed=0, **READINGS[reading])
    forecast, expected = layer.dry_run(rows()), answers(layer_of(**READINGS[reading]))
    np.testing.assert_allclose(answers(layer), expected, atol=100 / shots**0.5)
    assert (layer.spent.jobs, layer.spent.shots) == (forecast.jobs, forecast.shots)
    assert forecast.jobs == 2


def test_gates_as_written_and_mitigation():
    """Under a noise model, controlled rotations stay whole, and need four probes each."""
    noise, shots = NoiseModel(), 4000
    noise.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.1, 0.9]]))
    options = {"backend": "aer", "noise_model": noise, "mitigate_readout": True, "seed": 0}
    circuit, init = Circuit(2).Ry(X0, 0).CRx(A, 0, 1).H(0), {"a": 0.6}
    layer = QuantumLayer(circuit, init=init, shots=shots, **options)
    assert layer.dry_run(rows(1, 1)).details["probes_per_row"] == 6
    expected = answers(QuantumLayer(circuit, init=init), 1)
    np.testing.assert_allclose(answers(layer, 1), expected, atol=10 / shots**0.5)


def test_spsa_has_the_right_mean_from_two_probes_a_row():
    layer, count = small_layer(shots=1000, gradient="spsa", seed=0), 4000
    layer(torch.full((count, 1), 0.2)).mean().backward()
    (exact := small_layer())(torch.tensor([0.2])).backward()
    assert layer.spent.shots == 3 * count * 1000
    np.testing.assert_allclose(layer.weight.grad, exact.weight.grad, atol=5 * np.pi / count**0.5)


def test_only_what_needs_a_gradient_is_probed():
    def circuits(inputs, frozen=False, grad=True, cost=torch.sum):
        layer = small_layer(shots=1).requires_grad_(not frozen)
        with torch.set_grad_enabled(grad):
            forecast, outputs = layer.dry_run(inputs), layer(inputs)
        if outputs.requires_grad:
            cost(outputs).backward()
        return forecast.shots, layer.spent.shots, layer.spent.jobs

    assert circuits(rows(3, 1)) == (21, 21, 2)
    assert circuits(rows(3, 1, False)) == (15, 15, 2)
    assert circuits(rows(3, 1), frozen=True) == (9, 9, 2)
    assert circuits(rows(3, 1), grad=False) == (3, 3, 1)
    assert circuits(rows(3, 1), cost=lambda outputs: outputs[1].sum()) == (21, 9, 2)
    assert circuits(rows(3, 1), cost=lambda outputs: (np.nan * outputs).sum()) == (21, 3, 1)


def test_shapes_and_types():
    layer, inputs = small_layer(), rows(6, 1)
    assert layer(inputs).dtype == torch.float64 and layer(inputs.float()).dtype == torch.float32
    assert torch.equal(layer(inputs.reshape(3, 2, 1)), layer(inputs).reshape(3, 2, 1))
    assert layer(inputs[0]).shape == (1,) and layer(torch.tensor([[1]])).dtype == torch.float32
    assert layer(inputs[:0]).shape == (0, 1)
    layer(inputs[:0]).sum().backward()
    assert not layer.weight.grad.any()


def test_no_inputs_or_no_weights():
    state = QuantumLayer(Circuit(1).Ry(A, 0), "Z0", init={"a": 0.25}, shots=10**8)
    assert state().shape == (1,)
    outputs = state(torch.zeros(5, 0))
    outputs.add_(1).sum().backward()
    assert outputs.shape == (5, 1) and state.spent.shots == 4 * 10**8
    assert state.weight.grad.item() == pytest.approx(-5 * np.pi * 0.5**0.5, abs=0.01)
    fixed = QuantumLayer(Circuit(1).Ry(X0, 0), "Z0").double()
    assert not list(fixed.parameters()) and not fixed.state_dict()
    assert torch.autograd.gradcheck(fixed, rows(2, 1))
    assert QuantumLayer(Circuit(1).X(0))().tolist() == pytest.approx([0, 1], abs=1e-6)


@pytest.mark.parametrize("shots", [None, 100])
def test_a_row_with_no_survivor_gives_no_gradient(shots):
    layer = QuantumLayer(Circuit(2).Ry(X0, 0).Ry(A, 1), postselect={0: 1}, shots=shots)
    with pytest.warns(QexecWarning, match="1 of 1 rows"):
        outputs = layer(torch.zeros(1))
    outputs[0].backward()
    assert outputs.tolist() == [0.5, 0.5] and layer.weight.grad.item() == 0


def test_shots_are_fresh_and_follow_a_seed():
    def passes(torch_seed, **options):
        torch.manual_seed(torch_seed)
        layer = layer_of(shots=100, **options)
        return np.array([answers(layer), answers(layer), answers(copy.deepcopy(layer))])

    first = passes(0)
    assert len(np.unique(first, axis=0)) == 3
    assert (first == passes(0)).all() and (first != passes(1)).any()
    assert (passes(0, seed=5) == passes(1, seed=5)).all()
    drawn = []
    for seed in 0, 0, 1:
        torch.manual_seed(seed)
        drawn.append(QuantumLayer(Circuit(1).Ry(A, 0).Rx(B, 0), init={"b": 0.5}).values)
    assert drawn[0] == drawn[1] != drawn[2] and drawn[2]["b"] == 0.5


def test_copies_share_the_cap_and_a_step_is_refused_whole():
    layer = small_layer(backend="aer", shots=10, max_shots=130)
    twin = copy.deepcopy(layer)
    answers(layer, 1)
    with pytest.raises(BudgetError, match="no_grad"):
        twin(rows(1, 1))
    assert twin.spent == layer.spent and twin.spent.shots == 70
    assert twin.dry_run(rows(1, 1)).over_cap and twin.weight is not layer.weight
    with torch.no_grad():
        twin(rows(6, 1))
    thawed = pickle.loads(pickle.dumps(layer))
    with pytest.raises(InputError, match="run_on"):
        thawed(rows(1, 1))
    np.testing.assert_array_equal(answers(thawed.run_on()), answers(small_layer()))


def test_saving_and_loading():
    layer, file = layer_of(backend="aer", shots=50), io.BytesIO()
    answers(layer)
    torch.save(torch.nn.Sequential(layer), file)
    thawed = torch.load(io.BytesIO(file.getvalue()), weights_only=False)[0]
    np.testing.assert_array_equal(answers(thawed), answers(layer))
    with torch.no_grad():
        layer.weight += 1
    thawed.load_state_dict(layer.state_dict())
    assert thawed.values == layer.values != INIT


def test_an_open_backend_is_shared_and_stays_open():
    with qexec.backend("aer", shots=10, max_shots=100) as held:
        (layer := small_layer(backend=held))(rows(1, 1)).backward()
        layer.close()
        qexec.run(Circuit(1).H(0), backend=held)
        assert layer.spent == held.spent and held.spent.shots == 80
        with pytest.raises(InputError, match="already exists"):
            small_layer(backend=held, max_shots=1000)


@pytest.mark.parametrize("gradient", ["shift", "spsa"])
def test_a_repeated_program_gets_every_paid_job_back(standin, gradient):
    def program(steps):
        layer = small_layer(max_shots=3000, gradient=gradient, **DEVICE)
        optimiser = torch.optim.SGD(layer.parameters(), 0.1)
        for step in range(steps):
            optimiser.zero_grad()
            cost = layer(rows(2, 1, False)).sum()
            if (step, steps) == (1, 2):
                standin.fault(r"GET /jobs/\w+", 401)
            cost.backward()
            optimiser.step()
        return layer

    with pytest.raises(ExecutionError):
        program(2)
    assert len(standin.jobs) == 4
    layer = program(3)
    assert len(standin.jobs) == layer.spent.jobs == 6
    assert TOKEN.encode() not in pickle.dumps(layer)
    layer.close()
    program(1).close()
    assert len(standin.jobs) == 8


def test_a_device_needs_a_cap(standin):
    layer = small_layer(**DEVICE)
    assert layer.dry_run(rows(2, 1)).qpu_seconds > 0
    with pytest.raises(InputError, match="without a cap"):
        layer(rows(2, 1))
    assert not standin.jobs


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: small_layer()(rows()), r"must be \(\.\.\., 1\)"),
        (lambda: small_layer()(), "inputs are 'x0'"),
        (lambda: small_layer()([0.5]), "must be a tensor"),
        (lambda: small_layer()(torch.tensor([np.nan])), "NaN or infinite"),
        (lambda: small_layer(readout=[0]), "Leave out readout="),
        (lambda: small_layer(directions=2), "needs gradient='spsa'"),
        (lambda: small_layer(gradient="adam"), "gradient= cannot be"),
        (lambda: QuantumLayer(Circuit(1).Ry(X0, 0), init={"x0": 1}), "trained symbols are none"),
        (lambda: QuantumLayer(Circuit(1).Ry(A, 0), init=[1]), "must map symbols"),
    ],
)
def test_bad_input(use, message):
    with pytest.raises(InputError, match=message):
        use()


def test_neither_torch_nor_jax_is_loaded_unasked():
    code = """
import sys, qexec, pytket, sympy
circuit = pytket.Circuit(1).Ry(sympy.Symbol("x0"), 0)
qexec.kernel(circuit, [[0], [1]])
assert "torch" not in sys.modules
import torch
from qexec.torch import QuantumLayer
QuantumLayer(circuit, "Z0").double()(torch.ones(1, requires_grad=True)).backward()
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
