"""Any pytket extension, as a qexec backend."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pytket.backends.backend import Backend as TketBackend

from qexec.backends.contract import Backend
from qexec.budget.caps import Caps
from qexec.budget.usage import Usage
from qexec.circuits.angles import AngleMap
from qexec.circuits.lowering import Rewritten
from qexec.circuits.reuse import reuses_qubits, without_resets
from qexec.circuits.simplify import simplify, unchanged
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.kinds import Reading
from qexec.measurements.request import Request, Workload
from qexec.measurements.samples import Samples
from qexec.providers.device import Pub
from qexec.providers.extensions.arguments import Arguments
from qexec.providers.extensions.barriers import with_needed_barriers, without_barriers
from qexec.providers.extensions.pytket_device import PytketDevice
from qexec.providers.identity import Subject
from qexec.providers.provider_account import ProviderAccount
from qexec.providers.runner import JobRunner, Prepared


class ExtensionBackend(Backend):
    name = "pytket"

    def __init__(
        self, backend: TketBackend, arguments: Arguments, caps: Caps, journal: Path | None
    ) -> None:
        if not backend.supports_counts:
            kind = type(backend).__name__
            raise InputError(f"{kind} gives no counts. Choose a backend with shots.")
        self._device = PytketDevice(backend, arguments)
        self.account = ProviderAccount(self._device, caps, journal)
        self._runner = JobRunner(self.account)
        self.paid, self.least_shots = self.account.paid, self._device.extension.least_shots

    def rewrite(self, template: Template) -> Rewritten:
        """Gates stay as written under noise, which attaches to their names, and among barriers."""
        extension = self._device.extension
        if self._needs_fresh_qubits(template):
            template = without_resets(template)
        form = without_barriers(template) if extension.ideal else with_needed_barriers(template)
        return unchanged(form) if extension.noisy or form.fenced else simplify(form)

    def check(self, templates: Sequence[Template]) -> None:
        for template in templates:
            try:
                self._device.check(self.rewrite(template).template)
            except InputError as error:
                if not self._needs_fresh_qubits(template):
                    raise
                raise InputError(f"With no Reset, each needs a fresh qubit. {error}") from None

    def check_amplifies(self) -> None:
        """Raise `InputError` unless folding gates would raise its noise."""
        extension = self._device.extension
        kind = type(extension.backend).__name__
        if extension.ideal:
            raise InputError(f"--zne has no effect on {kind}, which has no noise. Leave it out.")
        if not extension.sends_barriers:
            raise InputError(
                f"--zne needs barriers to keep its added gates from cancelling, and {kind} sends "
                "none. Leave it out."
            )

    def _needs_fresh_qubits(self, template: Template) -> bool:
        return reuses_qubits(template) and not self._device.resets

    def forecast(self, workload: Workload) -> Usage:
        sizes = zip(workload.templates, workload.rows.tolist(), strict=True)
        return self._runner.forecast(
            [Pub(t, np.empty((n, 0))) for t, n in sizes if n], workload.shots
        )

    def run(self, request: Request) -> Reading:
        batch, shots, key, _ = request
        pubs, positions = [], []
        for template, rows, angles in batch.by_template():
            form, formulas = self.rewrite(template)
            pubs.append(Pub(form, AngleMap.of(formulas)(angles)))
            positions.append(rows)
        results, _ = self._runner.sample(Subject(batch), shots, key, lambda note: Prepared(pubs))
        return list(map(Samples.of_shots, (pub.circuit for pub in pubs), positions, results))
