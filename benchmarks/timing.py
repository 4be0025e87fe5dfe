"""Timing and printing that the benchmark scripts share."""

import os
import platform
import time
from collections.abc import Callable


def seconds(function: Callable[[], object]) -> float:
    """Wall time of one call. The function must wait for its own result."""
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def warm_seconds(function: Callable[[], object], budget: float = 2.0) -> float:
    """The median of as many calls as fit in `budget` seconds, and at least three."""
    times: list[float] = []
    while len(times) < 3 or (sum(times) < budget and len(times) < 2000):
        times.append(seconds(function))
    return sorted(times)[len(times) // 2]


def duration(value: float) -> str:
    scale, unit = next(((s, u) for s, u in ((1, "s"), (1e-3, "ms")) if value >= s), (1e-6, "us"))
    return f"{value / scale:.3g} {unit}"


def header(*columns: str) -> None:
    """Start a Markdown table, under a line that names the machine."""
    print(f"\n{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(what: str, ours: float, peer_name: str, peer: float) -> None:
    """One row under `header("What", "qexec", "Peer", "Peer's time", "Ratio")`."""
    row(what, duration(ours), peer_name, duration(peer), f"{peer / ours:.3g}x")


def megabytes(value: float) -> str:
    return f"{value / 1e6:,.0f} MB" if value >= 1e7 else f"{value / 1e6:.2g} MB"


def cells(figures: dict, **formats: Callable[[float], str]) -> list[str]:
    """Each named figure in its format, or an empty cell where it was not measured."""
    return [show(figures[name]) if name in figures else "" for name, show in formats.items()]
