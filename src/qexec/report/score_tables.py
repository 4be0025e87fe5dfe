"""One run's scores in words: its headline, and its scores beside the baseline's."""

from qexec.report.cells import Cell, PageTable
from qexec.report.records import Record
from qexec.report.wording import NONE, counted, interval, score, title, with_error
from qexec.support.display import NO_LOSS

_MOST_CLASSES, _MOST_UNFOLDED = 1000, 12


def headline(record: Record) -> list[tuple[str, Cell]]:
    """A run's main scores. What others score stands right after its own on the same rows."""
    summary, task = record.summary, record.task
    if record.fit is None:
        return []
    if record.trained.task == "minimum":
        cells = _minimum(record)
    else:
        asides = {f"{s}_{task.score}": counted(summary[f"{s}_rows"], "row") for s in record.splits}
        asides |= {
            "majority_accuracy": "always the commonest label",
            "baseline_accuracy": "on the same rows",
            "baseline_r2": "R² on the same rows",
            "cost": "on the training rows",
        }
        first, *other = (f"{split}_{task.score}" for split in record.splits)
        keys = (k for k in (first, *task.references, *other, "cost") if summary.get(k) is not None)
        cells = [(title(key), Cell(score(key, summary[key]), asides[key])) for key in keys]
    if summary["survival"] is not None and (summary["survival"] < NO_LOSS or summary["empty_rows"]):
        aside = f"rows with none: {summary['empty_rows']:,}"
        cells.append(("survival", Cell(score("survival", summary["survival"]), aside)))
    return cells


def _minimum(record: Record) -> list[tuple[str, Cell]]:
    summary, shots = record.summary, record.settings.get("eval_shots")
    how = f"± one standard error, from {counted(shots, 'fresh shot')}" if shots else "exact"
    cells = [("minimum", Cell(with_error(summary["minimum"], summary["standard_error"]), how))]
    spent = (key for key in ("steps", "jobs", "shots") if key == "steps" or summary["shots"])
    return cells + [(key, Cell(score(key, summary[key]))) for key in spent]


def scores_table(record: Record) -> PageTable:
    """Each score of the test rows, or else the training rows, beside what others score there."""
    summary, task, split = record.summary, record.task, record.splits[0]
    if record.fit is None or not task.evaluated:
        return PageTable("", [], [])
    keys = [key for key in task.evaluated if summary.get(f"{split}_{key}") is not None]
    own = [Cell(score(key, summary[f"{split}_{key}"])) for key in keys]
    if ends := summary.get("test_accuracy_interval"):
        own[0] = own[0]._replace(aside=f"95%: {interval(ends)}")
    rows = [[Cell("this model"), *own]]
    for reference in reversed(task.references):
        if summary.get(reference) is not None:
            whose = reference.partition("_")[0]
            cells = (Cell(score(key, summary.get(f"{whose}_{key}"))) for key in keys)
            rows.append([Cell(title(reference)), *cells])
    caption = "The interval is Wilson's, for the chance of these rows being drawn. " * bool(ends)
    heading = f"Scores on the {title(f'{split}_rows')}"
    return PageTable(
        heading, ["", *map(title, keys)], rows * bool(keys), caption + task.explanation
    )


def recall_table(record: Record) -> PageTable:
    """The share of each class's test rows that were found."""
    recalls = [*(record.summary.get("test_recall") or {}).items()]
    caption = "The share of each class's test rows that the model found."
    caption += f" A class with {NONE} has no test rows." * any(s is None for _, s in recalls)
    if len(recalls) > _MOST_CLASSES:
        recalls.sort(key=lambda recall: 2 if recall[1] is None else recall[1])
        caption += f" These are the lowest {_MOST_CLASSES:,} of {len(recalls):,}."
    rows = [[Cell(label), Cell(score("recall", share))] for label, share in recalls[:_MOST_CLASSES]]
    return PageTable(
        "Recall by class", ["class", "recall"], rows, caption, len(rows) > _MOST_UNFOLDED
    )
