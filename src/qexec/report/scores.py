"""Pictures of the final scores: confusion, survival by row, and the main score by group."""

from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from qexec.report.groups import Group
from qexec.report.records import Record
from qexec.report.style import (
    COLOURS,
    INK,
    MOST_ROWS,
    MUTED,
    Picture,
    add_legend,
    axes_with_rows,
    drawable_names,
    new_axes,
)
from qexec.report.wording import title
from qexec.support.display import NO_LOSS

_MOST_NUMBERED_CLASSES = 12
_MOST_NAMED_CLASSES = 32


def confusion_picture(record: Record) -> Picture | None:
    """True against predicted classes, on the test rows or else the training rows."""
    if not record.confusion:
        return None
    split = "test" if "test" in record.confusion else "train"
    counts, classes = record.confusion[split], record.classes
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure, axes = new_axes(height=3.9 if len(classes) <= 6 else 5)
    shading = {"cmap": "Blues", "vmin": 0, "vmax": 1}
    if len(classes) <= _MOST_NAMED_CLASSES:  # Squares stay sharp in a vector file.
        axes.pcolormesh(*[range(len(classes))] * 2, shares, **shading)
        axes.set(aspect=1, ylim=(len(classes) - 0.5, -0.5))
    else:
        axes.imshow(shares, interpolation="nearest", **shading)
    ticks = range(0, len(classes), -(-len(classes) // _MOST_NAMED_CLASSES))
    names = [*drawable_names(classes, 20).values()][:: ticks.step]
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
    if record.trained.task == "minimum" or not (record.survival < NO_LOSS).any():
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


def scores_picture(groups: Sequence[Group]) -> Picture | None:
    """Each run's test score by group, or its training score if no run has a test."""
    task = groups[0].records[0].task
    tested = any(len(group.values(f"test_{task.score}")) for group in groups)
    key = f"{'test' if tested else 'train'}_{task.score}"
    scored = [group for group in groups if len(group.values(key))]
    if not 0 < len(scored) <= MOST_ROWS:
        return None
    figure, axes = axes_with_rows([group.label for group in scored], title(key))
    marks = {"a run": ("o", MUTED), "median": ("|", INK)}
    for row, group in enumerate(scored):
        values = group.values(key)
        axes.plot(values, [row] * len(values), "o", color=group.colour, alpha=0.65, mew=0)
        axes.plot(np.median(values), row, "|", color=INK, markersize=13, mew=1.6)
        for reference in task.references:
            if len(theirs := group.values(reference)):
                marker = "x" if reference == "majority_accuracy" else "^"
                axes.plot(np.median(theirs), row, marker, color=MUTED, mfc="none")
                marks[title(reference)] = marker, MUTED
    handles = [Line2D([], [], marker=m, color=colour, ls="") for m, colour in marks.values()]
    for handle in handles[2:]:
        handle.set_markerfacecolor("none")
    add_legend(figure, handles, [*marks])
    name = title(task.score)
    caption = f"Each run's final {name}, beside what simpler methods score on the same rows."
    return Picture(task.score, name[0].upper() + name[1:], caption, figure, True)
