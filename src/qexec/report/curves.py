"""Cost and survival as training went on."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from qexec.report.groups import Group
from qexec.report.style import COLOURS, FAINT, MUTED, Picture, add_legend, drawable, new_axes
from qexec.report.wording import with_error
from qexec.support.arrays import Floats
from qexec.support.display import NO_LOSS

_WIDEST_LINEAR_RATIO, _WIDEST_LINEAR_COSTS = 10, 50


class Curve(NamedTuple):
    x: Floats
    median: Floats
    least: Floats
    most: Floats


def curve(group: Group, x: str, y: str) -> Curve:
    """One column of a group's histories against another, over the runs that have each step."""
    histories = [record.history for record in group.records if record.history]
    length = max((len(history[y]) for history in histories), default=0)
    xs, ys = np.full((2, len(histories), length), np.nan)
    for row, history in enumerate(histories):
        xs[row, : len(history[x])], ys[row, : len(history[y])] = history[x], history[y]
    known = np.isfinite(ys).any(0)
    if not known.any():
        return Curve(*np.zeros((4, 0)))
    xs, ys = xs[:, known], ys[:, known]
    along = np.maximum.accumulate(np.nanmedian(xs, 0))
    return Curve(along, np.nanmedian(ys, 0), np.nanmin(ys, 0), np.nanmax(ys, 0))


def training_pictures(groups: Sequence[Group]) -> Iterator[Picture]:
    """The cost against steps and shots, and survival, wherever the runs have them."""
    trained = [group for group in groups if len(curve(group, "step", "cost").x)]
    on_shots = [group for group in trained if curve(group, "shots", "cost").x[-1] > 0]
    lossy = [group for group in trained if (curve(group, "step", "survival").least < NO_LOSS).any()]
    named = len(groups) > 1
    spread = " Lines are medians over seeds, and bands span the seeds." * any(
        len(group.records) > 1 for group in trained
    )
    if trained:
        caption = f"The cost on each step's rows.{spread}"
        if _minimised(trained):
            caption = (
                f"The cost as each step saw it.{spread} The final estimate is measured afresh, "
                "and its bar is one standard error each way."
            )
        if any(group.settings["optimizer"] == "spsa-classic" for group in trained):
            caption += " spsa-classic measures it at its probes, away from the weights."
        if len({(g.settings["cost"], g.settings.get("observable")) for g in trained}) > 1:
            caption += " The runs use different costs, so their heights do not compare."
        yield Picture("cost-steps", "Cost against steps", caption, _costs(trained, "step", named))
    if on_shots:
        caption = "The same costs, against all the shots spent so far."
        caption += " Those of the final estimate are not counted." * _minimised(trained)
        caption += " Exact runs spend none, and are left out." * (len(on_shots) < len(trained))
        yield Picture("cost-shots", "Cost against shots", caption, _costs(on_shots, "shots", named))
    if lossy:
        figure, axes = _lines(lossy, "step", "survival")
        axes.set_ylabel("survival")
        if named:
            add_legend(figure, *_entries(lossy))
        caption = f"The share of each step's shots that passed post-selection.{spread}"
        yield Picture("survival-steps", "Survival against steps", caption, figure)


def _costs(groups: Sequence[Group], x: str, named: bool) -> Figure:
    figure, axes = _lines(groups, x, "cost")
    costs = {str(group.settings["cost"]) for group in groups}
    has_name = len(costs) == 1 and min(costs).replace("-", "").isalpha()
    name = f"{drawable(min(costs))} cost" if has_name else "cost"
    axes.set_ylabel(("energy" if costs == {"energy"} else "cost") if _minimised(groups) else name)
    handles, labels = _entries(groups) if named else ([], [])
    validated = [(g, found) for g in groups if len((found := curve(g, x, "validation_cost")).x)]
    for group, found in validated:
        colour = group.colour if named else COLOURS[1]
        axes.plot(found.x, found.median, "--", color=colour, marker=_marker(found), linewidth=1.4)
    if validated:
        training, validation = (MUTED, MUTED) if named else (groups[0].colour, COLOURS[1])
        handles += [Line2D([], [], color=training), Line2D([], [], color=validation, ls="--")]
        labels += ["training", "validation"]
    for group in (scored := [group for group in groups if len(group.values("cost"))]):
        end, cost = curve(group, x, "cost").x[-1], np.median(group.values("cost"))
        axes.scatter(end, cost, s=36, c=group.colour, marker="D", edgecolors="white", zorder=3)
        if _minimised(groups) and (error := np.median(group.minima[1])):
            axes.errorbar(end, cost, error, color=group.colour, capsize=4, linewidth=1.2, zorder=4)
    if scored:
        handles.append(
            Line2D([], [], color=MUTED if named else scored[0].colour, marker="D", ls="")
        )
        labels.append(_final_label(scored, named))
    if handles:
        add_legend(figure, handles, labels)
    return figure


def _minimised(groups: Sequence[Group]) -> bool:
    return groups[0].records[0].trained.task == "minimum"


def _final_label(groups: Sequence[Group], named: bool) -> str:
    if not _minimised(groups):
        return "final weights"
    if named or len(groups[0].records) > 1:
        return "final estimate"
    return f"final estimate, {with_error(*groups[0].minima[:, 0])}"


def _lines(groups: Sequence[Group], x: str, y: str) -> tuple[Figure, Any]:
    figure, axes = new_axes(height=3.7)
    shade, ends = min(0.15, 0.5 / min(len(groups), len(COLOURS))), []
    for group in sorted(groups, key=lambda group: group.colour != FAINT):
        found = curve(group, x, y)
        ends.append(found.x[-1])
        if len(group.records) > 1 and group.colour != FAINT:
            axes.fill_between(found.x, found.least, found.most, fc=group.colour, alpha=shade)
        axes.plot(found.x, found.median, color=group.colour, marker=_marker(found), linewidth=1.4)
    finals = [value for group in groups for value in group.values(y)]
    if y == "cost" and _minimised(groups):  # An energy's zero means nothing.
        axes.ticklabel_format(axis="y", useOffset=False)
    elif y == "cost" and _falls_far(groups, axes.dataLim.ymin, axes.dataLim.ymax):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.update_datalim([(ends[0], value) for value in (0, *finals)])
        axes.autoscale_view()
        axes.set_ylim(bottom=0 if axes.dataLim.ymin >= 0 else None)
    _scale_x(axes, x, max(ends) > _WIDEST_LINEAR_RATIO * min(ends))
    axes.grid(axis="y")
    return figure, axes


def _falls_far(groups: Sequence[Group], least: float, most: float) -> bool:
    """Whether a regression's errors need a log scale. On shots their estimates may be negative."""
    positive = min([least, *(cost for group in groups for cost in group.values("cost"))]) > 0
    regression = groups[0].records[0].trained.task == "regression"
    return regression and positive and most > _WIDEST_LINEAR_COSTS * least


def _scale_x(axes: Any, name: str, logarithmic: bool) -> None:
    if logarithmic:
        axes.set(xscale="log", xlabel=f"{name}, on a log scale")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set(xlim=(0, None), xlabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(usetex=False, useMathText=False))


def _marker(found: Curve) -> str:
    return "." if len(found.x) <= 12 else ""


def _entries(groups: Sequence[Group]) -> tuple[list[Any], list[str]]:
    entries = [(group.colour, group.label) for group in groups if group.colour != FAINT]
    if others := len(groups) - len(entries):
        entries.append((FAINT, f"{others} more, which trained less well"))
    handles = [Line2D([], [], color=colour, linewidth=2) for colour, _ in entries]
    return handles, [label for _, label in entries]
