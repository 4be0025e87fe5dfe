"""`qexec.kernel`: the overlaps of a circuit's states, for kernel methods."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Unpack, overload

import numpy as np

from qexec.api.opening import backend_for
from qexec.api.symbol_values import batch_of, numbers_by_name
from qexec.backends.overlaps import Overlaps, Pairs
from qexec.budget.forecast import Forecast
from qexec.budget.usage import Usage
from qexec.circuit_files.given import CircuitLike, as_pytket
from qexec.circuits.expressions import symbols_of
from qexec.circuits.recent import Recalled, recall
from qexec.datasets.in_memory import unmasked
from qexec.errors import InputError, listing, warn
from qexec.models.inputs import Columns, input_columns
from qexec.options.describing import documented
from qexec.options.keywords import KernelKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.arrays import Floats
from qexec.support.limits import check_memory
from qexec.support.randomness import Key


@overload
def kernel(
    circuit: CircuitLike,
    X: Any,
    Y: Any = None,
    *,
    values: Mapping[Any, Any] | None = None,
    dry_run: Literal[False] = False,
    **keywords: Unpack[KernelKeywords],
) -> Floats: ...
@overload
def kernel(
    circuit: CircuitLike,
    X: Any,
    Y: Any = None,
    *,
    values: Mapping[Any, Any] | None = None,
    dry_run: Literal[True],
    **keywords: Unpack[KernelKeywords],
) -> Forecast: ...
@overload
def kernel(
    circuit: CircuitLike,
    X: Any,
    Y: Any = None,
    *,
    values: Mapping[Any, Any] | None = None,
    dry_run: bool,
    **keywords: Unpack[KernelKeywords],
) -> Floats | Forecast: ...
@documented(KernelKeywords)
def kernel(
    circuit: CircuitLike,
    X: Any,
    Y: Any = None,
    *,
    values: Mapping[Any, Any] | None = None,
    dry_run: bool = False,
    **keywords: Unpack[KernelKeywords],
) -> Floats | Forecast:
    """Give the (rows of X, rows of Y) squared overlaps of the states that a circuit makes of them.

    On shots, each distinct pair of rows runs once, with `shots` shots. Equal rows give 1 for free.
    On the qujax backend, `precision` is float64 by default.

    Args:
        circuit: A unitary pytket or Qiskit circuit, or the path of a circuit file. Its inputs are
            named as for `train`.
        X: An array or a data frame of numbers, (rows, features). It is not scaled.
        Y: The same features for other rows; X by default.
        values: One number for each symbol that is not an input, such as `run.parameters`.
    """
    options = parse_keywords(KernelKeywords, keywords)
    recalled, fixed = _unitary(circuit), numbers_by_name(values, "values")
    columns, tables = _features(X, Y)
    from_file = isinstance(circuit, str | os.PathLike)
    inputs = input_columns(recalled.normal.symbols, columns, options.get("inputs"), from_file)
    _check_symbols(recalled, inputs, fixed, columns)
    angles = [_angles(recalled, inputs, fixed, *each) for each in tables.items()]
    pairs = Pairs.of(angles[0], angles[-1])
    if options.get("backend", "qujax") == "qujax":  # Near 1, float32 leaves only four digits.
        options.setdefault("precision", "float64")
    with backend_for(options, traced=True) as backend:  # So JAX's own precision is left alone.
        shots = backend.shots(options.get("shots"))
        overlaps = Overlaps(backend, recalled.normal.template, pairs, shots)
        if dry_run:
            workload = overlaps.workload if pairs.number else None
            total = backend.setup + backend.forecast(workload) if workload else Usage()
            return backend.report(total, workload, pairs=pairs.number, expected_survival=None)
        rows, others = len(pairs.left), len(pairs.right)
        check_memory(17 * rows * others, f"A {rows:,} by {others:,} kernel", "Use fewer rows.")
        return overlaps.matrix(Key(backend.seed(options.get("seed")), "kernel"))


def _unitary(circuit: CircuitLike) -> Recalled:
    recalled = recall(as_pytket(circuit), [], None)
    template = recalled.normal.template
    if found := [*template.dynamic_features, *["post-selection"] * bool(template.postselect)]:
        raise InputError(
            f"A kernel needs a unitary circuit, and this one has a {found[0]}. Remove it; "
            "final measurements may stay."
        )
    return recalled


def _features(X: Any, Y: Any) -> tuple[Columns, dict[str, list[Any]]]:
    """Each table as its columns, in X's order."""
    (names, left), (own, right) = _columns(X, "X"), _columns(X if Y is None else Y, "Y")
    if names and own:
        if missing := [name for name in names if name not in own]:
            raise InputError(f"Y lacks the columns {listing(missing)}. Give it those of X.")
        right = [right[own.index(name)] for name in names]
    if len(left) != len(right):
        raise InputError(f"X has {len(left)} features and Y has {len(right)}. Give both the same.")
    tables = {"X": left} if Y is None else {"X": left, "Y": right}
    return Columns(len(left), names or own, "X"), tables


def _columns(table: Any, source: str) -> tuple[list[str] | None, list[Any]]:
    if hasattr(table, "columns"):
        keys = list(getattr(table, "column_names", table.columns))
        if len(set(keys)) < len(keys):
            raise InputError(f"The column names of {source} repeat: {listing(keys)}.")
        names = keys if all(isinstance(key, str) for key in keys) else None
        return names, [np.asarray(table[key]) for key in keys]
    try:
        array = np.asarray(unmasked(table))
    except ValueError:
        raise InputError(f"The rows of {source} differ in length.") from None
    if array.ndim != 2:
        raise InputError(
            f"{source} has the shape {array.shape}, and must be a dense array or a data frame of "
            "(rows, features). Use reshape(-1, 1) for one feature, or reshape(1, -1) for one row."
        )
    return None, list(array.T)


def _check_symbols(
    recalled: Recalled, inputs: dict[str, int], fixed: dict[str, float], columns: Columns
) -> None:
    normal = recalled.normal
    rule = "A symbol named after a column, or x0, x1, ..., is an input, unless --inputs lists them."
    acting = {name for expression in normal.expressions for name in symbols_of(expression)}
    if not (used := {column for name, column in inputs.items() if name in acting}):
        among = listing(normal.symbols) or "its gates"
        raise InputError(f"The circuit has no input among {among}. {rule}")
    if missing := [name for name in normal.symbols if name not in inputs and name not in fixed]:
        raise InputError(f"Give the symbols {listing(missing)} their numbers in --values. {rule}")
    if twice := [name for name in fixed if name in inputs]:
        raise InputError(f"The inputs {listing(twice)} come from X. Leave them out of --values.")
    names = columns.names or [f"x{column}" for column in range(columns.width or 0)]
    if unused := [name for column, name in enumerate(names) if column not in used]:
        warn(f"No angle of this circuit takes the features {listing(unused)}.")


def _angles(
    recalled: Recalled,
    inputs: dict[str, int],
    fixed: dict[str, float],
    source: str,
    table: list[Any],
) -> Floats:
    try:
        per_row = {name: table[column] for name, column in inputs.items()}
        angles: Floats = batch_of(recalled, per_row | fixed).angles
    except InputError as error:
        raise InputError(f"With {source}: {error}") from None
    if not (finite := np.isfinite(angles).all(1)).all():
        raise InputError(f"Row {np.argmin(finite)} of {source} gives an angle that is not finite.")
    return angles
