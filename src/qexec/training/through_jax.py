"""Exact gradients by JAX's autodiff, for all that the native engine does not run."""

from collections.abc import Callable
from typing import NoReturn

import jax
import numpy as np

from qexec.backends.contract import Backend
from qexec.backends.observing import exact_tally
from qexec.circuits.angles import reduced
from qexec.circuits.template import Template
from qexec.gradients import autodiff
from qexec.measurements.request import Batch, Request
from qexec.measurements.tally import Tally
from qexec.models.model import Encoded, Model, Rows
from qexec.objectives.objective import Objective
from qexec.simulation.compiled import Compiled
from qexec.support.arrays import Array, Floats, Ints, pad_to
from qexec.support.forks import check_jax_usable
from qexec.support.randomness import Key
from qexec.training.differentiation import Differentiator, Estimate, ThroughAngles
from qexec.training.plan import Plan
from qexec.training.problem import Problem


class ByAutodiff(ThroughAngles):
    """One program from the angles to their slopes. The model stays outside it, in float64."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        check_jax_usable()
        templates, backend = problem.train.encoded.templates, problem.backend.backend
        signature = backend.signature
        key = None if signature is None else (templates, problem.objective, signature)
        size = sum(len(template.gates) for template in templates)
        fixed = templates, problem.objective, backend
        self._n_slots = max(template.n_slots for template in templates)
        self._program = Compiled(_in_angles, *fixed, key=key, n_gates=size)

    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        encoded, *known = self._chosen(rows)
        angles = pad_to(reduced(self._batch(weights, encoded).angles), self._n_slots, axis=1)
        slopes, *figures = jax.device_get(self._program(angles, encoded.rows.shapes, *known))
        gradient = self.model.pull_back(weights, encoded.rows, np.asarray(slopes, float))
        return Estimate(gradient, *figures)


class WhollyByAutodiff(Differentiator):
    """For a model with no circuits: one program from the weights to their gradient."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        check_jax_usable()
        fixed = problem.model, problem.objective
        self._program = Compiled(_in_weights, *fixed, key=fixed)

    def __call__(self, weights: Floats, rows: Ints, plan: Plan, step: int) -> Estimate:
        encoded, *known = self._chosen(rows)
        gradient, *figures = jax.device_get(self._program(weights, encoded.rows, *known))
        return Estimate(np.asarray(gradient, float), *figures)


def _in_angles(
    templates: tuple[Template, ...],
    objective: Objective,
    backend: Backend,
    angles: Array,
    shapes: Array,
    targets: Array,
    factors: Array,
) -> Estimate:
    def measure(angles: Array) -> Tally:
        batch = Batch(templates, shapes, angles)
        return exact_tally(backend, Request(batch, 0, Key(0, "step")))

    return _estimate(measure, angles, objective.weighted(factors), targets)


def _in_weights(
    model: Model, objective: Objective, weights: Array, rows: Rows, targets: Array, factors: Array
) -> Estimate:
    def execute(batch: Batch) -> NoReturn:
        raise AssertionError("Only a quantum model runs circuits.")

    def measure(weights: Array) -> Tally:
        return model.tally(weights, Encoded((), rows), execute)

    return _estimate(measure, weights, objective.weighted(factors), targets)


def _estimate(
    measure: Callable[[Array], Tally], point: Array, objective: Objective, targets: Array
) -> Estimate:
    in_joint = jax.grad(lambda joint: objective.costs(Tally(joint), targets).mean())
    slopes = autodiff.pull_back(measure, point, lambda tally: in_joint(tally.joint))
    return Estimate.of(slopes, objective, targets)
