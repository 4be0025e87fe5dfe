"""Drawing a circuit. A long one is folded, and a very long one loses its middle."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch

from qexec.circuits.observables import LETTERS
from qexec.circuits.template import Gate, Template
from qexec.report.shortening import shortened
from qexec.report.style import FAINT, INK, MUTED

# In inches, which are also the units of the axes.
_LINE, _ROW, _BOX, _GAP, _MARGIN = 10.6, 0.56, 0.42, 0.07, 0.5
_LETTER = 0.066
_MOST_HEIGHT = 8.0
_CONTROLS = {"CCX": 2, "CSWAP": 1, "CX": 1, "CY": 1, "CZ": 1, "CH": 1, "CRx": 1, "CRy": 1, "CRz": 1}
FIXED = "#eef0f3"
IDLE = "white"
"""The fill of a gate that has no effect, which is drawn faintly."""


class _Drawn(NamedTuple):
    gate: Gate
    detail: str = ""
    fill: str = FIXED

    @property
    def controls(self) -> int:
        many = self.gate.name.startswith("Cn")
        return len(self.gate.qubits) - 1 if many else _CONTROLS.get(self.gate.name, 0)

    @property
    def name(self) -> str:
        name = self.gate.name
        return name.lstrip("C").removeprefix("n") if self.controls else name

    @property
    def width(self) -> float:
        if self.gate.name in ("Barrier", "CZ", "CX"):
            return 0.04 if self.gate.name == "Barrier" else 0.24
        return max(_BOX, 0.12 + max(len(self.detail) * _LETTER, len(self.name) * 0.085))


_Column = list[_Drawn]


def circuit_figure(template: Template, slots: Sequence[tuple[str, str]]) -> Figure:
    """The gates and measurements. `slots` has the words and the fill of each variable angle."""
    gates = list(_described(template, iter(slots)))
    lines = _folded([*_columns(gates, template.n_qubits), _measurements(template)])
    most = max(2, min(3, int(_MOST_HEIGHT / (_ROW * template.n_qubits))))
    hidden = lines[most - 1 : -1]
    left_out = sum(d.gate.name != "Barrier" for line in hidden for column in line for d in column)
    return _draw([*lines[: most - 1], lines[-1]] if hidden else lines, template.n_qubits, left_out)


def _described(template: Template, slots: Iterator[tuple[str, str]]) -> Iterator[_Drawn]:
    for gate in template.gates:
        parts, fill = [], FIXED
        for angle in gate.angles:
            words, fill = next(slots) if angle is None else (f"{angle:.3g}", fill)
            parts.append(words)
        parts += [f"to c{gate.bit}"] * (gate.bit is not None)
        parts += [f"if c{bit}={value}" for bit, value in gate.condition]
        if gate.qubits and gate.name != "noop":
            yield _Drawn(gate, shortened(", ".join(parts), 72), fill)


def _columns(gates: Sequence[_Drawn], n_qubits: int) -> list[_Column]:
    """Each gate as early as the wires that it spans are free, and the bits that it uses."""
    columns: list[_Column] = []
    free = [0] * (n_qubits + 1)
    for drawn in gates:
        gate = drawn.gate
        span = [*range(min(gate.qubits), max(gate.qubits) + 1)]
        span += [n_qubits] * bool(gate.condition or gate.bit is not None)
        at = max(free[wire] for wire in span)
        if at == len(columns):
            columns.append([])
        columns[at].append(drawn)
        for wire in span:
            free[wire] = at + 1
    return columns


def _measurements(template: Template) -> _Column:
    several = len(template.readout) > 1
    ends = {wire: ("read", f"bit {at}" * several) for at, wire in enumerate(template.readout)}
    if template.observed:
        bases = (
            sorted({LETTERS[at] for at in np.unique(own) if at})
            for own in template.observed.letters.T
        )
        ends = {w: ("read", " ".join(own)) for w, own in zip(template.readout, bases, strict=True)}
    ends |= {wire: ("keep", f"if {value}") for wire, value in template.postselect}
    return [
        _Drawn(Gate(name, (wire,)), detail, INK)
        for wire, (name, detail) in ends.items()
        if wire < template.n_qubits
    ]


def _width(column: _Column) -> float:
    return max((drawn.width for drawn in column), default=0) + _GAP


def _folded(columns: Sequence[_Column]) -> list[list[_Column]]:
    lines: list[list[_Column]] = [[]]
    used = 0.0
    for column in columns:
        if used + _width(column) > _LINE:
            lines.append([])
            used = 0.0
        lines[-1].append(column)
        used += _width(column)
    return lines


def _draw(lines: Sequence[list[_Column]], n_qubits: int, left_out: int) -> Figure:
    pitch = n_qubits * _ROW + 0.4
    longest = _LINE if len(lines) > 1 else sum(map(_width, lines[0]))
    width, height = longest + _MARGIN + 0.3, len(lines) * pitch - 0.2
    figure = Figure((width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-_MARGIN, width - _MARGIN), ylim=(height, 0))
    axes.set_axis_off()
    for number, line in enumerate(lines):
        ys = [number * pitch + 0.1 + (qubit + 0.5) * _ROW for qubit in range(n_qubits)]
        last = number == len(lines) - 1
        axes.hlines(
            ys, -0.1, sum(map(_width, line)) + 0.15 * (not last) - _GAP, MUTED, lw=0.9, zorder=0
        )
        for qubit, y in enumerate(ys):
            axes.text(-0.15, y, f"q{qubit}", ha="right", va="center", color=MUTED, size=9)
        if last and left_out:
            words = f"· · ·  {left_out:,} gates not drawn  · · ·"
            axes.text(_LINE / 2, number * pitch - 0.1, words, ha="center", va="center", c=MUTED)
        x = 0.0
        for column in line:
            for drawn in column:
                _draw_gate(axes, drawn, x + (_width(column) - _GAP) / 2, ys)
            x += _width(column)
    return figure


def _draw_gate(axes: Any, drawn: _Drawn, x: float, wires: Sequence[float]) -> None:
    ys = [wires[qubit] for qubit in drawn.gate.qubits]
    if drawn.gate.name == "Barrier":
        for y in ys:
            axes.plot([x, x], [y - _ROW / 2, y + _ROW / 2], color=FAINT, lw=1, ls=":")
        return
    axes.plot([x, x], [min(ys), max(ys)], color=INK, lw=1.1, zorder=1)
    plain = drawn.controls and not drawn.detail
    dots = len(ys) if plain and drawn.name == "Z" else drawn.controls
    for y in ys[:dots]:
        axes.add_patch(Circle((x, y), 0.045, color=INK, zorder=2))
    for y in ys[dots:]:
        if plain and drawn.name == "X":
            axes.add_patch(Circle((x, y), 0.1, fc="white", ec=INK, lw=1.1, zorder=2))
            axes.plot([x - 0.1, x + 0.1, x, x, x], [y, y, y, y - 0.1, y + 0.1], c=INK, lw=1.1)
        else:
            _draw_box(axes, drawn, x, y)


def _draw_box(axes: Any, drawn: _Drawn, x: float, y: float) -> None:
    fill = drawn.fill
    ink = {INK: "white", IDLE: "#8a939e"}.get(fill, INK)
    corner, edge = (x - drawn.width / 2, y - _BOX / 2), FAINT if fill == IDLE else MUTED
    shape = "round,pad=0,rounding_size=0.05"
    axes.add_patch(
        FancyBboxPatch(corner, drawn.width, _BOX, shape, fc=fill, ec=edge, lw=0.7, zorder=2)
    )
    centred = {"ha": "center", "va": "center", "color": ink, "parse_math": False, "usetex": False}
    axes.text(x, y - 0.08 * bool(drawn.detail), drawn.name, size=9.5, **centred)
    axes.text(x, y + 0.1, drawn.detail, size=7.5, **centred)
