"""Splitting a sentence into words and their tags."""

import re
import unicodedata
from collections.abc import Container, Sequence
from typing import NamedTuple

from qexec.errors import InputError
from qexec.support.limits import check_limit
from qexec.text.types import TAGS

MAX_WORDS = 1_000
MAX_CHARACTERS = 10_000
_PUNCTUATION = '.,;:!?()"\u201c\u201d\u2026'
_TAGGED = re.compile(rf"._(?:[A-Z]+|(?i:{'|'.join(TAGS)}))$")


class Token(NamedTuple):
    word: str
    tag: str | None = None


def fold(word: str) -> str:
    """The form in which words are compared."""
    return unicodedata.normalize("NFC", word.casefold())


def tokenise(sentence: str) -> tuple[Token, ...]:
    """A sentence's words and their tags.

    Without letter case or a closing full stop. An ending that is no tag stays in its word.
    """
    check_limit(len(sentence), MAX_CHARACTERS, "characters in one sentence")
    parts = " ".join(fold(sentence).split()).rstrip(". ").split()
    if not parts:
        raise InputError("The sentence has no words. Write some, or remove it.")
    check_limit(len(parts), MAX_WORDS, "words in one sentence")
    return tuple(map(_token, parts))


def unpunctuated(tokens: Sequence[Token], lexicon: Container[str]) -> tuple[Token, ...]:
    """The tokens less their punctuation, except where a tag or the lexicon makes it a word."""
    bare = (
        token if token.tag or token.word in lexicon else _token(token.word.strip(_PUNCTUATION))
        for token in tokens
    )
    if not (words := tuple(token for token in bare if token.word)):
        raise InputError("The sentence has only punctuation. Write some words, or remove it.")
    return words


def is_tagged(sentences: Sequence[str]) -> bool:
    """Whether most words end in a tag, or in what is meant as one."""
    bare = (part.strip(_PUNCTUATION) for sentence in sentences for part in sentence.split())
    parts = list(filter(None, bare))
    return 2 * sum(bool(_TAGGED.search(part)) for part in parts) > len(parts)


def _token(part: str) -> Token:
    word, _, tag = part.rpartition("_")
    return Token(word, tag.upper()) if word and tag.upper() in TAGS else Token(part)
