"""Any pytket extension, as a qexec backend."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from pytket.backends.backend import Backend as TketBackend

from qexec.arrays import Ints
from qexec.backends.base import Backend
from qexec.backends.budget import Usage
from qexec.backends.chips.readout import Observed, to_tally
from qexec.backends.jobs.backend import Journalled
from qexec.backends.jobs.content import of_batch
from qexec.backends.jobs.device import Pub
from qexec.backends.jobs.runner import JobRunner
from qexec.backends.pytket_device import PytketDevice
from qexec.backends.tally import Batch, Tally, gather
from qexec.circuits.angles import AngleMap
from qexec.circuits.lowering import Rewritten
from qexec.circuits.simplify import simplify, unchanged
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.imports import import_in_turn
from qexec.options import BackendOptions
from qexec.randomness import Key

# The name may come from a run folder, so it cannot be allowed to import just anything.
_NAME = re.compile(r"(pytket\.extensions(?:\.[A-Za-z]\w*)+):([A-Za-z]\w*)")
_EXAMPLE = "pytket.extensions.qulacs:QulacsBackend"


def open_pytket(options: BackendOptions) -> Backend:
    backend = (
        options.backend if isinstance(options.backend, TketBackend) else _named(options.device)
    )
    if is_ibmq(backend):
        return _through_ibm_route(backend, options)
    if not backend.supports_counts:
        raise InputError(f"{type(backend).__name__} gives no counts. Choose a backend with shots.")
    return PytketBackend(options, backend)


def is_ibmq(backend: object) -> bool:
    """By name, which spares every other extension the import of IBM's client."""
    ancestors = {f"{kind.__module__}:{kind.__name__}" for kind in type(backend).__mro__}
    return "pytket.extensions.qiskit.backends.ibm:IBMQBackend" in ancestors


def _named(name: str | None) -> TketBackend:
    if not (parts := _NAME.fullmatch(name or "")):
        raise InputError(
            f"--backend pytket needs a --device such as {_EXAMPLE}, not {name!r}. "
            "A backend from outside pytket.extensions can be passed as an instance, from Python."
        )
    module, attribute = parts.groups()
    try:
        kind = getattr(import_in_turn(module), attribute, None)
    except ImportError as error:
        package = "pytket-" + module.split(".")[2]
        raise InputError(f"Cannot import {module} ({error}). Is {package} installed?") from error
    if not (isinstance(kind, type) and issubclass(kind, TketBackend)):
        raise InputError(f"{module} has no pytket backend called {attribute!r}.")
    try:
        return kind()
    except Exception as error:
        raise InputError(
            f"{attribute}() failed ({type(error).__name__}). If it needs arguments, pass an "
            "instance as backend= from Python. For IBM devices, use --backend ibmq."
        ) from None


def _through_ibm_route(backend: Any, options: BackendOptions) -> Backend:
    """`IBMQBackend` would force a Session, never close it, and repeat submissions.

    So only its connection is used.
    """
    from qexec.backends.chips.hardware import Hardware
    from qexec.backends.ibm.account import check_instance

    if backend._sampler_options != type(backend._sampler_options)():
        raise InputError(
            "qexec cannot forecast the cost of an IBMQBackend's sampler_options. "
            "Leave them out, and pass twirling= or dynamical_decoupling= to qexec."
        )
    check_instance(backend._backend, options)
    chosen = options.model_copy(update={"backend": "pytket", "device": backend._backend.name})
    return Hardware(chosen, backend._backend)


class PytketBackend(Journalled):
    name = "pytket"

    def __init__(self, options: BackendOptions, backend: TketBackend) -> None:
        super().__init__(options)
        self._device = PytketDevice(backend)
        self._runner = JobRunner(self._device, options)
        self.paid = not self._device.local

    def rewrite(self, template: Template) -> Rewritten:
        """A user's noise attaches to gate names, so under it their gates stay as written."""
        return unchanged(template) if self._device.noisy_gates else simplify(template)

    def check(self, templates: Sequence[Template]) -> None:
        for template in templates:
            self._device.check(self.rewrite(template).template)

    def forecast(self, templates: Sequence[Template], rows: Ints, shots: int) -> Usage:
        counts = np.asarray(rows).tolist()
        pubs = [Pub(t, np.empty((n, 0))) for t, n in zip(templates, counts, strict=True) if n]
        return self._runner.forecast(pubs, shots)

    def _run(self, batch: Batch, shots: int, key: Key) -> Tally:
        return self._execute(batch, shots, key)

    def _execute(self, batch: Batch, shots: int, key: Key) -> Tally:
        pubs, positions = [], []
        for template, rows, angles in batch.by_template():
            form, formulas = self.rewrite(template)
            pubs.append(Pub(form, AngleMap.of(formulas)(angles)))
            positions.append(rows)
        results = self._runner.sample(pubs, shots, key, of_batch(batch))
        tallies = [
            to_tally(pub.circuit, Observed.of_shots(bits), len(bits), flips=None)
            for pub, bits in zip(pubs, results, strict=True)
        ]
        return gather(positions, tallies)
