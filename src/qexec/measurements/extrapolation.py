"""Zero-noise extrapolation: from tallies at several levels of noise to the tally at none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qexec.circuits.observables import Observables
from qexec.measurements.expectations import Expectations
from qexec.measurements.kinds import Reading
from qexec.measurements.tally import Tally
from qexec.support.arrays import Array, Floats, Ints, namespace

FACTORS = 1, 3, 5
WEIGHTS = 15 / 8, -10 / 8, 3 / 8
"""The parabola through the levels, at 0. Fixed weights cannot blow up, and keep the shift rule."""
_LEAST_RATIO = 0.02
_LEAST_SURVIVAL = 0.25
# A fold meets other states than its gate does, so its noise is not quite the same. No bend shows
# that, so this share of the correction is in doubt.
_UNEVENNESS = 0.2


def extrapolated(observed: Observables, levels: Sequence[Tally], common: Array = 0.0) -> Tally:
    """`common` is the part of each level's variance that all of them share. JAX can trace this."""
    xp, first = namespace(levels), levels[0]
    shares = sum(weight * level.shares for weight, level in zip(WEIGHTS, levels, strict=True))
    empty = xp.stack([level.empty for level in levels]).any(0)
    logs = [xp.where(empty, 0, level.log_survival) for level in levels]
    gain = sum(
        w * xp.exp((log - logs[0]).clip(max=50)) for w, log in zip(WEIGHTS, logs, strict=True)
    )
    log_survival = (logs[0] + xp.log(xp.maximum(gain, _LEAST_SURVIVAL))).clip(max=0)

    values = [(level.shares[:, ::2] - level.shares[:, 1::2]) * len(observed) for level in levels]
    units = observed.reaches**2
    own = [0.0 if t.variances is None else (t.variances - common) / units for t in levels]
    scatter = sum(weight**2 * each for weight, each in zip(WEIGHTS, own, strict=True))
    correction = sum(w * each for w, each in zip(WEIGHTS, values, strict=True)) - values[0]
    doubt = _squared_doubt(values, own) + (_UNEVENNESS * correction) ** 2
    variances = (scatter + doubt) * units + common
    if first.shots is None:
        scale = None if first.log_scale is None else log_survival
        return Tally(shares * ~empty[:, None], log_scale=scale, variances=variances)
    shots = np.array([level.shots for level in levels]).sum(0)
    kept = np.maximum(np.exp(log_survival) * shots, 1) * ~empty
    return Tally(shares * kept[:, None], shots, variances=variances)


def _squared_doubt(values: Sequence[Array], variances: Sequence[Array]) -> Array:
    """How far a straight line or an exponential would end from the parabola, whichever is more.

    Both gaps are multiples of the bend, of which the part that shot noise explains is left out.
    """
    xp, (low, middle, high) = namespace(values), values
    bend = (low - 2 * middle + high) ** 2 - (variances[0] + 4 * variances[1] + variances[2])
    # From one level to the next. It tends to 1 for values that are lost in the noise.
    floor = variances[0] + variances[1] + 1e-12
    ratio = (low * middle + middle * high + floor) / (low**2 + middle**2 + floor)
    lost = 1 - ratio.clip(_LEAST_RATIO, 0.5)
    beyond = ((1 - lost) ** -0.5 - 1 - lost / 2) / lost**2 - WEIGHTS[-1]
    return bend.clip(min=0) * xp.maximum(beyond, WEIGHTS[-1]) ** 2


class Extrapolation(NamedTuple):
    """Reads a request that holds the circuits of `each` once for every entry of `copies`."""

    each: Expectations
    copies: Ints
    """The level of each, in order."""
    rows: int

    def read(self, reading: Reading) -> Tally:
        """A level's copies are pooled, as if its settings were listed that much more often."""
        each, levels = self.each, []
        common: Floats | float = 0.0
        shape = len(self.copies), self.rows, len(each.listed)
        places = np.arange(np.prod(shape)).reshape(shape)
        for level in range(len(FACTORS)):
            own = places[self.copies == level]
            pooled = replace(each, listed=np.tile(each.listed, len(own)))
            levels.append(pooled.read(_taken(reading, own.swapaxes(0, 1).ravel(), places.size)))
        if not isinstance(reading, Tally):
            common = each.calibration_variance(reading) * each.observed.reaches**2
        return extrapolated(each.observed, levels, common)


def _taken(reading: Reading, rows: Ints, n_rows: int) -> Reading:
    """These rows, numbered afresh. No part of a reading spans two copies."""
    if isinstance(reading, Tally):
        return reading.take(rows)
    new = np.full(n_rows, -1)
    new[rows] = np.arange(len(rows))
    return [part._replace(rows=new[part.rows]) for part in reading if new[part.rows[0]] >= 0]
