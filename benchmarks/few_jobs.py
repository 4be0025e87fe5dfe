"""Training in few jobs: gauss-newton under caps, and where a default run stops."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from tasks import FOLDER_HELP, scikit_learn_split, spread, task
from timing import header, row

import qexec

NEWTON = {"optimizer": "gauss-newton", "max_jobs": 30}
DEVICE = {"backend": "ibmq", "device": "fake_kingston", "tiles": "auto", "max_qpu_seconds": 200}


def not_tuned_on(name: str) -> dict:
    inputs, test_inputs, labels, test_labels = scikit_learn_split(name)
    return {"data": inputs, "labels": labels, "test": (test_inputs, test_labels)}


def measure(what: str, seeds: int, given: dict, exact: dict | None = None) -> None:
    summaries = [qexec.train(**given, seed=seed).summary for seed in range(seeds)]
    accuracy, jobs, shots = (
        [s[key] for s in summaries] for key in ("test_accuracy", "jobs", "shots")
    )
    peers = [qexec.train(**exact, seed=s).summary["test_accuracy"] for s in range(seeds) if exact]
    most = f"{np.median(jobs):.0f} ({max(jobs)})", f"{np.median(shots) / 1e6:.2f} M"
    row(what, spread(accuracy), *most, f"{np.median(peers):.3f}" if peers else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    seeds, aer = 1 if arguments.quick else 10, {"backend": "aer"}
    warnings.simplefilter("ignore", qexec.QexecWarning)
    donut, mc = task("donut"), task("mc", arguments.folder)
    header("Run", "Median test accuracy (range)", "Jobs (most)", "Shots", "Exact training")
    measure("Donut, 3 M shots", seeds, donut | aer | NEWTON | {"max_shots": 3_000_000})
    hamming = {"max_shots": 3_000_000, "cost": "hamming"}
    measure("The same with `--cost hamming`", seeds, donut | aer | NEWTON | hamming)
    measure("MC, 0.5 M shots", seeds, mc | aer | NEWTON | {"max_jobs": 15, "max_shots": 500_000})
    for name in ("iris", "moons", "breast_cancer"):
        given = not_tuned_on(name)
        measure(name.replace("_", " ").capitalize(), seeds, given | aer | NEWTON, given)
    measure("Donut, emulated `fake_kingston`, 200 QPU seconds", seeds, donut | NEWTON | DEVICE)
    good = {"init": qexec.train("donut").model}
    measure("Default `spsa`, fine-tuning a trained donut", seeds, donut | aer | good)
    emulated = aer | {"device": "fake_kingston", "tiles": "auto"}
    measure("The same on emulated `fake_kingston`", seeds, donut | emulated | good)


if __name__ == "__main__":
    main()
