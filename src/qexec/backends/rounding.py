"""Telling a simulator's rounding error from a small chance of surviving post-selection."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qexec.circuits.angles import Affine
from qexec.circuits.memo import memoised
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.request import Batch
from qexec.simulation.program import check_fits
from qexec.support.arrays import Array, Floats, namespace, pad_to

# What rounding an angle adds to an amplitude, in epsilons for each half-turn of its size.
_ANGLE_ERROR = math.pi / 4
# Its cosine and sine add as much as this many more half-turns would.
_SERIES_SIZE = 0.75
# What a gate as written adds. Simplifying is done in float64, whatever the precision.
_SIMPLIFYING_ERROR = 4 * np.finfo(float).eps


def without_rounding_noise(joint: Array, batch: Batch) -> Array:
    """Empty the rows whose survival could be rounding error alone. Works inside `jax.jit`."""
    return namespace(joint).where(_doubtful(joint, batch)[:, None], 0, joint)


def settled(simulate: Callable[[Batch, bool], Floats], batch: Batch, float64: bool) -> Floats:
    """The same for `simulate(batch, float64)`. Rows that float32 leaves in doubt get float64."""
    joint = simulate(batch, float64)
    rows = np.flatnonzero(_doubtful(joint, batch))
    if not len(rows):
        return joint
    again = Batch(batch.templates, np.asarray(batch.shapes)[rows], np.asarray(batch.angles)[rows])
    # Angles that were computed in float32 keep their error, however they are simulated.
    if not float64 and again.angles.dtype == np.float64 and _fits_in_float64(again):
        found = without_rounding_noise(simulate(again, True), again)
        if found.any():
            joint = joint.astype(float)
            joint[rows] = found
            return joint
    return np.asarray(without_rounding_noise(joint, batch))


def _fits_in_float64(batch: Batch) -> bool:
    try:
        for template in batch.templates:
            check_fits(template, 8)
    except InputError:
        return False
    return True


def _doubtful(joint: Array, batch: Batch) -> Array:
    """Which rows survive less often than rounding could make an impossible post-selection."""
    if not any(template.postselect for template in batch.templates):
        return np.zeros(len(joint), bool)
    angles = batch.angles if batch.columns is None else batch.angles[:, list(batch.columns)]
    xp, epsilon = namespace(joint), float(np.finfo(joint.dtype).eps)
    errors = [_errors(template) for template in batch.templates]
    fixed = [(epsilon * e.amplitude + e.simplifying, epsilon * e.probability) for e in errors]
    amplitude, probability = xp.asarray(fixed)[batch.shapes].T
    by_slot = xp.asarray(np.array([pad_to(e.by_slot, angles.shape[1]) for e in errors]))
    amplitude = amplitude + epsilon * (by_slot[batch.shapes] * abs(angles)).sum(1)
    return joint.sum(1) < amplitude**2 + probability


class _Errors(NamedTuple):
    """What a circuit accumulates on its post-selected wires, in epsilons of the precision."""

    amplitude: float
    by_slot: Floats
    """More of that, for each half-turn of each variable angle."""
    probability: float
    """A density matrix, which dynamic circuits need, has its arithmetic's error here."""
    simplifying: float
    """In amplitude, and absolute."""


@memoised
def _errors(template: Template) -> _Errors:
    """Unrelated errors add as in a random walk, but an angle that is repeated repeats its error.

    Any two variable angles may be equal. Only angles that can reach a post-selected qubit count.
    """
    by_slot = np.zeros(template.n_slots)
    if not template.postselect:
        return _Errors(0, by_slot, 0, 0)
    form, variables = simplify(template)
    reached, remaining = {wire for wire, _ in form.postselect}, list(variables)
    # How often each size of angle occurs. Variable ones stand at 0, as `by_slot` has their sizes.
    sizes: Counter[float] = Counter()
    for gate in reversed(form.gates):
        angles = [remaining.pop() if angle is None else Affine(angle) for angle in gate.angles]
        if not form.dynamic_features and reached.isdisjoint(gate.qubits):
            continue
        reached.update(gate.qubits)
        for angle in angles:
            sizes[0] += bool(angle.terms)
            if angle.constant % 0.5:  # Quarter turns are exact.
                sizes[round(abs(angle.constant), 9)] += 1
            for slot, factor in angle.terms.items():  # A long sum rounds at each of its terms.
                by_slot[slot] += _ANGLE_ERROR * abs(factor) * len(angle.terms) ** 0.5
    repeated = math.hypot(*(count * (size + _SERIES_SIZE) for size, count in sizes.items()))
    arithmetic = 2 + len(form.gates) ** 0.5
    return _Errors(
        arithmetic + _ANGLE_ERROR * repeated,
        by_slot,
        arithmetic if form.dynamic_features else 0,
        _SIMPLIFYING_ERROR * len(template.gates),
    )
