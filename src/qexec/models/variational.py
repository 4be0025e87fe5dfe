"""A circuit with no inputs, whose symbols are all weights."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np

from qexec.circuits.expressions import Expression, Formulas, is_affine
from qexec.circuits.stored_templates import store_template
from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.formats.table_models import StoredVariational
from qexec.models.model import Encoded, QuantumModel, Rows
from qexec.models.own_circuit import checked_template
from qexec.support.arrays import Array, Floats, Ints, is_traced, sums_at

_NO_INPUTS = np.zeros((1, 0))
# In half-turns. Near the identity gradients are large, and exactly there they often vanish.
_FIRST_SPREAD = 0.03


@dataclass(frozen=True, eq=False)
class VariationalModel(QuantumModel):
    kind = "variational"
    schema = StoredVariational
    template: Template
    expressions: tuple[Expression, ...]
    symbols: tuple[str, ...]
    """In the order of the weights."""

    @property
    def only_row(self) -> Encoded:
        return Encoded((self.template,), Rows(np.zeros(1, np.int32), {}))

    @property
    def n_outcomes(self) -> int:
        return self.template.n_outcomes

    def encode(self, data: Dataset) -> Encoded:
        raise InputError("This circuit was minimised, and takes no data.")

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        return generator.normal(0, _FIRST_SPREAD, len(self.symbols)) / self.leverage

    def angles(self, weights: Array, rows: Rows) -> Array:
        if self._constants is None or is_traced(weights):
            return self._formulas(_NO_INPUTS, weights)
        slots, sources, rates = self.rates
        return self._constants + sums_at(slots, rates * weights[sources], len(self.expressions))

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        if self._constants is None:
            return self._formulas.pull_back(_NO_INPUTS, weights, slopes)
        slots, sources, rates = self.rates
        return sums_at(sources, rates * slopes[0, slots], len(weights))

    def parameters(self, weights: Floats) -> dict[str, float]:
        return dict(zip(self.symbols, weights.tolist(), strict=True))

    @cached_property
    def leverage(self) -> Floats:
        """The most half-turns that a unit of each weight gives any qubit, added in squares.

        Gates that share a weight and a qubit, as a double excitation's eight do, pull together.
        """
        gates = [gate for gate in self.template.gates for angle in gate.angles if angle is None]
        totals = defaultdict[tuple[int, int], float](float)
        for slot, weight, rate in zip(*(part.tolist() for part in self.rates), strict=True):
            for qubit in gates[slot].qubits:
                totals[weight, qubit] = math.hypot(totals[weight, qubit], rate)
        most = np.zeros(len(self.symbols))
        for (weight, _), total in totals.items():
            most[weight] = max(most[weight], total)
        return np.where(most > 0, most, 1.0)

    @cached_property
    def rates(self) -> tuple[Ints, Ints, Floats]:
        """For each mention of a symbol: its slot, its weight, and how fast it turns the slot."""
        places, mentions = {name: at for at, name in enumerate(self.symbols)}, []
        numbers = count()

        def renamed(slot: int, term: Expression) -> Expression:
            if isinstance(term, str):
                mentions.append((slot, places[term]))
                return str(next(numbers))
            if isinstance(term, int | float):
                return term
            return term[0], *(renamed(slot, argument) for argument in term[1:])

        apart = [renamed(slot, expression) for slot, expression in enumerate(self.expressions)]
        formulas = Formulas(apart, (), [*map(str, range(len(mentions)))])
        # Most angles are linear, and any point would do.
        rates = formulas.pull_back(
            _NO_INPUTS, np.full(len(mentions), 0.7), np.ones((1, len(apart)))
        )
        slots, weights = np.array(mentions, int).reshape(-1, 2).T
        return slots, weights, np.where(np.isfinite(rates), rates, 1.0)

    @cached_property
    def _constants(self) -> Floats | None:
        """Of the angles, if all are affine. Then `rates` are the whole model, and far quicker."""
        affine = all(map(is_affine, self.expressions))
        return self._formulas(_NO_INPUTS, np.zeros(len(self.symbols))) if affine else None

    @cached_property
    def _formulas(self) -> Formulas:
        return Formulas(self.expressions, (), self.symbols)

    def store(self) -> StoredVariational:
        return StoredVariational(
            template=store_template(self.template),
            expressions=self.expressions,
            symbols=self.symbols,
        )

    @classmethod
    def restore(cls, stored: StoredVariational) -> Self:
        return cls(
            checked_template(stored, set(stored.symbols)), stored.expressions, stored.symbols
        )
