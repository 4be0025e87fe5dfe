"""The parts of the page's tables."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from qexec.report.wording import setting_value


class Cell(NamedTuple):
    text: str
    aside: str = ""
    """Smaller words under the text."""
    colour: str = ""


class PageTable(NamedTuple):
    """One with no rows is not shown."""

    title: str
    header: list[str]
    """Empty for a list of names and values."""
    rows: list[list[Cell]]
    caption: str = ""
    folded: bool = False
    wordy: bool = False
    """Whether its cells hold text, which may wrap."""


def facts_table(title: str, facts: Mapping[str, Any], caption: str = "") -> PageTable:
    """Names and values, less those that are empty."""
    shown = {name: value for name, value in facts.items() if value not in (None, "")}
    rows = [[Cell(name), Cell(setting_value(value))] for name, value in shown.items()]
    return PageTable(title, [], rows, caption)


def some(names: Sequence[object], most: int = 20) -> str:
    """A list in words, which a long one ends by counting the rest."""
    rest = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(str, names[:most])) + rest
