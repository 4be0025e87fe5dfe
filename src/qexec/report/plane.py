"""Pictures of a model with two features: its data and its decision boundary."""

import math
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from qexec.api.classifier import Classifier
from qexec.api.opening import backend
from qexec.datasets.builtin import true_circles
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.models.inference import check_runs, measure
from qexec.models.model import QuantumModel
from qexec.report.records import Record
from qexec.report.style import INK, NotDrawn, Picture, add_legend, class_colours, drawable, new_axes
from qexec.support.arrays import Floats, row_blocks
from qexec.support.randomness import Key

_FINEST_GRID, _COARSEST_GRID = 180, 24
# Amplitudes times gates, over the whole grid. Wider circuits get a coarser one.
_MOST_WORK = 2e9
_MOST_NAMED_CLASSES = 24
_BLOCK_ANGLES = 1 << 22
_STRONGEST_TINT = 0.55


def data_picture(record: Record) -> Picture | None:
    """The training rows, if they have two features."""
    if "points" not in record.sample:
        return None
    figure, axes = _plane(record)
    _add_points(axes, record, 11)
    _add_key(figure, axes, record, [], [])
    shown, rows = len(record.sample["points"]), record.summary.get("train_rows")
    caption = f"{shown:,} {f'of the {rows:,} ' if rows and rows > shown else ''}training rows."
    return Picture("data", "Data", caption, figure)


def boundary_picture(record: Record) -> Picture | None:
    """The likeliest class at each point, if the model takes two features."""
    classifier = record.classifier
    if classifier.columns.n_features != 2:
        return None
    if classifier.model.kind == "function":
        raise NotDrawn("No decision boundary: it needs the Python function that gave the angles.")
    try:
        xs, ys, probabilities = probability_grid(classifier, _limits(record))
    except InputError as error:
        raise NotDrawn(f"No decision boundary. {error}") from error
    figure, axes = _plane(record)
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
    model, weights, exact = classifier.model, classifier.weights, backend()
    assert isinstance(model, QuantumModel)
    corners = model.encode(Dataset(limits.T))
    check_runs(model, [corners], exact)
    form = exact.backend.rewrite(corners.templates[0]).template
    side = min(_FINEST_GRID, math.isqrt(int(_MOST_WORK) // (len(form.gates) + 1) >> form.n_qubits))
    if side < _COARSEST_GRID:
        raise InputError(f"Simulating {form.n_qubits} qubits over a grid would take too long.")
    xs, ys = (np.linspace(low, high, side) for low, high in limits)
    encoded = model.encode(Dataset(np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2)))
    blocks = row_blocks(side**2, max(1, _BLOCK_ANGLES // corners.templates[0].n_slots))
    with np.errstate(all="ignore"):
        finite = [np.isfinite(model.angles(weights, encoded.rows.take(b))).all(1) for b in blocks]
    defined = np.flatnonzero(np.concatenate(finite))
    grid = np.full((side**2, len(classifier.classes)), np.nan)
    if len(defined):
        part = encoded._replace(rows=encoded.rows.take(defined))
        tally = measure(model, weights, [part], exact, 0, Key(0, "boundary"))
        found = classifier.decoding.probabilities(tally)
        grid[defined] = np.where(tally.empty[:, None], np.nan, found)
    return xs, ys, grid.reshape(side, side, -1)


def _limits(record: Record) -> Floats:
    """(feature, low and high). A bare model's scaling remembers where its data lay."""
    if true_circles(record.builtin or ""):
        return np.array([[-1.0, 1.0], [-1.0, 1.0]])
    if "points" in record.sample:
        low, high = np.min(record.sample["points"], 0), np.max(record.sample["points"], 0)
        centres, reach = (low + high) / 2, (high - low) * 0.54
    else:
        low, high = record.classifier.model.scaling.span()  # type: ignore[attr-defined]
        centres, reach = (low + high) / 2, (high - low) / 2
    reach = np.where(reach > 0, reach, np.maximum(abs(centres) / 10, 1))
    return np.stack([centres - reach, centres + reach], 1)


def _plane(record: Record) -> tuple[Figure, Any]:
    figure, axes = new_axes(height=4.4)
    names, limits = record.classifier.feature_names or ("x0", "x1"), _limits(record)
    axes.set(xlabel=drawable(names[0], 44), ylabel=drawable(names[1], 44))
    axes.set(xlim=limits[0], ylim=limits[1], box_aspect=1)
    axes.locator_params(nbins=5)
    axes.spines[:].set_visible(True)
    return figure, axes


def _shade(
    figure: Figure, axes: Any, classifier: Classifier, xs: Floats, ys: Floats, probabilities: Floats
) -> None:
    count = len(classifier.classes)
    tints = 1 - _STRONGEST_TINT * (1 - np.array([*map(to_rgb, class_colours(count))]))
    x, y = (xs[1] - xs[0]) / 2, (ys[1] - ys[0]) / 2
    placing = {"extent": (xs[0] - x, xs[-1] + x, ys[0] - y, ys[-1] + y), "origin": "lower"}
    placing |= {"aspect": "auto", "interpolation": "bilinear"}
    if count == 2:
        scale = LinearSegmentedColormap.from_list("", [tints[0], (1, 1, 1), tints[1]])
        image = axes.imshow(probabilities[..., 1], cmap=scale, vmin=0, vmax=1, **placing)
        label = f"probability of {drawable(classifier.classes[1])}"
        figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label=label)
        return
    known = np.nan_to_num(probabilities)
    sureness = ((known.max(-1) * count - 1) / (count - 1)).clip(0, 1)[..., None]
    axes.imshow(1 - sureness * (1 - tints[known.argmax(-1)]), **placing)


def _add_points(axes: Any, record: Record, size: float) -> None:
    points = np.array(record.sample["points"])
    colours = np.array(class_colours(len(record.classifier.classes)))[record.sample["classes"]]
    area = size * float(np.clip(math.sqrt(1000 / len(points)), 1, 3))
    axes.scatter(*points.T, s=area, c=colours, linewidths=0, alpha=0.85)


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
    classes = record.classifier.classes
    if len(classes) <= _MOST_NAMED_CLASSES:
        dots = [Line2D([], [], marker="o", ls="", color=c) for c in class_colours(len(classes))]
        handles, labels = [*dots, *handles], [*classes, *labels]
    if handles:
        add_legend(figure, handles, labels)
