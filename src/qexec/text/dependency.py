"""Reading plain text through spaCy: an arc is a cup, and the root carries the sentence type."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from qexec.errors import InputError, import_extra
from qexec.support.caching import recalled
from qexec.support.limits import check_limit
from qexec.text.diagram import BYTES_PER_BOX, Diagram, Shape, pregroup_shape
from qexec.text.refusals import attempt
from qexec.text.tokens import MAX_WORDS, fold
from qexec.text.types import NOUN, SENTENCE

DEFAULT_MODEL = "en_core_web_sm"


@recalled(32, size=lambda shape: BYTES_PER_BOX * (len(shape) + 1))
def tree_shape(heads: tuple[int, ...]) -> Shape:
    """The shape of a dependency tree.

    `heads` gives each word's head, and the root is its own.

    A word has a wire for each dependent on its left, then its own, then one for each on its right.
    """
    types, cups = [], []
    wire: dict[tuple[int, int], int] = {}
    sides: list[tuple[list[int], list[int]]] = [([], []) for _ in heads]
    for word, head in enumerate(heads):
        if head != word:
            sides[head][word > head].append(word)
    for word, (head, (left, right)) in enumerate(zip(heads, sides, strict=True)):
        own = SENTENCE if head == word else NOUN
        types.append((NOUN.adjoint(1),) * len(left) + (own,) + (NOUN.adjoint(-1),) * len(right))
        for other in (*reversed(left), word, *reversed(right)):
            wire[word, other] = len(wire)
    for word, head in enumerate(heads):
        if head != word:
            ends = wire[word, word], wire[head, word]
            cups.append((min(ends), max(ends)))
    return pregroup_shape(types, cups)


@recalled(mebibytes=32)  # Building a model and encoding its data read the same sentences.
def read_dependencies(sentences: tuple[str, ...], model: str) -> list[Diagram | InputError]:
    """Each sentence's diagram by one of spaCy's models, or why there is none."""
    nlp = _pipeline(model)
    documents = (_as_one_sentence(nlp.make_doc(sentence)) for sentence in sentences)
    return attempt(_diagram, nlp.pipe(documents))


@recalled(mebibytes=32)
def dependency_trees(
    sentences: tuple[str, ...], model: str
) -> list[tuple[list[str], tuple[int, ...]]]:
    """Each sentence's words, in lower case and without punctuation, and the head of each."""
    nlp, trees = _pipeline(model), []
    plain = (" ".join(fold(sentence).split()).rstrip(". ") for sentence in sentences)
    for document in nlp.pipe(_as_one_sentence(nlp.make_doc(sentence)) for sentence in plain):
        kept = [token for token in document if not token.is_punct]
        trees.append(([token.text for token in kept], _heads(kept) if kept else ()))
    return trees


@lru_cache(maxsize=2)
def _pipeline(model: str) -> Any:
    spacy = import_extra("spacy", "lambeq")
    # spacy.load imports whatever package it is given, and this name may come from a model file.
    if model not in spacy.util.get_installed_models():
        shown = model if model.isidentifier() else "MODEL"
        raise InputError(
            f"spaCy's model {model!r} is not installed. Run: python -m spacy download {shown}\n"
            "Or train with --lexicon or tags, or with --reader sequence, spiders, cups or stairs."
        )
    nlp = spacy.load(model, exclude=["ner", "lemmatizer"])
    if "parser" not in nlp.pipe_names:
        raise InputError(f"spaCy's model {model!r} has no parser. Use {DEFAULT_MODEL}.")
    return nlp


def _as_one_sentence(document: Any) -> Any:
    for token in document[1:]:
        token.is_sent_start = False
    return document


def _diagram(document: Any) -> Diagram:
    kept = [token for token in document if not token.is_punct]
    if not kept:
        raise InputError("The sentence has only punctuation. Write some words, or remove it.")
    check_limit(len(kept), MAX_WORDS, "words in one sentence")
    return Diagram(tree_shape(_heads(kept)), tuple(token.text for token in kept))


def _heads(kept: Sequence[Any]) -> tuple[int, ...]:
    """Each word's nearest ancestor that is a word. Any further roots hang from the first."""
    position = {token.i: at for at, token in enumerate(kept)}
    heads = [next((position[a.i] for a in t.ancestors if a.i in position), None) for t in kept]
    root = heads.index(None)
    return tuple(root if head is None else head for head in heads)
