"""Mid-circuit measurement, reset and conditions, on qujax's density tensors.

There is one unnormalised density tensor for each value that the classical bits can hold.
"""

from typing import Any

import jax
import jax.numpy as jnp

from qexec.circuits.lowering import ROTATIONS, Op, import_qujax
from qexec.circuits.template import Template
from qexec.support.arrays import Array

_Branches = dict[tuple[int, ...], Array]
# Lists, because JAX would remember an array in the precision of its first use.
_PROJECTORS = [[[1.0, 0], [0, 0]], [[0, 0], [0, 1]]]
_RESET = [[[1.0, 0], [0, 0]], [[0, 1], [0, 0]]]


def density_size(template: Template) -> int:
    return 1 << (2 * template.n_qubits + template.n_bits)


def wire_probabilities(template: Template, ops: list[Op], angles: Array) -> jax.Array:
    """With an axis for each qubit, and then for each bit."""
    qujax = import_qujax()
    start = qujax.all_zeros_densitytensor(template.n_qubits, jnp.result_type(angles, 1j))
    branches: _Branches = {(0,) * template.n_bits: start}
    for position, op in enumerate(ops):
        branches = _apply(qujax, branches, op, angles[position])
    joint = jnp.zeros((2,) * (template.n_qubits + template.n_bits), angles.dtype)
    for bits, density in branches.items():
        diagonal = jnp.diagonal(density.reshape(1 << template.n_qubits, -1)).real
        joint = joint.at[(..., *bits)].set(diagonal.reshape((2,) * template.n_qubits))
    return joint.clip(min=0)


def _apply(qujax: Any, branches: _Branches, op: Op, angle: Array) -> _Branches:
    after: _Branches = {}
    for bits, density in branches.items():
        if any(bits[bit] != value for bit, value in op.condition):
            results = {bits: density}
        elif op.bit is not None:
            results = {
                (*bits[: op.bit], value, *bits[op.bit + 1 :]): qujax.kraus(density, P, op.qubits)
                for value, P in enumerate(jnp.asarray(_PROJECTORS))
            }
        else:
            gate: Any = jnp.asarray(_RESET) if op.name == "Reset" else getattr(qujax.gates, op.name)
            operators = gate(angle) if op.name in ROTATIONS else gate
            results = {bits: qujax.kraus(density, operators, op.qubits)}
        for key, result in results.items():
            after[key] = after.get(key, 0) + result
    return after
