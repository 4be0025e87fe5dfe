"""From the values that a user gives for symbols to a batch of angles."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from qexec.circuits.recent import Recalled
from qexec.datasets.in_memory import unmasked
from qexec.errors import InputError, listing
from qexec.measurements.request import Batch
from qexec.support.arrays import Array, is_traced, namespace
from qexec.support.limits import MAX_ROWS, check_limit
from qexec.support.qiskit_objects import by_name, is_several, names_of


def batch_of(recalled: Recalled, values: Mapping[Any, Any]) -> Batch:
    normal = recalled.normal
    per_row, shared = _columns(values)
    row_names, shared_names = (
        tuple(n for names in part for n in names) for part in (per_row, shared)
    )
    _check_names(row_names + shared_names, normal.symbols)
    lengths = {names[0]: len(array) for names, array in per_row.items()}
    rows = next(iter(lengths.values()), 1)
    if odd := [name for name, length in lengths.items() if length != rows]:
        raise InputError(
            f"Symbol {next(iter(lengths))!r} has {rows} values, but {odd[0]!r} has "
            f"{lengths[odd[0]]}. Give each symbol one value per row, or one number for all."
        )
    if not rows:
        raise InputError("The values hold no rows.")
    check_limit(rows, MAX_ROWS, "rows")
    formulas = recalled.formulas(row_names, shared_names)
    table, shapes = _joined(per_row, (rows, 0)), np.zeros(rows, np.int32)
    if is_traced(table) and formulas.columns:
        return Batch((normal.template,), shapes, table, formulas.columns)
    return Batch((normal.template,), shapes, formulas(table, _joined(shared, (0,))))


def numbers_by_name(values: Mapping[Any, Any] | None, option: str) -> dict[str, float]:
    """One finite number for each symbol, from a mapping whose keys are as for `batch_of`."""
    if values is not None and not hasattr(values, "items"):
        raise InputError(
            f"--{option} must map symbols to numbers, not be a {type(values).__name__}."
        )
    named = by_name({} if values is None else values)
    arrays = {name: _numbers(given, (name,)) for name, given in named.items()}
    if several := [name for name, array in arrays.items() if array.ndim]:
        raise InputError(f"--{option} must give {listing(several)} one number each.")
    return {name: float(array) for name, array in arrays.items()}


_Columns = dict[tuple[str, ...], Array]


def _columns(values: Mapping[Any, Any]) -> tuple[_Columns, _Columns]:
    """The (rows, symbols) arrays and the (symbols,) arrays, each under its symbols' names."""
    if not hasattr(values, "items"):
        raise InputError(
            f"values must map each symbol to its values, not be a {type(values).__name__}. Give "
            "an array its symbols as a tuple, as in {tuple(circuit.parameters): array} for Qiskit."
        )
    per_row: _Columns = {}
    shared: _Columns = {}
    for symbols, given in values.items():
        several, names = is_several(symbols), names_of(symbols)
        array = _numbers(given, names)
        array = array if several else array[..., None]
        if array.ndim not in (1, 2) or array.shape[-1] != len(names):
            raise InputError(f"The values of {listing(names)} have the shape {np.shape(given)}.")
        if names in per_row or names in shared:
            raise InputError(f"Values for {listing(names)} are given twice.")
        (per_row if array.ndim == 2 else shared)[names] = array
    return per_row, shared


def _numbers(given: Any, names: tuple[str, ...]) -> Array:
    if is_traced(given):
        return namespace(given).asarray(given)
    array = np.array(None)
    with suppress(TypeError, ValueError):
        array = np.asarray(unmasked(given))
        array = array.astype(float) if array.dtype == object else array
    if array.dtype.kind not in "biuf":
        raise InputError(f"The values of {listing(names)} must be real numbers, one per row.")
    if not np.isfinite(array).all():
        row = f" in row {np.argwhere(~np.isfinite(array))[0, 0]}" if array.ndim else ""
        raise InputError(f"A value of {listing(names)}{row} is NaN or infinite.")
    return array.astype(float, copy=False)


def _check_names(given: tuple[str, ...], symbols: tuple[str, ...]) -> None:
    if missing := sorted(set(symbols) - set(given)):
        raise InputError(f"No values for the symbols {listing(missing)}.")
    if unknown := sorted(set(given) - set(symbols)):
        raise InputError(
            f"The circuit has no symbol {listing(unknown)}. It has {listing(symbols) or 'none'}."
        )
    if len(given) > len(symbols):
        raise InputError(f"Values for {max(given, key=given.count)!r} are given twice.")


def _joined(columns: _Columns, empty: tuple[int, ...]) -> Array:
    arrays = list(columns.values()) or [np.zeros(empty)]
    return arrays[0] if len(arrays) == 1 else namespace(arrays).concatenate(arrays, axis=-1)
