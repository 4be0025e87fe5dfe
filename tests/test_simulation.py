"""The simplifier and the simulator, against pytket's statevector and plain qujax."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from by_hand import measure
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
from qexec.circuits.normalise import normalise
from qexec.circuits.simplify import simplify
from qexec.measurements.request import Batch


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


def test_values_and_gradients_agree_with_plain_qujax():
    from pytket.extensions.qujax import tk_to_qujax

    rng, rows = np.random.default_rng(3), 2100
    circuit = entangled(rng, 3, 2)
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


@pytest.mark.parametrize("widths", [(2, 3, 4, 5) * 15, (3, 7, 10, 5, 9)], ids=["many", "wide"])
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_mixed_shapes_in_one_batch_agree_with_pytket(widths, precision):
    batch, expected, directions, changes = mixed_shapes(widths)
    backend, float64 = qexec.backend(precision=precision), precision == "float64"

    def first(angles):
        return measure(backend, batch._replace(angles=angles), 0).joint[:, 0].sum()

    found = measure(backend, batch, 0).joint
    np.testing.assert_allclose(found, expected, atol=1e-11 if float64 else 1e-5)
    with jax.enable_x64(float64):
        slopes = np.asarray(jax.jit(jax.grad(first))(batch.angles))
    np.testing.assert_allclose(
        (slopes * directions).sum(1), changes, atol=1e-7 if float64 else 1e-4
    )


@cache
def mixed_shapes(widths):
    """A batch, its answers, and how each row's first outcome changes in a random direction."""
    rng = np.random.default_rng(2)
    selections = [{0: at % 2} if at % 3 else {} for at in range(len(widths))]
    templates = tuple(
        normalise(entangled(rng, n, 2), [1], selected).template
        for n, selected in zip(widths, selections, strict=True)
    )
    # One shape has more rows than fit in a vector, and the last has none.
    shapes = rng.permutation([*range(len(widths) - 1), *[1] * 20])
    angles, directions = rng.normal(size=(2, len(shapes), max(t.n_slots for t in templates)))

    def by_pytket(rows):
        bare = [replace(template, readout=(), postselect=()) for template in templates]
        circuits = (to_pytket(bare[at], row) for at, row in zip(shapes, rows, strict=True))
        pairs = zip(circuits, shapes, strict=True)
        return np.concatenate([statevector_joint(c, {}, [1], selections[at]) for c, at in pairs])

    changes = (by_pytket(angles + 1e-6 * directions) - by_pytket(angles - 1e-6 * directions)) / 2e-6
    return Batch(templates, shapes, angles), by_pytket(angles), directions, changes[:, 0]
