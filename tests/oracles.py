"""Independent answers to test against, and random circuits to ask about."""

import numpy as np
from pytket import Circuit, OpType
from scipy.stats import binom
from sympy import Symbol

# Each unitary gate type of pytket, with its number of qubits and of angles.
GATES = {
    (1, 0): "X Y Z H S Sdg T Tdg V Vdg SX SXdg noop",
    (1, 1): "Rx Ry Rz U1 GPI GPI2",
    (1, 2): "U2 PhasedX",
    (1, 3): "U3 TK1",
    (2, 0): "CX CY CZ CH CV CVdg CSX CSXdg CS CSdg ECR SWAP ZZMax Sycamore ISWAPMax",
    (2, 1): "CRx CRy CRz CU1 ISWAP XXPhase YYPhase ZZPhase ESWAP",
    (2, 2): "PhasedISWAP FSim PhasedXX TwinPhasedX",
    (2, 3): "CU3 TK2 AAMS",
    (3, 0): "CCX CSWAP BRIDGE CnX CnY CnZ",
    (3, 1): "XXPhase3 PhaseGadget CnRx CnRy CnRz",
    (3, 2): "NPhasedX",
}
GATE_TYPES = [(name, *sizes) for sizes, names in GATES.items() for name in names.split()]
COMMON = {"H", "X", "S", "Rx", "Ry", "Rz", "CX", "CZ", "CRz", "ZZPhase", "SWAP"}
COMMON_TYPES = [gate for gate in GATE_TYPES if gate[0] in COMMON]


def random_circuit(rng, n_qubits, n_gates, types=GATE_TYPES, symbols="abc"):
    """Angles are a mix of symbols, expressions, Clifford constants and other constants."""
    circuit = Circuit(n_qubits)
    types = [gate for gate in types if gate[1] <= n_qubits]

    def angle():
        a, b = (Symbol(symbols[i]) for i in rng.integers(len(symbols), size=2))
        choices = [a, a, 0.3 - 2 * a, a * b + 0.1, rng.integers(8) / 2, rng.uniform(-4, 4)]
        return choices[rng.integers(len(choices))]

    for _ in range(n_gates):
        name, width, n_angles = types[rng.integers(len(types))]
        qubits = rng.permutation(n_qubits)[:width].tolist()
        circuit.add_gate(OpType[name], [angle() for _ in range(n_angles)], qubits)
    return circuit


def random_values(rng, circuit, rows):
    return {name: rng.uniform(-2, 2, rows) for name in sorted(map(str, circuit.free_symbols()))}


def statevector_joint(circuit, values, readout, postselect=None):
    """(rows, outcomes) joint probabilities from pytket's own statevector."""
    postselect = postselect or {}
    joints = []
    for row in range(len(next(iter(values.values()), [0]))):
        bound = circuit.copy()
        bound.symbol_substitution({Symbol(name): float(v[row]) for name, v in values.items()})
        weights = (np.abs(bound.get_statevector()) ** 2).reshape((2,) * circuit.n_qubits)
        front = np.moveaxis(weights, [*postselect, *readout], range(len(postselect) + len(readout)))
        joints.append(front[tuple(postselect.values())].reshape(2 ** len(readout), -1).sum(1))
    return np.array(joints)


def assert_counts_fit(counts, shots, probabilities, slack=1e-6):
    """Each count lies in its binomial range. A right answer fails once in a million runs."""
    tail = 1e-6 / 2 / np.size(counts)
    low = binom.ppf(tail, shots, np.clip(np.subtract(probabilities, slack), 0, 1))
    high = binom.isf(tail, shots, np.clip(np.add(probabilities, slack), 0, 1))
    assert np.all((low <= counts) & (counts <= high)), (np.divide(counts, shots), probabilities)
