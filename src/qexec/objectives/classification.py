"""The objectives whose targets are classes."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from qexec.errors import InputError
from qexec.measurements.tally import Tally, as_probabilities
from qexec.objectives.decoding import Decoding, is_by_outcome
from qexec.objectives.objective import Objective
from qexec.support.arrays import Array, Floats, namespace
from qexec.support.forks import check_jax_usable
from qexec.support.imports import import_in_turn

COSTS = ("hamming", "brier", "cross-entropy", "bitwise-hamming")


def classification(given: Any, decoding: Decoding, n_outcomes: int, exact: bool) -> Objective:
    """From a name, a table of distances, or a JAX function of probabilities and labels."""
    if callable(given):
        return Objective(partial(_users_cost, _row_by_row(given), decoding))
    if not isinstance(given, str):
        table = checked_table(given, decoding.n_classes, n_outcomes)
        columns = None if is_by_outcome(table, n_outcomes) else decoding
        return Objective(partial(_distance, table, columns), linear=True)
    if given == "cross-entropy" and not exact:
        raise InputError(
            "Shots give no unbiased estimate of a logarithm, so cross-entropy needs exact "
            "simulation. Use --cost brier, which is also a proper scoring rule."
        )
    return _named(given, decoding)


@lru_cache(maxsize=16)
def _named(name: str, decoding: Decoding) -> Objective:
    """Cached, so that runs with the same cost share their compiled code."""
    if name == "hamming":
        return Objective(partial(_distance, 1 - np.eye(decoding.n_classes), decoding), linear=True)
    if name == "bitwise-hamming":
        return Objective(_differing_bits, linear=True)
    if name == "brier":
        return Objective(partial(_brier, decoding), least_kept=2)
    return Objective(partial(_log_score if name == "log-score" else _cross_entropy, decoding))


def _is_label(labels: Array, decoding: Decoding) -> Array:
    return labels[:, None] == np.arange(decoding.n_classes)


def _distance(table: Floats, decoding: Decoding | None, tally: Tally, labels: Array) -> Array:
    """The mean over kept shots. Dividing by all shots would reward losing them.

    With no `decoding`, the table's columns are outcomes.
    """
    shares = tally.shares if decoding is None else decoding.shares(tally)
    return (shares * namespace(shares, labels).asarray(table)[labels]).sum(1)


def _differing_bits(tally: Tally, labels: Array) -> Array:
    xp = namespace(tally, labels)
    bits = xp.bitwise_count(labels[:, None] ^ xp.arange(tally.counts.shape[1]))
    return (tally.shares * bits).sum(1)


def _brier(decoding: Decoding, tally: Tally, labels: Array) -> Array:
    """The square of an estimate is too large by its variance, which the shots' scatter tells."""
    plain = ((decoding.shares(tally) - _is_label(labels, decoding)) ** 2).sum(1)
    if tally.shots is None:
        return plain
    pairs = tally.kept * (tally.kept - 1)
    if tally.mitigated:  # As in the shares' own ratio, uneven weights add to the denominator.
        pairs = pairs + tally.squared_weights.sum(1) - tally.kept
    variance = decoding.scatter(tally).sum(1) / np.maximum(pairs, 1)
    return np.where(tally.kept < 1.5, 1 - 1 / decoding.n_classes, plain - variance)


def _cross_entropy(decoding: Decoding, tally: Tally, labels: Array) -> Array:
    right = (decoding.shares(tally) * _is_label(labels, decoding)).sum(1)
    return -namespace(right).log(right + 1e-12)


def _log_score(decoding: Decoding, tally: Tally, labels: Array) -> Array:
    """The spider model's own: its outputs are separate sigmoids, and are not normalised."""
    right = (decoding.by_class(tally.counts) * _is_label(labels, decoding)).sum(1)
    return -namespace(right).log2(right + 1e-12)


def checked_table(given: Any, n_classes: int, n_outcomes: int) -> Floats:
    table = np.array(None)
    with suppress(ValueError):  # Rows of unequal length.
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

    def of_row(shares: Array, label: Array) -> Array:
        def at(point: Array) -> Array:
            return function(point[None], label[None]).sum()

        # Mitigated shares can be negative. Only where the function has no value there, as a
        # logarithm has none, does it get the nearest probabilities.
        fixed = jax.lax.stop_gradient(shares)
        nudge = jax.numpy.where(jax.numpy.isfinite(at(fixed)), 0, as_probabilities(fixed) - fixed)
        return at(shares + nudge)

    return jax.jit(jax.vmap(of_row))


def _users_cost(function: Any, decoding: Decoding, tally: Tally, labels: Array) -> Array:
    return function(decoding.shares(tally), labels)
