"""The combinations of settings in a sweep, and their names."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from pytket.circuit import Circuit

from qexec.errors import InputError, listing
from qexec.options.keywords import FitKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.limits import MAX_SWEEP_RUNS, check_limit
from qexec.sweeps.digest import digest

_LONGEST_NAME = 100


def grid_of(vary: Mapping[str, Any], fixed: Mapping[str, Any], seeds: int) -> dict[str, Any]:
    """Each combination of values, under a name that can be part of a folder's."""
    if not isinstance(vary, Mapping):
        raise InputError("vary maps options to their values, such as {'layers': [2, 4]}.")
    axes = {name: _axis(name, values, fixed) for name, values in vary.items()}
    check_limit(seeds * math.prod(map(len, axes.values())), MAX_SWEEP_RUNS, "runs")
    grid = {}
    for words in product(*(axis.keys() for axis in axes.values())):
        pairs = list(zip(axes, words, strict=True))
        name = "".join(f"{option}={word}," for option, word in sorted(pairs))
        grid[_shortened(name)] = {option: axes[option][word] for option, word in pairs}
    return grid


def _axis(name: str, values: Any, fixed: Mapping[str, Any]) -> dict[str, Any]:
    if name in ("seed", "scheduler", "profile"):
        raise InputError(f"A sweep cannot vary {name}. For several seeds, use --seeds N.")
    if name == "task":
        raise InputError("A sweep cannot vary task, since its runs are compared by one score.")
    if fixed.get(name) is not None:
        raise InputError(f"{name} is both given and varied. Leave one of them out.")
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping | Circuit)
    if not several or not (values := list(values)):
        raise InputError(f"vary needs a list of values for {name}, such as [2, 4].")
    checked = [parse_keywords(FitKeywords, {name: value}).get(name) for value in values]
    axis = {_word(value, at): value for at, value in enumerate(checked)}
    if len(axis) < len(checked):
        raise InputError(f"The values of {name} repeat: {listing(values)}.")
    return axis


def _word(value: Any, position: int) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        return "default" if value is None else f"no.{position + 1}"
    plain = re.sub(r"[^A-Za-z0-9_.+-]", "_", str(value))
    return plain if plain == str(value) else f"{plain[-30:]}-{digest(str(value))[:6]}"


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{digest(name)[:8]},"


def on_simulators(options: dict[str, Any]) -> dict[str, Any]:
    """Dask may run a task twice, and each run has its own cap. So nothing here may cost money."""
    backend, device = options.get("backend") or "qujax", options.get("device") or ""
    if backend not in ("qujax", "aer") or device.startswith("ibm"):
        raise InputError(
            "A sweep may run a task twice, so it never reaches a provider. Use --backend qujax, "
            "or --backend aer with no device or a fake_* one, by name."
        )
    return {name: value for name, value in options.items() if value is not None}
