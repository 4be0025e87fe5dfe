"""Circuits of few qubits, run step by step: one shape for all rows, or a shape for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from qexec.circuits.angles import AngleMap
from qexec.circuits.lowering import Rewritten, lower
from qexec.simulation.chunks import apply_map, chunk_amplitudes, in_chunks
from qexec.simulation.kernel import evolve, parity
from qexec.simulation.table import Table, build_tables
from qexec.support.arrays import Array, pad_to, round_up

# Up to here, summing outcomes by masks is faster than scattering them.
_FEW_OUTCOMES = 8
# Shapes up to this width all run at the widest of them: sorting would cost more than it saves.
_ALWAYS_TOGETHER = 6
# Padding a long table to one of these sizes adds at most 3% to its steps.
_SIZES_PER_DOUBLING = 32


def _tables(circuits: Sequence[Rewritten]) -> list[Table]:
    return build_tables((lower(template), template.n_qubits) for template, _ in circuits)


def _measurement(circuit: Rewritten, table: Table, n_wires: int) -> Array:
    """(2, wires): the mask whose parity each wire reads, and the value it is post-selected on."""
    template = circuit.template
    wires = [(wire, 0) for wire in template.readout] + list(template.postselect)
    columns = np.array([(table.z_masks[wire], value) for wire, value in wires], np.int32)
    return pad_to(columns.reshape(-1, 2), n_wires).T


def _joint(
    n_qubits: int, n_readout: int, masks: Array, measurement: Array, angles: Array
) -> jax.Array:
    """From (places, steps, rows) angles to (outcomes, rows) joint probabilities."""
    index = lax.iota(jnp.int32, 1 << n_qubits)
    start = (index == 0).astype(angles.dtype)
    real, imag = evolve(start, masks, angles)
    weights = real * real + imag * imag
    bits = parity(index[:, None], measurement[0]) ^ measurement[1]
    outcomes = (bits[:, :n_readout] << np.arange(n_readout, dtype=np.int32)[::-1]).sum(1)
    outcomes = jnp.where(bits[:, n_readout:].any(1), 1 << n_readout, outcomes)
    if 1 << n_readout > _FEW_OUTCOMES:
        return jax.ops.segment_sum(weights, outcomes, 1 << n_readout)
    selection = (outcomes == np.arange(1 << n_readout)[:, None]).astype(weights.dtype)
    return jnp.matmul(selection, weights, precision="highest")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class NarrowProgram:
    """One shape. The arrays are data to JAX, so circuits of like size share compiled code."""

    masks: Array
    angles: AngleMap
    measurement: Array
    n_qubits: int = field(metadata={"static": True})
    n_readout: int = field(metadata={"static": True})

    @classmethod
    def of(cls, circuit: Rewritten) -> Self:
        (table,), template = _tables([circuit]), circuit.template
        measurement = _measurement(circuit, table, len(template.measured))
        table = table.padded(round_up(len(table.masks), _SIZES_PER_DOUBLING))
        *terms, constants = AngleMap.of(table.by_place(circuit.angles))
        targets, sources, weights = (
            pad_to(a, round_up(len(a), _SIZES_PER_DOUBLING)) for a in terms
        )
        angles = AngleMap(targets, sources, weights, constants)
        return cls(table.masks, angles, measurement, template.n_qubits, len(template.readout))

    def __call__(self, shapes: Array, slots: Array) -> jax.Array:
        def chunk(slots: Array) -> jax.Array:
            angles = apply_map(self.angles, slots).reshape(-1, len(self.masks), len(slots))
            return _joint(self.n_qubits, self.n_readout, self.masks, self.measurement, angles).T

        size = max(chunk_amplitudes() >> self.n_qubits, 16)
        return in_chunks(chunk, (slots,), size, (2 << self.n_qubits) + 4 * len(self.masks))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MixedProgram:
    """Many shapes. Each row looks up its own table, so shapes add nothing to compile.

    Shapes fall into a few size classes. Rows are sorted by class, and a chunk runs at the width
    and the length of its largest class.
    """

    masks: Array
    angles: AngleMap
    measurement: Array
    size_class: Array
    sizes: tuple[tuple[int, int], ...] = field(metadata={"static": True})
    """The qubits and steps of each class."""
    n_readout: int = field(metadata={"static": True})

    @classmethod
    def of(cls, circuits: Sequence[Rewritten]) -> Self:
        tables = _tables(circuits)
        widths = np.array([circuit.template.n_qubits for circuit in circuits])
        lengths = np.array([len(table.masks) for table in tables])
        ceilings = np.maximum(widths + (widths.max() - widths) % 2, _ALWAYS_TOGETHER)
        levels, size_class = np.unique(ceilings, return_inverse=True)
        within = [ceilings <= level for level in levels]
        tables = [table.padded(lengths.max()) for table in tables]
        n_wires = max(len(circuit.template.measured) for circuit in circuits)
        return cls(
            np.stack([table.masks for table in tables]),
            AngleMap.stack(
                [AngleMap.of(t.by_place(c.angles)) for c, t in zip(circuits, tables, strict=True)]
            ),
            np.stack([_measurement(c, t, n_wires) for c, t in zip(circuits, tables, strict=True)]),
            size_class.astype(np.int32),
            tuple((int(widths[chosen].max()), int(lengths[chosen].max())) for chosen in within),
            len(circuits[0].template.readout),
        )

    def __call__(self, shapes: Array, slots: Array) -> jax.Array:
        n_qubits, steps = self.sizes[-1]
        size, saved = max(chunk_amplitudes() >> n_qubits, 1), (2 << n_qubits) + 4 * steps
        branches = [partial(self._run, *size) for size in self.sizes]
        if len(branches) == 1:
            return in_chunks(branches[0], (shapes, slots), size, saved)

        def chunk(shapes: Array, slots: Array) -> Array:
            return lax.switch(self.size_class[shapes].max(), branches, shapes, slots)

        order = jnp.argsort(self.size_class[shapes])
        joint = in_chunks(chunk, (shapes[order], slots[order]), size, saved)
        return jnp.zeros_like(joint).at[order].set(joint, unique_indices=True)

    def _run(self, n_qubits: int, steps: int, shapes: Array, slots: Array) -> jax.Array:
        every = self.angles.by_shape(shapes, slots)
        angles = every.reshape(len(shapes), -1, self.masks.shape[1], 1)[:, :, :steps]
        one_row = partial(_joint, n_qubits, self.n_readout)
        return jax.vmap(one_row)(self.masks[shapes, :steps], self.measurement[shapes], angles)[
            ..., 0
        ]
