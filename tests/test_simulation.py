"""The simplifier and the simulator, against pytket's statevector and plain qujax."""

from dataclasses import replace
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import (
    COMMON_TYPES,
    GATE_TYPES,
    random_circuit,
    random_values,
    statevector_joint,
)
from pytket import Circuit, OpType
from sympy import Symbol, symbols

import qexec
from qexec.circuits.angles import AngleMap
from qexec.circuits.convert import to_pytket
from qexec.circuits.expressions import Formulas
from qexec.circuits.lowering import lower
from qexec.circuits.normalise import normalise
from qexec.circuits.simplify import simplify
from qexec.simulation.blocks import group_into_blocks
from qexec.simulation.program import joint_probabilities


def slot_values(normal, values):
    columns = np.array(list(values.values())).T if values else np.zeros((1, 0))
    return Formulas(normal.expressions, list(values), [])(columns, np.zeros(0))


def simplified_joint(circuit, values, readout, postselect):
    normal = normalise(circuit, readout, postselect)
    form, angles = simplify(normal.template)
    rows = AngleMap.of(angles)(slot_values(normal, values))
    circuits = (to_pytket(replace(form, readout=(), postselect=()), row) for row in rows)
    selected = dict(form.postselect)
    return np.concatenate([statevector_joint(c, {}, form.readout, selected) for c in circuits])


def random_measurement(rng, n_qubits):
    order = rng.permutation(n_qubits).tolist()
    n_read = rng.integers(1, n_qubits + 1)
    selected = order[n_read:][: rng.integers(3)]
    return order[:n_read], {qubit: int(rng.integers(2)) for qubit in selected}


def entangled(rng, n_qubits, layers, types=COMMON_TYPES):
    circuit = Circuit(n_qubits)
    for _ in range(layers):
        for qubit in range(n_qubits):
            circuit.Ry(rng.uniform(0.2, 0.8) + Symbol("a") * rng.uniform(-1, 1), qubit)
        for qubit in range(n_qubits):
            circuit.CX(qubit, (qubit + 1) % n_qubits)
        circuit.append(random_circuit(rng, n_qubits, n_qubits, types))
    return circuit


@pytest.mark.parametrize(("name", "width", "n_angles"), GATE_TYPES)
def test_every_gate_type_keeps_its_meaning_with_symbolic_angles(name, width, n_angles):
    rng = np.random.default_rng(0)
    circuit = entangled(rng, 3, 1)
    circuit.add_gate(OpType[name], symbols(f"t:{n_angles}"), [2, 0, 1][:width])
    circuit.append(entangled(rng, 3, 1))
    values = random_values(rng, circuit, 3)
    expected = statevector_joint(circuit, values, [0, 1, 2])
    np.testing.assert_allclose(
        simplified_joint(circuit, values, [0, 1, 2], {}), expected, atol=1e-9
    )


@pytest.mark.parametrize("types", [GATE_TYPES, COMMON_TYPES], ids=["all", "common"])
def test_simplifying_random_circuits_changes_no_outcome(types):
    rng = np.random.default_rng(1)
    for _ in range(200):
        n_qubits = int(rng.integers(1, 6))
        circuit = random_circuit(rng, n_qubits, rng.integers(25), types)
        case = circuit, random_values(rng, circuit, 1), *random_measurement(rng, n_qubits)
        np.testing.assert_allclose(simplified_joint(*case), statevector_joint(*case), atol=1e-9)


@pytest.mark.parametrize("n_qubits", [2, 5, 11])
def test_float64_agrees_with_pytket_to_rounding(n_qubits):
    rng = np.random.default_rng(n_qubits)
    circuit = entangled(rng, n_qubits, 3, GATE_TYPES)
    values = random_values(rng, circuit, 2)
    readout, postselect = random_measurement(rng, n_qubits)
    result = qexec.run(circuit, values, readout=readout, postselect=postselect, precision="float64")
    expected = statevector_joint(circuit, values, readout, postselect)
    np.testing.assert_allclose(
        result.probabilities * result.survival[:, None], expected, atol=1e-11
    )


@pytest.mark.parametrize(("n_qubits", "rows"), [(3, 2100), (11, 70), (16, 2)])
def test_values_and_gradients_agree_with_plain_qujax(n_qubits, rows):
    from pytket.extensions.qujax import tk_to_qujax

    rng = np.random.default_rng(n_qubits)
    circuit = entangled(rng, n_qubits, 2 if n_qubits < 16 else 1)
    names = tuple(sorted(circuit.free_symbols(), key=str))
    plain = tk_to_qujax(circuit, {symbol: at for at, symbol in enumerate(names)})
    values, weights = jnp.asarray(rng.uniform(-1, 1, (rows, len(names)))), jnp.arange(4.0)

    def theirs(row):
        kept = (jnp.abs(plain(row)) ** 2).reshape(2, 2, 2, -1).sum(-1)[:, 1].T.ravel()
        return kept @ weights / kept.sum()

    def ours(values):
        result = qexec.run(circuit, {names: values}, readout=[2, 0], postselect={1: 1})
        return (result.probabilities @ weights).sum(), result.probabilities @ weights

    gradient, value = jax.jit(jax.grad(ours, has_aux=True))(values)
    for row in (0, -1):
        expected, expected_gradient = jax.jit(jax.value_and_grad(theirs))(values[row])
        np.testing.assert_allclose(value[row], expected, atol=2e-5)
        np.testing.assert_allclose(gradient[row], expected_gradient, atol=3e-4)


@pytest.mark.parametrize("widths", [(2, 4, 3, 5), (3, 7, 10, 5, 9)])
def test_mixed_shapes_equal_each_shape_alone(widths):
    rng = np.random.default_rng(2)
    circuits = [entangled(rng, n, 2) for n in widths]
    normals = [normalise(c, [1], {0: i % 2} if i else {}) for i, c in enumerate(circuits)]
    shapes = rng.integers(len(widths), size=30)
    values = [random_values(rng, circuits[shape], 1) for shape in shapes]
    slots = np.zeros((len(shapes), max(normal.template.n_slots for normal in normals)), "f4")
    for row, shape in enumerate(shapes):
        slots[row, : normals[shape].template.n_slots] = slot_values(normals[shape], values[row])
    templates = tuple(normal.template for normal in normals)

    joint, pull_back = jax.vjp(lambda s: joint_probabilities(templates, shapes, s), slots)
    for row, shape in enumerate(shapes):
        selected = {0: int(shape % 2)} if shape else {}
        expected = statevector_joint(circuits[shape], values[row], [1], selected)
        np.testing.assert_allclose(joint[row], expected[0], atol=1e-5)
    (gradient,) = pull_back(jnp.broadcast_to(jnp.array([1.0, 0.0]), joint.shape))
    alone = jax.grad(lambda s: joint_probabilities((templates[shapes[0]],), shapes[:1], s)[0, 0])
    np.testing.assert_allclose(gradient[0], alone(slots[:1])[0], atol=1e-4)


def test_long_diagonal_runs_on_a_wide_state_have_the_right_values_and_gradients():
    rng, circuit, a = np.random.default_rng(3), Circuit(11), Symbol("a")
    for layer in range(3):
        for qubit in range(11):
            circuit.Rx(rng.uniform(0.2, 0.8), qubit).Rz(rng.uniform(-1, 1) * a, qubit)
        for pair in combinations(range(11), 2) if layer < 2 else ():
            circuit.ZZPhase(rng.uniform(-0.2, 0.2) * (a + 1), *pair)
    form = simplify(normalise(circuit, [7, 0], {3: 1}).template).template
    assert sum(bool(block.phases) for block in group_into_blocks(lower(form), 11, 4)) == 2

    def joint(value):
        result = qexec.run(circuit, {a: value}, readout=[7, 0], postselect={3: 1})
        return result.probabilities[0] * result.survival[0]

    below, at, above = statevector_joint(circuit, {"a": [0.2999, 0.3, 0.3001]}, [7, 0], {3: 1})
    np.testing.assert_allclose(joint(0.3), at, atol=1e-5)
    slope = jax.jit(jax.grad(lambda value: joint(value) @ np.arange(4.0)))(0.3)
    assert float(slope) == pytest.approx((above - below) @ np.arange(4.0) / 2e-4, rel=1e-3)
