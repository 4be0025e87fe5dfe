"""The exact gradient, through the simulator."""

from collections.abc import Callable, Hashable
from functools import partial

import jax

from qexec.backends.contract import Backend
from qexec.backends.qujax import QujaxBackend
from qexec.circuits.template import Template
from qexec.measurements.tally import Batch, Tally
from qexec.models.model import Encoded, Model, Rows
from qexec.objectives.costs import Cost
from qexec.options.keywords import BackendOptions
from qexec.simulation.compiled import Compiled
from qexec.support.arrays import Array, Ints
from qexec.support.randomness import Key
from qexec.training.differentiation import Estimate, Estimator
from qexec.training.plan import Plan
from qexec.training.problem import Problem

_Templates = tuple[Template, ...]
_Execute = Callable[[Batch], Tally]


class Autodiff(Estimator):
    """One program or, around a float32 simulator, two more for a model that needs float64."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        model, ((templates, rows), labels), _, cost, backend, _ = problem
        backend.cluster.warn_if_bypassed()
        self._labels = jax.device_put(labels)
        with self.precision():
            self._rows = jax.device_put(rows)
        backend, settings = _for_tracing(backend)
        fixed = templates, cost, partial(backend.run, shots=0, key=Key(0, "step"))
        key = None if settings is None else (templates, cost, settings)
        size = sum(len(template.gates) for template in templates)
        self._in_weights = Compiled(
            _in_weights, model, *fixed, key=key and (model.signature, key), n_gates=size
        )
        self._in_angles = Compiled(_in_angles, *fixed, key=key, n_gates=size)
        self._angles, self._pull_back = self.compiled(_reduced_angles), self.compiled(_pull_back)

    def __call__(self, weights: Array, rows: Ints, plan: Plan, step: int) -> Estimate:
        chosen = None if len(rows) == len(self.problem.train.labels) else rows
        if not self.needs_float64 or jax.enable_x64.value:
            return Estimate(*self._in_weights(weights, self._rows, self._labels, chosen))
        with self.precision():
            shapes, angles = self._angles(weights, self._rows, chosen)
        slopes, *figures = self._in_angles(shapes, angles, self._labels, chosen)
        with self.precision():
            return Estimate(self._pull_back(weights, self._rows, chosen, slopes), *figures)


def _for_tracing(backend: Backend) -> tuple[Backend, Hashable]:
    """The backend to compile, and all the settings that it has, or `None` if they are unknown.

    A user's backend, even a subclass of the built-in one, may hold anything and change at will.
    """
    if type(backend) is not QujaxBackend:
        return backend, None
    precision = backend.options.precision
    return QujaxBackend(BackendOptions(precision=precision)), (precision,)


def _in_weights(
    model: Model,
    templates: _Templates,
    cost: Cost,
    execute: _Execute,
    weights: Array,
    data: Rows,
    labels: Array,
    rows: Array,
) -> Array:
    encoded = Encoded(templates, data if rows is None else data.take(rows))
    return _gradient(lambda w: model.tally(w, encoded, execute), weights, cost, labels, rows)


def _in_angles(
    templates: _Templates,
    cost: Cost,
    execute: _Execute,
    shapes: Array,
    angles: Array,
    labels: Array,
    rows: Array,
) -> Array:
    return _gradient(lambda a: execute(Batch(templates, shapes, a)), angles, cost, labels, rows)


def _gradient(
    tally_at: Callable[[Array], Tally], point: Array, cost: Cost, labels: Array, rows: Array
) -> Array:
    labels = labels if rows is None else labels[rows]

    def mean_cost(point: Array) -> tuple[Array, tuple[Array, Array]]:
        tally = tally_at(point)
        return cost.of_rows(tally, labels).mean(), (tally.survival.mean(), tally.empty.sum())

    (value, losses), gradient = jax.value_and_grad(mean_cost, has_aux=True)(point)
    return gradient, value, *losses


def _reduced_angles(model: Model, weights: Array, data: Rows, rows: Array) -> tuple[Array, Array]:
    """Every gate repeats after four half-turns, and what is left of an angle fits in float32."""
    data = data if rows is None else data.take(rows)
    angles = model.angles(weights, data)
    return data.shapes, (angles - 4 * (angles / 4).round()).astype("float32")


def _pull_back(model: Model, weights: Array, data: Rows, rows: Array, slopes: Array) -> Array:
    data = data if rows is None else data.take(rows)
    return jax.grad(lambda w: (model.angles(w, data) * slopes).sum())(weights)
