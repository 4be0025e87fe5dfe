"""Observables as researchers bring them: many settings, transpiled circuits, and typed sums."""

import json

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import SparsePauliOp, Statevector, random_pauli_list

import qexec
from qexec.backends import aer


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
