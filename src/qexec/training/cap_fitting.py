"""What a plan will spend, and shrinking what the user left open until it fits the caps."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from qexec.budget.caps import Caps
from qexec.budget.forecast import Forecast
from qexec.budget.outlook import CAUTION
from qexec.budget.usage import Usage
from qexec.errors import warn
from qexec.models.inference import forecast_measure
from qexec.support.randomness import Key
from qexec.support.wording import in_callers_terms
from qexec.training.differentiation import Differentiator
from qexec.training.plan import Plan
from qexec.training.problem import Problem, Split
from qexec.training.state import TrainState
from qexec.training.step import validates_after

SETTINGS = "steps", "batch_size", "directions", "shots", "eval_shots", "scored_rows"
"""Those that a cap may lower."""

_FEW_JOBS = 30
_SCORING_SHARE = 0.1
_SCORING_SHARE_OF_JOBS, _LEAST_SCORED_ROWS = 0.25, 10
# Each job has a fixed charge. Past this share of the cap, fewer and larger steps do better.
_JOB_CHARGE_SHARE = 0.35
# However small the cap, jobs stop at this share, so that some of it is left for shots.
_MOST_JOB_CHARGE_SHARE = 0.75
# Steps forecast one by one while searching. The chosen plan is then checked on all of its steps.
_SAMPLED_STEPS = 4
# The scoring job is unlike the steps, so their bills may not foretell its own.
_SCORING_RESERVE = 0.5
# From this many jobs, one is kept for repeating a job that fails near the end.
_LEAST_JOBS_FOR_A_SPARE = 5
# Left free when a plan is fitted, so that one late or odd bill does not upset it.
_SLACK = 0.05
# A lowered plan is raised again once it needs less than this share of what is left.
_ROOMY = 0.8


class Spending(NamedTuple):
    """What a run has yet to spend."""

    training: Usage = Usage()
    upkeep: Usage = Usage()
    """Calibration and validation, less whatever an interrupted step has already paid for."""
    scoring: Usage = Usage()

    @property
    def total(self) -> Usage:
        return self.training + self.upkeep + self.scoring


@dataclass(frozen=True)
class Fitter:
    differentiator: Differentiator
    scored: Sequence[Split]
    fixed: set[str]
    """The settings that the user chose, which never change."""

    @property
    def problem(self) -> Problem:
        return self.differentiator.problem

    def remaining(self, plan: Plan, start: int, quick: bool = False) -> Spending:
        """After `start` steps. `quick` takes the first few steps for typical."""
        problem, backend = self.problem, self.problem.backend
        if backend.exact:
            return Spending()
        n_rows, steps = len(problem.train.targets), range(start, plan.steps)
        whole = plan.batch_size >= n_rows and problem.train.weights is None
        alike = whole or len(problem.train.encoded.templates) == 1
        sampled = steps[: 1 if alike else _SAMPLED_STEPS if quick else None]
        rows = (self.differentiator.rows(plan, step) for step in sampled)
        each = [self.differentiator.forecast(batch, plan) for batch in rows]
        training = sum((use * len(steps[at :: len(each)]) for at, use in enumerate(each)), Usage())
        scored, validated = (
            [split.sample(plan.scored_rows, problem.seed).encoded for split in splits if split]
            for splits in (self.scored, [problem.validation])
        )
        upkeep = backend.setup
        if validated:
            times = sum(validates_after(step + 1, plan) for step in steps)
            upkeep += forecast_measure(validated, backend, plan.eval_shots) * times
        scoring = forecast_measure(scored, backend, plan.eval_shots)
        return Spending(training, upkeep - self._prepaid(plan, start), scoring)

    def fitted(self, plan: Plan) -> Plan:
        """For a new run. If nothing fits, it is still worth resuming under a higher cap."""
        backend = self.problem.backend
        return _Search(self, 0).best(plan) if backend.account.caps and not backend.exact else plan

    def refitted(self, plan: Plan, first: Plan | None, step: int) -> Plan:
        """For a run under way, at the rate of its bills. It never grows past its `first` plan."""
        backend = self.problem.backend
        if backend.exact or not backend.account.caps or self._prepaid(plan, step).jobs:
            return plan
        search = _Search(self, step)
        if not search.fits(plan) and backend.account.await_bills():
            search = _Search(self, step)
        if search.fits(plan) and (first in (None, plan) or search.share(plan) > _ROOMY):
            return plan
        best = search.best(first or plan)
        return best if search.affordable(best) else plan

    def forecast(self, plan: Plan, done: TrainState | None = None) -> Forecast:
        """For a whole run, of which `done` may be part."""
        problem, ahead = self.problem, self.remaining(plan, done.step if done else 0)
        rows = self.differentiator.rows(plan, 0)
        total = ahead.total + problem.spent if done else ahead.total
        whole = problem.stepping.report(
            total, self.differentiator.workload(rows, plan), settings=asdict(plan)
        )
        more = {"upper_bound": True} if plan.least_gain is not None else {}
        if "least_wall_seconds" in whole.details and whole.jobs > 2 * _FEW_JOBS and not done:
            more |= self._fewer_jobs(plan)
        whole = replace(whole, details=whole.details | more)
        shots = ahead.training.shots + (done.training_shots if done else 0)
        return replace(whole, steps=plan.steps, training_shots=shots)

    def _fewer_jobs(self, plan: Plan) -> dict[str, Any]:
        """A setting that waits in the device's queue far less often."""
        many_rows = len(self.problem.train.targets) > 1
        flags = ["--optimizer gauss-newton"] * (many_rows and plan.optimizer != "gauss-newton")
        parts = [in_callers_terms(each) for each in (*flags, f"--max-jobs {_FEW_JOBS}")]
        return {"for_fewer_jobs": (" " if parts[0].startswith("--") else ", ").join(parts)}

    def warn_if_over_cap(self, plan: Plan, step: int) -> None:
        account = self.problem.backend.account
        if (
            account.caps
            and not self._prepaid(plan, step).jobs
            and (over := account.caps.excess(account.spent + self.remaining(plan, step).total))
        ):
            warn(f"These settings need {over}. The run will stop at the cap, and can be resumed.")

    def is_scoring(self, state: TrainState) -> bool:
        """Whether the score, and no further step, has been ordered since this state was saved."""
        problem = self.problem
        ordered = [
            problem.backend.account.prepaid([Key(problem.seed, purpose, state.step)]).jobs
            for purpose in ("step", "evaluation")
        ]
        return not ordered[0] and ordered[1] > 0 and problem.spent.jobs > state.spent.jobs

    def _prepaid(self, plan: Plan, step: int) -> Usage:
        """The jobs of an interrupted step are among the spending, and are not sent again."""
        ahead = [("step", step), ("validation", step + 1)]
        ahead = ahead if step < plan.steps else [("evaluation", step)]
        return self.problem.backend.account.prepaid(
            [Key(self.problem.seed, *request) for request in ahead]
        )


class _Search:
    """Lowers the open settings, least harmful first."""

    def __init__(self, fitter: Fitter, start: int) -> None:
        account, self._fitter, self._start = fitter.problem.backend.account, fitter, start
        self._caps, self._outlook = account.caps, account.outlook()
        self._paid, self._least_shots = (
            account.paid,
            max(fitter.problem.objective.least_kept, fitter.differentiator.least_shots),
        )

    def best(self, plan: Plan) -> Plan:
        plan = self._within_jobs(plan)
        for margins in ((_SLACK, _SCORING_RESERVE), (0.0, _SCORING_RESERVE), (0.0, 0.0)):
            if self._fits(found := self._within_shots_and_seconds(plan, *margins), *margins):
                break
        return found

    def share(self, plan: Plan) -> float:
        """How much of what is left the plan needs, with the reserve for its score."""
        left = 1 - self._caps.share(self._outlook.committed)
        total = self._caps.share(self._total(plan, 0.0, _SCORING_RESERVE))
        return 1 + (total - 1) / max(left, 1e-9)

    def affordable(self, plan: Plan) -> bool:
        return self._fits(plan, 0.0, 0.0)

    def fits(self, plan: Plan) -> bool:
        return self._fits(plan, 0.0, _SCORING_RESERVE)

    def _fits(self, plan: Plan, slack: float, reserve: float) -> bool:
        totals = (self._total(plan, slack, reserve, quick) for quick in (True, False))
        return all(self._caps.share(total) <= 1 for total in totals)

    def _total(self, plan: Plan, slack: float, reserve: float, quick: bool = True) -> Usage:
        ahead = self._fitter.remaining(plan, self._start, quick)
        steps, scoring = map(
            self._outlook.predicted, (ahead.training + ahead.upkeep, ahead.scoring)
        )
        estimated, predicted = ahead.scoring.qpu_seconds or 0.0, scoring.qpu_seconds or 0.0
        spare = max((1 + reserve) * estimated - predicted, reserve / 4 * predicted)
        first = 0.0
        if self._paid and not self._outlook.bills:  # Its bill may never come.
            first = (ahead.training.qpu_seconds or 0.0) / max(plan.steps - self._start, 1)
            first = (CAUTION - 1) * (
                first + (self._fitter.problem.backend.setup.qpu_seconds or 0.0)
            )
        spare += max(slack * (steps.qpu_seconds or 0.0), first * bool(slack))
        spare += self._outlook.idle_seconds * bool(reserve and plan.steps > self._start)
        return self._outlook.committed + steps + scoring + Usage(qpu_seconds=spare)

    def _ahead(self, plan: Plan) -> Spending:
        return self._fitter.remaining(plan, self._start, quick=True)

    def _lowered(self, plan: Plan, name: str, floor: int, enough: Callable[[Plan], bool]) -> Plan:
        if name in self._fitter.fixed or getattr(plan, name) <= floor or enough(plan):
            return plan

        def at(value: Any) -> Plan:
            return replace(plan, **{name: value})

        values = range(getattr(plan, name), floor, -1)
        return at(values.start - bisect_left(values, True, key=lambda value: enough(at(value))))

    def _within_jobs(self, plan: Plan) -> Plan:
        """Most devices take a step in one job. Where each row is a job, rows must go as well."""
        if self._caps.max_jobs is None:
            return plan
        left = self._caps.max_jobs - self._outlook.committed.jobs
        left -= self._paid and not self._start and left >= _LEAST_JOBS_FOR_A_SPARE

        def fits(plan: Plan) -> bool:
            return self._fitter.remaining(plan, self._start).total.jobs <= left

        def scoring_is_cheap(plan: Plan) -> bool:
            return self._ahead(plan).scoring.jobs <= max(_SCORING_SHARE_OF_JOBS * left, 1)

        if not (fits(plan) or scoring_is_cheap(plan)):
            rows = plan.scored_rows or max(len(split.targets) for split in self._fitter.scored)
            every = replace(plan, scored_rows=rows)
            some = self._lowered(every, "scored_rows", _LEAST_SCORED_ROWS, scoring_is_cheap)
            plan = some if self._ahead(some).scoring.jobs < self._ahead(plan).scoring.jobs else plan
        steps, fewest = self._start, max(self._start, 1)
        for name, floor in [
            *[("directions", 1), ("batch_size", 32), ("steps", steps + 40), ("batch_size", 4)],
            *[("steps", steps + 10), ("batch_size", 1), ("steps", fewest)],
        ]:
            fewer = self._lowered(plan, name, floor, fits)
            plan = fewer if self._ahead(fewer).total.jobs < self._ahead(plan).total.jobs else plan
        return plan

    def _within_shots_and_seconds(self, wanted: Plan, slack: float, reserve: float) -> Plan:
        fits = partial(self._fits, slack=slack, reserve=reserve)
        if fits(wanted):
            return wanted
        caps = Caps(self._caps.max_shots, self._caps.max_qpu_seconds)
        left = 1 - caps.share(self._outlook.committed)
        lowered, least, done = self._lowered, self._least_shots, self._start
        fewest = max(done, 1)

        def scoring_is_cheap(plan: Plan) -> bool:
            """Fewer shots save nothing of the jobs' fixed charges, or of calibration."""
            ahead, least = self._ahead(plan), self._ahead(replace(plan, eval_shots=1))
            room = 1 - caps.share(self._total(_bare(plan), slack, reserve))
            share = min(_SCORING_SHARE * left, room / 2 / (1 + reserve) if room > 0 else 1)
            return caps.share(ahead.total - least.total) <= share

        def jobs_are_cheap(plan: Plan) -> bool:
            charges = self._outlook.predicted(self._ahead(_bare(plan)).training)
            return caps.share(charges) <= _JOB_CHARGE_SHARE * left

        def jobs_leave_room(plan: Plan) -> bool:
            unavoidable, bare = (
                caps.share(self._total(replace(_bare(plan), steps=steps), slack, reserve))
                for steps in (fewest, plan.steps)
            )
            return bare - unavoidable <= _MOST_JOB_CHARGE_SHARE * (1 - unavoidable)

        plan = lowered(wanted, "steps", done + 10, jobs_are_cheap)
        fewest_useful, plan = plan.steps, lowered(plan, "steps", fewest, jobs_leave_room)
        if done:  # A tenth of the cap was set aside for the score, and only the steps have grown.
            plan = lowered(plan, "steps", done + (plan.steps - done) // 2, fits)
        else:
            plan = lowered(plan, "eval_shots", max(plan.eval_shots // 16, least), scoring_is_cheap)
        # Where directions also measure a row's error, they are worth more than rows and steps.
        before_directions = [
            *[("steps", max(done, 100)), ("directions", 8), ("batch_size", 16)],
            *[("steps", max(done, 40)), ("directions", 4)],
        ] * self._fitter.problem.objective.centred
        for name, floor in [
            *before_directions,
            *[("directions", 1), ("shots", max(plan.shots // 4, least)), ("batch_size", 128)],
            *[("steps", max(done, 40)), ("batch_size", 32)],
        ]:
            plan = lowered(plan, name, floor, fits)
        if fits(plan):  # Whatever is still left buys steps back.
            longest = replace(plan, steps=wanted.steps)
            return self._with_free_shots(lowered(longest, "steps", plan.steps, fits), wanted)
        smallest = lowered(plan, "steps", done, fits) if done else plan
        smallest = lowered(smallest, "eval_shots", least, fits if done else scoring_is_cheap)
        for name, floor in [
            *[("steps", 10), ("batch_size", 1), ("shots", least)],
            *[("steps", fewest), ("eval_shots", least)],
        ]:
            smallest = lowered(smallest, name, max(floor, done * (name == "steps")), fits)
        hopeless = replace(plan, steps=fewest_useful)
        return self._with_free_shots(smallest if fits(smallest) else hopeless, wanted)

    def _with_free_shots(self, plan: Plan, wanted: Plan) -> Plan:
        """Twirling rounds shots up, so asking for fewer may have saved nothing."""
        cost = self._ahead(plan)

        def costs_the_same(plan: Plan) -> bool:
            return self._ahead(plan) == cost

        for name in ("shots", "eval_shots"):
            most = replace(plan, **{name: getattr(wanted, name)})
            plan = self._lowered(most, name, getattr(plan, name), costs_the_same)
        return plan


def _bare(plan: Plan) -> Plan:
    """Costs little more than its jobs' fixed charges."""
    return replace(plan, batch_size=1, directions=1, shots=1, eval_shots=1)
