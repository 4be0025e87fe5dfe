"""Qiskit circuits and circuit files in every call, against Qiskit's own simulators."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from qiskit import qasm3
from qiskit.circuit import (
    ClassicalRegister,
    Gate,
    Parameter,
    ParameterVector,
    QuantumCircuit,
    QuantumRegister,
    Qubit,
    library,
)
from qiskit.circuit.classical import expr
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import SparsePauliOp, Statevector, random_clifford, random_unitary
from qiskit.synthesis import SuzukiTrotter
from qiskit_aer import AerSimulator

import qexec
from qexec.circuit_files.given import as_pytket
from qexec.circuits.normalise import normalise
from qexec.circuits.template import Wait
from qexec.cli.main import qexec as cli
from qexec.errors import InputError
from qexec.models.inputs import Columns, input_columns

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*CSC")
A, B = Parameter("a"), Parameter("b")
COMMUTING = SparsePauliOp(["XXI", "YYI", "IIZ", "ZZI", "III"], [0.3, -0.7, 1.1, 0.4, 2.0])


def between_turns(operation):
    """So that phases and the order of the qubits show in the probabilities."""
    size = operation.num_qubits
    circuit = QuantumCircuit(size)
    for at in range(size):
        circuit.u(0.7 + at, 0.3 * at, 1.0, at)
    circuit.append(operation, np.roll(range(size), 1).tolist())
    for at in range(size):
        circuit.u(1.9 - at, 0.5, 0.4 + at, at)
    return circuit


def assert_as_qiskit(circuit, oracle=None):
    draws = np.random.default_rng(0).uniform(0.1, 0.9, circuit.num_parameters)
    values = dict(zip(circuit.parameters, draws, strict=True))
    bound = (oracle or circuit).assign_parameters(values)
    expected = Statevector(bound).reverse_qargs().probabilities()
    np.testing.assert_allclose(qexec.run(circuit, values).probabilities[0], expected, atol=1e-5)


def test_every_standard_gate():
    for gate in library.get_standard_gate_name_mapping().values():
        if isinstance(gate, Gate) and gate.num_qubits:
            assert_as_qiskit(between_turns(gate))


@pytest.mark.parametrize("seed", range(4))
def test_random_circuits(seed):
    assert_as_qiskit(random_circuit(5, 6, max_operands=4, seed=seed))


BLOCKS = {
    "zz_feature_map": lambda: library.zz_feature_map(3),
    "real_amplitudes": lambda: library.real_amplitudes(3),
    "efficient_su2": lambda: library.efficient_su2(3, reps=2),
    "older classes": lambda: library.ZZFeatureMap(3).compose(library.RealAmplitudes(3)),
    "QAOAAnsatz": lambda: library.QAOAAnsatz(SparsePauliOp(["ZZI", "IZZ", "IIZ"], [1, 2, 3]), 2),
    "evolution": lambda: library.PauliEvolutionGate(COMMUTING, A),
    "controlled evolution": lambda: library.PauliEvolutionGate(COMMUTING, 0.4).control(),
    "open controls": lambda: library.RYGate(A).control(2, ctrl_state="01", annotated=True),
    "open cx": lambda: library.CXGate(ctrl_state=0),
    "controlled block": lambda: library.efficient_su2(2, reps=1).to_gate().control(annotated=True),
    "inverse": lambda: library.real_amplitudes(2).to_gate().inverse(annotated=True),
    "mcx": lambda: library.MCXGate(4, ctrl_state=5),
    "unitary": lambda: library.UnitaryGate(random_unitary(16, seed=0)),
    "controlled unitary": lambda: library.UnitaryGate(random_unitary(4, seed=1)).control(),
    "state": lambda: library.StatePreparation(np.arange(8) * 1j**0.5 / 140**0.5),
    "qft": lambda: library.QFTGate(4),
    "permutation": lambda: library.PermutationGate([2, 0, 1]),
    "clifford": lambda: random_clifford(3, seed=0),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_library_blocks(name):
    circuit = between_turns(BLOCKS[name]())
    assert_as_qiskit(circuit)


def test_an_evolution_follows_its_own_product_formula():
    terms = SparsePauliOp(["XY", "ZI", "IX"], [0.9, 0.5, -0.6])
    circuit = between_turns(library.PauliEvolutionGate(terms, A, synthesis=SuzukiTrotter(reps=2)))
    assert_as_qiskit(circuit, circuit.decompose())


def test_expressions_and_names_that_mean_something_else_to_sympy():
    e, lam, i, odd = map(Parameter, ["E", "lambda", "I", "a - b"])
    theta = ParameterVector("θ", 11)
    circuit = QuantumCircuit(2, global_phase=Parameter("phase only"))
    for at, angle in enumerate([
        e * lam - 2 / i, odd + A - B, theta[10] ** theta[2], 2**e, (1 - e).arccos() * lam.arcsin(),
        abs((-i).exp()), (e + 1).log() / lam.tan(), (e - 0.5).sign() * lam.conjugate(), e.arctan(),
        (np.pi - e) * (np.pi - i), (A + B).assign(A, 1).assign(B, 2), e.sin() ** 2 - i.cos(),
        (A - 3).assign(A, 2), A - A - 1, *(each + sum(theta) - sum(theta) for each in (e, i, odd)),
        theta[3] + A - A,
    ]):  # fmt: skip
        circuit.r(angle, at, at % 2)
        circuit.cx(0, 1)
    assert_as_qiskit(circuit)
    assert set(normalise(as_pytket(circuit)).symbols) == {each.name for each in circuit.parameters}


def test_qubits_and_bits_keep_their_numbers():
    bits = ClassicalRegister(2, "z"), ClassicalRegister(1, "Alpha")
    circuit = QuantumCircuit(QuantumRegister(9, "z z"), [Qubit()], QuantumRegister(2, "A"), *bits)
    circuit.x([2, 9, 11])
    assert qexec.run(circuit).probabilities.argmax() == 0b001000000101
    circuit.measure([9, 10, 0], [0, 1, 2])
    assert qexec.run(circuit).probabilities.argmax() == 0b100
    assert qexec.run(circuit, readout=[10, 11]).probabilities.argmax() == 0b01


def test_a_vector_takes_a_row_or_rows_of_values():
    theta, circuit = ParameterVector("θ", 12), QuantumCircuit(1)
    for at, each in enumerate(theta):
        circuit.ry(at * each, 0)
    rows = np.random.default_rng(0).normal(size=(3, 12))
    expected = np.sin(rows @ np.arange(12) / 2) ** 2
    for given, wanted in ((rows, expected), (rows[0], expected[:1])):
        ones = qexec.run(circuit, {theta: given}).probabilities[:, 1]
        np.testing.assert_allclose(ones, wanted, atol=1e-5)


def test_conditions_loops_and_resets_as_on_aer():
    pair, rest = ClassicalRegister(2), ClassicalRegister(3)
    circuit = QuantumCircuit(QuantumRegister(3), pair, rest)
    circuit.ry(1.1, [0, 1])
    circuit.measure([0, 1], pair)
    circuit.reset(0)
    with circuit.if_test((pair[1], 1)) as otherwise:
        circuit.rx(0.9, 2)
        with circuit.if_test((pair, 3)):
            circuit.x(0)
    with otherwise:
        circuit.h(0)
    with circuit.if_test(expr.logic_or(expr.greater(pair, 2), expr.logic_not(pair[0]))):
        circuit.ry(0.8, 1)
    with circuit.switch(pair) as case:
        with case(0, 2):
            circuit.x(2)
        with case(case.DEFAULT):
            circuit.cx(1, 2)
    with circuit.for_loop(range(3)) as turn:
        circuit.rx(0.2 * turn, 2)
    circuit.measure([0, 1, 2], rest)
    shots, seen = 20_000, np.zeros(32)
    result = AerSimulator().run(circuit, shots=shots, seed_simulator=0).result()
    for word, count in result.get_counts().items():
        seen[int(word.replace(" ", "")[::-1], 2)] = count / shots
    exact = qexec.run(circuit).probabilities[0]
    assert (abs(seen - exact) <= 4.5 * np.sqrt(exact / shots) + 1e-6).all()


def test_barriers_and_delays_reach_the_device():
    circuit = QuantumCircuit(2)
    circuit.x(0)
    circuit.delay(160, 0)
    circuit.delay(0.5, 0, "ms")
    circuit.measure_all()
    gates = normalise(as_pytket(circuit)).template.gates
    assert [gate.wait for gate in gates[1:]] == [Wait(160, "dt"), Wait(5e-4, "s"), None]
    assert (gates[-1].name, gates[-1].qubits) == ("Barrier", (0, 1))
    decayed = qexec.run(circuit, backend="aer", device="fake_manila", seed=0).probabilities[0]
    assert qexec.run(circuit).probabilities[0, 0b10] == 1
    assert decayed[0b10] < 0.3


def looping(circuit):
    with circuit.while_loop((0, 1)):
        circuit.measure(0, 0)


def rewriting_its_condition(circuit):
    with circuit.if_test((0, 1)):
        circuit.measure(0, 0)
        circuit.x(0)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (looping, "'while_loop' is not supported"),
        (rewriting_its_condition, "Measure into another bit"),
        (lambda circuit: circuit.append(Gate("opaque", 1, []), [0]), "'opaque' is not supported"),
        (lambda circuit: circuit.add_var("v", True), "'store' is not supported"),
        (lambda circuit: circuit.delay(A, 0), "no fixed duration"),
        (lambda circuit: circuit.rx(1j * A, 0), "not a real number"),
        (lambda circuit: circuit.rx(np.nan, 0), "not finite"),
    ],
)
def test_what_cannot_run_is_refused_by_name(add, message):
    add(circuit := QuantumCircuit(1, 1))
    with pytest.raises(InputError, match=message):
        qexec.run(circuit)


def test_other_objects_are_refused():
    with pytest.raises(InputError, match="Qiskit QuantumCircuit or the path"):
        qexec.run(library.HGate())


def test_a_circuit_is_converted_once_and_any_change_is_noticed():
    inner = QuantumCircuit(1)
    inner.ry(0.3, 0)
    circuit = QuantumCircuit(2)
    circuit.ry(A, 0)
    circuit.append(inner.to_gate(), [1])
    circuit.append(library.PauliEvolutionGate(SparsePauliOp("XY"), 0.2), [0, 1])
    circuit.unitary(random_unitary(2, seed=0), 0)

    def replace_matrix():
        circuit.data[3].operation.params[0] = random_unitary(2, seed=1).data

    def move_first():
        circuit.data[0] = circuit.data[0].replace(qubits=[circuit.qubits[1]])

    for change in (
        lambda: circuit.h(1),
        lambda: circuit.assign_parameters({A: 2 * B}, inplace=True),
        lambda: circuit.data[1].operation.definition.x(0),
        lambda: setattr(circuit.data[2].operation, "time", 0.9),
        replace_matrix,
        move_first,
        lambda: circuit.add_bits([Qubit()]),
    ):
        before = as_pytket(circuit)
        assert as_pytket(circuit) is before
        change()
        assert as_pytket(circuit) is not before
        assert_as_qiskit(circuit, circuit.copy())


def test_a_file_is_read_once_and_any_change_is_noticed(tmp_path):
    path, text = tmp_path / "c.qasm", 'OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; x q[{}];'
    path.write_text(text.format(0))
    assert as_pytket(path) is as_pytket(str(path))
    assert qexec.run(path).probabilities.argmax() == 0b10
    path.write_text(text.format(1))
    assert qexec.run(str(path)).probabilities.argmax() == 0b01


@pytest.fixture(scope="module")
def task():
    """Rows that Qiskit's standard classifier circuit separates with a margin, at hidden weights."""
    circuit = library.ZZFeatureMap(2).compose(library.RealAmplitudes(2))
    generator = np.random.default_rng(0)
    rows, hidden = generator.uniform(0, 1, (150, 2)), generator.uniform(-2, 2, 8)
    states = (Statevector(circuit.assign_parameters([*row, *hidden])) for row in rows)
    ones = np.array([state.probabilities([0])[1] for state in states])
    clear = abs(ones - 0.5) > 0.15
    return circuit, rows[clear], ones[clear] > 0.5


@pytest.mark.parametrize("options", [{}, {"backend": "aer", "steps": 60, "batch_size": 16}])
def test_the_standard_classifier_circuit_trains(task, options):
    circuit, rows, labels = task
    run = qexec.train(rows, labels, circuit=circuit, **options)
    assert list(run.parameters) == [f"θ[{at}]" for at in range(8)]
    assert run.summary["majority_accuracy"] < 0.8
    assert run.summary["test_accuracy"] >= 0.9
    state = Statevector(circuit.assign_parameters([*rows[0], *run.parameters.values()]))
    np.testing.assert_allclose(
        run.model.predict_proba(rows[:1])[0], state.probabilities([0]), atol=1e-5
    )


def encoder():
    f, w = ParameterVector("f", 2), ParameterVector("w", 2)
    circuit = QuantumCircuit(1)
    circuit.ry(w[0] * f[0] + 3 * f[1] + w[1], 0)
    return circuit, f, w


ROWS, LABELS = np.array([[0.1, 0.2], [0.5, 0.3], [0.2, 0.9], [0.8, 0.6]]), [0, 0, 1, 1]


def test_inputs_take_the_features_in_order():
    circuit, f, w = encoder()
    for inputs, rows in [(f, ROWS), ("f", ROWS), ("f[1], f[0]", ROWS[:, ::-1]), ([*f], ROWS)]:
        options = {"circuit": circuit, "inputs": inputs, "steps": 0, "holdout": 0}
        model = qexec.train(rows, LABELS, init={w: [2.0, 0.5]}, **options).model
        expected = np.sin((ROWS @ [2, 3] + 0.5) / 2) ** 2
        np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["f[0]"]}, "names 1 symbols, and .* has 2 features"),
        ({"inputs": "f[0],f[0]"}, "twice"),
        ({"inputs": "f[0],g"}, "names 'g', but the circuit has"),
        ({"inputs": {"f[0]", "f[1]"}}, "no order"),
        ({"inputs": "f", "circuit": None}, "inputs= does not apply"),
        ({"inputs": "f", "init": {("w[0]", "w[1]"): 1.0}}, "Give 2 values"),
        ({}, "unless inputs= lists them"),
    ],
)
def test_wrong_inputs_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        qexec.train(ROWS, LABELS, **{"circuit": encoder()[0], "holdout": 0} | options)


def test_inputs_are_found_before_any_row_is_seen():
    assert input_columns(["w", "x[1]", "x[0]"], Columns(), None, False) == {"x[0]": 0, "x[1]": 1}
    assert input_columns(["a", "b", "x0"], Columns(), ["b", "a"], False) == {"b": 0, "a": 1}


def test_inputs_on_the_command_line_with_qiskits_export(tmp_path):
    (tmp_path / "c.qasm").write_text(qasm3.dumps(encoder()[0]))
    np.savetxt(tmp_path / "t.csv", np.column_stack([ROWS, LABELS]), "%g", ",")
    line = ["train", tmp_path / "t.csv", "--circuit", tmp_path / "c.qasm", "--inputs", "f[1],f[0]"]
    line += ["--steps", 1, "--holdout", 0, "--out", tmp_path / "run"]
    result = CliRunner().invoke(cli, list(map(str, line)))
    assert result.exit_code == 0, result.output
    assert '"inputs":{"_f_1_":0,"_f_0_":1}' in json.dumps(
        json.loads((tmp_path / "run" / "model.json").read_text()), separators=(",", ":")
    )


def test_own_angles_scikit_learn_and_sweeps_take_qiskit_circuits(tmp_path):
    from sklearn.base import clone

    circuit, f, w = encoder()
    options = {"circuit": circuit, "inputs": f, "steps": 3}
    run = qexec.train(ROWS, LABELS, holdout=0, seed=0, **options)
    fitted = clone(qexec.QuantumClassifier(random_state=0, **options)).fit(ROWS, LABELS)
    assert fitted.predict_proba(ROWS).shape == (4, 2)
    for _ in range(2):  # The second finds the first one's runs.
        qexec.sweep(ROWS, LABELS, seeds=1, holdout=0, out=tmp_path / "sweep", **options)
    (swept,) = (tmp_path / "sweep").rglob("model.json")
    assert qexec.load(swept).parameters == run.parameters
    own = qexec.train(
        ROWS,
        LABELS,
        circuit=circuit,
        angles=lambda weights, row: {f: row, w: weights},
        init=np.array([*run.parameters.values()]),
        steps=0,
        holdout=0,
    )
    np.testing.assert_allclose(own.model.predict_proba(ROWS), run.model.predict_proba(ROWS), 1e-5)


def test_the_manuals_route_from_pennylane_keeps_the_parameters():
    qml = pytest.importorskip("pennylane")
    page = (Path(__file__).parents[1] / "docs" / "pennylane.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})

    def probabilities(function, n_wires, *arguments):
        def measured():
            function(*arguments)
            return qml.probs(range(n_wires))

        return qml.QNode(measured, qml.device("default.qubit"))()

    assert names["run"].summary["test_accuracy"] > names["run"].summary["majority_accuracy"]
    theirs = probabilities(names["ansatz"], 2, ROWS[0], names["weights"]).reshape(2, 2).sum(1)
    np.testing.assert_allclose(names["run"].model.predict_proba(ROWS)[0], theirs, atol=1e-5)

    def varied(x):
        qml.IQPEmbedding(x, range(4))
        qml.CRY(np.sin(x[0]) * x[1], [3, 1])
        qml.DoubleExcitation(x[2], range(4))
        qml.Toffoli([2, 0, 1])
        qml.adjoint(qml.Rot(*x[:3], 0))
        qml.BasicEntanglerLayers(x[None], range(4))

    x, values = ParameterVector("x", 4), np.array([0.3, 1.2, -0.8, 2.0])
    ours = qexec.run(names["to_qiskit"](varied, 4, np.array(x)), {x: values}).probabilities[0]
    np.testing.assert_allclose(ours, probabilities(varied, 4, values), atol=1e-5)
