"""Files of numeric features."""

from collections import Counter
from collections.abc import Sequence

from qexec.datasets.cells import folded, is_value, shown
from qexec.datasets.columns import Request, choose_features
from qexec.datasets.dataset import Dataset
from qexec.datasets.headers import lay_out
from qexec.datasets.labels import WELL_FILLED, typed_labels
from qexec.datasets.sheet import Sheet
from qexec.datasets.text_records import Records
from qexec.errors import InputError, warn

_ID_NAMES = {"id", "index", "row"}
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


def read_table(records: Records, request: Request) -> Dataset:
    """The numeric features of a file, and their labels if those are wanted."""
    sheet = lay_out(records, request.names)
    choice = choose_features(sheet.heading, request)
    _check_columns_of_text(sheet, choice.inputs, request)
    _check_last_row(sheet, choice.label)
    inputs, texts = sheet.read(choice.inputs, [] if choice.label is None else [choice.label])
    labels = None if choice.label is None else typed_labels(texts[:, 0])
    if request.expected is None:
        _warn_of_ids(records.source, choice.feature_names or ())
        if sheet.names is None and choice.label is not None:
            check_first_label(sheet.rows, texts[:, 0].tolist())
    names = choice.feature_names
    return Dataset(inputs, labels, names, choice.label_name, records.source, sheet.rows.lines)


def check_first_label(rows: Records, labels: Sequence[str]) -> None:
    """Refuse a title or header that passed for a row, which shows as a class of its own."""
    if len(labels) < 2 or labels.count(labels[0]) > 1:
        return
    others = Counter(labels[1:])
    if min(others.values()) >= WELL_FILLED:
        raise InputError(
            f"{rows.where(0)}: no other line has the label {shown(labels[0])}. If this line is a "
            "header, name the label with --label; if a title, remove it; if data, move it down."
        )


def _check_columns_of_text(sheet: Sheet, features: list[int], request: Request) -> None:
    for column in features if request.expected is None else ():
        if all(cell[:1].isalpha() and not is_value(cell) for cell in sheet.sample[column]):
            raise InputError(
                f"{sheet.where(0, column)}: {shown(sheet.sample[column][0])} is not a number. If "
                "this column is the label, name it with --label. If not, remove it or code it."
            )


def _check_last_row(sheet: Sheet, label: int | None) -> None:
    last = len(sheet.rows) - 1
    cells = sheet.rows.cells(last)
    if label != 0 and cells and folded(cells[0]).rstrip(":") in _SUMMARIES:
        raise InputError(
            f"{sheet.where(last, 0)}: {shown(cells[0])} is no example. Remove the row."
        )


def _warn_of_ids(source: str, names: Sequence[str]) -> None:
    for name in names:
        if folded(name) in _ID_NAMES:
            warn(f"{source}: the column {name!r} is used as a feature. Remove it if it is an id.")
