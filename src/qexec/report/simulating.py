"""Running a table model exactly for a picture, within a bound on the work."""

from collections.abc import Callable

import numpy as np

from qexec.api.opening import backend
from qexec.api.predictor import AnyPredictor
from qexec.datasets.builtin import true_circles
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.measurements.tally import Tally
from qexec.models.inference import check_runs, measure
from qexec.models.model import Encoded
from qexec.models.table_model import TableModel
from qexec.report.records import Record
from qexec.support.arrays import Floats, row_blocks
from qexec.support.randomness import Key

_FINEST_GRID, _COARSEST_GRID = {1: 400, 2: 180}, 24
# Amplitudes times gates, over all rows. Wider circuits get fewer rows.
_MOST_WORK = 2_000_000_000
_BLOCK_ANGLES = 1 << 22
Reading = Callable[[Tally], Floats]
"""Gives (rows, values)."""


def numeric_width(record: Record) -> int:
    """The number of features, if a picture can have an axis for each; otherwise 0."""
    columns = getattr(record.trained, "columns", None)
    return 0 if columns is None or columns.categorical else columns.n_features or 0


def feature_limits(record: Record) -> Floats:
    """(feature, low and high). A bare model's scaling remembers where its data lay."""
    if true_circles(record.builtin or ""):
        return np.array([[-1.0, 1.0], [-1.0, 1.0]])
    if "points" in record.sample:
        low, high = np.min(record.sample["points"], 0), np.max(record.sample["points"], 0)
        centres, reach = (low + high) / 2, (high - low) * 0.54
    else:
        assert isinstance(record.trained.model, TableModel)
        low, high = record.trained.model.scaling.span()[:, : numeric_width(record)]
        centres, reach = (low + high) / 2, (high - low) / 2
    reach = np.where(reach > 0, reach, np.maximum(abs(centres) / 10, 1))
    return np.stack([centres - reach, centres + reach], 1)


def on_grid(trained: AnyPredictor, limits: Floats, read: Reading) -> tuple[list[Floats], Floats]:
    """Each feature's steps, and the ([y,] x, value) readings there, with NaN where undefined."""

    def encoded(points: Floats) -> Encoded:
        return trained.model.encode(trained.coding.apply(Dataset(points)))

    width = len(limits)
    if trained.model.kind == "function":
        raise InputError("It needs the Python function that gave the angles.")
    rows = affordable_rows(trained, encoded(limits.T), _COARSEST_GRID**width)
    side = min(_FINEST_GRID[width], int(rows ** (1 / width)))
    steps = [np.linspace(low, high, side) for low, high in limits]
    found = readings(trained, encoded(np.stack(np.meshgrid(*steps), -1).reshape(-1, width)), read)
    return steps, found.reshape(*[side] * width, -1)


def affordable_rows(trained: AnyPredictor, like: Encoded, least: int) -> int:
    """How many rows like these a picture may simulate."""
    exact = backend()
    check_runs(trained.model, [like], exact)
    form = exact.backend.rewrite(like.templates[0]).template
    if (rows := _MOST_WORK // (len(form.gates) + 1) >> form.n_qubits) < least:
        raise InputError(
            f"Simulating {form.n_qubits} qubits at so many points would take too long."
        )
    return rows


def readings(trained: AnyPredictor, encoded: Encoded, read: Reading) -> Floats:
    """(rows, values), with NaN where an angle is undefined or nothing survives."""
    model, weights, count = trained.model, trained.weights, len(encoded.rows.shapes)
    assert isinstance(model, TableModel)
    blocks = row_blocks(count, max(1, _BLOCK_ANGLES // model.template.n_slots))
    with np.errstate(all="ignore"):
        finite = [np.isfinite(model.angles(weights, encoded.rows.take(b))).all(1) for b in blocks]
    if not len(defined := np.flatnonzero(np.concatenate(finite))):
        raise InputError("An angle is undefined at every point.")
    part = encoded._replace(rows=encoded.rows.take(defined))
    tally = measure(model, weights, [part], backend(), 0, Key(0, "picture"))
    values = np.where(tally.empty[:, None], np.nan, read(tally))
    found = np.full((count, values.shape[1]), np.nan)
    found[defined] = values
    return found
