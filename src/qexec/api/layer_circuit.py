"""A circuit as a function from inputs and weights to numbers, and its pull-back to both."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from qexec.circuit_files.given import CircuitLike, as_pytket
from qexec.circuit_files.pauli_sums import observed_circuit
from qexec.circuits.expressions import Formulas, symbols_of
from qexec.circuits.normalise import Normalised
from qexec.circuits.recent import recall
from qexec.errors import InputError, listing
from qexec.measurements.request import Batch
from qexec.measurements.tally import Tally
from qexec.models.inputs import Columns, input_columns
from qexec.models.own_circuit import in_natural_order
from qexec.support.arrays import Floats
from qexec.support.limits import MAX_ROWS, check_limit, check_memory, check_readout


@dataclass(frozen=True, eq=False)
class LayerCircuit:
    """All of a layer that does not depend on where it runs."""

    normal: Normalised
    inputs: dict[str, int]
    """Each input symbol's column."""
    trained: tuple[str, ...]

    @classmethod
    def of(cls, circuit: CircuitLike, observables: Any, options: Mapping[str, Any]) -> Self:
        readout, postselect = options.get("readout"), options.get("postselect")
        if observables is None:
            normal = recall(as_pytket(circuit), readout, postselect).normal
            check_readout(len(normal.requested))
        elif readout is None:
            normal = observed_circuit(circuit, observables, postselect).normal
        else:
            raise InputError("Observables name their own qubits. Leave out --readout.")
        from_file = isinstance(circuit, str | os.PathLike)
        inputs = input_columns(normal.symbols, Columns(), options.get("inputs"), from_file)
        return cls(normal, inputs, in_natural_order(set(normal.symbols) - set(inputs)))

    @property
    def n_features(self) -> int:
        return max(self.inputs.values(), default=-1) + 1

    @property
    def n_outputs(self) -> int:
        observed = self.normal.template.observed
        return len(observed) if observed else 1 << len(self.normal.requested)

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if shape[-1:] != (self.n_features,):
            raise InputError(
                f"The input has the shape {shape}, and must be (..., {self.n_features}): this "
                f"circuit's inputs are {listing(self.inputs) or 'none'}. A symbol named x0, x1, "
                "... is an input, unless --inputs lists them. The others are trained."
            )

    def batch(self, rows: Floats, weights: Floats) -> Batch:
        template = self.normal.template
        check_limit(len(rows), MAX_ROWS, "rows")
        what = f"A result of {len(rows):,} rows and {self.n_outputs:,} outputs"
        check_memory(48 * len(rows) * self.n_outputs, what, "Use smaller batches.")
        angles = self._formulas(rows[:, self._columns], weights)
        return Batch((template,), np.zeros(len(rows), np.int32), angles)

    def outputs(self, tally: Tally) -> Floats:
        """(rows, outputs). A row in which nothing survives is taken as a random state."""
        if observed := self.normal.template.observed:
            return np.asarray(observed.values(tally.shares))
        if self.normal.requested == self.normal.template.readout:
            return np.asarray(tally.probabilities)
        outputs = np.zeros((len(tally.counts), self.n_outputs))
        outputs[:, self.normal.outcome_positions] = tally.probabilities
        return outputs

    def in_shares(self, slopes: Floats) -> Floats:
        """The pull-back of `outputs`."""
        observed = self.normal.template.observed
        return observed.in_shares(slopes) if observed else slopes[:, self.normal.outcome_positions]

    def slots_of(self, inputs: bool, weights: bool) -> frozenset[int]:
        """The slots that depend on any input, or any weight, or either."""
        return frozenset().union(*compress(self._slots, (inputs, weights)))

    def in_inputs(self, rows: Floats, weights: Floats, slopes: Floats) -> Floats:
        """From slopes in the angles."""
        found, own = np.zeros_like(rows), rows[:, self._columns]
        np.add.at(found.T, self._columns, self._formulas.pull_back(own, weights, slopes, "row").T)
        return found

    def in_weights(self, rows: Floats, weights: Floats, slopes: Floats) -> Floats:
        """From slopes in the angles."""
        return self._formulas.pull_back(rows[:, self._columns], weights, slopes)

    @cached_property
    def _slots(self) -> list[list[int]]:
        taken = [set(symbols_of(expression)) for expression in self.normal.expressions]
        kinds = set(self.inputs), set(self.trained)
        return [[slot for slot, own in enumerate(taken) if own & kind] for kind in kinds]

    @cached_property
    def _columns(self) -> list[int]:
        return list(self.inputs.values())

    @cached_property
    def _formulas(self) -> Formulas:
        return Formulas(self.normal.expressions, list(self.inputs), self.trained)
