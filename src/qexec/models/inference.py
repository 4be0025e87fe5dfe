"""Running a model on many rows, in requests of bounded size."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qexec.backends.contract import Backend
from qexec.budget.forecast import circuit_facts
from qexec.budget.usage import Usage
from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.measurements.tally import Batch, Tally
from qexec.models.model import Encoded, Model
from qexec.support.arrays import Floats, Ints, row_blocks
from qexec.support.randomness import Key
from qexec.text.refusals import accept, attempt

_ANGLES_PER_REQUEST = 1 << 22


def check_runs(
    model: Model, parts: Sequence[Encoded], backend: Backend, sources: Sequence[Dataset] = ()
) -> None:
    """With the `sources` of the parts, a sentence that the backend refuses is named by line."""
    if model.classical and not backend.exact:
        raise InputError(
            f"The {model.kind} model is a classical tensor network. It has no circuit to take "
            "shots of, so leave out --backend and --shots."
        )
    try:
        backend.check(list(dict.fromkeys(t for part in parts for t in part.templates)))
    except InputError:
        backend.check([])  # A fault of the options belongs to no line.
        for part, data in zip(parts, sources, strict=False):
            if data.kind == "sentences":
                results = attempt(lambda template: backend.check([template]), part.templates)
                accept(data, [results[shape] for shape in part.rows.shapes])
        raise


def measure(
    model: Model, weights: Floats, parts: Sequence[Encoded], backend: Backend, shots: int, key: Key
) -> Tally:
    """The rows of all parts, in order. Parts share a request, which saves jobs and compiling."""
    tallies = []
    for number, pieces in enumerate(_requests(parts)):
        own = key._replace(purpose=f"{key.purpose}-{number}") if number else key
        if model.classical:
            tallies += [model.tally(weights, p, lambda b: backend.run(b, 0, key)) for p in pieces]
        else:
            batches = [Batch(t, rows.shapes, model.angles(weights, rows)) for t, rows in pieces]
            tallies.append(backend.run(Batch.join(batches), shots, own))
    return Tally.join(tallies)


def forecast_measure(parts: Sequence[Encoded], backend: Backend, shots: int) -> Usage:
    total = Usage()
    for pieces in () if backend.exact else _requests(parts):
        templates, shapes = shapes_of(pieces)
        total += backend.forecast(templates, np.bincount(shapes, minlength=len(templates)), shots)
    return total


def describe(parts: Sequence[Encoded], backend: Backend, shots: int) -> dict[str, Any]:
    """Facts about the circuits, for a dry run."""
    templates, shapes = shapes_of(parts) if parts[0].templates else ((), np.zeros(0, int))
    rows = np.bincount(shapes, minlength=len(templates))
    return circuit_facts(backend, templates, rows, shots) if templates else {}


def shapes_of(parts: Sequence[Encoded]) -> tuple[tuple[Template, ...], Ints]:
    """The templates of all parts, and each row's position among them."""
    batches = [Batch(t, rows.shapes, np.zeros((len(rows.shapes), 0))) for t, rows in parts]
    return Batch.join(batches)[:2]


def _requests(parts: Sequence[Encoded]) -> Iterator[list[Encoded]]:
    widest = max((template.n_slots for part in parts for template in part.templates), default=64)
    size = 1 << (_ANGLES_PER_REQUEST // max(widest, 16) or 1).bit_length() - 1
    pieces: list[Encoded] = []
    for templates, rows in parts:
        for block in row_blocks(len(rows.shapes), size):
            if sum(len(piece.rows.shapes) for piece in pieces) + block.stop - block.start > size:
                yield pieces
                pieces = []
            pieces.append(Encoded(templates, rows.take(block)))
    yield pieces
