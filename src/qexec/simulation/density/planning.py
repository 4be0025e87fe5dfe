"""Which wires share a register at each pass, and where in it their coefficients lie.

Wires stay apart until a block joins them, and shrink to their outcomes after their last one. Each
node makes a new value from earlier ones, and each value is used once.
"""

from typing import Any, NamedTuple

import numpy as np

from qexec.circuits.memo import Memo
from qexec.simulation.density.fusing import ZERO_STATE, Block, Chain, Channels, fused
from qexec.simulation.density.instructions import AFFINE, BLOCK, CHAIN, JOIN, PER_TURN, SCALE

_MOST_CHAINS = 2
# A block works on so many groups of its coefficients at a time, which stay in the cache.
_TILE_BITS = 4

_Layout = tuple[tuple[int, int], ...]
"""For each bit of an address, from the lowest: a wire, and which of that wire's bits it is."""


class Pass(NamedTuple):
    """A block on a register, of which one tile at a time is gathered, changed and written out."""

    matrix: Any
    bits: tuple[int, ...]
    """Where each bit of a position in the tile lies in the register's addresses."""
    tile_bits: int
    """The lowest of those count groups, and the rest the matrix's columns."""
    n_tiles: int
    strides: tuple[int, ...]
    """In the tile, of each chain's qubit."""


class Node(NamedTuple):
    kind: int
    inputs: tuple[int, ...]
    """Earlier nodes. Those of a block are its register, or -1 for none, and its chains."""
    size: int
    varies: bool
    detail: Any = None


class _Register(NamedTuple):
    node: int
    layout: _Layout


class Plan:
    def __init__(self, circuit: Channels) -> None:
        self.nodes: list[Node] = []
        self._circuit, self._registers = circuit, dict[int, _Register]()
        self._closed: list[_Register] = []
        for block in fused(circuit):
            self._add_block(block)
        whole = self._joined([*self._closed, *dict.fromkeys(self._registers.values())])
        self.read = [whole.layout.index((wire, 0)) for wire in reversed(list(circuit.readout))]
        """Where each bit of an outcome, from the lowest, lies in the last node's addresses."""
        self.peak = max(node.size for node in self.nodes if node.kind != CHAIN)
        """The most coefficients of any register."""
        self.memo = Memo(len(self.nodes))

    def _add(self, kind: int, inputs: tuple[int, ...], size: int, detail: Any = None) -> int:
        varies = any(self.nodes[at].varies for at in inputs if at >= 0)
        varies |= kind == CHAIN and bool(detail.turns)
        self.nodes.append(Node(kind, inputs, size, varies, detail))
        return len(self.nodes) - 1

    def _add_block(self, block: Block) -> None:
        chains = dict(block.chains)
        for wire in (wire for wire in block.wires if wire not in self._registers):
            start = ZERO_STATE if self._circuit.size(wire) == 4 else np.eye(2, 1)
            self._apply(_Register(-1, ()), Block((wire,), {}, start))
        for wire in block.chains if len(block.wires) > 1 else ():
            # A chain costs least before its qubit joins others.
            if len(self._registers[wire].layout) == 2 or len(chains) > _MOST_CHAINS:
                alone = Block((wire,), {wire: chains.pop(wire)}, np.eye(4))
                self._apply(self._registers[wire], alone)
        parts = dict.fromkeys(self._registers[wire] for wire in block.wires)
        self._apply(
            self._joined([*parts]), Block(block.wires, chains, block.tensor, block.projects)
        )

    def _joined(self, parts: list[_Register]) -> _Register:
        whole, *others = sorted(parts, key=lambda part: len(part.layout))
        for other in others:
            low, high = sorted((whole, other), key=lambda part: -len(part.layout))
            layout = low.layout + high.layout
            whole = _Register(self._add(JOIN, (low.node, high.node), 1 << len(layout)), layout)
        return whole

    def _apply(self, register: _Register, block: Block) -> None:
        place = {label: at for at, label in enumerate(register.layout)}
        own = [(w, bit) for w in reversed(block.wires) for bit in (0, 1) if (w, bit) in place]
        rest = [label for label in register.layout if label[0] not in block.wires]
        low, high = rest[:_TILE_BITS], rest[_TILE_BITS:]
        sizes = reversed(list(zip(block.wires, block.tensor.shape, strict=False)))
        made = [(wire, bit) for wire, size in sizes for bit in range(size.bit_length() - 1)]
        strides = tuple(1 << len(low) + own.index((wire, 0)) for wire in block.chains)
        matrix = block.tensor.reshape(-1, block.tensor.shape[-1])
        bits = tuple(place[label] for label in low + own)
        inputs = register.node, *map(self._add_chain, block.chains.values())
        layout = *low, *made, *high
        detail = Pass(matrix, bits, len(low), 1 << len(high), strides)
        node = self._add(BLOCK, inputs, 1 << len(layout), detail)
        if block.projects:  # Survival would underflow in a long circuit.
            node = self._add(SCALE, (node,), 1 << len(layout))
        for wire in block.wires:
            self._registers.pop(wire, None)
        self._registers |= dict.fromkeys((wire for wire, _ in layout), _Register(node, layout))
        self._closed += [] if layout else [_Register(node, ())]

    def _add_chain(self, chain: Chain) -> int:
        return self._add(CHAIN, (), AFFINE + PER_TURN * len(chain.turns), chain)
