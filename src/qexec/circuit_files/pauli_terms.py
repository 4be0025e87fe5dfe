"""Pauli terms as text: `X0 X1` alone, and files with a weight and a product on each line."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from pytket.circuit import Qubit

from qexec.errors import InputError
from qexec.support.files import PathLike, read_text
from qexec.support.limits import MAX_CIRCUIT_BYTES

Factors: TypeAlias = list[tuple[int | Qubit, str]]
"""Qubits, by position or by name, with their letters."""
Term: TypeAlias = tuple[Factors, Any, str]
"""A product, its weight, and where it stands, for messages."""

_FACTOR = r"([IXYZ])_?([0-9]{1,9})"
_PRODUCT = re.compile(rf"I|(?:{_FACTOR}(?![0-9])[\s*,;]*+)*+", re.IGNORECASE)
_LINE = re.compile(r"(?P<weight>[^IXYZ\[]*)(?P<product>.*)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_AROUND = " \t*,;\"'\N{NO-BREAK SPACE}"


def is_product(text: str) -> bool:
    return bool(_PRODUCT.fullmatch(text.strip()))


def factors_of(text: str, where: str) -> Factors:
    if not is_product(text):
        raise InputError(
            f"{where}: {text[:80]!r} is no Pauli product. Write each letter with its qubit's "
            "position, as in 'X0 Z2'."
        )
    return [(int(qubit), letter) for letter, qubit in re.findall(_FACTOR, text.upper())]


def read_terms(path: PathLike) -> list[Term]:
    """From lines such as `0.5 X0 X1`, or the JSON of a mapping or a `QubitPauliOperator`."""
    text = read_text(path, MAX_CIRCUIT_BYTES)
    is_json = re.match(r"\s*(\[\s*[\]{]|{)", text)
    if not (terms := list((_from_json if is_json else _from_lines)(text, str(path)))):
        raise InputError(f"{path} has no terms. Write one on each line, such as: 0.5 X0 X1")
    return terms


def _from_lines(text: str, source: str) -> Iterator[Term]:
    for number, line in enumerate(text.splitlines(), 1):
        # OpenFermion prints a term as `0.5 [X0 X1] +`.
        if line := line.partition("#")[0].strip(_AROUND).removesuffix("+"):
            where, parts = f"{source}, line {number}", _LINE.fullmatch(line)
            assert parts
            weight = _weight(parts["weight"].strip(_AROUND), bool(parts["product"]), where)
            yield factors_of(parts["product"].strip(_AROUND + "[]"), where), weight, where


def _weight(text: str, has_product: bool, where: str) -> complex:
    text = re.sub(r"^([-+])\s+", r"\1", text.replace("\N{MINUS SIGN}", "-"))
    if _THOUSANDS.fullmatch(text):
        raise InputError(f"{where}: the comma in {text!r} could mean two things. Use a point.")
    try:
        return complex(text.replace(",", ".") + "1" * (has_product and text in ("", "+", "-")))
    except ValueError:
        raise InputError(
            f"{where}: {text[:80]!r} is no weight. Write one term on each line, such as: 0.5 X0 X1"
        ) from None


def _from_json(text: str, source: str) -> Iterator[Term]:
    """pytket's own reader would evaluate a symbolic weight."""
    try:
        if text.lstrip().startswith("{"):
            for product, weight in json.loads(text, object_pairs_hook=list):
                yield factors_of(product, source), weight, source
            return
        for number, term in enumerate(json.loads(text), 1):
            weight = term["coefficient"]
            factors: Factors = [(Qubit(*unit), letter) for unit, letter in term["string"]]
            weight = complex(*weight) if isinstance(weight, list) else complex(weight)
            yield factors, weight, f"{source}, term {number}"
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{source} is not the JSON of a QubitPauliOperator with numbers for weights "
            f"({type(error).__name__}: {str(error)[:80]}). Write it from the operator's to_list()."
        ) from None
