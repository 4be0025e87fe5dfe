"""Circuits of many qubits, run as matrix products on blocks of a few qubits.

The step kernel builds each block's matrix. A pass over the state then applies a whole block, and
XLA's matrix routines do the arithmetic. A state is (rows, amplitudes, 2), real and imaginary.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from qexec.circuits.angles import Affine, AngleMap
from qexec.circuits.lowering import Op, Rewritten, lower
from qexec.simulation.blocks import Block, group_into_blocks
from qexec.simulation.chunks import apply_map, chunk_amplitudes, in_chunks
from qexec.simulation.diagonal import Phases, apply_phases, undo_phases
from qexec.simulation.kernel import evolve
from qexec.simulation.table import build_tables
from qexec.support.arrays import Array, Floats, Ints

_Orders = tuple[Array, Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WideProgram:
    masks: Array
    """(blocks, steps, 2 + phases)"""
    angles: AngleMap
    frames: Array
    """(blocks, size, size): what each block's CX and CZ gates amount to."""
    into: _Orders
    """For each block, the gather that makes its qubits the least significant."""
    back: _Orders
    phase_masks: Array
    """(blocks, gates): the diagonal run before each block. Most circuits have none at all."""
    phase_angles: AngleMap
    accepted: Array
    n_readout: int = field(metadata={"static": True})
    n_postselected: int = field(metadata={"static": True})

    @classmethod
    def of(cls, circuit: Rewritten) -> Self:
        template = circuit.template
        n = template.n_qubits
        width = 4 if n < 16 else 5
        blocks = group_into_blocks(lower(template), n, width)
        orders = [[q for q in range(n) if q not in b.qubits] + b.qubits for b in blocks[:-1]]
        # The last, empty block brings the measured qubits to the front.
        selected = template.measured[len(template.readout) :]
        unread = [qubit for qubit in range(n) if qubit not in template.measured]
        orders.append([*selected, *template.readout, *unread])
        tables = build_tables((block.ops, width) for block in blocks)
        tables = [table.padded(max(len(t.masks) for t in tables)) for table in tables]
        earlier = [orders[0], *orders[:-1]]
        return cls(
            # The gates act on the row index of a flattened identity matrix.
            np.stack([table.masks for table in tables]) << width,
            AngleMap.of([angle for table in tables for angle in table.by_place(circuit.angles)]),
            np.stack([_frame(block.ops, width) for block in blocks]),
            _gathers(earlier, orders),
            _gathers(orders, earlier),
            *_phase_table(blocks, orders, circuit.angles),
            np.int32(template.accepted),
            len(template.readout),
            len(selected),
        )

    def __call__(self, shapes: Array, slots: Array) -> jax.Array:
        amplitudes = self.into[0].shape[1] * self.into[1].shape[1]
        per_row = 2 * amplitudes + 6 * self.frames.size
        return in_chunks(
            self._joint, (slots,), max(8 * chunk_amplitudes() // amplitudes, 1), per_row
        )

    def _joint(self, slots: Array) -> jax.Array:
        angles = apply_map(self.phase_angles, slots).reshape(*self.phase_masks.shape, len(slots))
        phases = Phases(self.phase_masks, angles)
        state = _apply_blocks(self._matrices(slots), phases, self.into, self.back)
        parts = state.reshape(len(slots), 1 << self.n_postselected, 1 << self.n_readout, -1)
        kept = parts[:, self.accepted]
        if kept.shape[-1] == 2:  # XLA's reductions are slow on so short an axis.
            return jnp.square(kept[..., 0]) + jnp.square(kept[..., 1])
        return jnp.square(kept).sum(-1)

    def _matrices(self, slots: Array) -> jax.Array:
        """(blocks, rows, 2 * size, 2 * size): real matrices that act from the right."""
        blocks, size, rows = len(self.frames), self.frames.shape[1], len(slots)
        angles = apply_map(self.angles, slots).reshape(blocks, -1, self.masks.shape[1], rows)
        identity = jnp.eye(size, dtype=slots.dtype).ravel()
        parts = lax.map(lambda block: evolve(identity, *block), (self.masks, angles))
        real, imag = (
            jnp.einsum(
                "bok,bkir->brio",
                self.frames,
                part.reshape(blocks, size, size, rows),
                precision="highest",
            )
            for part in parts
        )
        pairs = jnp.stack([jnp.stack([real, imag], -1), jnp.stack([-imag, real], -1)], 3)
        return pairs.reshape(blocks, rows, 2 * size, 2 * size)


@jax.custom_vjp
def _apply_blocks(matrices: Array, phases: Phases, into: _Orders, back: _Orders) -> Array:
    return _forward(matrices, phases, into, back)[0]


def _forward(
    matrices: Array, phases: Phases, into: _Orders, back: _Orders
) -> tuple[Array, tuple[Array, ...]]:
    def apply(state: Array, block: tuple[Array, Phases, _Orders]) -> tuple[Array, None]:
        matrix, run, order = block
        state = _reorder(state, order)
        if run.masks.size:
            state = lax.cond(run.masks.any(), partial(apply_phases, run), lambda same: same, state)
        return _product(state, matrix), None

    rows, size = matrices.shape[1:3]
    numbers = 2 * into[0].shape[1] * into[1].shape[1]
    start = (lax.iota(jnp.int32, numbers) == 0).astype(matrices.dtype).reshape(-1, size)
    state, _ = lax.scan(
        apply, jnp.broadcast_to(start, (rows, *start.shape)), (matrices, phases, into)
    )
    return state, (state, matrices, phases, back)


def _backward(saved: tuple[Array, ...], cotangent: Array) -> tuple[Array, Phases, None, None]:
    """Undo the blocks one by one, so that no state in between is stored."""

    def undo(
        carry: tuple[Array, Array], block: tuple[Array, Phases, _Orders]
    ) -> tuple[Array, Array]:
        matrix, run, order = block
        state, bar = (_product(part, matrix.swapaxes(1, 2)) for part in carry)
        of_matrix, of_run = _product(state.swapaxes(1, 2), carry[1]), jnp.zeros_like(run.angles)
        if run.masks.size:
            branches = partial(undo_phases, run), lambda state, bar: (state, bar, of_run)
            state, bar, of_run = lax.cond(run.masks.any(), *branches, state, bar)
        return (_reorder(state, order), _reorder(bar, order)), (of_matrix, of_run)

    _, (of_matrices, of_runs) = lax.scan(undo, (saved[0], cotangent), saved[1:], reverse=True)
    return of_matrices, Phases(None, of_runs), None, None


_apply_blocks.defvjp(_forward, _backward)


def _product(left: Array, right: Array) -> jax.Array:
    # Without this, a GPU rounds float32 factors to ten bits.
    return jnp.matmul(left, right, precision="highest")


def _reorder(state: Array, order: _Orders) -> Array:
    index = (order[0][:, None] + order[1]).ravel()
    pairs = state.reshape(len(state), -1, 2)
    moved = pairs.at[:, index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return moved.reshape(state.shape)


def _phase_table(
    blocks: Sequence[Block], orders: Sequence[list[int]], slots: Sequence[Affine]
) -> tuple[Ints, AngleMap]:
    masks = np.zeros((len(blocks), max(len(block.phases) for block in blocks)), np.int32)
    angles = []
    for row, block, order in zip(masks, blocks, orders, strict=True):
        for at, op in enumerate(block.phases):
            row[at] = sum(1 << order[::-1].index(qubit) for qubit in op.qubits)
        angles += [op.angle.substituted(slots) for op in block.phases]
        angles += [Affine()] * (len(row) - len(block.phases))
    return masks, AngleMap.of(angles)


def _gathers(sources: Sequence[list[int]], targets: Sequence[list[int]]) -> _Orders:
    """Each gather's index, as two short tables whose outer sum it is."""
    n = len(sources[0])
    pairs = zip(sources, targets, strict=True)
    strides = np.array([[1 << (n - 1 - old.index(q)) for q in new] for old, new in pairs])
    return _offsets(strides[:, : n // 2]), _offsets(strides[:, n // 2 :])


def _offsets(strides: Ints) -> Ints:
    width = strides.shape[1]
    bits = np.arange(1 << width) >> np.arange(width)[::-1, None] & 1
    return np.asarray(strides @ bits, np.int32)


def _frame(ops: list[Op], width: int) -> Floats:
    index, matrix = np.arange(1 << width), np.eye(1 << width)
    for op in ops:
        first, last = (width - 1 - op.qubits[end] for end in (0, -1))
        if op.name == "CX":
            matrix = matrix[index ^ (index >> first & 1) << last]
        elif op.name == "CZ":
            matrix = matrix * (1 - 2 * (index >> first & index >> last & 1))[:, None]
    return matrix
