"""A backend under its caps, as calls use it."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Self

import numpy as np

from qexec.backends.cluster import Cluster
from qexec.backends.contract import Backend, answer_of
from qexec.backends.extrapolating import (
    MORE_SHOTS,
    exactly_extrapolated,
    levels_of,
    request_of_levels,
    workload_of_levels,
)
from qexec.backends.observing import as_run, exact_tally, request_on_shots, workload_as_run
from qexec.budget.account import Account
from qexec.budget.forecast import Forecast, expected_survival
from qexec.budget.usage import Usage
from qexec.circuits.settings import settings_of
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.extrapolation import FACTORS
from qexec.measurements.request import Request, Workload
from qexec.measurements.tally import Tally
from qexec.support.arrays import is_traced
from qexec.support.facts import shown_briefly
from qexec.support.imports import import_in_turn
from qexec.support.randomness import Key, seed_or_fresh

DEFAULT_SHOTS = 1024
_SHOTS_PER_SETTING = 64


@shown_briefly(lambda held: {"backend": held.name} | vars(held.account.caps) | held.spent.facts)
@dataclass(eq=False)
class OpenBackend:
    """A backend with its caps and its spending. The calls that are given it share both.

    `qexec.backend` makes one. Close it with `with`.
    """

    backend: Backend
    account: Account
    cluster: Cluster
    calibration: Usage = field(default_factory=Usage)
    """What the first request costs on top of its own forecast."""
    float64: bool | None = None
    defaults: dict[str, int] = field(default_factory=dict)
    """The shots and the seed for calls that give none."""
    zne: bool = False
    """Whether observables are extrapolated to zero noise. Nothing else can then be measured."""

    def __post_init__(self) -> None:
        self.name, self.exact = self.backend.name, self.backend.exact
        self._process, self._turn, self._calls = os.getpid(), threading.RLock(), 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_turn": None, "_process": None}

    @property
    def spent(self) -> Usage:
        """The jobs, shots and seconds of all its calls so far."""
        return self.account.spent

    @property
    def setup(self) -> Usage:
        """What is still to be spent once. Calibration comes before any other shot."""
        return self.calibration if self.calibration.shots and not self.spent.shots else Usage()

    def shots(self, asked: int | None, template: Template | None = None) -> int:
        """The shots for each row of a call. Observables with many settings get more by default."""
        if self.exact:
            return 0
        settings = len(settings_of(template).members) if template and template.observed else 0
        usual = max(DEFAULT_SHOTS, settings * max(_SHOTS_PER_SETTING, self.backend.least_shots))
        shots = asked or self.defaults.get("shots") or usual * (MORE_SHOTS if self.zne else 1)
        levels = len(FACTORS) if self.zne else 1
        if shots < (needed := levels * settings * self.backend.least_shots):
            each = f" at each of {levels} levels of noise" * self.zne
            raise InputError(
                f"These observables take {settings:,} measurement settings{each}, which "
                f"{shots:,} shots cannot cover. They need at least {needed:,}."
            )
        return shots

    def seed(self, asked: int | None) -> int:
        """The seed of a call. The backend's own fixes a sequence of independent ones."""
        if asked is not None or "seed" not in self.defaults:
            return seed_or_fresh(asked)
        self._calls += 1
        return int(Key(self.defaults["seed"], "call", self._calls).generator().integers(2**63))

    def check(self, templates: Sequence[Template]) -> None:
        """Refuse any circuit that cannot run here, before anything is spent."""
        if self.zne:
            templates = [level for each in templates for level in levels_of(each)]
        self.backend.check([form for each in templates for form in as_run(self.backend, each)])

    def forecast(self, workload: Workload) -> Usage:
        """What one request would spend, apart from the setup."""
        return Usage() if self.exact else self.backend.forecast(self._as_run(workload))

    def _as_run(self, workload: Workload) -> Workload:
        convert = workload_of_levels if self.zne and not self.exact else workload_as_run
        return convert(self.backend, workload)

    def report(self, total: Usage, workload: Workload | None, **details: Any) -> Forecast:
        """The answer to a dry run, with facts about the circuits of its typical request."""
        if workload is not None and workload.templates:
            asked, workload = workload.templates[0], self._as_run(workload)
            facts = self.backend.describe(workload)
            if self.zne:
                facts["noise_factors"] = list(FACTORS)
            if asked.observed and not self.exact:
                facts["measurement_settings"] = len(settings_of(asked).members)
            facts["expected_survival"] = expected_survival(workload.templates, workload.rows)
            details = (
                facts | ({} if self.exact else {"shots_per_circuit": workload.shots}) | details
            )
        if wall := self.backend.least_wall_seconds(total):
            details["least_wall_seconds"] = wall
        excess = self.account.caps.excess(total)
        return Forecast(
            self.name, 0, total.jobs, total.shots, 0, total.qpu_seconds, excess, details
        )

    def measure(self, request: Request) -> Tally:
        """Run a request under the caps, and read its measurement from the answer."""
        if is_traced(request.batch.angles):
            if not self.exact:
                raise InputError(
                    f"Shots on {self.name} cannot run inside jax.jit, jax.grad or jax.vmap. "
                    "Use the exact qujax backend there, or a shot optimiser such as spsa."
                )
        elif not (finite := np.isfinite(request.batch.angles).all(1)).all():
            raise InputError(f"Row {np.argmin(finite)} has an angle that is NaN or infinite.")
        if self.exact:
            return (exactly_extrapolated if self.zne else exact_tally)(self.backend, request)
        request = (request_of_levels if self.zne else request_on_shots)(self.backend, request)
        with self.account.paying(self.setup, lambda: self.backend.forecast(request.workload)):
            tally: Tally = answer_of(self.backend, request)
        return tally

    def precision(self) -> AbstractContextManager[object]:
        """Under this, JAX computes angles and gradients as precisely as the backend simulates."""
        if self.float64 is None:
            return nullcontext()
        context: AbstractContextManager[object] = import_in_turn("jax").enable_x64(self.float64)
        return context

    @contextmanager
    def lent(self, delivers: bool = True) -> Iterator[None]:
        """For one call at a time, so that each sees all that was spent before it.

        Unless it `delivers`, its jobs stay in the journal for a repeat until a later call ends.
        """
        if self._process != os.getpid():
            if not self.exact and (self.account.paid or self.account.caps):
                raise InputError(
                    "This backend was opened before a fork, so each process would spend its whole "
                    "cap. Share it among threads, or open one with its own cap in each process."
                )
            self._process, self._turn = os.getpid(), threading.RLock()  # The parent's may be held.
        with nullcontext() if self.exact else self._turn:
            try:
                yield
            except BaseException as error:
                self._end_call(error, last=False)
                raise
            if delivers:
                self._end_call(None, last=False)

    def _end_call(self, error: BaseException | None, last: bool) -> None:
        if error is not None and (pending := self.account.pending()):
            error.add_note(pending)
        self.account.end_call(error is None, last)

    def __enter__(self) -> Self:
        self.cluster.connect()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with closing(self.cluster):
            self._end_call(error, last=True)
