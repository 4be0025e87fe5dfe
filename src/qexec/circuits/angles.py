"""Affine maps between slots: how merged and decomposed gates get their angles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from qexec.support.arrays import Array, Floats, is_traced, pad_to


@dataclass(frozen=True)
class Affine:
    """One angle: a constant plus a weighted sum of slots."""

    constant: float = 0.0
    terms: dict[int, float] = field(default_factory=dict)

    @classmethod
    def slot(cls, index: int) -> Self:
        return cls(0.0, {index: 1.0})

    @classmethod
    def total(cls, parts: Sequence["Affine"]) -> Self:
        terms: dict[int, float] = {}
        for part in parts:
            for slot, weight in part.terms.items():
                terms[slot] = terms.get(slot, 0.0) + weight
        constant = sum(part.constant for part in parts)
        return cls(constant, {slot: weight for slot, weight in terms.items() if weight})

    def scaled(self, factor: float) -> "Affine":
        terms = {slot: weight * factor for slot, weight in self.terms.items()}
        return Affine(self.constant * factor, terms)

    def substituted(self, slots: Sequence["Affine"]) -> "Affine":
        if not self.terms:
            return self
        parts = [slots[slot].scaled(weight) for slot, weight in self.terms.items()]
        return Affine.total([Affine(self.constant), *parts])


class AngleMap(NamedTuple):
    """Many affine angles as sparse arrays: `out[targets] += weights * slots[sources]`."""

    targets: Array
    sources: Array
    weights: Array
    constants: Array

    @classmethod
    def of(cls, angles: Sequence[Affine]) -> Self:
        entries = [(at, *term) for at, angle in enumerate(angles) for term in angle.terms.items()]
        targets, sources, weights = np.array(entries, float).reshape(-1, 3).T
        constants = np.array([angle.constant for angle in angles], float)
        return cls(targets.astype(np.int32), sources.astype(np.int32), weights, constants)

    def after(self, inner: Sequence[Affine]) -> "AngleMap":
        """The map whose slots are those of `inner`, from which this one's follow."""
        angles = [Affine(float(constant), {}) for constant in self.constants]
        for target, source, weight in zip(*(part.tolist() for part in self[:3]), strict=True):
            angles[target].terms[source] = weight
        return AngleMap.of([angle.substituted(inner) for angle in angles])

    @classmethod
    def stack(cls, maps: Sequence["AngleMap"]) -> Self:
        """One map per shape along a new first axis, padded with zero weights."""
        columns = zip(*maps, strict=True)
        return cls(*(_stack_padded(column) for column in columns))

    def __call__(self, slots: Array) -> Array:
        """(rows, slots) to (rows, angles)."""
        terms = (slots[:, self.sources] * self.weights).T
        if is_traced(terms):
            import jax

            return jax.ops.segment_sum(terms, self.targets, len(self.constants)).T + self.constants
        sums = np.zeros((len(self.constants), len(slots)))
        np.add.at(sums, self.targets, terms)
        return sums.T + self.constants


def reduced(angles: Floats) -> Floats:
    """Every gate repeats after four half-turns, and what is left of an angle fits in float32."""
    return np.asarray(angles - 4 * np.rint(angles / 4))


def _stack_padded(arrays: Sequence[Array]) -> Array:
    longest = max(len(array) for array in arrays)
    return np.stack([pad_to(array, longest) for array in arrays])
