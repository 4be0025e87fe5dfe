"""Pictures of a regression: its fitted function, and its predictions against the truth."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from qexec.api.regressor import Regressor
from qexec.measurements.tally import Tally
from qexec.report.plane import grid_placing, plane_axes
from qexec.report.records import Record
from qexec.report.simulating import (
    affordable_rows,
    feature_limits,
    numeric_width,
    on_grid,
    readings,
)
from qexec.report.style import COLOURS, INK, Picture, add_legend, drawable, explained, new_axes
from qexec.report.wording import title
from qexec.support.arrays import Floats
from qexec.training.run_folder import RunFolder

_MOST_ROWS, _LEAST_ROWS = 2000, 24


def fit_picture(record: Record) -> Picture | None:
    """The prediction at each point, if the model takes one number or two."""
    regressor = record.trained
    if not isinstance(regressor, Regressor) or numeric_width(record) not in (1, 2):
        return None
    with explained("No picture of the fitted function."):
        steps, values = on_grid(regressor, feature_limits(record), partial(_values, regressor))
    draw = _curve if len(steps) == 1 else _surface
    caption = "The prediction at each point, simulated exactly."
    if len(steps) == 2 and "points" in record.sample:
        caption += " Each training row has its target's colour, and stands out where they differ."
    return Picture(
        "fit", "Fitted function", caption, draw(record, regressor, steps, values[..., 0])
    )


def predictions_picture(record: Record) -> Picture | None:
    """Predicted against true values, on the test rows or else the training rows of a table."""
    regressor, name = record.trained, record.splits[0]
    if not isinstance(regressor, Regressor) or record.fit is None:
        return None
    if regressor.columns.kind != "table" or regressor.model.kind == "function":
        return None
    if not (record.path / "data.npz").exists():
        return None
    encoded, targets, _ = RunFolder(record.path).read_splits(regressor.takes)[name]
    with explained("No picture of the predictions."):
        first = encoded._replace(rows=encoded.rows.take(np.zeros(1, int)))
        count = min(affordable_rows(regressor, first, _LEAST_ROWS), len(targets), _MOST_ROWS)
        rows = np.linspace(0, len(targets) - 1, count).astype(int)
        some = encoded._replace(rows=encoded.rows.take(rows))
        predicted = readings(regressor, some, partial(_values, regressor))[:, 0]
    true = regressor.scaling.centre + regressor.scaling.reach * targets[rows]
    figure, axes = new_axes(height=4.4)
    axes.plot(true, predicted, "o", color=COLOURS[0], ms=3.5, mew=0, alpha=0.6)
    ends = [np.nanmin([true, predicted]), np.nanmax([true, predicted])]
    axes.plot(ends, ends, "--", color=INK, linewidth=1.1)
    label = _target(regressor)
    axes.set(xlabel=f"true {label}", ylabel=f"predicted {label}", box_aspect=1)
    caption = f"{count:,} {f'of the {len(targets):,} ' * (count < len(targets))}"
    caption += f"{title(f'{name}_rows')}, simulated exactly. On the dashed line they are right."
    return Picture("predictions", "Predicted against true", caption, figure)


def _values(regressor: Regressor, tally: Tally) -> Floats:
    return regressor.scaling.values(tally)[:, None]


def _target(regressor: Regressor) -> str:
    return drawable(regressor.label_name or "target")


def _curve(record: Record, regressor: Regressor, steps: list[Floats], values: Floats) -> Figure:
    figure, axes = new_axes(height=4.2)
    handles: list[Line2D] = axes.plot(steps[0], values, color=COLOURS[1], linewidth=1.8, zorder=3)
    if "points" in record.sample:
        points = np.ravel(record.sample["points"]), record.sample["targets"]
        handles += axes.plot(*points, "o", color=COLOURS[0], ms=3.5, mew=0, alpha=0.6)
    (name,) = regressor.feature_names or ("x0",)
    axes.set(xlabel=drawable(name, 44), ylabel=_target(regressor), xlim=steps[0][[0, -1]])
    add_legend(figure, handles, ["prediction", "training rows"][: len(handles)])
    return figure


def _surface(record: Record, regressor: Regressor, steps: list[Floats], values: Floats) -> Figure:
    figure, axes = plane_axes(record, regressor)
    image = axes.imshow(values, cmap="viridis", **grid_placing(*steps))
    if "points" in record.sample:
        # A wild target must not take up the whole scale.
        centre, reach, _ = regressor.scaling
        targets = np.clip(record.sample["targets"], centre - reach, centre + reach)
        low, high = image.get_clim()
        image.set_clim(min(low, targets.min()), max(high, targets.max()))
        marks = {"s": 14 if len(targets) < 500 else 7, "edgecolors": "white", "linewidths": 0.3}
        points = np.transpose(record.sample["points"])
        axes.scatter(*points, c=targets, cmap=image.cmap, norm=image.norm, **marks)
    figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label=_target(regressor))
    return figure
