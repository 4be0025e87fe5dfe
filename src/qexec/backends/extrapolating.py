"""`--zne`: a template's observables at every level of noise, in one request."""

from functools import lru_cache

import numpy as np

from qexec.backends.contract import Backend
from qexec.backends.observing import exact_tally, request_on_shots, workload_as_run
from qexec.circuits.folding import at_noise
from qexec.circuits.settings import settings_of
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.expectations import Expectations, listing_of
from qexec.measurements.extrapolation import FACTORS, WEIGHTS, Extrapolation, extrapolated
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally
from qexec.support.arrays import Ints

MORE_SHOTS = round(sum(map(abs, WEIGHTS)) ** 2)
"""So many times the shots make up for the scatter that extrapolating adds."""


def levels_of(template: Template) -> list[Template]:
    """The template at each level of noise."""
    if not template.observed:
        raise InputError(
            "--zne extrapolates expectation values, so it has no effect on probabilities, samples, "
            "kernels or models of data. Leave it out, or measure an observable."
        )
    return [at_noise(template, factor) for factor in FACTORS]


def request_at(request: Request, level: Template) -> Request:
    return request._replace(batch=request.batch._replace(templates=(level,)))


def exactly_extrapolated(backend: Backend, request: Request) -> Tally:
    """It works inside JAX's transformations."""
    template = request.batch.templates[0]
    tallies = [exact_tally(backend, request_at(request, level)) for level in levels_of(template)]
    assert template.observed
    return extrapolated(template.observed, tallies)


def workload_of_levels(backend: Backend, workload: Workload) -> Workload:
    """What runs for a workload of observables."""
    if not workload.templates:
        return workload
    copies, shots = _shared(backend, workload.templates[0], workload.shots)
    (form, *_), rows, shots = workload_as_run(backend, workload._replace(shots=shots))
    return Workload(_copies(form, copies), np.repeat(rows[0], len(copies)), shots)


def request_of_levels(backend: Backend, request: Request) -> Request:
    """On shots. A level that needs more of them is listed again, as a shape of its own.

    All shapes then have the same rows, so a row meets the same tile at every level.
    """
    copies, shots = _shared(backend, request.batch.templates[0], request.shots)
    batch, shots, key, each = request_on_shots(backend, request._replace(shots=shots))
    assert isinstance(each, Expectations)
    shapes = np.repeat(np.arange(len(copies), dtype=np.int32), len(batch.angles))
    angles = np.tile(batch.angles, (len(copies), 1))
    every = Batch(_copies(batch.templates[0], copies), shapes, angles)
    return Request(every, shots, key, Extrapolation(each, copies, len(request.batch.angles)))


def _copies(form: Template, copies: Ints) -> tuple[Template, ...]:
    return tuple(at_noise(form, FACTORS[level]) for level in copies)


def _shared(backend: Backend, template: Template, shots: int) -> tuple[Ints, int]:
    """The level of each copy of a row's circuits, and the shots that its settings share."""
    settings = len(settings_of(levels_of(template)[0]).members)
    return _listing(shots, settings * backend.least_shots)


@lru_cache(maxsize=256)
def _listing(shots: int, least: int) -> tuple[Ints, int]:
    """The variance is least with shots in proportion to the sizes of the weights."""
    return listing_of(np.abs(WEIGHTS), shots, least)
