"""The names that lambeq gives a word's symbols, which say the word and its kind."""

import re
from functools import lru_cache

from qexec.text.types import Type, spell

_ESCAPES = {ord(character): f"\\{character}" for character in ":, "}
_ANGLE_NAME = re.compile(r"(.*)_([^_]*_[^_]*)_(0|[1-9][0-9]{0,3})", re.DOTALL)
_TENSOR_NAME = re.compile(r"(.*)_([0-9]+_[^_]*_[^_]*)", re.DOTALL)


@lru_cache(maxsize=1024)
def kind_of(dom: Type, cod: Type) -> str:
    """A word's type, as it follows the word in the names of lambeq's symbols."""
    return f"{spell(dom)}_{spell(cod)}"


def sides_of(kind: str) -> list[list[str]]:
    """The atoms of a kind's inputs and of its outputs, as they are spelt."""
    return [side.split("@") if side else [] for side in kind.split("_")[-2:]]


def symbol_name(word: str, kind: str, index: int | None = None) -> str:
    """lambeq's name for a word's tensor, or for one of its angles."""
    if not kind:
        return word
    return f"{word}_{kind}".translate(_ESCAPES) + ("" if index is None else f"_{index}")


def _unescape(name: str) -> str:
    return re.sub(r"\\([:, ])", r"\1", name)


def split_angle_name(name: str) -> tuple[str, str, int]:
    """The word, kind and index. A name that no ansatz made is a word by itself, of no kind."""
    if match := _ANGLE_NAME.fullmatch(name):
        parts = _unescape(match[1]), _unescape(match[2]), int(match[3])
        if symbol_name(*parts) == name:
            return parts
    return name, "", 0


def split_tensor_name(name: str) -> tuple[str, str]:
    """The word and kind. Here a kind starts with the tensor's place in its word's chain."""
    match = _TENSOR_NAME.fullmatch(name)
    return (_unescape(match[1]), _unescape(match[2])) if match else (name, "")
