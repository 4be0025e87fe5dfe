"""Recognising a request that was made before, on any machine and to within rounding."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qexec.arrays import Floats
from qexec.backends.tally import Batch
from qexec.circuits.template import Template

# Well above the rounding of float32, and far below what a device can tell apart.
_TOLERANCE = 1e-5
_PROJECTIONS = 3


class Content(NamedTuple):
    """Floats cannot be hashed, as their last bits differ between machines. They are sketched."""

    digest: str
    """Of everything but the angles."""
    sketch: Floats
    """For each row of angles, its length and a few fixed random projections."""

    @classmethod
    def of(cls, structure: object, angles: Iterable[Floats]) -> "Content":
        arrays = [np.atleast_2d(np.asarray(array, float)) for array in angles]
        sketch = np.concatenate([_sketch(array) for array in arrays], dtype=np.float32)
        return cls("", sketch).within(structure, [array.shape for array in arrays])

    def within(self, *context: object) -> "Content":
        text = repr((self.digest, context))
        return self._replace(digest=hashlib.sha256(text.encode()).hexdigest()[:32])

    def matches(self, other: "Content") -> bool:
        if self.digest != other.digest:
            return False
        return bool(
            np.all(abs(self.sketch - other.sketch) <= _TOLERANCE * (1 + self.sketch[:, :1]))
        )


def _sketch(angles: Floats) -> Floats:
    # Unlike `Generator`, `RandomState` promises the same stream in every NumPy release.
    draws = np.random.RandomState(0).uniform(-1, 1, (angles.shape[1], _PROJECTIONS))
    weights = (draws + np.sign(draws)) / 2
    return np.column_stack([np.linalg.norm(angles, axis=1), angles @ weights])


def of_batch(batch: Batch) -> Content:
    """What a batch computes, whichever qubits it is placed on."""
    structure, angles = [], []
    for template, rows, values in batch.by_template():
        shape, fixed = describe_template(template)
        structure.append((shape, rows.tolist()))
        angles += [np.array(fixed), values]
    return Content.of(structure, angles)


def describe_template(template: Template) -> tuple[str, list[float]]:
    gates = [
        g._replace(angles=tuple(a if a is None else 0 for a in g.angles)) for g in template.gates
    ]
    fixed = [angle for gate in template.gates for angle in gate.angles if angle is not None]
    return repr((template.n_qubits, gates, template.readout, template.postselect)), fixed
