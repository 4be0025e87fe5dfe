"""Fingerprints that say whether an earlier sweep's runs can stand in for new ones."""

import hashlib
import json
import secrets
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pytket.circuit import Circuit, Qubit

from qexec.api.classifier import Classifier
from qexec.api.regressor import Regressor
from qexec.circuit_files.given import as_pytket
from qexec.datasets.dataset import Dataset
from qexec.support.qiskit_objects import is_qiskit

_FIRST_FIELDS = "inputs", "labels", "feature_names", "label_name", "source", "lines", "lexicon"


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(_plain(content)).encode()).hexdigest()


def _coding(model: Classifier | Regressor) -> list[str]:
    """Models that were stored without one keep their digest."""
    return [model.coding.store().model_dump_json()] if any(model.coding) else []


def _is_set(value: Any) -> bool:
    return isinstance(value, np.ndarray) or bool(value)


def _plain(value: Any) -> Any:
    """What cannot be compared, such as a function, never equals what an earlier sweep used."""
    if isinstance(value, getattr(sys.modules.get("jax"), "Array", ())):
        value = np.asarray(value)
    value = as_pytket(value) if is_qiskit(value, "QuantumCircuit") else value
    match value:
        case None | str() | int() | float() | complex() | Qubit() | range():
            return repr(value)
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case Mapping():
            return {str(key): _plain(value[key]) for key in sorted(value, key=str)}
        case list() | tuple():
            return [*map(_plain, value)]
        case np.ndarray() | np.generic():
            array = np.asarray(value)
            exact = array.dtype.str, array.shape, array.tobytes()
            return _plain(array.tolist() if array.dtype == object else exact)
        case Dataset():
            # A field that is unset is left out, unless the first sweeps' digests had it.
            own = vars(replace(value, source="", lines=None, encoding=None, left_out=()))
            return _plain({k: v for k, v in own.items() if k in _FIRST_FIELDS or _is_set(v)})
        case Regressor():
            return _plain([value.model.to_json(), value.weights, value.scaling, *_coding(value)])
        case Classifier():
            # Sweeps from a model of format 1 keep their digest, and so can be continued.
            own_map = [] if value.outcome_map == "modulo" else [value.outcome_map]
            return _plain(
                [value.model.to_json(), value.weights, value.classes, *own_map, *_coding(value)]
            )
        case Circuit():
            return _plain(value.to_dict())
    if hasattr(value, "noise_instructions"):  # Aer's NoiseModel, whose errors have random ids.
        return _plain([error | {"id": None} for error in value.to_dict()["errors"]])
    return secrets.token_hex()
