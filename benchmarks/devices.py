"""Device emulation, tiling and readout mitigation, beside Aer's and IBM's own simulators."""

import argparse
import time

import numpy as np
from pytket import Circuit
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_ibm_runtime import Sampler
from scipy.stats import norm
from sympy import Symbol
from timing import compare, header, row, seconds

import qexec
from qexec.circuits.angles import AngleMap
from qexec.circuits.normalise import normalise
from qexec.circuits.simplify import simplify
from qexec.hardware.chip import snapshot, snapshots
from qexec.hardware.compiler import compile_for
from qexec.hardware.tiling import tiled_circuit

MANY_SHOTS = 10**9


def fresh(circuit):
    """A symbol that sorts after those that the circuit has."""
    return Symbol(f"a{len(circuit.free_symbols()):03}")


def five_qubits():
    circuit = Circuit(5)
    for _ in range(2):
        for qubit in range(5):
            circuit.H(qubit)
        for qubit in range(4):
            circuit.CRz(fresh(circuit), qubit, qubit + 1)
    for qubit in range(5):
        circuit.Rx(fresh(circuit), qubit)
    return circuit


def donut():
    circuit = Circuit(3)
    for layer in range(5):
        for qubit in range(3):
            for gate in (circuit.Rz, circuit.Ry, circuit.Rz):
                gate(fresh(circuit), qubit)
        if layer < 4:
            circuit.CZ(layer % 3, (layer + 1) % 3)
    return circuit


def random_values(circuit, rows):
    rng = np.random.default_rng(0)
    return {name: rng.uniform(0, 2, rows) for name in sorted(map(str, circuit.free_symbols()))}


def device_pub(device, circuit, values):
    """The circuit and angles that qexec would send, so that the peers run the same layout."""
    normal = normalise(circuit)
    slots = np.column_stack([values[name] for name in normal.expressions])
    tiling = tiled_circuit(compile_for(snapshot(device), normal.template), len(slots), 1)
    return tiling.pub(AngleMap.of(simplify(normal.template).angles)(slots))


def peer_counts(found):
    """Qiskit's strings have the first bit on the right."""
    return np.array([[each.get(f"{i:05b}"[::-1], 0) for i in range(32)] for each in found])


def chi_squared(counts, probabilities):
    """Per degree of freedom, over outcomes expected at least five times, and its standard error."""
    expected = probabilities * counts.sum(1, keepdims=True)
    cells = expected >= 5
    terms = (counts - expected)[cells] ** 2 / (expected * (1 - probabilities))[cells]
    return terms.mean(), np.sqrt(2 / terms.size)


def speed(device, rows, options):
    circuit = five_qubits()
    values = random_values(circuit, rows)
    first = seconds(lambda: qexec.run(circuit, values, shots=1024, **options))
    pub = device_pub(device, circuit, values)
    began = time.perf_counter()
    bits = Sampler(snapshots()[device]()).run([pub[:2]], shots=1024).result()[0].data.c
    peer = time.perf_counter() - began
    counts = peer_counts(bits.get_counts(at) for at in range(rows))
    ours = qexec.run(circuit, values, shots=MANY_SHOTS, **options).probabilities
    # Its noise lacks idle decay and unequal readout errors, so the two are only close.
    assert abs(counts / 1024 - ours).max() < 0.1
    header("What", "qexec", "Peer", "Peer's time", "Ratio")
    what, name = f"{rows} rows of 5 qubits, 1,024 shots", f"IBM's Sampler on {device}"
    compare(f"{what}: first call, with compilation and noise", first, name, peer)


def with_waits(backend, circuit):
    """Qiskit's own schedule, with delays on the qubits that have gates."""
    passes = [ALAPScheduleAnalysis(target=backend.target), PadDelay(target=backend.target)]
    busy = {qubit for step in circuit.data for qubit in step.qubits}
    padded = PassManager(passes).run(circuit)
    padded.data = [step for step in padded.data if step.qubits[0] in busy]
    return padded


def device_noise(backend):
    """Aer's model of the device, with IBM's readout errors for 0 and for 1."""
    noise = NoiseModel.from_backend(backend, readout_error=False)
    for qubit in range(backend.num_qubits):
        own = backend.properties().qubit_property(qubit)
        zero, one = own["prob_meas1_prep0"][0], own["prob_meas0_prep1"][0]
        noise.add_readout_error(ReadoutError([[1 - zero, zero], [one, 1 - one]]), [qubit])
    return noise


def agreement(device, shots, options):
    circuit = five_qubits()
    values = random_values(circuit, 8)
    pub = device_pub(device, circuit, values)
    backend = snapshots()[device]()
    aer = AerSimulator(noise_model=device_noise(backend), method="density_matrix", seed_simulator=0)
    bound = [with_waits(backend, pub.circuit.assign_parameters(angles)) for angles in pub.values]
    counts = peer_counts(aer.run(bound, shots=shots).result().get_counts())
    ours = qexec.run(circuit, values, shots=MANY_SHOTS, **options).probabilities
    statistic, error = chi_squared(counts, ours)
    assert abs(statistic - 1) < norm.isf(1e-6) * error, statistic
    ideal, _ = chi_squared(counts, qexec.run(circuit, values).probabilities)
    what = f"Chi-squared per outcome against {shots:,} shots of Aer, on Qiskit's schedule"
    row(what, f"{statistic:.2f} (shot error alone: 1 ± {error:.2f})", f"no noise: {ideal:,.0f}")


def tiling(rows, options):
    circuit = donut()
    values, options = random_values(circuit, rows), {"readout": [0], "shots": 10**6, **options}
    exact = qexec.run(circuit, values, readout=[0]).probabilities[:, 1]
    costs, errors = [], []
    for tiles in ("auto", 1):
        costs.append(qexec.run(circuit, values, tiles=tiles, dry_run=True, **options))
        found = qexec.run(circuit, values, tiles=tiles, **options).probabilities[:, 1]
        errors.append(abs(found - exact).max())
    tiled, plain = (cost.shots // 10**6 for cost in costs)
    assert max(errors) < 0.2, errors
    saving = f"{tiled:,} on {costs[0].details['tiles']} tiles ({plain / tiled:.1f}x fewer)"
    row(f"Executions per shot of {rows:,} donut rows", saving, f"untiled: {plain:,}")
    row("Largest error of a row's probability", f"{errors[0]:.4f}", f"untiled: {errors[1]:.4f}")


def mitigation(tiles, seeds, options):
    """One rotation, so that nearly all of the bias is the readout's."""
    circuit, angles = Circuit(1).Ry(Symbol("a"), 0), np.linspace(0, 1, 200)
    options = options | {"tiles": tiles, "shots": MANY_SHOTS}

    def bias(**more):
        found = qexec.run(circuit, {"a": angles}, **options | more).probabilities[:, 1]
        return abs(found - np.sin(np.pi * angles / 2) ** 2).mean()

    raw, fixed = bias(), np.mean([bias(mitigate_readout=True, seed=s) for s in range(seeds)])
    what = f"Readout bias with --tiles {tiles}, mean of {seeds} calibrations"
    row(what, f"{fixed:.5f} ({raw / fixed:.1f}x less)", f"unmitigated: {raw:.5f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, on a 5-qubit device")
    quick = parser.parse_args().quick
    device = "fake_manila" if quick else "fake_kingston"
    options = {"backend": "aer", "device": device, "seed": 0}
    # Loads the libraries, which neither side is timed for.
    qexec.run(Circuit(2).H(0).CX(0, 1), backend="aer", device="fake_lima")
    speed(device, 4 if quick else 100, options)
    header(f"On {device}", "qexec", "Beside")
    agreement(device, 5_000 if quick else 200_000, options)
    tiling(20 if quick else 1000, options)
    for tiles in (1, "auto"):
        mitigation(tiles, 2 if quick else 20, options)


if __name__ == "__main__":
    main()
