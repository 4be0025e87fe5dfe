"""One set of checks that every backend passes."""

import numpy as np
import pytest
from by_hand import measure
from oracles import assert_counts_fit, random_circuit, random_values, statevector_joint
from pytket import Circuit, OpType, Qubit
from pytket.circuit import Bit, CircBox, Op, PauliExpBox, QControlBox, Unitary2qBox
from pytket.pauli import Pauli
from scipy.stats import unitary_group
from standin.vendors import SIMULATORS, iqm, simulator  # noqa: F401
from sympy import Symbol, acos, sin, symbols

import qexec
from qexec.circuits.normalise import normalise
from qexec.measurements.request import Batch

SHOTS = 2000
A, B = symbols("a b")
BACKENDS = [
    "exact",
    "exact-qujax",
    "sampled",
    "aer",
    "aer-noise-model",
    "pytket-aer",
    "pytket-qulacs",
    "pytket-braket",
    "pytket-cirq",
    "pytket-quantinuum",
    "pytket-iqm",
    "ibmq",
    "pytket-ibmq",
]


@pytest.fixture(params=BACKENDS)
def options(request):
    name = request.param
    if name.startswith("exact"):
        return {} if name == "exact" else {"engine": "qujax"}
    if name in ("sampled", "aer"):
        chosen = {"backend": "aer" if name == "aer" else "qujax"}
    elif name == "aer-noise-model":
        from qiskit_aer.noise import NoiseModel

        chosen = {"backend": "aer", "noise_model": NoiseModel()}
    elif name == "pytket-aer":
        from pytket.extensions.qiskit import AerBackend

        chosen = {"backend": AerBackend()}
    elif name == "pytket-qulacs":
        chosen = {"backend": "pytket", "device": "pytket.extensions.qulacs:QulacsBackend"}
    elif name == "pytket-iqm":
        chosen = request.getfixturevalue("iqm").options
    elif name.removeprefix("pytket-") in SIMULATORS:
        chosen = simulator(name.removeprefix("pytket-"))
    else:
        request.getfixturevalue("standin")
        chosen = {"backend": "ibmq", "device": "ibm_manila", "max_qpu_seconds": 500}
        if name == "pytket-ibmq":
            from pytket.extensions.qiskit import IBMQBackend
            from qiskit_ibm_runtime import QiskitRuntimeService

            device = chosen.pop("device")
            chosen["backend"] = IBMQBackend(device, service=QiskitRuntimeService(), monitor=False)
    return chosen | {"shots": SHOTS, "seed": 1}


def assert_gives(result, joint):
    np.testing.assert_allclose(np.exp(result.log_survival), result.survival, rtol=1e-5)
    if result.counts is None:
        found = result.probabilities * result.survival[:, None]
        np.testing.assert_allclose(found, joint, atol=1e-5)
    else:
        assert_counts_fit(result.counts, SHOTS, joint)
        np.testing.assert_allclose(result.survival, result.counts.sum(1) / SHOTS)


def only(*bits):
    return np.eye(2 ** len(bits))[[int("".join(map(str, bits)), 2)]]


def test_a_random_circuit_of_every_gate_type(options):
    rng = np.random.default_rng(5)
    circuit = Circuit(4).H(0).H(1).H(2).H(3)
    circuit.append(random_circuit(rng, 4, 25))
    values = random_values(rng, circuit, 3)
    result = qexec.run(circuit, values, readout=[3, 0], postselect={2: 1}, **options)
    assert_gives(result, statevector_joint(circuit, values, [3, 0], {2: 1}))


def test_boxes_barriers_and_expressions(options, request):
    circuit = Circuit(3).H(0).add_circbox(CircBox(Circuit(2).Ry(A, 0).CX(0, 1)), [2, 1])
    if "iqm" not in request.node.name:  # It refuses them.
        circuit.add_barrier([0, 1, 2])
    circuit.TK1(A, sin(B), acos(A / 2), 0).Ry(0.5 + A * B, 1).Ry(0.5 - A, 2)
    circuit.add_gate(PauliExpBox([Pauli.X, Pauli.Y], B), [0, 2])
    circuit.add_gate(QControlBox(Op.create(OpType.Ry, 0.7), 2), [1, 2, 0])
    circuit.add_gate(Unitary2qBox(unitary_group.rvs(4, random_state=0)), [1, 0])
    values = {"a": [0.3, -1.2], "b": [0.9, 0.1]}
    result = qexec.run(circuit.copy().measure_all(), values, **options)
    assert_gives(result, statevector_joint(circuit, values, [0, 1, 2]))


def test_controlled_rotations_follow_their_bound_angles(options):
    circuit = Circuit(5).X(0).H(1).CRz(A, 0, 1).H(1).CRx(A, 0, 2).CRy(A, 0, 3)
    circuit.H(4).CU1(A, 0, 4).H(4)
    result = qexec.run(circuit, {A: [0, 0.5, 1, 1]}, readout=[1, 2, 3, 4], **options)
    assert_gives(result, [*only(0, 0, 0, 0), [1 / 16] * 16, *only(1, 1, 1, 1), *only(1, 1, 1, 1)])


def test_registers_sparse_indices_and_bit_order(options):
    circuit, qubits = Circuit(), [Qubit("a", 0), Qubit("b", 0), Qubit("b", 67)]
    circuit.add_c_register("c", 5)
    for qubit in qubits:
        circuit.add_qubit(qubit)
    circuit.X(qubits[2])
    for qubit, bit in zip(qubits, [1, 4, 3], strict=True):
        circuit.Measure(qubit, Bit(bit))
    assert_gives(qexec.run(circuit, **options), only(0, 1, 0))
    assert_gives(qexec.run(circuit, readout=[qubits[2], 0], **options), only(1, 0))


def test_implicit_swaps(options):
    circuit = Circuit(3).X(0).SWAP(0, 1).SWAP(1, 2)
    circuit.replace_SWAPs()
    assert_gives(qexec.run(circuit, **options), only(0, 0, 1))


def test_post_selection_loses_shots_and_conditions_the_rest(options):
    result = qexec.run(Circuit(2).Ry(1 / 3, 0).H(1), postselect={1: 0}, **options)
    assert_gives(result, [[0.375, 0.125]])
    assert result.probabilities.sum() == pytest.approx(1)


def test_a_row_with_no_survivors_is_uniform_and_counted(options):
    with pytest.warns(qexec.QexecWarning, match="1 of 2 rows"):
        result = qexec.run(Circuit(2).Rx(A, 1), {"a": [1, 0]}, postselect={1: 0}, **options)
    assert result.survival.tolist() == [0, 1]
    assert result.probabilities.tolist() == [[0.5, 0.5], [1, 0]]


def test_singular_angles_and_odd_symbol_names(options):
    names = ["w[0]", "cooks__n.r@s@n.l_0", "café", "don't", "3d", "E", "lambda"]
    circuit = Circuit(1).Rx(Symbol(names[0]), 0).Ry(sum(map(Symbol, names[1:])), 0)
    values = dict.fromkeys(names[1:], 0) | {names[0]: [0, 1, 0.5]}
    assert_gives(qexec.run(circuit, values, **options), [[1, 0], [0, 1], [0.5, 0.5]])


def test_mid_circuit_operations_are_right_or_refused_by_name(options, request):
    circuit = Circuit(2, 3).Ry(A, 0).Measure(0, 0).X(1, condition_bits=[0], condition_value=1)
    circuit.Reset(0).H(0).Measure(0, 1).Measure(1, 2)
    if any(name in request.node.name for name in ("qulacs", "braket", "cirq", "iqm")):
        with pytest.raises(qexec.InputError, match="Measure"):
            qexec.run(circuit, {"a": [1 / 3]}, **options)
        return
    result = qexec.run(circuit, {"a": [1 / 3]}, **options)
    assert_gives(result, [[0.375, 0, 0.375, 0, 0, 0.125, 0, 0.125]])


def test_mixed_widths_keep_their_order(options):
    circuits = [Circuit(n).Ry(A, 0) for n in (2, 4, 3)]
    for circuit in circuits:
        for qubit in range(circuit.n_qubits - 1):
            circuit.CX(qubit, qubit + 1).H(qubit)
    templates = tuple(
        normalise(c, [c.n_qubits - 1], dict.fromkeys(range(c.n_qubits - 1), 0)).template
        for c in circuits
    )
    shapes, angles = np.array([0, 1, 0, 2, 1]), np.linspace(0.1, 0.9, 5)[:, None]
    with qexec.backend(**options) as backend:
        tally = measure(backend, Batch(templates, shapes, angles), SHOTS)
    ones, survival = np.sin(np.pi * angles / 2) ** 2, np.array([1 / 2, 1 / 8, 1 / 4])[shapes, None]
    counts = None if backend.exact else tally.counts
    result = qexec.Result(tally.probabilities, tally.survival, counts, tally.log_survival)
    assert_gives(result, np.hstack([1 - ones, ones]) * survival)


def test_rows_and_calls_get_independent_shots_and_a_seed_repeats_them(options, request):
    if "shots" not in options:
        pytest.skip("Exact simulation has no shots.")

    def ones(seed):
        chosen = options | {"shots": 400, "seed": seed}
        return qexec.run(Circuit(1).Rx(A, 0), {"a": np.full(100, 0.5)}, **chosen).counts[:, 1]

    first, second = ones(1), ones(2)
    # The spread of 100 binomial counts is 10, and is itself known to about 0.7.
    assert 6 < first.std() < 14
    assert 9 < (first - second).std() < 20
    assert 9 < (first[1:] - second[:-1]).std() < 20
    if not any(name in request.node.name for name in ("ibmq", "braket", "iqm")):
        assert ones(1).tolist() == first.tolist()


def test_a_cap_refuses_before_spending_and_a_dry_run_spends_nothing(options):
    if "shots" not in options:
        pytest.skip("Exact simulation spends nothing.")
    circuit, values = Circuit(1).Rx(A, 0), {"a": [0.1, 0.2]}
    with qexec.backend(**options | {"max_shots": 3 * SHOTS}) as backend:
        forecast = qexec.run(circuit, values, backend=backend, dry_run=True)
        assert backend.spent.shots == 0
        qexec.run(circuit, values, backend=backend)
        assert (backend.spent.jobs, backend.spent.shots) == (forecast.jobs, forecast.shots)
        with pytest.raises(qexec.BudgetError, match="max_shots=6000"):
            qexec.run(circuit, values, backend=backend)
        assert backend.spent.shots == 2 * SHOTS
