"""What stands on the page, and in which order: for one run, and for several."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from qexec.datasets.dataset import Dataset
from qexec.formats.versions import reading
from qexec.report import page_tables
from qexec.report.cells import PageTable, some
from qexec.report.curves import training_pictures
from qexec.report.evaluations import evaluation_origins, evaluations_picture, evaluations_table
from qexec.report.fitted import fit_picture, predictions_picture
from qexec.report.groups import Group, run_names
from qexec.report.minima import minima_picture, parameters_table, terms_table
from qexec.report.model_circuit import circuit_picture
from qexec.report.origins import circuits_table, read_table, versions_table
from qexec.report.picture_files import picture_files
from qexec.report.plane import boundary_picture, data_picture
from qexec.report.records import Record
from qexec.report.score_tables import headline, recall_table, scores_table
from qexec.report.scores import confusion_picture, scores_picture, survival_picture
from qexec.report.sentences import sentence_pictures
from qexec.report.style import NotDrawn, Picture

_MOST_DRAWN_RUNS = 4
_MODELS = {
    "dense": "A dense circuit",
    "re-uploading": "A re-uploading circuit",
    "circuit": "Your own circuit",
    "function": "Your own circuit and angle function",
    "sentences": "A quantum sentence model",
    "embedded-sentences": "A quantum sentence model with word vectors",
    "words": "A quantum model of words",
    "spider": "A classical tensor model",
    "variational": "Your own circuit",
}
_PAGE_PIXELS_PER_INCH = 100


class Image(NamedTuple):
    stem: str
    title: str
    caption: str
    wide: bool
    width: int
    files: dict[str, bytes]


class Section(NamedTuple):
    title: str
    cards: list[PageTable]
    """Side by side, above the pictures."""
    images: list[Image]
    tables: list[PageTable]
    """Each as wide as the page, below them."""
    notes: list[str]


def one_run(group: Group) -> dict[str, Any]:
    """The page's template takes these."""
    (record,) = group.records
    facts = [page_tables.shared_settings([record]), page_tables.model_facts(record)]
    origins = [("training", record.provenance)] if record.provenance else []
    origins += evaluation_origins(record)
    with reading(record.path):
        own = _run_section(record, "", "", training_pictures([group]))
        own.tables.extend([read_table(record.summary.get("data")), circuits_table(origins)])
        return {
            "title": record.path.resolve().name,
            "subtitle": _about(record),
            "notes": _state_notes(record) + [record.doubt] * bool(record.doubt),
            "headline": headline(record),
            "tables": [],
            "sections": [own],
            "facts": [page_tables.spent([record])] * record.is_run
            + [*facts, versions_table(origins)],
            "appendix": [],
        }


def several_runs(groups: Sequence[Group], records: Sequence[Record]) -> dict[str, Any]:
    """The same for a comparison."""
    together = [*training_pictures(groups), scores_picture(groups), minima_picture(groups)]
    sections, names = [Section("", [], _images(together, ""), [], [])], run_names(records)
    drawn = records if len(records) <= _MOST_DRAWN_RUNS else ()
    for number, record in enumerate(drawn, 1):
        with reading(record.path):
            sections.append(_run_section(record, names[record], f"run-{number}-", ()))
    origins = [(names[record], record.provenance) for record in records if record.provenance]
    origins += [(f"{names[r]}, {name}", o) for r in drawn for name, o in evaluation_origins(r)]
    hint = "For a run's own pictures, make a report of it alone."
    return {
        "title": f"{len(records)} runs compared",
        "subtitle": "" if drawn else hint,
        "notes": _comparison_notes(records, names),
        "headline": [],
        "tables": page_tables.comparison(groups),
        "sections": sections,
        "facts": [
            page_tables.spent(records),
            page_tables.shared_settings(records),
            versions_table(origins),
        ],
        "appendix": [
            *_read_tables(records, names),
            circuits_table(origins),
            page_tables.group_settings(groups),
            page_tables.every_run(groups),
        ],
    }


def _run_section(record: Record, title: str, prefix: str, curves: Iterable[Picture]) -> Section:
    painters: list[Callable[[], Iterable[Picture | None]]] = [
        lambda: [data_picture(record)],
        lambda: [boundary_picture(record), fit_picture(record)],
        lambda: [predictions_picture(record)],
        lambda: curves,
        lambda: [survival_picture(record), confusion_picture(record)],
        lambda: [circuit_picture(record.trained)],
        lambda: sentence_pictures(record),
        lambda: [evaluations_picture(record)],
    ]
    tables = scores_table, recall_table, parameters_table, terms_table
    section = Section(title, [make(record) for make in tables], [], [evaluations_table(record)], [])
    for paint in painters:
        try:
            section.images.extend(_images(paint(), prefix))
        except NotDrawn as reason:
            section.notes.append(str(reason))
    return section


def _images(pictures: Iterable[Picture | None], prefix: str) -> list[Image]:
    images = []
    for name, title, caption, figure, wide in filter(None, pictures):
        stem, width = prefix + name, round(figure.get_figwidth() * _PAGE_PIXELS_PER_INCH)
        images.append(Image(stem, title, caption, wide, width, picture_files(figure, stem)))
    return images


def _read_tables(records: Sequence[Record], names: dict[Record, str]) -> list[PageTable]:
    """One for each way in which data was read."""
    readers: dict[str, list[Record]] = {}
    for record in records:
        readers.setdefault(repr(record.summary.get("data")), []).append(record)
    tables = []
    for runs in readers.values():
        with reading(runs[0].path):
            table = read_table(runs[0].summary.get("data"))
        if len(readers) > 1:
            whose = some([names[run] for run in runs], 4)
            table = table._replace(title=f"{table.title} by {whose}", folded=True)
        tables.append(table)
    return tables


def _about(record: Record) -> str:
    settings = record.settings
    model = _MODELS.get(settings["model"], "A model")
    if not record.is_run:
        return f"{model}."
    backend, device = record.summary.get("backend", settings["backend"]), settings.get("device")
    where = f"{backend} ({device})" if device and str(device) not in backend else backend
    how = "by shots" if settings.get("shots") else "exactly"
    if record.trained.task == "minimum":
        return f"{model}, minimised {how} on {where}."
    data = "" if settings["data"] == Dataset.source else f" for {settings['data']}"
    return f"{model}{data}, trained {how} on {where}."


def _state_notes(record: Record) -> list[str]:
    if not record.is_run:
        return ["A model file holds no data, scores or history. Those are in its run folder."]
    status = record.summary["status"]
    steps = f"{record.summary['steps']:,} of {record.settings['steps']:,} steps"
    if status == "unfinished":
        scoring = ", and qexec evaluate scores it as it is" * bool(record.task.evaluated)
        return [
            f"This run is unfinished after {steps}, so it has no scores yet. If it is no longer "
            f"running, qexec resume continues it{scoring}."
        ]
    notes = [] if status == "finished" else [f"This run {status}, after {steps}."]
    lost = record.trained.task == "minimum" and record.fit is None
    return notes + ["The final measurement gave no finite cost, so there is no minimum."] * lost


def _comparison_notes(records: Sequence[Record], names: dict[Record, str]) -> list[str]:
    notes = []
    if doubted := [names[record] for record in records if record.doubt]:
        notes.append(f"No better than always making the same guess: {some(doubted)}.")
    if len({record.settings.get("observable") for record in records}) > 1:
        notes.append("The runs have different observables, so their minima do not compare.")
    return notes
