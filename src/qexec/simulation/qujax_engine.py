"""`--engine qujax`: the simplified circuit, through pytket-qujax and qujax, compiled by XLA."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from sympy import symbols

from qexec.circuits.angles import AngleMap
from qexec.circuits.convert import to_pytket
from qexec.circuits.lowering import ROTATIONS, Op, import_qujax, lower
from qexec.circuits.observables import Observables
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Gate, Template
from qexec.measurements.request import Batch
from qexec.simulation.chunks import chunk_amplitudes, in_chunks
from qexec.simulation.compiled import Compiled
from qexec.simulation.qujax_density import density_size, wire_probabilities
from qexec.support.arrays import Array
from qexec.support.forks import check_jax_usable
from qexec.support.imports import import_in_turn
from qexec.support.limits import check_memory

# A state before and after a gate, and XLA's copies. A gradient also stores one for each gate.
_STATES_HELD = 8
# Each gate is compiled on its own, and weighs as much as this many of a table's.
_WEIGHT_OF_A_GATE = 32


def check_fits(
    template: Template, float64: bool, remedy: str = "Leave out --engine qujax."
) -> None:
    check_jax_usable()
    form = simplify(template).template
    what = f"Simulating {form.n_qubits} qubits"
    what += f" with {' and '.join(form.dynamic_features)}" if form.dynamic_features else ""
    available = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    needed = _STATES_HELD * (16 if float64 else 8) * _amplitudes(form)
    check_memory(needed, what, remedy, available)


def joint_probabilities(batch: Batch) -> Array:
    """(rows, outcomes), in JAX's present precision. Every shape runs on every row."""
    angles = batch.slots
    joints = [
        Compiled(_of_rows, each, key=each, n_gates=_WEIGHT_OF_A_GATE * len(each.gates))(angles)
        for each in batch.templates
    ]
    return (
        joints[0] if len(joints) == 1 else jnp.stack(joints)[batch.shapes, jnp.arange(len(angles))]
    )


def _amplitudes(form: Template) -> int:
    return density_size(form) if form.dynamic_features else 1 << form.n_qubits


def _of_rows(template: Template, slots: Array) -> Array:
    form, variables = simplify(template)
    ops = [Op("Rz", (0,)), *lower(form)]  # qujax takes no circuit without angles.
    angles = AngleMap.of([op.angle.substituted(variables) for op in ops])(slots.astype(float))
    of_wires = (
        partial(wire_probabilities, form, ops) if form.dynamic_features else _state(form, ops)
    )

    def joint(row: Array) -> Array:
        front = jnp.moveaxis(of_wires(row), form.measured, range(len(form.measured)))
        kept = front.reshape(1 << len(form.readout), 1 << len(form.postselect), -1)[
            :, form.accepted
        ]
        if form.observed:
            return _observed(form.observed, kept)
        if form.amplitudes:
            return jnp.concatenate([kept.real, kept.imag]).ravel()
        return (kept if form.dynamic_features else kept.real**2 + kept.imag**2).sum(1)

    size = max(chunk_amplitudes() // _amplitudes(form), 1)
    return in_chunks(jax.vmap(joint), (angles,), size, len(ops) * _amplitudes(form))


def _observed(observed: Observables, state: Array) -> Array:
    """A tally's columns, from (readout outcomes, other qubits) amplitudes."""
    index, norm = jnp.arange(len(state)), (state.real**2 + state.imag**2).sum()

    def expectation(product: Array) -> Array:
        flips, signs, n_ys = product
        turned = state[index ^ flips] * (-1) ** jnp.bitwise_count(index & signs)[:, None].astype(
            int
        )
        return ((state.conj() * turned).sum() * jnp.array([1, -1j, -1, 1j])[n_ys % 4]).real

    each = jax.lax.map(expectation, jnp.asarray(observed.masks))
    values = (each[:, None] * observed.weights).sum(0)
    return jnp.stack([norm + values, norm - values], axis=1).ravel() / (2 * len(observed))


def _state(form: Template, ops: list[Op]) -> Callable[[Array], Array]:
    """One register, no swaps and a bare symbol for each angle: pytket-qujax gets others wrong."""
    qujax = import_qujax()
    turning = jnp.array([at for at, op in enumerate(ops) if op.name in ROTATIONS])
    gates = tuple(Gate(op.name, op.qubits, (None,) * (op.name in ROTATIONS)) for op in ops)
    names = symbols(f"a:{len(turning)}")
    circuit = to_pytket(Template(form.n_qubits, gates, ()), names)
    tk_to_qujax = import_in_turn("pytket.extensions.qujax").tk_to_qujax
    with jax.core.eval_context():  # qujax checks each gate's matrix, which a trace would hide.
        state_of = tk_to_qujax(circuit, {name: at for at, name in enumerate(names)})

    def state(angles: Array) -> Array:
        start = qujax.all_zeros_statetensor(form.n_qubits, jnp.result_type(angles, 1j))
        with jax.default_matmul_precision("highest"):  # Or a GPU rounds factors to ten bits.
            return state_of(angles[turning], start)

    return state
