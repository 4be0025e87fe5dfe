"""The page's figures in words: headline scores, spending, settings and comparisons."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qexec.report.groups import Group, differing_settings, run_names
from qexec.report.records import Record
from qexec.report.wording import number, setting_name, setting_value
from qexec.support.arrays import Floats
from qexec.support.display import NO_LOSS

_NONE = "\N{EN DASH}"
_SCORES = {
    "test_accuracy": "test accuracy",
    "majority_accuracy": "majority class",
    "train_accuracy": "training accuracy",
    "cost": "cost",
}
_SPENDING = {
    "steps": "steps",
    "jobs": "jobs",
    "shots": "shots",
    "qpu_seconds": "QPU seconds, estimated",
    "billed_seconds": "QPU seconds, billed",
}


class Cell(NamedTuple):
    text: str
    aside: str = ""
    """Smaller words under the text."""
    colour: str = ""


class PageTable(NamedTuple):
    title: str
    header: list[str]
    """Empty for a list of names and values."""
    rows: list[list[Cell]]
    caption: str = ""
    folded: bool = False


def headline(record: Record) -> list[tuple[str, Cell]]:
    """A run's main scores. The baseline stands right after the accuracy on the same rows."""
    summary = record.summary
    if summary.get("train_accuracy") is None:
        return []
    asides = {
        "test_accuracy": f"{summary['test_rows']:,} rows",
        "train_accuracy": f"{summary['train_rows']:,} rows",
        "majority_accuracy": "always the commonest label",
        "cost": "on the training rows",
        "survival": f"rows with none: {summary['empty_rows']:,}",
    }
    names = (
        list(_SCORES) if summary["test_rows"] else ["train_accuracy", "majority_accuracy", "cost"]
    )
    if summary["survival"] is not None and (summary["survival"] < NO_LOSS or summary["empty_rows"]):
        names.append("survival")
    return [(_SCORES.get(n, n), Cell(_figure(n, summary[n]), asides[n])) for n in names]


def spent(records: Sequence[Record]) -> PageTable:
    """The steps, jobs, shots and seconds of the runs together."""

    def total(name: str) -> float | None:
        known = [r.summary[name] for r in records if r.summary.get(name) is not None]
        return sum(known) if known else None

    facts = {"steps": _figure("steps", total("steps"))}
    if total("shots"):
        facts |= {name: _figure(name, total(name)) for name in ("jobs", "shots")}
        facts["shots on training steps"] = _figure("shots", total("training_shots"))
    else:
        facts["shots"] = "none"
    if (estimate := total("qpu_seconds")) is not None:
        billed = total("billed_seconds")
        facts[_SPENDING["qpu_seconds"]] = number(estimate)
        facts[_SPENDING["billed_seconds"]] = _no_bill(records) if billed is None else number(billed)
    if (seconds := total("seconds")) is not None:
        facts["wall-clock seconds"] = f"{seconds:,.1f}"
    return _facts("Spent" if len(records) == 1 else "Spent by all runs", facts)


def _no_bill(records: Sequence[Record]) -> str:
    return "not reported" if any(record.sent_jobs for record in records) else "none: emulated"


def shared_settings(records: Sequence[Record]) -> PageTable:
    """The settings that all the runs have in common."""
    first, differing = records[0], differing_settings(records)
    facts = {setting_name(n): v for n, v in first.settings.items() if n not in differing}
    if len(records) > 1:
        return _facts("Shared settings", facts)
    return _facts("Settings", facts | ({"seed": str(first.seed)} if first.is_run else {}))


def model_facts(record: Record) -> PageTable:
    """The size, classes and features of a run's model."""
    classifier = record.classifier
    facts: dict[str, Any] = {"weights": len(classifier.weights)}
    if classes := classifier.columns.classes:
        facts["classes"] = _some(classes)
    if width := classifier.columns.n_features:
        facts["features"] = _some(classifier.feature_names) if classifier.feature_names else width
    if classifier.label_name:
        facts["label column"] = classifier.label_name
    if record.summary.get("best_step"):
        facts["weights from step"] = record.summary["best_step"]
    return _facts("Model", facts)


def comparison(groups: Sequence[Group]) -> PageTable:
    """The scores and spending of each group, over its seeds."""
    columns = _columns(groups)
    rows = [
        [
            Cell(group.label, colour=group.colour),
            Cell(str(len(group.records)), _unfinished(group)),
            *(_spread(name, group.values(name)) for name in columns),
        ]
        for group in groups
    ]
    seeded = any(len(group.records) > 1 for group in groups)
    caption = "Medians over seeds, above the lowest and the highest. " * seeded
    caption += "The majority class is what always guessing the commonest label would score."
    return PageTable("Comparison", ["settings", "runs", *columns.values()], rows, caption)


def group_settings(groups: Sequence[Group]) -> PageTable:
    """Each group's values of the settings that differ."""
    names = differing_settings([group.records[0] for group in groups])
    rows = [
        [
            Cell(group.label, colour=group.colour),
            *(Cell(setting_value(group.settings.get(name, _NONE))) for name in names),
        ]
        for group in groups
        if names
    ]
    return PageTable("Settings that differ", ["", *map(setting_name, names)], rows, folded=True)


def every_run(groups: Sequence[Group]) -> PageTable:
    """The scores and spending of each run."""
    names, columns = run_names([r for group in groups for r in group.records]), _columns(groups)
    rows = [
        [
            Cell(names[record], group.label * (group.label != names[record]), group.colour),
            Cell(_NONE if record.seed is None else str(record.seed)),
            Cell(record.summary.get("status", "model file")),
            *(Cell(_figure(name, record.summary.get(name))) for name in columns),
        ]
        for group in groups
        for record in group.records
    ]
    return PageTable("Every run", ["run", "seed", "status", *columns.values()], rows, folded=True)


def _columns(groups: Sequence[Group]) -> dict[str, str]:
    """Those with something to show. A device's bill is shown even while it is missing."""
    columns = {n: title for n, title in _SCORES.items() if any(len(g.values(n)) for g in groups)}
    if any((group.values("survival") < NO_LOSS).any() for group in groups):
        columns["survival"] = "survival"
    used = {name for name in _SPENDING if any(group.values(name).any() for group in groups)}
    used |= {"billed_seconds"} if "qpu_seconds" in used else set()
    return columns | {name: title for name, title in _SPENDING.items() if name in used}


def _unfinished(group: Group) -> str:
    count = sum(record.summary.get("status") == "unfinished" for record in group.records)
    return f"{count} unfinished" if count else ""


def _spread(name: str, values: Floats) -> Cell:
    if not len(values):
        return Cell(_NONE)
    low, high = _figure(name, values.min()), _figure(name, values.max())
    return Cell(_figure(name, float(np.median(values))), f"{low} to {high}" * (low != high))


def _figure(name: str, value: float | None) -> str:
    if value is None:
        return _NONE
    return f"{value:.3f}" if name.endswith("accuracy") else number(value)


def _some(names: Sequence[object], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(str, names[:most])) + rest


def _facts(title: str, facts: Mapping[str, Any]) -> PageTable:
    return PageTable(title, [], [[Cell(name), Cell(setting_value(v))] for name, v in facts.items()])
