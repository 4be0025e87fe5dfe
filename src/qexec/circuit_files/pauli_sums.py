"""Whatever users give as observables, checked against a circuit."""

import cmath
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytket.circuit import Qubit
from pytket.pauli import QubitPauliString

from qexec.circuit_files.given import CircuitLike, as_pytket
from qexec.circuit_files.pauli_terms import Factors, Term, factors_of, is_product, read_terms
from qexec.circuits.observables import Observables, PauliSum, Product
from qexec.circuits.recent import Recalled, recall
from qexec.errors import InputError, listing
from qexec.support.imports import import_in_turn

# An imaginary part below this share of the largest weight is rounding error.
_ROUNDING = 1e-9
_TYPED_TERMS = re.compile(r"(?=.*[IXYZ])[-+*.\s0-9IXYZ]+")


def observed_circuit(circuit: CircuitLike, given: Any, postselect: Any) -> Recalled:
    """A circuit whose template measures one observable, or each of a list."""
    laid_out, circuit = getattr(circuit, "layout", None) is not None, as_pytket(circuit)
    if not (each := list(given) if isinstance(given, list | tuple) else [given]):
        raise InputError("The list of observables is empty.")
    names = [f"Observable {at}" if len(each) > 1 else "The observable" for at in range(len(each))]
    positions = {qubit: at for at, qubit in enumerate(circuit.qubits)}
    for one, name in zip(each, names, strict=True):
        if laid_out and (width := getattr(one, "num_qubits", len(positions))) != len(positions):
            raise InputError(
                f"{name} has {width} qubits, but transpiling spread the circuit over "
                f"{len(positions)}. Give its apply_layout(circuit.layout), or the circuit as it "
                "was before transpiling."
            )
    sums = [_summed(_terms(*pair), positions) for pair in zip(each, names, strict=True)]
    observed, qubits = Observables.of(sums)
    recalled = recall(circuit, qubits, postselect)
    normal = recalled.normal
    pairs = zip(qubits, normal.requested, strict=True)
    if fixed := [qubit for qubit, wire in pairs if wire not in normal.template.readout]:
        raise InputError(
            f"The observable acts on the post-selected qubits {listing(fixed)}, whose values are "
            "fixed. Leave them out of it."
        )
    template = replace(normal.template, observed=observed)
    return recalled._replace(normal=replace(normal, template=template))


def _terms(given: Any, name: str) -> Iterable[Term]:
    if isinstance(given, QubitPauliString) or (isinstance(given, str) and is_product(given)):
        given = {given: 1.0}
    elif isinstance(given, str) and _TYPED_TERMS.fullmatch(given) and not _exists(given):
        raise InputError(
            f"{name}, {given[:80]!r}, is neither a file nor one Pauli product. Write each letter "
            "with its qubit's position, as in 'X0 Z2'. For a sum, give a mapping such as "
            "{'X0 Z2': 0.5, 'Z1': 1.0}, or a file with a term on each line."
        )
    elif isinstance(given, str | os.PathLike):
        return read_terms(given)
    elif type(given).__module__.startswith("qiskit."):
        return _from_qiskit(given, name)
    elif hasattr(given, "get_dict"):
        given = given.get_dict()
    if not isinstance(given, Mapping):
        raise InputError(
            f"{name} is a {type(given).__name__}. Give a mapping such as {{'X0 X1': 0.5}}, a "
            "QubitPauliOperator, a SparsePauliOp or a file."
        )
    return [(_factors(key, name), weight, name) for key, weight in given.items()]


def _exists(path: str) -> bool:
    return os.path.exists(path)  # noqa: PTH110  # Path's raises for a text too long to be a name.


def _factors(key: Any, name: str) -> Factors:
    if isinstance(key, QubitPauliString):
        return [(qubit, pauli.name) for qubit, pauli in key.map.items()]
    return factors_of(str(key), name)


def _from_qiskit(given: Any, name: str) -> list[Term]:
    info = import_in_turn("qiskit.quantum_info")
    if isinstance(given, info.SparseObservable):
        given = info.SparsePauliOp.from_sparse_observable(given)
    if not isinstance(given, info.SparsePauliOp | info.Pauli):
        raise InputError(f"{name} is a {type(given).__name__}. Make it a SparsePauliOp.")
    terms = info.SparsePauliOp(given).to_sparse_list()
    return [([*zip(on, letters, strict=True)], weight, name) for letters, on, weight in terms]


def _summed(terms: Iterable[Term], positions: Mapping[Qubit, int]) -> PauliSum:
    totals, places = defaultdict[Product, complex](complex), {}
    for factors, weight, where in terms:
        product = _product(factors, positions, where)
        totals[product], places[product] = totals[product] + _number(weight, where), where
    largest = max(map(abs, totals.values()), default=0.0)
    for product, total in totals.items():
        text = " ".join(f"{letter}{qubit}" for qubit, letter in product)
        if not cmath.isfinite(total * len(totals)):
            raise InputError(f"{places[product]}: the weight of {text!r} is not finite.")
        if abs(total.imag) > _ROUNDING * largest:
            raise InputError(
                f"{places[product]}: {text!r} has the weight {total}, so the sum is not Hermitian. "
                "Measure its real and imaginary parts as two observables."
            )
    return {product: total.real for product, total in totals.items()}


def _product(factors: Sequence[Any], positions: Mapping[Qubit, int], where: str) -> Product:
    letters: dict[int, str] = {}
    for qubit, letter in factors:
        if letter == "I":
            continue
        at = positions.get(qubit) if isinstance(qubit, Qubit) else qubit
        if at is None or at >= len(positions):
            raise InputError(
                f"{where} names qubit {qubit}, which the circuit lacks. It has "
                f"{listing(positions)}, at positions 0 to {len(positions) - 1}."
            )
        if at in letters or letter not in ("X", "Y", "Z"):
            raise InputError(f"{where}: give qubit {qubit} one of X, Y and Z, once in a product.")
        letters[at] = letter
    return tuple(sorted(letters.items()))


def _number(weight: Any, where: str) -> complex:
    try:
        return complex(weight + 0)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{where}: the weight {str(weight)[:80]!r} is not a number.") from None
