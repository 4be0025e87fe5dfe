"""The one training step, for every backend, model and optimiser."""

import math

import numpy as np

from qexec.errors import UnusableShotsError, warn
from qexec.models.model import QuantumModel
from qexec.support.arrays import Floats
from qexec.support.randomness import Key
from qexec.training.differentiation import Differentiator, Estimate, NotFiniteError
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split
from qexec.training.state import Best, Progress, TrainState
from qexec.training.updates import Rule


def initial_state(weights: Floats, rule: Rule) -> TrainState:
    start = np.array(weights, float)
    return TrainState(0, start, start, rule.init(start))


def take_step(
    differentiator: Differentiator, rule: Rule, plan: Plan, state: TrainState
) -> tuple[TrainState, Progress]:
    """Returns a new state, so a step that fails leaves the old state whole."""
    problem = differentiator.problem
    rows = differentiator.rows(plan, state.step)
    cost, survival, starved, validation_cost = math.nan, math.nan, 0, None
    try:
        with np.errstate(all="ignore"):  # A step that is not finite is reported as such.
            estimate = differentiator(state.weights, rows, plan, state.step)
            gradient = estimate.gradient + problem.model.penalty_slopes(state.weights)
            updated = _updated(
                state,
                rule,
                estimate._replace(gradient=gradient),
                plan.averaging,
                problem.model.paces,
            )
    except NotFiniteError:
        pass
    except UnusableShotsError as error:
        warn(f"{error} Step {state.step + 1} changes nothing, and is not paid for again.")
    else:
        survival, starved = float(estimate.survival), int(estimate.starved)
        if updated is not None:
            state, cost = updated, float(estimate.cost)
        if not problem.backend.exact:
            shots = state.training_shots + differentiator.forecast(rows, plan).shots
            state = state._replace(training_shots=shots)
    state = state._replace(step=state.step + 1)
    if problem.validation is not None and validates_after(state.step, plan):
        state, validation_cost = _validate(problem, problem.validation, plan, state)
    total = problem.spent
    survival = survival if isinstance(problem.model, QuantumModel) else math.nan
    outcome = _finite(cost), _finite(survival), starved, validation_cost
    progress = Progress(state.step, *outcome, total.jobs, total.shots, total.qpu_seconds)
    return state._replace(spent=total), progress


def _updated(
    state: TrainState, rule: Rule, estimate: Estimate, averaging: float, paces: Floats | float
) -> TrainState | None:
    """`None` if anything is not finite."""
    given = estimate.gradient, state.optimizer, state.weights
    if estimate.curvature:  # It paces each weight by itself.
        (changes, optimizer), paces = rule.update(*given, estimate.curvature), 1.0
    else:
        changes, optimizer = rule.update(*given)
    weights = state.weights + paces * changes
    if not (math.isfinite(estimate.cost) and np.isfinite([weights, estimate.gradient]).all()):
        return None
    memory = averaging and state.step / (state.step + averaging)
    average = memory * state.average + (1 - memory) * weights
    return state._replace(weights=weights, average=average, optimizer=optimizer)


def _validate(
    problem: Problem, split: Split, plan: Plan, state: TrainState
) -> tuple[TrainState, float | None]:
    weights, key = state.average, Key(problem.seed, "validation", state.step)
    split = split.sample(plan.scored_rows, problem.seed)
    try:
        tally = problem.measure(weights, [split], plan.eval_shots, key)
    except UnusableShotsError as error:
        warn(f"{error} Step {state.step} goes without validation.")
        return state, None
    cost = split.mean(problem.objective.costs(tally, split.targets))
    if cost < (math.inf if state.best is None else state.best.cost):
        state = state._replace(best=Best(state.step, cost, weights))
    return state, _finite(cost)


def validates_after(step: int, plan: Plan) -> bool:
    return step % plan.validation_interval == 0 or step == plan.steps


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
