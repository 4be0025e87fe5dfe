"""VQE: the time of an exact step, the error reached on shots, and the coverage of intervals."""

import argparse
import os
import sys

import energy_steps
import hamiltonians

PARTS = "step", "shots", "coverage"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    widths, tasks = list(energy_steps.WIDTHS), list(hamiltonians.TASKS)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--qubits", nargs="+", type=int, choices=widths, default=widths)
    parser.add_argument("--task", nargs="+", choices=tasks, default=tasks, help="for shots")
    parser.add_argument("--limit", type=float, default=40, help="seconds for each timed process")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    args = parser.parse_args()
    if "step" in args.part and not energy_steps.compare(args.qubits, args.quick, args.limit):
        sys.exit("Some answers disagree.")
    if "shots" in args.part:
        sys.path.extend(filter(None, [os.environ.get("PEERS_PATH")]))
        import energy_shots

        energy_shots.compare(args.task, args.quick)
    if "coverage" in args.part:
        import energy_coverage

        energy_coverage.measure(args.quick)


if __name__ == "__main__":
    main()
