"""The exact simulator against its targets: one table of ratios, from one run.

Every contestant has its own process for each case, and its answers must agree with qexec's.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import gradients
import numpy as np
import scenarios
from isolation import isolated, peer_home
from simulators import CONTESTANTS
from timing import duration, header, megabytes, row

OURS = "qexec", "before"
# Each circuit's least ratio, and the peers that come near to being the fastest on it.
GRADIENTS = {
    "ring-3": (40, "prism-threads tensorcircuit tensorcircuit-scan"),
    "ring-6": (40, "prism-threads tensorcircuit-scan"),
    "ring-8": (10, "prism-threads tensorcircuit-scan"),
    "ring-10": (10, "prism-threads tensorcircuit-scan"),
    "ring-12": (10, "prism-threads mindquantum tensorcircuit-scan"),
    "ring-14": (4, "prism prism-threads"),
    "ring-16": (4, "prism prism-threads mindquantum-no-openmp lightning"),
    "ring-18": (3, "prism-threads"),
    "ring-20": (3, "prism-threads lightning"),
    "ring-22": (3, "prism"),
    "brick-16": (4, "prism prism-threads"),
    "brick-20": (3, "prism-threads"),
    "iqp-12": (4, "prism-threads tensorcircuit"),
    "random-10": (10, "prism-threads"),
    "random-18": (3, "prism-threads lightning"),
    "qaoa-10": (10, "prism-threads tensorcircuit"),
    "qaoa-16": (4, "prism prism-threads"),
}
FIRST_GRADIENTS = "ring-3", "ring-12"
Results = dict[str, dict]


class Table:
    """Runs the contestants that were asked for, and prints their rows."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.failed = args, False
        self.sources = {"qexec": None} | ({"before": args.before} if args.before else {})

    def start(self) -> None:
        found = isolated(scenarios.install)
        if found["failure"]:
            sys.exit(f"qexec {found['failure']}.")
        print(f"qexec is {found['source']}.")
        before = ("Before", "Before over qexec") if self.args.before else ()
        columns = "qexec", "Against", "Its figure", "Ratio", "Target", "Met"
        header("Case", *columns, *before, "Difference", "Notes")

    def ours(self, worker: Callable, *arguments, before_limit: float | None = None) -> Results:
        limits = {"qexec": self.args.limit, "before": before_limit or self.args.limit}
        return {
            name: isolated(worker, *arguments, limit=limits[name], path=path)
            for name, path in self.sources.items()
        }

    def peer(self, name: str, worker: Callable, *arguments) -> Results:
        if self.args.alone:
            return {}
        return {name: isolated(worker, *arguments, limit=self.args.limit, **peer_home(name))}

    def speed(self, case: str, results: Results, figure: str, target: float | None) -> None:
        """A row of qexec against the fastest peer. The other peers go in its notes."""
        times = {name: found[figure] for name, found in results.items() if figure in found}
        peers = sorted(times.keys() - set(OURS), key=times.get)
        against = [peers[0], duration(times[peers[0]])] if peers else ["", ""]
        ratio = times[peers[0]] / times["qexec"] if peers and "qexec" in times else None
        verdict = _verdict(ratio, target and f"{target:g}x", ratio and target and ratio >= target)
        others = [f"{name} {duration(times[name])}" for name in peers[1:]]
        self._row(case, results, figure, duration, [*against, *verdict], others)

    def growth(
        self, case: str, small: Results, large: Results, figure: str, what: str, most: float
    ) -> None:
        """A row of qexec on a large circuit against itself on a small one."""
        show = megabytes if figure == "peak" else duration
        grew = {
            name: large[name][figure] / found[figure]
            for name, found in small.items()
            if figure in found and figure in large[name]
        }
        ratio, base = grew.get("qexec"), small["qexec"].get(figure)
        verdict = _verdict(ratio, f"under {most:g}x", ratio and ratio < most)
        notes = [f"before grew {grew['before']:.3g}x"] if "before" in grew else []
        self._row(case, large, figure, show, [what, show(base) if base else "", *verdict], notes)

    def _row(
        self, case: str, results: Results, figure: str, show: Callable, middle: list, notes: list
    ) -> None:
        ours, before = (results.get(name, {}).get(figure) for name in OURS)
        last = [show(before) if before else "", _times(before and ours and before / ours)]
        last = last if self.args.before else []
        differences = [found["difference"] for found in results.values() if "difference" in found]
        worst = f"{np.max(differences):.0e}" if differences else ""
        failures = {name: found["failure"] for name, found in results.items() if found["failure"]}
        self.failed |= "qexec" in failures or "DISAGREES" in failures.values()
        notes = [f"{name} {failure}" for name, failure in failures.items()] + notes
        row(case, show(ours) if ours else "", *middle, *last, worst, "; ".join(notes))


def _times(ratio: float | None) -> str:
    return f"{ratio:.3g}x" if ratio else ""


def _verdict(ratio: float | None, target: str | None, met: object) -> list[str]:
    return [_times(ratio), target or "", ("yes" if met else "**no**") if ratio and target else ""]


def _judge(found: dict, difference: float, tolerance: float) -> None:
    found["difference"] = difference
    if not difference < tolerance:
        found["failure"] = "DISAGREES"


def _compare(results: Results, tolerance: float, answer: object = None) -> None:
    """Hold every answer to the one given, or else to qexec's."""
    answer = results["qexec"].get("answer") if answer is None else answer
    for found in results.values():
        if answer is not None and found.get("answer", answer) is not answer:
            _judge(found, np.abs(np.subtract(found["answer"], answer)).max(), tolerance)


def _gradients(table: Table, case: str, peers: list[str]) -> Results:
    arguments = case, False, scenarios.BUDGET
    results = table.ours(gradients.measure, "qexec", *arguments)
    worker = gradients.measure if case in FIRST_GRADIENTS else scenarios.warm_gradient
    for name in peers:
        results |= table.peer(name, worker, name, *arguments)
    ours = results["qexec"]
    for found in results.values():
        if "first" not in found:
            del found["peak"]
            continue
        found["cold"] = found["imports"] + found["first"]
        if found is not ours and "value" in ours:
            _judge(found, gradients.difference(ours, found), gradients.TOLERANCE)
    return results


def gradient(case: str, table: Table) -> None:
    (target, peers), work = GRADIENTS[case], gradients.workload(case, False)
    peers = gradients.entrants(case, work, table.args.peer or peers.split())[1:]
    results = _gradients(table, case, peers)
    table.speed(f"{case} x {len(work.labels):,}, warm", results, "warm", target)
    if case in FIRST_GRADIENTS:
        on_jax = {n: found for n, found in results.items() if n in OURS or CONTESTANTS[n].uses_jax}
        table.speed(f"{case}, first gradient", on_jax, "first", 20)
        table.speed(f"{case}, first gradient and imports", on_jax, "cold", None)


def donut_step(table: Table) -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = table.ours(scenarios.donut_step, folder)
        results |= table.peer("qujax", scenarios.donut_step_on_qujax, folder)
    _compare(results, 1e-4)
    table.speed("donut-step", results, "step", 100)
    table.speed("donut-step, with a run folder", results, "logged", 100)


def unseen(table: Table) -> None:
    results = table.ours(scenarios.unseen, False)
    results |= table.peer("AerStateBackend", scenarios.unseen, True)
    _compare(results, 1e-4)
    for n in scenarios.UNSEEN_WIDTHS:
        table.speed(f"unseen, {n} qubits", results, str(n), 1)


def moons(table: Table) -> None:
    """The median over seeds of a whole process, less its scoring. A miss takes for ever."""
    runs, peer = [], "pennylane-autograd"
    with tempfile.TemporaryDirectory() as folder:
        prepared = isolated(scenarios.prepare_moons, folder, limit=table.args.limit)
        for seed, steps in enumerate(prepared.get("steps", [])):
            runs.append(table.ours(scenarios.moons, "qexec", folder, seed, steps))
            runs[-1] |= table.peer(peer, scenarios.moons, peer, folder, seed, False)
    results = {"qexec": prepared}
    for name in runs[0] if runs else ():
        tries = [run[name] for run in runs]
        median = np.median(
            [t["process"] - t["scoring"] if t.get("reached") else np.inf for t in tries]
        )
        missed = {"failure": tries[0]["failure"] or "missed the accuracy"}
        results[name] = {"whole": median, "failure": None} if np.isfinite(median) else missed
    table.speed("moons, the whole process", results, "whole", 2)


def measured_twice(table: Table) -> None:
    results = table.ours(scenarios.measured_twice, False, 8, before_limit=8)
    _compare(results, 1e-4)
    peer = table.peer("AerBackend", scenarios.measured_twice, True, 8)
    if "answer" in results["qexec"]:
        _compare(peer, 5 * 0.5 / scenarios.SHOTS**0.5, results["qexec"]["answer"])
    for figure in "first", "warm":
        table.speed(f"measured-twice, 8 qubits, {figure}", results | peer, figure, 1)


def chain(table: Table) -> None:
    short, long = (table.ours(scenarios.chain, n, before_limit=8) for n in (50, 500))
    for n, results in (50, short), (500, long):
        _compare(results, 1e-4, scenarios.chain_by_hand(scenarios.chain_angles(n)))
    table.speed("chain, 50 qubits, warm", short, "warm", None)
    for figure in "first", "warm", "under jit":
        table.growth(f"chain, 500 qubits, {figure}", short, long, figure, "50 qubits", 12)


def memory(table: Table) -> None:
    shallow, deep = (_gradients(table, case, []) for case in (gradients.SHALLOW, gradients.DEEP))
    table.growth("memory, 40 layers on 12 qubits", shallow, deep, "peak", "4 layers", 2)
    table.speed("40 layers on 12 qubits, warm", deep, "warm", None)


CASES = {case: partial(gradient, case) for case in GRADIENTS}
CASES |= {
    run.__name__.replace("_", "-"): run
    for run in (donut_step, unseen, moons, measured_twice, chain, memory)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join(CASES)}")
    parser.add_argument("--case", nargs="+", default=["*"], help="names, or patterns like 'ring-*'")
    parser.add_argument("--alone", action="store_true", help="run no peer")
    parser.add_argument("--before", metavar="PATH", help="also run the qexec in this source folder")
    parser.add_argument("--peer", nargs="+", choices=CONTESTANTS, help="for the gradients")
    parser.add_argument("--limit", type=float, default=120, help="seconds for each process")
    args, began = parser.parse_args(), time.perf_counter()
    for pattern in args.case:
        if not any(fnmatch(case, pattern) for case in CASES):
            parser.error(f"no case matches {pattern}; choose from {', '.join(CASES)}")
    if args.before and not Path(args.before, "qexec").is_dir():
        parser.error(f"{args.before} holds no qexec package; name a checkout's src folder")
    table = Table(args)
    table.start()
    for case, run in CASES.items():
        if any(fnmatch(case, pattern) for pattern in args.case):
            run(table)
    print(f"\nThis took {time.perf_counter() - began:.0f} s.")
    if table.failed:
        sys.exit("qexec failed a case, or some answers disagree.")


if __name__ == "__main__":
    main()
