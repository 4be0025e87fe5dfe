"""Splitting any text into words, for the readers that need no grammar."""

import unicodedata
from functools import lru_cache

from qexec.text.tokens import fold
from qexec.text.types import TAGS

_STEM_LETTERS = 5
_FULL_STOPS = ".\u3002\u0964"
# They belong to the spelling within a word, as in Persian, and mean nothing between emoji.
_JOINERS = "\u200c\u200d"
# The soft hyphen, marks of direction, the byte-order mark and the selectors of an emoji's style.
_INVISIBLE = "\u00ad\u200e\u200f\u202a\u202b\u202c\u2060\ufeff\ufe0e\ufe0f"
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u200b", "''\"\" ", _INVISIBLE)


def plainly_typed(sentence: str) -> str:
    """Without what differs between keyboards: curly quotes, and characters that do not show."""
    return sentence.translate(_PLAIN)


def split_words(sentence: str) -> list[str]:
    """Without letter case, tags or a closing full stop.

    Each punctuation mark, symbol and ideograph is a word by itself.
    """
    parts = "".join(map(_spaced, fold(plainly_typed(sentence)))).split()
    words = [word for part in parts if (word := part.strip(_JOINERS))]
    while words and words[-1] in _FULL_STOPS:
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
