"""Any pytket extension, as a qexec backend."""

from qexec.backends.base import Backend
from qexec.options import BackendOptions


def open_pytket(options: BackendOptions) -> Backend:
    raise NotImplementedError
