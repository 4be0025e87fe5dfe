"""A bound on the entanglement that Aer's matrix product state meets, for any angles.

Across a cut, each gate can at most double the Schmidt rank. Aer joins distant qubits by moving the
right one leftwards, and sorts them again only at the end, so the bound follows those moves.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

_DOUBLING = {"cx", "cy", "cz", "ecr", "rxx", "ryy", "rzz", "rzx"}
_DIAGONAL = {"cz", "rzz", "rz"}


class Link(NamedTuple):
    """A gate's share in the bonds. The links of one net double a rank only once between them."""

    qubits: tuple[int, int]
    net: int


class Chain(NamedTuple):
    places: Sequence[int]
    """Where each qubit lies in it."""
    bits: int
    """No bond is larger than 2 to this power."""


def narrowest_chain(circuit: Any, links: Sequence[Link], most: int, movable: bool) -> Chain | None:
    """The qubits as numbered or, if `movable`, in a better order. `None` beyond `most` bits."""
    size, chains = circuit.num_qubits, []
    orders = [np.arange(size)]
    if movable and links:
        pairs = np.array([link.qubits for link in links]).T
        graph = csr_array((np.ones(len(links)), tuple(pairs)), (size, size))
        orders += [order := reverse_cuthill_mckee(graph), order[::-1]]
    for places in (np.argsort(order).tolist() for order in orders):
        with suppress(OverflowError):
            chains.append(Chain(places, _Bonds(size, most).largest(links, places)))
    return min(chains, key=lambda chain: chain.bits, default=None)


def links_of(circuit: Any, noisy: bool, entangling_noise: bool) -> list[Link]:
    """Gates share a net while one qubit controls them all, and keeps its Z value in between."""
    links: list[Link] = []
    nets: dict[int, int] = {}
    for name, qubits in _gates(circuit, range(circuit.num_qubits)):
        controls = () if noisy else qubits if name in _DIAGONAL else qubits[: name == "cx"]
        for qubit in set(qubits).difference(controls):
            nets.pop(qubit, None)
        if len(qubits) == 2 and controls:
            control = next((qubit for qubit in controls if qubit in nets), controls[0])
            links.append(Link((qubits[0], qubits[1]), nets.setdefault(control, len(links))))
            continue
        doublings = 1 if name in _DOUBLING and not entangling_noise else len(qubits)
        for pair in [*pairwise(qubits)] * doublings:
            links.append(Link(pair, len(links)))
    return links


def _gates(circuit: Any, places: Sequence[int]) -> Iterator[tuple[str, list[int]]]:
    place = dict(zip(circuit.qubits, places, strict=True))
    for step in circuit.data:
        qubits = [place[qubit] for qubit in step.qubits]
        if step.is_control_flow():
            yield from _gates(step.operation.blocks[0], qubits)
        elif step.name != "barrier":
            yield step.name, qubits


class _Bonds:
    """Cut `c` has the first `c` sites on its left. Sets of qubits are the bits of an integer."""

    def __init__(self, size: int, most: int) -> None:
        self._most, self._largest = most, 0
        self._order = list(range(size))
        self._left = [(1 << cut) - 1 for cut in range(size + 1)]
        self._crossing, self._bits = [0] * (size + 1), [0] * (size + 1)
        self._members: dict[int, int] = {}
        self._nets: list[set[int]] = [set() for _ in range(size)]

    def largest(self, links: Sequence[Link], places: Sequence[int]) -> int:
        for qubits, net in links:
            a, b = (places[qubit] for qubit in qubits)
            low, high = sorted(map(self._order.index, (a, b)))
            self._move(high, cut := low + 1)
            self._crossing[cut] += not self._crosses(net, cut)
            self._members[net] = self._members.get(net, 0) | 1 << a | 1 << b
            self._nets[a].add(net)
            self._nets[b].add(net)
            self._bound(cut)
        for qubit in range(len(self._order)):
            self._move(self._order.index(qubit), qubit)
        return self._largest

    def _move(self, start: int, end: int) -> None:
        order, qubit = self._order, self._order[start]
        for cut in range(start, end, -1):
            order[cut - 1], order[cut] = qubit, order[cut - 1]
            self._left[cut] = self._left[cut - 1] | 1 << qubit
            self._crossing[cut] = self._crossing[cut - 1] + sum(
                self._crosses(net, cut) - self._crosses(net, cut - 1) for net in self._nets[qubit]
            )
            self._bound(cut)

    def _crosses(self, net: int, cut: int) -> bool:
        members = self._members.get(net, 0)
        return 0 != members & self._left[cut] != members

    def _bound(self, cut: int) -> None:
        bits = self._bits
        bits[cut] = min(self._crossing[cut], bits[cut - 1] + 1, bits[cut + 1] + 1)
        self._largest = max(self._largest, bits[cut])
        if self._largest > self._most:
            raise OverflowError
