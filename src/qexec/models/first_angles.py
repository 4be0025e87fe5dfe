"""First angles for long post-selected sentences.

At random angles, the same small bias in every word settles a long sentence's class, or a word is
lost after a few more boxes, or it pushes one way here and the other way one place on. So the
stand-ins are searched, among quarter turns and without labels, in two stages:

1. Each word's state is brought near a spider's, under which a sentence is the product of its words.
2. Whole sentences then say which angles let a word move the output alike wherever it stands.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from qexec.circuits.template import Template
from qexec.measurements.request import Batch
from qexec.models.model import Encoded
from qexec.simulation.instructions import LANES
from qexec.simulation.planning import plan_of
from qexec.simulation.rounding import settled
from qexec.support.arrays import Floats, Ints, sums_at
from qexec.text.ansatz import Ansatz
from qexec.text.symbol_names import sides_of
from qexec.text.types import Atom
from qexec.text.vocabulary import Vocabulary

N_PROBES = 32
"""The sentences that the search needs."""
_ROUNDS = 120
_MOST_BITS = 10
# At exact quarter turns many amplitudes and slopes are zero, and nothing shows which way is up.
_NUDGE = 0.01
# A squared slope well below this is too faint to be worth its steadiness.
_AUDIBLE = 0.3

_Widths = tuple[tuple[int, ...], ...]
"""The qubits of a word's input wires, and of its output wires."""


def first_stand_ins(vocabulary: Vocabulary, ansatz: Ansatz, probes: Encoded) -> Floats:
    """The stand-ins' first angles. Types with the same circuit get the same ones."""
    generator = np.random.default_rng(0)
    starts: dict[tuple[_Widths, int], int] = {}
    angles, shared = list[float](), list[int]()
    for kind, size in vocabulary.sizes.items():
        atoms = ([Atom(name.partition(".")[0]) for name in side] for side in sides_of(kind))
        widths = tuple(tuple(ansatz.width((atom,)) for atom in side) for side in atoms)
        if (widths, size) not in starts:
            starts[widths, size] = len(angles)
            angles += _like_a_spider(ansatz, widths, size, generator).tolist()
        shared += range(starts[widths, size], starts[widths, size] + size)
    found, (templates, rows) = np.array(angles), probes
    is_cheap = np.array([plan_of(template).bits <= _MOST_BITS for template in templates])
    if len(cheap := np.flatnonzero(is_cheap[rows.shapes])):
        rows = rows.take(cheap)
        # A slot that no word uses has a scale of 0, so any place will do for it.
        places = np.minimum(rows.data["stand_in"] - vocabulary.n_own, len(shared) - 1)
        batch = Batch(templates, rows.shapes, rows.data["scale"]).take(np.arange(len(cheap)))
        owners = np.array(shared)[places]
        uses = np.bincount(owners[batch.angles != 0], minlength=len(found))
        found = _climb(partial(_steadiness, batch, places, owners), found, uses**0.5, generator)
    return np.asarray(found[shared] + _NUDGE)


def _like_a_spider(
    ansatz: Ansatz, widths: _Widths, size: int, generator: np.random.Generator
) -> Floats:
    """Angles at which all of a word's wires read the same value, and each value is as likely."""
    angles, wires = generator.integers(4, size=size) / 2, widths[-1]
    fragment = ansatz.fragments.get(f"0>{sum(wires)}")
    if any(widths[0]) or not fragment or fragment.n_weights != size or sum(wires) > _MOST_BITS:
        return angles
    selected = tuple((qubit, 0) for qubit in fragment.selected)
    template = Template(fragment.n_qubits, fragment.gates, fragment.outputs, selected)
    values = np.arange(1 << max(wires))
    agreeing = np.zeros_like(values)
    for width in wires:
        agreeing = agreeing << width | values >> max(wires) - width
    symbols, scales = map(list, zip(*fragment.slots, strict=True))

    def likeness(candidates: Floats) -> Floats:
        batch = Batch((template,), np.zeros(len(candidates), int), candidates[:, symbols] * scales)
        joint = settled(batch, False).joint + 1e-30
        logarithms: Floats = np.log(joint[:, agreeing] / joint.sum(1, keepdims=True)).sum(1)
        return logarithms

    return _climb(likeness, angles, np.ones(size), generator, tries=8 * LANES)


def _steadiness(batch: Batch, places: Ints, owners: Ints, candidates: Floats) -> Floats:
    """How much of the output's slope in an angle is the same in all the words that have it.

    `batch` has the slots' scales for its angles. Each slot has a place among the stand-ins, and
    an owner among a candidate's angles.
    """
    (templates, shapes, scales, _), count = batch, len(candidates)
    angles = (candidates[:, owners] * scales).reshape(-1, scales.shape[1])
    every = Batch(templates, np.tile(shapes, count), angles)
    outcomes, scores = np.arange(templates[0].n_outcomes), np.zeros(count)
    uses = np.maximum(sums_at(places, (scales != 0) * 1.0, 0), 1)
    for bit in range(len(templates[0].readout)):
        cotangent = np.tile(outcomes >> bit & 1, (len(angles), 1)) * 1.0
        slopes = settled(every, False, cotangent, conditional=True).slopes
        for at, own in enumerate(slopes.reshape(count, *scales.shape) * scales):
            sums, squares = sums_at(places, own, 0), sums_at(places, own**2, 0)
            alike = (sums**2 - squares) / np.maximum(uses - 1, 1)
            scores[at] += max((alike / (squares / uses + _AUDIBLE)).sum(), 0) ** 0.5
    return scores


def _climb(
    score: Callable[[Floats], Floats],
    best: Floats,
    chances: Floats,
    generator: np.random.Generator,
    tries: int = LANES,
) -> Floats:
    """Redraw up to three angles, picked by their `chances`, and keep what scores higher."""
    record, rows = score(best[None] + _NUDGE)[0], np.arange(tries)
    for _ in range(_ROUNDS):
        candidates = np.tile(best, (tries, 1))
        for changed in (rows, rows[::2], rows[::4]):
            chosen = generator.choice(len(best), len(changed), p=chances / chances.sum())
            candidates[changed, chosen] = generator.integers(4, size=len(changed)) / 2
        if (scores := score(candidates + _NUDGE)).max() > record:
            record, best = scores.max(), candidates[scores.argmax()]
    return best
