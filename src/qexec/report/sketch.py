"""Boxes, wires and labels on a figure that grows to fit them. Distances are in inches."""

from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from qexec.report.style import INK

_BOX_HEIGHT = 0.38
_MARGIN = 0.2
_MOST_INCHES = 60


def text_width(text: str, size: float = 9) -> float:
    """About how many inches a text takes, at a size in points."""
    return len(text) * size / 110


def word_colour(word: int) -> str:
    """The fill of the word at this position, in every picture of its sentence."""
    return to_hex(colormaps["Pastel1"](word % 8))


class Sketch:
    def __init__(self) -> None:
        self._figure = Figure()
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()

    def line(self, *points: tuple[float, float]) -> None:
        self._axes.plot(*zip(*points, strict=True), color=INK, linewidth=1, zorder=1)

    def dot(self, x: float, y: float) -> None:
        self._axes.plot([x], [y], "o", color=INK, markersize=5, zorder=2)

    def text(self, x: float, y: float, text: str, size: float = 9) -> None:
        """Users' words stay text: a dollar sign or a backslash is never read as a formula."""
        self._axes.text(
            x, y, text, size=size, ha="center", va="center", parse_math=False, usetex=False
        )
        half = text_width(max(text.split("\n"), key=len), size) / 2
        self._axes.update_datalim([(x - half, y), (x + half, y)])

    def box(self, x: float, y: float, width: float, label: str, word: int, size: float = 9) -> None:
        fill = word_colour(word)
        corner = x - width / 2, y - _BOX_HEIGHT / 2
        self._axes.add_patch(Rectangle(corner, width, _BOX_HEIGHT, fc=fill, ec=INK, zorder=2))
        self.text(x, y, label, size)

    def figure(self) -> Figure:
        bounds = self._axes.dataLim.padded(_MARGIN)
        self._axes.set(xlim=bounds.intervalx, ylim=bounds.intervaly)
        scale = min(_MOST_INCHES / max(bounds.size), 1)
        for text in self._axes.texts:
            text.set_fontsize(float(text.get_fontsize()) * scale)
        self._figure.set_size_inches(bounds.width * scale, bounds.height * scale)
        return self._figure
