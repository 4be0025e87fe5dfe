"""Reporting every sentence that cannot be used, together and by line."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError

_MOST_EXPLAINED = 5
_MOST_LISTED = 1_000

_Given = TypeVar("_Given")
_Made = TypeVar("_Made")


def attempt(
    step: Callable[[_Given], _Made], items: Iterable[_Given | InputError]
) -> list[_Made | InputError]:
    """Apply a step to each row. A row's error takes its place, and passes through later steps."""
    results: list[_Made | InputError] = []
    for item in items:
        try:
            results.append(item if isinstance(item, InputError) else step(item))
        except InputError as error:
            results.append(error.with_traceback(None))
    return results


def accept(data: Dataset, results: Sequence[_Made | InputError]) -> list[_Made]:
    """The results, if no row has failed. Rows that fail for one reason share a line."""
    failed = [row for row, result in enumerate(results) if isinstance(result, InputError)]
    if not failed:
        return [result for result in results if not isinstance(result, InputError)]
    reasons: dict[str, list[int]] = defaultdict(list)
    for row in failed:
        reasons[str(results[row])].append(row)
    groups = list(reasons.items())
    lines = [
        f"{data.source}, {places(data, rows, _MOST_LISTED)}: {reason}"
        for reason, rows in groups[:_MOST_EXPLAINED]
    ]
    if rest := sorted(row for _, rows in groups[_MOST_EXPLAINED:] for row in rows):
        lines.append(f"Also refused: {places(data, rest, _MOST_LISTED)}.")
    raise InputError("\n".join(lines))


def places(data: Dataset, rows: Sequence[int], most: int) -> str:
    """The lines or rows for a message, up to `most` of them."""
    shown = [data.where(row).removeprefix(f"{data.source}, ") for row in rows[:most]]
    return ", ".join(shown) + (f" and {len(rows) - most:,} more" if len(rows) > most else "")
