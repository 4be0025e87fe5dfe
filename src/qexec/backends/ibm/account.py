"""From IBM's saved account or variables to one device."""

from typing import Any

from qexec.options import BackendOptions


def connect(options: BackendOptions) -> Any:
    raise NotImplementedError
