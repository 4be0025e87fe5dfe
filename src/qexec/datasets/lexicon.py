"""Lexicon files: a word, and its tag or pregroup type, on each line."""

import re
from dataclasses import replace

from qexec.datasets.cells import folded, shown
from qexec.datasets.text_records import (
    MOST_TITLE_LINES,
    SAMPLE,
    SPACES,
    Records,
    read_records,
)
from qexec.errors import InputError
from qexec.support.files import PathLike

_WORD_NAMES = {"word", "words", "token", "term", "lemma"}
_TAG_NAMES = {"tag", "tags", "type", "types", "pos", "category", "pregroup", "pregroup type"}
_ATOM = r"\w+(?:\.[lr]+)*"
_TAG = re.compile(rf"{_ATOM}(?:\s*@\s*{_ATOM})*|[a-z](?:\.[lr]+)*(?:\s+[a-z](?:\.[lr]+)*)+")
_LONG_WORD = re.compile(r"\w[a-z]{4,}|[0-9]+")


def read_lexicon(path: PathLike) -> list[tuple[str, str]]:
    """Each word with its tag as typed, in the order of the file. A word may come several times."""
    records = read_records(path)
    start, columns = _top(records)
    entries = []
    for record in range(start, len(records)):
        if records.texts[record].lstrip().startswith("# "):
            continue
        entry = _entry(records, record, columns)
        if entry is None:
            raise InputError(
                f"{records.where(record)}: expected a word and then one tag or pregroup type, "
                f"such as 'cooks TV', and found {shown(records.texts[record])}."
            )
        entries.append(entry)
    if not entries:
        raise InputError(f"{path} has no words.")
    return entries


def _top(records: Records) -> tuple[int, tuple[int, int] | None]:
    """The first entry's record, and the word and tag columns if a header names them."""
    top = range(min(len(records), MOST_TITLE_LINES))
    for record in top:
        names = [folded(cell) for cell in records.cells(record)]
        word, tag = (
            [at for at, n in enumerate(names) if n in own] for own in (_WORD_NAMES, _TAG_NAMES)
        )
        if word and tag:
            plain = len(names) == 2 and word[0] == 0
            return record + 1, None if plain else (word[0], tag[0])
    _check_order(records)
    start = next((record for record in top if _is_first_entry(records, record)), 0)
    for record in range(start):
        if not records.texts[record].startswith("#"):
            records.warn_of_title(record)
    return start, None


def _is_first_entry(records: Records, record: int) -> bool:
    """A title of two words has the form of an entry, but its second word is no tag."""
    entry = _entry(records, record, None)
    if entry is None or not _LONG_WORD.fullmatch(entry[1]):
        return entry is not None
    return any(text.rstrip().endswith(entry[1]) for text in records.texts[record + 1 :])


def _check_order(records: Records) -> None:
    entries = [_entry(records, record, None) for record in range(min(len(records), SAMPLE))]
    pairs = [entry for entry in entries if entry]
    if (
        pairs
        and all(word.isupper() and tag.islower() for word, tag in pairs)
        and any(_LONG_WORD.fullmatch(tag) for _, tag in pairs)
    ):
        raise InputError(
            f"{records.source} has tags before words. Swap them, or add the header 'tag word'."
        )


def _entry(
    records: Records, record: int, columns: tuple[int, int] | None
) -> tuple[str, str] | None:
    cells = records.cells(record)
    if columns:
        cells = [cells[at] if at < len(cells) else "" for at in columns]
    elif records.separator == SPACES or (len(cells) == 1 and records.separator == "\t"):
        word, *tag = replace(records, separator=SPACES).cells(record) or [""]
        cells = [word, " ".join(tag)]
    if len(cells) != 2 or len(cells[0].split()) != 1 or not _TAG.fullmatch(cells[1]):
        return None
    return cells[0], cells[1]
