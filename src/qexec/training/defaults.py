"""Settings for whatever the user left open. They follow from the circuits, never from a name."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from qexec.budget.forecast import expected_survival
from qexec.circuits.simplify import simplify
from qexec.errors import InputError
from qexec.models.variational import VariationalModel
from qexec.options.keywords import FitKeywords
from qexec.options.parsing import flag
from qexec.simulation.planning import plan_of
from qexec.support.limits import MAX_SHOTS
from qexec.training.classic_spsa import gate_turn
from qexec.training.differentiation import ByAdjoint, ByProbes, Differentiator
from qexec.training.gauss_newton import GaussNewton
from qexec.training.minimum_settings import minimum_plan
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split
from qexec.training.stopping import with_stopping

_EXACT_STEPS = 600
_MOST_ROWS = 1024
_AMPLITUDES_PER_STEP = 1 << 20
# Few shots on many probes beat many shots on few: the choice of probe is the larger noise.
_LEAST_SHOTS = 16
_PAIRS_PER_ANGLE = 48
_DESCENT_RATE = 0.1
_RUGGED_RATE, _RUGGED_WARM_UP, _RUGGED_AVERAGING = 0.86, 15, 8
_ROW_GROUPS, _CLASSIC_PROBE, _RUGGED_GAIN = 48, 0.23, 4
_JACOBIAN_STEPS, _JACOBIAN_CIRCUITS, _SHARE_OF_MISFIT = 99, 1 << 15, 0.35
# With the job that scores the model, IBM takes an hour to accept so many.
_MOST_STEPS = 299
_FINE_TUNING = 0.25
# A number must be hit more closely than a class, both in training and in scoring.
_CENTRED_RATE, _CENTRED_DIRECTIONS = 1 / 3, 16
_LOST_R2, _FINER_SCORING = 0.005, (4, 16)


def default_plan(
    name: str, method: Differentiator, options: FitKeywords, fine_tuning: bool
) -> Plan:
    problem = method.problem
    given: dict[str, Any] = {**problem.backend.defaults, **options}
    _refuse_unused(name, given, problem)
    own = problem.model.defaults if name == problem.model.defaults.get("optimizer", "adam") else {}
    given = {**own, **given}
    if isinstance(problem.model, VariationalModel):
        plan = minimum_plan(name, problem, given, fine_tuning)
    else:
        plan = _for_rows(name, method, given, fine_tuning)
    if not (problem.backend.exact or given.keys() & {"steps", "patience"}):
        plan = with_stopping(plan, problem, fine_tuning)
    if "max_steps" in options:
        if "steps" in options:
            raise InputError("--steps are run in full, and --max-steps may stop sooner. Give one.")
        given["steps"] = options["max_steps"]
    settings = {key: given[key] for key in Plan.__dataclass_fields__ if key in given}
    settings["optimizer"] = name
    plan = replace(plan, **settings)
    # The other optimisers pool a row's probes, or take their slopes without its cost.
    if name in ("gauss-newton", "spsa-classic") and 0 < plan.shots < problem.objective.least_kept:
        raise InputError(
            f"One shot cannot estimate a squared cost, so --optimizer {name} would learn nothing. "
            "Raise --shots, or leave it out."
        )
    return replace(plan, batch_size=min(plan.batch_size, len(problem.train.targets)))


def _for_rows(name: str, method: Differentiator, given: dict[str, Any], fine_tuning: bool) -> Plan:
    problem = method.problem
    angles, qubits, survival = _typical_circuit(problem)
    # A step moves every angle, and their effects on the readout add like a random walk.
    rate = (
        _DESCENT_RATE if name == "gd" else (0.2 if name == "adam" else 0.4) / max(angles, 8) ** 0.5
    )
    plan = Plan(
        name,
        _EXACT_STEPS,
        min(max(_AMPLITUDES_PER_STEP >> _width(method, qubits), 32), _MOST_ROWS),
        rate * (_FINE_TUNING if fine_tuning else 1),
        averaging=0 if name == "gd" or not isinstance(given.get("optimizer", name), str) else 5,
    )
    if isinstance(method, GaussNewton):
        plan = _for_jacobians(
            plan, method, survival, _SHARE_OF_MISFIT * (0.5 if fine_tuning else 1)
        )
    elif isinstance(method, ByProbes):
        plan = _for_probes(plan, method, angles, survival, given)
        explores = problem.model.rugged and not (fine_tuning or problem.objective.centred)
        if name == "spsa" and explores and plan.averaging:
            rate, warm_up = plan.learning_rate * _RUGGED_RATE, _RUGGED_WARM_UP
            plan = replace(plan, learning_rate=rate, warm_up=warm_up, averaging=_RUGGED_AVERAGING)
        elif name == "spsa-classic" and explores:
            plan = replace(plan, learning_rate=plan.learning_rate * _RUGGED_GAIN)
    if (
        not problem.backend.exact
        and max(given.get("shots", plan.shots), given.get("eval_shots", plan.eval_shots))
        > MAX_SHOTS
    ):
        raise InputError(
            f"About {survival:.0e} of these circuits' shots would survive post-selection, too few "
            "to train on. Train exactly, or give both --shots and --eval-shots."
        )
    return plan


def _typical_circuit(problem: Problem) -> tuple[float, int, float]:
    """The mean number of angles that matter, the most qubits, and the expected survival."""
    templates, rows = problem.train.encoded
    if not templates:
        return 1, 0, 1
    forms = [simplify(template).template for template in templates]
    counts = np.bincount(rows.shapes, minlength=len(templates))
    angles = float(np.average([form.n_slots for form in forms], weights=counts))
    if not angles:
        raise InputError("No angle can reach the readout, so there is nothing to train.")
    # A few short sentences must not hide that most rows keep far less than the mean.
    selected = np.array([len(template.postselect) for template in templates])[rows.shapes]
    survival = min(expected_survival(templates, counts), 2 * 0.5 ** float(np.median(selected)))
    return angles, max(form.n_qubits for form in forms), survival


def _width(method: Differentiator, qubits: int) -> int:
    """The qubits that an average row needs at once, which on the native engine may be few."""
    if not isinstance(method, ByAdjoint):
        return qubits
    templates, rows = method.problem.train.encoded
    sizes = np.array([2.0 ** plan_of(template).bits for template in templates])
    return math.ceil(math.log2(sizes[rows.shapes].mean()))


def _for_probes(
    plan: Plan, method: ByProbes, angles: float, survival: float, given: dict[str, Any]
) -> Plan:
    problem, name = method.problem, plan.optimizer
    pairs = int(np.clip(_PAIRS_PER_ANGLE * angles, 256, _MOST_ROWS))
    shots = max(_LEAST_SHOTS, math.ceil(2 / survival))
    executions = 2 * pairs * shots
    batch, directions, perturbation = min(pairs, len(problem.train.targets)), 1, 0.0
    if name != "spsa-classic":
        pace = min(problem.model.probed_pace, _CENTRED_RATE if problem.objective.centred else 1)
        plan = replace(plan, learning_rate=plan.learning_rate * pace)
    if name == "spsa" and problem.objective.centred:
        # Near the fit a row's error is small, and takes many shots to tell from noise.
        probes = min(executions // (2 * given.get("shots", shots)), pairs) // 2
        batch = min(max(probes // min(_CENTRED_DIRECTIONS, math.ceil(angles)), 8), batch)
        rows = min(given.get("batch_size", batch), len(problem.train.targets))
        directions, perturbation = max(probes // rows, 1), 0.5
    elif name == "spsa":
        if "batch_size" not in given:
            directions = max(min(executions // (2 * given.get("shots", shots)), pairs) // batch, 1)
        # Half a half-turn is the exact shift rule. A curved cost needs its probes nearer.
        perturbation = 0.5 if problem.objective.linear and survival == 1 else 0.27
        shots = max(shots, math.ceil(8 / survival / directions))
    elif name == "shift":
        shots = max(_LEAST_SHOTS // 2, math.ceil(4 / survival))
        batch = max(
            round(executions / shots / method.prober.circuits_per_row(plan.probing).mean()), 8
        )
    else:
        turn, shots = gate_turn(problem), max(executions // (2 * batch), shots)
        perturbation = _CLASSIC_PROBE / angles**0.5 / turn
        plan = replace(plan, learning_rate=plan.learning_rate / turn, row_groups=_ROW_GROUPS)
    plan = replace(plan, batch_size=batch, directions=directions, perturbation=perturbation)
    if problem.backend.exact:
        return plan
    steps, scoring = _MOST_STEPS, max(256, math.ceil(64 / survival))
    if problem.objective.centred:
        scoring = _for_numbers(problem.train, scoring, steps * executions)
    return replace(plan, steps=steps, shots=shots, eval_shots=scoring, validation_interval=5)


def _for_jacobians(plan: Plan, method: GaussNewton, survival: float, rate: float) -> Plan:
    problem = method.problem
    plan = replace(plan, steps=_JACOBIAN_STEPS, learning_rate=rate, averaging=9)
    if problem.backend.exact:
        return plan
    shots = max(method.least_shots, math.ceil(2 / survival))
    circuits = method.prober.circuits_per_row(plan.probing)[
        problem.train.encoded.rows.shapes
    ].mean()
    batch = int(np.clip(_JACOBIAN_CIRCUITS / circuits, 32, _MOST_ROWS))
    scoring = max(256, math.ceil(64 / survival))
    if problem.objective.centred:
        scoring = _for_numbers(problem.train, scoring, int(plan.steps * batch * circuits * shots))
    return replace(plan, batch_size=batch, shots=shots, eval_shots=scoring, validation_interval=5)


def _for_numbers(train: Split, usual: int, training_shots: int) -> int:
    """Scoring shots whose noise takes little from R², if they cost under a third of training."""
    variance = max(np.var(train.targets.clip(-1, 1)), 1e-9)  # Of Z. One shot's is up to 1.
    wanted = min(1 / _LOST_R2 / variance / 256, training_shots / 3 / len(train.targets) / usual)
    return usual * round(float(np.clip(wanted, *_FINER_SCORING)))


def _refuse_unused(name: str, given: dict[str, Any], problem: Problem) -> None:
    reasons = {
        "directions": name != "spsa" and f"to --optimizer {name}",
        "perturbation": not name.startswith("spsa") and f"to --optimizer {name}",
        "learning_rate": not isinstance(given.get("optimizer", name), str)
        and "to an optax optimiser, which has its own",
        "eval_shots": problem.backend.exact and "to exact simulation",
    }
    for option, reason in reasons.items():
        if reason and option in given:
            raise InputError(f"{flag(option)} does not apply {reason}. Leave it out.")
