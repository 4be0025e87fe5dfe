"""What Qiskit, pytket, Cirq and PennyLane write, and what people type."""

import numpy as np
import pytest
import sympy
from oracles import assert_counts_fit
from pytket.circuit import CircBox, Circuit
from pytket.qasm import circuit_to_qasm_str
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2, qasm3, transpile
from qiskit.circuit import Clbit, Qubit
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qexec
from qexec.circuit_files.qasm import from_qasm
from qexec.circuits.normalise import normalise
from qexec.circuits.template import Gate, Wait

TWO, THREE = 'OPENQASM 2.0;\ninclude "qelib1.inc";\n', 'OPENQASM 3.0;\ninclude "stdgates.inc";\n'
CIRQ = """// Qubits: [q(0), q(1), q(2)]
qubit[3] q;
bit[1] m_z;
bit[1] m0;  // Measurement: y y
bit[1] m_a;
ry(pi*0.3333333333) q[0];
h q[1];
m_z[0] = measure q[0];
m0[0] = measure q[1];
if (m_z!=0 && m0!=0) x q[2];
m_a[0] = measure q[2];
"""
PENNYLANE = """qreg q[2];
creg c[2];
creg mcms[1];
ry(1.0471975511965976) q[0];
id q[1],q[0];
gphase(0.3) ;
gphase(0.3) q[0],q[1];
measure q[0] -> mcms[0];
if(mcms[0]==1) x q[1];
measure q[0] -> c[0];
measure q[1] -> c[1];
"""


def read(text):
    return from_qasm(text, "file")


def probabilities(text, values=None):
    return qexec.run(read(text), values).probabilities[0]


@pytest.mark.parametrize("backend", ["qujax", "aer"])
@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        (THREE + CIRQ, {}, [0.375, 0, 0.375, 0, 0.125, 0, 0, 0.125]),
        (TWO + PENNYLANE, {}, [0.75, 0, 0, 0, 0, 0, 0, 0.25]),
        (TWO + "qreg q[1]; h q[0]; gphase(0.25) q[0];", {}, [0.5, 0.5]),
        ('include "stdgates.inc"; qubit q; bit c; x q; c = measure q;', {}, [0, 1]),
        ("input float w; qubit q; ry(π/2 + w + τ) q;", {"w": np.pi / 2}, [0, 1]),
        ('include "qelib1.inc"; qreg q[1]; ry(1/2*π + tau^2) q;', {"tau": 0}, [0.5, 0.5]),
        (THREE + "qubit[1] q; x q[0]; delay[160dt] q[0];", {}, [0, 1]),
        (THREE + "qubit[1] q; x q; bit[1] c = measure q;", {}, [0, 1]),
        (
            THREE + "#pragma a b;\nqubit[2] q;\npragma x q;\n  @note x q;\nx q[-1];",
            {},
            [0, 1, 0, 0],
        ),
        (THREE + "const int n = 3; qubit[n] q; x q[1:]; x q[{0, 2}];", {}, np.eye(8)[6]),
        (THREE + 'qubit q; bit[2] c = "00"; x q; c[1] = measure q;', {}, [0, 1]),
        (THREE + "x $10; id $2;", {}, [0, 1, 0, 0]),
        (TWO + "qreg box[1]; creg x[1]; x box; measure box -> x;", {}, [0, 1]),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_ordinary_files(text, values, expected, backend):
    result = qexec.run(read(text), values, backend=backend, shots=2000, seed=0)
    assert_counts_fit(result.counts, 2000, [expected])


def test_pytkets_indexed_symbols():
    text = circuit_to_qasm_str(Circuit(1).Ry(sympy.Symbol("w[0]") - sympy.Symbol("w[10]"), 0))
    assert probabilities(text, {"w[0]": 1.5, "w[10]": 0.5}) == pytest.approx([0, 1], abs=1e-6)


def _loose():
    circuit = QuantumCircuit([Qubit() for _ in range(12)])
    circuit.x(2)
    return circuit


def _unsorted():
    circuit = QuantumCircuit(*(QuantumRegister(1, name) for name in ("q9", "q10", "anc")))
    circuit.ry(1, 0)
    circuit.cry(2, 0, 1)
    return circuit


def _aliased():
    qubits = [Qubit() for _ in range(3)]
    registers = QuantumRegister(bits=qubits[::-1], name="a"), QuantumRegister(bits=qubits[:2])
    circuit = QuantumCircuit(qubits, *registers)
    circuit.ry(1, 0)
    circuit.cry(2, 0, 2)
    return circuit


@pytest.mark.parametrize(
    ("make", "dumps"),
    [
        (_loose, qasm3.dumps),
        (_unsorted, qasm2.dumps),
        (_unsorted, qasm3.dumps),
        (_aliased, lambda circuit: qasm3.dumps(circuit, allow_aliasing=True)),
    ],
)
def test_qubits_keep_qiskits_order(make, dumps):
    expected = Statevector(make()).reverse_qargs().probabilities()
    np.testing.assert_allclose(probabilities(dumps(make())), expected, atol=1e-6)


def test_bits_keep_the_order_of_their_declarations():
    bits = [Clbit() for _ in range(11)]
    theirs = QuantumCircuit(QuantumRegister(12), bits, ClassicalRegister(1, "A"))
    theirs.x(2)
    theirs.measure(range(12), range(12))
    assert probabilities(qasm3.dumps(theirs)).argmax() == 1 << 9


def test_qiskits_parameter_vectors():
    theirs = QuantumCircuit(2).compose(zz_feature_map(2).to_gate())
    theirs.ry(theirs.parameters[0].conjugate(), 0)
    ours = probabilities(qasm3.dumps(theirs), {"_x_0_": 0.3, "_x_1_": 1.1})
    expected = Statevector(theirs.assign_parameters([0.3, 1.1])).reverse_qargs().probabilities()
    np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_qiskits_loops_and_boxes():
    theirs = QuantumCircuit(2)
    with theirs.for_loop(range(5, 0, -2)) as turn, theirs.for_loop([1, 5]):
        theirs.ry(turn * np.pi, 0)
    with theirs.box():
        theirs.x(1)
    gates = normalise(read(qasm3.dumps(theirs))).template.gates
    angles = [gate.angles[0] for gate in gates if gate.qubits == (0,)]
    assert angles == pytest.approx([1, 1, 3, 3, 1, 1])
    assert [gate.name for gate in gates if gate.qubits == (1,)] == ["Barrier", "X", "Barrier"]


def test_qiskits_initialize_resets():
    theirs = QuantumCircuit(1)
    theirs.h(0)
    theirs.initialize([0.6, 0.8])
    assert probabilities(qasm2.dumps(theirs)) == pytest.approx([0.36, 0.64], abs=1e-6)


@pytest.mark.parametrize("dumps", [qasm2.dumps, qasm3.dumps])
@pytest.mark.parametrize("method", ["alap", "asap"])
def test_scheduled_circuits_keep_their_waits(dumps, method):
    bell = QuantumCircuit(2)
    bell.ry(np.pi / 3, 0)
    bell.cx(0, 1)
    bell.measure_all()
    theirs = transpile(
        bell, FakeManilaV2(), scheduling_method=method, initial_layout=[3, 2], seed_transpiler=0
    )
    assert probabilities(dumps(theirs)) == pytest.approx([0.75, 0, 0, 0.25], abs=1e-6)
    gates = normalise(read(dumps(theirs))).template.gates
    expected = [
        (*map(theirs.qubits.index, d.qubits), *d.params) for d in theirs if d.name == "delay"
    ]
    assert {(*g.qubits, g.wait.amount) for g in gates if g.wait} == {*expected} != set()
    assert {g.wait.unit for g in gates if g.wait} == {"dt"}


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [("1.5us", 1.5e-6), ("2 µs", 2e-6), ("0.003ns", 3e-12), ("1e-07s", 1e-7), ("4ms", 4e-3)],
)
def test_units_of_delays(duration, seconds):
    (gate,) = normalise(read(f"qubit[2] q; delay[{duration}] q;")).template.gates
    assert (gate.qubits, gate.wait) == ((0, 1), (pytest.approx(seconds, rel=1e-12, abs=0), "s"))


def test_a_wait_after_a_final_measurement_cannot_change_it():
    text = "qubit[2] q; bit[2] c; delay[8dt] q[0]; c[0] = measure q[0]; delay[9dt] q; barrier q;"
    assert normalise(read(text + "delay[7dt] q[0]; c[1] = measure q[1];")).template.gates == (
        Gate("Barrier", (0,), wait=Wait(8, "dt")),
        Gate("Barrier", (1,), wait=Wait(9, "dt")),
        Gate("Barrier", (0, 1)),
    )
    gates = normalise(read(text + "x q[0];")).template.gates
    assert gates[1:3] == (Gate("Measure", (0,), bit=0), Gate("Barrier", (0, 1), wait=Wait(9, "dt")))


def test_barriers_inside_boxes_and_definitions_are_kept_in_order():
    inner = Circuit(1).X(0).add_barrier([0]).X(0).add_barrier([0], data="delay[5dt]").X(0)
    boxed = Circuit(2).add_gate(CircBox(Circuit(1).add_gate(CircBox(inner), [0])), [1])
    defined = read("gate g a { x a; barrier a; x a; delay[5dt] a; x a; } qubit[2] q; g q[1];")
    x, barrier = Gate("X", (1,)), Gate("Barrier", (1,))
    for circuit in (boxed, defined):
        gates = normalise(circuit).template.gates
        assert gates == (x, barrier, x, barrier._replace(wait=Wait(5, "dt")), x)
