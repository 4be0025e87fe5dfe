"""Making texts short, so that different ones stay different."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from operator import itemgetter
from os.path import commonprefix
from typing import TypeVar

_T = TypeVar("_T")


def shortened(text: str, most: int) -> str:
    """At most so many letters, from its two ends."""
    tail = (most - 1) // 2
    return text if len(text) <= most else f"{text[: most - 1 - tail]}…{text[-tail:]}"


def shortened_apart(texts: Iterable[str], most: int) -> list[str]:
    """Those that would look alike keep the parts where they differ or, failing that, a number."""
    texts = list(texts)
    short = [shortened(text, most) for text in texts]
    for alike in _grouped(range(len(texts)), short.__getitem__):
        forks = dict(_forks({texts[at] for at in alike}))
        for at in alike:
            short[at] = _around(texts[at], forks[texts[at]], most)
    taken = set(short)
    for alike in _grouped(range(len(texts)), short.__getitem__):
        tags = (f" #{number}" for number in count(1))
        for at in alike[: len(alike) * (len(alike) > 1)]:
            while short[at] in taken:
                tag = next(tags)
                short[at] = shortened(texts[at], most - len(tag)) + tag
            taken.add(short[at])
    return short


def _grouped(items: Iterable[_T], key: Callable[[_T], str]) -> list[list[_T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _forks(texts: Iterable[str]) -> Iterator[tuple[str, list[int]]]:
    """For each text, the places at which others part from it."""
    waiting: list[tuple[list[str], list[int]]] = [(list(texts), [])]
    while waiting:
        together, places = waiting.pop()
        if len(together) == 1:
            yield together[0], places
        else:
            at = len(commonprefix(together))  # noqa: RUF071 These are not paths.
            letter = slice(at, at + 1)
            waiting += [(part, [*places, at]) for part in _grouped(together, itemgetter(letter))]


def _around(text: str, forks: list[int], most: int) -> str:
    """As much as fits of the two ends, and of what stands around each fork."""
    for reach in range(most * bool(forks), 0, -1):
        kept = bytearray(len(text))
        for place in (0, *forks, len(text)):
            part = slice(max(place - reach, 0), place + reach)
            kept[part] = b"k" * len(kept[part])
        short = "…".join(text[slice(*run.span())] for run in re.finditer(b"k+", kept))
        if len(short) <= most:
            return short
    return shortened(text, most)
