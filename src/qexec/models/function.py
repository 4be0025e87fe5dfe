"""A user's JAX function from weights and a row to the values of a circuit's symbols."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from qexec.arrays import Array, Floats
from qexec.circuits.expressions import Expression, Formulas
from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, listing
from qexec.forks import check_jax_usable
from qexec.models.base import Encoded, Model, Rows
from qexec.models.circuit import (
    circuit_from_json,
    circuit_to_json,
    classifying_circuit,
    in_natural_order,
)
from qexec.models.scaling import Scaling
from qexec.options import ModelOptions


@dataclass(frozen=True, eq=False)
class FunctionModel(Model):
    """A file cannot hold the function safely, so it is passed again on loading and resuming."""

    kind = "function"
    template: Template
    expressions: tuple[Expression, ...]
    scaling: Scaling
    symbols: tuple[str, ...]
    start: Any
    """The first weights, as the dicts, lists and arrays that the function takes."""
    function: Callable[[Any, Array], Any] | None = None

    @classmethod
    def build(cls, train: Dataset, n_classes: int, options: ModelOptions, start: Any) -> Self:
        if options.circuit is None or start is None:
            raise InputError("angles= also needs circuit=, and the first weights as init=.")
        normal = classifying_circuit(options, n_classes)
        scaling = Scaling.learn(train.inputs, bool(options.scale))
        symbols = in_natural_order(normal.symbols)
        start = _from_json(_to_json(start))
        return cls(normal.template, normal.expressions, scaling, symbols, start, options.angles)

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(self.start)])

    def unflatten(self, weights: Array) -> Any:
        """Weights in the form that the function takes."""
        flat, restore = ravel_pytree(self.start)
        return restore(jnp.asarray(weights, flat.dtype))

    def encode(self, data: Dataset) -> Encoded:
        return Encoded((self.template,), self.scaling.rows(data))

    def angles(self, weights: Array, rows: Rows) -> Array:
        check_jax_usable()
        return self._compiled(weights, rows.data["features"])

    @cached_property
    def _compiled(self) -> Callable[[Array, Array], Array]:
        formulas = Formulas(self.expressions, self.symbols, ())
        each = jax.vmap(self._symbol_values, (None, 0))
        return jax.jit(lambda weights, x: formulas(each(self.unflatten(weights), x), np.zeros(0)))

    def _symbol_values(self, weights: Any, row: Array) -> Array:
        if self.function is None:
            raise InputError(
                "This model was trained with a Python function. Pass it again, as in "
                "qexec.load(path, angles=function)."
            )
        values = self.function(weights, row)
        if isinstance(values, Mapping):
            named = {str(symbol): value for symbol, value in values.items()}
            if differing := set(named) ^ set(self.symbols):
                raise InputError(f"angles= and the circuit differ in {listing(sorted(differing))}.")
            values = [named[symbol] for symbol in self.symbols]
        values = jnp.ravel(jnp.asarray(values))
        if len(values) != len(self.symbols):
            raise InputError(
                f"angles= gave {len(values)} values for one row, and the circuit has "
                f"{len(self.symbols)} symbols: {listing(self.symbols)}."
            )
        return values

    def to_json(self) -> dict[str, Any]:
        own = {"symbols": self.symbols, "start": _to_json(self.start)}
        return circuit_to_json(self.template, self.expressions, self.scaling) | own

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        start = _from_json(stored["start"])
        return cls(*circuit_from_json(stored), tuple(stored["symbols"]), start)


def _to_json(tree: Any) -> dict[str, Any]:
    if isinstance(tree, Mapping) and all(isinstance(key, str) for key in tree):
        return {"dict": {key: _to_json(value) for key, value in tree.items()}}
    if type(tree) in (list, tuple) and not all(map(np.isscalar, tree)):
        return {"list": [_to_json(item) for item in tree]}
    if isinstance(tree, Mapping) or hasattr(tree, "_fields") or np.asarray(tree).dtype == object:
        raise InputError("init= must be made of arrays, lists and dicts with string keys.")
    return {"array": np.asarray(tree, float).tolist()}


def _from_json(stored: dict[str, Any]) -> Any:
    if "dict" in stored:
        return {key: _from_json(value) for key, value in stored["dict"].items()}
    if "list" in stored:
        return [_from_json(item) for item in stored["list"]]
    return np.array(stored["array"], float)
