"""Labels as they were given, and the classes that they stand for."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from qexec.datasets.cells import TRUTH, folded, is_missing, is_number, shown, tidied
from qexec.datasets.dataset import Dataset, Label
from qexec.errors import InputError, listing, warn
from qexec.formats.model_file import MAX_CLASSES
from qexec.support.arrays import Ints

WELL_FILLED = 5
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]*)([.,]0*)?")
_LABEL_HINT = "If this is not the label column, name the right one with --label."


def typed_labels(values: list[str], codes: Ints) -> Any:
    """A file's labels: integers if all are written as such, and otherwise the text as typed."""
    if all(_INTEGER.fullmatch(value) for value in values):
        return np.array([int(value) for value in values], int)[codes]
    return np.array(values, object)[codes]


def find_classes(dataset: Dataset) -> tuple[Label, ...]:
    """The classes of training data, in order. Refuses labels that do not look like classes."""
    values, codes = checked_labels(dataset)
    _check_not_measurements(dataset, values)
    spellings: dict[Any, list[int]] = defaultdict(list)
    for code, value in enumerate(values):
        spellings[meaning(value)].append(code)
    kept = []
    for first, *others in spellings.values():
        pairs = [(values[first], values[other], first_row(codes, other)) for other in others]
        kept += [values[first], *(pair[1] for pair in pairs if _are_two(dataset, *pair))]
    if len(dataset) == 1:
        raise InputError(
            f"{dataset.source} has only one row or a header, so at most one class. "
            "Training needs rows of two or more."
        )
    if len(kept) < 2:
        raise InputError(
            f"{dataset.source} has only one class, {values[0]!r}, and training needs two or more. "
            + _LABEL_HINT
        )
    _warn_of_stray_labels(dataset, values, codes)
    return tuple(
        sorted(kept, key=lambda v: (1, v) if isinstance(meaning(v), str) else (0, meaning(v)))
    )


def class_indices(dataset: Dataset, classes: Sequence[Label]) -> Ints:
    """The position of each row's label among `classes`."""
    values, codes = checked_labels(dataset, classes)
    exact = {label: position for position, label in enumerate(classes)}
    alike = {meaning(label): position for label, position in reversed(exact.items())}
    found = np.array([exact.get(value, alike.get(meaning(value), -1)) for value in values], int)
    indices: Ints = found[codes]
    if (found < 0).any():
        row = int(np.argmax(indices < 0))
        raise InputError(
            f"{dataset.where(row)}: the label {values[codes[row]]!r} is not one of the "
            f"classes in the training data, which are {listing(classes)}."
        )
    return indices


def are_classes(cells: Iterable[str], classes: Sequence[Label]) -> bool:
    """Whether every cell names one of the classes."""
    meanings = {meaning(label) for label in classes}
    return all(meaning(cell) in meanings for cell in cells)


def meaning(label: Label) -> str | int | float:
    """Equal for labels that name one class: 1, "1" and "1.0", or "Red" and " red"."""
    if not isinstance(label, str):
        return label
    text = folded(label).replace("\N{MINUS SIGN}", "-")
    if not is_number(text) or len(text) > 100:
        return TRUTH.get(text, text)
    return int(text) if text.lstrip("+-").isdecimal() else float(text.replace(",", "."))


def _distinct(labels: Any) -> tuple[list[Any], Ints]:
    """The different labels, and each row's position among them."""
    if labels.dtype.kind in "biuf":
        values, codes = np.unique(labels, return_inverse=True)
        return values.tolist(), codes
    seen: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(seen.__getitem__, labels), int, len(labels))
    return [_plain(value) for value in seen], codes


def checked_labels(dataset: Dataset, known: Sequence[Label] = ()) -> tuple[list[Label], Ints]:
    if dataset.labels is None:
        raise InputError(f"{dataset.source} has no labels, and this needs them.")
    try:
        values, codes = _distinct(np.asarray(dataset.labels))
    except TypeError:
        raise InputError(f"{dataset.source}: each label must be one number or string.") from None
    for code, value in enumerate(values):
        if _is_absent(value, dataset.lines is not None and value not in known):
            problem = (
                f"the label is missing or not finite ({shown(str(value))}). "
                "Fill it in, or remove the rows that have none."
            )
        elif not isinstance(value, str | int | float):
            problem = f"a label must be a number or a string, not {type(value).__name__}."
        else:
            continue
        raise InputError(f"{dataset.where(first_row(codes, code))}: {problem}")
    return values, codes


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):  # They would become nanoseconds.
        return value
    return value.item() if isinstance(value, np.generic) else value


def _is_absent(value: Any, written: bool) -> bool:
    """Only a file writes a missing label as NA. In memory, that is a label like any other."""
    if isinstance(value, float):
        return not math.isfinite(value)
    if isinstance(value, str) and not written:
        return not value.strip()
    return value is None or is_missing(str(value))


def first_row(codes: Ints, code: int) -> int:
    return int(np.argmax(codes == code))


def _check_not_measurements(dataset: Dataset, values: list[Label]) -> None:
    meanings = [meaning(value) for value in values[: MAX_CLASSES + 1]]
    fractions = any(isinstance(value, float) and not value.is_integer() for value in meanings)
    rare = len(values) > max(len(dataset) // 2, 2 if fractions else 20)
    counted = f"{len(values):,} different labels in {len(dataset):,} rows"
    if fractions and (rare or len(values) > 20):
        raise InputError(
            f"{dataset.source} has {counted}: they look continuous. "
            f"To predict a number, add --task regression. {_LABEL_HINT}"
        )
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"{dataset.source} has {counted}, and the limit is {MAX_CLASSES}. "
            + "To predict a number, add --task regression. " * (str not in map(type, meanings))
            + _LABEL_HINT
        )
    if rare and len(values) == len(dataset):
        raise InputError(f"{dataset.source} has {counted}: no class repeats. {_LABEL_HINT}")


def check_first_label(dataset: Dataset) -> None:
    """Refuse a title or header that passed for a row, which shows as a class of its own."""
    values, codes = _distinct(dataset.labels)
    sizes = np.bincount(codes)
    if len(values) > 1 and sizes[codes[0]] == 1 and np.sort(sizes)[1] >= WELL_FILLED:
        raise InputError(
            f"{dataset.where(0)}: no other line has the label {shown(str(dataset.labels[0]))}. If "
            "this line is a header, name the label with --label; if a title, remove it; if data, "
            "move it down."
        )


def _warn_of_stray_labels(dataset: Dataset, values: list[Label], codes: Ints) -> None:
    """In a file, a class of one row among well-filled ones is likely a typing error or a total."""
    sizes = np.bincount(codes)
    if dataset.lines is None or (sizes >= WELL_FILLED).sum() < 2:
        return
    meanings = Counter(map(meaning, values))
    for code in np.flatnonzero(sizes == 1)[:3].tolist():
        if meanings[meaning(values[code])] == 1:
            place = dataset.where(first_row(codes, code))
            warn(f"{place}: no other row has the label {values[code]!r}. Is it a class?")


def _are_two(dataset: Dataset, first: Label, other: Label, row: int) -> bool:
    """1 and 1.0 are one class. "a" and "A", or "7" and "007", are two, or in a file a slip."""
    alike = tidied(str(first)) == tidied(str(other))
    two = not alike and not all(_WHOLE.fullmatch(str(label).strip()) for label in (first, other))
    if two and dataset.lines is not None:
        raise InputError(
            f"{dataset.where(row)}: the label {other!r} is nearly the same as {first!r}. "
            "Spell them alike if they are one class, or rename one if they are two."
        )
    return two
