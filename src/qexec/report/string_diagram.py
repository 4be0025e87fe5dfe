"""Drawing a string diagram from the top down."""

from collections.abc import Iterator
from itertools import accumulate, count
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from qexec.report.sketch import Sketch, text_width
from qexec.report.style import drawable, drawable_names
from qexec.text.diagram import Box, Diagram

_LEVEL = 0.4
_LEAST_COLUMN = 0.5
_WORD_PADDING = 0.35


class _BoxColumns(NamedTuple):
    box: Box
    inputs: list[int]
    outputs: list[int]
    """Columns. An output takes over an input's column while there is one."""


def diagram_figure(diagram: Diagram) -> Figure:
    """A sentence's words, wires, cups and spiders."""
    placed, order, open_columns = _columns(diagram)
    words = [at for at, item in enumerate(placed) if item.box.role == "word"]
    short = drawable_names(diagram.words, 24)
    labels = {at: short[word] for at, word in zip(words, diagram.words, strict=True)}
    x = _positions(placed, order, labels)
    sketch, ends = Sketch(), dict.fromkeys(order, _LEVEL)
    for at, (box, inputs, outputs) in enumerate(placed):
        if not (xs := [x[column] for column in inputs + outputs]):
            continue
        covered = [column for column in order if min(xs) <= x[column] <= max(xs)]
        y = min(ends[column] for column in covered) - _LEVEL
        for column in inputs:
            sketch.line((x[column], ends[column]), (x[column], y))
        if box.role == "word":
            y -= 0.15 * bool(inputs)
            width = max(max(xs) - min(xs) + 0.3, text_width(labels[at]) + 0.2)
            label = labels[at] + "†" * box.daggered
            sketch.box((min(xs) + max(xs)) / 2, y, width, label, words.index(at))
            for column, atom in zip(outputs, box.cod, strict=True):
                name = drawable(str(atom), 8)
                sketch.text(x[column] + 0.04 + text_width(name, 7) / 2, y - 0.29, name, 7)
        else:
            y = _draw_wires(sketch, box, [x[c] for c in inputs], [x[c] for c in outputs], y)
        ends |= dict.fromkeys(inputs + outputs, y)
    bottom = min(ends.values()) - _LEVEL
    for column in open_columns:
        sketch.line((x[column], ends[column]), (x[column], bottom))
    return sketch.figure()


def _columns(diagram: Diagram) -> tuple[list[_BoxColumns], list[int], list[int]]:
    """Each box's columns, all columns from left to right, and those that stay open."""
    fresh = count()
    placed = []
    order: list[int] = []
    wires: list[int] = []
    for box in diagram.shape:
        end = box.offset + len(box.dom)
        inputs = wires[box.offset : end]
        added = [next(fresh) for _ in box.cod[len(inputs) :]]
        before = order.index(wires[end]) if end < len(wires) else len(order)
        order[before:before] = added
        wires[box.offset : end] = outputs = inputs[: len(box.cod)] + added
        placed.append(_BoxColumns(box, inputs, outputs))
    return placed, order, wires


def _positions(
    placed: list[_BoxColumns], order: list[int], labels: dict[int, str]
) -> dict[int, float]:
    widths = dict.fromkeys(order, _LEAST_COLUMN)
    for at, label in labels.items():
        columns = placed[at].inputs or placed[at].outputs
        for column in columns:
            widths[column] = max(widths[column], (text_width(label) + _WORD_PADDING) / len(columns))
    rights = accumulate(widths.values())
    return {column: right - widths[column] / 2 for column, right in zip(order, rights, strict=True)}


def _draw_wires(
    sketch: Sketch, box: Box, inputs: list[float], outputs: list[float], y: float
) -> float:
    """A cup, cap, swap or spider that starts at height `y`. Gives the height at which it ends."""
    if box.role == "cup":
        sketch.line(*_arc(*inputs, y=y, rise=-0.25))
        return y
    if box.role == "cap":
        sketch.line(*_arc(*outputs, y=y, rise=0.25))
        return y
    if box.role == "swap":
        for start, end in zip(inputs, outputs[::-1], strict=True):
            sketch.line((start, y), (end, y - _LEVEL))
        return y - _LEVEL
    centre = float(np.mean(inputs or outputs)), y - _LEVEL / 2
    for point in [(at, y) for at in inputs] + [(at, y - _LEVEL) for at in outputs]:
        sketch.line(point, centre)
    sketch.dot(*centre)
    return y - _LEVEL


def _arc(*ends: float, y: float, rise: float) -> Iterator[tuple[float, float]]:
    turn = np.linspace(0, np.pi, 40)
    across = ends[0] + (ends[1] - ends[0]) * (1 - np.cos(turn)) / 2
    return zip(across, y + rise * np.sin(turn), strict=True)
