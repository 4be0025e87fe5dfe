"""Test accuracy against shots and against jobs: qexec's optimisers beside other libraries' SPSA.

Every optimiser gets the same circuit, starting weights, cost and budget, with shots drawn from
exact probabilities. qexec runs at its defaults. Each peer's gains are searched at each budget.
The trained weights are scored exactly, so that only training differs.
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure
from peer_spsa import PEERS, Budget, Objective
from tasks import FOLDER_HELP, spread, task
from timing import header, row

import qexec

FULL = {"donut": Budget(299, 10_000_000), "mc": Budget(59, 1_000_000)}
"""One job is left for scoring."""
SHARES = (1 / 8, 1 / 3, 1)
OURS = [("spsa", "hamming"), ("spsa", "brier"), ("spsa-classic", "hamming"), ("shift", "hamming")]
OURS += [("gauss-newton", "brier")]
PLOT = Path(__file__).parents[1] / "docs" / "images" / "optimisers.png"


class Point(NamedTuple):
    name: str
    cost: str
    budget: Budget
    spent: Budget
    accuracies: list[float]
    gains: str = "defaults"


def sweeps(full: Budget, shares: tuple[float, ...]) -> dict[str, list[Budget]]:
    """Fewer shots in as many jobs, and fewer jobs of as many shots each."""
    return {
        "shots": [Budget(full.jobs, round(full.shots * share)) for share in shares],
        "jobs": [Budget(*(round(part * share) for part in full)) for share in shares],
    }


def train(source: dict, **options) -> qexec.Run:
    """Without the test rows, which `accuracy` scores outside the budget."""
    keywords = {name: value for name, value in source.items() if name != "test"}
    return qexec.train(**keywords, **options)


def accuracy(classifier: qexec.Classifier, source: dict) -> float:
    return classifier.evaluate(source.get("test", source["data"])).accuracy


def _fitted(source: dict, options: dict, budget: Budget) -> dict:
    """The settings that qexec chooses under this cap. Sampled qujax needs them spelt out."""
    capped = {"backend": "aer", "eval_shots": 2, "max_shots": budget.shots}
    plan = train(source, dry_run=True, **options, **capped).details["settings"]
    names = ["shots", "batch_size", *(["directions"] if plan["optimizer"] == "spsa" else [])]
    return {name: plan[name] for name in names}


def ours(source: dict, budgets: list[Budget], seeds: range) -> Iterator[Point]:
    for optimizer, cost in OURS:
        for budget in budgets:
            options = {"optimizer": optimizer, "cost": cost, "steps": budget.jobs}
            options |= _fitted(source, options, budget)
            try:
                runs = [train(source, seed=seed, **options) for seed in seeds]
            except qexec.InputError as error:  # A small budget may leave post-selection no shots.
                row(f"qexec {optimizer}", cost, budget.jobs, "", f"refused ({error!s:.40})", "")
                continue
            spent = Budget(budget.jobs, max(run.summary["training_shots"] for run in runs))
            scores = [accuracy(run.model, source) for run in runs]
            yield Point(f"qexec {optimizer}", cost, budget, spent, scores)


def peers(source: dict, budgets: list[Budget], seeds: range, quick: bool) -> Iterator[Point]:
    """The search is slow, so Brier is tried at the full budget only."""
    untrained, data = train(source, steps=0).model, source["data"]
    rows = qexec.dataset(data).train if isinstance(data, str) else data
    for cost, tried in {"hamming": budgets, "brier": budgets[-1:]}.items():
        objective = Objective(untrained, rows, cost)
        for name, peer in PEERS.items():
            try:
                for budget in tried:
                    gains = peer.tune(objective, budget, quick)
                    trained = (peer.train(objective, budget, gains, seed) for seed in seeds)
                    scores = [accuracy(replace(untrained, weights=w), source) for w in trained]
                    spent = peer.plan(objective, budget)[2]
                    yield Point(name, cost, budget, spent, scores, "{:g}, {:g}".format(*gains))
            except ModuleNotFoundError as error:
                row(name, cost, "", "", f"missing ({error.name})", "")


def draw(results: dict[str, tuple[dict, list[Point]]], seeds: int, path: Path) -> None:
    figure = Figure(figsize=(10, 1.5 + 3.2 * len(results)), layout="constrained")
    grid = figure.subplots(len(results), 2, sharey="row", squeeze=False)
    for panels, (name, (budgets, points)) in zip(grid, results.items(), strict=True):
        for axes, (axis, sweep) in zip(panels, budgets.items(), strict=True):
            _panel(axes, axis, [point for point in points if point.budget in sweep])
            jobs, shots = sweep[-1]
            fixed = (
                f"in {jobs} jobs" if axis == "shots" else f"up to {shots / jobs:,.0f} shots a job"
            )
            axes.set(title=f"{name.upper() if name == 'mc' else name.title()}, {fixed}")
        panels[0].set_ylabel("Test accuracy")
    figure.suptitle(f"Median and range over {seeds} seeds")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def _panel(axes, axis: str, points: list[Point]) -> None:
    names = list(dict.fromkeys(point.name for point in points))
    for name, cost in dict.fromkeys((point.name, point.cost) for point in points):
        line = [point for point in points if (point.name, point.cost) == (name, cost)]
        x = [getattr(point.spent, axis) / (1e6 if axis == "shots" else 1) for point in line]
        low, middle, high = np.percentile([p.accuracies for p in line], [0, 50, 100], axis=1)
        style = ("o" if cost == "hamming" else "*") + ("-" if name.startswith("qexec") else "--")
        colour, size = f"C{names.index(name)}", 4 if cost == "hamming" else 10
        axes.plot(x, middle, style, color=colour, markersize=size, label=f"{name}, {cost.title()}")
        axes.vlines(x, low, high, color=colour, alpha=0.3, linewidth=2)
    axes.set(xscale="log", xlabel="Training shots, millions" if axis == "shots" else "Jobs")
    axes.xaxis.get_major_locator().set_params(subs=(1, 2, 5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--task", nargs="+", choices=FULL, default=list(FULL))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path, help="docs/images/optimisers.png, unless --quick")
    parser.add_argument("--quick", action="store_true", help="tiny budgets, to see that it runs")
    args = parser.parse_args()
    seeds, results = range(1 if args.quick else args.seeds), {}
    for name in args.task:
        source, budgets = task(name, args.folder), sweeps(FULL[name], SHARES)
        if args.quick:
            budgets = sweeps(Budget(5, FULL[name].shots // 10), (1,))
        every = sorted({*budgets["shots"], *budgets["jobs"]})
        header(name, "Cost", "Jobs", "Shots", "Test accuracy: median (range)", "Gain, probe")
        results[name] = budgets, []
        for found in ours(source, every, seeds), peers(source, every, seeds, args.quick):
            for p in found:
                row(
                    p.name,
                    p.cost,
                    p.spent.jobs,
                    f"{p.spent.shots:,}",
                    spread(p.accuracies),
                    p.gains,
                )
                results[name][1].append(p)
    if args.plot or not args.quick:
        draw(results, len(seeds), args.plot or PLOT)


if __name__ == "__main__":
    # Nothing is timed here, and hundreds of runs would each compile the same step.
    with tempfile.TemporaryDirectory() as compiled:
        jax.config.update("jax_compilation_cache_dir", compiled)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        main()
