"""Observables as researchers bring them: many settings, transpiled circuits, and typed sums."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate, efficient_su2
from qiskit.quantum_info import SparsePauliOp, Statevector, random_pauli_list

import qexec
from qexec.backends import aer
from qexec.cli.main import main


@pytest.mark.parametrize("postselect", [{}, {1: 1}])
def test_aer_simulates_a_row_once_for_all_its_settings(monkeypatch, postselect):
    simulated, run_rows = [], aer.run_rows

    def counted(circuit, radians, **options):
        simulated.append(len(radians))
        return run_rows(circuit, radians, **options)

    monkeypatch.setattr(aer, "run_rows", counted)
    generator, circuit = np.random.default_rng(0), efficient_su2(4, reps=3)
    circuit.swap(0, 3)
    circuit.ry(0.7, 3)
    free = [qubit for qubit in range(4) if qubit not in postselect]
    products = random_pauli_list(len(free), 30, seed=1, phase=False)
    observables = [SparsePauliOp(product).apply_layout(free, 4) for product in products]
    rows = generator.uniform(0, 6, (2, circuit.num_parameters))
    values = {tuple(circuit.parameters): rows}
    found = qexec.expect(
        circuit, observables, values, postselect=postselect, backend="aer", shots=10**7, seed=0
    )
    assert simulated == [2]
    for row, means, errors in zip(rows, found.values, found.errors, strict=True):
        state = Statevector(circuit.assign_parameters(row)).data
        if postselect:
            state = state * (np.arange(16) >> 1 & 1)
        state = Statevector(state / np.linalg.norm(state))
        wanted = [state.expectation_value(each).real for each in observables]
        assert (abs(means - wanted) <= 5 * errors + 1e-9).all()


def test_a_transpiled_circuit_needs_its_observable_laid_out():
    circuit, observable = QuantumCircuit(1), SparsePauliOp("Z")
    circuit.x(0)
    placed = transpile(circuit, coupling_map=[[0, 1], [1, 2]], initial_layout=[2])
    with pytest.raises(qexec.InputError, match="apply_layout"):
        qexec.expect(placed, observable)
    assert qexec.expect(placed, observable.apply_layout(placed.layout)).values == pytest.approx(-1)


@pytest.mark.parametrize("text", ["XXI", "0.5 Z0 + 0.2 X1", "-Z0"])
def test_typed_terms_are_not_called_a_missing_file(text):
    with pytest.raises(qexec.InputError, match="neither a file nor one Pauli product"):
        qexec.expect(QuantumCircuit(3), text)


def test_a_mapping_saved_as_json_is_read(tmp_path):
    circuit, path = QuantumCircuit(2), tmp_path / "h.json"
    circuit.x(0)
    path.write_text(json.dumps({"Z0 Z1": 1.5, "": 2}))
    assert qexec.expect(circuit, path).values == pytest.approx(0.5)
    path.write_text(json.dumps({"ZZ": 1.5}))
    with pytest.raises(qexec.InputError, match="'ZZ' is no Pauli product"):
        qexec.expect(circuit, path)


@pytest.mark.parametrize(
    "options", [{}, {"optimizer": "spsa", "shots": 256}, {"optimizer": "spsa-classic"}]
)
def test_an_energy_in_joules_is_minimised_like_any_other(options):
    def found(unit):
        energy = {"Z0 Z1": unit, "X0": 0.6 * unit, "X1": 0.6 * unit}
        return qexec.minimize(efficient_su2(2, reps=1), energy, steps=30, seed=0, **options).minimum

    assert found(1e-24) / 1e-24 == pytest.approx(found(1.0), abs=1e-3)


def test_a_constant_is_not_minimised_on_shots():
    with pytest.raises(qexec.InputError, match="nothing to minimise"):
        qexec.minimize(efficient_su2(2), {"": 1.0, "Z0": 0.0}, shots=64)


def test_a_double_excitation_settles_on_shots():
    """Its eight rotations share one symbol, so a step sized for one of them would overshoot."""
    products = ["XXXY", "XXYX", "XYXX", "YXXX", "YYYX", "YYXY", "YXYY", "XYYY"]
    generator = SparsePauliOp(products, np.array([1, 1, -1, -1, -1, -1, 1, 1]) / 8)
    circuit = QuantumCircuit(4)
    circuit.x([0, 1])
    circuit.append(PauliEvolutionGate(generator, Parameter("t")), range(4))
    hydrogen = Path(__file__).parents[1] / "examples" / "h2.txt"
    ground = qexec.minimize(circuit, hydrogen, steps=200, seed=0).minimum
    runs = [qexec.minimize(circuit, hydrogen, shots=512, seed=seed) for seed in range(4)]
    excess = [qexec.expect(circuit, hydrogen, run.parameters).values - ground for run in runs]
    assert np.mean(excess) < 3e-4


@pytest.mark.parametrize("backend", ["qujax", "aer"])
def test_many_rows_of_few_shots_hold_no_table_of_all_outcomes(backend):
    circuit, angles = QuantumCircuit(13), np.repeat([0.0, np.pi], 3000)
    circuit.ry(Parameter("a"), 0)
    circuit.h(12)
    for qubit in range(11):
        circuit.cx(qubit, qubit + 1)
    options = {"backend": backend, "shots": 30, "seed": 0, "postselect": {12: 1}}
    observable = {f"Z{qubit}": 1 for qubit in range(12)}
    qexec.expect(circuit, observable, {"a": 0}, **options)
    tracemalloc.start()
    found = qexec.expect(circuit, observable, {"a": angles}, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.values[:, 0] == pytest.approx(12 * np.cos(angles))
    assert found.survival.mean() == pytest.approx(0.5, abs=0.01)
    assert peak < 8 * len(angles) * 2**12 / 2


def test_a_circuit_too_wide_for_shots_on_qujax_is_sent_to_aer():
    circuit = QuantumCircuit(60)
    circuit.h(range(60))
    with pytest.raises(qexec.InputError, match="backend='aer'"):
        qexec.expect(circuit, {f"Z{qubit}": 1 for qubit in range(60)}, shots=10)


def test_the_command_measures_at_the_values_of_a_run(tmp_path, capsys, monkeypatch):
    circuit, path = QuantumCircuit(1), tmp_path / "circuit.qasm"
    circuit.ry(Parameter("a"), 0)
    path.write_text(qasm3.dumps(circuit))
    qexec.minimize(path, "X0", steps=200, seed=0, out=tmp_path / "run")
    arguments = ["run", str(path), "--values", str(tmp_path / "run"), "--observable", "X0"]
    monkeypatch.setattr("sys.argv", ["qexec", *arguments, "--json"])
    with pytest.raises(SystemExit):
        main()
    assert json.loads(capsys.readouterr().out)["values"] == [[pytest.approx(-1, abs=1e-4)]]
