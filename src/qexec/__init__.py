"""Train quantum classifiers, and run them exactly, by shots or on a device."""

import importlib
from typing import Any

from qexec.errors import BudgetError, ExecutionError, InputError, QexecError, QexecWarning

# Imported on first use, so that `import qexec` and `qexec --help` load no heavy library.
_HOMES = {
    "run": "qexec.execution",
}

__all__ = ["BudgetError", "ExecutionError", "InputError", "QexecError", "QexecWarning"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qexec' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
