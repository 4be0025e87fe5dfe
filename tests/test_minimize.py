"""`qexec.minimize` against exact diagonalisation, with every optimiser, and from its command."""

import json

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from click.testing import CliRunner
from pytket import Circuit
from qiskit import qasm3
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import SparsePauliOp, Statevector
from sympy import Symbol, cos, pi, sin, symbols

import qexec
from qexec.circuit_files.pauli_sums import observed_circuit
from qexec.circuits.influence import influence
from qexec.circuits.simplify import simplify
from qexec.cli.main import qexec as command
from qexec.gradients import adjoint
from qexec.gradients.packed_shift import PackedShift
from qexec.gradients.probing import Probing
from qexec.measurements.request import Batch, Request
from qexec.support.randomness import Key

ANSATZ = real_amplitudes(2, reps=1)
FIELD = SparsePauliOp(["ZZ", "XI", "IX", "II"], [1.0, 0.6, 0.6, 2.0])
GROUND = np.linalg.eigvalsh(FIELD.to_matrix())[0]
A, B = symbols("a b")


def true_energy(run, observable=FIELD):
    state = Statevector(ANSATZ.assign_parameters(run.parameters))
    return state.expectation_value(observable).real


def layers(generator, n, depth):
    circuit, names = Circuit(n), (Symbol(f"t{at}") for at in range(10_000))
    for layer in range(depth):
        for qubit in range(n):
            getattr(circuit, generator.choice(["Rx", "Ry", "Rz"]))(next(names), qubit).H(qubit)
        for qubit in range(layer % 2, n - 1, 2):
            name = generator.choice(["CX", "CZ", "CRz", "ZZPhase"])
            getattr(circuit, name)(*[next(names)] * (len(name) > 2), qubit, qubit + 1)
    return circuit


def chain(n):
    return {
        f"{p}{q} {p}{q + 1}": w for q in range(n - 1) for p, w in (("X", 1), ("Y", -0.5), ("Z", 2))
    }


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-4),
        ({"engine": "qujax"}, 1e-4),
        ({"optimizer": "gd"}, 1e-3),
        ({"optimizer": optax.adam(0.05), "steps": 300}, 1e-3),
        ({"optimizer": "shift", "steps": 200}, 1e-3),
        ({"backend": "aer"}, 0.02),
        ({"shots": 512, "optimizer": "spsa"}, 0.05),
        ({"shots": 2048, "optimizer": "spsa-classic"}, 0.1),
    ],
)
def test_every_optimiser_finds_the_ground_state(options, tolerance):
    run = qexec.minimize(ANSATZ, FIELD, **options)
    assert true_energy(run) - GROUND < tolerance
    assert abs(run.minimum - true_energy(run)) < 1e-5 + 4 * run.summary["standard_error"]
    assert np.mean([step.cost for step in run.history[-5:]]) == pytest.approx(GROUND, abs=0.6)
    assert run.summary["jobs"] == (run.summary["steps"] + 1) * bool(run.summary["shots"])


def test_the_path_does_not_depend_on_the_units_of_energy_or_of_angle():
    def path(energy, angle):
        circuit = Circuit(2).Ry(A / angle, 0).CX(0, 1).Ry(3 * B / angle, 1)
        terms = {"Z0 Z1": energy, "X0": 0.6 * energy}
        run = qexec.minimize(circuit, terms, optimizer="shift", steps=9, precision="float64")
        return np.array([*run.parameters.values()]) / angle

    assert path(1000, 7) == pytest.approx(path(1, 1), abs=1e-8)


@pytest.mark.parametrize("angle", [2 * A - B / 3 + 0.2, sin(A) * B + A**2])
def test_a_step_of_descent_follows_the_gradient(angle):
    start, circuit = {A: 0.3, B: 0.7}, Circuit(1).Ry(angle, 0)
    run = qexec.minimize(circuit, "Z0", init=start, optimizer="gd", learning_rate=0.1, steps=1)
    expected = {str(s): float((s - cos(pi * angle).diff(s) / 10).subs(start)) for s in start}
    assert run.parameters == pytest.approx(expected, abs=1e-5)


def test_the_minimum_is_a_fresh_estimate_and_not_the_luckiest_step():
    runs = [
        qexec.minimize(ANSATZ, FIELD, shots=32, eval_shots=32, seed=s, steps=12) for s in range(40)
    ]
    gaps = [(run.minimum - true_energy(run)) / run.summary["standard_error"] for run in runs]
    assert abs(np.mean(gaps)) < 4 / 40**0.5 and 0.5 < np.std(gaps) < 1.5


def test_a_run_fits_its_caps_and_spends_its_forecast():
    given = {"backend": "aer", "device": "fake_kingston", "tiles": "auto"}
    given |= {"max_jobs": 16, "max_qpu_seconds": 60, "mitigate_readout": True}
    forecast = qexec.minimize(ANSATZ, FIELD, dry_run=True, **given)
    run = qexec.minimize(ANSATZ, FIELD, **given)
    assert (run.summary["jobs"], run.summary["shots"]) == (forecast.jobs, forecast.shots)
    assert forecast.jobs <= 16 and run.summary["qpu_seconds"] <= 60
    assert true_energy(run) - GROUND < 0.3


def test_a_capped_run_resumes_as_if_it_had_never_stopped(tmp_path):
    given = {"shots": 64, "eval_shots": 64, "steps": 10, "seed": 3}
    with pytest.raises(qexec.BudgetError) as stop, pytest.warns(qexec.QexecWarning):
        qexec.minimize(ANSATZ, FIELD, out=tmp_path / "run", max_jobs=4, **given)
    assert stop.value.summary["minimum"] is None
    resumed, whole = (
        qexec.resume(tmp_path / "run", max_jobs=11),
        qexec.minimize(ANSATZ, FIELD, **given),
    )
    assert (resumed.minimum, resumed.parameters) == (whole.minimum, whole.parameters)
    assert qexec.load(tmp_path / "run").parameters == whole.parameters
    assert (
        qexec.minimize(ANSATZ, FIELD, init=tmp_path / "run", steps=0).parameters == whole.parameters
    )


@pytest.mark.parametrize(("options", "tolerance"), [({}, 1e-3), ({"backend": "aer"}, 0.05)])
def test_a_born_machine_learns_a_distribution(options, tolerance, tmp_path):
    wanted = np.array([0.5, 0.1, 0.0, 0.4])

    def surprise(probabilities):
        return -(wanted[[0, 1, 3]] * jnp.log(probabilities[np.array([0, 1, 3])])).sum()

    run = qexec.minimize(ANSATZ, cost=surprise, out=tmp_path / "run", **options)
    found = qexec.run(ANSATZ, run.parameters).probabilities[0]
    assert found == pytest.approx(wanted, abs=tolerance)
    assert abs(run.minimum - surprise(found)) < 1e-5 + 4 * run.summary["standard_error"] < 0.1
    with pytest.raises(qexec.InputError, match="cost="):
        qexec.resume(run, steps=2000)
    steps = run.summary["steps"] + 1
    assert qexec.resume(run, cost=surprise, steps=steps).summary["steps"] == steps


@pytest.mark.parametrize("options", [{}, {"shots": 4000}, {"shots": 4000, "optimizer": "spsa"}])
def test_a_cost_of_several_expectations(options):
    def distance(values):
        return ((values - jnp.array([0.6, 3.5])) ** 2).sum()

    circuit, sums = Circuit(2).Ry(A, 0).Ry(B, 1), ["X0", {"Z1": 1.0, "": 3.0}]
    run = qexec.minimize(circuit, sums, cost=distance, **options)
    assert qexec.expect(circuit, sums, run.parameters).values[0] == pytest.approx(
        [0.6, 3.5], abs=0.05
    )


@pytest.mark.parametrize("options", [{}, {"shots": 1000}])
def test_the_minimum_is_conditional_on_post_selection(options):
    circuit = Circuit(2).Ry(A, 0).H(1).CRy(B, 1, 0)
    run = qexec.minimize(circuit, {"X0": 1.0}, postselect={1: 1}, **options)
    assert run.minimum == pytest.approx(-1, abs=0.02)
    assert run.summary["survival"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_an_angle_changes_no_product_outside_its_influence(seed):
    generator, terms = np.random.default_rng(seed), [*chain(6), "Y0", "Z5", "X2"]
    template = observed_circuit(layers(generator, 6, 2), terms, None).normal.template
    form = simplify(template).template
    angles = generator.uniform(0, 2, form.n_slots) + np.eye(form.n_slots + 1, form.n_slots) * 0.7
    request = Request(Batch((form,), np.zeros(len(angles), int), angles), 0, Key(0, "t"))
    values = form.observed.values(qexec.backend().measure(request).shares)
    changes = abs(values[:-1] - values[-1]) > 1e-5
    assert changes.any() and not changes[~influence(form)].any() and influence(form).mean() < 0.6


def test_packed_shifts_give_the_gradient_and_do_not_grow_with_the_width():
    generator, backend = np.random.default_rng(0), qexec.backend(shots=1)
    templates = [
        observed_circuit(layers(generator, n, 2), [chain(n), "Y1"], None).normal.template
        for n in (7, 60)
    ]
    narrow, wide = (PackedShift(backend, [each]) for each in templates)
    assert wide.circuits_per_row(Probing()) < 2 * narrow.circuits_per_row(Probing()) < 80

    observed, angles = templates[0].observed, generator.uniform(0, 2, (2, templates[0].n_slots))
    slopes, shots = observed.in_shares(np.array([[1.0, 0.5], [-1.0, 2.0]])), 10**7
    request = Request(Batch((templates[0],), np.zeros(2, int), angles), shots, Key(0, "t"))
    found = narrow.pull_back(request, lambda tally: slopes, Probing())
    expected = adjoint.pull_back(qexec.backend(), request, slopes)
    error = np.pi * observed.reaches[0] / shots**0.5
    assert found.values == pytest.approx(expected.values, abs=2 * error)
    assert observed.values(found.tally.shares) == pytest.approx(
        observed.values(expected.tally.shares), abs=error
    )
    assert backend.spent == backend.forecast(narrow.workload(np.zeros(2, int), shots, Probing()))


def test_the_commands_take_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ansatz.qasm").write_text(qasm3.dumps(ANSATZ), "utf-8")
    (tmp_path / "h.txt").write_text("1 Z0 Z1\n0.6 X0\n0.6 X1\n2\n")

    def printed(*words):
        result = CliRunner().invoke(command, [*words, "ansatz.qasm", "--observable", "h.txt"])
        assert result.exit_code == 0, result.output
        return result.stdout

    summary = json.loads(printed("minimize", "--json"))
    assert (summary["minimum"], summary["standard_error"]) == (pytest.approx(GROUND, abs=1e-4), 0)
    lines = ",".join(summary["parameters"]), ",".join(map(str, summary["parameters"].values()))
    (tmp_path / "best.csv").write_text("\n".join(lines), "utf-8")
    header, row = printed("run", "--values", "best.csv").splitlines()
    assert header == "value(h.txt),error(h.txt),survival"
    assert float(row.split(",")[0]) == pytest.approx(GROUND, abs=1e-4)
    found = json.loads(printed("run", "--values", "best.csv", "--backend", "aer", "--json"))
    assert abs(found["values"][0][0] - GROUND) < 5 * found["errors"][0][0]
    again = json.loads(printed("minimize", "--init", "best.csv", "--steps", "0", "--json"))
    assert again["parameters"] == summary["parameters"]


@pytest.mark.parametrize(
    ("circuit", "observables", "options", "message"),
    [
        (ANSATZ, None, {}, "nothing to minimise"),
        (ANSATZ, ["Z0", "Z1"], {}, "Add them up"),
        (ANSATZ, "Z0", {"cost": "brier"}, "JAX function"),
        (ANSATZ, None, {"cost": lambda p: p}, "one real number"),
        (ANSATZ, None, {"cost": lambda p: float(p[0])}, "jax.numpy"),
        (ANSATZ, "Z0", {"init": {"a": 1}}, "differ in"),
        (ANSATZ, "Z0", {"readout": [0]}, "its own qubits"),
        (ANSATZ, FIELD, {"shots": 1}, "2 measurement settings"),
        (ANSATZ, FIELD, {"backend": "aer", "optimizer": "adam"}, "needs autodiff"),
        (Circuit(1).H(0), "Z0", {}, "no symbols"),
        (Circuit(2).Ry(A, 1), "Z0", {}, "No symbol can change"),
    ],
)
def test_a_call_that_cannot_work_is_refused(circuit, observables, options, message):
    with pytest.raises(qexec.InputError, match=message):
        qexec.minimize(circuit, observables, **options)
