"""The progress bar, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from qexec.support.display import NO_LOSS
from qexec.training.state import Progress


@contextmanager
def progress_bar(done: int, steps: int, shown: bool) -> Iterator[Callable[[Progress, int], None]]:
    shown = shown and done < steps
    interval = 0.1 if sys.stderr.isatty() else 5.0  # A log file keeps every redraw.
    with tqdm(
        initial=done, total=steps, unit="step", disable=not shown, mininterval=interval
    ) as bar:

        def show(progress: Progress, total: int) -> None:
            if shown:
                bar.total = total
                bar.set_postfix_str(_figures(progress), refresh=False)
                bar.update()

        yield show


def _figures(progress: Progress) -> str:
    parts = ["not finite" if progress.cost is None else f"cost {progress.cost:.4f}"]
    if progress.survival is not None and progress.survival < NO_LOSS:
        parts.append(f"survival {progress.survival:.3g}, {progress.starved_rows} empty")
    if progress.shots:
        parts.append(f"{progress.shots:,} shots")
    if progress.qpu_seconds is not None:
        parts.append(f"{progress.qpu_seconds:.0f} QPU s")
    return ", ".join(parts)
