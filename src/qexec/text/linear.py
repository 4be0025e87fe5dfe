"""lambeq's readers that need no grammar. Their shapes depend only on the number of words."""

from collections.abc import Callable

from qexec.text.diagram import Box, Diagram, pregroup_shape
from qexec.text.types import SENTENCE

_S = (SENTENCE,)


def _spiders(words: tuple[str, ...]) -> Diagram:
    spider = Box("spider", 0, _S * len(words), _S)
    return Diagram((*pregroup_shape([_S] * len(words), []), spider), words)


def _cups(words: tuple[str, ...]) -> Diagram:
    types = [_S, *[(SENTENCE.adjoint(1), SENTENCE)] * len(words)]
    cups = [(2 * at, 2 * at + 1) for at in range(len(words))]
    return Diagram(pregroup_shape(types, cups), ("START", *words))


def _stairs(words: tuple[str, ...]) -> Diagram:
    steps = len(words) - 1
    shape = pregroup_shape([_S] * len(words), []) + (Box("word", 0, _S * 2, _S),) * steps
    return Diagram(shape, words + ("STAIR",) * steps)


LINEAR_READERS: dict[str, Callable[[tuple[str, ...]], Diagram]] = {
    "spiders": _spiders,
    "cups": _cups,
    "stairs": _stairs,
}
