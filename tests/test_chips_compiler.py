"""Compiled circuits fit the device, and compute what the user wrote."""

import numpy as np
import pytest
from oracles import COMMON_TYPES, random_circuit, random_values, statevector_joint
from pytket import Circuit, OpType
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from qiskit_ibm_runtime.utils.utils import is_isa_circuit
from sympy import Symbol

import qexec
from qexec.api.symbol_values import batch_of
from qexec.backends.ibmq import _bits_of
from qexec.circuits.normalise import normalise
from qexec.circuits.recent import recall
from qexec.circuits.simplify import device_slot_map
from qexec.circuits.template import Gate, Template
from qexec.errors import InputError
from qexec.hardware import compiler
from qexec.hardware.chip import chip_of, snapshot, snapshots
from qexec.hardware.compiler import compile_for
from qexec.hardware.tiling import tiled_circuit


def noiseless_joint(tiling, values):
    """Qiskit's statevector of the circuit as a device receives it, read from its classical bits."""
    bound = tiling.circuit.assign_parameters(values)
    index = {qubit: at for at, qubit in enumerate(bound.qubits)}
    active = sorted({index[qubit] for step in bound.data for qubit in step.qubits})
    small, holding = QuantumCircuit(len(active)), {}
    for step in bound.data:
        qubits = [active.index(index[qubit]) for qubit in step.qubits]
        if step.name == "measure":
            holding[bound.find_bit(step.clbits[0]).index] = qubits[0]
        else:
            small.append(step.operation, qubits)
    bits = _bits_of(tiling.tiles[0].form, 0)
    return Statevector(small).probabilities([holding[bit] for bit in reversed(bits)])


def count(tile, *names):
    return sum(gate.name in names for gate in tile.form.gates)


def best(circuit, device="fake_kingston", **measurement):
    return compile_for(snapshot(device), normalise(circuit, **measurement).template).best


# CZ, CX, directed ECR, a mix of CX and ECR, and a square grid.
@pytest.mark.parametrize("device", ["kingston", "manila", "sherbrooke", "cairo", "miami"])
def test_random_circuits_fit_the_device_and_keep_their_probabilities(device):
    backend, chip = snapshots()[f"fake_{device}"](), snapshot(f"fake_{device}")
    rng = np.random.default_rng(len(device))
    for trial in range(10):
        width = int(rng.integers(2, 6))
        types = {"types": COMMON_TYPES} if trial % 3 else {}
        circuit = random_circuit(rng, width, 6 * width // (1 if types else 3), **types)
        for _ in range(3 * (trial % 2)):
            circuit.add_barrier(rng.permutation(width)[: rng.integers(1, width + 1)].tolist())
            circuit.append(random_circuit(rng, width, width, COMMON_TYPES))
        values, order = random_values(rng, circuit, 2), rng.permutation(width).tolist()
        readout, postselect = order[1 : rng.integers(2, width + 1)], {order[0]: trial % 2}
        recalled = recall(circuit, readout, postselect)
        normal = recalled.normal
        tiling = tiled_circuit(compile_for(chip, normal.template), 1, 1)
        assert not is_isa_circuit(tiling.circuit, backend.target)
        slots = device_slot_map(normal.template)(batch_of(recalled, values).angles)
        joint = np.array([noiseless_joint(tiling, row) for row in tiling.pub(slots).values])
        expected = statevector_joint(circuit, values, readout, postselect)
        assert joint[:, trial % 2 :: 2] == pytest.approx(expected, abs=1e-8)


def test_compiling_symbols_makes_no_singular_angle():
    circuit = Circuit(1).Rx(Symbol("a"), 0).Ry(Symbol("b"), 0)
    values = {"a": [0, 1, 0.5], "b": [0, 0, 0]}
    result = qexec.run(circuit, values, backend="aer", device="fake_kingston", shots=10**6, seed=0)
    assert result.probabilities[:, 1] == pytest.approx([0, 1, 0.5], abs=0.005)


def test_few_pulses_and_two_qubit_gates():
    a, b, c = map(Symbol, "abc")
    assert count(best(Circuit(1).H(0)), "SX", "X") == 1
    assert count(best(Circuit(1).X(0)), "SX", "X") == 1
    assert count(best(Circuit(1).Rz(a, 0).Ry(b, 0).Rz(c, 0)), "SX", "X") == 2
    assert count(best(Circuit(2).H(0).CX(0, 1)), "CZ") == 1
    assert count(best(Circuit(2).H(0).H(1).CRz(a, 0, 1).H(1)), "CZ") == 2
    triangle = Circuit(3).H(0).H(1).H(2).CZ(0, 1).CZ(1, 2).CZ(2, 0).H(0).H(1).H(2)
    assert count(best(triangle), "CZ") == 4  # Its SWAP shares two gates with a CZ.


def test_the_best_qubits_are_chosen():
    target = snapshots()["fake_kingston"]().target
    tile = best(Circuit(2).H(0).CX(0, 1))

    def error(pair):
        pulses = [pair[gate.qubits[0]] for gate in tile.form.gates if gate.name in ("SX", "X")]
        return (
            target["cz"][pair].error
            + sum(target["measure"][(qubit,)].error for qubit in pair)
            + sum(target["sx"][(qubit,)].error for qubit in pulses)
        )

    assert error(tile.qubits) == pytest.approx(min(map(error, target["cz"])))


def test_faulty_qubits_and_couplers_are_avoided():
    backend = snapshots()["fake_kingston"]()
    template = normalise(Circuit(3).H(0).CX(0, 1).CX(1, 2)).template
    first, second = compile_for(snapshot("fake_kingston"), template).tiles(2)
    backend.properties()
    dead = {"date": "2026-01-01T00:00:00Z", "name": "operational", "unit": "", "value": 0}
    backend._props_dict["qubits"][first.qubits[1]].append(dead)
    for gate in backend._props_dict["gates"]:
        if set(gate["qubits"]) == set(second.qubits[:2]):
            gate["parameters"].append(dead)
    with pytest.raises(ValueError, match="faulty"):
        backend.check_faulty(
            tiled_circuit(compile_for(snapshot("fake_kingston"), template), 1, 1)[1]
        )
    tiling = tiled_circuit(compile_for(chip_of(backend), template), 156, 156)
    backend.check_faulty(tiling.circuit)
    pairs = [c.qubits for tile in tiling.tiles for c in tile.calibrations if c and c.name == "CZ"]
    assert max(backend.target["cz"][pair].error for pair in pairs) < 0.05


def test_tiles_are_disjoint_and_never_neighbours():
    circuit = Circuit(3).H(0).CX(0, 1).CX(1, 2)
    tiles = compile_for(snapshot("fake_kingston"), normalise(circuit).template).tiles(156)
    owner = {qubit: at for at, tile in enumerate(tiles) for qubit in tile.qubits}
    assert len(owner) == 3 * len(tiles) >= 60
    for a, b in snapshots()["fake_kingston"]().configuration().coupling_map:
        assert a not in owner or b not in owner or owner[a] == owner[b]


@pytest.mark.parametrize("reach", [1, 7])
def test_a_wide_circuit_compiles(reach):
    gates = [Gate("Ry", (qubit,), (None,)) for qubit in range(40)]
    gates += [Gate("CX", (qubit, qubit + reach)) for qubit in range(40 - reach)]
    gates += [Gate("CX", (qubit, qubit + 1)) for qubit in range(39)]
    template = Template(40, tuple(gates), (39,), tuple((qubit, 0) for qubit in range(39)))
    tiling = tiled_circuit(compile_for(snapshot("fake_kingston"), template), 1, 1)
    assert not is_isa_circuit(tiling.circuit, snapshots()["fake_kingston"]().target)
    assert reach > 1 or count(tiling.tiles[0], "CZ") == 78


def test_a_shape_is_compiled_once(monkeypatch):
    circuit = Circuit(2).Ry(Symbol("a"), 0).Ry(0.123, 1).CX(0, 1)
    compiled = []
    monkeypatch.setattr(compiler, "_check", lambda chip, form: compiled.append(form))
    for rows in (1, 5, 40):
        qexec.run(circuit, {"a": np.ones(rows)}, backend="aer", device="fake_manila", tiles="auto")
    compile_for(chip_of(snapshots()["fake_manila"]()), normalise(circuit).template)
    assert len(compiled) == 1


def conditional(kind, bits):
    circuit = Circuit(3, 3).H(0).H(1).Measure(0, 0).Measure(1, 1)
    circuit.add_gate(kind, [2], condition_bits=bits, condition_value=1)
    return circuit.Measure(2, 2)


@pytest.mark.parametrize(
    ("circuit", "device", "message"),
    [
        (Circuit(6), "fake_manila", "needs 6 qubits, and fake_manila has 5"),
        (Circuit(2).H(0).CX(0, 1), "fake_kyoto", "no 2 working qubits that are connected"),
        (Circuit(1).H(0).Reset(0), "fake_miami", "has no Reset"),
        (conditional(OpType.X, [0]), "fake_miami", "cannot run a Conditional"),
        (conditional(OpType.X, [0, 1]), "fake_kingston", "depends on one bit"),
        (conditional(OpType.Reset, [0]), "fake_kingston", "must be a unitary gate"),
        (Circuit(1), "fake_london", "lacks the gates"),
    ],
)
def test_what_cannot_run_is_refused_by_name(circuit, device, message):
    with pytest.raises(InputError, match=message):
        qexec.run(circuit, backend="aer", device=device)
