"""What goes to a backend, and what comes back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qexec.arrays import Array, Floats, Ints, namespace, pad_to
from qexec.circuits.template import Template
from qexec.errors import warn


class Batch(NamedTuple):
    """Rows to execute. Every template has the same number of outcomes."""

    templates: tuple[Template, ...]
    shapes: Array
    """(rows,), each row's position in `templates`."""
    angles: Array
    """(rows, the most slots of any template), in half-turns. A row's spare slots are ignored."""
    columns: tuple[int, ...] | None = None
    """Only with traced angles: the column for each slot, if they are not in order. The simulator
    folds this into its own tables, where JAX would gather and scatter every row."""

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        """One request with the rows of all, in order."""
        every = dict.fromkeys(template for batch in batches for template in batch.templates)
        position = {template: at for at, template in enumerate(every)}
        width = max(batch.angles.shape[1] for batch in batches)
        shapes = [np.array([position[t] for t in b.templates])[b.shapes] for b in batches]
        angles = [pad_to(np.asarray(batch.angles), width, axis=1) for batch in batches]
        return cls(tuple(every), np.concatenate(shapes), np.concatenate(angles))

    def by_template(self) -> Iterator[tuple[Template, Ints, Floats]]:
        """Each template in use, with the positions of its rows and their angles."""
        shapes, angles = np.asarray(self.shapes), np.asarray(self.angles, float)
        order = np.argsort(shapes, kind="stable")
        used, starts = np.unique(shapes[order], return_index=True)
        for shape, rows in zip(used, np.split(order, starts[1:]), strict=False):
            template = self.templates[shape]
            yield template, rows, angles[rows, : template.n_slots]


class Tally(NamedTuple):
    """Outcomes that passed post-selection, row by row."""

    counts: Array
    """(rows, outcomes): surviving shots or, when exact, joint probabilities."""
    shots: Array | None = None
    """(rows,): the shots that really came back, surviving or not. `None` when exact."""
    variance_factor: Array | None = None
    """(rows,): how much readout mitigation has widened the shot noise. `None` without it."""

    @property
    def kept(self) -> Array:
        return self.counts.sum(-1)

    @property
    def joint(self) -> Array:
        """The chance of each outcome together with surviving. Shots estimate it without bias."""
        return self.counts if self.shots is None else self.counts / self.shots[:, None]

    @property
    def empty(self) -> Array:
        """Rows with no survivors. Exact survival at the level of rounding error counts as none."""
        if self.shots is not None:
            return self.kept <= 0
        return self.kept <= (8 * np.finfo(self.counts.dtype).eps) ** 2

    @property
    def survival(self) -> Array:
        share = self.kept if self.shots is None else self.kept / self.shots
        return namespace(share).where(self.empty, 0, share.clip(max=1))

    @property
    def probabilities(self) -> Array:
        """Conditional on survival, and uniform for an empty row. Gradients stay finite."""
        xp, empty = namespace(self.counts), self.empty[..., None]
        shares = self.counts / xp.where(empty, 1, self.kept[..., None])
        return xp.where(empty, 1 / self.counts.shape[-1], shares)

    @classmethod
    def join(cls, tallies: Sequence["Tally"]) -> "Tally":
        columns = zip(*tallies, strict=True)
        return cls(*(None if parts[0] is None else np.concatenate(parts) for parts in columns))

    def by_class(self, n_classes: int) -> "Tally":
        """Outcome `i` stands for class `i mod n_classes`."""
        rounds = -(-self.counts.shape[1] // n_classes)
        padded = pad_to(self.counts, rounds * n_classes, axis=1)
        return self._replace(counts=padded.reshape(-1, rounds, n_classes).sum(1))

    def take(self, rows: Array) -> "Tally":
        return Tally(*(None if column is None else column[rows] for column in self))


def gather(positions: Sequence[Ints], parts: Sequence[Tally]) -> Tally:
    """One tally in the order of the request, from parts that hold the rows at `positions`."""
    return Tally.join(parts).take(np.argsort(np.concatenate(positions)))


def warn_of_empty_rows(empty: Array) -> None:
    if count := int(np.sum(empty)):
        warn(
            f"Nothing survived post-selection in {count:,} of {len(empty):,} rows. "
            "Their probabilities are uniform."
        )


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
