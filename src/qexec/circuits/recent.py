"""Circuits that were run lately, recognised by content, since a circuit or its boxes can change."""

import hashlib
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from pytket.circuit import Circuit

from qexec.circuits.diagrams import attached_to
from qexec.circuits.expressions import Expression, Formulas
from qexec.circuits.normalise import Normalised, normalise

_KEPT_BYTES = 64 << 20
_BYTES_PER_TERM, _BYTES_PER_ENTRY = 160, 4 << 10


class Recalled(NamedTuple):
    normal: Normalised
    key: Hashable
    n_terms: int

    def formulas(self, per_row: tuple[str, ...], shared: tuple[str, ...]) -> Formulas:
        return _formulas(self, per_row, shared)[0]


def _bounded(n_bytes: int) -> int:
    """One that would not fit is kept alone, because the largest gain most from being kept."""
    return min(n_bytes + _BYTES_PER_ENTRY, _KEPT_BYTES)


def _size(recalled: Recalled) -> int:
    normal, template = recalled.normal, recalled.normal.template
    positions = 8 * template.n_outcomes * (normal.requested != template.readout)
    return _bounded(template.memo.n_bytes + _BYTES_PER_TERM * recalled.n_terms + positions)


def recall(circuit: Circuit, readout: Any, postselect: Any) -> Recalled:
    """`normalise`, but quick when the same content comes again."""
    readout = readout if readout is None or np.ndim(readout) == 0 else list(readout)
    return _recalled((_content(circuit), repr((readout, postselect))), circuit, readout, postselect)


def _content(circuit: Circuit) -> Hashable:
    """`Circuit.__eq__` will not do: it compares boxes by id, and angles only to 1e-11."""
    if not isinstance(circuit, Circuit):
        return None
    # The JSON alone cannot tell a symbol named `E` or `a - b` from the constant or the difference.
    names = sorted(symbol.name for symbol in circuit.free_symbols())
    text = f"{circuit.to_json()}{names}{attached_to(circuit)}"
    return hashlib.blake2b(text.encode()).digest()


@cached(LRUCache(_KEPT_BYTES, _size), lambda key, *_: key, threading.Lock())
def _recalled(key: Hashable, circuit: Circuit, readout: Any, postselect: Any) -> Recalled:
    normal = normalise(circuit, readout, postselect)
    return Recalled(normal, key, sum(map(_n_terms, normal.expressions)) + len(normal.symbols))


@cached(
    LRUCache(_KEPT_BYTES, lambda entry: entry[1]),
    lambda recalled, *names: (recalled.key, *names),
    threading.Lock(),
)
def _formulas(
    recalled: Recalled, per_row: tuple[str, ...], shared: tuple[str, ...]
) -> tuple[Formulas, int]:
    formulas = Formulas(recalled.normal.expressions, per_row, shared)
    return formulas, _bounded(2 * _BYTES_PER_TERM * recalled.n_terms)


def _n_terms(expression: Expression) -> int:
    return 1 if isinstance(expression, str | int | float) else sum(map(_n_terms, expression))
