"""Train quantum circuits, and run them exactly, by shots or on a device.

`train` fits a classifier, `load` opens a stored one, and `run` executes any circuit. Each takes
`backend=`, and `dry_run=True` forecasts what it would spend.
"""

import re
from pathlib import Path
from typing import Any

from qexec.errors import InputError
from qexec.support import forks as _forks  # noqa: F401  It must see a fork before the first call.
from qexec.support.imports import import_in_turn as _import_in_turn

# The stub lists the public names, for type checkers and for this table alike. Each is imported on
# first use, so that `import qexec` and `qexec --help` load no heavy library.
_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: module for module, name in re.findall(r"from (\S+) import (\w+)", _STUB)}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qexec' has no attribute {name!r}")
    try:
        return getattr(_import_in_turn(f"qexec{_HOMES[name]}"), name)
    except InputError as missing_extra:
        return _unavailable(name, str(missing_extra))


def __dir__() -> list[str]:
    return sorted(__all__)


def _unavailable(name: str, reason: str) -> type:
    """Stands in for what needs a missing extra, so that looking at it works and using it fails."""

    def refuse(*arguments: Any, **keywords: Any) -> None:
        raise InputError(reason)

    return type(name, (), {"__doc__": reason, "__new__": refuse, "__module__": __name__})
