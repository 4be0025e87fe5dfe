"""Conditions and logic on bits, against Python's own integers."""

import json

import numpy as np
import pytest
from oracles import assert_counts_fit
from pytket.circuit import Bit, CircBox, Circuit, OpType
from pytket.circuit import logic_exp as tk
from pytket.qasm import circuit_to_qasm_str
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit.classical import expr, types

import qexec
from qexec.circuit_files.pytket_json import from_json
from qexec.circuit_files.qasm import from_qasm
from qexec.circuits.normalise import normalise
from qexec.circuits.template import Gate, Wait


def table(circuit):
    """Whether qubit 3 ends as 1, for each number that qubits 0 to 2 are measured to hold."""
    gates = normalise(circuit).template.gates
    measured = {gate.bit: gate.qubits[0] for gate in gates if gate.name == "Measure"}
    flips = [gate.condition for gate in gates if gate.qubits == (3,)]
    return [
        sum(all(n >> measured[bit] & 1 == value for bit, value in flip) for flip in flips)
        for n in range(8)
    ]


def measured():
    circuit = Circuit(4)
    m = circuit.add_c_register("m", 3)
    for at in range(3):
        circuit.H(at).Measure(circuit.qubits[at], m[at])
    return circuit, m


def routes(circuit):
    yield circuit
    yield from_json(json.dumps(circuit.to_dict()), "json")
    yield from_qasm(circuit_to_qasm_str(circuit, header="hqslib1"), "qasm")


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        (lambda m: tk.reg_eq(m, 1), lambda n: n == 1),
        (lambda m: tk.reg_neq(m, 6), lambda n: n != 6),
        (lambda m: tk.reg_lt(m, 3), lambda n: n < 3),
        (lambda m: tk.reg_leq(m, 3), lambda n: n <= 3),
        (lambda m: tk.reg_gt(m, 4), lambda n: n > 4),
        (lambda m: tk.reg_geq(m, 3), lambda n: n >= 3),
        (lambda m: tk.reg_eq(m & 5, 4), lambda n: n & 5 == 4),
        (lambda m: tk.reg_gt(m ^ 3, 1), lambda n: n ^ 3 > 1),
        (lambda m: tk.reg_eq(m >> 1, 1), lambda n: n >> 1 == 1),
        (lambda m: m[0] & tk.BitNot(m[2]), lambda n: n & 5 == 1),
        (lambda m: m[0] | m[1], lambda n: n & 3 != 0),
        (lambda m: tk.if_not_bit(m[0] ^ m[1] ^ m[2]), lambda n: n.bit_count() % 2 == 0),
    ],
)
def test_pytkets_conditions_in_python_json_and_qasm(condition, holds):
    circuit, m = measured()
    for route in routes(circuit.X(3, condition=condition(m))):
        assert table(route) == [holds(n) for n in range(8)]


def test_pytkets_operations_on_bits():
    circuit, m = measured()
    s, t = circuit.add_c_register("s", 3), circuit.add_c_register("t", 3)
    circuit.add_c_setreg(6, s).add_c_xor_to_registers(m, s, t)
    circuit.add_c_copyreg(t, s)
    circuit.add_c_not(s[0], s[0]).add_c_and(s[0], s[1], s[1]).add_c_or(s[1], s[2], t[0])
    circuit.X(3, condition=t[0])
    for route in (circuit, from_json(json.dumps(circuit.to_dict()), "json")):
        assert table(route) == [(n ^ 6) & 3 == 2 or (n ^ 6) & 4 == 4 for n in range(8)]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        (lambda c: (c, 2), lambda n: n == 2),
        (lambda c: expr.logic_and(c[0], expr.logic_not(c[1])), lambda n: n & 3 == 1),
        (lambda c: expr.logic_or(expr.less(c, 3), expr.equal(c, 6)), lambda n: n < 3 or n == 6),
        (lambda c: expr.equal(expr.bit_or(expr.bit_and(c, 5), 2), 3), lambda n: n & 5 == 1),
        (lambda c: expr.not_equal(c[0], expr.bit_xor(c[1], c[2])), lambda n: n.bit_count() % 2),
        (lambda c: expr.cast(c, types.Bool()), lambda n: n != 0),
        (lambda c: expr.greater_equal(expr.bit_not(c), 5), lambda n: n <= 2),
        (lambda c: expr.equal(expr.shift_right(c, 1), 1), lambda n: n >> 1 == 1),
    ],
)
def test_qiskits_conditions_and_their_else(condition, holds):
    for otherwise in (False, True):
        theirs = QuantumCircuit(4, 3)
        theirs.measure(range(3), range(3))
        with theirs.if_test(condition(theirs.cregs[0])) as else_:
            None if otherwise else theirs.x(3)
        with else_:
            theirs.x(3) if otherwise else None
        ours = from_qasm(qasm3.dumps(theirs), "qasm")
        assert table(ours) == [bool(holds(n)) != otherwise for n in range(8)]


def test_qiskits_switch_and_variables():
    theirs = QuantumCircuit(4, 3)
    theirs.measure(range(3), range(3))
    high = theirs.add_var("high", expr.greater(theirs.cregs[0], 5))
    with theirs.switch(theirs.cregs[0]) as case:
        with case(0, 3):
            theirs.x(3)
        with case(7):
            theirs.z(0)
        with case(case.DEFAULT), theirs.if_test(high):
            theirs.x(3)
    assert table(from_qasm(qasm3.dumps(theirs), "qasm")) == [n in (0, 3, 6) for n in range(8)]


@pytest.mark.parametrize("backend", ["qujax", "aer"])
def test_a_condition_sees_the_bits_of_its_own_time(backend):
    circuit = Circuit(2)
    m, out = circuit.add_c_register("m", 1), circuit.add_c_register("out", 1)
    q = circuit.qubits
    circuit.Ry(1 / 3, 0).Measure(q[0], m[0]).add_c_range_predicate(1, 1, [m[0]], out[0])
    circuit.X(0).Measure(q[0], m[0]).CX(0, 1).CX(0, 1).X(1, condition=out[0])
    circuit.X(1, condition=tk.reg_neq(m, 1)).X(1, condition=tk.reg_lt(m, 1)).Measure(q[1], out[0])
    result = qexec.run(circuit, backend=backend, shots=2000, seed=0)
    assert_counts_fit(result.counts, 2000, [[0, 0.25, 0.75, 0]])


@pytest.mark.parametrize("options", [{}, {"backend": "aer"}])
def test_a_symbolic_gate_acts_once_whichever_case_holds(options):
    text = "qubit[3] q; bit[2] m; h q[0:1]; m = measure q[0:1]; if (m != 0) ry(a) q[2];"
    circuit = from_qasm(text, "qasm")
    result = qexec.run(circuit, {"a": np.pi / 2}, readout=[2], shots=2000, seed=0, **options)
    assert_counts_fit(result.counts, 2000, [[5 / 8, 3 / 8]])


def test_a_register_of_one_bit_makes_a_condition_that_devices_take():
    circuit = Circuit(2)
    m = circuit.add_c_register("m", 1)
    circuit.X(0).Measure(circuit.qubits[0], m[0]).X(1, condition=tk.reg_eq(m, 1))
    text = "qreg q[2]; creg m[1]; x q[0]; measure q[0] -> m[0]; if (m == 1) x q[1];"
    assert normalise(circuit).template == normalise(from_qasm(text, "qasm")).template


def test_barriers_delays_measurements_and_boxes_keep_their_conditions():
    text = """qubit[2] q; bit[2] c; c[0] = measure q[0];
        if (c[0]) { barrier q; delay[2us] q[1]; gphase(1); c[1] = measure q[1]; }"""
    circuit = from_qasm(text, "qasm")
    box = CircBox(Circuit(1).X(0).add_barrier([0]))
    circuit.add_circbox(box, [1], condition_bits=[Bit(0)], condition_value=0)
    assert normalise(circuit).template.gates[1:] == (
        Gate("Barrier", (0, 1), condition=((0, 1),)),
        Gate("Barrier", (1,), condition=((0, 1),), wait=Wait(2e-6, "s")),
        Gate("Measure", (1,), bit=1, condition=((0, 1),)),
        Gate("X", (1,), condition=((0, 0),)),
        Gate("Barrier", (1,), condition=((0, 0),)),
    )


def _parity(width):
    return f"qubit q; bit[{width}] c; if ({' ^ '.join(f'c[{n}]' for n in range(width))}) x q;"


def _own_condition():
    box = CircBox(Circuit(2, 1).Measure(0, 0).X(1))
    return Circuit(2, 1).add_circbox(box, [0, 1, 0], condition_bits=[0], condition_value=0)


def _sum():
    circuit, m = measured()
    return circuit.X(3, condition=tk.reg_eq(m + 1, 2))


def _miswired():
    circuit, m = measured()
    text = json.dumps(circuit.X(3, condition=m[0] ^ m[1]).to_dict())
    return from_json(text.replace('"output_posn": [2]', '"output_posn": [8]'), "json")


def _overwritten():
    circuit = Circuit(2, 3).Measure(0, 0).add_c_not(0, 1)
    circuit.add_gate(OpType.Measure, [0, 0], condition_bits=[2], condition_value=1)
    return circuit.CX(0, 1).X(1, condition_bits=[1], condition_value=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: from_qasm(_parity(10), "qasm"), "more than 256 cases"),
        (lambda: from_qasm(_parity(200), "qasm"), "more than 256 cases"),
        (_miswired, "ClExpr does not fit"),
        (_sum, "RegAdd is not supported"),
        (_own_condition, "its own condition"),
        (lambda: Circuit(2, 1).add_circbox(CircBox(_own_condition()), [0, 1, 0]), "its own"),
        (_overwritten, "overwrites c"),
        (lambda: Circuit(1, 2).Measure(0, 0).add_c_not(0, 1), r"result c\[1\]"),
        (lambda: Circuit(1, 1).Measure(0, 0).add_c_setbits([False], [0]), r"result c\[0\]"),
    ],
)
def test_logic_that_cannot_be_followed_is_refused(make, message):
    with pytest.raises(qexec.InputError, match=message):
        normalise(make())
