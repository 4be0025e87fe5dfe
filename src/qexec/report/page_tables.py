"""Runs in words: their spending and settings, and how several compare."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qexec.report.cells import Cell, PageTable, facts_table, some
from qexec.report.groups import Group, differing_settings, run_names
from qexec.report.records import Record
from qexec.report.wording import NONE, number, score, setting_name, setting_value, title
from qexec.support.arrays import Floats
from qexec.support.display import NO_LOSS

_SPENDING = "steps", "jobs", "shots", "qpu_seconds", "billed_seconds"


def spent(records: Sequence[Record]) -> PageTable:
    """The steps, jobs, shots and seconds of the runs together."""

    def total(name: str) -> float | None:
        known = [r.summary[name] for r in records if r.summary.get(name) is not None]
        return sum(known) if known else None

    facts = {"steps": score("steps", total("steps"))}
    if total("shots"):
        facts |= {name: score(name, total(name)) for name in ("jobs", "shots")}
        facts["shots on training steps"] = score("shots", total("training_shots"))
    else:
        facts["shots"] = "none"
    if (estimate := total("qpu_seconds")) is not None:
        billed = total("billed_seconds")
        facts[title("qpu_seconds")] = number(estimate)
        facts[title("billed_seconds")] = _no_bill(records) if billed is None else number(billed)
    if (seconds := total("seconds")) is not None:
        facts["wall-clock seconds"] = f"{seconds:,.1f}"
    return facts_table("Spent" if len(records) == 1 else "Spent by all runs", facts)


def _no_bill(records: Sequence[Record]) -> str:
    return "not reported" if any(record.sent_jobs for record in records) else "none: emulated"


def shared_settings(records: Sequence[Record]) -> PageTable:
    """The settings that all the runs have in common."""
    first, differing = records[0], differing_settings(records)
    facts = {setting_name(n): v for n, v in first.settings.items() if n not in differing}
    if len(records) > 1:
        return facts_table("Shared settings", facts)
    if first.summary.get("data"):  # They stand with what was read.
        facts |= {"label column": None, "features": None}
    return facts_table("Settings", facts | ({"seed": str(first.seed)} if first.is_run else {}))


def model_facts(record: Record) -> PageTable:
    """The size and the classes of a run's model."""
    trained = record.trained
    weights = getattr(trained, "class_weights", None) or ()
    weighed = [f"{label}: {number(w)}" for label, w in zip(record.classes, weights, strict=False)]
    facts: dict[str, Any] = {
        "weights": len(trained.weights),
        "inputs": trained.model.n_features or None,
        "classes": some(record.classes),
        "class weights": some(weighed),
        "penalty": (penalty := getattr(trained.model, "penalty", None)) and number(penalty),
        "weights from step": record.summary.get("best_step") or None,
    }
    return facts_table("Model", facts)


def comparison(groups: Sequence[Group]) -> list[PageTable]:
    """The scores of each group over its seeds, and its spending. Side by side they do not fit."""

    def table(name: str, keys: list[str], caption: str) -> PageTable:
        rows = [
            [
                Cell(group.label, colour=group.colour),
                Cell(str(len(group.records)), _unfinished(group)),
                *(_spread(key, group.values(key)) for key in keys),
            ]
            for group in groups
        ]
        return PageTable(name, ["settings", "runs", *map(title, keys)], rows, caption)

    columns, seeded = _columns(groups), any(len(group.records) > 1 for group in groups)
    caption = "Medians over seeds, above the lowest and the highest. " * seeded
    scores = [key for key in columns if key not in _SPENDING]
    spending = [key for key in columns if key in _SPENDING]
    explained = caption + groups[0].records[0].task.explanation
    if len(spending) < 2:
        return [table("Comparison", [*columns], explained)]
    return [table("Comparison", scores, explained), table("Spent by a run", spending, caption)]


def group_settings(groups: Sequence[Group]) -> PageTable:
    """Each group's values of the settings that differ."""
    names = differing_settings([group.records[0] for group in groups])
    rows = [
        [
            Cell(group.label, colour=group.colour),
            *(Cell(setting_value(group.settings.get(name, NONE))) for name in names),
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
            Cell(NONE if record.seed is None else str(record.seed)),
            Cell(record.summary.get("status", "model file")),
            *(Cell(score(name, record.summary.get(name))) for name in columns),
        ]
        for group in groups
        for record in group.records
    ]
    return PageTable("Every run", ["run", "seed", "status", *columns.values()], rows, folded=True)


def _columns(groups: Sequence[Group]) -> dict[str, str]:
    """Those with something to show. A device's bill is shown even while it is missing."""
    keys = [k for k in groups[0].records[0].task.compared if any(len(g.values(k)) for g in groups)]
    keys += ["survival"] * any((group.values("survival") < NO_LOSS).any() for group in groups)
    used = {name for name in _SPENDING if any(group.values(name).any() for group in groups)}
    used |= {"billed_seconds"} if "qpu_seconds" in used else set()
    return {key: title(key) for key in keys + [name for name in _SPENDING if name in used]}


def _unfinished(group: Group) -> str:
    count = sum(record.summary.get("status") == "unfinished" for record in group.records)
    return f"{count} unfinished" if count else ""


def _spread(name: str, values: Floats) -> Cell:
    if not len(values):
        return Cell(NONE)
    low, high = score(name, values.min()), score(name, values.max())
    return Cell(score(name, float(np.median(values))), f"{low} to {high}" * (low != high))
