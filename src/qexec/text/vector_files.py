"""Reading some words' vectors from a GloVe or word2vec text file, in one pass."""

import codecs
import gzip
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from qexec.errors import InputError
from qexec.formats.word_models import MAX_DIMENSIONS
from qexec.support.arrays import Floats
from qexec.text.tokens import fold

_LONGEST_LINE = 1 << 20
_FORM = "Give a GloVe or word2vec text file: on each line a word, and then its numbers."


def read_vectors(path: Path, words: Sequence[str]) -> Floats:
    """(words, dimensions), with zeros for a word that the file lacks.

    Letter case is ignored. A word takes its first line that is spelt alike, or else its first line.
    """
    found: dict[str, Floats] = {}
    wanted, width = set(words), 0
    for number, line in _lines(path):
        if not width:
            parts = line.split()
            if number == 1 and len(parts) == 2 and all(map(bytes.isdigit, parts)):
                continue  # word2vec's header: the numbers of words and of dimensions.
            width = len(parts) - 1
            if not 0 < width <= MAX_DIMENSIONS:
                raise InputError(
                    f"{path}, line {number}: {width:,} numbers, where a vector has from 1 to "
                    f"{MAX_DIMENSIONS:,}. {_FORM}"
                )
            _numbers(parts[1:], width, path, number)
        spelt = line.split(None, 1)[0].decode(errors="replace")
        if (word := fold(spelt)) in wanted and (word == spelt or word not in found):
            parts = line.split()
            if len(parts) > width + 1 and not _is_number(parts[1]):
                continue  # GloVe has a few entries with spaces in them.
            found[word] = _numbers(parts[1:], width, path, number)
            wanted.discard(spelt)
            if not wanted:
                break
    if not width:
        raise InputError(f"{path} has no vectors. {_FORM}")
    vectors = [found.get(word, np.zeros(width, np.float32)) for word in words]
    return np.array(vectors, np.float32).reshape(-1, width)


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Those that are not blank, with their numbers."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            for number, line in enumerate(iter(partial(stream.readline, _LONGEST_LINE), b""), 1):
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"{path}, line {number}: the line is too long. {_FORM}")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. {_FORM}") from None


def _numbers(parts: list[bytes], width: int, path: Path, line: int) -> Floats:
    if len(parts) != width or not all(map(_is_number, parts)):
        raise InputError(f"{path}, line {line}: expected a word and {width} numbers. {_FORM}")
    return np.array([*map(float, parts)], np.float32)


def _is_number(text: bytes) -> bool:
    try:
        return abs(float(text)) < 1e15  # Nor NaN. Its square must fit in float32.
    except ValueError:
        return False
