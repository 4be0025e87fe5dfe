"""Writing a report of runs: one HTML page, and its pictures as files."""

import base64
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from qexec.api.runs import Run
from qexec.errors import InputError
from qexec.report import destination
from qexec.report.contents import one_run, several_runs
from qexec.report.groups import group_runs, with_telling_penalties
from qexec.report.records import Record, read_record
from qexec.report.style import report_style
from qexec.support.display import escaped
from qexec.support.files import PathLike

# Matplotlib's settings and fonts are shared by all threads.
_drawing = threading.Lock()


class Report(NamedTuple):
    page: Path
    pictures: list[Path]
    vectors: list[Path]
    """The same pictures as SVG and PDF."""
    runs: list[Path]


def write_report(runs: Any, out: PathLike | None = None) -> Path:
    """Write one HTML page and its plots as PNG, SVG and PDF, and give the page's path.

    Args:
        runs: A run folder, a model file or a run. Several, of one task, are compared.
        out: A folder. By default `report` in a single run, and `comparison` beside several.
    """
    return make_report(runs, out).page


def make_report(runs: Any, out: PathLike | None = None) -> Report:
    """`write_report`, but also giving the pictures and the runs that the page covers."""
    records = with_telling_penalties([read_record(path) for path in _paths(runs)])
    _check_one_task(records)
    folder = destination.report_folder(records) if out is None else Path(out)
    destination.check_free(folder, [destination.PAGE])
    groups = group_runs(records)
    with _drawing, report_style():
        content = one_run(groups[0]) if len(records) == 1 else several_runs(groups, records)
    images = [image for section in content["sections"] for image in section.images]
    files = {name: own for image in images for name, own in image.files.items()}
    destination.replace_report(folder, files | {destination.PAGE: _render(content).encode()})
    pictures = [folder / name for name in files if name.endswith(".png")]
    vectors = [folder / name for name in files if not name.endswith(".png")]
    return Report(folder / destination.PAGE, pictures, vectors, [r.path for r in records])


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


def _check_one_task(records: Sequence[Record]) -> None:
    if other := next((record for record in records if record.task != records[0].task), None):
        raise InputError(
            f"{records[0].path} is a {records[0].task.name} and {other.path} is a "
            f"{other.task.name}, so their scores do not compare. Make a report for each task."
        )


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
