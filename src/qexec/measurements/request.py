"""What a backend is asked: which circuits, at which angles, and what to measure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qexec.circuits.template import Template
from qexec.measurements.kinds import PROBABILITIES, Measurement
from qexec.support.arrays import Array, Floats, Ints, pad_to
from qexec.support.randomness import Key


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

    @property
    def slots(self) -> Array:
        """The angles in the order of the slots."""
        return self.angles if self.columns is None else self.angles[:, list(self.columns)]

    @property
    def postselects(self) -> bool:
        """Whether any of its templates does."""
        return any(template.postselect for template in self.templates)

    def take(self, rows: Ints) -> "Batch":
        """These rows, with only the templates that they use."""
        used, shapes = np.unique(self.shapes[rows], return_inverse=True)
        templates = tuple(self.templates[at] for at in used)
        return Batch(templates, shapes, self.angles[rows], self.columns)

    def by_template(self) -> Iterator[tuple[Template, Ints, Floats]]:
        """Each template in use, with the positions of its rows and their angles."""
        shapes, angles = np.asarray(self.shapes), np.asarray(self.angles, float)
        order = np.argsort(shapes, kind="stable")
        used, starts = np.unique(shapes[order], return_index=True)
        for shape, rows in zip(used, np.split(order, starts[1:]), strict=False):
            template = self.templates[shape]
            yield template, rows, angles[rows, : template.n_slots]


class Workload(NamedTuple):
    """The size of a request, which is all that a forecast needs."""

    templates: Sequence[Template]
    """The shapes of its circuits."""
    rows: Ints
    """How many rows have each shape."""
    shots: int
    """Of each row; 0 when exact."""


class Request(NamedTuple):
    """One call of a backend."""

    batch: Batch
    """The circuits and their angles. `batch.by_template()` gives them shape by shape."""
    shots: int
    """Of each row; 0 when exact."""
    key: Key
    """`key.generator(...)` is the source of all randomness. Other keys give independent shots."""
    measurement: Measurement = PROBABILITIES
    """What the caller will make of the answer."""

    @property
    def workload(self) -> Workload:
        """Its size."""
        rows = np.bincount(self.batch.shapes, minlength=len(self.batch.templates))
        return Workload(self.batch.templates, rows, self.shots)
