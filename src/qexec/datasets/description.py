"""What a run has read: as facts for its summary, and as lines for a person."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qexec.datasets.columns import ASKED, UNNAMED
from qexec.datasets.dataset import Dataset, Label
from qexec.datasets.labels import class_indices
from qexec.datasets.targets import numeric_targets
from qexec.errors import listing, warn
from qexec.support.display import printable

_MOST_SHOWN = 20
_LONGEST_TEXT = 80


def describe(data: Dataset, classes: Sequence[Label]) -> dict[str, Any]:
    """Of all the rows that were given for training, before any is held out or coded."""
    first, categories = data.take(np.array([0])), data.categories or {}
    if data.kind == "table":
        missing = np.isnan(data.inputs).sum(0).tolist()
        columns = [
            {
                "name": data.feature_name(at),
                "kind": "category" if at in categories else "number",
                "missing": count,
            }
            for at, count in enumerate(missing)
        ]
        cells = [first.cells(at).tolist()[0] for at in range(len(columns))]
    else:
        cells = list(row) if isinstance(row := first.inputs[0], tuple) else [row]
        named = data.feature_names or data.layout
        columns = [
            {"name": data.feature_name(at) if named else "sentence", "kind": "text", "missing": 0}
            for at in range(len(cells))
        ]
    sizes: Any = (
        np.bincount(class_indices(data, classes), minlength=len(classes)) if classes else []
    )
    targets = None if classes else numeric_targets(data)
    return {
        "source": data.source,
        "encoding": data.encoding,
        "rows": len(data),
        "rows_left_out": data.rows_left_out,
        "held_out": {},
        "label": data.label_name or _place_of_label(data),
        "classes": [{"label": c, "rows": int(n)} for c, n in zip(classes, sizes, strict=True)],
        "range": None if targets is None else [float(targets.min()), float(targets.max())],
        "columns": columns,
        "left_out": [{"name": name, "reason": reason} for name, reason in data.left_out],
        "example": {"inputs": [*map(_plain, cells)], "label": _plain(first.labels.tolist()[0])},
    }


def as_text(read: Mapping[str, Any]) -> str:
    """The same for standard error. Users' text is quoted, and long lists are cut short."""
    used = [
        repr(c["name"])
        + _in_brackets(
            c["kind"] == "category" and "categories", c["missing"] and f"{c['missing']:,} missing"
        )
        for c in read["columns"]
    ]
    rows, example = f"{read['rows']:,} rows from {read['source']}", read["example"]
    skipped = read["rows_left_out"] and f"{read['rows_left_out']:,} more have no words"
    lines = {
        "label": repr(read["label"]) if read["label"] else "given apart",
        "classes": _joined([f"{c['label']!r} ({c['rows']:,})" for c in read["classes"]]),
        "range": read["range"] and "{:g} to {:g}".format(*read["range"]),
        "used": _joined(used),
        "left out": _joined([f"{c['name']!r} ({c['reason']})" for c in read["left_out"]]),
        "example": f"{listing(example['inputs'], _MOST_SHOWN)} -> {example['label']!r}",
    }
    facts = [f"  {name:<8}  {text}" for name, text in lines.items() if text]
    held = [
        f"No --{name}: held out a stratified {n:,} rows." for name, n in read["held_out"].items()
    ]
    first = f"Read {rows}{_in_brackets(read['encoding'], skipped)}."
    return printable("\n".join([first, *facts, *held]))


def warn_of_left_out(data: Dataset) -> None:
    """For a caller who sees no description. No column goes unused in silence."""
    if unasked := [
        f"{name!r} ({why})" for name, why in data.left_out if why not in (ASKED, UNNAMED)
    ]:
        warn(
            f"{data.source}: left out {_joined(unasked)}. "
            "Choose the columns with --features, --text or --drop."
        )


def _place_of_label(data: Dataset) -> str | None:
    if data.lines is None:
        return None
    if data.layout:
        return f"column {data.layout.width + 1}"
    return f"column {data.inputs.shape[1] + 1}" if data.kind == "table" else "first word"


def _plain(cell: Any) -> Label | None:
    """What JSON can hold. A diagram or a circuit is only named."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, str):
        return cell if len(cell) <= _LONGEST_TEXT else cell[: _LONGEST_TEXT - 3] + "..."
    if isinstance(cell, float):
        return (
            None
            if np.isnan(cell)
            else int(cell)
            if cell.is_integer() and abs(cell) < 1e15
            else cell
        )
    return cell if cell is None or isinstance(cell, int) else type(cell).__name__


def _in_brackets(*notes: Any) -> str:
    return f" ({', '.join(filter(None, notes))})" if any(notes) else ""


def _joined(items: list[str]) -> str:
    more = len(items) - _MOST_SHOWN
    return ", ".join(items[:_MOST_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
