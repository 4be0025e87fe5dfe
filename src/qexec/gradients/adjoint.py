"""The exact gradient on the native engine, with noise or without."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qexec.backends.extrapolating import levels_of, request_at
from qexec.backends.observing import exact_parts, exact_tally, joined
from qexec.backends.open_backend import OpenBackend
from qexec.backends.qujax import QujaxBackend, tally_of
from qexec.backends.simulator import OnCluster
from qexec.gradients.pullback import Slopes
from qexec.measurements.extrapolation import WEIGHTS, extrapolated
from qexec.measurements.request import Batch, Request
from qexec.measurements.tally import Tally
from qexec.support.arrays import Floats


def serves(backend: OpenBackend) -> bool:
    core = _core(backend)
    return isinstance(core, QujaxBackend) and core.has_adjoint


def pull_back(
    backend: OpenBackend, request: Request, in_shares: Floats | Callable[[Tally], Floats]
) -> Slopes:
    """From slopes in each row's conditional shares. If they are known ahead, one pass does."""
    backend.cluster.warn_if_bypassed()
    batch, template, core = request.batch, request.batch.templates[0], _core(backend)
    if backend.zne:
        given = in_shares(backend.measure(request)) if callable(in_shares) else in_shares
        return _through_levels(replace(backend, zne=False), request, given)
    parts = exact_parts(core, template)
    if callable(in_shares):
        in_shares = in_shares(
            exact_tally(core, request) if parts else tally_of(batch, core.simulate(batch))
        )
    if not parts:
        return _at_once(core, batch, np.asarray(in_shares))
    assert template.observed
    in_values = template.observed.in_scaled(in_shares)
    slopes, tallies = np.zeros_like(batch.angles), []
    for part in parts:
        own = part.in_shares(in_values[:, part.sums])
        found, tally, _ = _at_once(core, part.batch(batch.angles), own)
        slopes[:, part.slots] += found.reshape(len(slopes), part.n_settings, -1).sum(1)[
            :, : len(part.slots)
        ]
        tallies.append(tally)
    return Slopes(slopes, joined(template, parts, tallies))


def _through_levels(plain: OpenBackend, request: Request, in_shares: Floats) -> Slopes:
    template = request.batch.templates[0]
    found = [pull_back(plain, request_at(request, each), in_shares) for each in levels_of(template)]
    assert template.observed
    slopes = np.tensordot(WEIGHTS, [level.values for level in found], 1)
    return Slopes(slopes, extrapolated(template.observed, [level.tally for level in found]))


def _at_once(core: QujaxBackend, batch: Batch, in_shares: Floats) -> Slopes:
    found = core.simulate(batch, in_shares, conditional=True)
    return Slopes(found.slopes, tally_of(batch, found))


def _core(backend: OpenBackend) -> Any:
    return backend.backend.inner if isinstance(backend.backend, OnCluster) else backend.backend
