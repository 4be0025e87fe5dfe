"""Inputs are found in circuits that Qiskit has exported, whatever it did to their names."""

import numpy as np
import pytest
from pytket import Circuit
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from sympy import symbols

import qexec
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.models.inputs import Columns, input_columns
from qexec.models.own_circuit import CircuitModel

X = np.random.default_rng(0).uniform(-1, 1, (8, 2))


def exported(path, first, second):
    circuit = QuantumCircuit(1)
    circuit.ry(first, 0)
    circuit.ry(2 * second + ParameterVector("θ", 1)[0], 0)
    path.write_text(qasm3.dumps(circuit), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "names",
    [
        None,
        ("x[1]", "x[0]"),
        ("petal width (cm)", "größe"),
        ("2nd", "a.b"),
        ("x", "y"),
        ("y", "x"),
        ("duration", "x"),
        ("t", "plain"),
    ],
)
def test_an_exported_circuit_reads_each_column_where_its_author_did(names, tmp_path):
    inputs = ParameterVector("x", 2) if names is None else map(Parameter, names)
    data, path = Dataset(X, np.arange(8) % 2, names), exported(tmp_path / "c.qasm", *inputs)
    model = qexec.train(data, circuit=path, steps=1, holdout=0).model
    assert list(model.parameters) == ["_θ_0_"]
    expected = np.sin((X[:, 0] + 2 * X[:, 1] + model.weights[0]) / 2) ** 2
    np.testing.assert_allclose(model.predict_proba(data)[:, 1], expected, atol=1e-5)


def test_a_column_named_like_a_gate_or_a_keyword_is_found_exactly_when_qiskit_renames_it():
    for name in [*get_standard_gate_name_mapping(), "angle", "end", "pi", "tau", "U", "width"]:
        circuit = QuantumCircuit(1)
        circuit.ry(Parameter(name), 0)
        renamed = f"float[64] {name}_0;" in qasm3.dumps(circuit)
        found = input_columns([f"{name}_0"], Columns(2, (name, "other")), None, from_file=True)
        assert found == ({f"{name}_0": 0} if renamed else {}), name


def test_a_users_own_numbered_symbols_keep_their_meaning():
    data = Columns(2, ("y", "x"))
    assert input_columns(["x_0", "x_1", "y_2"], data, None, from_file=True) == {"x_0": 0, "x_1": 1}
    assert input_columns(["x", "y", "x_0", "y_0"], data, None, True) == {"x": 1, "y": 0, "x_0": 0}
    x, y_0 = symbols("x y_0")
    with pytest.warns(qexec.QexecWarning, match="'y' cannot reach"):
        model = CircuitModel.build(
            Dataset(X, None, data.names), 2, {"circuit": Circuit(1).Ry(x + y_0, 0)}
        )
    assert model.trained == ("y_0",)


@pytest.mark.parametrize(("names", "symbol"), [(("a b", "a-b"), "_a_b"), (("a", "x"), "x_0")])
def test_a_symbol_that_could_be_either_of_two_columns_is_refused(names, symbol):
    with pytest.raises(InputError, match=f"{symbol!r} could be"):
        input_columns([symbol, "w"], Columns(2, names), None, from_file=True)
