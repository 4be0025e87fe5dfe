"""When a run ends before its last step."""

from collections.abc import Sequence

import numpy as np

from qexec.support.arrays import Floats
from qexec.training.plan import Plan
from qexec.training.state import Progress, TrainState
from qexec.training.step import validates_after

LEAST_STEPS = 20
"""Fewer costs say too little about their own noise."""
_FIRST_STEPS = 3
# A fall of fewer standard errors is no fall.
_TELLING = 2.5


def reason_to_stop(state: TrainState, history: Sequence[Progress], plan: Plan) -> str | None:
    """It depends on nothing but what a run stores, so a resumed run stops at the same step."""
    if _out_of_patience(state, plan):
        return "stopped early"
    if plan.least_gain is None:
        return None
    costs = np.array([step.cost for step in history if step.cost is not None])
    return "converged" if stopped_paying(costs, plan.least_gain, plan.flat_steps) else None


def stopped_paying(costs: Floats, least_gain: float, flat_steps: int) -> bool:
    """Whether the later half of the steps gained too little on the quarter before it.

    That is less than `least_gain` of the whole fall, even allowing for noise. A cost that has
    not fallen at all may be on a plateau, so it is given `flat_steps` to leave.
    """
    if (count := len(costs)) < LEAST_STEPS:
        return False
    first, second, late = np.split(costs, [count // 4, count // 2])
    noise = np.sqrt(np.mean(np.diff(costs[len(first) :]) ** 2) / 2)
    error = noise * np.sqrt(1 / len(second) + 1 / len(late))
    if first.mean() - late.mean() <= _TELLING * error:
        return count >= flat_steps
    fall = costs[:_FIRST_STEPS].mean() - late.mean()
    # Near 0 there is little left to gain, however fast the cost is falling.
    gain = min(second.mean() - late.mean() + error, abs(late.mean()) / 2)
    return bool(gain < least_gain * fall)


def _out_of_patience(state: TrainState, plan: Plan) -> bool:
    if plan.patience is None or state.best is None or not validates_after(state.step, plan):
        return False
    return state.step - state.best.step >= plan.patience
