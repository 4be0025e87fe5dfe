"""Running a model on many rows, in requests of bounded size."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from qexec.backends.open_backend import OpenBackend
from qexec.budget.usage import Usage
from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally
from qexec.models.model import Encoded, Model, QuantumModel
from qexec.support.arrays import Floats, row_blocks
from qexec.support.randomness import Key
from qexec.text.refusals import accept, attempt

_ANGLES_PER_REQUEST = 1 << 22


def check_runs(
    model: Model, parts: Sequence[Encoded], backend: OpenBackend, sources: Sequence[Dataset] = ()
) -> None:
    """With the `sources` of the parts, a sentence that the backend refuses is named by line."""
    if not isinstance(model, QuantumModel) and not backend.exact:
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
    model: Model,
    weights: Floats,
    parts: Sequence[Encoded],
    backend: OpenBackend,
    shots: int,
    key: Key,
) -> Tally:
    """The rows of all parts, in order. Parts share a request, which saves jobs and compiling."""

    def execute(batch: Batch) -> Tally:
        own = key._replace(purpose=f"{key.purpose}-{len(tallies)}") if tallies else key
        return backend.measure(Request(batch, shots, own))

    tallies: list[Tally] = []
    for pieces in _requests(parts):
        if isinstance(model, QuantumModel):
            tallies.append(execute(Batch.join([model.batch(weights, part) for part in pieces])))
        else:
            tallies += [model.tally(weights, part, execute) for part in pieces]
    return Tally.join(tallies)


def forecast_measure(parts: Sequence[Encoded], backend: OpenBackend, shots: int) -> Usage:
    requests = () if backend.exact else _requests(parts)
    return sum((backend.forecast(workload_of(pieces, shots)) for pieces in requests), Usage())


def workload_of(parts: Sequence[Encoded], shots: int) -> Workload:
    """As if they were one request."""
    rows: Counter[Template] = Counter()
    for templates, own in parts:
        rows.update(
            dict(zip(templates, np.bincount(own.shapes, minlength=len(templates)), strict=False))
        )
    return Workload(tuple(rows), np.array([*rows.values()], int), shots)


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
