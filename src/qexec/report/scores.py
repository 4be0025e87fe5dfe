"""Pictures of the final scores: confusion, survival by row, and accuracy by group."""

from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from qexec.report.groups import Group
from qexec.report.records import Record
from qexec.report.style import COLOURS, INK, MUTED, Picture, add_legend, drawable, new_axes
from qexec.support.display import NO_LOSS

_MOST_NUMBERED_CLASSES = 12
_MOST_NAMED_CLASSES = 32
_MOST_ACCURACY_ROWS = 120


def confusion_picture(record: Record) -> Picture | None:
    """True against predicted classes, on the test rows or else the training rows."""
    if not record.confusion:
        return None
    split = "test" if "test" in record.confusion else "train"
    counts, classes = record.confusion[split], record.classifier.classes
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure, axes = new_axes(height=3.9 if len(classes) <= 6 else 5)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ticks = range(0, len(classes), -(-len(classes) // _MOST_NAMED_CLASSES))
    names = [drawable(classes[at], 20) for at in ticks]
    size = 10 if len(classes) <= 6 else 7
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    crowded = max(map(len, names)) * len(names) > 36
    axes.set_xticks(ticks, names, color=INK, size=size, **(slanted if crowded else {}))
    axes.set_yticks(ticks, names, color=INK, size=size)
    axes.set(xlabel="predicted", ylabel="true")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(classes) <= _MOST_NUMBERED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else INK
            axes.text(column, row, f"{count:,}", ha="center", va="center", c=colour, size=size + 1)
    caption = (
        f"The {counts.sum():,} {'test' if split == 'test' else 'training'} rows, on the run's own "
        "backend. The shade is the share of the true class."
    )
    if (empty := record.summary[f"{split}_rows"] - counts.sum()) > 0:
        caption += f" Another {empty:,} had no survivors, and count as wrong."
    return Picture("confusion", "Confusion matrix", caption, figure)


def survival_picture(record: Record) -> Picture | None:
    """Each row's survival, if post-selection loses any shots."""
    if not (record.survival < NO_LOSS).any():
        return None
    figure, axes = new_axes(height=3.7)
    edges = np.linspace(0, 1, len(record.survival) + 1)
    axes.stairs(record.survival, edges, fill=True, color=COLOURS[0], alpha=0.75)
    axes.set(xlabel="rows, from the lowest survival", ylabel="survival", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    caption = (
        "Each scored row's share of shots that passed post-selection, with the final weights: "
        f"median {np.median(record.survival):.3g}, lowest {record.survival.min():.3g}."
    )
    return Picture("survival-rows", "Survival by row", caption, figure)


def accuracy_picture(groups: Sequence[Group]) -> Picture | None:
    """Each run's test accuracy by group, or its training accuracy if no run has a test."""
    split = "test" if any(len(group.values("test_accuracy")) for group in groups) else "train"
    scored = [group for group in groups if len(group.values(f"{split}_accuracy"))]
    if not 0 < len(scored) <= _MOST_ACCURACY_ROWS:
        return None
    figure, axes = new_axes(10.5, 1.0 + 0.24 * len(scored))
    for row, group in enumerate(scored):
        values = group.values(f"{split}_accuracy")
        axes.plot(values, [row] * len(values), "o", color=group.colour, alpha=0.65, mew=0)
        axes.plot(np.median(values), row, "|", color=INK, markersize=13, mew=1.6)
        axes.plot(np.median(group.values("majority_accuracy")), row, "x", color=MUTED)
    axes.set_yticks(range(len(scored)), [drawable(g.label, 72) for g in scored], c=INK, size=9)
    name = "test" if split == "test" else "training"
    axes.set(xlabel=f"{name} accuracy", ylim=(len(scored) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.grid()
    marks = [("o", MUTED), ("|", INK), ("x", MUTED)]
    handles = [Line2D([], [], marker=marker, color=colour, ls="") for marker, colour in marks]
    add_legend(figure, handles, ["a run", "median", "majority class"])
    caption = "Each run's final accuracy, beside always guessing the commonest class."
    return Picture("accuracy", "Accuracy", caption, figure, True)
