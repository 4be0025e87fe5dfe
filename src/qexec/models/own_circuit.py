"""A user's own symbolic circuit as a model."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qexec.circuits.expressions import OPERATIONS, Expression, Formulas, symbols_of
from qexec.circuits.simplify import live_slots
from qexec.circuits.stored_templates import restore_template, store_template
from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, listing, warn
from qexec.formats.schema import require
from qexec.formats.table_models import StoredCircuit, StoredOwnCircuit, StoredVariational
from qexec.models.inputs import Columns, input_columns
from qexec.models.model import Rows, readout_width
from qexec.models.scaling import Scaling
from qexec.models.table_model import TableModel
from qexec.options.keywords import ModelKeywords
from qexec.support.arrays import Array, Floats
from qexec.support.imports import import_in_turn
from qexec.support.limits import check_readout

if TYPE_CHECKING:
    from qexec.circuits.normalise import Normalised


@dataclass(frozen=True, eq=False)
class CircuitModel(TableModel):
    """A symbol named after a column, or `x0`, `x1`, ..., is an input. All others are trained."""

    kind = "circuit"
    schema = StoredCircuit
    template: Template
    expressions: tuple[Expression, ...]
    inputs: dict[str, int]
    """Each input symbol's column."""
    trained: tuple[str, ...]
    """The symbols that the weights stand for, in order."""
    scaling: Scaling

    @classmethod
    def build(cls, train: Dataset, n_classes: int, options: ModelKeywords) -> Self:
        normal = classifying_circuit(options, n_classes)
        width, names = train.inputs.shape[1], train.feature_names
        listed = len(options.get("inputs") or ())
        if 0 < listed < width and set(range(listed, width)) <= set(train.indicators):
            width = listed  # The user's list need not go on to the indicators that coding adds.
        columns = Columns(width, names and names[:width], train.source)
        from_file = isinstance(options.get("circuit"), str | os.PathLike)
        inputs = input_columns(normal.symbols, columns, options.get("inputs"), from_file)
        trained = in_natural_order(set(normal.symbols) - set(inputs))
        _refuse_lost_columns(trained, train)
        if not inputs or not trained:
            raise InputError(
                f"The circuit has no {'symbol to train' if inputs else 'input'} among "
                f"{listing(normal.symbols) or 'its gates'}. A symbol named after a column, "
                "or x0, x1, ..., is an input, unless --inputs lists them. The others are trained."
            )
        scaling = Scaling.learn(train, bool(options.get("scale")))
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

    def angles(self, weights: Array, rows: Rows) -> Array:
        return self._formulas(self._inputs_of(rows), weights)

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        return self._formulas.pull_back(self._inputs_of(rows), weights, slopes)

    def _inputs_of(self, rows: Rows) -> Array:
        return rows.data["features"][:, np.array([*self.inputs.values()])]

    def parameters(self, weights: Floats) -> dict[str, float]:
        return dict(zip(self.trained, weights.tolist(), strict=True))

    def store(self) -> StoredCircuit:
        return StoredCircuit(
            template=store_template(self.template),
            expressions=self.expressions,
            scaling=self.scaling.store(),
            inputs=self.inputs,
            trained=self.trained,
        )

    @classmethod
    def restore(cls, stored: StoredCircuit) -> Self:
        template = checked_template(stored, {*stored.inputs, *stored.trained})
        scaling = Scaling.restore(stored.scaling)
        return cls(template, stored.expressions, stored.inputs, stored.trained, scaling)


def checked_template(
    stored: StoredOwnCircuit | StoredVariational, symbols: Collection[str]
) -> Template:
    """The stored circuit, if its expressions fit it and use only these symbols."""
    template = restore_template(stored.template)
    require(template.readout, "the circuit reads no qubit")
    check_readout(len(template.readout))
    require(len(stored.expressions) == template.n_slots, "the circuit and its angles do not match")
    waiting = list(stored.expressions)
    while waiting:
        if isinstance(part := waiting.pop(), str):
            require(part in symbols, f"an angle has the unlisted symbol {part!r}")
        elif isinstance(part, tuple):
            name, *arguments = part
            require(name in OPERATIONS, f"an angle has the unknown operation {name!r}")
            operation, count = getattr(np, OPERATIONS[name]), len(arguments)
            chained = name in ("Add", "Mul", "Max", "Min") and count > operation.nin
            require(chained or count == operation.nin, f"{name} has {count} arguments")
            waiting += arguments
    return template


def classifying_circuit(options: ModelKeywords, n_classes: int) -> "Normalised":
    """Read the measured bits or, if there are none, the first qubits that the classes need."""
    import_in_turn("qexec.circuit_files.given")
    from pytket.circuit import OpType

    from qexec.circuit_files.given import as_pytket
    from qexec.circuits.boxes import flatten
    from qexec.circuits.classical import unwrap
    from qexec.circuits.recent import recall

    circuit = as_pytket(options.get("circuit"))
    readout, postselect = options.get("readout"), options.get("postselect") or {}
    commands = flatten(circuit)[0] if readout is None and circuit.n_bits else []
    if readout is None and all(unwrap(each).op.type != OpType.Measure for each in commands):
        free = (q for at, q in enumerate(circuit.qubits) if not {at, q} & set(postselect))
        readout = list(free)[: readout_width(n_classes)]
    normal = recall(circuit, readout, postselect).normal
    check_readout(len(normal.requested))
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


def _refuse_lost_columns(trained: tuple[str, ...], train: Dataset) -> None:
    """A symbol that is named after a column must not become a weight."""
    split = {train.feature_name(at).partition("=")[0] for at in train.indicators}
    lost = {name.casefold() for name in split | {name for name, _ in train.left_out}}
    if found := [symbol for symbol in trained if symbol.casefold() in lost]:
        raise InputError(
            f"The symbols {listing(found)} are named after columns of {train.source} that are left "
            "out or hold categories. Name a column of numbers in --features, or rename them."
        )
