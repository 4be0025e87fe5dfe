"""Choosing how a set of templates is simulated, and running it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import jax
import jax.numpy as jnp

from qexec.arrays import Array
from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Rewritten
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Template
from qexec.limits import check_limit, check_memory
from qexec.simulation.dynamic import DynamicProgram, density_size
from qexec.simulation.narrow import MixedProgram, NarrowProgram
from qexec.simulation.wide import WideProgram

# From here, building block matrices costs less than the passes over the state that they save.
_LEAST_WIDE = 11
# Amplitudes are indexed by 32-bit integers.
_MOST_QUBITS = 29
# A gradient holds the state and its cotangent, each before and after a step, and XLA's copies.
_STATES_HELD = 8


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


def check_fits(template: Template, bytes_per_number: int) -> None:
    form = simplify(template).template
    amplitudes = density_size(form) if form.dynamic_features else 1 << form.n_qubits
    what = f"Simulating {form.n_qubits} qubits"
    what += f" with {' and '.join(form.dynamic_features)}" if form.dynamic_features else ""
    remedy = "Use --backend aer." if form.dynamic_features else "Use fewer qubits, or a device."
    available = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    check_memory(_STATES_HELD * 2 * bytes_per_number * amplitudes, what, remedy, available)
    check_limit(form.n_qubits, _MOST_QUBITS, "qubits to simulate")


@lru_cache(maxsize=64)
def _program(
    templates: tuple[Template, ...], columns: tuple[int, ...] | None, float64: bool
) -> Program:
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
        placed: Program = jax.device_put(program)
    return placed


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


@jax.jit
def _call(program: Program, shapes: Array, slots: Array) -> jax.Array:
    return program(shapes, slots.astype(float))


def joint_probabilities(
    templates: tuple[Template, ...],
    shapes: Array,
    slots: Array,
    columns: tuple[int, ...] | None = None,
) -> Array:
    """(rows, outcomes): the chance of each readout together with passing post-selection."""
    return _call(_program(templates, columns, jax.enable_x64.value), shapes, slots)
