"""Moving trained weights between lambeq and qexec. lambeq counts turns, and qexec half-turns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Unpack

import numpy as np

from qexec.api.classifier import Classifier
from qexec.datasets.columns import Columns
from qexec.datasets.dataset import Label
from qexec.datasets.loading import load_dataset
from qexec.errors import InputError, listing
from qexec.models.lambeq_symbols import SAME_SETTINGS, by_symbol, check_size
from qexec.models.registry import build_model
from qexec.models.sentence_circuits import SentenceModel
from qexec.models.spider import SpiderModel
from qexec.models.text_builder import TextModel
from qexec.options.describing import documented
from qexec.options.keywords import ModelKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.arrays import Floats
from qexec.text.fragment import HALF_TURNS_PER_TURN
from qexec.text.reader import Reader
from qexec.text.symbol_names import split_angle_name, split_tensor_name, symbol_name
from qexec.text.tokens import fold
from qexec.text.types import read_type
from qexec.text.vocabulary import MISSING, Vocabulary


@documented(ModelKeywords)
def from_lambeq(
    weights: Any,
    examples: Any,
    *,
    classes: Sequence[Label] = (0, 1),
    **keywords: Unpack[ModelKeywords],
) -> Classifier:
    """Make a classifier with the weights of a lambeq model.

    lambeq stores no ansatz with its weights, so the keywords must give the same symbols again.

    Args:
        weights: A lambeq model, or a mapping from its symbols to their values.
        examples: Some of the sentences, diagrams or circuits that it was trained on.
        classes: The names of the outcomes, in order.
    """
    values = _named_values(weights)
    classes = tuple(np.asarray(label).tolist() for label in np.asarray(classes, object).ravel())
    if len(set(classes)) != len(classes) or len(classes) < 2:
        raise InputError(f"classes needs two or more different labels, not {listing(classes)}.")
    data = load_dataset(examples, labelled=False, expected=Columns("sentences", classes=classes))
    built = _text_model(
        build_model(data, len(classes), parse_keywords(ModelKeywords, keywords), None)
    )
    tensors = isinstance(built, SpiderModel)
    words = _tensors(values) if tensors else _angles(values)
    vocabulary = Vocabulary.of((*key, len(value)) for key, value in words.items())
    _check_fits(built.vocabulary, vocabulary, words)
    if built.reader.instance is None:  # The user's own reader gets the text as it is.
        _check_text_reaches(vocabulary, [item for item in data.inputs if isinstance(item, str)])
    # The examples may hold only some of the words, and the others' types must not be guessed.
    # The names of tensors, and of rewritten words, do not spell those types.
    reader = (
        built.reader if tensors or built.reader.rewriting.rules else _knowing(vocabulary, built)
    )
    model = built.with_words(vocabulary, reader)
    flat = np.concatenate([words[key] for key in vocabulary.words])
    if not tensors:
        # lambeq trains no stand-ins, so each is the mean direction of its type's angles.
        sines, cosines = (vocabulary.means(part(np.pi * flat)) for part in (np.sin, np.cos))
        stand_ins = np.arctan2(sines, cosines) / np.pi
        flat = np.concatenate([flat - stand_ins[vocabulary.stand_ins], stand_ins])
    return Classifier(model, flat, classes, cost=model.defaults.get("cost", "hamming"))


def to_lambeq(classifier: Classifier, into: Any = None) -> dict[str, Any]:
    """Give each of lambeq's symbol names its angle in turns, or its flat tensor.

    Args:
        classifier: A trained sentence model.
        into: A lambeq model whose weights are to be set. Its unknown words get their stand-ins.
    """
    if not isinstance(classifier, Classifier):
        raise InputError(
            f"Expected a trained model, not a {type(classifier).__name__}. "
            "Give a run's .model, or what qexec.load returns."
        )
    model = _text_model(classifier.model)
    if into is None:
        return model.parameters(classifier.weights)
    symbols = getattr(into, "symbols", None)
    if not symbols:
        raise InputError("into must be a lambeq model with symbols. Make it with from_diagrams.")
    blank = {symbol.name: np.zeros(symbol.size) for symbol in symbols}
    tensors = isinstance(model, SpiderModel)
    words = _tensors(blank) if tensors else _angles(blank)
    entries = [(word, kind, len(value)) for (word, kind), value in words.items()]
    weights = classifier.weights
    if isinstance(model, SentenceModel):
        weights = model.plain_weights(weights)
    exported = by_symbol(model.meanings, weights, entries, tensors)
    _set_weights(into, [exported[symbol.name] for symbol in symbols])
    return exported


def _text_model(model: Any) -> TextModel:
    if not isinstance(model, SentenceModel | SpiderModel):
        raise InputError(
            f"Only sentence models made of lambeq's diagrams have its weights, and this is "
            f"{model.kind!r}. Train with another --reader, or read the model's `parameters`."
        )
    return model


def _named_values(weights: Any) -> dict[str, Floats]:
    if isinstance(weights, Mapping):
        pairs = list(weights.items())
    elif len(getattr(weights, "symbols", ())) == len(getattr(weights, "weights", ())) > 0:
        pairs = list(zip(weights.symbols, weights.weights, strict=True))
    else:
        raise InputError(
            "Expected a lambeq model with weights, or a mapping from symbols to values. "
            "A checkpoint is a pickle, which qexec never opens: load it with lambeq first."
        )
    return {str(getattr(key, "name", key)): _numbers(key, value) for key, value in pairs}


def _numbers(symbol: Any, value: Any) -> Floats:
    try:  # Every kind of array that lambeq trains with has tolist.
        plain = value.tolist() if hasattr(value, "tolist") else value
        return np.asarray_chkfinite(plain, float).ravel()
    except (TypeError, ValueError):
        raise InputError(f"The value of {str(symbol)!r} is not a finite real number.") from None


def _tensors(values: Mapping[str, Floats]) -> dict[tuple[str, str], Floats]:
    return {split_tensor_name(name): value for name, value in values.items()}


def _angles(values: Mapping[str, Floats]) -> dict[tuple[str, str], Floats]:
    """Each word's angles in half-turns."""
    found: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for name, value in values.items():
        if value.size != 1:
            raise InputError(f"{name!r} is a tensor, not an angle. {SAME_SETTINGS}")
        word, kind, index = split_angle_name(name)
        found[word, kind][index] = HALF_TURNS_PER_TURN * value.item()
    for key, angles in found.items():
        if gaps := set(range(len(angles))) - set(angles):
            raise InputError(f"There is no value for {symbol_name(*key, min(gaps))!r}. Add it.")
    return {key: np.array([angles[at] for at in sorted(angles)]) for key, angles in found.items()}


def _check_fits(
    needed: Vocabulary, given: Vocabulary, words: Mapping[tuple[str, str], Floats]
) -> None:
    if missing := [symbol_name(*key) for key in needed.words if given.start(*key) == MISSING]:
        raise InputError(f"There are no weights for {listing(missing)}. {SAME_SETTINGS}")
    for (word, kind), value in words.items():
        check_size(word, kind, len(value), needed.sizes.get(kind, given.sizes[kind]))


def _check_text_reaches(given: Vocabulary, sentences: Sequence[str]) -> None:
    """lambeq's readers keep letter case and a closing full stop, and qexec's drop both."""
    if not sentences:
        return
    endings = {".", *(sentence.split()[-1] for sentence in sentences)}
    spellings = Counter((fold(word), kind) for word, kind in given.words)
    lost = {
        word
        for word, kind in given.words
        if spellings[fold(word), kind] > 1 or (word in endings and word.endswith("."))
    }
    if lost:
        raise InputError(
            f"lambeq has separate weights for {listing(sorted(lost))}, and text loses its letter "
            "case and closing full stop here. Give lambeq's diagrams or circuits as the examples."
        )


def _knowing(given: Vocabulary, built: TextModel) -> Reader:
    """The reader, with each word's type as the names of its angles spell it."""
    typed = []
    for word, kind in given.words:
        if kind.startswith("_"):  # A word with no inputs.
            with suppress(InputError):  # Users may name their types as no lexicon can.
                typed.append((word, read_type(kind[1:])))
    return built.reader.trained_on(typed, built.outputs)


def _set_weights(model: Any, values: list[Any]) -> None:
    if not hasattr(model, "parameters"):
        model.weights = np.array(values)
        return
    # PyTorch models keep other references to their parameters, so these are filled in place.
    if not len(model.weights):
        model.initialise_weights()
    for parameter, value in zip(model.weights, values, strict=True):
        parameter.data.copy_(parameter.new_tensor(value).reshape(parameter.shape))
