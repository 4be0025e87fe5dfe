"""From a table's chosen columns to examples."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from qexec.datasets.cells import folded, is_missing, shown
from qexec.datasets.columns import UNNAMED, Request, choose
from qexec.datasets.dataset import Dataset, Layout
from qexec.datasets.guessing import VARIED, holds_codes, why_no_feature
from qexec.datasets.labels import check_first_label, typed_labels
from qexec.datasets.table import Column, Table
from qexec.errors import InputError, listing, warn

_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


def examples_of(table: Table, request: Request) -> Dataset:
    """Its features or sentences, and its labels if those are wanted."""
    inputs, label, sentences, left_out = choose(table, request)
    expected, categories = request.expected, {}
    if sentences:
        texts = [_sentences(table.columns[at]) for at in inputs]
        rows: Any = list(zip(*texts, strict=True)) if len(texts) > 1 else texts[0]
    else:
        _check_last_row(table, label)
        read = {
            at: table.read(
                at, place in expected.categorical if expected else holds_codes(table, at) or None
            )
            for place, at in enumerate(inputs)
        }
        if not (expected or request.features):
            left_out |= {at: why for at in inputs if (why := why_no_feature(table, at, *read[at]))}
        elif not expected:
            _warn_of_varied(table, [at for at in inputs if read[at][1]], read)
        if not (inputs := [at for at in inputs if at not in left_out]):
            found = [f"{table.name(at)}: {why}" for at, why in left_out.items()]
            raise InputError(
                f"{table.source} has no feature ({listing(found)}). "
                "Name some with --features, or sentences with --text."
            )
        rows = np.stack([read[at][0] for at in inputs], 1)
        categories = {place: own for place, at in enumerate(inputs) if (own := read[at][1])}
    names = tuple(map(table.name, inputs)) if table.names else None
    if repeated := [
        name for name, n in Counter(table.names).items() if n > 1 and name in (names or ())
    ]:
        raise InputError(f"{table.source} has several columns named {listing(repeated)}.")
    others = [at for at in range(len(table.columns)) if at != label and left_out.get(at) != UNNAMED]
    places = {at: place for place, at in enumerate(others)}
    layout = Layout(tuple(places[at] for at in inputs), len(others))
    in_order = not sentences and inputs == others
    dataset = Dataset(
        rows,
        feature_names=names and ((expected and expected.feature_names) or names),
        source=table.source,
        lines=table.lines,
        categories=categories or None,
        layout=None if in_order else layout,
        left_out=tuple((table.name(at), why) for at, why in sorted(left_out.items())),
    )
    return dataset if label is None else _with_label(dataset, table, label, request)


def _with_label(dataset: Dataset, table: Table, label: int, request: Request) -> Dataset:
    """Without a header, a label that is not last is remembered by its position."""
    name = table.name(label) if table.names or label < len(table.columns) - 1 else None
    column, dataset = table.columns[label], replace(dataset, label_name=name)
    if table.lines is None or not request.labelled:
        return replace(dataset, labels=column.cells if request.labelled else None)
    if request.continuous and column.is_numeric:
        return replace(dataset, labels=table.read(label, text=False)[0])
    dataset = replace(dataset, labels=typed_labels(*column.distinct))
    if not (table.names or request.expected):
        check_first_label(dataset)
    return dataset


def _warn_of_varied(table: Table, texts: list[int], read: dict[int, Any]) -> None:
    """Whoever names a column of dates as a feature expects their order to count."""
    if varied := [table.name(at) for at in texts if why_no_feature(table, at, *read[at]) == VARIED]:
        warn(
            f"{table.source}: little can be learned from {listing(varied)}, since {VARIED} is "
            "taken as rare categories. Write a date as a number, such as its year or its day."
        )


def _sentences(column: Column) -> list[str]:
    values, codes = column.distinct
    sentences = ["" if is_missing(value) else " ".join(value.split()) for value in values]
    return [sentences[code] for code in codes.tolist()]


def _check_last_row(table: Table, label: int | None) -> None:
    """A spreadsheet's sums, unless that word is a category of its column."""
    first = table.columns[0]
    cell, last = str(first.cells[-1:].tolist()[0]).strip(), len(first.cells) - 1
    if label != 0 and folded(cell).rstrip(":") in _SUMMARIES and first.sample.count(cell) < 2:
        raise InputError(f"{table.where(last, 0)}: {shown(cell)} is no example. Remove the row.")
