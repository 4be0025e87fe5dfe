"""Test accuracy at qexec's defaults over seeds 0 to n - 1, and the coverage of its intervals."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tasks import FOLDER_HELP, FROM_SCIKIT_LEARN, spread, task
from timing import duration, header, row

import qexec

KINGSTON = {"backend": "aer", "device": "fake_kingston", "max_qpu_seconds": 600}
SHOTS = {"backend": "aer"}
GAP_TO_EXACT = 0.03
COVERAGE, NEAR_TIE = 0.93, 0.02


class Study(NamedTuple):
    task: str
    seeds: int
    target: float | None
    """`None` asks for exact training's accuracy with the same cost and seeds, less a gap."""
    options: dict
    budget: tuple[float, float] = np.inf, np.inf
    """Training shots, and jobs with the one that scores the model."""
    average: str = "median"


STUDIES = {
    "donut": Study("donut", 5, 0.92, {}),
    "circle": Study("circle", 5, 0.97, {}),
    "three-circles": Study("three-circles", 5, 0.93, {}),
    "annulus": Study("annulus", 5, 0.95, {}),
    "linearly-separable": Study("linearly-separable", 5, 0.89, {}, average="mean"),
    "two-curves": Study("two-curves", 5, 1.0, {}, average="mean"),
    "mc-shots": Study("mc", 10, 0.967, SHOTS, (1e6, 60)),
    "donut-shots": Study("donut", 10, 0.885, SHOTS, (1e7, 300)),
    "donut-brier-shots": Study("donut", 10, 0.93, SHOTS | {"cost": "brier"}, (1e7, 300)),
    **{f"{name}-shots": Study(name, 10, None, SHOTS, (1e7, 300)) for name in FROM_SCIKIT_LEARN},
    "mc-emulated": Study("mc", 5, 0.933, KINGSTON),
    "donut-brier-emulated": Study("donut", 5, 0.88, KINGSTON | {"cost": "brier", "tiles": "auto"}),
}


def on_sampled_qujax(keywords: dict) -> dict:
    """Sampled qujax needs its shots spelt out, so give it what Aer's defaults would be."""
    plan = qexec.train(dry_run=True, **keywords).details["settings"]
    return {"backend": "qujax", "shots": plan["shots"], "directions": plan["directions"]}


def summaries(study: Study, options: dict, args: argparse.Namespace) -> list[dict]:
    keywords = task(study.task, args.folder) | options | ({"steps": 2} if args.quick else {})
    if args.backend == "qujax" and "backend" in options and "device" not in options:
        keywords |= on_sampled_qujax(keywords)
    seeds = range(1 if args.quick else args.seeds or study.seeds)
    return [qexec.train(seed=seed, **keywords).summary for seed in seeds]


def report(name: str, study: Study, args: argparse.Namespace) -> None:
    runs, target, note = summaries(study, study.options, args), study.target, ""
    scores = [run["test_accuracy"] for run in runs]
    if target is None:
        exact = [run["test_accuracy"] for run in summaries(study, {}, args)]
        target, note = np.median(exact) - GAP_TO_EXACT, f"; exact: {spread(exact)}"
    score = getattr(np, study.average)(scores)
    shots, jobs, qpu = (
        max(run[key] or 0 for run in runs) for key in ("training_shots", "jobs", "qpu_seconds")
    )
    # Targets are stated to three decimals: 29 of 30 is 0.967.
    met = round(score, 3) >= round(target, 3) and shots <= study.budget[0]
    met = met and jobs <= study.budget[1]
    shown = spread(scores) + (f"; mean {score:.3f}" if study.average == "mean" else "")
    spent = (f"{shots:,}", jobs, f"{qpu:.0f}" if qpu else "") if shots else ("", "", "")
    took = duration(np.median([run["seconds"] for run in runs]))
    verdict = f"{target:.3f}{note}", "yes" if met else "NO"
    row(name, runs[0]["backend"], len(runs), shown, *verdict, *spent, took)


def coverage(args: argparse.Namespace) -> None:
    """Few of the plane's points lie near a tie, so as many again are drawn from there."""
    rows, model = 200 if args.quick else 2000, qexec.train("donut", cost="brier").model
    points = np.random.default_rng(0).uniform(-1, 1, (200 * rows, 2))
    exact = model.predict_proba(points)[:, 1]
    near = np.flatnonzero(abs(exact - 0.5) < NEAR_TIE)[:rows]
    groups = {"anywhere": np.arange(rows), f"within {NEAR_TIE} of a tie": near}
    header("95% intervals", "Rows", "Shots", "Extra", "Mean kept", "Coverage", "Target", "Met")
    for shots, extra in (64, 256), (64, 4096), (1024, 16384):
        options = {"backend": args.backend, "shots": shots, "extra_shots": extra, "seed": 0}
        for name, chosen in groups.items():
            found = model.infer(points[chosen], **options)
            low, high = (bound[:, 1] for bound in found.interval)
            share = np.mean((low <= exact[chosen]) & (exact[chosen] <= high))
            verdict = f"{share:.1%}", f"{COVERAGE:.0%}", "yes" if share >= COVERAGE else "NO"
            row(name, f"{len(chosen):,}", shots, extra, f"{found.kept.mean():,.0f}", *verdict)


def main() -> None:
    names = [*STUDIES, "coverage"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--task", nargs="+", choices=names, default=names)
    parser.add_argument("--backend", choices=("aer", "qujax"), default="aer", help="of ideal shots")
    parser.add_argument("--seeds", type=int, help="in place of each row's own number")
    parser.add_argument("--quick", action="store_true", help="two steps, to see that it runs")
    args = parser.parse_args()
    if studies := [name for name in args.task if name in STUDIES]:
        scores = "Test accuracy: median (range)", "Target", "Met"
        spent = "Most training shots", "Most jobs", "Most QPU seconds", "Median time"
        header("Task", "Backend", "Seeds", *scores, *spent)
    for name in studies:
        report(name, STUDIES[name], args)
    if "coverage" in args.task:
        coverage(args)


if __name__ == "__main__":
    main()
