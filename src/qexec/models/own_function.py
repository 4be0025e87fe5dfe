"""A user's JAX function from weights and a row to the values of a circuit's symbols."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from qexec.circuits.expressions import Expression, Formulas
from qexec.circuits.stored_templates import store_template
from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, listing, warn
from qexec.formats.table_models import StoredFunction
from qexec.models.model import Encoded, Rows
from qexec.models.own_circuit import checked_template, classifying_circuit, in_natural_order
from qexec.models.scaling import Scaling
from qexec.models.table_model import TableModel
from qexec.options.keywords import ModelKeywords
from qexec.simulation.compiled import Compiled
from qexec.support.arrays import Array, Floats, is_traced
from qexec.support.forks import check_jax_usable
from qexec.support.qiskit_objects import by_name

# Up to here, float32 holds a feature to within 1e-4.
_LARGEST_IN_FLOAT32 = 2048


@dataclass(frozen=True, eq=False)
class FunctionModel(TableModel):
    """A file cannot hold the function safely, so it is passed again on loading and resuming."""

    kind = "function"
    schema = StoredFunction
    template: Template
    expressions: tuple[Expression, ...]
    scaling: Scaling
    symbols: tuple[str, ...]
    start: Any
    """The first weights, as the dicts, lists and arrays that the function takes."""
    function: Callable[[Any, Array], Any] | None = None

    @classmethod
    def build(cls, train: Dataset, n_classes: int, options: ModelKeywords, start: Any) -> Self:
        if options.get("circuit") is None or start is None:
            raise InputError("angles= also needs circuit=, and the first weights as init=.")
        if "inputs" in options:
            raise InputError("angles= gives every symbol its value, so leave out --inputs.")
        normal = classifying_circuit(options, n_classes)
        scaling = Scaling.learn(train, bool(options.get("scale")))
        symbols = in_natural_order(normal.symbols)
        start = _from_json(_to_json(start))
        return cls(
            normal.template, normal.expressions, scaling, symbols, start, options.get("angles")
        )

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(self.start)])

    def unflatten(self, weights: Array) -> Any:
        """Weights in the form that the function takes."""
        check_jax_usable()
        flat, restore = ravel_pytree(self.start)
        return restore(jnp.asarray(weights, jax.dtypes.canonicalize_dtype(flat.dtype)))

    def parameters(self, weights: Floats) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, self.unflatten(weights))

    def encode(self, data: Dataset) -> Encoded:
        rows = self.scaling.rows(data)
        if self.function and _has_large_features(rows) and not self._takes_float64:
            warn(
                f"{data.source} has large features, whose last digits float32 drops, and angles= "
                "cannot be moved to float64: it draws random numbers, or mixes in float32 arrays. "
                "Draw them outside it, as float64 NumPy arrays, or pass scale=True."
            )
        return Encoded((self.template,), rows)

    def angles(self, weights: Array, rows: Rows) -> Array:
        if is_traced(weights, rows):
            return self._angles(weights, rows.data["features"])
        return self._computed(FunctionModel._angles, weights, rows.data["features"])

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        return self._computed(FunctionModel._gradient, weights, rows.data["features"], slopes)

    def _computed(self, method: Callable[..., Array], *arrays: Floats) -> Floats:
        check_jax_usable()
        with jax.enable_x64(self._takes_float64 or jax.enable_x64.value):
            return np.asarray(Compiled(method, self, key=self)(*arrays), float)

    @cached_property
    def _takes_float64(self) -> bool:
        """Whether the function means the same in float64, where a key gives other numbers."""
        check_jax_usable()
        row = np.zeros(self.n_features)
        try:
            with jax.enable_x64(True):
                traced = jax.make_jaxpr(self._symbol_values)(self.start, row)
        except TypeError:  # Convolutions and loops refuse to mix precisions.
            return False
        return "random_bits" not in str(traced)

    def _angles(self, weights: Array, features: Array) -> Array:
        values = jax.vmap(self._symbol_values, (None, 0))(self.unflatten(weights), features)
        return Formulas(self.expressions, self.symbols, ())(values, np.zeros(0))

    def _gradient(self, weights: Array, features: Array, slopes: Array) -> Array:
        return jax.grad(lambda weights: (self._angles(weights, features) * slopes).sum())(weights)

    def _symbol_values(self, weights: Any, row: Array) -> Array:
        if self.function is None:
            raise InputError(
                "This model was trained with a Python function. Pass it again, as in "
                "qexec.load(path, angles=function)."
            )
        values = self.function(weights, row)
        if isinstance(values, Mapping):
            named = by_name(values)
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

    def store(self) -> StoredFunction:
        return StoredFunction(
            template=store_template(self.template),
            expressions=self.expressions,
            scaling=self.scaling.store(),
            symbols=self.symbols,
            start=_to_json(self.start),
        )

    @classmethod
    def restore(cls, stored: StoredFunction) -> Self:
        template = checked_template(stored, set(stored.symbols))
        scaling, start = Scaling.restore(stored.scaling), _from_json(stored.start)
        return cls(template, stored.expressions, scaling, stored.symbols, start)


def _has_large_features(rows: Rows) -> bool:
    """Whether float32 would drop digits of a feature that still matter in an angle."""
    features = rows.data["features"]
    return bool(max(features.max(initial=0), -features.min(initial=0)) > _LARGEST_IN_FLOAT32)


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
