"""The exact gradient on the native engine, which undoes the gates one by one."""

from collections.abc import Callable

import numpy as np

from qexec.backends.open_backend import OpenBackend
from qexec.backends.qujax import QujaxBackend, tally_of
from qexec.backends.simulator import OnCluster
from qexec.gradients.pullback import Slopes
from qexec.measurements.request import Request
from qexec.measurements.tally import Tally
from qexec.simulation.rounding import settled
from qexec.support.arrays import Floats, jax_uses_float64


def serves(backend: OpenBackend) -> bool:
    """A subclass may have changed what running means."""
    core = backend.backend.inner if isinstance(backend.backend, OnCluster) else backend.backend
    return type(core) is QujaxBackend and core.exact and core.native


def pull_back(
    backend: OpenBackend, request: Request, in_shares: Floats | Callable[[Tally], Floats]
) -> Slopes:
    """From slopes in each row's conditional shares. If they are known ahead, one pass does."""
    backend.cluster.warn_if_bypassed()
    batch, measurement = request.batch, request.measurement
    float64 = jax_uses_float64() if backend.float64 is None else backend.float64
    if callable(in_shares):
        in_shares = in_shares(measurement.read(tally_of(batch, settled(batch, float64))))
    slopes = measurement.in_outcomes(np.asarray(in_shares), batch.templates[0].n_outcomes)
    found = settled(batch, float64, slopes, conditional=True)
    return Slopes(found.slopes, measurement.read(tally_of(batch, found)))
