"""The optimisers' settings and rules for a circuit with no data.

They follow from how hard each weight pulls on the gates and on the terms, so they are the same in
any units of angle or of energy.
"""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from qexec.budget.forecast import expected_survival
from qexec.circuits.influence import influence
from qexec.circuits.settings import settings_of
from qexec.circuits.simplify import simplify, slot_map
from qexec.errors import InputError
from qexec.models.variational import VariationalModel
from qexec.support.arrays import Array, Floats, sums_at
from qexec.support.limits import MAX_SHOTS
from qexec.training.plan import Plan
from qexec.training.problem import Problem
from qexec.training.updates import Rule

_EXACT_STEPS = 1000
_SHOTS, _SHOTS_PER_SETTING, _SCORING_SHOTS = 512, 32, 32_768
# In half-turns of the gates.
_RATES = {"adam": 0.05, "spsa": 0.1, "spsa-classic": 0.05, "shift": 0.1}
_ENERGY_RATE, _MOMENTUM, _STEEP = 1.0, 0.75, 0.1
_DECAY_STEPS, _DECAY, _AVERAGING = 2.5, 0.6, 14
_DESCENT_RATE = 0.4
_FINE_TUNING = 0.25


def minimum_plan(name: str, problem: Problem, given: dict[str, Any], fine_tuning: bool) -> Plan:
    """Before the user's own settings are laid over it."""
    model = cast(VariationalModel, problem.model)
    template, n_weights, unit = model.template, len(model.symbols), 1 / model.leverage.min()
    constant = template.observed and not template.observed.weights.any()
    if constant or not (angles := simplify(template).template.n_slots):
        raise InputError("No symbol can change what is measured, so there is nothing to minimise.")
    if name == "gd":
        pulls = _pulls(model) if problem.objective.linear else model.leverage
        rate = _DESCENT_RATE / (math.pi**2 * (pulls * model.leverage).max())
    else:
        rate = unit * (_ENERGY_RATE if _follows_energy(name, problem) else _RATES[name])
    rate *= _FINE_TUNING if fine_tuning and name != "gd" else 1
    averages = name != "gd" and isinstance(given.get("optimizer", name), str)
    plan = Plan(name, _EXACT_STEPS, 1, rate, averaging=_AVERAGING * averages)
    if name == "spsa":  # From twelve directions, one is spared to report the cost.
        plan = replace(plan, perturbation=0.5, directions=max(angles // 2, 12))
    elif name == "spsa-classic":
        plan = replace(plan, perturbation=0.25 / max(n_weights, 16) ** 0.5 / model.leverage.max())
    if problem.backend.exact:
        return plan
    for asked in filter(None, map(given.get, ("shots", "eval_shots"))):
        problem.backend.shots(asked, template)  # Refuses too few for the settings.
    settings = len(settings_of(template).members) if template.observed else 1
    survival = expected_survival([template], np.ones(1, int))
    shots = max(
        _SHOTS, settings * _SHOTS_PER_SETTING, settings * problem.backend.backend.least_shots
    )
    shots, scoring = (min(math.ceil(n / survival), MAX_SHOTS) for n in (shots, _SCORING_SHOTS))
    steps = min(30 + 3 * n_weights, 299) * (2 if name.startswith("spsa") else 1)
    shots *= 4 if name == "spsa-classic" else 1
    return replace(plan, steps=steps, shots=shots, eval_shots=max(scoring, 8 * shots))


def minimum_rule(usual: Rule, problem: Problem, plan: Plan) -> Rule:
    """The optimiser's usual rule, with smaller steps for weights that turn their gates faster."""
    if plan.optimizer == "gd":
        return usual
    model = cast(VariationalModel, problem.model)
    sizes, unit = model.leverage.min() / model.leverage, 1.0
    if _follows_energy(plan.optimizer, problem):
        usual = _with_momentum(plan.learning_rate, math.pi * _pulls(model) * sizes)
    elif problem.objective.linear and (observed := model.template.observed):
        # Adam takes slopes below its epsilon for rounding error, as all would be in joules.
        unit = min(abs(observed.weights * observed.reaches).max(), 1.0)

    def update(gradient: Floats, state: list[Array], weights: Floats) -> tuple[Floats, list[Array]]:
        changes, state = usual.update(sizes * gradient / unit, state, weights)
        return sizes * changes, state

    return usual if unit == 1 and (sizes == 1).all() else Rule(usual.init, update)


def _follows_energy(name: str, problem: Problem) -> bool:
    return name == "shift" and problem.objective.linear


def _with_momentum(first_rate: float, scales: Floats) -> Rule:
    """Nesterov's descent, on a gradient in units of its `scales`.

    Adam would divide by each slope's recent size, which near a minimum is only its noise. Here a
    steep gradient is shortened as a whole, and a good start is not thrown away.
    """

    def update(gradient: Floats, state: list[Array], weights: Floats) -> tuple[Floats, list[Array]]:
        done, relative = int(state[0]), gradient / scales
        relative /= 1 + np.sqrt(np.mean(relative**2)) / _STEEP
        velocity = _MOMENTUM * state[1] + relative
        rate = first_rate * (1 + done / _DECAY_STEPS) ** -_DECAY
        return -rate * (relative + _MOMENTUM * velocity), [np.int32(done + 1), velocity]

    return Rule(lambda weights: [np.int32(0), np.zeros_like(weights)], update)


def _pulls(model: VariationalModel) -> Floats:
    """For each weight: over its gates, its rate times the size of the terms they can change."""
    template, (slots, weights, rates) = model.template, model.rates
    assert template.observed
    squares = ((template.observed.weights * template.observed.reaches) ** 2).sum(1)
    sizes = np.sqrt(np.einsum("sp,p->s", influence(simplify(template).template), squares))
    merged, sources, factors, _ = slot_map(template)
    by_slot = sums_at(sources, abs(factors) * sizes[merged], template.n_slots)
    pulls = sums_at(weights, abs(rates) * by_slot[slots], len(model.symbols))
    return np.where(pulls > 0, pulls, pulls.max() or 1.0)
