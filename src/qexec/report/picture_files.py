"""A figure as files: a PNG for the page, and an SVG and a PDF for a paper."""

import io
from typing import Any

from matplotlib.collections import Collection
from matplotlib.figure import Figure

from qexec.report import destination

_DOTS_PER_INCH = 160
# Lines or areas with more corners become pixels, under axes and text that stay as they are.
_MOST_CORNERS = 20_000
# With no date, the same run gives the same bytes.
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def picture_files(figure: Figure, stem: str) -> dict[str, bytes]:
    """The content of each file, by name."""
    if layout := figure.get_layout_engine():  # Once, and not again for each format.
        figure.set_dpi(_DOTS_PER_INCH)
        layout.execute(figure)
        figure.set_layout_engine(None)
    for part in (part for axes in figure.axes for part in axes.collections):
        if _corners(part) > _MOST_CORNERS:
            part.set_rasterized(True)
    name = f"{stem}.png"
    files = {name: _saved(figure, "png", {"Software": destination.signature(name)})}
    for ending, metadata in _UNDATED.items():
        name = f"{stem}.{ending}"
        files[name] = destination.sealed(name, _saved(figure, ending, metadata))
    return files


def _corners(part: Collection) -> int:
    return sum(map(len, part.get_paths()))


def _saved(figure: Figure, ending: str, metadata: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=ending, dpi=_DOTS_PER_INCH, metadata=metadata)
    return buffer.getvalue()
