"""`qexec.run`: JAX's transformations, bad input, and what is particular to Aer."""

import os
import subprocess
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from oracles import assert_counts_fit
from pytket import Circuit
from pytket.circuit import CircBox, MultiplexedTensoredU2Box, MultiplexedU2Box, Op, OpType
from pytket.extensions.qiskit import AerBackend
from sympy import acos, erf, symbols

import qexec
from qexec.circuits.recent import recall

A, B = symbols("a b")


def one(angle):
    return qexec.run(Circuit(2).Ry(A, 0).H(1), {"a": angle}, postselect={1: 0}).probabilities[0, 1]


def test_works_inside_jit_grad_and_vmap():
    angles = jnp.linspace(0.1, 0.9, 5)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(one)))(angles)
    np.testing.assert_allclose(values, np.sin(np.pi * angles / 2) ** 2, atol=1e-6)
    np.testing.assert_allclose(slopes, np.pi / 2 * np.sin(np.pi * angles), atol=1e-5)
    assert jax.jit(lambda scale: scale * one(0.5))(2.0) == pytest.approx(1)


@pytest.mark.parametrize("angle", [1.0, 1 - 1e-7, 1 - 1e-5, 0.999])
def test_gradients_stay_finite_at_tiny_survival(angle):
    circuit = Circuit(2).Ry(A, 0).Rx(B, 1)

    def value(angles):
        return qexec.run(circuit, {(A, B): angles}, postselect={1: 0}).probabilities[0, 1]

    assert np.isfinite(jax.grad(value)(jnp.array([0.3, angle]))).all()


def test_large_angles_lose_no_accuracy():
    assert one(4e6 + 1 / 3) == pytest.approx(0.25, abs=1e-6)


def test_a_changed_circuit_is_not_mistaken_for_its_earlier_self():
    circuit = Circuit(1)
    assert qexec.run(circuit).probabilities.tolist() == [[1, 0]]
    assert qexec.run(circuit.X(0)).probabilities.tolist() == [[0, 1]]


@pytest.mark.parametrize("backend", ["qujax", "aer"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_changed_box_is_not_mistaken_for_its_earlier_self(backend, nested):
    box = CircBox(Circuit(1).Ry(A, 0))
    circuit = Circuit(1).add_gate(box, [0])
    circuit = Circuit(1).add_gate(CircBox(circuit), [0]) if nested else circuit
    options = {"backend": "aer", "shots": 10**6, "seed": 0} if backend == "aer" else {}
    for expected in (np.sin(np.pi / 8) ** 2, 0.5, 1):
        result = qexec.run(circuit, {A: 0.25}, **options)
        assert result.probabilities[0, 1] == pytest.approx(expected, abs=3e-3)
        box.symbol_substitution({A: 2 * A})


def _swapped():
    circuit = Circuit(2).X(0).SWAP(0, 1)
    circuit.replace_SWAPs()
    return circuit


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Circuit(1).Ry(0.1, 0), Circuit(1).Ry(0.1 + 5e-12, 0)),
        (Circuit(1).Ry(A - B, 0), Circuit(1).Ry(sympy.Symbol("a - b"), 0)),
        (Circuit(1).Ry(A * sympy.E, 0), Circuit(1).Ry(A * sympy.Symbol("E"), 0)),
        (Circuit(2).X(0), _swapped()),
        (Circuit(1).add_barrier([0], data="delay[1us]"), Circuit(1).add_barrier([0])),
    ],
)
def test_circuits_are_recalled_only_if_they_are_the_same(first, second):
    known = recall(first, None, None).normal
    assert recall(first.copy(), None, None).normal is known
    other = recall(second, None, None).normal
    assert (other.template, other.expressions) != (known.template, known.expressions)


def test_recalled_circuits_are_let_go_by_size():
    def long(angle):
        circuit = Circuit(1)
        for _ in range(9_000):
            circuit.Ry(angle, 0)
        return circuit.Rx(A, 0)

    recalled = recall(long(0.1), None, None)
    recalled.formulas(("a",), ())
    first = weakref.ref(recalled.normal)
    del recalled
    assert first() is not None
    for angle in (0.2, 0.3, 0.4):
        recall(long(angle), None, None)
    assert first() is None


def test_a_wire_may_be_read_twice_or_be_post_selected_as_well():
    bell = Circuit(2).H(0).CX(0, 1)
    result = qexec.run(bell.copy().measure_all(), postselect={1: 1})
    np.testing.assert_allclose(result.probabilities, [[0, 0, 0, 1]])
    np.testing.assert_allclose(qexec.run(bell, readout=[0, 0]).probabilities, [[0.5, 0, 0, 0.5]])


def test_only_the_light_cone_of_a_wide_circuit_is_simulated():
    circuit = Circuit(60)
    for qubit in range(60):
        circuit.Ry(1 / 3, qubit)
    for qubit in range(0, 60, 2):
        circuit.CX(qubit, qubit + 1)
    assert qexec.run(circuit, readout=[59]).probabilities[0, 1] == pytest.approx(0.375)


def test_many_rows_run_in_blocks_and_keep_their_order():
    angles = np.linspace(0, 1, 200_000)
    result = qexec.run(Circuit(3).Ry(A, 0).CX(0, 1).CX(1, 2), {A: angles}, readout=[2])
    np.testing.assert_allclose(
        result.probabilities[:, 1], np.sin(np.pi * angles / 2) ** 2, atol=1e-6
    )


def ring(n, layers=2):
    circuit = Circuit(n)
    for _ in range(layers):
        for qubit in range(n):
            circuit.Ry(0.3, qubit).CX(qubit, (qubit + 1) % n)
    return circuit


@pytest.mark.parametrize(
    ("circuit", "values", "options", "message"),
    [
        (Circuit(1).Rx(A + B, 0), {"a": [1]}, {}, "No values for the symbols 'b'"),
        (Circuit(1).Rx(A, 0), {"a": [1], "c": [1]}, {}, "no symbol 'c'"),
        (Circuit(1).Rx(A, 0), {"a": [1], A: [1]}, {}, "twice"),
        (Circuit(1).Rx(A, 0), {"a": [1, np.nan]}, {"backend": "aer"}, "'a' in row 1 is NaN"),
        (Circuit(1).Rx(acos(A), 0), {"a": [0, 2]}, {}, "Row 1 has an angle that is NaN"),
        (Circuit(1).Rx(A + B, 0), {"a": [1, 2], "b": [1]}, {}, "2 values, but 'b' has 1"),
        (Circuit(1).Rx(A, 0), {"a": []}, {}, "no rows"),
        (Circuit(1).Rx(A, 0), {"a": ["x"]}, {}, "real numbers"),
        (Circuit(1).Rx(erf(A), 0), {"a": [1]}, {}, "uses erf"),
        (Circuit(1), None, {"backend": "ear"}, "Unknown backend 'ear'"),
        (Circuit(1), None, {"shot": 5}, "Did you mean 'shots'"),
        (Circuit(1), None, {"shots": 0}, "shots= cannot be 0"),
        (Circuit(1), None, {"backend": "aer", "eval_shots": 9}, "eval_shots= has no effect"),
        (Circuit(1), None, {"readout": [1]}, "no qubit 1"),
        (Circuit(2), None, {"postselect": {1: 2}}, "Use 0 or 1"),
        (Circuit(1, 2).add_c_setbits([True], [0]), None, {}, "SetBits"),
        (ring(40), None, {"readout": [0]}, r"40 qubits at once needs [\d,]+ bytes"),
        (ring(40, 9), None, {"readout": [0], "backend": "aer"}, r"40 qubits needs [\d,]+ bytes"),
        (ring(40), None, {}, "40"),
    ],
)
def test_bad_input_is_named(circuit, values, options, message):
    with pytest.raises(qexec.InputError, match=message):
        qexec.run(circuit, values, **options)


def test_autodiff_through_shots_is_refused():
    with pytest.raises(qexec.InputError, match=r"jax\.grad"):
        jax.grad(lambda a: qexec.run(Circuit(1).Rx(A, 0), {A: a}, backend="aer").survival[0])(0.1)


def test_shots_drawn_from_aers_probabilities_match_aers_own_counts():
    circuit, shots = ring(3).measure_all(), 20_000
    theirs = AerBackend().run_circuit(circuit, shots, seed=3).get_counts()
    counts = [theirs[tuple(map(int, f"{outcome:03b}"))] for outcome in range(8)]
    ours = qexec.run(circuit, backend="aer", shots=10**9, seed=3).probabilities[0]
    assert_counts_fit(counts, shots, ours, slack=1e-4)


def test_shot_by_shot_rows_on_aer_share_no_randomness():
    circuit = Circuit(1).H(0).Reset(0).Rx(A, 0)
    result = qexec.run(circuit, {A: np.full(20, 0.5)}, backend="aer", shots=10_000, seed=0)
    # Independent neighbours differ by 71 counts. Aer's own seeding would make that 32.
    assert 45 < np.diff(result.counts[:, 1]).std() < 120


def test_rows_shared_over_several_devices_give_the_same_gradient():
    script = """
import jax, numpy as np, qexec
from pytket import Circuit
from sympy import Symbol
circuit = Circuit(8)
for q in range(8):
    circuit.Ry(Symbol("a"), q)
for q in range(7):
    circuit.CX(q, q + 1)
cost = lambda a: qexec.run(circuit, {"a": a}, readout=[7], engine="qujax").probabilities[:, 0].sum()
a = np.linspace(0, 0.4, 1001, dtype="f4")
gradient = jax.jit(jax.grad(cost))
assert "num_partitions = 3" in gradient.lower(a).as_text()
exact = -4 * np.pi * np.cos(np.pi * a) ** 7 * np.sin(np.pi * a)
np.testing.assert_allclose(gradient(a), exact, atol=1e-4)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def _multiplexed(tensored, a, b):
    x, y = Op.create(OpType.Rx, a), Op.create(OpType.U3, [b, a, 0.3])
    if tensored:
        box = MultiplexedTensoredU2Box([([False], [x, y]), ([True], [y, Op.create(OpType.H)])])
    else:
        box = MultiplexedU2Box([([False, True], x), ([True, True], y)])
    inner = CircBox(Circuit(3).add_gate(box, [2, 0, 1]))
    circuit = Circuit(3).Ry(0.3, 0).Ry(0.6, 1).H(2).SWAP(0, 1).add_gate(inner, [1, 2, 0])
    circuit.Rx(0.2, 0).Ry(0.4, 1).Rx(0.7, 2).replace_SWAPs()
    return circuit


@pytest.mark.parametrize("tensored", [False, True])
def test_multiplexed_boxes_may_hold_symbols(tensored):
    result = qexec.run(_multiplexed(tensored, A, B), {"a": 0.37, "b": -1.2})
    expected = abs(_multiplexed(tensored, 0.37, -1.2).get_statevector()) ** 2
    np.testing.assert_allclose(result.probabilities[0], expected, atol=1e-5)


def test_an_implicit_swap_inside_a_box_takes_effect():
    inner = Circuit(2).X(0).SWAP(0, 1)
    inner.replace_SWAPs()
    result = qexec.run(Circuit(2).add_gate(CircBox(inner), [0, 1]))
    np.testing.assert_allclose(result.probabilities[0], [0, 1, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [("csch", -1.3), ("acot", -1.3), ("asec", -1.3), ("acsc", -1.3), ("acoth", -1.3),
     ("asech", 0.4), ("acsch", -1.3)],
)  # fmt: skip
def test_reciprocal_functions_and_their_inverses(name, value):
    angle = getattr(sympy, name)(A) + 0.2
    result = qexec.run(Circuit(1).Ry(angle, 0), {A: value})
    expected = np.sin(np.pi / 2 * float(angle.subs(A, value))) ** 2
    assert result.probabilities[0, 1] == pytest.approx(expected, abs=1e-5)


def test_a_trace_keeps_its_own_precision():
    def chance(angle):
        return qexec.run(Circuit(1).Ry(A, 0), {A: angle}, precision="float64").probabilities[0, 1]

    with jax.enable_x64(False), pytest.raises(qexec.InputError, match="enable_x64"):
        jax.grad(chance)(0.5)
    with jax.enable_x64(True):
        assert float(jax.grad(chance)(0.5)) == pytest.approx(np.pi / 2, abs=1e-12)


def test_values_may_be_any_real_numbers_but_not_masked_or_ragged():
    circuit = Circuit(1).Ry(A, 0)
    result = qexec.run(circuit, {A: [sympy.Rational(1, 2), 1]})
    np.testing.assert_allclose(result.probabilities[:, 1], [0.5, 1], atol=1e-6)
    for values in (np.ma.masked_array([0.5, 1], [0, 1]), [[1], [1, 2]], [B]):
        with pytest.raises(qexec.InputError, match="'a'"):
            qexec.run(circuit, {A: values})
    with pytest.raises(qexec.InputError, match="no effect"):
        qexec.run(circuit, {A: 1}, shots=5, extra_shots=5)


@pytest.mark.parametrize("rows", [149, 151, 4100])
def test_rows_packed_into_one_aer_experiment_keep_their_own_answers(rows):
    angles = np.random.default_rng(rows).uniform(0, 2, rows)
    circuit = Circuit(2).Ry(A, 0).CX(0, 1).H(0)
    result = qexec.run(circuit, {A: angles}, postselect={0: 1}, backend="aer", shots=10**6, seed=0)
    ones = np.sin(np.pi * angles / 2) ** 2
    assert_counts_fit(result.counts, 10**6, np.column_stack([1 - ones, ones]) / 2)


def test_a_float64_call_inside_jit_leaves_the_users_own_qujax_as_it_was():
    script = """
import jax, qexec
from pytket import Circuit
with jax.enable_x64(True):
    jax.jit(lambda: qexec.run(Circuit(1).H(0), engine="qujax").probabilities)()
import qujax
assert qujax.gates.H.dtype == "float32" and float(qujax.gates.Rx(0.0)[0, 0].real) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
