"""Circuits that were run lately, recognised by content, since a circuit or its boxes can change."""

import hashlib
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from pytket.circuit import Circuit

from qexec.circuits.diagram_outputs import attached_to
from qexec.circuits.expressions import Expression, Formulas
from qexec.circuits.normalise import Normalised, normalise
from qexec.support.caching import Recent
from qexec.support.limits import MAX_READOUT_QUBITS

_BYTES_PER_TERM, _BYTES_PER_ENTRY = 160, 4 << 10


class Recalled(NamedTuple):
    """A normalised circuit, with what finds its formulas again and what sizes them."""

    normal: Normalised
    key: Hashable
    n_terms: int

    @property
    def n_bytes(self) -> int:
        template = self.normal.template
        listed = self.normal.requested != template.readout
        positions = 8 * template.n_outcomes * listed * (len(template.readout) <= MAX_READOUT_QUBITS)
        return _BYTES_PER_ENTRY + template.memo.n_bytes + _BYTES_PER_TERM * self.n_terms + positions

    def formulas(self, per_row: tuple[str, ...], shared: tuple[str, ...]) -> Formulas:
        """The circuit's angles as a function of these symbols."""

        def make() -> tuple[Formulas, int]:
            n_bytes = _BYTES_PER_ENTRY + 2 * _BYTES_PER_TERM * self.n_terms
            return Formulas(self.normal.expressions, per_row, shared), n_bytes

        return _formulas.recall((self.key, per_row, shared), make)[0]


_circuits = Recent(64, lambda recalled: recalled.n_bytes)
_formulas = Recent(64, lambda sized: sized[1])


def recall(circuit: Circuit, readout: Any, postselect: Any) -> Recalled:
    """`normalise`, but quick when the same content comes again."""
    readout = readout if readout is None or np.ndim(readout) == 0 else list(readout)
    key = _content(circuit), repr((readout, postselect))

    def make() -> Recalled:
        normal = normalise(circuit, readout, postselect)
        return Recalled(normal, key, sum(map(_n_terms, normal.expressions)) + len(normal.symbols))

    return _circuits.recall(key, make)


def settled(circuit: Circuit) -> Circuit:
    """Mark a circuit that nobody will change, so that `recall` need not read its content."""
    vars(circuit)["qexec_token"] = object()
    return circuit


def _content(circuit: Circuit) -> Hashable:
    """`Circuit.__eq__` will not do: it compares boxes by id, and angles only to 1e-11."""
    if "qexec_token" in vars(circuit):
        token: Hashable = vars(circuit)["qexec_token"]
        return token
    # The JSON alone cannot tell a symbol named `E` or `a - b` from the constant or the difference.
    names = sorted(symbol.name for symbol in circuit.free_symbols())
    text = f"{circuit.to_json()}{names}{attached_to(circuit)}"
    return hashlib.blake2b(text.encode()).digest()


def _n_terms(expression: Expression) -> int:
    return 1 if isinstance(expression, str | int | float) else sum(map(_n_terms, expression))
