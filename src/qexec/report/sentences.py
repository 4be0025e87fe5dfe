"""Pictures of a sentence: its diagram, and its circuit or tensor network after the ansatz."""

from collections import Counter
from typing import Any

from matplotlib.figure import Figure

from qexec.circuits.template import Gate
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.models.model import Model
from qexec.models.sentence_circuits import SentenceModel
from qexec.models.spider import SpiderModel
from qexec.report.sketch import Sketch
from qexec.report.string_diagram import diagram_figure
from qexec.report.style import drawable
from qexec.text.assembly import SentenceCircuit
from qexec.text.lambeq_objects import is_circuit
from qexec.text.network import Network
from qexec.text.refusals import accept

_MOST_COLUMNS = 40
_COLUMN, _ROW = 0.85, 0.6


def sentence_figures(model: Model, sentence: Any) -> dict[str, Figure]:
    """Under the keys "diagram", and "circuit" or "network". A lambeq circuit has no diagram."""
    if not isinstance(model, SentenceModel | SpiderModel):
        raise InputError(f"Only sentence models have diagrams, and this is {model.kind!r}.")
    data = Dataset([sentence], source="the sentence")
    figures = {}
    if not is_circuit(sentence):
        figures["diagram"] = diagram_figure(*accept(data, model.reader.read(data.inputs)))
    if isinstance(model, SpiderModel):
        return figures | {"network": _network_figure(model, *model.networks(data)[0])}
    return figures | {"circuit": _circuit_figure(*model.circuits(data)[0])}


def _circuit_figure(circuit: SentenceCircuit, words: tuple[str, ...]) -> Figure:
    template, (parts, slots) = circuit.template, circuit.layout
    sketch, free = Sketch(), [0] * template.n_qubits
    angles = iter(zip(slots, circuit.scales, strict=True))
    for gate in template.gates:
        span = slice(min(gate.qubits), max(gate.qubits) + 1)
        column = max(free[span])
        free[span] = [column + 1] * len(free[span])
        note, owner = "".join(f"{angle:.3g}" for angle in gate.angles if angle is not None), None
        if None in gate.angles:
            (part, index), scale = next(angles)
            owner = parts[part].word
            note = f"{'-' * (scale < 0)}{drawable(words[owner], 9)} {index}"
        if column < _MOST_COLUMNS:
            _draw_gate(sketch, gate, column * _COLUMN, note, owner)
    end = (min(max(free), _MOST_COLUMNS) - 0.3) * _COLUMN
    endings = {qubit: f"post-select {value}" for qubit, value in template.postselect}
    endings |= dict.fromkeys(template.readout, "read the class")
    for qubit in range(template.n_qubits):
        sketch.line((-_COLUMN * 0.7, -qubit * _ROW), (end, -qubit * _ROW))
        sketch.text(-_COLUMN * 0.7 - 0.15, -qubit * _ROW, "|0>")
        ending = endings.get(qubit, "discard")
        sketch.text(end + 0.6, -qubit * _ROW, "... " * (max(free) > _MOST_COLUMNS) + ending)
    return sketch.figure()


def _draw_gate(sketch: Sketch, gate: Gate, x: float, note: str, owner: int | None) -> None:
    *controls, target = (-qubit * _ROW for qubit in gate.qubits)
    for control in controls:
        sketch.line((x, control), (x, target))
        sketch.dot(x, control)
    name = gate.name.removeprefix("Cn").removeprefix("C")
    sketch.box(x, target, 0.78 if note else 0.36, f"{name}\n{note}".strip(), owner, size=7)


def _network_figure(model: SpiderModel, network: Network, words: tuple[str, ...]) -> Figure:
    """Tensors in a row, and below them a wire for each index, with a dot where it branches."""
    sketch, legs = Sketch(), []
    for at, factor in enumerate(network.factors):
        sizes = " x ".join(str(model.dimension(atom)) for atom in factor.atoms)
        sketch.box(
            at * 1.15, 0, 1.05, f"{drawable(words[factor.word], 13)}\n{sizes}", factor.word, 8
        )
        shift = 0.25 * (len(factor.indices) - 1)
        legs += [(index, at * 1.15 - shift + 0.5 * leg) for leg, index in enumerate(factor.indices)]
    spans = {index: [x for other, x in legs if other == index] for index, _ in legs}
    depths: Counter[int] = Counter()
    for index, xs in sorted(spans.items(), key=lambda span: span[1][-1] - span[1][0]):
        crossed = (other for other, x in legs if xs[0] <= x <= xs[-1])
        depths[index] = 1 + max(depths[other] for other in crossed)
    for index, xs in spans.items():
        y, middle = -0.25 - 0.28 * depths[index], (xs[0] + xs[-1]) / 2
        for x in xs:
            sketch.line((x, 0), (x, y), (middle, y))
        for x in xs[1:-1]:  # Without a dot, a junction looks like the crossings around it.
            sketch.dot(x, y)
        if index == network.output:
            if len(xs) > 1:
                sketch.dot(middle, y)
            bottom = -0.6 - 0.28 * max(depths.values())
            sketch.line((middle, y), (middle, bottom))
            sketch.text(middle, bottom - 0.12, "class scores")
    return sketch.figure()
