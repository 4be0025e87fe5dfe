"""IBM's runtime as a `Device`."""

from collections.abc import Sequence
from typing import Any

from qexec.backends.ibm.limits import ibm_limits
from qexec.backends.jobs.device import Pub
from qexec.options import BackendOptions


class IbmDevice:
    def __init__(self, backend: Any, options: BackendOptions) -> None:
        self.limits = ibm_limits(options)

    def submit(self, pubs: Sequence[Pub], shots: int, tag: str) -> str:
        raise NotImplementedError
