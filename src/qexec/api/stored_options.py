"""A run's options as they are stored, and as they come back on resuming."""

from pathlib import Path
from typing import Any

import numpy as np

from qexec.errors import InputError
from qexec.formats.run_files import RunFile
from qexec.options.keywords import MAY_CHANGE, ModelOptions, RunOptions


def options_to_json(options: RunOptions) -> dict[str, Any]:
    """Python objects are only named. The model file holds the model's options."""
    values, objects = {}, []
    for name, value in options.given().items():
        if name in ModelOptions.model_fields and name != "angles":
            continue
        if name == "scheduler":  # Any, or none, gives the same results, and it may be gone later.
            continue
        if isinstance(value, str | int | float):
            values[name] = value
        elif isinstance(value, Path):
            values[name] = str(value.absolute())
        elif name == "cost" and not callable(value):
            values[name] = np.asarray(value).tolist()
        else:
            objects.append(name)
    return {"options": values, "python_objects": objects}


def resumed_options(stored: RunFile, given: dict[str, Any]) -> RunOptions:
    given = {name: value for name, value in given.items() if value is not None}
    objects, values = stored.python_objects, stored.options
    if "device_option" in objects and "device_option" not in given:
        raise InputError("A --device-option may be a secret, so none is stored. Give them again.")
    if missing := [name for name in objects if name not in given]:
        keywords = ", ".join(f"{name}=..." for name in missing)
        raise InputError(
            f"This run used Python objects. Resume it with qexec.resume(run, {keywords})."
        )
    options = RunOptions.parse(None, **values | given)
    for name, value in given.items():
        if name not in (*MAY_CHANGE, *objects) and value != values.get(name):
            raise InputError(
                f"A resumed run keeps its {name}. Only {', '.join(MAY_CHANGE)} can change; "
                "to change more, start a new run with --init."
            )
    return options
