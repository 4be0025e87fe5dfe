"""Sums of Pauli products: their expectations in a pure register, and its cotangent.

Both come from applying a sum to the state. Products that flip the same bits share their loads.
"""

from typing import Any

from numba import types

from qexec.simulation.instructions import LANES, SIGNS
from qexec.simulation.kernel.lanes import as_lanes, compiled, crossed, inlined, load, parity, store


@inlined
def _across(vector: Any, wide: int) -> Any:
    """In a wide program, the sum of all lanes in each."""
    for bit in range(3 * wide):
        vector = vector + crossed(vector, 1 << bit)
    return vector


@compiled
def weigh(op: Any, code: Any, numbers: Any, memory: Any) -> None:
    """Give each term a vector and its negative: its weight, times its sum's slope if going back.

    A term's entry is its signs on vectors, its signs on lanes, and its sum. The last is the norm.
    """
    entries, n_terms, weights, factors, slopes, n_sums, wide = (
        code[op[2] :], op[3], op[4], op[5], op[6], op[7], op[8],
    )  # fmt: skip
    for term in range(n_terms):
        own, factor = entries[3 * term + 2], as_lanes(memory, 1.0)
        if slopes:
            factor = as_lanes(memory, 0.0)
            for column in range(2 * n_sums) if own == n_sums else range(2 * own, 2 * own + 2):
                at, sign = slopes + 2 * column, -1.0 if own < n_sums and column & 1 else 1.0
                slope = as_lanes(memory, memory[at * LANES]) if wide else load(memory, at)
                factor = factor + (sign / n_sums) * slope
        factor = numbers[weights + term] * factor * load(memory, SIGNS + 2 * entries[3 * term + 1])
        store(memory, factors + 2 * term, factor)
        store(memory, factors + 2 * term + 1, -1.0 * factor)


@compiled
def apply(op: Any, code: Any, memory: Any, exact: Any, part: int) -> None:
    """Write the sum times the state to `target`, or else their inner product to `total`.

    A group's entry is its flips on vectors and on lanes, whether it is imaginary, and its terms.
    """
    state, target, each, total = op[2], op[3], op[4] // op[1], op[5] + part
    entries, groups, factors = code[op[6] :], code[op[7] : op[8]], op[9]
    zero, inner, u = as_lanes(memory, 0.0), as_lanes(exact, 0.0), types.uintp
    for k in range(part * each, (part + 1) * each):
        real, imaginary = zero, zero
        for group in range(0, len(groups), 5):
            weight, at = zero, state + 2 * (k ^ groups[u(group)])
            for term in range(groups[u(group + 3)], groups[u(group + 4)]):
                weight = weight + load(
                    memory, factors + 2 * term + parity(k & entries[u(3 * term)])
                )
            c, d = load(memory, at), load(memory, at + 1)
            if groups[u(group + 1)]:
                c, d = crossed(c, groups[u(group + 1)]), crossed(d, groups[u(group + 1)])
            if groups[u(group + 2)]:
                real, imaginary = real + weight * d, imaginary - weight * c
            else:
                real, imaginary = real + weight * c, imaginary + weight * d
        if target:
            store(memory, target + 2 * k, real)
            store(memory, target + 2 * k + 1, imaginary)
        else:
            a, b = load(memory, state + 2 * k), load(memory, state + 2 * k + 1)
            inner = inner + as_lanes(exact, a * real + b * imaginary)
    if not target:
        store(memory, total, as_lanes(memory, inner))


@inlined
def _total(memory: Any, first: int, n_parts: int, wide: int) -> Any:
    total = as_lanes(memory, 0.0)
    for part in range(n_parts):
        total = total + load(memory, first + part)
    return _across(total, wide)


@compiled
def collect(op: Any, memory: Any) -> None:
    """From the parts of each inner product to a tally's two columns for each sum."""
    totals, n_parts, n_sums, columns, wide = op[2], op[3], op[4], op[5], op[6]
    norm = _total(memory, totals + n_sums * n_parts, n_parts, wide)
    for own in range(n_sums):
        value = _total(memory, totals + own * n_parts, n_parts, wide)
        store(memory, columns + 4 * own, (0.5 / n_sums) * (norm + value))
        store(memory, columns + 4 * own + 2, (0.5 / n_sums) * (norm - value))
