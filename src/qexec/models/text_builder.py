"""Building a sentence model from training data and options."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.models.embedded_sentences import EmbeddedSentences
from qexec.models.sentence_circuits import SentenceModel
from qexec.models.spider import SpiderModel
from qexec.models.text_start import started
from qexec.options.keywords import ModelKeywords
from qexec.options.parsing import flag
from qexec.support.limits import check_limit
from qexec.text.ansatz import CUSTOM, MAX_LAYERS, Ansatz, ansatz_name, is_spider
from qexec.text.assembly import least_width
from qexec.text.diagram import Diagram, Shape, upright, wiring
from qexec.text.lambeq_circuits import read_fragment
from qexec.text.lambeq_objects import is_circuit
from qexec.text.outputs import output_types, warn_of_mixed_outputs
from qexec.text.reader import Reader, choose_reader
from qexec.text.refusals import accept, attempt
from qexec.text.types import NOUN, SENTENCE, Type
from qexec.text.vocabulary import Vocabulary, entries_of

TextModel: TypeAlias = SentenceModel | SpiderModel

_NO_WORDS = Vocabulary((), {})
_MOST_INNER_DIMENSIONS = 8
_CHEAP_QUBITS = 12
_SIZES = ("layers", "noun_qubits", "sentence_qubits")
_CIRCUITS = ("keep_cups", "discard", "embeddings")
_READING = ("reader", "reader_model", "lexicon", "rewrite")


def build_text_model(train: Dataset, n_classes: int, options: ModelKeywords) -> TextModel:
    """The vocabulary comes from `train` alone."""
    if len(train) and all(map(is_circuit, train.inputs)):
        return _from_circuits(train, n_classes, options)
    if train.labels is None:
        _refuse(options, ("embeddings", "penalty"), "has no weights in lambeq")
    reader = choose_reader(train, options)
    is_spider(options.get("ansatz"))  # Refuses a bad ansatz before a parser is loaded.
    parsed = reader.parse(train.inputs)
    read = reader.rewriting.apply(parsed)
    if not (outputs := output_types(read)):
        accept(train, read)
        raise InputError(f"{train.source} has no sentences.")
    shapes = {diagram.shape for diagram in read if isinstance(diagram, Diagram)}
    model = _wordless_model(reader, shapes, outputs, n_classes, options)
    worded = model.networks(train) if isinstance(model, SpiderModel) else model.circuits(train)
    diagrams = accept(train, read)
    if isinstance(model, SentenceModel) and model.ansatz.name == CUSTOM:
        model.ansatz.check_ignores_words(diagrams)
    warn_of_mixed_outputs(train, diagrams, outputs[0])
    # New text is parsed before it is rewritten, so the reader learns the types as they were.
    plain = accept(train, parsed)
    reader.rewriting.warn_of_idle_rules(plain, train.source)
    typed = _typed_words(plain) if reader.name == "pregroup" else ()
    model = model.with_words(_vocabulary(worded), reader.trained_on(typed, outputs))
    model = started(model, train, worded, options)
    if (given := options.get("embeddings")) is None or isinstance(model, SpiderModel):
        return model
    return EmbeddedSentences.of(model, given, len(train))


def _wordless_model(
    reader: Reader,
    shapes: set[Shape],
    outputs: tuple[Type, ...],
    n_classes: int,
    options: ModelKeywords,
) -> TextModel:
    """A model that lacks only its vocabulary."""
    if is_spider(options.get("ansatz")):
        _refuse(options, (*_SIZES, *_CIRCUITS), "is for circuits, and the spider ansatz has none")
        dimensions = _dimensions(options.get("ansatz"), outputs, n_classes)
        return SpiderModel(reader, dimensions, outputs, n_classes, _NO_WORDS)
    if any(box.role in ("cup", "spider") for shape in shapes for box in shape):
        why = "would cut words off at cups and spiders, and is for --reader tree or stairs"
        _refuse(options, ("discard",), why)
    ansatz = _ansatz(options, shapes, outputs, n_classes)
    ansatz = replace(ansatz, discard=bool(options.get("discard")))
    n_readout = _enough(ansatz.width(outputs[0]), n_classes)
    return SentenceModel(
        reader, ansatz, bool(options.get("keep_cups")), outputs, n_readout, _NO_WORDS
    )


def _ansatz(
    options: ModelKeywords, shapes: set[Shape], outputs: tuple[Type, ...], n_classes: int
) -> Ansatz:
    given = options.get("ansatz") or "iqp"
    if not isinstance(given, str):
        _refuse(options, _SIZES, "is already set by your lambeq ansatz")
        widths = {ty.name: len(qubits) for ty, qubits in given.ob_map.items()}
        return Ansatz(CUSTOM, widths, instance=given)
    check_limit(options.get("layers") or 1, MAX_LAYERS, "layers")
    needed = max((n_classes - 1).bit_length(), 1)
    asked = {NOUN.name: options.get("noun_qubits"), SENTENCE.name: options.get("sentence_qubits")}
    fixed = {output[0].name: needed for output in outputs if len(output) == 1}
    fixed |= {name: width for name, width in asked.items() if width is not None}
    # One qubit cannot hold three classes apart, and the Hamming cost then gives one class up.
    # So nouns are as wide as the output while that is cheap, with a second layer to make use of it.
    for nouns in range(needed, 0, -1):
        widths = {NOUN.name: nouns, SENTENCE.name: 1} | fixed
        ansatz = Ansatz(ansatz_name(given), widths, options.get("layers") or min(needed, 2))
        if all(least_width(shape, ansatz, False) <= _CHEAP_QUBITS for shape in shapes):
            break
    return ansatz


def _dimensions(given: Any, outputs: tuple[Type, ...], n_classes: int) -> dict[str, int]:
    if isinstance(given, str):
        inner = dict.fromkeys((NOUN.name, SENTENCE.name), min(n_classes, _MOST_INNER_DIMENSIONS))
        return inner | {atom.name: n_classes for output in outputs for atom in output}
    if any(len(dim.dim) > 1 for dim in given.ob_map.values()):
        raise InputError("Give each type of the SpiderAnsatz one dimension, such as Dim(2).")
    return {ty.name: int(dim.product) for ty, dim in given.ob_map.items()}


def _enough(n_readout: int, n_classes: int) -> int:
    if not n_readout or 1 << n_readout < n_classes:
        raise InputError(
            f"{n_readout} output qubits cannot tell {n_classes} classes apart. Give the output "
            f"type {max((n_classes - 1).bit_length(), 1)} qubits or more, or leave its size open."
        )
    return n_readout


def _from_circuits(train: Dataset, n_classes: int, options: ModelKeywords) -> TextModel:
    _refuse(options, ("ansatz", *_SIZES, *_READING, *_CIRCUITS), "cannot change your circuits")
    widths = accept(train, attempt(lambda c: len(read_fragment(c)[0].outputs), train.inputs))
    n_readout = _enough(Counter(widths).most_common(1)[0][0], n_classes)
    reader, outputs = Reader("pregroup"), ((SENTENCE,), (NOUN,))
    model = SentenceModel(reader, Ansatz(CUSTOM, {}), False, outputs, n_readout, _NO_WORDS)
    worded = model.circuits(train)
    return started(model.with_words(_vocabulary(worded), reader), train, worded, options)


def _vocabulary(worded: Sequence[tuple[Any, tuple[str, ...]]]) -> Vocabulary:
    vocabulary = Vocabulary.of(entries_of((form.layout, words) for form, words in worded))
    if not vocabulary.words:
        raise InputError("These sentences have no weights to train. Give their words symbols.")
    return vocabulary


def _typed_words(diagrams: Sequence[Diagram]) -> set[tuple[str, Type]]:
    words = set()
    for shape, names in set(diagrams):
        nodes = (upright(node) for node in wiring(shape).nodes if node.box.role == "word")
        words |= {(names[node.word], node.box.cod) for node in nodes if not node.inputs}
    return words


def _refuse(options: ModelKeywords, names: Sequence[str], why: str) -> None:
    for name in names:
        if (value := options.get(name)) is not None and value is not False:
            raise InputError(f"{flag(name)} {why}. Leave it out.")
