"""Training in few jobs: gauss-newton under caps, and where a default run stops."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from tasks import FOLDER_HELP, scikit_learn_split, spread, task
from timing import header, row

import qexec

NEWTON = {"optimizer": "gauss-newton", "max_jobs": 30}
SAMPLED = {"shots": 4}
"""Drawn on qujax, at the number that Aer would get by default."""
DEVICE = {"backend": "ibmq", "device": "fake_kingston", "tiles": "auto", "max_qpu_seconds": 200}


def not_tuned_on(name: str) -> dict:
    inputs, test_inputs, labels, test_labels = scikit_learn_split(name)
    return {"data": inputs, "labels": labels, "test": (test_inputs, test_labels)}


def measure(seeds: int, what: str, given: dict, exact: dict | None = None) -> None:
    summaries = [qexec.train(**given, seed=seed).summary for seed in range(seeds)]
    accuracy, jobs, shots = (
        [s[key] for s in summaries] for key in ("test_accuracy", "jobs", "shots")
    )
    peers = [qexec.train(**exact, seed=s).summary["test_accuracy"] for s in range(seeds) if exact]
    most = f"{np.median(jobs):.0f} ({max(jobs)})", f"{np.median(shots) / 1e6:.2f} M"
    row(what, spread(accuracy), *most, f"{np.median(peers):.3f}" if peers else "")


def studies(folder: Path) -> dict[str, Callable[[], tuple]]:
    """Each gives its name, its keywords, and those of any exact run to set beside it."""
    donut, aer = task("donut"), {"backend": "aer"}
    capped, emulated = NEWTON | {"max_shots": 3_000_000}, DEVICE | {"max_qpu_seconds": None}

    def untuned(name: str) -> tuple:
        given = not_tuned_on(name)
        return name.replace("_", " ").capitalize(), given | NEWTON | SAMPLED, given

    def fine_tuning(name: str, options: dict) -> tuple:
        return name, donut | {"init": qexec.train("donut").model} | options

    return {
        "donut": lambda: ("Donut on Aer, 3 M shots", donut | aer | capped),
        "hamming": lambda: (
            "The same with `--cost hamming`",
            donut | capped | SAMPLED | {"cost": "hamming"},
        ),
        "mc": lambda: (
            "MC on Aer, 0.5 M shots",
            task("mc", folder) | aer | NEWTON | {"max_jobs": 15, "max_shots": 500_000},
        ),
        **{name: partial(untuned, name) for name in ("iris", "moons", "breast_cancer")},
        "device": lambda: ("Donut on `fake_kingston`, 200 QPU seconds", donut | NEWTON | DEVICE),
        "tuning": partial(fine_tuning, "Default `spsa` from a trained donut", {"shots": 16}),
        "tuning-device": partial(fine_tuning, "The same on `fake_kingston`", emulated),
    }


def main() -> None:
    names = list(studies(Path()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--quick", action="store_true", help="one seed")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", qexec.QexecWarning)
    header("Run", "Median test accuracy (range)", "Jobs (most)", "Shots", "Exact training")
    for name in arguments.only:
        measure(1 if arguments.quick else 10, *studies(arguments.folder)[name]())


if __name__ == "__main__":
    main()
