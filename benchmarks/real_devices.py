"""The emulator against records from real IBM devices: Metriq's "QML Kernel" scores.

A score is the share of shots that read all zeros after a circuit, a barrier, and its inverse.
Nothing is fitted to the records. They date from other days than the snapshots, and qexec did not
choose their qubits.
"""

import argparse
import csv
from itertools import groupby
from pathlib import Path

import numpy as np
from pytket import Circuit
from timing import header, row

import qexec

MOST_IN_THE_MEAN = 10


def mirror(qubits):
    """With the benchmark's own angles, and its 4 (qubits - 1) two-qubit gates."""
    radians, half = 2 * np.pi * np.random.RandomState(0).random(qubits), Circuit(qubits)
    for qubit in range(qubits):
        half.H(qubit).Rz(radians[qubit] / np.pi, qubit)
    for low in [*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)]:
        angle = (np.pi - radians[low]) * (np.pi - radians[low + 1])
        half.CX(low, low + 1).Rz(angle / np.pi, low + 1).CX(low, low + 1)
    circuit = half.copy().add_barrier(list(range(qubits)))
    circuit.append(half.dagger())
    return circuit


def emulated(device, qubits):
    """What the emulator's shots tend to."""
    circuit, options = mirror(qubits), {"backend": "qujax", "device": device}
    options |= {"readout": [0], "postselect": dict.fromkeys(range(1, qubits), 0)}
    gates = qexec.run(circuit, dry_run=True, **options).details["two_qubit_gates"]
    assert gates == 4 * (qubits - 1), "Gates were merged or added, and the records' were not."
    found = qexec.run(circuit, **options)
    return float(found.survival[0] * found.probabilities[0, 0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds ibm_mirror_scores.csv")
    parser.add_argument("--quick", action="store_true", help="up to 4 qubits")
    args = parser.parse_args()
    with (args.folder / "ibm_mirror_scores.csv").open(newline="") as file:
        records = [r for r in csv.DictReader(file) if not args.quick or int(r["qubits"]) <= 4]
    records.sort(key=lambda record: (record["device"], int(record["qubits"])))
    header("Device", "Qubits", "Record", "Emulator", "Gap")
    for device, own in groupby(records, lambda record: record["device"]):
        gaps = {}
        for record in own:
            qubits, real = int(record["qubits"]), float(record["all_zero_share"])
            ours = emulated(device.replace("ibm_", "fake_"), qubits)
            gaps[qubits] = ours - real
            row(device, qubits, f"{real:.3f}", f"{ours:.3f}", f"{gaps[qubits]:+.3f}")
        for most in dict.fromkeys([min(MOST_IN_THE_MEAN, max(gaps)), max(gaps)]):
            mean = np.mean([abs(gap) for qubits, gap in gaps.items() if qubits <= most])
            row(device, f"Mean size, to {most}", "", "", f"{mean:.3f}")


if __name__ == "__main__":
    main()
