"""A run's options as they are stored, and as they come back on resuming."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qexec.errors import InputError
from qexec.formats.run_files import RunFile
from qexec.options.keywords import (
    GIVEN_AGAIN,
    MAY_CHANGE,
    FitKeywords,
    ModelKeywords,
    WatchKeywords,
)
from qexec.options.parsing import parse_keywords


def options_to_json(options: FitKeywords) -> dict[str, Any]:
    """Python objects are only named. The model file holds the model's options."""
    values, objects = dict[str, Any](), []
    for name, value in options.items():
        if name in ModelKeywords.__annotations__ and name != "angles":
            continue
        if name == "scheduler":  # Any, or none, gives the same results, and it may be gone later.
            continue
        if isinstance(value, str | int | float):
            values[name] = value
        elif isinstance(value, Path):
            values[name] = str(value.absolute())
        elif name == "class_weight":
            values[name] = _as_json(value)
        elif name == "cost" and not callable(value):
            values[name] = np.asarray(value).tolist()
        else:
            objects.append(name)
    return {"options": values, "python_objects": objects}


def _as_json(weights: Any) -> dict[str, float]:
    return {str(label): float(weight) for label, weight in weights.items()}


def resumed_options(stored: RunFile, keywords: Mapping[str, Any]) -> FitKeywords:
    given = {
        k: v
        for k, v in keywords.items()
        if v is not None and k not in WatchKeywords.__annotations__
    }
    objects, values = stored.python_objects, stored.options
    if "device_option" in objects and "device_option" not in given:
        raise InputError("A --device-option may be a secret, so none is stored. Give them again.")
    if missing := [name for name in objects if name not in given]:
        needed = ", ".join(f"{name}=..." for name in missing)
        raise InputError(
            f"This run used Python objects. Resume it with qexec.resume(run, {needed})."
        )
    options = parse_keywords(FitKeywords, values | given)
    if "max_steps" in given and "steps" in options:
        raise InputError("A run with --steps takes all of them. Give --steps, not --max-steps.")
    for name, value in given.items():
        value = _as_json(value) if name == "class_weight" and isinstance(value, Mapping) else value
        if name not in (*MAY_CHANGE, *GIVEN_AGAIN, *objects) and value != values.get(name):
            raise InputError(
                f"A resumed run keeps its {name}. Only {', '.join(MAY_CHANGE)} can change; "
                "to change more, start a new run with --init."
            )
    return options
