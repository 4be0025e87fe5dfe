"""A layer's forward and backward passes, on the one backend that it and its copies share."""

import hashlib
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from qexec.api.opening import backend_for
from qexec.api.routes import open_backend
from qexec.backends.open_backend import OpenBackend
from qexec.budget.forecast import Forecast
from qexec.budget.usage import Usage
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.gradients import adjoint
from qexec.gradients.after_forward import AfterForward
from qexec.gradients.probing import Probing
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally, warn_of_empty_rows
from qexec.options.keywords import ProfileKeywords
from qexec.options.parsing import only
from qexec.support.arrays import Floats
from qexec.support.imports import import_in_turn
from qexec.support.limits import MAX_GATES
from qexec.support.randomness import Key

# With only these, a backend is a free simulator, and its options hold no secret.
_PORTABLE = {"backend", "seed", "shots", "engine", "precision", "gradient", "directions"}
_PORTABLE |= {"noise_model", "device", "tiles", "mitigate_readout", "zne"}
_counting = threading.Lock()


class Forward(NamedTuple):
    """What a backward pass needs of the forward one."""

    backend: OpenBackend
    request: Request
    tally: Tally


class Passes:
    """A deep copy is the same object, so copies of a layer share its caps.

    A pickle cannot share them. It opens a free simulator again, and keeps nothing of any other.
    """

    def __init__(self, template: Template, options: Mapping[str, Any], seed: int) -> None:
        self._template, self._options, self._count = template, dict(options), 0
        self._opened: dict[bool, OpenBackend] = {}
        given = options.get("backend")
        backend = self._opened[False] = (
            given if isinstance(given, OpenBackend) else self._open(False)
        )
        self._owns = backend is not given
        per_call = {} if self._owns else only(ProfileKeywords, options)
        with backend_for(per_call | {"backend": backend}, traced=True):
            backend.check([template])
        self._shots = backend.shots(options.get("shots"), template)
        self._seed = backend.seed(options.get("seed", None if "seed" in backend.defaults else seed))
        sampling = options.get("gradient") == "spsa"
        if "directions" in options and not sampling:
            raise InputError("--directions needs --gradient spsa.")
        self._probing = Probing(directions=options.get("directions", 1) if sampling else MAX_GATES)
        self._probes = "gradient" in options or not backend.exact
        named = isinstance(given, str | None) and not options.get("device", "").startswith("ibm")
        self._portable = named and options.keys() <= _PORTABLE and not backend.account.paid
        self._follows_type = self._owns and backend.exact and named and "precision" not in options

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}, "_options": self._options if self._portable else {}}

    def backend(self, float64: bool = False) -> OpenBackend:
        """Exact simulation, which spends nothing, has one for each precision."""
        if (float64 := float64 and self._follows_type) not in self._opened:
            if not (self._portable or self._opened):
                raise InputError(
                    "This layer was pickled with a cap, a device or a backend object, and a pickle "
                    "keeps none of those. Give it a backend with run_on(backend=...)."
                )
            self._opened[float64] = self._open(float64)
        return self._opened[float64]

    def _open(self, float64: bool) -> OpenBackend:
        options = only(ProfileKeywords, self._options)
        return open_backend(options | {"precision": "float64"} if float64 else options)

    @property
    def spent(self) -> Usage:
        return self._opened[False].spent if False in self._opened else Usage()

    def close(self) -> None:
        """A backend that the user opened is theirs to close."""
        for backend in self._opened.values() if self._owns else ():
            backend.__exit__(None, None, None)

    def forecast(self, rows: int, wanted: frozenset[int]) -> Forecast:
        """Of a forward pass and a backward pass to the `wanted` slots, after what was spent."""
        backend, forward = self.backend(), Workload([self._template], np.array([rows]), self._shots)
        total, probes = backend.setup + backend.forecast(forward), 0
        if self._probes and wanted:
            prober = AfterForward(backend, self._template, wanted)
            backward = prober.workload(np.zeros(rows, int), self._shots, self._probing)
            if probes := int(prober.circuits_per_row(self._probing)[0]):
                total += backend.forecast(backward)
        forecast = backend.report(total, forward, probes_per_row=probes)
        return replace(forecast, over_cap=backend.account.caps.excess(backend.spent + total))

    def forward(self, batch: Batch, float64: bool, wanted: frozenset[int]) -> Forward:
        """It is refused unless a backward pass to the `wanted` slots would fit the caps as well."""
        backend, account = self.backend(float64), self.backend().account
        request = Request(batch, self._shots, self._key("forward"))
        with backend.lent(delivers=False):
            if wanted and account.caps and not backend.exact and not account.pending():
                step = self.forecast(len(batch.shapes), wanted).usage
                why = "Stopped at the cap. torch.no_grad() needs no backward pass; with one, this"
                account.admit(step, why)
            tally = backend.measure(request)
        if self._template.postselect:
            warn_of_empty_rows(tally.empty, "They give what a random state would, and no gradient.")
        return Forward(backend, request, tally)

    def backward(self, forward: Forward, in_shares: Floats, wanted: frozenset[int]) -> Floats:
        """Slopes in the angles, of which those of the `wanted` slots are right."""
        backend, request, tally = forward
        if not self._probes and adjoint.serves(backend):
            # The engine's rounding does not shrink with the slopes, so each row's are scaled to 1.
            sizes = abs(in_shares).max(1, keepdims=True)
            scaled = in_shares / np.where(sizes, sizes, 1)
            return np.asarray(adjoint.pull_back(backend, request, scaled).values * sizes)
        if not np.isfinite(in_shares).all():  # Probes would be paid for, and give only NaN.
            return np.full(request.batch.angles.shape, np.nan)
        cotangent = partial(Tally.in_joint, in_shares=in_shares)
        if not self._probes:
            return _by_jax(backend, request, cotangent)
        prober = AfterForward(backend, self._template, wanted)
        prober.forward = tally
        key = _key_of(forward) if backend.account.paid else self._key("backward")
        with backend.lent(delivers=False):
            slopes = prober.pull_back(request._replace(key=key), cotangent, self._probing)
        return np.asarray(slopes.values)

    def _key(self, purpose: str) -> Key:
        """The count goes into the seed, which the journal ignores, so a repeat finds its job."""
        if self.backend().exact and self._probing.directions == MAX_GATES:
            return Key(0, purpose)
        with _counting:
            self._count = count = self._count + 1
        return Key(int(Key(self._seed, purpose, count).generator().integers(2**63)), purpose)


def _key_of(forward: Forward) -> Key:
    """So that a program which gets its forward job from the journal draws the same probes."""
    content = np.round(forward.request.batch.angles, 3).tobytes() + forward.tally.counts.tobytes()
    return Key(int.from_bytes(hashlib.blake2b(content, digest_size=7).digest()), "backward")


def _by_jax(backend: OpenBackend, request: Request, cotangent: Any) -> Floats:
    def measure(angles: Any) -> Tally:
        return backend.measure(request._replace(batch=request.batch._replace(angles=angles)))

    pull_back = import_in_turn("qexec.gradients.autodiff").pull_back
    with backend.precision():
        return np.array(pull_back(measure, request.batch.angles, cotangent).values, float)
