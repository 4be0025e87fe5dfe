"""When a run ends before its last step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qexec.measurements.tally import Tally
from qexec.models.variational import VariationalModel
from qexec.support.arrays import Floats
from qexec.training.plan import Plan
from qexec.training.problem import Problem
from qexec.training.state import Progress, TrainState
from qexec.training.step import validates_after

# Fewer costs say too little about their own noise.
_LEAST_STEPS = 20
# A fall of fewer standard errors is no fall.
_TELLING = 2.5
# The least gain and the good cost, as shares of the way from a perfect model to the best guess.
# The last digits of a number matter more than those of a class's probability.
_FOR_CLASSES, _FOR_NUMBERS = (0.03, 0.15), (0.005, 0.005)
_GUESSED_ROWS, _MOST_GUESSED_OUTCOMES = 2000, 256


def with_stopping(plan: Plan, problem: Problem, fine_tuning: bool) -> Plan:
    """A plan whose steps are only an upper bound."""
    flat = _LEAST_STEPS if fine_tuning else max(plan.steps // 3, _LEAST_STEPS)
    plan, size = replace(plan, least_gain=0.0, flat_steps=flat), problem.model.n_outcomes
    if isinstance(problem.model, VariationalModel) or size > _MOST_GUESSED_OUTCOMES:
        return plan
    rows, objective = problem.train.sample(_GUESSED_ROWS, problem.seed), problem.objective
    guesses = (np.tile(guess, (len(rows.targets), 1)) for guess in [*np.eye(size), np.ones(size)])
    with np.errstate(all="ignore"):  # A user's cost may have a logarithm.
        costs = np.array([objective.costs(Tally(guess), rows.targets) for guess in guesses], float)
    costs[~np.isfinite(costs)] = np.inf
    perfect = 0.0 if objective.centred else rows.mean(costs.min(0))
    if not 0 < (span := min(map(rows.mean, costs)) - perfect) < np.inf:
        return plan
    gain, good = _FOR_NUMBERS if objective.centred else _FOR_CLASSES
    return replace(plan, least_gain=gain * span, good_cost=perfect + good * span)


def reason_to_stop(state: TrainState, history: Sequence[Progress], plan: Plan) -> str | None:
    """It depends on nothing but what a run stores, so a resumed run stops at the same step."""
    if _out_of_patience(state, plan):
        return "stopped early"
    if plan.least_gain is None:
        return None
    costs = np.array([step.cost for step in history if step.cost is not None])
    return "converged" if stopped_paying(costs, plan) else None


def stopped_paying(costs: Floats, plan: Plan) -> bool:
    """Whether the later half of the steps gained too little on the quarter before it.

    Noise counts in the run's favour. A cost that has not fallen at all may be on a plateau, and is
    given longer to leave it.
    """
    if (count := len(costs)) < _LEAST_STEPS:
        return False
    first, second, late = np.split(costs, [count // 4, count // 2])
    noise = np.sqrt(np.mean(np.diff(costs[len(first) :]) ** 2) / 2)
    error = noise * np.sqrt(1 / len(second) + 1 / len(late))
    if plan.good_cost is not None and late.mean() + error < plan.good_cost:
        return True
    if first.mean() - late.mean() <= _TELLING * error:
        return count >= plan.flat_steps
    # Early on, a plateau and the end look alike.
    return count >= plan.flat_steps / 2 and second.mean() - late.mean() + error < plan.least_gain


def _out_of_patience(state: TrainState, plan: Plan) -> bool:
    if plan.patience is None or state.best is None or not validates_after(state.step, plan):
        return False
    return state.step - state.best.step >= plan.patience
