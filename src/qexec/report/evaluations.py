"""One model's saved evaluations, compared across backends and devices."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from matplotlib.lines import Line2D

from qexec.formats.run_files import EvaluationFile
from qexec.report.cells import Cell, PageTable
from qexec.report.origins import Origins
from qexec.report.records import Record
from qexec.report.style import MUTED, Picture, add_legend, axes_with_rows, class_colours
from qexec.report.wording import counted, interval, score, setting_name, setting_value, title
from qexec.support.display import NO_LOSS

_MOST_DRAWN = 60
_SPENDING = "jobs", "shots", "qpu_seconds", "billed_seconds"
# These are shown in another way, or do not bear on the scores.
_UNSAID = "backend", "device", "shots", "journal", "max_"


class _Row(NamedTuple):
    name: str
    data: str
    time: str
    scores: Mapping[str, Any]


def evaluation_origins(record: Record) -> Origins:
    """Under the numbers that the table and the picture give them."""
    return [(f"evaluation {at}", e.provenance) for at, e in enumerate(record.evaluations, 1)]


def evaluations_table(record: Record) -> PageTable:
    """The scores and spending of each saved evaluation, under the run's own on its test rows."""
    found = _rows(record)
    keys = [*record.task.evaluated]
    keys += ["survival"] * any((row.scores.get("survival") or 1) < NO_LOSS for row in found)
    keys += [key for key in _SPENDING if any(row.scores.get(key) for row in found)]
    rows = []
    for name, data, time, scores in found:
        cells = [Cell(score(key, scores.get(key))) for key in ("rows", *keys)]
        if ends := scores.get("accuracy_interval"):
            cells[1] = cells[1]._replace(aside=interval(ends))
        rows.append([Cell(name, ", ".join(filter(None, (data, time)))), *cells])
    caption = "The same weights in every row. Shots in a name are for each row of data."
    caption += " Under each accuracy is its 95% interval." * ("accuracy" in keys)
    return PageTable("Evaluations", ["", "rows", *map(title, keys)], rows, caption)


def evaluations_picture(record: Record) -> Picture | None:
    """The main score of each evaluation, with its interval and in the colour of its data."""
    key = record.task.score
    scored = [row for row in _rows(record) if row.scores.get(key) is not None]
    if not (rows := scored[-_MOST_DRAWN:]):
        return None
    names = [*dict.fromkeys(row.data for row in rows)]
    colours = dict(zip(names, class_colours(len(names)), strict=True))
    figure, axes = axes_with_rows([row.name for row in rows], title(key))
    for at, row in enumerate(rows):
        if ends := row.scores.get("accuracy_interval"):
            axes.plot(ends, [at, at], "|-", color=colours[row.data], linewidth=1.4)
        axes.plot(row.scores[key], at, "o", color=colours[row.data])
    handles = [Line2D([], [], marker="o", ls="", color=colour) for colour in colours.values()]
    caption = "One model, wherever it was scored. Only scores of the same data compare."
    if key == "accuracy":
        handles, names = [*handles, Line2D([], [], color=MUTED)], [*names, "95% interval"]
        caption += " The intervals are Wilson's, for the chance of these rows being drawn."
    add_legend(figure, handles, names)
    caption += f" These are the latest {len(rows)} of {len(scored):,}." * (len(rows) < len(scored))
    return Picture("evaluations", "Across backends and devices", caption, figure, True)


def _rows(record: Record) -> list[_Row]:
    rows = [
        _Row(f"{at}. {_name(each)}", each.data, _time(each), each.scores)
        for at, each in enumerate(record.evaluations, 1)
    ]
    if rows and record.summary.get("test_rows"):
        own = {k.removeprefix("test_"): v for k, v in record.summary.items() if k[:5] == "test_"}
        settings = record.settings
        where = _where(
            record.summary["backend"], settings.get("device"), settings.get("eval_shots")
        )
        rows.insert(0, _Row(f"end of training: {where}", "the run's test rows", "", own))
    return rows


def _name(evaluation: EvaluationFile) -> str:
    where = _where(evaluation.backend, evaluation.provenance.device, evaluation.shots)
    options = (
        setting_name(name) + f" {setting_value(value)}" * (value is not True)
        for name, value in evaluation.options.items()
        if not name.startswith(_UNSAID)
    )
    return ", ".join([where, *options])


def _where(backend: str, device: str | None, shots: int | None) -> str:
    place = backend if not device or device in backend else f"{backend} ({device})"
    return f"{place}, {counted(shots, 'shot') if shots else 'exact'}"


def _time(evaluation: EvaluationFile) -> str:
    return f"{evaluation.time[:16].replace('T', ' ')} UTC"
