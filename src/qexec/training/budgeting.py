"""What a plan will spend, and shrinking what the user left open until it fits the caps."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from qexec.backends.base import Backend
from qexec.backends.budget import Usage
from qexec.backends.jobs.backend import Journalled
from qexec.models.base import Encoded
from qexec.models.inference import forecast_measure, shapes_of
from qexec.training.estimators.base import Estimator, Prober
from qexec.training.plan import Plan
from qexec.training.problem import batch_rows
from qexec.training.step import validates_after

_SCORING_SHARE = 0.1
# Each job has a fixed charge. Past this share of the cap, fewer and larger steps do better.
_JOB_CHARGE_SHARE = 0.35
# However small the cap, jobs stop at this share, so that some of it is left for shots.
_MOST_JOB_CHARGE_SHARE = 0.75
# Steps forecast one by one while searching. The chosen plan is then checked on all of its steps.
_SAMPLED_STEPS = 4


def forecast_run(
    estimator: Estimator,
    scored: Sequence[Encoded],
    plan: Plan,
    start: int | None = None,
    quick: bool = False,
) -> tuple[Usage, Usage]:
    """The steps, and everything else: calibration, validation and scoring.

    With `start`, only what a run that has done that many steps has yet to spend.
    """
    problem = estimator.problem
    if problem.backend.exact:
        return Usage(), Usage()
    n_rows, steps = len(problem.train.labels), range(start or 0, plan.steps)
    alike = plan.batch_size >= n_rows or len(problem.train.encoded.templates) == 1
    sampled = steps[: 1 if alike else _SAMPLED_STEPS if quick else None]
    rows = (batch_rows(n_rows, plan.batch_size, problem.seed, step) for step in sampled)
    each = [estimator.forecast(batch, plan) for batch in rows]
    training = sum((usage * len(steps[at :: len(each)]) for at, usage in enumerate(each)), Usage())
    validated = [] if problem.validation is None else [problem.validation.encoded]
    templates = shapes_of([*scored, *validated])[0]
    forms = estimator.forms if isinstance(estimator, Prober) else ()
    rest = problem.backend.forecast_setup([*forms, *templates])
    rest += forecast_measure(scored, problem.backend, plan.eval_shots)
    if validated:
        times = sum(validates_after(step + 1, plan) for step in steps)
        rest += forecast_measure(validated, problem.backend, plan.eval_shots) * times
    return training, rest if start is None else rest - _prepaid(problem.backend, plan, start)


def _prepaid(backend: Backend, plan: Plan, step: int) -> Usage:
    """The jobs of an interrupted step are already among the spending, and are not sent again."""
    if not isinstance(backend, Journalled):
        return Usage()
    ahead = [("step", step), ("validation", step + 1)]
    return backend.prepaid(ahead if step < plan.steps else [("evaluation", step)])


def fit_to_caps(
    estimator: Estimator, scored: Sequence[Encoded], plan: Plan, fixed: set[str]
) -> Plan:
    """The plan with its open settings lowered, least harmful first, until it fits if it can."""
    backend = estimator.problem.backend

    def share(plan: Plan, quick: bool = True) -> float:
        training, rest = forecast_run(estimator, scored, plan, quick=quick)
        return backend.caps.share(backend.spent + training + rest)

    def lowered(plan: Plan, name: str, floor: int, enough: Callable[[Plan], bool]) -> Plan:
        if name in fixed or getattr(plan, name) <= floor or enough(plan):
            return plan

        def at(value: Any) -> Plan:
            return replace(plan, **{name: value})

        values = range(getattr(plan, name), floor, -1)
        return at(values.start - bisect_left(values, True, key=lambda value: enough(at(value))))

    def fits(plan: Plan) -> bool:
        return share(plan) <= 1 and share(plan, quick=False) <= 1

    if backend.exact or not backend.caps or fits(plan):
        return plan
    left, least = 1 - backend.caps.share(backend.spent), estimator.problem.cost.least_kept

    def scoring_is_cheap(plan: Plan) -> bool:
        """Fewer shots save nothing of the jobs' fixed charges, or of calibration."""
        rest, fixed_charges = (
            forecast_run(estimator, scored, each, quick=True)[1]
            for each in (plan, replace(plan, eval_shots=1))
        )
        return backend.caps.share(rest - fixed_charges) <= _SCORING_SHARE * left

    def jobs_are_cheap(plan: Plan) -> bool:
        training = forecast_run(estimator, scored, _bare(plan), quick=True)[0]
        return backend.caps.share(training) <= _JOB_CHARGE_SHARE * left

    def jobs_leave_room(plan: Plan) -> bool:
        unavoidable = share(replace(_bare(plan), steps=1))
        return share(_bare(plan)) - unavoidable <= _MOST_JOB_CHARGE_SHARE * (1 - unavoidable)

    def with_free_shots(plan: Plan) -> Plan:
        """Twirling rounds shots up, so asking for fewer may have saved nothing."""
        cost = forecast_run(estimator, scored, plan, quick=True)

        def costs_the_same(plan: Plan) -> bool:
            return forecast_run(estimator, scored, plan, quick=True) == cost

        for name in ("shots", "eval_shots"):
            most = replace(plan, **{name: getattr(wanted, name)})
            plan = lowered(most, name, getattr(plan, name), costs_the_same)
        return plan

    wanted, plan = plan, lowered(plan, "steps", 10, jobs_are_cheap)
    fewest_useful, plan = plan.steps, lowered(plan, "steps", 1, jobs_leave_room)
    plan = lowered(plan, "eval_shots", max(plan.eval_shots // 16, least), scoring_is_cheap)
    gentle = [
        ("directions", 1),
        ("shots", max(plan.shots // 4, least)),
        ("batch_size", 128),
        ("steps", 40),
        ("batch_size", 32),
    ]
    for name, floor in gentle:
        plan = lowered(plan, name, floor, fits)
    if fits(plan):  # Whatever is still left buys steps back.
        longest = replace(plan, steps=wanted.steps)
        return with_free_shots(lowered(longest, "steps", plan.steps, fits))
    smallest = lowered(plan, "eval_shots", least, scoring_is_cheap)
    for name, floor in [
        ("steps", 10),
        ("batch_size", 1),
        ("shots", least),
        ("steps", 1),
        ("eval_shots", least),
    ]:
        smallest = lowered(smallest, name, floor, fits)
    # If nothing fits, the run stops at the cap. It should be worth resuming under a higher one.
    return with_free_shots(smallest if fits(smallest) else replace(plan, steps=fewest_useful))


def _bare(plan: Plan) -> Plan:
    """Costs little more than its jobs' fixed charges."""
    return replace(plan, batch_size=1, directions=1, shots=1, eval_shots=1)
