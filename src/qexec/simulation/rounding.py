"""Telling a simulator's rounding error from a small chance of surviving post-selection."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from qexec.circuits.angles import Affine
from qexec.circuits.memo import memoised
from qexec.circuits.simplify import simplify
from qexec.circuits.template import Template
from qexec.measurements.request import Batch
from qexec.simulation.native import Simulated, simulate
from qexec.support.arrays import Array, Floats, namespace, pad_to

# What rounding an angle adds to an amplitude, in epsilons for each half-turn of its size.
_ANGLE_ERROR = math.pi / 4
# Its cosine and sine add as much as this many more half-turns would.
_SERIES_SIZE = 0.75
# What a gate as written adds. Simplifying is done in float64, whatever the precision.
_SIMPLIFYING_ERROR = 4 * np.finfo(float).eps
# A projection that keeps less leaves float32 too few digits.
LEAST_KEPT_IN_FLOAT32 = 1e-6
# Past this, a branch may have underflowed, and later projections may have needed it again.
_LEAST_LOG_SCALE_IN_FLOAT32 = -60
# No circuit within the limits has a rounding error anywhere near this.
_BEYOND_DOUBT = 1e-3
# What is made of rounding error is about 1e17 times as likely in float32 as in float64.
_TELLING_RATIO = 1e11


def settled(
    batch: Batch, float64: bool, cotangent: Floats | None = None, conditional: bool = False
) -> Simulated:
    """`simulate`, emptying each row in which a projection may have kept only rounding error.

    Rows that float32 leaves in doubt get float64.
    """
    found = simulate(batch, float64, cotangent, conditional)
    if not batch.postselects:
        return found
    is_faint = found.log_scale < (-math.inf if float64 else _LEAST_LOG_SCALE_IN_FLOAT32)
    rows = np.flatnonzero((found.least_kept < _BEYOND_DOUBT) | is_faint)
    if not len(rows):
        return found
    if not float64:
        noise = _noise(batch.take(rows), np.float32)[0]
        rows = rows[
            is_faint[rows] | (found.least_kept[rows] < np.maximum(noise, LEAST_KEPT_IN_FLOAT32))
        ]
        if not len(rows):
            return found
        again = None if cotangent is None else cotangent[rows]
        for whole, part in zip(
            found, simulate(batch.take(rows), True, again, conditional), strict=True
        ):
            whole[rows if len(whole) else []] = part
    doubtful = batch.take(rows)
    noise = _noise(doubtful, np.float64)[0] ** 2
    is_empty = found.least_kept[rows] < noise
    # A rare projection magnifies the error that a later one meets, unless the two are unrelated.
    if len(magnified := np.flatnonzero(~is_empty & (found.least_pair[rows] < noise))):
        rough = simulate(doubtful.take(magnified), False)
        is_empty[magnified] = rough.least_pair > _TELLING_RATIO * found.least_pair[rows[magnified]]
    empty = rows[is_empty]
    for whole in (found.joint, found.log_scale, found.slopes):
        whole[empty if len(whole) else []] = 0
    return found


def without_rounding_noise(joint: Array, batch: Batch) -> Array:
    """For the qujax engine: empty the rows whose whole survival could be rounding error."""
    if not batch.postselects:
        return joint
    amplitude, probability = _noise(batch, joint.dtype)
    return namespace(joint).where((joint.sum(1) < amplitude**2 + probability)[:, None], 0, joint)


def _noise(batch: Batch, dtype: Any) -> tuple[Array, Array]:
    """What rounding may leave of an impossible outcome: its amplitude, and a density's entry."""
    angles = batch.slots
    xp, epsilon = namespace(batch.shapes, angles), float(np.finfo(dtype).eps)
    errors = [_errors(template) for template in batch.templates]
    fixed = [(epsilon * e.amplitude + e.simplifying, epsilon * e.probability) for e in errors]
    amplitude, probability = xp.asarray(np.transpose(fixed))[:, batch.shapes]
    # Angles that were computed in float32 keep their error, however they are simulated.
    epsilon = max(epsilon, float(np.finfo(angles.dtype).eps))
    each = [pad_to(epsilon * e.by_slot + e.summing, angles.shape[1]) for e in errors]
    by_slot = xp.asarray(np.array(each))
    return amplitude + (by_slot[batch.shapes] * abs(angles)).sum(1), probability


class _Errors(NamedTuple):
    """What a circuit accumulates on its post-selected wires, in epsilons of the precision."""

    amplitude: float
    by_slot: Floats
    """More of that, for each half-turn of each variable angle."""
    probability: float
    """A density matrix, which dynamic circuits need, has its arithmetic's error here."""
    simplifying: float
    """In amplitude, and absolute."""
    summing: Floats
    """Likewise, for each half-turn. A sum of equal terms, in float64, may always round one way."""


@memoised
def _errors(template: Template) -> _Errors:
    """Unrelated errors add as in a random walk, but an angle that is repeated repeats its error.

    Any two variable angles may be equal. Only angles that can reach a post-selected qubit count.
    """
    by_slot, summing = np.zeros((2, template.n_slots))
    if not template.postselect:
        return _Errors(0, by_slot, 0, 0, summing)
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
                summing[slot] += _ANGLE_ERROR * abs(factor) * (len(angle.terms) - 1) / 2
    repeated = math.hypot(*(count * (size + _SERIES_SIZE) for size, count in sizes.items()))
    arithmetic = 2 + len(form.gates) ** 0.5
    return _Errors(
        arithmetic + _ANGLE_ERROR * repeated,
        by_slot,
        arithmetic if form.dynamic_features else 0,
        _SIMPLIFYING_ERROR * len(template.gates),
        summing * np.finfo(float).eps,
    )
