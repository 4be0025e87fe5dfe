"""Which model serves which data and options, and which class reads which file."""

from typing import Any

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.models.dense import DenseModel
from qexec.models.model import Model
from qexec.models.own_circuit import CircuitModel
from qexec.models.reuploading import ReuploadingModel
from qexec.options.keywords import ModelKeywords
from qexec.options.parsing import flag
from qexec.support.imports import import_in_turn

_CLASSES = {
    "dense": ("dense", "DenseModel"),
    "re-uploading": ("reuploading", "ReuploadingModel"),
    "circuit": ("own_circuit", "CircuitModel"),
    "function": ("own_function", "FunctionModel"),
    "sentences": ("sentence_circuits", "SentenceModel"),
    "variational": ("variational", "VariationalModel"),
    "embedded-sentences": ("embedded_sentences", "EmbeddedSentences"),
    "words": ("word_model", "WordModel"),
    "spider": ("spider", "SpiderModel"),
}
_FOR_REUPLOADING = {"ansatz", "qubits", "layers", "scale"}
_FOR_DENSE = _FOR_REUPLOADING | {"penalty"}
_FOR_CIRCUITS = {"circuit", "inputs", "readout", "postselect", "scale", "angles"}
_FOR_SENTENCES = set(ModelKeywords.__annotations__) - {"qubits"} - _FOR_CIRCUITS


def model_class(kind: str) -> Any:
    """Imported on demand: tables need no parser, and sentences no scaling."""
    module, name = _CLASSES[kind]
    return getattr(import_in_turn(f"qexec.models.{module}"), name)


def build_model(train: Dataset, n_classes: int, options: ModelKeywords, start: Any) -> Model:
    """`start` is the first weights of an `angles` function, whose form only the user knows."""
    if train.kind == "sentences":
        import_in_turn("qexec.models.text_builder")
        import_in_turn("qexec.models.word_builder")
        from qexec.models.text_builder import build_text_model
        from qexec.models.word_builder import build_word_model, word_reader

        refuse_model_options(options, _FOR_SENTENCES, "to sentences")
        if reader := word_reader(train, options):
            return build_word_model(train, n_classes, options, reader)
        return build_text_model(train, n_classes, options)
    if options.get("circuit") is None and options.get("angles") is None:
        refuse_model_options(options, _FOR_DENSE, "to a table without --circuit")
        if (ansatz := options.get("ansatz", "dense")) == "dense":
            return DenseModel.build(train, n_classes, options)
        if ansatz != "re-uploading":
            raise InputError("A table takes --ansatz dense or re-uploading, or your own --circuit.")
        if options.get("penalty") is not None:
            raise InputError("The re-uploading model has no --penalty. Use --ansatz dense.")
        return ReuploadingModel.build(train, n_classes, options)
    refuse_model_options(options, _FOR_CIRCUITS, "to your own circuit")
    if options.get("angles") is None:
        return CircuitModel.build(train, n_classes, options)
    import_in_turn("qexec.models.own_function")
    from qexec.models.own_function import FunctionModel

    return FunctionModel.build(train, n_classes, options, start)


def refuse_model_options(options: ModelKeywords, allowed: set[str], where: str) -> None:
    given = {name for name, value in options.items() if value is not False}
    if extra := sorted(given & set(ModelKeywords.__annotations__) - allowed):
        raise InputError(f"{flag(extra[0])} does not apply {where}. Leave it out.")
