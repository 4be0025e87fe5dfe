"""Writing a report of runs: one HTML page, and its pictures as files."""

import base64
import io
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from qexec.api.runs import Run
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.formats.versions import reading
from qexec.report import destination, page_tables
from qexec.report.curves import training_pictures
from qexec.report.groups import Group, group_runs, run_names
from qexec.report.model_circuit import circuit_picture
from qexec.report.plane import boundary_picture, data_picture
from qexec.report.records import Record, read_record
from qexec.report.scores import accuracy_picture, confusion_picture, survival_picture
from qexec.report.sentence_pictures import sentence_pictures
from qexec.report.style import NotDrawn, Picture, report_style
from qexec.support.display import escaped
from qexec.support.files import PathLike

_MOST_DRAWN_RUNS = 4
_MODELS = {
    "dense": "A dense circuit",
    "re-uploading": "A re-uploading circuit",
    "circuit": "Your own circuit",
    "function": "Your own circuit and angle function",
    "sentences": "A quantum sentence model",
    "spider": "A classical tensor model",
}
_DOTS_PER_INCH = 160
_PAGE_PIXELS_PER_INCH = 100
# Matplotlib's settings and fonts are shared by all threads.
_drawing = threading.Lock()


class Report(NamedTuple):
    page: Path
    pictures: list[Path]
    runs: list[Path]


class _Image(NamedTuple):
    file: str
    title: str
    caption: str
    wide: bool
    width: int
    png: bytes


class _Section(NamedTuple):
    title: str
    images: list[_Image]
    notes: list[str]


def write_report(runs: Any, out: PathLike | None = None) -> Path:
    """Write plots and one HTML page, and give the page's path. Several runs are compared.

    Args:
        runs: One or several run folders, model files or results of `train`.
        out: A folder. By default `report` in a single run, and `comparison` beside several.
    """
    return make_report(runs, out).page


def make_report(runs: Any, out: PathLike | None = None) -> Report:
    """`write_report`, but also giving the pictures and the runs that the page covers."""
    records = [read_record(path) for path in _paths(runs)]
    folder = destination.report_folder(records) if out is None else Path(out)
    destination.check_free(folder, [destination.PAGE])
    groups = group_runs(records)
    with _drawing, report_style():
        content = _one_run(groups[0]) if len(records) == 1 else _several_runs(groups, records)
    pictures = {image.file: image.png for part in content["sections"] for image in part.images}
    destination.replace_report(folder, pictures | {destination.PAGE: _render(content).encode()})
    return Report(
        folder / destination.PAGE, [folder / n for n in pictures], [r.path for r in records]
    )


def _paths(runs: Any) -> list[Path]:
    """Each run once. A wildcard may have caught an earlier report, which is passed over."""
    several = isinstance(runs, Iterable) and not isinstance(runs, str | Run)
    paths: dict[Path, Path] = {}
    for run in runs if several else [runs]:
        given = run.path if isinstance(run, Run) else run
        if not isinstance(given, str | os.PathLike):
            raise InputError("A report needs run folders or model files. Train with out=FOLDER.")
        path = Path(given)
        if path.name == "model.json" and (path.parent / "run.json").is_file():
            path = path.parent
        if not destination.is_ours(path / destination.PAGE) or (path / "run.json").exists():
            paths.setdefault(path.resolve(), path)
    if not paths:
        raise InputError("There is no run to report on. Name a run folder or a model file.")
    return list(paths.values())


def _one_run(group: Group) -> dict[str, Any]:
    (record,) = group.records
    facts = [page_tables.shared_settings([record]), page_tables.model_facts(record)]
    own = _run_section(record, "", "", training_pictures([group]))
    return {
        "title": record.path.resolve().name,
        "subtitle": _about(record),
        "notes": _state_notes(record),
        "headline": page_tables.headline(record),
        "tables": [],
        "sections": [own],
        "facts": [page_tables.spent([record])] * record.is_run + facts,
        "appendix": [],
    }


def _several_runs(groups: Sequence[Group], records: Sequence[Record]) -> dict[str, Any]:
    together = [*training_pictures(groups), accuracy_picture(groups)]
    sections = [_Section("", _images(together, ""), [])]
    drawn = records if len(records) <= _MOST_DRAWN_RUNS else ()
    for number, record in enumerate(drawn, 1):
        sections.append(_run_section(record, run_names(records)[record], f"run-{number}-", ()))
    hint = "For a run's own pictures, make a report of it alone."
    return {
        "title": f"{len(records)} runs compared",
        "subtitle": "" if drawn else hint,
        "notes": [],
        "headline": [],
        "tables": [page_tables.comparison(groups)],
        "sections": sections,
        "facts": [page_tables.spent(records), page_tables.shared_settings(records)],
        "appendix": [page_tables.group_settings(groups), page_tables.every_run(groups)],
    }


def _run_section(record: Record, title: str, prefix: str, curves: Iterable[Picture]) -> _Section:
    painters: list[Callable[[], Iterable[Picture | None]]] = [
        lambda: [data_picture(record)] if record.classifier.columns.classes else [],
        lambda: [boundary_picture(record)] if record.classifier.columns.classes else [],
        lambda: curves,
        lambda: [survival_picture(record), confusion_picture(record)],
        lambda: [circuit_picture(record.classifier)],
        lambda: sentence_pictures(record),
    ]
    section = _Section(title, [], [])
    for paint in painters:
        try:
            with reading(record.path):
                section.images.extend(_images(paint(), prefix))
        except NotDrawn as reason:
            section.notes.append(str(reason))
    return section


def _images(pictures: Iterable[Picture | None], prefix: str) -> list[_Image]:
    images = []
    for name, title, caption, figure, wide in filter(None, pictures):
        file, buffer = f"{prefix}{name}.png", io.BytesIO()
        metadata = {"Software": destination.signature(file)}
        figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH, metadata=metadata)
        width = round(figure.get_figwidth() * _PAGE_PIXELS_PER_INCH)
        images.append(_Image(file, title, caption, wide, width, buffer.getvalue()))
    return images


def _about(record: Record) -> str:
    settings = record.settings
    model = _MODELS.get(settings["model"], "A model")
    if not record.is_run:
        return f"{model}."
    backend = record.summary.get("backend", settings["backend"])
    device = f" ({settings['device']})" if "device" in settings else ""
    how = "by shots" if settings.get("shots") else "exactly"
    data = "" if settings["data"] == Dataset.source else f" for {settings['data']}"
    return f"{model}{data}, trained {how} on {backend}{device}."


def _state_notes(record: Record) -> list[str]:
    if not record.is_run:
        return ["A model file holds no data, scores or history. Those are in its run folder."]
    status = record.summary["status"]
    steps = f"{record.summary['steps']:,} of {record.settings['steps']:,} steps"
    if status == "unfinished":
        return [
            f"This run is unfinished after {steps}, so it has no scores yet. If it is no longer "
            "running, qexec resume continues it, and qexec evaluate scores it as it is."
        ]
    return [] if status == "finished" else [f"This run {status}, after {steps}."]


def _render(content: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("qexec.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["visible"] = escaped
    environment.filters["base64"] = lambda png: base64.b64encode(png).decode()
    template = environment.get_template("page.html")
    return template.render(signature=destination.signature(destination.PAGE), **content)
