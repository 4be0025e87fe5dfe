"""Labels as they were given, and the classes that they stand for."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from qexec.datasets.cells import folded, is_missing, is_number, shown, tidied
from qexec.datasets.dataset import Dataset, Label
from qexec.errors import InputError, listing, warn
from qexec.formats.model_file import MAX_CLASSES
from qexec.support.arrays import Ints

WELL_FILLED = 5
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]*)([.,]0*)?")
_TRUTH = {"true": 1, "false": 0}
_LABEL_HINT = "If this is not the label column, name the right one with --label."


def typed_labels(texts: Any) -> Any:
    """A file's labels: integers if all are written as such, and otherwise the text as typed."""
    values, codes = _distinct(texts)
    if all(_INTEGER.fullmatch(value) for value in values):
        return np.array([int(value) for value in values], int)[codes]
    return np.array(values, object)[codes]


def find_classes(dataset: Dataset) -> tuple[Label, ...]:
    """The classes of training data, in order. Refuses labels that do not look like classes."""
    values, codes = _checked_labels(dataset)
    _check_not_measurements(dataset, values)
    spellings: dict[Any, list[int]] = defaultdict(list)
    for code, value in enumerate(values):
        spellings[_meaning(value)].append(code)
    for first, *others in spellings.values():
        for other in others:
            _check_same_class(dataset, values[first], values[other], _first_row(codes, other))
    if len(dataset) == 1:
        raise InputError(
            f"{dataset.source} has only one row or a header, so at most one class. "
            "Training needs rows of two or more."
        )
    if len(spellings) < 2:
        raise InputError(
            f"{dataset.source} has only one class, {values[0]!r}, and training needs two or more. "
            + _LABEL_HINT
        )
    order = sorted(
        spellings,
        key=lambda key: (1, values[spellings[key][0]]) if isinstance(key, str) else (0, key),
    )
    _warn_of_stray_labels(dataset, values, codes)
    return tuple(values[spellings[meaning][0]] for meaning in order)


def class_indices(dataset: Dataset, classes: Sequence[Label]) -> Ints:
    """The position of each row's label among `classes`."""
    values, codes = _checked_labels(dataset)
    positions = {_meaning(label): position for position, label in enumerate(classes)}
    found = np.array([positions.get(_meaning(value), -1) for value in values], int)
    indices: Ints = found[codes]
    if (found < 0).any():
        row = int(np.argmax(indices < 0))
        raise InputError(
            f"{dataset.where(row)}: the label {values[codes[row]]!r} is not one of the "
            f"classes in the training data, which are {listing(classes)}."
        )
    return indices


def are_classes(cells: Iterable[Any], classes: Sequence[Label]) -> bool:
    """Whether every cell that is filled in names one of the classes."""
    meanings = {_meaning(label) for label in classes}
    return all(_is_absent(cell) or _meaning(_plain(cell)) in meanings for cell in cells)


def _meaning(label: Label) -> str | int | float:
    """Equal for labels that name one class: 1, "1" and "1.0", or "Red" and " red"."""
    if not isinstance(label, str):
        return label
    text = folded(label).replace("\N{MINUS SIGN}", "-")
    if not is_number(text) or len(text) > 100:
        return _TRUTH.get(text, text)
    return int(text) if text.lstrip("+-").isdecimal() else float(text.replace(",", "."))


def _distinct(labels: Any) -> tuple[list[Any], Ints]:
    """The different labels, and each row's position among them."""
    if labels.dtype.kind in "biuf":
        values, codes = np.unique(labels, return_inverse=True)
        return values.tolist(), codes
    seen: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(seen.__getitem__, labels), int, len(labels))
    return [_plain(value) for value in seen], codes


def _checked_labels(dataset: Dataset) -> tuple[list[Label], Ints]:
    if dataset.labels is None:
        raise InputError(f"{dataset.source} has no labels, and this needs them.")
    try:
        values, codes = _distinct(np.asarray(dataset.labels))
    except TypeError:
        raise InputError(f"{dataset.source}: each label must be one number or string.") from None
    for code, value in enumerate(values):
        if _is_absent(value):
            problem = f"the label is missing or not finite ({shown(str(value))}). Fill it in."
        elif not isinstance(value, str | int | float):
            problem = f"a label must be a number or a string, not {type(value).__name__}."
        else:
            continue
        raise InputError(f"{dataset.where(_first_row(codes, code))}: {problem}")
    return values, codes


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):  # They would become nanoseconds.
        return value
    return value.item() if isinstance(value, np.generic) else value


def _is_absent(value: Any) -> bool:
    if isinstance(value, float):
        return not math.isfinite(value)
    return value is None or is_missing(str(value))


def _first_row(codes: Ints, code: int) -> int:
    return int(np.argmax(codes == code))


def _check_not_measurements(dataset: Dataset, values: list[Label]) -> None:
    meanings = [_meaning(value) for value in values[: MAX_CLASSES + 1]]
    fractions = any(isinstance(value, float) and not value.is_integer() for value in meanings)
    rare = len(values) > max(len(dataset) // 2, 2 if fractions else 20)
    counted = f"{len(values):,} different labels in {len(dataset):,} rows"
    if fractions and (rare or len(values) > 20):
        raise InputError(f"{dataset.source} has {counted}: they look continuous. {_LABEL_HINT}")
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"{dataset.source} has {counted}, and the limit is {MAX_CLASSES}. {_LABEL_HINT}"
        )
    if rare and len(values) == len(dataset):
        raise InputError(f"{dataset.source} has {counted}: no class repeats. {_LABEL_HINT}")


def _warn_of_stray_labels(dataset: Dataset, values: list[Label], codes: Ints) -> None:
    """In a file, a class of one row among well-filled ones is likely a typing error or a total."""
    sizes = np.bincount(codes)
    if dataset.lines is None or (sizes >= WELL_FILLED).sum() < 2:
        return
    meanings = Counter(map(_meaning, values))
    for code in np.flatnonzero(sizes == 1)[:3].tolist():
        if meanings[_meaning(values[code])] == 1:
            place = dataset.where(_first_row(codes, code))
            warn(f"{place}: no other row has the label {values[code]!r}. Is it a class?")


def _check_same_class(dataset: Dataset, first: Label, other: Label, row: int) -> None:
    """1 and 1.0 are one class. "a" and "A", or "7" and "007", may be meant as two."""
    alike = tidied(str(first)) == tidied(str(other))
    if not alike and not all(_WHOLE.fullmatch(str(label).strip()) for label in (first, other)):
        raise InputError(
            f"{dataset.where(row)}: the label {other!r} is nearly the same as {first!r}. "
            "Spell them alike if they are one class, or rename one if they are two."
        )
