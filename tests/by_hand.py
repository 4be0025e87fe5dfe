"""Requests made by hand, for what `qexec.run` cannot ask: delays, mixed shapes, chosen keys."""

import numpy as np

from qexec.measurements.request import Batch, Request
from qexec.support.randomness import Key

KEY = Key(0, "test")


def measure(backend, batch, shots, key=KEY):
    return backend.measure(Request(batch, shots, key))


def rows_of(template, angles):
    return Batch((template,), np.zeros(len(angles), int), np.asarray(angles, float))


def run_once(backend, template, shots):
    """Check it and run one row, with a half-turn in every slot."""
    backend.backend.check([template])
    return measure(backend, rows_of(template, np.ones((1, template.n_slots))), shots)
