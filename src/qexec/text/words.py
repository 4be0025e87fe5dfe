"""Splitting any text into words, for the readers that need no grammar."""

import unicodedata
from functools import lru_cache

from qexec.text.tokens import fold
from qexec.text.types import TAGS

_STEM_LETTERS = 5


def split_words(sentence: str) -> list[str]:
    """Without letter case, tags or a closing full stop.

    Each punctuation mark, symbol and ideograph is a word by itself.
    """
    words = "".join(map(_spaced, fold(sentence))).split()
    while words and words[-1] == ".":
        words.pop()
    return [_untagged(word) if "_" in word else word for word in words]


def stem_of(word: str) -> str:
    """What words such as "enjoy" and "enjoyable" have in common."""
    return word[:_STEM_LETTERS]


@lru_cache(maxsize=1 << 14)
def _spaced(character: str) -> str:
    category = unicodedata.category(character)
    is_mark = category[0] in "PS" and character != "_"
    is_ideograph = unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA"))
    return f" {character} " if is_mark or is_ideograph else character


def _untagged(word: str) -> str:
    bare, _, tag = word.rpartition("_")
    return bare if bare and tag.upper() in TAGS else word
