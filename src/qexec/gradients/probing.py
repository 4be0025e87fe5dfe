"""Gradients from circuits run at nearby angles, which need no autodiff of the backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qexec.backends.open_backend import OpenBackend
from qexec.circuits.angles import AngleMap
from qexec.circuits.template import Template
from qexec.gradients.pullback import Cotangent, Slopes
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally
from qexec.support.arrays import Array, Floats, Ints


class Probing(NamedTuple):
    """For a method that draws its probes."""

    perturbation: float = 0.5
    directions: int = 1


class Prober(ABC):
    """Probes the backend's own form of each circuit.

    There angles are merged, and those that cannot reach the readout are gone, so fewer probes do.
    """

    def __init__(self, backend: OpenBackend, templates: Sequence[Template]) -> None:
        rewritten = [backend.backend.rewrite(template) for template in templates]
        self.backend, self.forms = backend, tuple(form for form, _ in rewritten)
        self._maps = AngleMap.stack([AngleMap.of(angles) for _, angles in rewritten])

    @abstractmethod
    def circuits_per_row(self, probing: Probing) -> Ints:
        """For each shape."""

    @abstractmethod
    def _probe(self, request: Request, cotangent: Cotangent, probing: Probing) -> Slopes:
        """`pull_back`, for a request that is already in the backend's forms."""

    def workload(self, shapes: Ints, shots: int, probing: Probing) -> Workload:
        """What a gradient of rows of these shapes runs."""
        rows = np.bincount(shapes, minlength=len(self.forms))
        return Workload(self.forms, rows * self.circuits_per_row(probing), shots)

    def pull_back(self, request: Request, cotangent: Cotangent, probing: Probing) -> Slopes:
        """All probes go in one request."""
        batch = request.batch
        slopes = self._probe(request._replace(batch=self.in_forms(batch)), cotangent, probing)
        width = batch.angles.shape[1]
        return slopes._replace(values=self.from_forms(batch.shapes, slopes.values, width))

    def from_forms(self, shapes: Ints, slopes: Floats, width: int) -> Floats:
        """The pull-back of `in_forms`."""
        angles, slots, weights, _ = (column[shapes] for column in self._maps)
        return _sparse_product(slots, angles, weights, slopes, width)

    def in_forms(self, batch: Batch) -> Batch:
        angles, slots, weights, constants = (column[batch.shapes] for column in self._maps)
        sums = _sparse_product(angles, slots, weights, batch.angles, constants.shape[1])
        return Batch(self.forms, batch.shapes, sums + constants)

    def _measure(self, request: Request, shapes: Ints, angles: Floats) -> Tally:
        return self.backend.measure(request._replace(batch=Batch(self.forms, shapes, angles)))


def _sparse_product(to: Ints, of: Ints, weights: Floats, values: Floats, width: int) -> Floats:
    """In each row, `result[to] += weights * values[of]`."""
    places = to + width * np.arange(len(to))[:, None]
    terms = weights * np.take_along_axis(values, of, 1)
    sums: Array = np.bincount(places.ravel(), terms.ravel(), len(to) * width)
    return np.reshape(sums, (-1, width))
