"""The gradient of the mean cost in the weights: objective, then circuits, then model."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Self

import jax
import numpy as np

from qexec.backends.contract import Backend
from qexec.backends.qujax import reduced
from qexec.budget.usage import Usage
from qexec.circuits.template import Template
from qexec.gradients import autodiff
from qexec.gradients.probing import Prober
from qexec.gradients.pullback import Slopes
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.tally import Tally
from qexec.models.inference import workload_of
from qexec.models.model import Encoded, Model, QuantumModel, Rows
from qexec.objectives.objective import Objective
from qexec.simulation.compiled import Compiled
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.randomness import Key
from qexec.training.plan import Plan
from qexec.training.problem import Problem


class Estimate(NamedTuple):
    gradient: Array
    cost: Array
    survival: Array
    starved: Array
    """Rows with too few survivors for the cost."""

    @classmethod
    def of(cls, slopes: Slopes, objective: Objective, targets: Array) -> Self:
        tally = slopes.tally
        cost = objective.costs(tally, targets).mean()
        return cls(slopes.values, cost, tally.survival.mean(), objective.starved(tally).sum())


class NotFiniteError(ArithmeticError):
    """The weights gave an angle that is not finite, so nothing was sent."""


class Differentiator(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem, (model, ((templates, rows), _), *_) = problem, problem
        self.needs_float64 = model.needs_float64(rows)
        slots = max((template.n_slots for template in templates), default=0)
        self._angles, self._to_weights = (
            Compiled(function, model, key=model.signature, n_gates=slots)
            for function in (_angles, _to_weights)
        )

    def precision(self) -> AbstractContextManager[object]:
        """For the weights, the optimiser's state and the angles. The simulator keeps its own."""
        return jax.enable_x64(True) if self.needs_float64 else nullcontext()

    @abstractmethod
    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        """For these training rows."""

    def workload(self, rows: Ints, plan: Plan) -> Workload:
        """What that runs."""
        return workload_of([self.problem.train.take(rows).encoded], plan.shots)

    def forecast(self, rows: Ints, plan: Plan) -> Usage:
        backend = self.problem.backend
        return Usage() if backend.exact else backend.forecast(self.workload(rows, plan))


class ByAutodiff(Differentiator):
    """One program or, around a float32 simulator, two more for a model that needs float64."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        model, ((templates, rows), targets), _, objective, held, *_ = problem
        with self.precision():
            self._rows, self._targets = jax.device_put((rows, targets))
        fixed, signature = (templates, objective, held.backend), held.backend.signature
        key = None if signature is None else (templates, objective, signature)
        size = sum(len(template.gates) for template in templates)
        self._in_weights = Compiled(
            _exact, *fixed, model, key=key and (model.signature, key), n_gates=size
        )
        self._in_angles = Compiled(_exact, *fixed, None, key=key, n_gates=size)

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        chosen = None if len(rows) == len(self._targets) else rows
        if not self.needs_float64 or jax.enable_x64.value:
            return Estimate(*self._in_weights(weights, self._rows, self._targets, chosen))
        with self.precision():
            angles = reduced(np.asarray(self._angles(weights, self._rows, chosen)), np.float32)
        shapes, targets = self.problem.train.encoded.rows.shapes, self.problem.train.targets
        slopes, *figures = self._in_angles(angles, Rows(shapes, {}), targets, chosen)
        with self.precision():
            return Estimate(self._to_weights(weights, self._rows, chosen, slopes), *figures)


class ByProbes(Differentiator):
    def __init__(self, method: type[Prober], problem: Problem) -> None:
        super().__init__(problem)
        self.prober = method(problem.backend, problem.train.encoded.templates)
        self._cotangent = Compiled(Objective.slopes, problem.objective, key=problem.objective)

    def workload(self, rows: Ints, plan: Plan) -> Workload:
        shapes = self.problem.train.encoded.rows.shapes[rows]
        return self.prober.workload(shapes, plan.shots, plan.probing)

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        (encoded, targets), objective = self.problem.train.take(rows), self.problem.objective

        def cotangent(tally: Tally) -> Floats:
            return np.asarray(self._cotangent(tally.shares * tally.survival[:, None], targets))

        request = self._request(self._batch(weights, encoded), plan, step)
        slopes = self.prober.pull_back(request, cotangent, plan.probing)
        with self.precision():
            gradient = self._to_weights(weights, encoded.rows, None, slopes.values)
        estimate = Estimate.of(slopes._replace(values=gradient), objective, targets)
        if slopes.unperturbed is None:
            return estimate
        owners, tally = slopes.unperturbed
        costs = np.asarray(objective.costs(tally, targets[owners]))[~objective.starved(tally)]
        return estimate._replace(cost=costs.mean()) if len(costs) else estimate

    def _batch(self, weights: Array, encoded: Encoded) -> Batch:
        with self.precision():
            angles = np.asarray(self._angles(weights, encoded.rows, None), float)
        if not np.isfinite(angles).all():
            raise NotFiniteError
        return Batch(encoded.templates, encoded.rows.shapes, angles)

    def _request(self, batch: Batch, plan: Plan, step: int) -> Request:
        key = Key(self.problem.seed, "step", step)
        return Request(batch, plan.shots, key, self.problem.objective.measurement)


def _exact(
    templates: tuple[Template, ...],
    objective: Objective,
    backend: Backend,
    model: Model | None,
    point: Array,
    data: Rows,
    targets: Array,
    rows: Array,
) -> Estimate:
    """`point` is the model's weights or, with no model, the angles."""
    data, targets = (data, targets) if rows is None else (data.take(rows), targets[rows])

    def execute(batch: Batch) -> Tally:
        request = Request(batch, 0, Key(0, "step"), objective.measurement)
        return request.measurement.read(backend.run(request))

    def measure(point: Array) -> Tally:
        if model is None:
            return execute(Batch(templates, data.shapes, point))
        return model.tally(point, Encoded(templates, data), execute)

    slopes = autodiff.pull_back(measure, point, lambda at: objective.slopes(at.joint, targets))
    return Estimate.of(slopes, objective, targets)


def _angles(model: QuantumModel, weights: Array, data: Rows, rows: Array) -> Array:
    return model.angles(weights, data if rows is None else data.take(rows))


def _to_weights(
    model: QuantumModel, weights: Array, data: Rows, rows: Array, slopes: Array
) -> Array:
    return jax.grad(lambda weights: (_angles(model, weights, data, rows) * slopes).sum())(weights)
