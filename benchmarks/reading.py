"""Seconds to read a file of 1,000,000 rows in a fresh process, imports included.

Run it with PYTHONPATH set to another version's `src` to time that version on the same files.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

_READ = """
import sys, time
start, used = time.perf_counter(), time.process_time()
from qexec.datasets.loading import load_dataset
rows = len(load_dataset(sys.argv[1]))
print(time.perf_counter() - start, time.process_time() - used, rows)
"""


def forms(rows: int, features: int) -> dict[str, str]:
    generator = np.random.default_rng(0)
    numbers, labels = generator.normal(size=(rows, features)), generator.integers(3, size=rows)
    form = "%.6f," * features + "c%d\n"
    header = "".join(f"x{at}," for at in range(features)) + "label\n"
    text = header + "".join(map(form.__mod__, zip(*numbers.T.tolist(), labels, strict=True)))
    words = generator.integers(5000, size=(6, rows)).tolist()
    return {
        "commas": text,
        "spaces": text.replace(",", " "),
        "decimal commas": text.replace(",", ";").replace(".", ","),
        "sentences": "".join(
            map(("%d" + " w%d" * 6 + "\n").__mod__, zip(labels, *words, strict=True))
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for name, text in forms(given.rows, given.features).items():
            path.write_text(text)
            command = [sys.executable, "-c", _READ, path]
            runs = [subprocess.check_output(command).split() for _ in range(given.repeats)]
            seconds, used, rows = min([*map(float, run)] for run in runs)
            print(f"{name:<15} {rows:>10,.0f} rows  {seconds:6.2f} s  {used:6.2f} s of processor")


if __name__ == "__main__":
    main()
