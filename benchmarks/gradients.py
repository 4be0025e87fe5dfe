"""One value-and-gradient step: warm time, time to the first gradient, and memory.

Each contestant has its own process. The first gradient includes building and compiling the
circuit, but not imports. Scratch is what XLA sets aside for one call of a JAX contestant.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator

import numpy as np
import workloads
from isolation import import_seconds, isolated, peak_bytes, peer_home
from simulators import CONTESTANTS, load_qexec
from timing import cells, duration, header, megabytes, row, seconds, warm_seconds

# A workload with its arguments, and the small arguments that --quick gives it.
CASES = {
    "donut": (workloads.tutorial, (1000,), (8,)),
    "entangled-8": (workloads.entangled, (8, 4, 256), (3, 2, 4)),
    "entangled-12": (workloads.entangled, (12, 4, 64), (4, 2, 4)),
    "entangled-16": (workloads.entangled, (16, 4, 8), None),
    "entangled-20": (workloads.entangled, (20, 4, 2), None),
    "iqp-12": (workloads.iqp, (12, 64), (3, 4)),
    "deep-12": (workloads.entangled, (12, 40, 64), (4, 20, 4)),
}
BY_DEFAULT = list(CASES)
RING_ROWS = {3: 1000, 6: 256, 8: 256, 10: 64, 12: 64, 14: 16, 16: 8, 18: 4, 20: 2, 22: 1}
CASES |= {f"ring-{n}": (workloads.ring, (n, 4, rows), None) for n, rows in RING_ROWS.items()}
CASES |= {
    "brick-16": (workloads.brick, (16, 4, 8), (4, 2, 4)),
    "brick-20": (workloads.brick, (20, 4, 2), None),
    "random-10": (workloads.random_gates, (10, 120, 64), (4, 20, 4)),
    "random-18": (workloads.random_gates, (18, 220, 4), None),
    "qaoa-10": (workloads.qaoa, (10, 3, 64), (4, 2, 4)),
    "qaoa-16": (workloads.qaoa, (16, 3, 8), None),
}
SHALLOW, DEEP = "entangled-12", "deep-12"
# The greatest difference allowed, as a share of the value or of the largest derivative.
TOLERANCE = 2e-3


def workload(case: str, quick: bool) -> workloads.Workload:
    make, full, small = CASES[case]
    return make(*(small if quick else full))


def measure(name: str, case: str, quick: bool, budget: float = 1) -> Iterator[dict]:
    contestant, work = CONTESTANTS[name], workload(case, quick)
    if contestant.one_thread:
        os.environ.update(OMP_NUM_THREADS="1", QULACS_NUM_THREADS="1")
    imports = import_seconds(*contestant.imports) + (seconds(load_qexec) if name == "qexec" else 0)
    yield {"imports": imports, "imported": peak_bytes()}
    weights, began = work.start().astype(np.float32), time.perf_counter()
    step = contestant.build(work)
    value, gradient = step(weights)
    figures = {"first": time.perf_counter() - began}
    figures |= {"value": float(value), "gradient": np.ravel(gradient).tolist()}
    yield figures | ({"scratch": step.scratch_bytes} if contestant.uses_jax else {})
    once = seconds(lambda: step(weights))
    yield {"warm": once}
    if once < budget:
        yield {"warm": warm_seconds(lambda: step(weights), 0 if quick else budget)}


def entrants(case: str, work: workloads.Workload, asked: list[str] | None) -> list[str]:
    """Whole circuits take JAX peers minutes to compile, so past 8 qubits they scan by default."""
    scans = len(work.layers) > 1 and all(layer == work.layers[0] for layer in work.layers)
    names = [name for name in asked or CONTESTANTS if scans or not name.endswith("-scan")]
    if not asked and scans and case != "entangled-8":
        names = [name for name in names if f"{name}-scan" not in CONTESTANTS]
    return list(dict.fromkeys(["qexec", *names]))


def difference(ours: dict, theirs: dict) -> float:
    pairs = ((np.array(ours[name]), np.array(theirs[name])) for name in ("value", "gradient"))
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs]))


def run_case(case: str, args: argparse.Namespace) -> dict[str, dict]:
    work, results = workload(case, args.quick), {}
    title = f"{case}: {work.qubits} qubits, {work.n_angles} angles, {len(work.labels):,} rows"
    times, memory = ("Imports", "First gradient", "Warm"), ("Peak", "Scratch")
    header(title, *times, *memory, "Warm over qexec's", "Difference", "Note")
    for name in entrants(case, work, args.peer):
        home = {} if name == "qexec" else peer_home(name)
        found = results[name] = isolated(measure, name, case, args.quick, limit=args.limit, **home)
        ours = results["qexec"]
        if "warm" in found and "warm" in ours:
            found["ratio"] = found["warm"] / ours["warm"]
        if name != "qexec" and "value" in found and "value" in ours:
            found["difference"] = difference(ours, found)
            if not found["difference"] < TOLERANCE:
                found["failure"] = "DISAGREES"
        if "first" not in found:
            del found["peak"]
        row(
            name,
            *cells(found, imports=duration, first=duration, warm=duration),
            *cells(found, peak=megabytes, scratch=megabytes),
            *cells(found, ratio="{:.3g}x".format, difference="{:.0e}".format),
            found["failure"] or "",
        )
    return results


def against_fastest(results: dict[str, dict], figure: str, names: list[str]) -> str:
    times = {name: results[name][figure] for name in names if figure in results[name]}
    if not times or figure not in results["qexec"]:
        return ""
    best = min(times, key=times.get)
    return f"{times[best] / results['qexec'][figure]:.3g}x {best}"


def summarise(cases: dict[str, dict[str, dict]]) -> None:
    header(
        "Case", "Warm, against the fastest peer", "First, against the fastest JAX peer", "Untimed"
    )
    for case, results in cases.items():
        peers = [name for name in results if name != "qexec"]
        on_jax = [name for name in peers if CONTESTANTS[name].uses_jax]
        ratios = against_fastest(results, "warm", peers), against_fastest(results, "first", on_jax)
        row(case, *ratios, ", ".join(name for name in results if "warm" not in results[name]))


def depth_memory(shallow: dict[str, dict], deep: dict[str, dict]) -> None:
    header("Memory at ten times the depth", "Peak", "Peak above imports", "Scratch")
    for name in deep:
        pair = shallow[name], deep[name]
        if all("first" in found for found in pair):
            a, b = (found | {"above": found["peak"] - found["imported"]} for found in pair)
            row(name, *(_growth(a.get(key), b.get(key)) for key in ("peak", "above", "scratch")))


def _growth(before: int | None, after: int | None) -> str:
    return f"{megabytes(before)} to {megabytes(after)}, {after / before:.2f}x" if before else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", nargs="+", choices=CASES, default=BY_DEFAULT)
    parser.add_argument("--peer", nargs="+", choices=CONTESTANTS, help="qexec always runs")
    parser.add_argument("--limit", type=float, default=40, help="seconds for each contestant")
    parser.add_argument("--quick", action="store_true", help="tiny circuits, to see that it runs")
    args = parser.parse_args()
    cases = {case: run_case(case, args) for case in args.case if CASES[case][2] or not args.quick}
    summarise(cases)
    if SHALLOW in cases and DEEP in cases:
        depth_memory(cases[SHALLOW], cases[DEEP])
    if any(found["failure"] == "DISAGREES" for case in cases.values() for found in case.values()):
        sys.exit("Some answers disagree.")


if __name__ == "__main__":
    main()
