"""Whole commands, and every interface cold and warm, small and large, with peak memory."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from isolation import Process, import_seconds, isolated, run_process
from tasks import donut
from timing import cells, compare, duration, header, megabytes, row, seconds, warm_seconds
from workloads import to_pytket, tutorial

HEAVY = {"jax", "qiskit", "lambeq", "matplotlib", "pytket", "sklearn", "torch"}
QEXEC = [sys.executable, "-m", "qexec"]
MODEL = "donut-run"
# Both sides start alike and work in single precision, so only rounding parts their final costs.
COST_TOLERANCE = 1e-3


def checked(command: list, folder: Path) -> Process:
    process = run_process(command, cwd=folder)
    if process.failure:
        sys.exit(f"{' '.join(map(str, command))} {process.failure}")
    return process


def median_run(command: list, folder: Path, repeats: int) -> Process:
    return sorted(checked(command, folder) for _ in range(repeats))[repeats // 2]


def write_table(folder: Path, rows: int) -> Path:
    path = folder / f"donut-{rows}.csv"
    if not path.exists():
        table = np.column_stack(donut(rows))
        np.savetxt(path, table, ["%.6f", "%.6f", "%d"], ",", header="x,y,label", comments="")
    return path


def help_command(folder: Path, repeats: int) -> None:
    process = median_run([*QEXEC, "--help"], folder, repeats)
    script = (
        "import atexit, runpy, sys; atexit.register(lambda: print(*sys.modules));"
        "runpy.run_module('qexec', run_name='__main__')"
    )
    loaded = checked([sys.executable, "-c", script, "--help"], folder).output.splitlines()[-1]
    heavy = ", ".join(sorted(HEAVY.intersection(loaded.split()))) or "none"
    header("Command", "Time", "Peak", "Heavy libraries loaded")
    row("qexec --help", duration(process.seconds), megabytes(process.peak_bytes), heavy)


def save_start(folder: str) -> Iterator[dict]:
    """The data and weights from which `qexec train donut` starts, and a model to predict with."""
    import qexec

    data, start = qexec.dataset("donut").train, qexec.train("donut", steps=0).model.weights
    np.savez(Path(folder, "start.npz"), points=data.inputs, labels=data.labels, weights=start)
    yield qexec.train("donut", steps=20, out=Path(folder, MODEL)).summary


def against_tutorial(folder: Path, steps: int, repeats: int) -> None:
    script = Path(__file__).with_name("plain_tutorial.py")
    train = [*QEXEC, "train", "donut", "--optimizer", "gd", "--steps", steps, "--json"]
    ours = median_run(train, folder, repeats)
    theirs = checked([sys.executable, script, steps, "start.npz"], folder)
    costs = [json.loads(process.output)["cost"] for process in (ours, theirs)]
    header("Whole process", "qexec", "Peer", "Peer's time", "Ratio")
    compare(f"{steps:,} gd steps on the donut", ours.seconds, "the tutorial", theirs.seconds)
    print("\nFinal costs: {:.5f} and {:.5f}.".format(*costs))
    if not abs(costs[0] - costs[1]) < COST_TOLERANCE:
        sys.exit("The final costs disagree.")


def _run(rows: int, steps: int, folder: str) -> Callable:
    import qexec

    work = tutorial(rows)
    (circuit, symbols), angles = to_pytket(work), work.angles(work.start())
    return partial(qexec.run, circuit, {symbols: angles}, readout=work.read)


def _train(rows: int, steps: int, folder: str) -> Callable:
    import qexec

    return partial(qexec.train, *donut(rows), steps=steps, holdout=0)


def _fit(rows: int, steps: int, folder: str) -> Callable:
    import qexec

    return partial(qexec.QuantumClassifier(steps=steps, random_state=0).fit, *donut(rows))


def _predict(rows: int, steps: int, folder: str) -> Callable:
    import qexec

    return partial(qexec.load(Path(folder, MODEL)).predict, donut(rows)[0])


CALLS = {
    "qexec.run": (_run, "qexec.api.execution"),
    "qexec.train": (_train, "qexec.api.starting"),
    "QuantumClassifier.fit": (_fit, "qexec.interop.scikit_learn"),
    "Classifier.predict": (_predict, "qexec.api.classifier"),
}


def measure(name: str, *arguments) -> Iterator[dict]:
    prepare, module = CALLS[name]
    yield {"imports": import_seconds("jax", module)}
    call = prepare(*arguments)
    yield {"cold": seconds(call)}
    once = seconds(call)
    yield {"warm": once if once > 0.5 else warm_seconds(call, 0.5)}


def from_python(name: str, rows: int, steps: int, folder: Path) -> dict:
    return isolated(measure, name, rows, steps, str(folder))


def from_command(arguments: list, folder: Path) -> dict:
    """A command is always cold, and its time includes its imports."""
    process = checked([*QEXEC, *arguments], folder)
    return {"cold": process.seconds, "peak": process.peak_bytes, "failure": None}


def show(name: str, rows: int, found: dict) -> dict:
    figures = cells(found, imports=duration, cold=duration, warm=duration, peak=megabytes)
    row(name, f"{rows:,}", *figures, found["failure"] or "")
    return found


def interfaces(folder: Path, sizes: tuple[int, ...], steps: int) -> None:
    header(f"Interface ({steps} steps)", "Rows", "Imports", "Cold", "Warm", "Peak", "Note")
    for rows in sizes:
        for name in ("qexec.run", "qexec.train", "QuantumClassifier.fit"):
            show(name, rows, from_python(name, rows, steps, folder))
        train = ["train", write_table(folder, rows), "--steps", steps, "--holdout", 0]
        show("qexec train", rows, from_command(train, folder))


def predicting(folder: Path, sizes: tuple[int, int]) -> None:
    header("Predicting", "Rows", "Imports", "Cold", "Warm", "Peak", "Note")
    ways = {
        "Classifier.predict": lambda n: from_python("Classifier.predict", n, 0, folder),
        "qexec predict": lambda n: from_command(["predict", MODEL, write_table(folder, n)], folder),
    }
    results = {name: [show(name, n, way(n)) for n in sizes] for name, way in ways.items()}
    header(f"Growth for {sizes[1] // sizes[0]} times the rows", "Cold", "Warm", "Peak")
    for name, (small, large) in results.items():
        growth = {key: large[key] / small[key] for key in ("cold", "warm", "peak") if key in large}
        row(name, *cells(growth, **dict.fromkeys(("cold", "warm", "peak"), "{:.2g}x".format)))


def main() -> None:
    parts = ("help", "tutorial", "interfaces", "predict")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    args = parser.parse_args()
    quick, repeats = args.quick, 1 if args.quick else 3
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if failure := isolated(save_start, name)["failure"]:
            sys.exit(f"Training the donut {failure}.")
        if "help" in args.part:
            help_command(folder, repeats)
        if "tutorial" in args.part:
            against_tutorial(folder, 20 if quick else 1000, repeats)
        if "interfaces" in args.part:
            interfaces(folder, *(((50,), 2) if quick else ((200, 100_000), 200)))
        if "predict" in args.part:
            predicting(folder, (100, 1000) if quick else (100_000, 1_000_000))


if __name__ == "__main__":
    main()
