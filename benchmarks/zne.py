"""What `--zne` does on emulated devices: to the bias, the error bars, and a minimisation.

The method was chosen on `efficient_su2` circuits, on fake_manila, fake_torino and fake_sherbrooke.
None of those is used here.
"""

import argparse
from itertools import product

import numpy as np
from hamiltonians import heisenberg, hydrogen, ising
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes
from timing import header, row

import qexec

DEVICES = "fake_kingston", "fake_fez", "fake_brisbane", "fake_guadalupe"
ROWS, MANY_SHOTS, SHOTS = 8, 10_000_000, (1024, 12_288, 200_000)
METHODS = {
    "Neither": {},
    "Readout alone": {"mitigate_readout": True},
    "zne, readout left": {"zne": True, "mitigate_readout": False},
    "zne": {"zne": True},
}


def layered(n: int, pairs: list[tuple[int, int]], layers: int, start: str = "id") -> QuantumCircuit:
    circuit, turns = QuantumCircuit(n), ParameterVector("t", 2)
    getattr(circuit, start)(range(n))
    for _ in range(layers):
        for pair in pairs:
            circuit.rzz(turns[0], *pair)
        circuit.rx(turns[1], range(n))
    return circuit


def ghz(n: int) -> QuantumCircuit:
    circuit = QuantumCircuit(n)
    circuit.ry(ParameterVector("t", 1)[0] + 1, 0)
    circuit.cx(range(n - 1), range(1, n))
    return circuit


def cases() -> dict[str, tuple[QuantumCircuit, list]]:
    """Every observable is scaled to lie within 1 of its constant."""
    chain, ring = [(0, 1), (2, 3), (1, 2), (3, 4)], [(q, (q + 1) % 5) for q in range(5)]
    magnet, cut = {f"Z{q}": 0.2 for q in range(5)}, {f"Z{a} Z{b}": 0.2 for a, b in ring}
    reach = sum(abs(weight) for term, weight in hydrogen().items() if term)
    molecule = {term: weight / reach for term, weight in hydrogen().items()}
    return {
        "GHZ, 6 qubits": (ghz(6), ["Z0 Z5", " ".join(f"X{q}" for q in range(6))]),
        "Hydrogen, 4": (real_amplitudes(4, reps=3), [molecule]),
        "QAOA on a ring, 5": (layered(5, ring, 2, "h"), [cut, "X2"]),
        "Ising, 8 Trotter steps, 5": (layered(5, chain, 8), [magnet, "Z1 Z2", "Y2"]),
    }


def errors_of(circuit, observables, seed, **options):
    """How far each value lies from the ideal one, and its stated standard error."""
    generator = np.random.default_rng(seed)
    values = {symbol: generator.uniform(0, 0.8, ROWS) for symbol in circuit.parameters}
    found = qexec.expect(circuit, observables, values, backend="aer", seed=seed, **options)
    return found.values - qexec.expect(circuit, observables, values).values, found.errors


def rms(values) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def bias(devices, seeds) -> None:
    """Each method's RMS error at so many shots that it is bias, as a share of that with neither."""
    header("Circuit", "Device", "Bias with neither", *list(METHODS)[1:], "zne, worst seed")
    for (name, case), device in product(cases().items(), devices):
        given = {"device": device, "shots": MANY_SHOTS}
        plain, *others = np.array(
            [
                [rms(errors_of(*case, seed, **given, **method)[0]) for seed in seeds]
                for method in METHODS.values()
            ]
        )
        shares = [*np.median(others / plain, axis=1), max(others[-1] / plain)]
        row(name, device, f"{np.median(plain):.3f}", *(f"{share:.2f}" for share in shares))


def coverage(devices, seeds) -> None:
    header(
        "Shots", "Method", "RMS error", "Intervals", "Hold the ideal", "Worst circuit and device"
    )
    for shots, method in product(SHOTS, ("Neither", "Readout alone", "zne")):
        gaps, hits = [], []
        for case, device in product(cases().values(), devices):
            given = {"device": device, "shots": shots} | METHODS[method]
            gap, error = np.concatenate([errors_of(*case, seed, **given) for seed in seeds], axis=1)
            gaps.append(gap.ravel())
            hits.append((abs(gap) <= 1.96 * error).ravel())
        every, worst = np.concatenate(hits), min(map(np.mean, hits))
        figures = f"{rms(np.concatenate(gaps)):.3f}", f"{len(every):,}", f"{every.mean():.1%}"
        row(f"{shots:,}", method, *figures, f"{worst:.0%}")


def minimising(devices, seeds, budget: int) -> None:
    """A `cost` of one's own is extrapolated at every step, so both ways are run with one.

    They then share the optimiser and the shots. The last row is the default for an energy.
    """
    header("Hamiltonian", "Device", "Extrapolated", "Ideal energy reached", "Worst seed")
    circuit = real_amplitudes(3, reps=2)
    ways = {
        "Every step": {"zne": True, "cost": _first},
        "No step": {"mitigate_readout": True, "cost": _first},
        "The minimum alone": {"zne": True},
    }
    for (name, terms), device in product(
        {"Ising": ising(3), "XXX": heisenberg(3)}.items(), devices
    ):
        for way, options in ways.items():
            given = {"backend": "aer", "device": device, "max_shots": budget} | options
            runs = [qexec.minimize(circuit, terms, seed=seed, **given) for seed in seeds]
            energies = [qexec.expect(circuit, terms, run.parameters).values[0, 0] for run in runs]
            row(name, device, way, f"{np.median(energies):.4f}", f"{max(energies):.4f}")


def _first(values):
    return values[0]


def main() -> None:
    parts = "bias", "coverage", "minimize"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    args = parser.parse_args()
    devices, seeds = (DEVICES[-1:], [0]) if args.quick else (DEVICES, range(100, 110))
    if "bias" in args.part:
        bias(devices, seeds)
    if "coverage" in args.part:
        coverage(devices, seeds)
    if "minimize" in args.part:
        minimising(devices[::3], seeds, 60_000 if args.quick else 400_000)


if __name__ == "__main__":
    main()
