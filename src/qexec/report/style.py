"""How pictures look: their colours, fonts, legends and labels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, font_manager, style
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from qexec.errors import QexecError
from qexec.support.display import escaped

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6a3d9a", "#8c564b", "#8a9a00", "#222222"),
)
FAINT, INK, MUTED = "#c3c8cf", "#1f2933", "#66707c"

_LEGEND_LETTERS = 76
_FONTS = (
    *("DejaVu Sans", "Noto Sans CJK JP", "Hiragino Sans", "PingFang SC"),
    *("Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS"),
)


class Picture(NamedTuple):
    name: str
    """Of its file, without the ending."""
    title: str
    caption: str
    figure: Figure
    wide: bool = False


class NotDrawn(QexecError):
    """Says, in a sentence for the page, why a picture is missing."""


def report_style() -> AbstractContextManager[None]:
    """The context to make and save figures in. With mathtext off, a `$` in a label is a `$`."""
    own = {
        "text.parse_math": False,
        "font.family": list(_installed_fonts()),
        "font.size": 10,
        "text.color": INK,
        "axes.labelcolor": INK,
        "axes.edgecolor": MUTED,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "grid.color": "#e6e9ed",
        "legend.frameon": False,
        "legend.fontsize": 9,
    }
    return style.context(["default", own])


def new_axes(width: float = 5.6, height: float = 4.0) -> tuple[Figure, Any]:
    """A figure of this size in inches, and its one set of axes."""
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[object]) -> None:
    """Add a legend below the axes, which keep their size. A label may start with `_`."""
    texts = [drawable(label, 72) for label in labels]
    columns = len(texts)
    while columns > 1 and _legend_letters(texts, columns) > _LEGEND_LETTERS:
        columns -= 1
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(texts) // columns))
    figure.legend(handles, texts, loc="outside lower center", ncols=columns)


def _legend_letters(texts: list[str], columns: int) -> int:
    """The width of a legend, in which a column's mark and gap take about eight letters."""
    return sum(int(part.max()) + 8 for part in np.array_split([*map(len, texts)], columns))


def class_colours(count: int) -> list[str]:
    """A distinct colour for each class."""
    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return [to_hex(colormaps["turbo"]((at + 0.5) / count)) for at in range(count)]


def drawable(value: object, most: int = 32) -> str:
    """Text for a plot: short, and with escapes for the characters that no font has."""
    text = escaped(value, lambda character: character.isprintable() and _has_glyph(character))
    tail = (most - 1) // 2
    return text if len(text) <= most else f"{text[: most - 1 - tail]}…{text[-tail:]}"


@cache
def _installed_fonts() -> tuple[str, ...]:
    installed = set(font_manager.get_font_names())
    return tuple(name for name in _FONTS if name in installed)


@cache
def _has_glyph(character: str) -> bool:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in _installed_fonts())
    return any(font.get_char_index(ord(character)) for font in fonts)
