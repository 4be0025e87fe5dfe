"""`qexec.expect` against Qiskit and pytket, on every kind of backend."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytket import Circuit, OpType, Qubit
from pytket.pauli import Pauli, QubitPauliString
from pytket.utils import QubitPauliOperator
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_aer.noise import NoiseModel, ReadoutError
from sympy import Symbol, symbols

import qexec
from qexec.circuit_files.pauli_sums import observed_circuit
from qexec.gradients import adjoint
from qexec.measurements.request import Batch, Request
from qexec.simulation.cones import parts_of
from qexec.support.randomness import Key

A, B = symbols("a b")
PAIR = Circuit(2).Ry(A, 0).CX(0, 1).Rx(B, 1)
MIXED = {"X0 X1": 1.0, "Y0 Y1": -0.4, "Z0": 0.7, "Z0 Y1": 0.3, "": -1.2}
SHOTS = [
    {},
    {"backend": "aer"},
    {"backend": "pytket", "device": "pytket.extensions.qulacs:QulacsBackend"},
]


def random_circuit(generator, n, n_angles):
    circuit, angles = QuantumCircuit(n), ParameterVector("t", n_angles)
    circuit.h(range(n))
    for angle in angles:
        a, b = generator.permutation(n)[:2].tolist()
        getattr(circuit, generator.choice(["rx", "ry", "rz"]))(angle, a)
        if (name := generator.choice(["cx", "cz", "swap", "crx", "rzz"])) in ("crx", "rzz"):
            getattr(circuit, name)(0.5 * angle, a, b)
        else:
            getattr(circuit, name)(a, b)
    return circuit, angles


def random_sum(generator, n, terms):
    labels = ["".join(generator.choice(list("IIXYZ"), n)) for _ in range(terms)]
    return SparsePauliOp(labels, generator.normal(size=terms) / terms**0.5)


def by_qiskit(circuit, sums, row):
    state = Statevector(circuit.assign_parameters(row))
    return np.array([state.expectation_value(each).real for each in sums])


def by_pytket(circuit, terms):
    def string(text):
        return QubitPauliString({Qubit(int(f[1:])): Pauli[f[0]] for f in text.split()})

    operator = QubitPauliOperator({string(text): weight for text, weight in terms.items()})
    return operator, operator.state_expectation(circuit.get_statevector(), circuit.qubits).real


def bound(circuit, **values):
    circuit = circuit.copy()
    circuit.symbol_substitution({Symbol(name): value for name, value in values.items()})
    return circuit


@pytest.mark.parametrize(
    ("n", "rows", "engine"),
    [(2, 1, None), (3, 11, None), (6, 3, None), (11, 17, None), (13, 1, None), (3, 2, "qujax")],
)
def test_values_and_gradients_agree_with_qiskit(n, rows, engine):
    generator = np.random.default_rng(n)
    circuit, angles = random_circuit(generator, n, 3 * n)
    sums = [random_sum(generator, n, terms) for terms in (7, 1, 3)]
    values, mix = generator.uniform(-3, 3, (rows, 3 * n)), generator.normal(size=3)
    found = qexec.expect(circuit, sums, {angles: values}, engine=engine)
    assert found.values.shape == (rows, 3) and not found.errors.any()
    assert found.values[-1] == pytest.approx(by_qiskit(circuit, sums, values[-1]), abs=1e-5)

    def total(values):
        return (qexec.expect(circuit, sums, {angles: values}, engine=engine).values @ mix).sum()

    slopes = np.asarray(jax.jit(jax.grad(total))(values))[-1]
    for step in 1e-5 * np.eye(3 * n)[generator.permutation(3 * n)[:4]]:
        rise = by_qiskit(circuit, sums, values[-1] + step) - by_qiskit(
            circuit, sums, values[-1] - step
        )
        assert slopes @ step / 1e-5 == pytest.approx(rise @ mix / 2e-5, abs=1e-5)


def test_threads_that_share_a_large_state_change_nothing(monkeypatch):
    generator = np.random.default_rng(0)
    circuit, angles = random_circuit(generator, 17, 60)
    circuit.cx(range(16), range(1, 17))
    sums, row = [random_sum(generator, 17, 9), SparsePauliOp("X" * 17)], generator.normal(size=60)
    found = []
    for threads in "13":
        monkeypatch.setenv("QEXEC_THREADS", threads)
        found.append(qexec.expect(circuit, sums, {angles: row}).values[0])
    assert found[0] == pytest.approx(by_qiskit(circuit, sums, row), abs=1e-5)
    assert (found[0] == found[1]).all()


def test_every_form_of_an_observable_gives_pytkets_value(tmp_path):
    operator, expected = by_pytket(bound(PAIR, a=0.3, b=0.8), MIXED)
    (tmp_path / "h.json").write_text(json.dumps(operator.to_list()))
    (tmp_path / "h.txt").write_text(
        "# H\n1 X0 X1\n-0,4\tY0 Y1\n\n0.7 * z0\n(0.3+0j) [Z0 Y1] +\n-1.2\n"
    )
    qiskit = SparsePauliOp(["XX", "YY", "IZ", "YZ", "II"], [*MIXED.values()])
    forms = [MIXED, operator, qiskit, tmp_path / "h.json", str(tmp_path / "h.txt")]
    assert qexec.expect(PAIR, forms, {A: 0.3, B: 0.8}).values[0] == pytest.approx([expected] * 5)


def test_second_derivatives_and_constants():
    def value(a):
        return qexec.expect(PAIR, [{"X0 X1": 2.0}, {"": 3.0}], {A: a, B: 0.0}).values[0].sum()

    assert value(0.3) == pytest.approx(3 + 2 * np.sin(0.3 * np.pi))
    assert jax.hessian(value)(0.3) == pytest.approx(-2 * np.pi**2 * np.sin(0.3 * np.pi), rel=1e-5)


def brickwork(n):
    circuit = Circuit(n)
    for layer in range(2):
        for qubit in range(n):
            circuit.Ry(A * (1 + qubit % 2) + layer, qubit)
        for qubit in range(layer, n - 1, 2):
            circuit.CX(qubit, qubit + 1)
    return circuit


def test_each_term_of_a_wide_circuit_needs_only_its_light_cone():
    def chain(n):
        return {f"X{q} X{q + 1}": 1.0 for q in range(n - 1)} | {f"Z{q}": 0.5 for q in range(n)}

    def extended(a):
        """The pattern repeats, so each further pair of qubits adds the same."""
        short, longer = (by_pytket(bound(brickwork(n), a=a), chain(n))[1] for n in (8, 10))
        return short + (longer - short) * 26

    wide = brickwork(60)
    assert qexec.expect(wide, chain(60), {A: 0.2}).values[0, 0] == pytest.approx(
        extended(0.2), abs=1e-4
    )
    template = observed_circuit(wide, chain(60), None).normal.template
    assert max(part.template.n_qubits for part in parts_of(template, True)) <= 6
    run = qexec.minimize(
        wide, chain(60), init={A: 0.2}, steps=1, optimizer="gd", learning_rate=1e-3
    )
    slope = (extended(0.2001) - extended(0.1999)) / 2e-4
    assert (0.2 - run.parameters["a"]) / 1e-3 == pytest.approx(slope, rel=1e-4)


def test_long_products_and_long_cones_of_a_wide_circuit():
    ghz = Circuit(70).Ry(A, 0)
    for qubit in range(69):
        ghz.CX(qubit, qubit + 1)
    parity = " ".join(f"X{qubit}" for qubit in range(70))
    sums = [{parity: 2.0, "Z69": 1.0}, parity.replace("X0", "Y0").replace("X1 ", "Y1 "), "Z3 Z50"]
    sine, cosine = np.sin(0.3 * np.pi), np.cos(0.3 * np.pi)
    assert qexec.expect(ghz, sums, {A: 0.3}).values[0] == pytest.approx(
        [2 * sine + cosine, -sine, 1], abs=1e-5
    )


@pytest.mark.parametrize(
    "options", [{}, {"engine": "qujax"}, *({"shots": 40_000} | o for o in SHOTS[:2])]
)
def test_post_selection_and_feed_forward(options):
    steered = Circuit(3, 1).Ry(A, 0).H(1).CX(1, 2).CX(0, 1).H(0).Measure(1, 0)
    steered.X(2, condition_bits=[0], condition_value=1)
    found = qexec.expect(steered, ["X2", "Z2"], {A: 0.3}, postselect={0: 1}, seed=0, **options)
    # Teleported, but for the Z that a 1 on the first qubit calls for.
    gaps = found.values[0] - [-np.sin(0.3 * np.pi), np.cos(0.3 * np.pi)]
    assert (abs(gaps) <= 1e-5 + 4 * found.errors[0]).all()
    assert found.survival == pytest.approx([0.5], abs=0.01)


def test_the_adjoint_gradient_of_parts_with_settings_and_post_selection():
    circuit = (
        Circuit(3, 1)
        .Ry(A, 0)
        .Ry(B, 1)
        .CX(0, 1)
        .CX(1, 2)
        .H(1)
        .Measure(2, 0)
        .add_gate(OpType.Reset, [2])
    )
    sums = [{"Z0": 1.0, "X0": 0.5, "Z2": 0.2}, "Y0"]
    template = observed_circuit(circuit, sums, {1: 0}).normal.template
    angles, mix = np.array([[0.3, 0.2], [0.1, -0.4]]), np.array([[1.0, 2.0], [-3.0, 1.0]])
    request = Request(Batch((template,), np.zeros(2, int), angles), 0, Key(0, "t"))
    found = adjoint.pull_back(qexec.backend(), request, template.observed.in_shares(mix))

    def total(angles):
        given = {(A, B): angles}
        return jnp.sum(
            qexec.expect(circuit, sums, given, postselect={1: 0}, engine="qujax").values * mix
        )

    assert found.values == pytest.approx(np.asarray(jax.grad(total)(angles)), abs=1e-4)


def test_a_row_with_no_survivors_has_no_value():
    with pytest.warns(qexec.QexecWarning, match="1 of 2 rows"):
        found = qexec.expect(PAIR, "Z1", {A: [0, 1], B: 0}, postselect={0: 1})
    assert np.isnan(found.values[0, 0]) and found.values[1, 0] == pytest.approx(-1)


@pytest.mark.parametrize("options", SHOTS)
@pytest.mark.parametrize("seed", range(2))
def test_intervals_on_shots_cover_the_truth(options, seed):
    generator, rows = np.random.default_rng(seed), 60 if "device" in options else 2500
    circuit, angles = random_circuit(generator, 3, 6)
    sums, values = (
        [random_sum(generator, 3, 6) for _ in "ab"],
        {angles: generator.uniform(-3, 3, (rows, 6))},
    )
    with qexec.backend(shots=600, seed=seed, **options) as backend:
        found = qexec.expect(circuit, sums, values, backend=backend)
    assert backend.spent.jobs == 1 and 0.95 * 600 * rows <= backend.spent.shots <= 600 * rows
    gaps = (found.values - qexec.expect(circuit, sums, values).values) / found.errors
    assert np.mean(abs(gaps) < 1.96) == pytest.approx(0.95, abs=4 * (0.05 * 0.95 / rows) ** 0.5)
    assert abs(gaps.mean()) < 4 / rows**0.5


def test_terms_share_settings_and_heavy_ones_get_more_shots():
    weights = iter(np.random.default_rng(0).uniform(0.5, 2, 15))
    chain = {f"{p}{q} {p}{q + 1}": next(weights) for q in range(5) for p in "XYZ"}
    forecast = qexec.expect(Circuit(6), chain, backend="aer", shots=3000, dry_run=True)
    assert (forecast.jobs, forecast.details["measurement_settings"]) == (1, 3)
    # Both terms are fair coins here, so the least error is their weights' sum over the root.
    found = qexec.expect(Circuit(1).Rx(0.5, 0), {"X0": 9.0, "Z0": 1.0}, shots=10_000, seed=0)
    assert found.errors[0, 0] == pytest.approx(10 / 100, rel=0.03)


def test_a_long_sum_is_not_starved_by_a_single_term():
    sums, circuit = [{f"X0 X{q}": 1.0 for q in range(1, 10)}, "Y0"], Circuit(10)
    found = qexec.expect(circuit, sums, shots=20_000, seed=0)
    assert found.errors[0] == pytest.approx([3 / 100, 1 / 100], rel=0.05)


def test_mitigation_removes_the_readout_bias():
    noise, values = NoiseModel(), {A: 0.3, B: 0.8}
    noise.add_all_qubit_readout_error(ReadoutError([[0.95, 0.05], [0.15, 0.85]]))
    circuit = PAIR.copy()
    circuit.add_qubit(Qubit(2))
    circuit.CRy(0.5, 0, 2)
    truth = qexec.expect(circuit, MIXED, values, postselect={2: 0}).values
    given = {
        "backend": "aer",
        "noise_model": noise,
        "shots": 30_000,
        "seed": 0,
        "postselect": {2: 0},
    }
    plain, mended = (
        qexec.expect(circuit, MIXED, values, mitigate_readout=m, **given) for m in (False, True)
    )
    assert abs(mended.values - truth) < 4 * mended.errors
    assert abs(plain.values - truth) > 8 * plain.errors and mended.errors < 0.06


def test_settings_share_tiles_and_spend_their_forecast():
    given = {"backend": "aer", "device": "fake_kingston", "tiles": "auto", "shots": 8000}
    forecast = qexec.expect(PAIR, MIXED, {A: 0.3, B: 0.8}, dry_run=True, **given)
    with qexec.backend(seed=0, **given) as backend:
        found = qexec.expect(PAIR, MIXED, {A: 0.3, B: 0.8}, backend=backend)
    assert backend.spent == forecast.usage and forecast.shots < 8000 / 2
    assert found.values[0, 0] == pytest.approx(
        by_pytket(bound(PAIR, a=0.3, b=0.8), MIXED)[1], abs=0.15
    )
    with pytest.raises(qexec.BudgetError):
        qexec.expect(PAIR, MIXED, {A: 0.3, B: 0.8}, max_shots=100, **given)


@pytest.mark.parametrize(
    ("observable", "message"),
    [
        ({"X0": 1j}, "not Hermitian"),
        (SparsePauliOp("XY") @ SparsePauliOp("XZ"), "not Hermitian"),
        ({"X2": 1}, "names qubit 2"),
        (SparsePauliOp("ZII"), "names qubit 2"),
        (QubitPauliString(Qubit("r", 0), Pauli.X), r"names qubit r\[0\]"),
        ({"X0": np.nan}, "not finite"),
        ({"X0": 1e308, "Z0": 1e308}, "not finite"),
        ({"X0": A}, "not a number"),
        ({"X0": "1"}, "not a number"),
        ({"XX": 1}, "no Pauli product"),
        ({"X0 Z0": 1}, "once"),
        ([], "empty"),
        (np.eye(4), "is a ndarray"),
        ("missing.txt", "Cannot read"),
    ],
)
def test_a_bad_observable_is_refused_before_anything_runs(observable, message):
    with qexec.backend("aer") as backend, pytest.raises(qexec.InputError, match=message):
        qexec.expect(PAIR, observable, {A: 0, B: 0}, backend=backend)
    assert not backend.spent.jobs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no terms"),
        ("1 X0\n0.5 X0 + 0.5 Z1", "line 2"),
        ("1,000 X0", "two things"),
        ("half X0", "no weight"),
        ("0.5 XX", "no Pauli product"),
        ("nan X0", "not finite"),
        ('[{"string": [], "coefficient": "__import__(0)"}]', "numbers for weights"),
    ],
)
def test_a_bad_file_of_terms_is_refused(tmp_path, text, message):
    (tmp_path / "h.txt").write_text(text)
    with pytest.raises(qexec.InputError, match=message):
        qexec.expect(Circuit(2), tmp_path / "h.txt")


def test_too_few_shots_for_the_settings_are_refused():
    with pytest.raises(qexec.InputError, match="3 measurement settings"):
        qexec.expect(Circuit(1), ["X0", "Y0", "Z0"], shots=2)
