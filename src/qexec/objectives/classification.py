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
from qexec.support.arrays import Array, Floats, Ints, namespace
from qexec.support.forks import check_jax_usable
from qexec.support.imports import import_in_turn

COSTS = ("hamming", "brier", "cross-entropy", "softmax", "bitwise-hamming")
LOGARITHMIC = ("cross-entropy", "softmax")
"""Shots give no unbiased estimate of these."""
# For each class. Among six, a lead of 0.1 in probability is then odds of ten to one.
_SHARPNESS = 4
_FLOOR = 1e-12  # Keeps a logarithm finite.


def classification(given: Any, decoding: Decoding, n_outcomes: int, exact: bool) -> Objective:
    """From a name, a table of distances, or a JAX function of probabilities and labels."""
    if callable(given):
        return _users_objective(given, decoding)
    if not isinstance(given, str):
        table = checked_table(given, decoding.n_classes, n_outcomes)
        return _distances(table, None if is_by_outcome(table, n_outcomes) else decoding)
    if given in LOGARITHMIC and not exact:
        raise InputError(
            f"Shots give no unbiased estimate of a logarithm, so {given} needs exact "
            "simulation. Use --cost brier, which is also a proper scoring rule."
        )
    return _named(given, decoding)


@lru_cache(maxsize=16)
def _named(name: str, decoding: Decoding) -> Objective:
    """Cached, so that runs with the same cost share their compiled code."""
    if name == "hamming":
        return _distances(1 - np.eye(decoding.n_classes), decoding)
    if name == "bitwise-hamming":
        return Objective(_bitwise_hamming, _differing_bits, linear=True)
    if name == "brier":
        return Objective(partial(_brier, decoding), partial(_brier_slopes, decoding), least_kept=2)
    if name == "softmax":
        return Objective(partial(_softmax, decoding), partial(_softmax_slopes, decoding))
    if name == "log-score":
        return Objective(partial(_log_score, decoding), None)
    return Objective(partial(_cross_entropy, decoding), partial(_cross_entropy_slopes, decoding))


def _distances(table: Floats, decoding: Decoding | None) -> Objective:
    costs, slopes = partial(_distance, table, decoding), partial(_distance_slopes, table, decoding)
    return Objective(costs, slopes, linear=True)


def _is_label(labels: Array, decoding: Decoding) -> Array:
    return labels[:, None] == np.arange(decoding.n_classes)


def _distance(table: Floats, decoding: Decoding | None, tally: Tally, labels: Array) -> Array:
    """The mean over kept shots. Dividing by all shots would reward losing them.

    With no `decoding`, the table's columns are outcomes.
    """
    shares = tally.shares if decoding is None else decoding.shares(tally)
    return (shares * namespace(shares, labels).asarray(table)[labels]).sum(1)


def _distance_slopes(
    table: Floats, decoding: Decoding | None, shares: Floats, labels: Ints
) -> Floats:
    by_outcome = table if decoding is None else decoding.by_outcome(table, shares.shape[1])
    return by_outcome.take(labels, axis=0)


def _bitwise_hamming(tally: Tally, labels: Array) -> Array:
    shares = tally.shares
    return (shares * _differing_bits(shares, labels)).sum(1)


def _differing_bits(shares: Array, labels: Array) -> Array:
    xp = namespace(shares, labels)
    return xp.bitwise_count(labels[:, None] ^ xp.arange(shares.shape[1]))


def _brier(decoding: Decoding, tally: Tally, labels: Array) -> Array:
    return squared_distance(decoding, tally, _is_label(labels, decoding))


def squared_distance(decoding: Decoding, tally: Tally, wanted: Array) -> Array:
    """From the (rows, classes) probabilities that are wanted, estimated without bias.

    The square of an estimate is too large by its variance, which the shots' scatter tells.
    """
    plain = ((decoding.shares(tally) - wanted) ** 2).sum(1)
    if tally.shots is None:
        return plain
    pairs = tally.kept * (tally.kept - 1)
    if tally.mitigated:  # As in the shares' own ratio, uneven weights add to the denominator.
        pairs = pairs + tally.squared_weights.sum(1) - tally.kept
    variance = decoding.scatter(tally).sum(1) / np.maximum(pairs, 1)
    guessing = ((1 / decoding.n_classes - wanted) ** 2).sum(1)
    return np.where(tally.kept < 1.5, guessing, plain - variance)


def _brier_slopes(decoding: Decoding, shares: Floats, labels: Ints) -> Floats:
    errors = decoding.by_class(shares) - _is_label(labels, decoding)
    return decoding.by_outcome(2 * errors, shares.shape[1])


def _cross_entropy(decoding: Decoding, tally: Tally, labels: Array) -> Array:
    right = (decoding.shares(tally) * _is_label(labels, decoding)).sum(1)
    return -namespace(right).log(right + _FLOOR)


def _cross_entropy_slopes(decoding: Decoding, shares: Floats, labels: Ints) -> Floats:
    slopes = _is_label(labels, decoding) / -(decoding.by_class(shares) + _FLOOR)
    return decoding.by_outcome(slopes, shares.shape[1])


def _softmax(decoding: Decoding, tally: Tally, labels: Array) -> Array:
    """Cross-entropy with the probabilities as scores, which a modest lead satisfies."""
    shares, sharpness = decoding.shares(tally), _SHARPNESS * decoding.n_classes
    xp, right = namespace(shares), (shares * _is_label(labels, decoding)).sum(1)
    top = shares.max(1)
    smooth_top = top + xp.log(xp.exp(sharpness * (shares - top[:, None])).sum(1)) / sharpness
    return 2 * (smooth_top - right)


def _softmax_slopes(decoding: Decoding, shares: Floats, labels: Ints) -> Floats:
    scores = _SHARPNESS * decoding.n_classes * decoding.by_class(shares)
    odds = np.exp(scores - scores.max(1, keepdims=True))
    errors = odds / odds.sum(1, keepdims=True) - _is_label(labels, decoding)
    return decoding.by_outcome(2 * errors, shares.shape[1])


def _log_score(decoding: Decoding, tally: Tally, labels: Array) -> Array:
    """The spider model's own: its outputs are separate sigmoids, and are not normalised."""
    right = (decoding.by_class(tally.counts) * _is_label(labels, decoding)).sum(1)
    return -namespace(right).log2(right + _FLOOR)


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


def _users_objective(function: Callable[[Array, Array], Array], decoding: Decoding) -> Objective:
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

    values, gradients = jax.jit(jax.vmap(of_row)), jax.jit(jax.vmap(jax.grad(of_row)))

    def slopes(shares: Floats, labels: Ints) -> Floats:
        by_class = np.asarray(gradients(decoding.by_class(shares), labels), float)
        return decoding.by_outcome(by_class, shares.shape[1])

    return Objective(lambda tally, labels: values(decoding.shares(tally), labels), slopes)
