"""Saying, before any shot is taken, that post-selection would leave next to none."""

import math
from collections.abc import Sequence

import numpy as np

from qexec.backends.open_backend import OpenBackend
from qexec.errors import InputError, warn
from qexec.models.model import Encoded, Model, QuantumModel
from qexec.simulation.planning import plan_of
from qexec.simulation.rounding import settled
from qexec.support.arrays import Floats

# More shots are a remedy only up to here: this many take a device half a minute for one row.
_MOST_SUGGESTED_SHOTS = 100_000
_SIMULATED_ROWS = 33
_MOST_SIMULATED_BITS = 16


def check_hope(
    model: Model,
    weights: Floats,
    parts: Sequence[Encoded],
    backend: OpenBackend,
    asked: int | None,
    training: bool = False,
) -> None:
    """It is hopeless if most rows would keep less than one of the shots `asked` for.

    Training and paid work are refused. A free prediction may go on, since its empty rows say so.
    """
    if backend.exact or not isinstance(model, QuantumModel):
        return
    shots = backend.shots(asked)
    halvings = max((_halvings(model, weights, part, shots) for part in parts), default=0)
    if halvings <= math.log2(shots):
        return
    remedies = ["exact simulation, with no --backend and no --shots"]
    if halvings <= math.log2(_MOST_SUGGESTED_SHOTS):
        remedies.append(f"--shots {math.ceil(2**halvings)} for one kept shot in such a row")
    if model.n_features is None:
        remedies.append(
            "a model that keeps every shot, trained with --reader sequence, with --reader tree, "
            "or with --reader stairs and --discard"
        )
    odds = f"about one in {2**halvings:,.0f}" if halvings < 40 else "under one in 10^12"
    message = (
        f"Post-selection makes these shots hopeless: in a typical row {odds} survives, so most "
        f"rows would keep none of {shots:,}. What works: {'; or '.join(remedies)}."
    )
    if training or backend.backend.paid:
        raise InputError(message)
    warn(message)


def _halvings(model: QuantumModel, weights: Floats, part: Encoded, shots: int) -> float:
    """How often the median row's shots are halved: once for each post-selected qubit.

    A circuit may be built to do better, so a hopeless count is checked by simulating some rows.
    """
    templates, rows = part
    counts = np.array([len(template.postselect) for template in templates])[rows.shapes]
    if not len(counts) or (usual := _median(counts)) <= math.log2(shots):
        return 0
    ranks = np.linspace(0, len(counts) - 1, min(len(counts), _SIMULATED_ROWS)).round().astype(int)
    sample = Encoded(templates, rows.take(np.argsort(counts, kind="stable")[ranks]))
    batch = model.batch(weights, sample).take(np.arange(len(ranks)))
    if not np.isfinite(batch.angles).all() or any(
        plan_of(template).bits > _MOST_SIMULATED_BITS for template in batch.templates
    ):
        return usual
    found = settled(batch, True)
    with np.errstate(divide="ignore"):
        return _median(-(np.log(found.joint.sum(1)) + found.log_scale) / math.log(2))


def _median(values: Floats) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])
