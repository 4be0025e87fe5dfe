"""How often each outcome came up, or how likely it is, row by row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qexec.circuits.template import Template
from qexec.errors import warn
from qexec.support.arrays import Array, Floats, Ints, namespace


class Tally(NamedTuple):
    """Outcomes that passed post-selection, row by row.

    Readout mitigation spreads each shot over the outcomes, with a weight in place of its survival.
    The counts then have the right mean, but may be negative. Three fields keep what it
    takes to tell their variance, and are `None` without mitigation.
    """

    counts: Array
    """(rows, outcomes): surviving shots or, when exact, joint probabilities."""
    shots: Array | None = None
    """(rows,): the shots that really came back, surviving or not. `None` when exact."""
    squared_weights: Array = None
    """(rows, outcomes): summed over the shots, by the outcome that each was read as."""
    inverses: Array = None
    """(rows, readout wires, true value, value read): what spread the shots."""
    calibration_variance: Array = None
    """(rows,): the most that the calibration's own shot noise adds to a probability's."""
    log_scale: Array = None
    """(rows,): exact probabilities are `exp(log_scale)` times the counts, so none underflows."""
    variances: Array = None
    """(rows, observables): of the values that shots give for a template's observables."""

    @property
    def mitigated(self) -> bool:
        return self.inverses is not None

    @property
    def kept(self) -> Array:
        return self.counts.sum(-1)

    @property
    def joint(self) -> Array:
        """The chance of each outcome together with surviving. Shots estimate it without bias."""
        if self.log_scale is not None:
            return self.counts * namespace(self.log_scale).exp(self.log_scale)[:, None]
        return self.counts if self.shots is None else self.counts / self.shots[:, None]

    @property
    def empty(self) -> Array:
        """Rows with no survivors. Under half a shot, or one gate's rounding error, is none."""
        if self.shots is not None:
            return self.kept < 0.5
        return self.kept <= (8 * np.finfo(self.counts.dtype).eps) ** 2

    @property
    def survival(self) -> Array:
        share = self.kept if self.shots is None else self.kept / self.shots
        xp = namespace(share)
        share = share if self.log_scale is None else share * xp.exp(self.log_scale)
        return xp.where(self.empty, 0, share.clip(max=1))

    @property
    def log_survival(self) -> Array:
        """Right however small the survival is, and minus infinity for an empty row."""
        xp, empty = namespace(self.counts), self.empty
        found = xp.log(xp.where(empty, 1, self.kept / (1 if self.shots is None else self.shots)))
        found = found if self.log_scale is None else found + self.log_scale
        return xp.where(empty, -np.inf, found.clip(max=0))

    @property
    def shares(self) -> Array:
        """Conditional on survival, and uniform for an empty row. Gradients stay finite."""
        xp, empty = namespace(self.counts), self.empty[..., None]
        counts, kept = self.counts, self.kept[..., None]
        if self.mitigated:
            # Beale's ratio, whose bias falls with the square of the shots. Where every weight
            # is 1, as without post-selection, it is the plain ratio and has none.
            counts = counts * kept + per_wire(self.inverses, self.squared_weights)
            kept = kept**2 + self.squared_weights.sum(-1, keepdims=True)
        return xp.where(empty, 1 / counts.shape[-1], counts / xp.where(empty, 1, kept))

    @property
    def probabilities(self) -> Array:
        """The shares as users see them, from 0 to 1."""
        return as_probabilities(self.shares) if self.mitigated else self.shares

    @property
    def physical(self) -> "Tally":
        """For users: no negative count, and no more survivors than shots. Averages are biased."""
        if not self.mitigated:
            return self
        return Tally(self.probabilities * (self.survival * self.shots)[:, None], self.shots)

    def in_joint(self, in_shares: Floats) -> Floats:
        """From slopes in the shares to those in the joint probabilities; 0 for an empty row."""
        shares, survival = np.asarray(self.shares, float), np.asarray(self.survival)[:, None]
        slopes: Floats = in_shares - (in_shares * shares).sum(1, keepdims=True)
        return slopes / np.where(survival > 0, survival, np.inf)

    def scatter(self, scores: Floats, means: Floats) -> Floats:
        """(rows,): how far mitigated shots lie from each row's mean score, as a sum of squares."""
        every = np.broadcast_to(scores, self.counts.shape)
        as_read = per_wire(self.inverses.swapaxes(2, 3), every)
        return np.asarray((self.squared_weights * (as_read - means[:, None]) ** 2).sum(1))

    @classmethod
    def join(cls, tallies: Sequence["Tally"]) -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        if any(each.log_scale is not None for each in tallies):
            unscaled = (each._replace(log_scale=np.zeros(len(each.counts))) for each in tallies)
            tallies = [
                b if a.log_scale is None else a for a, b in zip(tallies, unscaled, strict=True)
            ]
        columns = zip(*tallies, strict=True)
        return cls(*(None if parts[0] is None else np.concatenate(parts) for parts in columns))

    def relative_to(self, other: "Tally") -> "Tally":
        """If scaled, in units of `other`'s survival, so that ratios to that cannot underflow."""
        if self.log_scale is None:
            return self
        relative = self.log_scale - np.where(other.empty, 0, other.log_survival)
        return self._replace(log_scale=np.where(self.empty, 0, relative))

    def take(self, rows: Array) -> "Tally":
        return Tally(*(None if column is None else column[rows] for column in self))

    def pooled(self, groups: Ints) -> "Tally":
        """One row for each group, from 0 up, as if its rows had been one run of one circuit."""
        shots = np.ones(len(groups), int) if self.shots is None else self.shots

        def total(column: Array) -> Array:
            sums = np.zeros((groups.max() + 1, *column.shape[1:]), column.dtype)
            np.add.at(sums, groups, column)
            return sums

        def mean(column: Array) -> Array:
            return (total((column.T * shots).T).T / total(shots)).T

        if self.log_scale is not None:
            largest = np.full(groups.max() + 1, -np.inf)
            np.maximum.at(largest, groups, np.where(self.empty, -1e300, self.log_scale))
            relative = np.exp(np.minimum(self.log_scale - largest[groups], 0))
            return Tally(mean(self.counts * relative[:, None]), log_scale=largest)
        if self.shots is None:
            return Tally(mean(self.counts).astype(self.counts.dtype))
        if not self.mitigated:
            return Tally(total(self.counts), total(shots))
        sums = total(self.counts), total(shots), total(self.squared_weights)
        return Tally(*sums, mean(self.inverses), mean(self.calibration_variance))


def as_probabilities(shares: Array) -> Array:
    """From (rows, columns) estimates that sum to 1, of which some may be negative."""
    positive = shares.clip(min=0)
    return positive / positive.sum(-1, keepdims=True)


def per_wire(matrices: Floats, values: Floats) -> Floats:
    """Apply (rows, wires, 2, 2) matrices to (rows, outcomes) values, each to its wire's bit."""
    for wire in range(matrices.shape[1]):
        split = values.reshape(len(values), 1 << wire, 2, values.shape[1] >> wire + 1)
        values = (matrices[:, wire, None] @ split).reshape(values.shape)
    return values


def gather(positions: Sequence[Ints], parts: Sequence[Tally]) -> Tally:
    """One tally in the order of the request, from parts that hold the rows at `positions`."""
    return Tally.join(parts).take(np.argsort(np.concatenate(positions)))


def warn_of_empty_rows(empty: Array, consequence: str = "Their probabilities are uniform.") -> None:
    if count := int(np.sum(empty)):
        warn(f"Nothing survived post-selection in {count:,} of {len(empty):,} rows. {consequence}")


def surviving(template: Template, outcomes: Array) -> Array:
    """From (rows, outcomes of `template.measured`) to the (rows, readout outcomes) that survive."""
    return outcomes.reshape(len(outcomes), template.n_outcomes, -1)[:, :, template.accepted]


def sample(joint: Floats, shots: int, generator: np.random.Generator, lossless: Array) -> Ints:
    """Draw shots from (rows, outcomes) joint probabilities. What they lack of 1 is lost.

    `lossless` marks the rows that post-select nothing, so that rounding loses none of theirs.
    """
    joint = np.clip(np.asarray(joint, float), 0, None)
    total = joint.sum(1)
    lost = np.where(lossless, 0, np.clip(1 - total, 0, None))
    shares = np.column_stack([lost, joint]) / (total + lost)[:, None]
    return generator.multinomial(shots, shares)[:, 1:]
