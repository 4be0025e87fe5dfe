"""Circuit files, against Qiskit's and pytket's own unitaries."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import sympy
from pytket import circuit as tk
from pytket.circuit import Bit, Circuit, OpType
from pytket.passes import DecomposeBoxes
from pytket.pauli import Pauli
from pytket.qasm import circuit_to_qasm_str
from pytket.tableau import UnitaryTableau, UnitaryTableauBox
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import Parameter
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator

from qexec.circuit_files.reading import read_circuit
from qexec.errors import InputError

SAMPLES = Path(__file__).parents[1] / "datasets" / "samples"
HEAD = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[2];\ncreg c[2];\n'
HEAD_3 = 'OPENQASM 3.0;\ninclude "stdgates.inc";\nqubit[2] q;\nbit[2] c;\n'
a, b = sympy.symbols("a b")


@pytest.fixture
def read(tmp_path):
    def from_content(content):
        content = content.to_dict() if isinstance(content, Circuit) else content
        path = tmp_path / "circuit"
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return read_circuit(path)

    return from_content


def unitary(circuit, **values):
    bound = circuit.copy()
    DecomposeBoxes().apply(bound)
    bound.symbol_substitution({sympy.Symbol(name): value for name, value in values.items()})
    return bound.get_unitary()


def assert_same_up_to_phase(ours, theirs):
    assert abs(np.vdot(ours, theirs)) / len(ours) == pytest.approx(1, abs=1e-10)


def names(circuit):
    return {symbol.name for symbol in circuit.free_symbols()}


def with_angle(text):
    stored = Circuit(1).Rx(a, 0).to_dict()
    stored["commands"][0]["op"]["params"] = [text]
    return stored


@pytest.mark.parametrize("dumps", [qasm2.dumps, qasm3.dumps])
@pytest.mark.parametrize("seed", range(8))
def test_qiskit_exports_keep_their_unitary(read, dumps, seed):
    theirs = random_circuit(4, 12, max_operands=4, seed=seed)
    assert_same_up_to_phase(unitary(read(dumps(theirs))), Operator(theirs.reverse_bits()).data)


@pytest.mark.parametrize(
    "gate", [g for g in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if g.name != "delay"], ids=lambda g: g.name
)
def test_every_standard_gate_is_qiskits(read, gate):
    angles = ",".join(["1", "0.7", "-2.3", "0.4"][: gate.num_params])
    qubits = ",".join(f"q[{at}]" for at in range(gate.num_qubits))
    text = f'OPENQASM 2.0; include "qelib1.inc"; qreg q[5]; {gate.name}({angles}) {qubits};'
    theirs = qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    assert_same_up_to_phase(unitary(read(text)), Operator(theirs.reverse_bits()).data)


def test_inputs_of_openqasm_3_are_radians(read):
    theirs, theta = QuantumCircuit(2), Parameter("θ")
    theirs.ry(theta, 0)
    theirs.rzz(2 * theta + 0.5, 0, 1)
    expected = Operator(theirs.assign_parameters([0.7]).reverse_bits()).data
    assert_same_up_to_phase(unitary(read(qasm3.dumps(theirs)), θ=0.7), expected)


def test_pytkets_export_keeps_half_turns_because_it_writes_pi(read):
    circuit = Circuit(2).Rx(a, 0).CRz(a * b + 0.25, 0, 1).ISWAP(b, 0, 1)
    ours = read(circuit_to_qasm_str(circuit))
    assert_same_up_to_phase(unitary(ours, a=0.3, b=1.1), unitary(circuit, a=0.3, b=1.1))


@pytest.mark.parametrize(
    ("angle", "radians"),
    [
        ("a", 0.3),
        ("2*a^2", 0.18),
        ("2*a**2+1", 1.18),
        ("-a^2", -0.09),
        ("2^-1^2", 0.5),
        ("1/2*a", 0.15),
        ("a-1-1", -1.7),
        ("exp(a)*ln(2)/sqrt(4)", math.exp(0.3) * math.log(2) / 2),
        ("1e-1 + .5 /* ; */ + arccos(a)", 0.6 + math.acos(0.3)),
    ],
)
def test_arithmetic_in_qasm(read, angle, radians):
    ours = unitary(read(f"{HEAD}rx({angle}) q[0];"), a=0.3)
    assert_same_up_to_phase(ours, Circuit(2).Rx(radians / math.pi, 0).get_unitary())


@pytest.mark.parametrize("name", ["E", "e", "I", "lambda", "gamma", "café", "inf", "x_1"])
def test_qasm_keeps_names(read, name):
    assert names(read(f"{HEAD}rx(2*{name}) q[0];")) == {name}


def test_registers_broadcast_and_conditions(read):
    expected = Circuit(2, 2).H(0).H(1).Measure(0, 0).Measure(1, 1)
    expected.X(0, condition_bits=[0, 1], condition_value=2).Reset(1)
    assert read(f"{HEAD}h q; measure q -> c; if(c==2) x q[0]; reset q[1];") == expected
    assert read(f"{HEAD_3}h q; c = measure q; if (c == 2) {{ x q[0]; }} reset q[1];") == expected


def test_else_is_the_opposite_condition(read):
    ours = read(f"{HEAD_3}c[1] = measure q[0]; if (!c[1]) x q[1]; else {{ z q[1]; }}")
    expected = Circuit(2, 2).Measure(0, 1).X(1, condition_bits=[Bit(1)], condition_value=0)
    assert ours == expected.Z(1, condition_bits=[Bit(1)], condition_value=1)


def test_the_sample_as_windows_saves_it(read):
    text = (SAMPLES / "ansatz.qasm").read_text()
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read_circuit(SAMPLES / "ansatz.qasm")


def nested(body, levels=40):
    gates = [f"gate g{n + 1}(t) r {{ {body.replace('G', f'g{n}')} }}" for n in range(levels)]
    return "gate g0(t) r { rx(t) r; }" + "".join(gates) + f"g{levels}(a) q[0];"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('include "other.inc";', "cannot include 'other.inc'"),
        ("qreg r[99999999999];", "Too many qubits"),
        ("creg d[99999999999];", "Too many bits"),
        (nested("G(t) r; G(t) r;"), "Too many gates"),
        (nested("G(sin(t) + cos(t)) r;"), "Too many terms"),
        ("rx(9^9^9) q[0];", "not a finite real number"),
        ("rx((a+a)^999999999) q[0];", "Too many terms"),
        ("rx((a/a+a/a)^(9^9)) q[0];", "not a finite real number"),
        ("rx(1/(a-a)) q[0];", "not a finite real number"),
        ("rx(a/0) q[0];", "not a finite real number"),
        ("rx(sqrt(-1)) q[0];", "not a finite real number"),
        ("rx(print(1)) q[0];", "unknown function 'print'"),
        ("rx(3d) q[0];", "symbol's name"),
        ("rx(w[i]) q[0];", "symbol's name"),
        ("opaque g r; g q[0];", "`opaque`"),
        ("delay(1.5) q[0];", "lost its unit"),
        ("x q[-3];", "past the end"),
        ("rx(1,5) q[0];", "takes 1 angles"),
        ("cx q[0], q[0];", "twice"),
        ("x q[2];", "past the end"),
        ("x r[0];", "not a declared register"),
        ("gate g r { g r; }", "unknown gate 'g'"),
        ("gate g r { rx(t) r; }", "'t' is no argument"),
        ("h q[0]", "expected ';'"),
        ("if(c==4) x q[0];", "does not fit"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_qasm_is_refused_by_line(read, text, message):
    with pytest.raises(InputError, match=f"line 5: .*{message}"):
        read(HEAD + text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ctrl @ x q[0], q[1];", "`ctrl` is not supported"),
        ("rx(a^2) q[0];", "is no power"),
        ("rx(1/2*pi) q[0];", "1/2 is 0"),
        ("if (c[0]) { c[0] = measure q[0]; x q[1]; }", "condition's own bits"),
        ("if (c[0]) c[0] = measure q[0]; else x q[1];", "condition's own bits"),
        ("switch (c) { case 0 { c = measure q; } }", "condition's own bits"),
        ("for int i in [0:3] rx(i/2) q[0];", "1/2 is 0"),
        ("for int i in [0:999999999999] { /*" + " " * 50_000 + "*/ }", "Too many gates"),
        ("rx(c[0]) q[0];", "cannot depend on the bits"),
        ("if (c + 1 == 2) x q[0];", "`\\+` on bits is not supported"),
        ("c[1:-1:0] = c;", "mixes its own bits"),
        ("while (c[0]) x q[0];", "`while` is not supported"),
        ("delay[s] q[0];", "no fixed duration"),
        ("delay[-5ns] q[0];", "no fixed duration"),
        ("box[5ns] { x q[0]; }", "with a duration"),
        ("#pragma braket noise bit_flip(0.1) q[0]", "acts on the qubits"),
    ],
    ids=lambda value: value[:24],
)
def test_openqasm_3_that_would_be_misread_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(HEAD_3 + text)


def test_deep_nesting_is_refused(read):
    for content in (f"{HEAD}rx({'(' * 5000}1{')' * 5000}) q[0];", "[" * 100_000):
        with pytest.raises(InputError, match="too deeply"):
            read(content)


@pytest.mark.parametrize(
    "name", ["w[0]", "cooks__n.r@s@n.l_0", "café", "don't", "3d", "1st__n_0", "e", "lambda", "Q0_"]
)
def test_json_keeps_names(read, name):
    symbol = sympy.Symbol(name)
    circuit = (
        Circuit(1).Rx(2 * symbol + a, 0).add_circbox(tk.CircBox(Circuit(1).Ry(symbol, 0)), [0])
    )
    ours, values = read(circuit), {name: 0.3, "a": 0.2}
    assert names(ours) == {name, "a"}
    assert_same_up_to_phase(unitary(ours, **values), unitary(circuit, **values))


@pytest.mark.parametrize(
    "function",
    ["sin", "cos", "tan", "sinh", "cosh", "tanh", "asinh", "atanh", "asin", "acos", "atan",
     "exp", "log", "sqrt", "cot", "sec", "csc", "coth", "Abs"],
)  # fmt: skip
def test_json_functions(read, function):
    circuit = Circuit(1).Rx(getattr(sympy, function)(a * b) / sympy.pi - b**2 + 1e-7, 0)
    values = {"a": 0.3, "b": 0.8}
    np.testing.assert_allclose(unitary(read(circuit), **values), unitary(circuit, **values))


def test_json_boxes(read):
    w, rx = sympy.Symbol("w[0]"), tk.Op.create(OpType.Rx, a)
    circuit = Circuit(2).H(0)
    circuit.add_custom_gate(tk.CustomGateDef.define("g", Circuit(1).Rx(w, 0), [w]), [b], [0])
    for box in [
        tk.PauliExpBox([Pauli.X, Pauli.I], w),
        tk.PauliExpPairBox([Pauli.X, Pauli.Y], w, [Pauli.Z, Pauli.I], a),
        tk.PauliExpCommutingSetBox([([Pauli.X, Pauli.X], w), ([Pauli.Z, Pauli.Z], 0.3)]),
        tk.QControlBox(rx, 1),
        tk.ConjugationBox(tk.Op.create(OpType.CX), tk.Op.create(OpType.XXPhase, w)),
        tk.MultiplexorBox([([True], rx)]),
        tk.MultiplexedRotationBox([([True], rx)]),
        tk.DiagonalBox(np.exp(1j * np.arange(4))),
        UnitaryTableauBox(UnitaryTableau(Circuit(2).H(0).CX(0, 1).S(1))),
        tk.PhasePolyBox(Circuit(2).CX(0, 1).Rz(w, 1)),
    ]:
        circuit.add_gate(box, [0, 1])
    values = {"a": 0.3, "b": 0.8, "w[0]": 1.3}
    assert_same_up_to_phase(unitary(read(circuit), **values), unitary(circuit, **values))


def test_json_measurements_and_conditions(read):
    circuit = Circuit(2, 1).Rx(0.1, 0).Measure(0, 0).X(1, condition_bits=[0], condition_value=1)
    assert read(circuit.add_barrier([0, 1])) == circuit


@pytest.mark.parametrize(
    ("angle", "message"),
    [
        ("E", "symbol or a constant"),
        ("well-known", "one name or two"),
        ("a b", "expected an operator"),
        ("9**9**9", "not a finite real number"),
        ("foo(a)", "unknown function 'foo'"),
        ("__import__('os')", "unknown function"),
    ],
)
def test_doubtful_json_angles_are_refused(read, angle, message):
    with pytest.raises(InputError, match=message):
        read(with_angle(angle))


def test_angles_that_double_in_nested_custom_gates_are_refused(read):
    circuit = Circuit(1).Rx(a, 0)
    for level in range(12):
        gate = tk.CustomGateDef.define(f"g{level}", circuit, [a])
        circuit = Circuit(1).add_custom_gate(gate, [sympy.sin(a) + sympy.cos(a)], [0])
    with pytest.raises(InputError, match="Too many terms"):
        read(circuit)


def test_json_sizes_are_refused(read):
    wide = Circuit(30)
    wide.add_gate(
        tk.MultiplexedRotationBox([([True] * 29, tk.Op.create(OpType.Rx, 1))]), wide.qubits
    )
    for circuit, message in [(Circuit(1001), "Too many qubits"), (wide, "Too many gates")]:
        with pytest.raises(InputError, match=message):
            read(circuit)


@pytest.mark.parametrize("content", ["", "{}", "[1]", '{"qubits": [', "a,b\n1,2\n"])
def test_other_files_are_refused(read, content):
    with pytest.raises(InputError, match="circuit"):
        read(content)
