"""How pictures look: their colours, fonts, legends and labels."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, font_manager, style
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from qexec.errors import InputError, QexecError
from qexec.report.shortening import shortened, shortened_apart
from qexec.support.display import escaped

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6a3d9a", "#8c564b", "#8a9a00", "#222222"),
)
FAINT, INK, MUTED = "#c3c8cf", "#1f2933", "#66707c"
MOST_ROWS = 120
"""Of a picture with a row for each group."""

_LETTERS_PER_INCH = 13.6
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


@contextmanager
def explained(what: str) -> Iterator[None]:
    """What stops a picture becomes a note on the page."""
    try:
        yield
    except InputError as error:
        raise NotDrawn(f"{what} {error}") from error


def report_style() -> AbstractContextManager[None]:
    """The context to make and save figures in. With mathtext off, a `$` in a label is a `$`."""
    own = {
        "text.parse_math": False,
        "font.family": [*_installed_fonts(), "sans-serif"],
        "font.sans-serif": ["DejaVu Sans", "Verdana"],  # For an SVG's reader who lacks the first.
        "svg.fonttype": "none",
        "svg.hashsalt": "qexec",
        "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3.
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


def axes_with_rows(labels: Sequence[str], measure: str) -> tuple[Figure, Any]:
    """A wide figure with a named row at each whole number, from 0 at the top."""
    figure, axes = new_axes(10.5, 1.0 + 0.26 * len(labels))
    names = drawable_names(labels, 72)
    axes.set_yticks(range(len(labels)), [names[label] for label in labels], c=INK, size=9)
    axes.set(xlabel=measure, ylim=(len(labels) - 0.4, -0.6))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.tick_params(axis="y", length=0)
    axes.grid()
    return figure, axes


def add_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[object]) -> None:
    """Add a legend below the axes, which keep their size. A label may start with `_`."""
    texts = shortened_apart(map(_with_glyphs, labels), 72)
    columns, width = len(texts), figure.get_figwidth()
    while columns > 1 and _legend_letters(texts, columns) > _LETTERS_PER_INCH * width:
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
    return shortened(_with_glyphs(value), most)


def drawable_names(values: Iterable[Any], most: int) -> dict[Any, str]:
    """`drawable` for each of the names in one picture. Different ones never come out alike."""
    distinct = dict.fromkeys(values)
    return dict(zip(distinct, shortened_apart(map(_with_glyphs, distinct), most), strict=True))


def _with_glyphs(value: object) -> str:
    return escaped(value, lambda character: character.isprintable() and _has_glyph(character))


@cache
def _installed_fonts() -> tuple[str, ...]:
    installed = set(font_manager.get_font_names())
    return tuple(name for name in _FONTS if name in installed)


@cache
def _has_glyph(character: str) -> bool:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in _installed_fonts())
    return any(font.get_char_index(ord(character)) for font in fonts)
