"""Pictures of a sentence: its diagram, and its circuit or tensor network after the ansatz."""

from collections import Counter
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

from qexec.api.predictor import Predictor
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, QexecError
from qexec.models.model import Model
from qexec.models.sentence_circuits import SentenceModel
from qexec.models.spider import SpiderModel
from qexec.models.word_model import WordModel
from qexec.report.circuit_drawing import FIXED, circuit_figure
from qexec.report.records import Record
from qexec.report.shortening import shortened
from qexec.report.sketch import Sketch, word_colour
from qexec.report.string_diagram import diagram_figure
from qexec.report.style import NotDrawn, Picture, drawable, drawable_names
from qexec.text.assembly import SentenceCircuit
from qexec.text.lambeq_objects import is_circuit
from qexec.text.network import Network
from qexec.text.refusals import accept
from qexec.text.word_circuits import SHARED

# A longer sentence's circuit would lose most of its gates.
_MOST_DRAWN_LETTERS, _MOST_QUOTED_LETTERS = 80, 400


def sentence_pictures(record: Record) -> list[Picture]:
    """The pictures of the longest training sentence that the run has kept and that is not long."""
    if not isinstance(record.trained, Predictor) or record.trained.columns.kind != "sentences":
        return []
    if not record.sample.get("sentences"):
        raise NotDrawn("No diagram: no sentence is kept with this model.")
    rows = [row if isinstance(row, str) else tuple(row) for row in record.sample["sentences"]]
    sizes = {row: len("".join(row)) for row in rows}
    fitting = [row for row in rows if sizes[row] <= _MOST_DRAWN_LETTERS]
    sentence = max(fitting, key=sizes.__getitem__) if fitting else min(rows, key=sizes.__getitem__)
    try:
        figures = sentence_figures(record.trained.model, sentence)
    except QexecError as error:
        raise NotDrawn(f"No diagram. {error}") from error
    for text in (text for figure in figures.values() for text in figure.findobj(Text)):
        text.set_text("\n".join(drawable(line, 60) for line in text.get_text().split("\n")))
    sides = [sentence] if isinstance(sentence, str) else sentence
    quoted = " and ".join(f"“{shortened(side, _MOST_QUOTED_LETTERS)}”" for side in sides)
    caption = f"Of the training {'sentence' if len(sides) == 1 else 'pair'} {quoted}."
    return [
        Picture(f"sentence-{name}", name.capitalize(), caption, figure, True)
        for name, figure in figures.items()
    ]


def sentence_figures(model: Model, sentence: Any) -> dict[str, Figure]:
    """A sentence's "diagram", and its "circuit" or "network".

    The sequence and tree readers have no diagram, and nor has a lambeq circuit.
    """
    if not isinstance(model, SentenceModel | SpiderModel | WordModel):
        raise InputError(f"Only sentence models have diagrams, and this is {model.kind!r}.")
    data = Dataset([sentence], source="the sentence")
    if isinstance(model, WordModel):
        return {"circuit": _word_figure(model, data)}
    figures = {}
    if not is_circuit(sentence):
        figures["diagram"] = diagram_figure(*accept(data, model.reader.read(data.inputs)))
    if isinstance(model, SpiderModel):
        return figures | {"network": _network_figure(model, *model.networks(data)[0])}
    return figures | {"circuit": _circuit_figure(*model.circuits(data)[0])}


def _circuit_figure(circuit: SentenceCircuit, words: tuple[str, ...]) -> Figure:
    template, (parts, slots) = circuit.template, circuit.layout
    angles, short = [], drawable_names(words, 9)
    for (part, index), scale in zip(slots, circuit.scales, strict=True):
        word = parts[part].word
        angles.append((f"{'-' * (scale < 0)}{short[words[word]]} {index}", word_colour(word)))
    return circuit_figure(template, angles)


def _word_figure(model: WordModel, data: Dataset) -> Figure:
    """The boxes that all sentences share are grey."""
    (circuit, words), design = model.worded(data), model.design
    angles, short = [], drawable_names(words, 9)
    for word, symbol in zip(circuit.words.tolist(), circuit.symbols.tolist(), strict=True):
        if word == SHARED:
            box = design.box_of(symbol)
            angles.append((f"{box} {symbol - design.starts[box]}", FIXED))
        else:
            angles.append((f"{short[words[word]]} {symbol}", word_colour(word)))
    return circuit_figure(circuit.template, angles)


def _network_figure(model: SpiderModel, network: Network, words: tuple[str, ...]) -> Figure:
    """Tensors in a row, and below them a wire for each index, with a dot where it branches."""
    sketch, legs, short = Sketch(), [], drawable_names(words, 13)
    for at, factor in enumerate(network.factors):
        sizes = " x ".join(str(model.dimension(atom)) for atom in factor.atoms)
        sketch.box(at * 1.15, 0, 1.05, f"{short[words[factor.word]]}\n{sizes}", factor.word, 8)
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
