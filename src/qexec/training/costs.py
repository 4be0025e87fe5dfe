"""Costs. Each serves exact probabilities and shots, and gives one value per row."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from qexec.arrays import Array, Floats, namespace
from qexec.backends.tally import Tally
from qexec.errors import InputError
from qexec.forks import check_jax_usable
from qexec.imports import import_in_turn
from qexec.models.base import Encoded, Model

NAMES = ("hamming", "brier", "cross-entropy", "bitwise-hamming")


class Cost(NamedTuple):
    of_rows: Callable[[Tally, Array], Array]
    """From a tally of outcomes and each row's class index."""
    least_kept: int = 1
    """A row with fewer surviving shots scores what guessing would."""
    linear: bool = False
    """In the class probabilities."""

    def starved(self, tally: Tally) -> Array:
        return tally.empty if tally.shots is None else tally.kept < self.least_kept - 0.5


def choose_cost(given: Any, model: Model, encoded: Encoded, n_classes: int, exact: bool) -> Cost:
    """From a name, a table of distances, or a JAX function of probabilities and labels."""
    n_outcomes = n_classes if model.classical else encoded.templates[0].n_outcomes
    if callable(given):
        return Cost(partial(_users_cost, _row_by_row(given), n_classes))
    if not isinstance(given, str):
        return Cost(partial(_distance, _checked_table(given, n_classes, n_outcomes)), linear=True)
    if given not in NAMES and not (given == "log-score" and model.classical):
        raise InputError(f"Unknown cost {given!r}. Choose from: {', '.join(NAMES)}.")
    if given == "cross-entropy" and not exact:
        raise InputError(
            "Shots give no unbiased estimate of a logarithm, so cross-entropy needs exact "
            "simulation. Use --cost brier, which is also a proper scoring rule."
        )
    return _named(given, n_classes, n_outcomes)


@lru_cache(maxsize=16)
def _named(name: str, n_classes: int, n_outcomes: int) -> Cost:
    """Cached, so that runs with the same cost share their compiled code."""
    if name == "hamming":
        return Cost(partial(_distance, 1 - np.eye(n_classes)), linear=True)
    if name == "bitwise-hamming":
        bits = np.bitwise_count(np.arange(n_classes)[:, None] ^ np.arange(n_outcomes))
        return Cost(partial(_distance, bits.astype(float)), linear=True)
    if name == "brier":
        return Cost(partial(_brier, n_classes), least_kept=2)
    return Cost(_log_score if name == "log-score" else partial(_cross_entropy, n_classes))


def _is_label(labels: Array, n_classes: int) -> Array:
    return labels[:, None] == np.arange(n_classes)


def _distance(table: Floats, tally: Tally, labels: Array) -> Array:
    """The mean over kept shots. Dividing by all shots would reward losing them."""
    shares = tally.by_class(table.shape[1]).probabilities
    return (shares * namespace(shares, labels).asarray(table)[labels]).sum(1)


def _brier(n_classes: int, tally: Tally, labels: Array) -> Array:
    """From n kept shots, k (k - 1) / (n (n - 1)) estimates a squared probability without bias."""
    shares = tally.by_class(n_classes).probabilities
    plain = ((shares - _is_label(labels, n_classes)) ** 2).sum(1)
    if tally.shots is None:
        return plain
    widening = 1 if tally.variance_factor is None else tally.variance_factor
    shot_noise = widening * (1 - (shares**2).sum(1)) / np.maximum(tally.kept - 1, 1)
    return np.where(tally.kept < 1.5, 1 - 1 / n_classes, plain - shot_noise)


def _cross_entropy(n_classes: int, tally: Tally, labels: Array) -> Array:
    right = (tally.by_class(n_classes).probabilities * _is_label(labels, n_classes)).sum(1)
    return -namespace(right).log(right + 1e-12)


def _log_score(tally: Tally, labels: Array) -> Array:
    """The spider model's own: its outputs are separate sigmoids, and are not normalised."""
    right = (tally.counts * _is_label(labels, tally.counts.shape[1])).sum(1)
    return -namespace(right).log2(right + 1e-12)


def _checked_table(given: Any, n_classes: int, n_outcomes: int) -> Floats:
    table = np.asarray(given)
    shapes = {(n_classes, n_classes), (n_classes, n_outcomes)}
    if table.dtype.kind not in "biuf" or table.shape not in shapes or not np.isfinite(table).all():
        raise InputError(
            f"A table of distances needs finite numbers: a row for each of the {n_classes} "
            f"classes, and a column for each class or for each of the {n_outcomes} outcomes."
        )
    return table.astype(float)


def _row_by_row(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """Give it one row at a time, so that it may return a mean as well as a value per row."""
    check_jax_usable()
    import_in_turn("jax")
    import jax

    return jax.jit(jax.vmap(lambda shares, label: function(shares[None], label[None]).sum()))


def _users_cost(function: Any, n_classes: int, tally: Tally, labels: Array) -> Array:
    return function(tally.by_class(n_classes).probabilities, labels)
