"""Any pytket extension, as a qexec backend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytket.backends.backend import Backend as TketBackend

from qexec.backends.contract import Backend
from qexec.budget.usage import Usage
from qexec.circuits.angles import AngleMap
from qexec.circuits.lowering import Rewritten
from qexec.circuits.simplify import simplify, unchanged
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.samples import Observed, to_tally
from qexec.measurements.tally import Batch, Tally, gather
from qexec.options.keywords import BackendOptions
from qexec.providers.device import Pub
from qexec.providers.extensions.arguments import Arguments
from qexec.providers.extensions.barriers import has_barriers, with_needed_barriers, without_barriers
from qexec.providers.extensions.known import is_ibmq_class
from qexec.providers.extensions.named import build
from qexec.providers.extensions.pytket_device import PytketDevice
from qexec.providers.identity import Subject
from qexec.providers.obsolete import Journalled
from qexec.providers.runner import JobRunner, Prepared
from qexec.support.arrays import Ints
from qexec.support.randomness import Key


def open_pytket(options: BackendOptions) -> Backend:
    backend, arguments = options.backend, Arguments(options.device_option)
    if not isinstance(backend, TketBackend):
        backend = build(options.device, arguments)
    elif arguments.given:
        raise InputError(
            "device_option cannot change a pytket backend that already exists. Leave it out."
        )
    if is_ibmq(backend):
        return _through_ibm_route(backend, options)
    if not backend.supports_counts:
        raise InputError(f"{type(backend).__name__} gives no counts. Choose a backend with shots.")
    return PytketBackend(options, backend)


def is_ibmq(backend: object) -> bool:
    """By name, which spares every other extension the import of IBM's client."""
    return is_ibmq_class(type(backend))


def _through_ibm_route(backend: Any, options: BackendOptions) -> Backend:
    """`IBMQBackend` would force a Session, never close it, and repeat submissions.

    So only its connection is used.
    """
    from qexec.backends.ibmq import Hardware
    from qexec.providers.ibm.connection import check_instance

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
        self._device = PytketDevice(backend, Arguments(options.device_option))
        self._runner = JobRunner(self._device, options)
        self.paid = not self._device.local
        self.check_shots(options)

    def check_shots(self, options: BackendOptions) -> None:
        self._device.check_shots(options.shots, "--shots")
        self._device.check_shots(options.eval_shots, "--eval-shots")

    def rewrite(self, template: Template) -> Rewritten:
        """Gates stay as written under noise, which attaches to their names, and among barriers."""
        extension = self._device.extension
        form = without_barriers(template) if extension.ideal else with_needed_barriers(template)
        return unchanged(form) if extension.noisy or has_barriers(form) else simplify(form)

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
        results, _ = self._runner.sample(Subject(batch), shots, key, lambda note: Prepared(pubs))
        tallies = [
            to_tally(pub.circuit, Observed.of_shots(bits), len(bits), flips=None)
            for pub, bits in zip(pubs, results, strict=True)
        ]
        return gather(positions, tallies)
