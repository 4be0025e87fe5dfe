"""Expectation values from shots: sharing a row's shots among settings, and adding them up again."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from qexec.circuits.memo import memoised
from qexec.circuits.observables import Observables
from qexec.circuits.settings import Settings, settings_of
from qexec.circuits.template import Template
from qexec.measurements.kinds import Reading
from qexec.measurements.samples import CALIBRATION_SHOTS, Samples
from qexec.measurements.tally import Tally
from qexec.support.arrays import Array, Floats, Ints, row_blocks, sums_at

# A job gives every circuit the same shots, so a heavy setting is listed several times. This is the
# most listings for each setting, on average, and the variance that fewer of them may add.
_MOST_LISTINGS, _TOLERATED = 16, 1.03
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Expectations:
    """Of a template's observables. No array of all outcomes is made."""

    observed: Observables
    settings: Settings
    listed: Ints
    """The setting of each circuit that a row runs."""
    shots: int
    """Of each of those circuits."""

    @classmethod
    def of(cls, template: Template, total: int, least: int = 1) -> Self:
        """For `total` shots of a row, on a backend that runs a circuit at least `least` times."""
        assert template.observed
        return cls(template.observed, settings_of(template), *_listing(template, total, least))

    def read(self, reading: Reading) -> Tally:
        """A row is empty if any of its settings kept no shot."""
        widest = len(self.observed.letters) + len(self.observed)
        if isinstance(reading, Tally) and reading.counts.shape[1] * widest <= _CELLS_AT_ONCE:
            return self._of_counts(reading)
        reading = _as_samples(reading, self.settings)
        n_rows = sum(len(part.rows) for part in reading) // len(self.listed)
        n_sums, shots = len(self.observed), np.zeros(n_rows)
        moments = np.zeros((len(self.settings.members), 5, n_rows, n_sums))
        for part in reading:
            self._add_moments(part, moments)
            shots += sums_at(part.rows // len(self.listed), part.shots.astype(float), n_rows)
        return self._of_moments(moments, shots, self.calibration_variance(reading))

    def _of_counts(self, tally: Tally) -> Tally:
        """A simulator has counted few outcomes, so each is scored once for all rows."""
        counts = tally.counts.reshape(-1, len(self.listed), tally.counts.shape[1])
        outcomes, (flips, signs, _) = np.arange(counts.shape[2])[:, None], self.observed.masks.T
        moments = np.zeros((len(self.settings.members), 5, len(counts), len(self.observed)))
        for setting, own in enumerate(self.settings.members):
            odd = np.bitwise_count(outcomes & (flips[own] | signs[own])) & 1
            scores = (1.0 - 2 * odd) @ self.observed.weights[own]
            seen = counts[:, self.listed == setting].sum(1, dtype=float)
            moments[setting, [0, 2]], moments[setting, [1, 3]] = seen.sum(1)[:, None], seen @ scores
            moments[setting, 4] = seen @ scores**2
        return self._of_moments(
            moments, np.asarray(tally.shots).reshape(counts.shape[:2]).sum(1), 0.0
        )

    def _of_moments(self, moments: Floats, shots: Array, calibration: Array) -> Tally:
        kept, total, squared_kept, squared_total, squares = moments.swapaxes(0, 1)
        whole, divisor = (kept[:, :, 0] >= 0.5).all(0), np.maximum(kept, 0.5)
        means = total / divisor
        # One more shot of a random state stands in for Bessel's correction, so that shots which
        # happen to agree do not claim an error of zero.
        random = [(self.observed.weights[own] ** 2).sum(0) for own in self.settings.members]
        scatter = squares - 2 * means * squared_total + means**2 * squared_kept
        variances = ((scatter.clip(min=0) + np.array(random)[:, None]) / divisor**2).sum(0)
        variances += calibration
        counts = self.observed.shares(means.sum(0)) * (whole * kept[:, :, 0].sum(0))[:, None]
        return Tally(counts, shots.astype(int), variances=variances * self.observed.reaches**2)

    def _add_moments(self, part: Samples, moments: Floats) -> None:
        """With each shot's weight w and score s: the sums of w, ws, ww, wws and wwss."""
        _, _, n_rows, n_sums = moments.shape
        rows, places = np.divmod(part.rows, len(self.listed))
        for shots in _by_setting(part, self.listed[places], self.observed, self.settings):
            scores = shots.products @ self.observed.weights[self.settings.members[shots.setting]]
            cells = rows[shots.owners, None] * n_sums + np.arange(n_sums)
            once = np.repeat(shots.total_weights[:, None], n_sums, 1)
            twice = once * shots.weights[:, None]
            terms = once, once * scores, twice, twice * scores, twice * scores**2
            for moment, term in zip(moments[shots.setting], terms, strict=True):
                moment += sums_at(cells, term, n_rows * n_sums).reshape(n_rows, n_sums)

    def calibration_variance(self, parts: list[Samples]) -> Floats:
        """(sums,): the most that the calibration's own shot noise adds, in units of their reach."""
        return np.asarray(np.max([*map(self._calibration_variance, parts)], axis=0))

    def _calibration_variance(self, part: Samples) -> Floats:
        if part.flips is None:
            return np.zeros(len(self.observed))
        on_wires = (self.observed.letters > 0).T @ abs(self.observed.weights)
        leverage = np.pad(on_wires, ((0, len(part.template.postselect)), (0, 0)), constant_values=1)
        each = part.flips.max(1) / (1 - part.flips.sum(1)) ** 2 / CALIBRATION_SHOTS
        return np.asarray(each @ (2 * leverage) ** 2)


class ProductMeans(NamedTuple):
    """The mean of every product by itself, in groups of circuits that post-select nothing."""

    observed: Observables
    settings: Settings
    which: Ints
    """The setting of each row of the request."""
    groups: Ints
    """The group of each."""

    def read(self, reading: Reading) -> Floats:
        """(groups, products), with 0 for what a group did not measure."""
        sums, kept = np.zeros((2, self.groups.max() + 1, len(self.observed.letters)))
        for part in _as_samples(reading, self.settings):
            for shots in _by_setting(part, self.which[part.rows], self.observed, self.settings):
                present, groups = np.unique(
                    self.groups[part.rows[shots.owners]], return_inverse=True
                )
                cells = np.ix_(present, self.settings.members[shots.setting])
                columns = (shots.products * shots.total_weights[:, None]).T
                sums[cells] += np.transpose([np.bincount(groups, column) for column in columns])
                kept[cells] += np.bincount(groups, shots.total_weights)[:, None]
        return np.asarray(sums / np.maximum(kept, 1))


class _Strings(NamedTuple):
    """Some strings of one setting."""

    setting: int
    owners: Ints
    weights: Floats
    """Of one shot, in place of its survival."""
    total_weights: Floats
    products: Floats
    """(strings, the setting's products)."""


def _as_samples(reading: Reading, settings: Settings) -> list[Samples]:
    if not isinstance(reading, Tally):
        return reading
    return [Samples.of_tally(settings.template, np.arange(len(reading.counts)), reading)]


def _by_setting(
    part: Samples, which: Ints, observed: Observables, settings: Settings
) -> Iterator[_Strings]:
    """`which` has the setting of each of the part's rows."""
    order = np.argsort(which[part.owners], kind="stable")
    present, starts = np.unique(which[part.owners[order]], return_index=True)
    for setting, strings in zip(present, np.split(order, starts[1:]), strict=False):
        supports = observed.letters[settings.members[setting]] > 0
        size = _CELLS_AT_ONCE // (len(supports) + part.bits.shape[1] + len(observed)) + 1
        for some in (strings[block] for block in row_blocks(len(strings), size)):
            weights, products = _of_strings(part, some, supports)
            yield _Strings(
                setting, part.owners[some], weights, part.counts[some] * weights, products
            )


def _of_strings(part: Samples, strings: Ints, supports: Any) -> tuple[Floats, Floats]:
    """Each string's weight in place of its survival, and its value of each of some products."""
    bits, width = part.bits[strings], supports.shape[1]
    required = np.array([value for _, value in part.template.postselect], bool)
    if part.flips is None:
        odd = (bits[:, :width].astype(np.float32) @ supports.T).astype(np.int32) & 1
        return (bits[:, width:] == required).all(1).astype(float), 1.0 - 2 * odd
    zero, one = part.flips.T
    signs = (1 - 2.0 * bits - (one - zero)) / (1 - zero - one)  # Each has the true Z as its mean.
    read, weights = signs[:, :width], ((1 + signs[:, width:] * (1 - 2 * required)) / 2).prod(1)
    odd = ((read < 0).astype(np.float32) @ supports.T).astype(np.int32) & 1
    return weights, (1 - 2 * odd) * np.exp(np.log(abs(read).clip(1e-300)) @ supports.T)


@memoised
def _listing(template: Template, total: int, least: int) -> tuple[Ints, int]:
    return listing_of(settings_of(template).spreads, total, least)


def listing_of(spreads: Floats, total: int, least: int) -> tuple[Ints, int]:
    """The fewest circuits that come near to sharing the shots in proportion to their spreads.

    Gives the position of each among the spreads, and the shots of each, which are at least `least`.
    """
    spreads, total = spreads + 1e-300, max(total, least * len(spreads))
    most = min(_MOST_LISTINGS * len(spreads), total // least)
    # Each further listing goes where it lowers the variance most.
    times = np.arange(1, min(most - len(spreads) + 1, _CELLS_AT_ONCE // len(spreads) + 2))
    gains = (spreads[:, None] / spreads.max()) ** 2 / (times * (times + 1))
    best = np.argsort(-gains, axis=None, kind="stable")[: most - len(spreads)]
    left = ((spreads / spreads.max()) ** 2).sum() - np.append(0, gains.ravel()[best].cumsum())
    variances = left / (total // (len(spreads) + np.arange(len(left))))
    extra = best[: (variances <= _TOLERATED * variances.min()).argmax()] // max(len(times), 1)
    return np.sort(np.append(np.arange(len(spreads)), extra)), total // (len(spreads) + len(extra))
