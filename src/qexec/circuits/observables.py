"""Weighted sums of Pauli products, in the one form that every backend measures."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qexec.support.arrays import Array, Floats, Ints, namespace
from qexec.support.limits import MAX_TERM_CELLS, check_limit

Product: TypeAlias = tuple[tuple[int, str], ...]
"""Qubits in order, each with its X, Y or Z. The identity has none."""
PauliSum: TypeAlias = Mapping[Product, float]

LETTERS = "IXZY"
"""The low bit of a letter's position says that it flips, and the high bit that it has signs."""
X, Z, Y = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Observables:
    """Several sums over the same products, on the readout of a template.

    A tally has two columns for each sum, as if a shot chose one of the sums and then fell on its
    highest or its lowest value. So whatever pools or differentiates probabilities serves these too.
    """

    letters: NDArray[np.uint8]
    """(products, readout wires), as positions in `LETTERS`. None is the identity."""
    weights: Floats
    """(products, sums), each as a share of its sum's reach."""
    reaches: Floats
    """(sums,): how far a value can lie from its constant."""
    constants: Floats

    @classmethod
    def of(cls, sums: Sequence[PauliSum]) -> tuple[Self, list[int]]:
        """Also gives the qubits that they act on, which are to be the readout."""
        used = (product for each in sums for product, weight in each.items() if product and weight)
        # A circuit must measure something, even for a constant.
        products = {product: at for at, product in enumerate(dict.fromkeys(used))} or {
            ((0, "Z"),): 0
        }
        qubits = sorted({qubit for product in products for qubit, _ in product})
        size = len(products) * (len(qubits) + len(sums))
        check_limit(size, MAX_TERM_CELLS, "Pauli terms times qubits and observables")
        letters = np.zeros((len(products), len(qubits)), np.uint8)
        weights, wires = np.zeros((len(products), len(sums))), {q: w for w, q in enumerate(qubits)}
        for product, at in products.items():
            for qubit, letter in product:
                letters[at, wires[qubit]] = LETTERS.index(letter)
        for column, each in enumerate(sums):
            for product in each.keys() & products.keys():
                weights[products[product], column] = each[product]
        reaches = np.where(weights.any(0), abs(weights).sum(0), 1.0)
        constants = np.array([each.get((), 0.0) for each in sums])
        return cls(letters, weights / reaches, reaches, constants), qubits

    def __len__(self) -> int:
        return len(self.constants)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Observables) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @cached_property
    def _digest(self) -> bytes:
        arrays = self.letters, self.weights, self.reaches, self.constants
        return hashlib.blake2b(b"".join(b"%r%b" % (a.shape, a.tobytes()) for a in arrays)).digest()

    @property
    def masks(self) -> Ints:
        """(products, 3): the bits of an outcome that each flips and has signs on, and its Ys."""
        places = 1 << np.arange(self.letters.shape[1])[::-1]
        flips, signs = (((self.letters & kind) > 0) @ places for kind in (X, Z))
        return np.column_stack([flips, signs, (self.letters == Y).sum(1)])

    def part(self, products: Ints) -> tuple["Observables", Ints, Ints]:
        """Some of the products, in units of the whole. Also gives the wires and sums they use."""
        letters, weights = self.letters[products], self.weights[products]
        wires, sums = np.flatnonzero(letters.any(0)), np.flatnonzero(weights.any(0))
        sums = sums if len(sums) else np.zeros(1, int)
        units = np.ones(len(sums))
        return Observables(letters[:, wires], weights[:, sums], units, 0 * units), wires, sums

    def values(self, shares: Array) -> Array:
        """(rows, sums), from a tally's shares."""
        return self.constants + len(self) * self.reaches * (shares[:, ::2] - shares[:, 1::2])

    def in_shares(self, slopes: Floats) -> Floats:
        """The pull-back of `values`."""
        scaled = slopes * (len(self) * self.reaches)
        return (scaled[:, :, None] * [1, -1]).reshape(len(slopes), -1)

    def in_scaled(self, slopes: Floats) -> Floats:
        """The pull-back of `shares`."""
        return np.asarray(slopes[:, ::2] - slopes[:, 1::2]) / (2 * len(self))

    def shares(self, scaled: Array) -> Array:
        """A tally's shares, from (rows, sums) values that have been scaled to lie within 1 of 0."""
        both = namespace(scaled).stack([1 + scaled, 1 - scaled], axis=2)
        return both.reshape(len(scaled), -1) / (2 * len(self))
