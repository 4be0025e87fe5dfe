"""Pictures of a classifier with two features: its data and its decision boundary."""

import math
from collections import Counter
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from qexec.api.classifier import Classifier
from qexec.api.predictor import AnyPredictor
from qexec.datasets.builtin import true_circles
from qexec.report.records import Record
from qexec.report.simulating import feature_limits, numeric_width, on_grid
from qexec.report.style import (
    INK,
    Picture,
    add_legend,
    class_colours,
    drawable_names,
    explained,
    new_axes,
)
from qexec.support.arrays import Floats

_MOST_NAMED_CLASSES = 24
_STRONGEST_TINT = 0.55


def data_picture(record: Record) -> Picture | None:
    """The training rows, if they have two features."""
    if not isinstance(record.trained, Classifier) or "points" not in record.sample:
        return None
    figure, axes = plane_axes(record, record.trained)
    _add_points(axes, record, 11)
    _add_key(figure, axes, record, [], [])
    shown, rows = len(record.sample["points"]), record.summary.get("train_rows")
    caption = f"{shown:,} {f'of the {rows:,} ' if rows and rows > shown else ''}training rows."
    return Picture("data", "Data", caption, figure)


def boundary_picture(record: Record) -> Picture | None:
    """The likeliest class at each point, if the model takes two features."""
    classifier = record.trained
    if not isinstance(classifier, Classifier) or numeric_width(record) != 2:
        return None
    with explained("No decision boundary."):
        xs, ys, probabilities = probability_grid(classifier, feature_limits(record))
    figure, axes = plane_axes(record, classifier)
    _shade(figure, axes, classifier, xs, ys, probabilities)
    winners = np.nan_to_num(probabilities).argmax(-1)
    for winner in np.unique(winners)[int(len(classifier.classes) == 2) :]:
        lead = probabilities[..., winner] - np.delete(probabilities, winner, -1).max(-1)
        if (lead > 0).any() and (lead < 0).any():
            axes.contour(xs, ys, np.ma.masked_invalid(lead), [0], colors=INK, linewidths=1.3)
    if "points" in record.sample:
        _add_points(axes, record, 5)
    _add_key(figure, axes, record, [Line2D([], [], color=INK)], ["decision boundary"])
    caption = "The likeliest class at each point, paler where it is less sure. Simulated exactly."
    return Picture("boundary", "Decision boundary", caption, figure)


def probability_grid(classifier: Classifier, limits: Floats) -> tuple[Floats, Floats, Floats]:
    """The xs, ys and (y, x, class) probabilities of a grid, with NaN where there are none."""
    (xs, ys), grid = on_grid(classifier, limits, classifier.decoding.probabilities)
    return xs, ys, grid


def grid_placing(xs: Floats, ys: Floats) -> dict[str, Any]:
    """The options of `imshow` that put each value of a grid on its point."""
    x, y = (xs[1] - xs[0]) / 2, (ys[1] - ys[0]) / 2
    extent = xs[0] - x, xs[-1] + x, ys[0] - y, ys[-1] + y
    return {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "bilinear"}


def plane_axes(record: Record, trained: AnyPredictor) -> tuple[Figure, Any]:
    """A square with an axis for each of the two features."""
    figure, axes = new_axes(height=4.4)
    names, limits = trained.feature_names or ("x0", "x1"), feature_limits(record)
    short = drawable_names(names, 44)
    axes.set(xlabel=short[names[0]], ylabel=short[names[1]])
    axes.set(xlim=limits[0], ylim=limits[1], box_aspect=1)
    axes.locator_params(nbins=5)
    axes.spines[:].set_visible(True)
    return figure, axes


def _shade(
    figure: Figure, axes: Any, classifier: Classifier, xs: Floats, ys: Floats, probabilities: Floats
) -> None:
    count = len(classifier.classes)
    tints = 1 - _STRONGEST_TINT * (1 - np.array([*map(to_rgb, class_colours(count))]))
    placing = grid_placing(xs, ys)
    if count == 2:
        scale = LinearSegmentedColormap.from_list("", [tints[0], (1, 1, 1), tints[1]])
        image = axes.imshow(probabilities[..., 1], cmap=scale, vmin=0, vmax=1, **placing)
        label = f"probability of {drawable_names(classifier.classes, 32)[classifier.classes[1]]}"
        figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label=label)
        return
    known = np.nan_to_num(probabilities)
    sureness = ((known.max(-1) * count - 1) / (count - 1)).clip(0, 1)[..., None]
    axes.imshow(1 - sureness * (1 - tints[known.argmax(-1)]), **placing)


def _add_points(axes: Any, record: Record, size: float) -> None:
    points = np.array(record.sample["points"])
    classes, colours = np.array(record.sample["classes"]), class_colours(len(record.classes))
    width = math.sqrt(size * float(np.clip(math.sqrt(1000 / len(points)), 1, 3)))
    # Rare classes lie on top. One colour at a time is also far quicker in a vector file.
    for at, _ in Counter(classes.tolist()).most_common():
        axes.plot(
            *points[classes == at].T, "o", ms=width, mew=0, c=colours[at], alpha=0.85, zorder=1
        )


def _add_key(
    figure: Figure, axes: Any, record: Record, handles: list[Any], labels: list[object]
) -> None:
    """The true circles, and a legend that starts with the classes."""
    circles = true_circles(record.builtin or "")
    for x, y, radius in circles:
        axes.add_patch(Circle((x, y), radius, fill=False, color=INK, ls="--", lw=1.1, zorder=4))
    if circles:
        handles = [*handles, Line2D([], [], color=INK, ls="--", lw=1.1)]
        labels = [*labels, "true boundary"]
    classes = record.classes
    if len(classes) <= _MOST_NAMED_CLASSES:
        dots = [Line2D([], [], marker="o", ls="", color=c) for c in class_colours(len(classes))]
        handles, labels = [*dots, *handles], [*classes, *labels]
    if handles:
        add_legend(figure, handles, labels)
