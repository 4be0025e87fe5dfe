"""`qexec.kernel` against pytket's and Qiskit's own states, on every kind of backend."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracles import COMMON_TYPES, GATE_TYPES, assert_counts_fit, random_circuit
from pytket import Circuit, OpType
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError
from sklearn.svm import SVC
from sympy import Symbol

import qexec
from qexec.backends import overlaps
from qexec.errors import BudgetError, ExecutionError, InputError, QexecWarning

NAMES = "x0", "x1"
X0, X1 = map(Symbol, NAMES)
SHOTS = 2000


class OnlyOutcomes(qexec.Backend):
    """Gives no states, so pair circuits run."""

    def __init__(self, exact):
        self.exact, self.rows = exact, []

    def run(self, request):
        self.rows.append(len(request.batch.angles))
        options = {"precision": "float64"} if self.exact else {"shots": request.shots}
        return qexec.backend(**options).backend.run(request)


def points(rows, seed=0, width=2):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, width))


def feature_map():
    """Its last gates are phases, which a measurement of one half would never see."""
    return Circuit(2).Ry(X0, 0).H(1).CX(0, 1).Rx(X1, 1).Rz(X1, 0).ZZPhase(X0 * X1, 0, 1)


def by_pytket(circuit, left, right):
    def state(row):
        bound = circuit.copy()
        bound.symbol_substitution(dict(zip((X0, X1), map(float, row), strict=True)))
        return bound.get_statevector()

    return abs(np.array([*map(state, left)]).conj() @ np.array([*map(state, right)]).T) ** 2


def test_every_gate_is_undone_and_has_its_state():
    rng, circuit = np.random.default_rng(0), Circuit(3).Ry(X0, 0).Ry(X1, 1).H(2)
    for name, width, n_angles in GATE_TYPES:
        angles = [rng.uniform(-2, 2) + 0.1 * (X0, X1)[at % 2] for at in range(n_angles)]
        circuit.add_gate(OpType[name], angles, rng.permutation(3)[:width].tolist())
    left, right = points(2) / 4, points(2, 1) / 4
    expected = by_pytket(circuit, left, right)
    for options in {}, {"backend": OnlyOutcomes(exact=True)}:
        np.testing.assert_allclose(
            qexec.kernel(circuit, left, right, **options), expected, atol=1e-5
        )


@pytest.mark.parametrize("qubits", [1, 4, 7, 11])
def test_random_circuits_with_idle_and_separate_qubits(qubits, monkeypatch):
    circuit = Circuit(qubits).Ry(X0, 0).Rx(X1, qubits - 1)
    rng = np.random.default_rng(qubits)
    circuit.append(random_circuit(rng, qubits, 3 * qubits, COMMON_TYPES, NAMES))
    table = points(17) / 2
    expected = by_pytket(circuit, table[:4], table[:4])
    rough = qexec.kernel(circuit, table, precision="float32")
    np.testing.assert_allclose(rough[:4, :4], expected, atol=1e-5)
    with monkeypatch.context() as patch:
        patch.setattr(overlaps.Overlaps, "_states_are_cheaper", lambda self: False)
        np.testing.assert_allclose(qexec.kernel(circuit, table[:4]), expected, atol=1e-5)
    on_aer = qexec.kernel(circuit, table[:4], backend="aer", shots=10**8, seed=0)
    assert_counts_fit(np.rint(on_aer * 10**8), 10**8, expected)


def test_both_engines_in_float64():
    table, circuit = points(3), feature_map()
    for engine in "native", "qujax":
        found = qexec.kernel(circuit, table, engine=engine)
        np.testing.assert_allclose(found, by_pytket(circuit, table, table), atol=1e-12)


def test_a_qiskit_circuit_with_trained_symbols_and_final_measurements():
    ansatz, table = real_amplitudes(3, reps=1), points(5, width=3)
    circuit, weights = ansatz.compose(zz_feature_map(3)), np.linspace(0, 2, 6)
    bound = circuit.assign_parameters(dict(zip(ansatz.parameters, weights, strict=True)))
    states = np.array([Statevector(bound.assign_parameters(row)).data for row in table])
    circuit.measure_all()
    found = qexec.kernel(circuit, table, values={tuple(ansatz.parameters): weights})
    np.testing.assert_allclose(found, abs(states.conj() @ states.T) ** 2, atol=1e-5)


@pytest.mark.parametrize("amplitudes", [4, 12, 1 << 20])
def test_blocks_and_shared_rows_change_nothing(amplitudes, monkeypatch):
    monkeypatch.setattr(overlaps, "_AMPLITUDES_AT_ONCE", amplitudes)
    monkeypatch.setattr(overlaps, "_CELLS_AT_ONCE", 3)
    table, circuit = points(9), feature_map()
    left, right = table[[5, 0, 1, 2, 0, 3, 4]], table[[8, 4, 3, 7, 6, 5, 8]]
    for a, b in (left, right), (right, left), (left, left), (table[:2], table[2:]):
        for options in {}, {"backend": OnlyOutcomes(exact=True)}:
            found = qexec.kernel(circuit, a, b, **options)
            np.testing.assert_allclose(found, by_pytket(circuit, a, b), atol=1e-5)


@pytest.mark.parametrize("backend", ["aer", "qujax", "pairs", "pytket"])
def test_each_distinct_pair_runs_once(backend):
    own = OnlyOutcomes(exact=False)
    device = {"device": "pytket.extensions.qiskit:AerBackend"} if backend == "pytket" else {}
    table, circuit = points(5)[[0, 1, 2, 3, 1, 4]], feature_map()
    with qexec.backend(own if backend == "pairs" else backend, shots=SHOTS, **device) as held:
        forecast = qexec.kernel(circuit, table, backend=held, dry_run=True)
        found = qexec.kernel(circuit, table, backend=held, seed=0)
        assert (held.spent.jobs, held.spent.shots) == (forecast.jobs, forecast.shots)
        assert (forecast.details["pairs"], forecast.shots) == (10, 10 * SHOTS)
        # Of these nine cells, two are of equal rows, and one mirrors another.
        crossed = qexec.kernel(circuit, table[:3], table[1:4], backend=held, seed=0)
        assert held.spent.shots == 16 * SHOTS
    assert own.rows == ([10, 6] if backend == "pairs" else [])
    assert (found == found.T).all() and (found.diagonal() == 1).all() and found[1, 4] == 1
    assert (found[1] == found[4]).all() and crossed[1, 1] == crossed[2, 0]
    assert_counts_fit(np.rint(found * SHOTS), SHOTS, by_pytket(circuit, table, table))
    assert_counts_fit(np.rint(crossed * SHOTS), SHOTS, by_pytket(circuit, table[:3], table[1:4]))


def test_seeds_and_caps():
    call = partial(qexec.kernel, feature_map(), points(6), shots=100)
    assert (call(seed=1) == call(seed=1)).all() and (call(seed=1) != call(seed=2)).any()
    own = OnlyOutcomes(exact=False)
    for backend in "aer", own:
        assert "1,500 shots" in call(backend=backend, max_shots=1499, dry_run=True).over_cap
        with pytest.raises(BudgetError):
            call(backend=backend, max_shots=1499)
    alone = qexec.kernel(feature_map(), np.ones((3, 2)), backend=own)
    assert (alone == 1).all() and not own.rows
    assert qexec.kernel(feature_map(), np.ones((3, 2)), backend=own, dry_run=True).jobs == 0


def test_a_circuit_too_wide_for_states():
    """Gates after the last input cancel, so the overlap is a product of cosines."""
    circuit, table = Circuit(40), points(3, width=40) / 8
    for qubit in range(40):
        circuit.Ry(Symbol(f"x{qubit}"), qubit)
    for qubit in range(39):
        circuit.CX(qubit, qubit + 1)
    expected = (np.cos(np.pi / 2 * (table[:, None] - table)) ** 2).prod(2)
    np.testing.assert_allclose(qexec.kernel(circuit, table), expected, atol=1e-5)
    on_aer = qexec.kernel(circuit, table, backend="aer", shots=200, seed=0)
    assert_counts_fit(np.rint(on_aer * 200), 200, expected)


def test_a_wide_feature_map_of_ladders():
    """Rows that differ only near the first qubits have the overlap of a narrow copy."""
    narrow = points(3, width=8) / 10
    narrow[:, 3:] = 0.3
    states = np.array(
        [Statevector(zz_feature_map(8, 2, "linear").assign_parameters(row)).data for row in narrow]
    )
    wide = np.pad(narrow, ((0, 0), (0, 32)), constant_values=0.3)
    found = qexec.kernel(zz_feature_map(40, 2, "linear"), wide)
    np.testing.assert_allclose(found, abs(states.conj() @ states.T) ** 2, atol=1e-5)


def test_mitigation_and_tiles():
    table, circuit, noise = points(4) / 2, feature_map(), NoiseModel()
    expected = by_pytket(circuit, table, table)
    noise.add_all_qubit_readout_error(ReadoutError([[0.85, 0.15], [0.1, 0.9]]))
    call = partial(qexec.kernel, circuit, table, backend="aer", shots=4000, seed=0)
    assert abs(call(noise_model=noise) - expected).max() > 0.1
    assert abs(call(noise_model=noise, mitigate_readout=True) - expected).max() < 0.06
    tiled = partial(call, device="fake_manila", tiles=2, mitigate_readout=True)
    assert abs(tiled() - expected).max() < 0.08
    assert tiled(dry_run=True, mitigate_readout=False).shots == 3 * 4000


def test_an_interrupted_kernel_is_paid_for_once(standin):
    table, circuit = points(4), feature_map()
    call = partial(qexec.kernel, circuit, table, backend="ibmq", device="ibm_manila", shots=500)
    with pytest.raises(BudgetError):
        call(max_shots=2999)
    standin.fault(r"GET /jobs/\w+", 401)
    with pytest.raises(ExecutionError):
        call(max_shots=3000)
    found = call(max_shots=3000)
    assert len(standin.jobs) == 1
    assert_counts_fit(np.rint(found * 500), 500, by_pytket(circuit, table, table), slack=0.1)


def test_columns_are_found_by_name_or_by_inputs():
    table, named = points(4), feature_map()
    named.symbol_substitution({X0: Symbol("width"), X1: Symbol("height")})
    expected = qexec.kernel(feature_map(), table)
    frame = pd.DataFrame({"height": table[:, 1], "width": table[:, 0]})
    assert (qexec.kernel(named, frame, frame[["width", "height"]]) == expected).all()
    assert (qexec.kernel(named, table.tolist(), inputs="width,height") == expected).all()
    with pytest.warns(QexecWarning, match="features 'kind'"):
        assert (qexec.kernel(named, frame.assign(kind="text")) == expected).all()
    with pytest.raises(InputError, match="Y lacks the columns 'height'"):
        qexec.kernel(named, frame, frame[["width"]])


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda c: c.Reset(0), {}, "has a Reset"),
        (lambda c: c.measure_all().H(0), {}, "has a mid-circuit Measure"),
        (lambda c: c.Rx(Symbol("w"), 0), {}, "'w' their numbers in values="),
        (lambda c: c.Rx(Symbol("w"), 0), {"values": {"w": [1, 2]}}, "one number each"),
        (lambda c: c, {"values": {"x0": 1}}, "come from X"),
        (lambda c: c, {"values": {"typo": 1}}, "no symbol 'typo'"),
        (lambda c: Circuit(1).H(0), {}, "no input"),
        (lambda c: c.Rx(1 / X0, 0), {"Y": [[0, 1]]}, "Row 0 of Y gives an angle"),
        (lambda c: c, {"Y": [[0, np.nan]]}, "With Y: .* NaN"),
        (lambda c: c, {"Y": [["a", "b"]]}, "real numbers"),
        (lambda c: c, {"Y": [[0]]}, "X has 2 features and Y has 1"),
        (lambda c: c, {"Y": [0, 1]}, "reshape"),
        (lambda c: c, {"Y": np.zeros((0, 2))}, "no rows"),
        (lambda c: c, {"X": np.zeros((10**6, 2))}, "1,000,000 by 1,000,000 kernel needs"),
    ],
)
def test_bad_input(change, arguments, message):
    with pytest.raises(InputError, match=message):
        qexec.kernel(change(feature_map()), **{"X": points(2)} | arguments)


def test_an_svm_copes_with_a_matrix_that_is_not_semidefinite():
    table = points(120) / 2
    labels, circuit = table[:, 0] > table[:, 1], Circuit(2).Ry(X0, 0).CX(0, 1).Ry(X1, 1)
    noisy = qexec.kernel(circuit, table[:80], shots=64, seed=0)
    assert np.linalg.eigvalsh(noisy)[0] < -0.1
    machine = SVC(kernel="precomputed").fit(noisy, labels[:80])
    exact = SVC(kernel=partial(qexec.kernel, circuit)).fit(table[:80], labels[:80])
    against = qexec.kernel(circuit, table[80:], table[:80], shots=64, seed=1)
    assert np.mean(machine.predict(against) == exact.predict(table[80:])) > 0.85
    assert machine.score(against, labels[80:]) > 0.85
