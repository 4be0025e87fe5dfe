"""Observables as the tables that the interpreter applies to a register."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from qexec.circuits.observables import Observables

Group = tuple[int, int, int, int, int]


class PauliTables(NamedTuple):
    terms: list[int]
    """For each: its signs on vectors and on lanes, and its sum. The last sum is the norm."""
    weights: list[float]
    groups: list[list[Group]]
    """For each sum: flips on vectors and on lanes, whether imaginary, and a range of terms."""


def pauli_tables(observed: Observables, shift: int) -> PauliTables:
    """The last readout wire is the lowest bit, and the lowest `shift` bits are the lanes."""
    (flips, signs, n_ys), lanes = observed.masks.T.tolist(), (1 << shift) - 1
    tables = PauliTables([], [], [])

    def kind(product: int) -> tuple[int, int]:
        return flips[product], n_ys[product] & 1

    for own, weights in enumerate(observed.weights.T):
        tables.groups.append([])
        for (flip, odd), alike in groupby(sorted(np.flatnonzero(weights).tolist(), key=kind), kind):
            begin = len(tables.weights)
            for product in alike:
                tables.terms.extend((signs[product] >> shift, signs[product] & lanes, own))
                # Each Y brings a factor of -i, and the interpreter applies an odd one itself.
                tables.weights.append(weights[product] * (-1) ** (n_ys[product] // 2))
            tables.groups[-1].append((flip >> shift, flip & lanes, odd, begin, len(tables.weights)))
    tables.terms.extend((0, 0, len(observed)))
    tables.groups.append([(0, 0, 0, len(tables.weights), len(tables.weights) + 1)])
    tables.weights.append(1.0)
    return tables
