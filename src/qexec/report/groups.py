"""Runs that differ only in their seed, and the words that tell such groups apart."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qexec.report.records import Record
from qexec.report.style import COLOURS, FAINT
from qexec.report.wording import setting_name, setting_value
from qexec.support.arrays import Floats

# A name without these would credit what they do to some other setting.
_ALWAYS_TELLING = "data", "observable", "device"


class Group(NamedTuple):
    label: str
    colour: str
    records: list[Record]

    @property
    def settings(self) -> dict[str, Any]:
        return self.records[0].settings

    def values(self, name: str) -> Floats:
        """A figure of the summary, from each run that has it."""
        found = (record.summary.get(name) for record in self.records)
        return np.array([value for value in found if value is not None], float)

    @property
    def minima(self) -> Floats:
        """(value and standard error, runs), for those that have a minimum."""
        scored = [record.summary for record in self.records if record.fit is not None]
        return np.array(
            [[run[key] for run in scored] for key in ("minimum", "standard_error")], float
        )


def run_names(records: Sequence[Record]) -> dict[Record, str]:
    """Paths, less the folders that they all share."""
    paths = [record.path.resolve() for record in records]
    shared = os.path.commonpath([path.parent for path in paths])
    return {r: str(path.relative_to(shared)) for r, path in zip(records, paths, strict=True)}


def differing_settings(records: Sequence[Record]) -> list[str]:
    """The names of the settings that are not the same in all runs."""
    names = dict.fromkeys(name for record in records for name in record.settings)
    return [name for name in names if len({r.settings.get(name) for r in records}) > 1]


def with_telling_penalties(records: Sequence[Record]) -> list[Record]:
    """A penalty that a run chose follows from its seed. Otherwise it is a setting."""
    found: dict[Any, set[float | None]] = defaultdict(set)
    penalties = [getattr(record.trained.model, "penalty", None) for record in records]
    for record, penalty in zip(records, penalties, strict=True):
        found[frozenset(record.settings.items()), record.seed].add(penalty)
    if all(len(own) == 1 for own in found.values()):
        return list(records)
    return [
        record
        if penalty is None
        else replace(record, settings=record.settings | {"penalty": penalty})
        for record, penalty in zip(records, penalties, strict=True)
    ]


def group_runs(records: Sequence[Record]) -> list[Group]:
    """The runs in groups that differ only in their seed, each with a label and a colour."""
    members = _alike(records)
    firsts, names = [runs[0] for runs in members], run_names(records)
    telling = _telling_settings(firsts)
    labels = [_label(first, telling) for first in firsts]
    counts = Counter(labels)
    for at, (label, runs) in enumerate(zip(labels, members, strict=True)):
        if counts[label] > 1 or not label:
            name = names[runs[0]] if len(runs) == 1 else f"{names[runs[0]]} and other seeds"
            labels[at] = f"{label} ({name})" if label else name
    groups = [Group(label, FAINT, runs) for label, runs in zip(labels, members, strict=True)]
    # With more groups than colours, those that trained best get one.
    ranked = sorted(range(len(groups)), key=lambda at: -_training_score(groups[at]))
    colours = dict(zip(sorted(ranked[: len(COLOURS)]), COLOURS, strict=False))
    return [group._replace(colour=colours.get(at, FAINT)) for at, group in enumerate(groups)]


def _alike(records: Sequence[Record]) -> list[list[Record]]:
    """Runs with equal settings and equal seeds differ in something unrecorded, so stay apart."""
    found: dict[Any, list[Record]] = defaultdict(list)
    for record in records:
        found[frozenset(record.settings.items()), record.classes].append(record)
    groups = []
    for runs in found.values():
        seeds = {run.seed for run in runs}
        groups += [runs] if len(seeds - {None}) == len(runs) else [[run] for run in runs]
    return groups


def _telling_settings(firsts: Sequence[Record]) -> list[str]:
    """Settings are taken, the user's own first, for as long as they tell more groups apart."""

    def kinds(names: list[str]) -> int:
        return len({tuple(record.settings.get(name) for name in names) for record in firsts})

    chosen = {name for record in firsts for name in record.chosen}
    telling: list[str] = []
    for name in sorted(differing_settings(firsts), key=lambda name: name not in chosen):
        if name in _ALWAYS_TELLING or kinds([*telling, name]) > kinds(telling):
            telling.append(name)
    return telling


def _label(record: Record, names: list[str]) -> str:
    known = [name for name in names if name in record.settings]
    if names and not known and record.is_run:
        return f"no {setting_name(names[0])}"
    return ", ".join(f"{setting_name(n)} {setting_value(record.settings[n])}" for n in known)


def _training_score(group: Group) -> float:
    scores = [record.fit for record in group.records if record.fit is not None]
    return float(np.median(scores)) if scores else -np.inf
