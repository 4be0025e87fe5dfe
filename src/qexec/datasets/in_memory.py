"""Arrays, lists and data frames. pandas is never imported."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from qexec.datasets.cells import is_number, shown
from qexec.datasets.columns import TEXT_NAMES, Heading, Request, choose_features, choose_text
from qexec.datasets.dataset import Dataset
from qexec.datasets.text_records import SAMPLE
from qexec.errors import InputError, listing
from qexec.support.arrays import Floats
from qexec.support.limits import MAX_FEATURES, MAX_ROWS, check_limit

_SOURCE = Dataset.source


def from_memory(inputs: Any, labels: Any, request: Request) -> Dataset:
    """Examples from an array, a list or a data frame."""
    if hasattr(inputs, "toarray"):
        raise InputError("Sparse input is not supported. Convert it with .toarray().")
    if isinstance(inputs, Mapping | set | bytes) or not isinstance(inputs, Iterable):
        if not hasattr(inputs, "__array__"):
            raise InputError(
                f"Cannot read data from a {type(inputs).__name__}. "
                "Give a file, a built-in name, an array, a data frame or a list of sentences."
            )
        inputs = np.asarray(inputs)
    if hasattr(inputs, "columns"):
        own = request._replace(labelled=request.labelled and labels is None)
        dataset = _from_frame(inputs, own)
    else:
        rows = np.asarray(unmasked(inputs)) if hasattr(inputs, "__array__") else list(inputs)
        dataset = _from_rows(rows, request)
    return dataset if labels is None else with_labels(dataset, labels)


def unmasked(values: Any) -> Any:
    """Masked cells as missing ones. NumPy would use whatever lies under the mask."""
    if isinstance(values, np.ma.MaskedArray) and np.any(values.mask):
        return np.where(values.mask, None, values.data.astype(object))  # type: ignore[call-overload]
    return values


def with_labels(dataset: Dataset, labels: Any) -> Dataset:
    """A data set with the labels that were given beside it."""
    labels = unmasked(labels)
    # As objects, so that NumPy does not turn a list of numbers and strings into strings.
    column = np.asarray(labels) if hasattr(labels, "__array__") else np.array(labels, object)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.shape != (len(dataset),):
        raise InputError(
            f"{dataset.source} has {len(dataset):,} rows, and the labels have the shape "
            f"{column.shape}. Give one label for each row."
        )
    name = getattr(labels, "name", None)
    return replace(dataset, labels=column, label_name=name if isinstance(name, str) else None)


def conformed(dataset: Dataset, request: Request) -> Dataset:
    """A data set whose features are checked, and in the order that the model expects."""
    _check_rows(len(dataset))
    if dataset.kind != "table" or (request.expected and request.expected.kind != "table"):
        return dataset
    table, names = _numbers(dataset.inputs, dataset.source), dataset.feature_names
    expected = request.expected
    if expected and expected.feature_names and names:
        heading = Heading(dataset.source, names, len(names), lambda at: table[:SAMPLE, at].tolist())
        order = choose_features(heading, Request(None, False, expected)).inputs
        table = table if order == list(range(len(names))) else table[:, order]
        names = expected.feature_names
    elif expected and expected.n_features not in (None, table.shape[1]):
        raise InputError(
            f"{dataset.source} has {table.shape[1]} features, "
            f"and the model was trained on {expected.n_features}."
        )
    return replace(dataset, inputs=table, feature_names=names)


def _from_rows(rows: Any, request: Request) -> Dataset:
    if isinstance(rows, np.ndarray) and rows.ndim == 0:
        return Dataset(_numbers(rows, _SOURCE))
    _check_rows(len(rows))
    first = rows[0]
    if isinstance(first, str):
        return Dataset(_sentences(rows))
    if not isinstance(first, list | tuple | np.ndarray | np.generic | int | float):
        return Dataset(list(rows))
    if request.expected and request.expected.kind == "sentences" and np.shape(first) == (1,):
        return Dataset(_sentences([row[0] for row in rows]))
    return conformed(Dataset(_as_table(rows)), request)


def _from_frame(frame: Any, request: Request) -> Dataset:
    keys = list(frame.columns)
    _check_rows(len(frame))
    names = keys if all(isinstance(key, str) for key in keys) else None
    if len(set(keys)) < len(keys):
        raise InputError(f"The data frame's column names repeat: {listing(keys)}.")
    columns = [np.asarray(frame[key]) for key in keys]
    heading = Heading(_SOURCE, names, len(keys), lambda at: columns[at][:SAMPLE].tolist())
    if request.labelled and request.label is None and request.expected is None:
        raise InputError("Give the labels, or name the data frame's label column with label=.")
    if _has_sentences(heading, request):
        choice = choose_text(heading, request)
        inputs: Any = _sentences(columns[choice.inputs[0]])
    else:
        choice = choose_features(heading, request)
        table = np.stack([_stackable(columns[at]) for at in choice.inputs], 1)
        inputs = _numbers(table, _SOURCE, [keys[at] for at in choice.inputs])
    labels = None if choice.label is None else columns[choice.label]
    return Dataset(inputs, labels, choice.feature_names, choice.label_name)


def _stackable(column: Any) -> Any:
    return column if column.dtype.kind in "biuf" else column.astype(str).astype(object)


def _has_sentences(heading: Heading, request: Request) -> bool:
    """Text, with no numeric column beside it that would go unused."""
    if request.expected:
        return request.expected.kind == "sentences"
    if not heading.width:
        raise InputError("The data frame has no columns.")
    label = heading.find(request.label) if isinstance(request.label, str) else None
    inputs = [at for at in heading.data_columns() if at != label]
    texts = [at for at in inputs if isinstance(heading.sample(at)[0], str)]
    texts = [at for at in texts if not is_number(heading.sample(at)[0].strip())]
    named = any(heading.find(name) in texts for name in TEXT_NAMES)
    return named or len(inputs) == len(texts) == 1


def _sentences(rows: Any) -> list[str]:
    for row, sentence in enumerate(rows):
        if not isinstance(sentence, str) or not sentence.strip():
            raise InputError(f"{_SOURCE}, row {row}: expected a sentence, not {sentence!r}.")
    return [str(sentence) for sentence in rows]


def _as_table(rows: Any) -> Any:
    try:
        return np.asarray(rows)
    except ValueError:
        row = next((at for at, one in enumerate(rows) if np.size(one) != np.size(rows[0])), 0)
        raise InputError(f"{_SOURCE}, row {row}: the rows differ in length.") from None


def _numbers(table: Any, source: str, names: list[Any] | None = None) -> Floats:
    if table.ndim != 2 or not table.shape[1]:
        raise InputError(
            f"{source} has the shape {table.shape}, and must be (rows, features). Reshape your "
            "data with reshape(-1, 1) for one feature, or reshape(1, -1) for one row."
        )
    check_limit(table.shape[1], MAX_FEATURES, "features")
    if table.dtype.kind in "cmM":
        raise InputError(f"{source} holds {table.dtype} values. Features must be real numbers.")
    try:
        numbers: Floats = table if table.dtype.kind == "f" else table.astype(float)
    except (TypeError, ValueError, OverflowError):
        numbers = np.vectorize(_number_or_nan, otypes=[float])(table)
    finite = np.isfinite(numbers)
    if not finite.all():
        row, column = np.unravel_index(np.argmin(finite), finite.shape)
        raise InputError(
            f"{source}, row {row}, column {repr(names[column]) if names else column}: "
            f"{shown(str(table[row, column]))} is not a finite number. "
            "Features may not be NaN, inf or text."
        )
    return numbers


def _number_or_nan(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _check_rows(rows: int) -> None:
    if not rows:
        raise InputError("The data has no rows.")
    check_limit(rows, MAX_ROWS, "rows")
