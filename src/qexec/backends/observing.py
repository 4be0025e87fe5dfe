"""Observables on any backend: as parts when exact, and as measurement settings on shots."""

import numpy as np

from qexec.backends.contract import Backend, answer_of
from qexec.circuits.angles import AngleMap
from qexec.circuits.settings import settings_of
from qexec.circuits.template import Template
from qexec.measurements.expectations import Expectations
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally
from qexec.simulation.cones import Part, parts_of, uncut
from qexec.support.arrays import namespace


def exact_parts(backend: Backend, template: Template) -> list[Part] | None:
    """`None` where the backend takes the template as it is."""
    if not template.observed:
        return None
    return [uncut(template)] if backend.noisy else parts_of(template, backend.reads_phases)


def as_run(backend: Backend, template: Template) -> list[Template]:
    """The circuits that the backend is given for this one."""
    if template.observed and not backend.exact:
        return [settings_of(template).template]
    parts = exact_parts(backend, template)
    return [part.template for part in parts] if parts else [template]


def workload_as_run(backend: Backend, workload: Workload) -> Workload:
    if not (workload.templates and (template := workload.templates[0]).observed):
        return workload
    if backend.exact:
        templates = as_run(backend, template)
        return Workload(templates, np.repeat(workload.rows, len(templates)), 0)
    shared = Expectations.of(template, workload.shots, backend.least_shots)
    return Workload([shared.settings.template], workload.rows * len(shared.listed), shared.shots)


def request_on_shots(backend: Backend, request: Request) -> Request:
    """Its measurement reads the answer as the original request wants it."""
    if not (template := request.batch.templates[0]).observed:
        return request
    shared = Expectations.of(template, request.shots, backend.least_shots)
    angles = shared.settings.angles(request.batch.angles[:, : template.n_slots], shared.listed)
    batch = Batch((shared.settings.template,), np.zeros(len(angles), np.int32), angles)
    return Request(batch, shared.shots, request.key, shared)


def exact_tally(backend: Backend, request: Request) -> Tally:
    """It works inside JAX's transformations."""
    template = request.batch.templates[0]
    if not (parts := exact_parts(backend, template)):
        tally: Tally = answer_of(backend, request)
        return tally
    angles = request.batch.slots
    tallies = [exact_tally(backend, request._replace(batch=part.batch(angles))) for part in parts]
    return joined(template, parts, tallies)


def joined(template: Template, parts: list[Part], tallies: list[Tally]) -> Tally:
    """The tally of a template's observables, from those of its parts."""
    assert template.observed
    xp, sums = namespace(tallies), np.concatenate([part.sums for part in parts])
    each = [part.values(tally.shares) for part, tally in zip(parts, tallies, strict=True)]
    adding = AngleMap(sums, np.arange(len(sums)), 1, np.zeros(len(template.observed)))
    shares = template.observed.shares(adding(xp.concatenate(each, axis=1)))
    if not template.postselect:
        return Tally(shares)
    first = tallies[0].take(slice(None, None, parts[0].n_settings))
    return Tally(
        shares * ~first.empty[:, None], log_scale=xp.where(first.empty, 0, first.log_survival)
    )
