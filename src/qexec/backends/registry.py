"""From options to a backend."""

from qexec.backends.base import Backend
from qexec.errors import InputError
from qexec.options import BackendOptions

NAMES = ("qujax", "aer", "ibmq", "pytket")


def open_backend(options: BackendOptions) -> Backend:
    if options.backend == "qujax":
        from qexec.backends.qujax import QujaxBackend

        return QujaxBackend(options)
    if options.backend == "aer":
        from qexec.backends.aer import AerBackend

        return AerBackend(options)
    raise InputError(f"Unknown backend {options.backend!r}. Choose from: {', '.join(NAMES)}.")
