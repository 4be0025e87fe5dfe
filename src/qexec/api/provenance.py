"""What someone needs in order to repeat a result: the software, and the circuits as they ran."""

import platform
import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from importlib import metadata

from qexec.backends.observing import workload_as_run
from qexec.backends.open_backend import OpenBackend
from qexec.formats.run_files import Provenance, StoredCircuits
from qexec.measurements.request import Workload

_ALWAYS = "qexec", "numpy", "numba", "pytket"
_IF_LOADED = (
    "jax",
    "qujax",
    "optax",
    "qiskit",
    "qiskit_aer",
    "qiskit_ibm_runtime",
    "lambeq",
    "spacy",
)


def provenance(backend: OpenBackend, workload: Workload, device: str | None) -> Provenance:
    """Of a request like this one. `device` is the one that the user named, if any."""
    loaded = [*_ALWAYS, *filter(sys.modules.get, _IF_LOADED)]
    loaded += [
        "pytket_" + name.removeprefix("pytket.extensions.")
        for name in [*sys.modules]
        if name.startswith("pytket.extensions.") and name.count(".") == 2
    ]
    versions = {name.replace("_", "-"): found for name in loaded if (found := _version(name))}
    circuits = None
    if workload.templates:
        forms, placement = backend.backend.compiled(workload_as_run(backend.backend, workload))
        device = placement.device if placement else device
        largest = max(forms, key=lambda form: len(form.gates))
        circuits = StoredCircuits(
            shapes=len(workload.templates),
            qubits=max(form.n_qubits for form in forms),
            gates=dict(Counter(gate.name for gate in largest.gates).most_common()),
            two_qubit_gates=max(sum(g.is_two_qubit_gate for g in form.gates) for form in forms),
            physical_qubits=placement and placement.tiles,
        )
    versions["python"] = platform.python_version()
    return Provenance(versions=versions, device=device, circuits=circuits)


@cache
def _version(name: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(name)
    return None
