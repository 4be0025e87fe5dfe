"""Rounding error is no survivor, and a small true survival is no rounding error."""

import jax
import numpy as np
import pytest
from pytket import Circuit
from sympy import Symbol

import qexec

A = Symbol("a")


def mirror(layers):
    """Random gates and their inverse, so qubit 1 reads 1 only by the last turn."""
    circuit = Circuit(2)
    for first, second in np.random.default_rng(0).uniform(0, 2, (layers, 2)):
        circuit.Ry(first, 0).Rx(second, 1).CX(0, 1)
    circuit.append(circuit.dagger())
    return circuit.Ry(A, 1).Ry(0.25, 0)


def repeated(turns):
    """One angle many times over, whose errors add up. It comes to whole turns."""
    circuit = Circuit(2).H(0)
    for _ in range(14 * turns):
        circuit.Rx(1 / 7, 1).CX(0, 1)
    return circuit.Ry(A, 1)


DEEP, REPEATED = mirror(3000), repeated(40)
RESET = Circuit(2).H(0).Reset(0).add_circuit(mirror(2), [0, 1])


def angle_for(survival):
    return 2 / np.pi * np.arcsin(np.sqrt(survival))


@pytest.mark.parametrize("circuit", [DEEP, REPEATED, RESET], ids=["deep", "repeated", "reset"])
@pytest.mark.parametrize("options", [{}, {"precision": "float64"}, {"shots": 10**9, "seed": 0}])
def test_an_impossible_post_selection_is_an_empty_row(circuit, options):
    with pytest.warns(qexec.QexecWarning, match="1 of 2 rows"):
        result = qexec.run(circuit, {A: [0, 0.5]}, postselect={1: 1}, **options)
    assert result.survival[0] == 0 and result.probabilities[0].tolist() == [0.5, 0.5]
    assert result.survival[1] == pytest.approx(0.5, abs=5e-3)


@pytest.mark.parametrize(
    ("circuit", "survival"), [(DEEP, 1e-14), (mirror(1), 1e-20), (RESET, 1e-9)]
)
def test_a_survival_too_small_for_float32_is_still_found(circuit, survival):
    result = qexec.run(circuit, {A: angle_for(survival)}, postselect={1: 1})
    assert result.survival[0] == pytest.approx(survival, rel=1e-3, abs=0)
    assert result.probabilities[0, 1] == pytest.approx(np.sin(np.pi / 8) ** 2, abs=1e-3)


@pytest.mark.parametrize(
    ("circuit", "small"), [(DEEP, 1e-7), (REPEATED, 1e-6), (mirror(1), 1e-10), (RESET, 1e-4)]
)
def test_inside_jit_noise_is_empty_and_a_small_survival_is_kept(circuit, small):
    def run(angles):
        return qexec.run(circuit, {A: angles}, postselect={1: 1})

    result = jax.jit(run)(np.array([0, angle_for(small)]))
    assert result.survival[0] == 0 and result.probabilities[0].tolist() == [0.5, 0.5]
    assert result.survival[1] == pytest.approx(small, rel=0.1, abs=0)


def test_the_qujax_engine_tells_noise_from_a_small_survival_too():
    angles = [0, angle_for(1e-20), 0.5]
    with pytest.warns(qexec.QexecWarning, match="1 of 3 rows"):
        result = qexec.run(mirror(1), {A: angles}, postselect={1: 1}, engine="qujax")
    np.testing.assert_allclose(result.survival, [0, 1e-20, 0.5], rtol=1e-3)
    np.testing.assert_allclose(result.probabilities[1:, 1], np.sin(np.pi / 8) ** 2, atol=1e-3)


def test_a_long_sum_of_merged_angles_is_no_survivor():
    circuit = Circuit(2).H(0)
    for _ in range(600):
        circuit.Ry(A, 1)

    def survival(angle):
        return qexec.run(circuit, {A: angle}, postselect={1: 1}).survival[0]

    assert jax.jit(survival)(5 / 3) == 0
    with pytest.warns(qexec.QexecWarning):
        assert survival(5 / 3) == 0


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_noise_in_a_mixed_state_is_no_survivor(precision):
    circuit = Circuit(3)
    for _ in range(40):
        circuit.Ry(0.3, 0).Rx(0.2, 2).CX(0, 2).Ry(0.4, 2).Reset(2)
    circuit.add_circuit(mirror(5), [0, 1])
    options = {"readout": [0], "postselect": {1: 1}, "precision": precision}
    with pytest.warns(qexec.QexecWarning, match="1 of 2 rows"):
        result = qexec.run(circuit, {A: [0, angle_for(1e-10)]}, **options)
    np.testing.assert_allclose(result.survival, [0, 1e-10], rtol=1e-3)
