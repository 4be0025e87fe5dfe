"""The one training step, for every backend, model and optimiser."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qexec.errors import UnusableShotsError, warn
from qexec.models.model import QuantumModel
from qexec.simulation.compiled import Compiled
from qexec.support.arrays import Array, Floats
from qexec.support.randomness import Key
from qexec.training.differentiation import Differentiator, Estimate, NotFiniteError
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split, batch_rows
from qexec.training.state import Best, Progress, TrainState


def initial_state(weights: Floats, rule: Any) -> TrainState:
    start = jax.device_put(weights)
    return TrainState(0, start, start, jax.tree.leaves(Compiled(rule.init, key=())(start)))


def compiled_update(rule: Any) -> Compiled:
    return Compiled(_update, rule, key=rule)


def take_step(
    differentiator: Differentiator, update: Compiled, plan: Plan, state: TrainState
) -> tuple[TrainState, Progress]:
    """Returns a new state, so a step that fails leaves the old state whole."""
    problem = differentiator.problem
    rows = batch_rows(len(problem.train.targets), plan.batch_size, problem.seed, state.step)
    cost, survival, starved, validation_cost = math.nan, math.nan, 0, None
    try:
        estimate = differentiator(state.weights, rows, plan, state.step)
    except NotFiniteError:
        pass
    except UnusableShotsError as error:
        warn(f"{error} Step {state.step + 1} changes nothing, and is not paid for again.")
    else:
        memory = plan.averaging and state.step / (state.step + plan.averaging)
        with differentiator.precision():
            new, figures = update(state[1:4], estimate, memory)
        cost, survival, starved = np.asarray(figures).tolist()
        shots = state.training_shots + differentiator.forecast(rows, plan).shots
        kept = new if math.isfinite(cost) else state[1:4]
        state = state._replace(
            weights=kept[0], average=kept[1], optimizer=kept[2], training_shots=shots
        )
    state = state._replace(step=state.step + 1)
    if problem.validation is not None and validates_after(state.step, plan):
        state, validation_cost = _validate(problem, problem.validation, plan, state)
    total = problem.spent
    survival = survival if isinstance(problem.model, QuantumModel) else math.nan
    outcome = _finite(cost), _finite(survival), int(starved), validation_cost
    progress = Progress(state.step, *outcome, total.jobs, total.shots, total.qpu_seconds)
    return state._replace(spent=total), progress


def _update(
    rule: Any, old: tuple[Array, ...], estimate: Estimate, memory: float
) -> tuple[Array, Array]:
    weights, average, leaves = old
    state = jax.tree.unflatten(jax.tree.structure(jax.eval_shape(rule.init, weights)), leaves)
    changes, state = rule.update(estimate.gradient, state, weights)
    weights += changes
    new = weights, memory * average + (1 - memory) * weights, jax.tree.leaves(state)
    finite = jnp.isfinite(weights).all() & jnp.isfinite(estimate.gradient).all()
    # One array, because each read from the device has a fixed cost.
    return new, jnp.array([jnp.where(finite, estimate.cost, jnp.nan), *estimate[2:]])


def _validate(
    problem: Problem, split: Split, plan: Plan, state: TrainState
) -> tuple[TrainState, float | None]:
    weights, key = np.asarray(state.average, float), Key(problem.seed, "validation", state.step)
    split = split.sample(plan.scored_rows, problem.seed)
    try:
        tally = problem.measure(weights, [split], plan.eval_shots, key)
    except UnusableShotsError as error:
        warn(f"{error} Step {state.step} goes without validation.")
        return state, None
    cost = float(np.mean(problem.objective.costs(tally, split.targets)))
    if cost < (math.inf if state.best is None else state.best.cost):
        state = state._replace(best=Best(state.step, cost, weights))
    return state, _finite(cost)


def validates_after(step: int, plan: Plan) -> bool:
    return step % plan.validation_interval == 0 or step == plan.steps


def out_of_patience(state: TrainState, plan: Plan) -> bool:
    if plan.patience is None or state.best is None or not validates_after(state.step, plan):
        return False
    return state.step - state.best.step >= plan.patience


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
