"""Delays, which a pytket circuit holds as barriers with data such as `delay[160dt]`."""

import math
import re

from qexec.circuits.template import Wait
from qexec.errors import InputError, listing

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "µs": 1e6, "μs": 1e6, "ns": 1e9}


def wait_of(data: str) -> Wait | None:
    """The wait that a barrier's data asks for, if any."""
    if not data.startswith("delay["):
        return None
    match = re.fullmatch(r"delay\[\s*((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(\w+)\s*\]", data)
    if not match or match[2] not in {*_PER_SECOND, "dt"} or not math.isfinite(float(match[1])):
        raise InputError(
            f"{data[:60]!r} is no fixed duration. Write a number and one of the units "
            f"{listing(['dt', 's', 'ms', 'us', 'ns'])}, as in delay[160dt]."
        )
    amount, unit = float(match[1]), match[2]
    return Wait(amount, "dt") if unit == "dt" else Wait(amount / _PER_SECOND[unit], "s")
