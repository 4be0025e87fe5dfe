"""The objectives that have no targets: an energy, or a user's function of what is measured."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qexec.circuits.observables import Observables
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.tally import Tally, as_probabilities
from qexec.objectives.objective import Objective
from qexec.support.arrays import Array, Floats, is_traced, namespace
from qexec.support.forks import check_jax_usable
from qexec.support.imports import import_in_turn

_RESAMPLES, _RESAMPLED_CELLS = 256, 1 << 24
# The outcomes that no shot fell on are given at most this much probability together.
_UNSEEN = 0.05


def energy(observed: Observables) -> Objective:
    """The value of the one observable."""

    def costs(tally: Tally, targets: Array) -> Array:
        return _unless_empty(tally, observed.values(tally.shares)[:, 0])

    def slopes(shares: Floats, targets: Array) -> Floats:
        return observed.in_shares(np.ones((len(shares), 1)))

    return Objective(costs, slopes, linear=True, constant=float(observed.constants[0]))


def function_of_outcomes(
    function: Callable[[Array], Array], template: Template, exact: bool
) -> Objective:
    """A JAX function of the probabilities or, if the template has observables, of their values."""
    check_jax_usable()
    jax, observed = import_in_turn("jax"), template.observed

    def of_row(shares: Array) -> Array:
        return jax.numpy.reshape(
            function(observed.values(shares[None])[0] if observed else shares), ()
        )

    _check_scalar(jax, function, len(observed) if observed else template.n_outcomes)
    values, gradients = jax.jit(jax.vmap(of_row)), jax.jit(jax.vmap(jax.grad(of_row)))

    def smoothed(shares: Floats) -> Floats:
        """A logarithm must not meet an outcome that the shots merely missed."""
        if exact or observed:
            return shares
        seen = np.where(shares > 0, shares, np.inf).min(1, keepdims=True)
        return np.asarray(
            as_probabilities(
                np.where(shares > 0, shares, (seen / 2).clip(max=_UNSEEN / shares.shape[1]))
            )
        )

    def costs(tally: Tally, targets: Array) -> Array:
        found = values(tally.shares)
        if not is_traced(found) and not np.isfinite(found := np.asarray(found, float)).all():
            found = np.where(np.isfinite(found), found, values(smoothed(tally.shares)))
        return _unless_empty(tally, found)

    def slopes(shares: Floats, targets: Array) -> Floats:
        return np.array(gradients(smoothed(shares)), float)

    return Objective(costs, slopes, centred=True)


def standard_error(objective: Objective, tally: Tally, observed: Observables | None) -> float:
    """Of the cost of a tally's one row, from shots and from any extrapolation.

    For a user's function it comes from resampling, and so takes in the bias of a curved one.
    """
    if tally.shots is None and tally.variances is None:
        return 0.0
    if observed and objective.linear:
        return float(np.sqrt(tally.variances[0, 0]))
    generator, shares, least = np.random.default_rng(0), tally.shares, 0.0
    size = int(np.clip(_RESAMPLED_CELLS // shares.shape[1], 8, _RESAMPLES))
    if observed:
        errors = np.sqrt(tally.variances) / observed.reaches
        steps = observed.shares(errors * generator.normal(size=(size, len(observed))))
        others = shares + steps - 1 / shares.shape[1]
        # Observables that share shots may err together.
        least = (abs(observed.in_scaled(objective.in_shares(shares, [None]))) * errors).sum()
    else:
        # Mitigated shots count for fewer, by how far their weights are spread.
        spread = (tally.inverses**2).sum(2).max(2).prod() if tally.mitigated else 1
        kept = max(round(tally.kept[0] / spread), 1)
        others = generator.multinomial(kept, tally.probabilities[0], size) / kept
    both = objective.costs(Tally(np.vstack([shares, others])), None)
    return float(max(np.sqrt(np.mean((both[1:] - both[0]) ** 2)), least))


def _unless_empty(tally: Tally, costs: Array) -> Array:
    return namespace(tally, costs).where(tally.empty, np.nan, costs)


def _check_scalar(jax: Any, function: Callable[[Array], Array], size: int) -> None:
    try:
        found = jax.eval_shape(
            function, jax.ShapeDtypeStruct((size,), jax.numpy.result_type(float))
        )
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"cost= must be a function in jax.numpy of one array of {size:,} numbers, but it "
            f"raised {type(error).__name__}: {str(error).splitlines()[0][:200]}"
        ) from error
    if getattr(found, "size", 0) != 1 or not np.issubdtype(found.dtype, np.floating):
        raise InputError(f"cost= must give one real number, and it gives {found}.")
