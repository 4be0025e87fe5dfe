"""Choosing how a set of templates is simulated, and running it."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from cachetools import LRUCache, cached

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Rewritten
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Template
from qexec.simulation.dynamic import DynamicProgram, density_size
from qexec.simulation.narrow import MixedProgram, NarrowProgram
from qexec.simulation.wide import WideProgram
from qexec.support.arrays import Array
from qexec.support.limits import check_limit, check_memory

# From here, building block matrices costs less than the passes over the state that they save.
_LEAST_WIDE = 11
# Amplitudes are indexed by 32-bit integers.
_MOST_QUBITS = 29
# A gradient holds the state and its cotangent, each before and after a step, and XLA's copies.
_STATES_HELD = 8
_PROGRAM_BYTES, _COMPILED_BYTES = 64 << 20, 256 << 20
# What XLA keeps of one compilation. Only a dynamic circuit's grows with its gates.
_BYTES_PER_COMPILATION, _BYTES_PER_DYNAMIC_GATE = 4 << 20, 128 << 10
# However large they are, a run's training, validation and test circuits must not evict each other.
_ALWAYS_KEPT = 4


class Program(Protocol):
    def __call__(self, shapes: Array, slots: Array) -> jax.Array: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _EachShape:
    """For mixtures that hold dynamic circuits, which have no step table."""

    programs: tuple[Program, ...]

    def __call__(self, shapes: Array, slots: Array) -> jax.Array:
        joints = jnp.stack([program(shapes, slots) for program in self.programs])
        return joints[shapes, jnp.arange(len(shapes))]


class _Kept(NamedTuple):
    value: Any
    n_bytes: int


def _cache(most_bytes: int) -> LRUCache[Hashable, _Kept]:
    return LRUCache(most_bytes, lambda kept: min(kept.n_bytes, most_bytes // _ALWAYS_KEPT))


def check_fits(template: Template, bytes_per_number: int) -> None:
    form = simplify(template).template
    amplitudes = density_size(form) if form.dynamic_features else 1 << form.n_qubits
    what = f"Simulating {form.n_qubits} qubits"
    what += f" with {' and '.join(form.dynamic_features)}" if form.dynamic_features else ""
    remedy = "Use --backend aer." if form.dynamic_features else "Use fewer qubits, or a device."
    available = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    check_memory(_STATES_HELD * 2 * bytes_per_number * amplitudes, what, remedy, available)
    check_limit(form.n_qubits, _MOST_QUBITS, "qubits to simulate")


@cached(_cache(_PROGRAM_BYTES), lock=threading.Lock())
def _program(
    templates: tuple[Template, ...], columns: tuple[int, ...] | None, float64: bool
) -> _Kept:
    """Cached for each precision, because its arrays are moved to the device once."""
    circuits = [simplify(template) for template in templates]
    if columns is not None:
        slots = [Affine.slot(column) for column in columns]
        circuits = [
            Rewritten(form, tuple(a.substituted(slots) for a in angles))
            for form, angles in circuits
        ]
    program = _choose(circuits)
    with jax.ensure_compile_time_eval():
        placed = jax.device_put(program)
    return _Kept(placed, sum(template.memo.n_bytes for template in templates))


def _choose(circuits: Sequence[Rewritten]) -> Program:
    dynamic = any(circuit.template.dynamic_features for circuit in circuits)
    if len(circuits) > 1:
        if dynamic:
            return _EachShape(tuple(_choose([circuit]) for circuit in circuits))
        return MixedProgram.of(circuits)
    if dynamic:
        return DynamicProgram(circuits[0])
    wide = circuits[0].template.n_qubits >= _LEAST_WIDE
    return WideProgram.of(circuits[0]) if wide else NarrowProgram.of(circuits[0])


@cached(_cache(_COMPILED_BYTES), lock=threading.Lock())
def _compiled(structure: Any, sizes: Hashable, dynamic_gates: int) -> _Kept:
    """A function for these `sizes` alone, because JAX frees compiled code with its function.

    The structure is no argument, or JAX's own caches would hold on to a dynamic circuit.
    """

    def simulate(leaves: list[Array], shapes: Array, slots: Array) -> Array:
        return structure.unflatten(leaves)(shapes, slots.astype(float))

    n_bytes = _BYTES_PER_COMPILATION + _BYTES_PER_DYNAMIC_GATE * dynamic_gates
    return _Kept(jax.jit(simulate), n_bytes)


def joint_probabilities(
    templates: tuple[Template, ...],
    shapes: Array,
    slots: Array,
    columns: tuple[int, ...] | None = None,
) -> Array:
    """(rows, outcomes): the chance of each readout together with passing post-selection."""
    leaves, structure = jax.tree.flatten(_program(templates, columns, jax.enable_x64.value).value)
    sizes = tuple(array.shape for array in (*leaves, slots))
    gates = sum(len(simplify(t).template.gates) for t in templates if t.dynamic_features)
    return _compiled(structure, sizes, gates).value(leaves, shapes, slots)
