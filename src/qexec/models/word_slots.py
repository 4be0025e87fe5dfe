"""Where each angle of a word model's rows comes from.

The slots of all rows lie end to end in `Rows.common`, so a long row lengthens no other.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.models.model import Rows
from qexec.support.arrays import Array, Floats, Ints
from qexec.text.refusals import accept, attempt
from qexec.text.word_circuits import SHARED, Design, Outline, WordCircuit, n_words
from qexec.text.word_rows import Words

# Past this, a few words at one end would be all that is heard of a sentence.
_MOST_EMPHASIS = 2.0


class Slots(NamedTuple):
    used: Array
    """(rows, the most slots among them): which exist. The other arrays list just those."""
    sources: Ints
    """A position among the shared angles and then each word's."""
    scales: Floats
    places: Ints
    """A position in `gains`."""


def encode_slots(
    data: Dataset,
    rows: Sequence[Sequence[Words]],
    numbers: Mapping[str, int],
    design: Design,
    circuit_of: Callable[[tuple[Outline, ...]], WordCircuit],
) -> tuple[tuple[Template, ...], Rows]:
    """The templates, smallest first. A word with no number is left out, or in a parse is 0."""
    groups: dict[tuple[Outline, ...], list[int]] = defaultdict(list)
    numbered, outlines = [], []
    for at, row in enumerate(rows):
        kept = [[numbers.get(w, 0) for w in words if heads or w in numbers] for words, heads in row]
        outlines.append(tuple(s.heads or len(own) for s, own in zip(row, kept, strict=True)))
        groups[outlines[-1]].append(at)
        numbered.append([number for own in (*kept, [0]) for number in own])
    made = dict(zip(groups, attempt(circuit_of, groups), strict=True))
    circuits = dict(zip(outlines, accept(data, [made[key] for key in outlines]), strict=True))
    lengths = [] if design.merge else sorted({n_words(one) for key in groups for one in key} - {0})
    first_place = dict(zip(lengths, 1 + np.cumsum([0, *lengths]), strict=False))
    shapes, starts, sizes = np.zeros((3, len(rows)), int)
    order = sorted(groups, key=lambda key: len(circuits[key].words))
    sources, scales, places, done = [], [], [], 0
    for shape, key in enumerate(order):
        (_, words, symbols, factors), own = circuits[key], groups[key]
        # `SHARED` is -1, and picks the last entry.
        first = design.n_shared + design.word.n_weights * np.array([numbered[at] for at in own])
        sources.append((symbols + first[:, words] * (words != SHARED)).astype(np.int32).ravel())
        scales.append(np.tile(factors.astype(np.float32), len(own)))
        place = [
            first_place[n] + at if lengths else 0 for n in map(n_words, key) for at in range(n)
        ]
        places.append(np.tile(np.array([*place, 0], np.int32)[words], len(own)))
        shapes[own], sizes[own] = shape, len(words)
        starts[own] = done + len(words) * np.arange(len(own))
        done += len(words) * len(own)
    streams = {"sources": sources, "scales": scales, "places": places}
    common = {name: np.concatenate(parts or [[]]) for name, parts in streams.items()}
    common["lengths"] = np.array(lengths, int)
    templates = tuple(circuits[key].template for key in order)
    return templates, Rows(shapes, {"start": starts, "size": sizes}, common)


def slots_of(rows: Rows) -> Slots:
    columns = np.arange(rows.data["size"].max(initial=0))
    used = columns < rows.data["size"][:, None]
    at = (rows.data["start"][:, None] + columns)[used]
    return Slots(used, *(rows.common[name][at] for name in Slots._fields[1:]))


def gains(rows: Rows, emphasis: float) -> tuple[Floats, Floats]:
    """What multiplies a word's angles at each place of a sequence, and its slope in `emphasis`.

    Place t gets t ** emphasis, scaled so that the squares of a sentence add up to 1. So a long
    sentence turns no further than a short one. The first gain is 1, for all other angles.
    """
    lengths = np.append(1, rows.common["lengths"])
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    logs = np.log(1 + np.arange(len(sentence)) - (lengths.cumsum() - lengths)[sentence])
    squares = np.exp(2 * np.clip(emphasis, -_MOST_EMPHASIS, _MOST_EMPHASIS) * logs)
    squares /= np.bincount(sentence, squares)[sentence]
    centred = logs - np.bincount(sentence, squares * logs)[sentence]
    return np.sqrt(squares), np.sqrt(squares) * centred * (abs(emphasis) < _MOST_EMPHASIS)
