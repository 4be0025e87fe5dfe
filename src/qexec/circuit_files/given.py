"""Whatever a user gives as a circuit, as a pytket circuit."""

import hashlib
import os
import pickle
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeAlias

from pytket.circuit import Circuit

from qexec.circuits.recent import settled
from qexec.errors import InputError
from qexec.support.caching import Recent
from qexec.support.files import PathLike, read_text
from qexec.support.imports import import_in_turn
from qexec.support.limits import MAX_CIRCUIT_BYTES
from qexec.support.qiskit_objects import is_qiskit

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

CircuitLike: TypeAlias = "Circuit | QuantumCircuit | PathLike"

_BYTES_PER_GATE, _BYTES_PER_CIRCUIT = 2 << 10, 8 << 10
_converted = Recent(64, lambda circuit: _BYTES_PER_CIRCUIT + _BYTES_PER_GATE * circuit.n_gates)


def as_pytket(circuit: CircuitLike) -> Circuit:
    """A pytket circuit, a Qiskit circuit or a file's, as `normalise` and `recall` take it.

    The same content is converted only once, so the result is shared and must not be changed.
    """
    if isinstance(circuit, Circuit):
        return circuit
    if isinstance(circuit, str | os.PathLike):
        text = read_text(circuit, MAX_CIRCUIT_BYTES)
        parse = import_in_turn("qexec.circuit_files.reading").parse_circuit
        return _once(hashlib.blake2b(text.encode()).digest(), lambda: parse(text, str(circuit)))
    if is_qiskit(circuit, "QuantumCircuit"):
        convert = import_in_turn("qexec.circuit_files.from_qiskit").from_qiskit
        return _once(_content(circuit), lambda: convert(circuit))
    raise InputError(
        "A circuit is a pytket Circuit, a Qiskit QuantumCircuit or the path of a circuit file, "
        f"not {type(circuit).__name__}."
    )


def _once(content: Hashable, convert: Callable[[], Circuit]) -> Circuit:
    return _converted.recall(content, lambda: settled(convert()))


def _content(circuit: Any) -> Hashable:
    """Qiskit's `==` will not do: it compares angles only roughly, and not how gates are made."""
    steps = [(step.qubits, step.clbits, *_operation(step)) for step in circuit.data]
    return tuple(circuit.qubits), tuple(circuit.clbits), str(circuit.global_phase), *steps


def _operation(step: Any) -> tuple[Hashable, ...]:
    if step.is_standard_gate():
        # The text alone cannot tell a parameter named `a - b` from the difference.
        names = (each.name for angle in step.params for each in getattr(angle, "parameters", ()))
        return step.name, *map(str, step.params), frozenset(names)
    try:
        return (hashlib.blake2b(pickle.dumps(step.operation)).digest(),)
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return (object(),)  # It holds a local class or function, so it is converted every time.
