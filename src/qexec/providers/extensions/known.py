"""Recognising an extension by the name of its class, which imports none of the others."""

from qexec.providers.extensions.extension import Extension
from qexec.support.imports import import_in_turn

_IBMQ = "pytket.extensions.qiskit.backends.ibm:IBMQBackend"
# Under `pytket.extensions`, and under this package.
_KNOWN = {
    "braket.backends.braket:BraketBackend": "braket:braket",
    "cirq.backends.cirq:CirqCliffordSampleBackend": "simulators:Cirq",
    "cirq.backends.cirq:CirqDensityMatrixSampleBackend": "simulators:Cirq",
    "cirq.backends.cirq:CirqStateSampleBackend": "simulators:Cirq",
    "iqm.backends.iqm:IQMBackend": "iqm:IQM",
    "qiskit.backends.aer:AerBackend": "noisy_aer:Aer",
    "qiskit.backends.ibmq_emulator:IBMQEmulatorBackend": "noisy_aer:IBMQEmulator",
    "quantinuum.backends.quantinuum:QuantinuumBackend": "simulators:Quantinuum",
    "qulacs.backends.qulacs_backend:QulacsBackend": "simulators:Qulacs",
}


def extension_of(backend: object) -> Extension:
    """How to use a backend, going by the nearest of its classes that is known."""
    for depth, name in enumerate(_ancestors(type(backend))):
        if found := _KNOWN.get(name.removeprefix("pytket.extensions.")):
            module, maker = found.split(":")
            make = getattr(import_in_turn(f"{__package__}.{module}"), maker)
            extension: Extension = make(backend, subclassed=depth > 0)
            return extension
    return Extension(backend, subclassed=False)


def is_ibmq_class(kind: type) -> bool:
    """Whether it is pytket's `IBMQBackend`, or inherits from it."""
    return _IBMQ in _ancestors(kind)


def _ancestors(kind: type) -> list[str]:
    return [f"{each.__module__}:{each.__name__}" for each in kind.__mro__]
