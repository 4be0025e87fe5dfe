"""A user's own symbolic circuit as a model."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qexec.arrays import Array, Floats
from qexec.circuits.expressions import Expression, Formulas, symbols_of
from qexec.circuits.serialise import template_from_json, template_to_json
from qexec.circuits.simplify import live_slots
from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, listing, warn
from qexec.imports import import_in_turn
from qexec.models.base import Encoded, Model, Rows, readout_width
from qexec.models.scaling import Scaling
from qexec.options import ModelOptions

if TYPE_CHECKING:
    from qexec.circuits.normalise import Normalised

_NUMBERED_INPUT = re.compile(r"x(?:_?(\d+)|\[(\d+)\])")


@dataclass(frozen=True, eq=False)
class CircuitModel(Model):
    """A symbol named after a column, or `x0`, `x1`, ..., is an input. All others are trained."""

    kind = "circuit"
    template: Template
    expressions: tuple[Expression, ...]
    inputs: dict[str, int]
    """Each input symbol's column."""
    trained: tuple[str, ...]
    """The symbols that the weights stand for, in order."""
    scaling: Scaling

    @classmethod
    def build(cls, train: Dataset, n_classes: int, options: ModelOptions) -> Self:
        normal = classifying_circuit(options, n_classes)
        inputs = _input_columns(normal.symbols, train)
        trained = in_natural_order(set(normal.symbols) - set(inputs))
        if not inputs or not trained:
            raise InputError(
                f"The circuit has no {'symbol to train' if inputs else 'input'} among "
                f"{listing(normal.symbols) or 'its gates'}. A symbol named after a column, "
                "or x0, x1, ..., is an input, and the others are trained."
            )
        scaling = Scaling.learn(train.inputs, bool(options.scale))
        model = cls(normal.template, normal.expressions, inputs, trained, scaling)
        model._warn_of_unused_features(train)
        return model

    def _warn_of_unused_features(self, train: Dataset) -> None:
        slots = live_slots(self.template)
        live = {name for slot in slots for name in symbols_of(self.expressions[slot])}
        used = {column for name, column in self.inputs.items() if name in live}
        names = train.feature_names or [f"x{column}" for column in range(train.inputs.shape[1])]
        if unused := [name for column, name in enumerate(names) if column not in used]:
            warn(f"The features {listing(unused)} cannot reach this circuit's readout.")

    @cached_property
    def _formulas(self) -> Formulas:
        return Formulas(self.expressions, list(self.inputs), self.trained)

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        return generator.normal(0, 0.3, len(self.trained))

    def encode(self, data: Dataset) -> Encoded:
        return Encoded((self.template,), self.scaling.rows(data))

    def angles(self, weights: Array, rows: Rows) -> Array:
        return self._formulas(rows.data["features"][:, np.array([*self.inputs.values()])], weights)

    def to_json(self) -> dict[str, Any]:
        symbols = {"inputs": self.inputs, "trained": self.trained}
        return circuit_to_json(self.template, self.expressions, self.scaling) | symbols

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        template, expressions, scaling = circuit_from_json(stored)
        return cls(template, expressions, stored["inputs"], tuple(stored["trained"]), scaling)


def circuit_to_json(
    template: Template, expressions: tuple[Expression, ...], scaling: Scaling
) -> dict[str, Any]:
    return {
        "template": template_to_json(template),
        "expressions": expressions,
        "scaling": scaling._asdict(),
    }


def circuit_from_json(stored: dict[str, Any]) -> tuple[Template, tuple[Expression, ...], Scaling]:
    template, expressions = template_from_json(stored["template"]), tuple(stored["expressions"])
    if len(expressions) != template.n_slots:
        raise ValueError("the circuit and its angles do not match")
    return template, expressions, Scaling(**stored["scaling"])


def classifying_circuit(options: ModelOptions, n_classes: int) -> "Normalised":
    """Read the measured bits or, if there are none, the first qubits that the classes need."""
    import_in_turn("qexec.circuits.normalise")
    import_in_turn("qexec.circuits.reading")
    from pytket.circuit import Circuit, OpType

    from qexec.circuits.normalise import normalise
    from qexec.circuits.reading import read_circuit

    circuit = options.circuit
    circuit = circuit if isinstance(circuit, Circuit) else read_circuit(circuit)
    readout, postselect = options.readout, options.postselect or {}
    if readout is None and not circuit.n_gates_of_type(OpType.Measure):
        free = (q for at, q in enumerate(circuit.qubits) if not {at, q} & set(postselect))
        readout = list(free)[: readout_width(n_classes)]
    normal = normalise(circuit, readout, postselect)
    if normal.template.n_outcomes < n_classes:
        raise InputError(
            f"{n_classes} classes need {readout_width(n_classes)} readout qubits, "
            f"and the circuit has {len(normal.template.readout)}."
        )
    return normal


def in_natural_order(names: Any) -> tuple[str, ...]:
    """`p2` before `p10`."""

    def key(name: str) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", name)
        return [int(part) if at % 2 else part for at, part in enumerate(parts)], name

    return tuple(sorted(names, key=key))


def _input_columns(symbols: tuple[str, ...], train: Dataset) -> dict[str, int]:
    names, width = list(train.feature_names or ()), train.inputs.shape[1]
    folded = [name.strip().casefold() for name in names]
    by_name = {symbol: names.index(symbol) for symbol in symbols if symbol in names}
    by_name |= {
        symbol: folded.index(symbol.casefold())
        for symbol in symbols
        if symbol.casefold() in folded and folded.index(symbol.casefold()) not in by_name.values()
    }
    matches = ((symbol, _NUMBERED_INPUT.fullmatch(symbol)) for symbol in symbols)
    numbered = {symbol: int(match[1] or match[2]) for symbol, match in matches if match}
    by_number = {symbol: column for symbol, column in numbered.items() if symbol not in by_name}
    if by_number and any(by_name.get(symbol, at) != at for symbol, at in numbered.items()):
        raise InputError(
            f"The symbols {listing(by_number)} count columns from 0, but others like them are "
            f"column names in {train.source}. Name every input after its column."
        )
    if beyond := [symbol for symbol, column in by_number.items() if column >= width]:
        raise InputError(
            f"The circuit has the inputs {listing(beyond)}, "
            f"but {train.source} has only x0 to x{width - 1}."
        )
    return by_name | by_number
