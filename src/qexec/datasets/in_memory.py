"""Arrays, lists and data frames. pandas is never imported."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qexec.datasets.columns import Request
from qexec.datasets.dataset import Dataset, Layout
from qexec.datasets.examples import examples_of
from qexec.datasets.table import Column, Table
from qexec.errors import InputError, listing
from qexec.support.limits import MAX_FEATURES, MAX_ROWS, check_limit

_SOURCE = Dataset.source


def from_memory(inputs: Any, labels: Any, request: Request) -> Dataset:
    """Examples from an array, a list or a data frame."""
    if hasattr(inputs, "toarray"):
        raise InputError("Sparse input is not supported. Convert it with .toarray().")
    if isinstance(inputs, Mapping):
        raise InputError(
            "Cannot read data from a dict. Put one row in a list, or columns in a data frame."
        )
    if isinstance(inputs, set | bytes) or not isinstance(inputs, Iterable):
        if not hasattr(inputs, "__array__"):
            raise InputError(
                f"Cannot read data from a {type(inputs).__name__}. "
                "Give a file, a built-in name, an array, a data frame or a list of sentences."
            )
        inputs = np.asarray(inputs)
    own = request._replace(labelled=request.labelled and labels is None)
    if hasattr(inputs, "columns"):
        keys = list(getattr(inputs, "column_names", inputs.columns))
        if len(set(keys)) < len(keys):
            raise InputError(f"The data frame's column names repeat: {listing(keys)}.")
        columns = [inputs[key] for key in keys]
        dataset = _from_columns(keys, columns, _by_position(keys, own))
    else:
        rows = np.asarray(unmasked(inputs)) if hasattr(inputs, "__array__") else list(inputs)
        dataset = _from_rows(rows, own)
    return dataset if labels is None else with_labels(dataset, labels, request)


def unmasked(values: Any) -> Any:
    """Masked cells as missing ones. NumPy would use whatever lies under the mask."""
    if isinstance(values, np.ma.MaskedArray) and np.any(values.mask):
        return np.where(values.mask, None, values.data.astype(object))  # type: ignore[call-overload]
    return values


def with_labels(dataset: Dataset, labels: Any, request: Request) -> Dataset:
    """A data set with the labels that were given beside it."""
    labels = unmasked(labels)
    # As objects, so that NumPy does not turn a list of numbers and strings into strings.
    column = np.asarray(labels) if hasattr(labels, "__array__") else np.array(labels, object)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    elif column.ndim == 2 and not request.continuous and _is_one_hot(column):
        column = np.asarray(getattr(labels, "columns", range(column.shape[1])))[column.argmax(1)]
    if column.shape != (len(dataset),):
        raise InputError(
            f"{dataset.source} has {len(dataset):,} rows, and the labels have the shape "
            f"{column.shape}. Give one label for each row."
        )
    name = getattr(labels, "name", None)
    return replace(dataset, labels=column, label_name=name if isinstance(name, str) else None)


def _is_one_hot(labels: Any) -> bool:
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def conformed(dataset: Dataset, request: Request) -> Dataset:
    """A data set whose features are checked, and in the order that the model expects."""
    _check_rows(len(dataset))
    table, names, expected = dataset.inputs, dataset.feature_names, request.expected
    if dataset.kind != "table" or (expected and expected.kind != "table"):
        return dataset
    _check_shape(table, dataset.source)
    as_trained = not expected or (
        table.shape[1] == expected.n_features
        and tuple(dataset.categories or ()) == expected.categorical
        and (
            names == expected.feature_names
            if names and expected.feature_names
            else bool(dataset.layout or not expected.layout)
        )
    )
    chosen = request.features or request.drop or request.text
    if as_trained and not chosen and table.dtype.kind in "biuf" and not np.isinf(table).any():
        return replace(dataset, inputs=table if table.dtype.kind == "f" else table.astype(float))
    columns = [Column(dataset.cells(at)) for at in range(table.shape[1])]
    own = request._replace(labelled=False, label=None)
    found = examples_of(Table(dataset.source, names, columns), own)
    kept = "inputs", "feature_names", "categories", "layout", "left_out"
    return replace(dataset, **{name: getattr(found, name) for name in kept})


def _from_rows(rows: Any, request: Request) -> Dataset:
    if isinstance(rows, np.ndarray) and rows.ndim == 0:
        _check_shape(rows, _SOURCE)
    _check_rows(len(rows))
    first, expected = rows[0], request.expected
    if isinstance(first, Mapping):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        cells = [np.fromiter((row.get(key) for row in rows), object) for key in keys]
        return _from_columns(keys, cells, _by_position(keys, request))
    if isinstance(first, str):
        if expected and expected.kind == "table" and not all(isinstance(c, str) for c in rows):
            _check_shape(np.empty(len(rows)), _SOURCE)
        return Dataset([_sentence(sentence, row) for row, sentence in enumerate(rows)])
    if not isinstance(first, list | tuple | np.ndarray | np.generic | int | float):
        return Dataset(list(rows))
    table = _as_table(rows)
    _check_shape(table, _SOURCE)
    paired = isinstance(first, tuple) and len(first) == 2 and all(isinstance(s, str) for s in first)
    as_table = request.features or request.labelled or (expected and expected.kind == "table")
    if paired and not as_table:
        pairs = [(_sentence(a, row), _sentence(b, row)) for row, (a, b) in enumerate(rows)]
        return Dataset(pairs, layout=Layout((0, 1), 2))
    if table.dtype.kind in "biuf" and (request.label is None or not request.labelled):
        return conformed(Dataset(table), request)
    return _from_columns(range(table.shape[1]), list(table.T), request)


def _from_columns(keys: Sequence[Any], columns: list[Any], request: Request) -> Dataset:
    _check_rows(len(columns[0]) if columns else 0)
    check_limit(len(columns), MAX_FEATURES + 1, "features")
    if request.labelled and request.label is None and request.expected is None:
        raise InputError("Give the labels, or name the label column with label=.")
    names = keys if all(isinstance(key, str) for key in keys) else None
    return examples_of(Table(_SOURCE, names, [*map(_column, columns)]), request)


def _column(given: Any) -> Column:
    cells = np.asarray(given)
    plain = cells if cells.dtype.kind in "biufO" else cells.astype(str).astype(object)
    return Column(plain, getattr(getattr(given, "dtype", None), "ordered", None) is False)


def _by_position(keys: Sequence[Any], request: Request) -> Request:
    """Keys that are not all text make no header. pandas counts them from 0, and qexec from 1."""
    if all(isinstance(key, str) for key in keys):
        return request
    places = {str(key): at + 1 for at, key in enumerate(keys)}

    def place(wanted: str | int) -> str | int:
        found = places.get(str(wanted), wanted)
        if not isinstance(wanted, str) and found != wanted and 1 <= wanted <= len(keys):
            raise InputError(
                f"The column {wanted} could be the one of that name or, counting from 1, the one "
                f"named {keys[wanted - 1]!r}. Give '{wanted}' for the first, or "
                f"'column {wanted}' for the second."
            )
        return found

    return request._replace(
        label=None if request.label is None else place(request.label),
        features=[*map(place, request.features)],
        drop=[*map(place, request.drop)],
        text=[*map(place, request.text)],
    )


def _sentence(cell: Any, row: int) -> str:
    if not isinstance(cell, str):
        raise InputError(f"{_SOURCE}, row {row}: expected a sentence, not {cell!r}.")
    return str(cell)


def _as_table(rows: Any) -> Any:
    try:
        table = np.asarray(rows)
    except ValueError:
        row = next((at for at, one in enumerate(rows) if np.size(one) != np.size(rows[0])), 0)
        raise InputError(f"{_SOURCE}, row {row}: the rows differ in length.") from None
    return np.array(rows, object) if table.dtype.kind in "US" else table


def _check_shape(table: Any, source: str) -> None:
    if table.ndim != 2 or not table.shape[1]:
        raise InputError(
            f"{source} has the shape {table.shape}, and must be (rows, features). Reshape your "
            "data with reshape(-1, 1) for one feature, or reshape(1, -1) for one row."
        )
    check_limit(table.shape[1], MAX_FEATURES, "features")
    if table.dtype.kind in "cmM":
        raise InputError(f"{source} holds {table.dtype} values. Features must be real numbers.")


def _check_rows(rows: int) -> None:
    if not rows:
        raise InputError("The data has no rows.")
    check_limit(rows, MAX_ROWS, "rows")
