"""`qexec.minimize`: VQE, QAOA, and any cost of one circuit's outcomes."""

import os
import time
from pathlib import Path
from typing import Any, Literal, Unpack, overload

import numpy as np

from qexec.api.beginning import Beginning, begin, first_weights, name_of_start, new_folder
from qexec.api.loading import load_trained
from qexec.api.minimised import Minimised
from qexec.api.runs import Run
from qexec.api.trained import Trained
from qexec.budget.forecast import Forecast
from qexec.circuit_files.given import CircuitLike, as_pytket
from qexec.circuit_files.pauli_sums import observed_circuit
from qexec.circuits.recent import recall
from qexec.datasets.values import read_values
from qexec.errors import InputError
from qexec.models.own_circuit import in_natural_order
from qexec.models.variational import VariationalModel
from qexec.options.describing import documented
from qexec.options.keywords import FitKeywords, MinimizeKeywords
from qexec.options.parsing import only, parse_keywords
from qexec.support.limits import check_readout
from qexec.support.randomness import Key


@overload
def minimize(
    circuit: CircuitLike,
    observables: Any = None,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[MinimizeKeywords],
) -> Run[Minimised]: ...
@overload
def minimize(
    circuit: CircuitLike,
    observables: Any = None,
    *,
    dry_run: Literal[True],
    **keywords: Unpack[MinimizeKeywords],
) -> Forecast: ...
@overload
def minimize(
    circuit: CircuitLike,
    observables: Any = None,
    *,
    dry_run: bool,
    **keywords: Unpack[MinimizeKeywords],
) -> Run[Minimised] | Forecast: ...
@documented(MinimizeKeywords)
def minimize(
    circuit: CircuitLike,
    observables: Any = None,
    *,
    dry_run: bool = False,
    **keywords: Unpack[MinimizeKeywords],
) -> Run[Minimised] | Forecast:
    """Find the values of a circuit's symbols that minimise an observable, or a `cost` of your own.

    `run.minimum` is measured afresh at `run.parameters`. Without `out` nothing is written, unless
    the backend may be a paid one.

    Args:
        circuit: A pytket or Qiskit circuit, or the path of a circuit file.
        observables: As for `expect`. A list of several needs a `cost`.

    Raises:
        BudgetError: At a cap. `resume` continues the run under a higher one.
    """
    began, given = time.monotonic(), parse_keywords(MinimizeKeywords, keywords)
    model, init = _model(circuit, observables, given), given.get("init")
    start = _earlier(init, model.symbols)
    if start is None:
        weights = model.initial_weights(Key(given.get("seed") or 0, "weights").generator())
    else:
        weights = first_weights(
            getattr(start, "parameters", start), len(model.symbols), model.symbols
        )
    if not np.isfinite(model.angles(weights, model.only_row.rows)).all():
        raise InputError("At the first values, an angle is NaN or infinite. Give others by --init.")
    trained = Minimised(model, weights, cost="function" if "cost" in given else "energy")
    source = os.fspath(circuit) if isinstance(circuit, str | os.PathLike) else "circuit"
    about: dict[str, Any] = {
        "data": source,
        "builtin": False,
        "sample": {},
        "init": name_of_start(init),
    }
    with new_folder(given, Path(source).stem, dry_run) as folder:
        options, fine_tuning = only(FitKeywords, given), isinstance(start, Trained)
        call = Beginning(options, given, folder, about, began, dry_run, fine_tuning)
        return begin(trained, {"train": trained.split}, call)


def _model(circuit: CircuitLike, observables: Any, given: MinimizeKeywords) -> VariationalModel:
    selected = given.get("postselect")
    if observables is not None:
        if given.get("readout") is not None:
            raise InputError("An observable names its own qubits. Leave out --readout.")
        normal = observed_circuit(circuit, observables, selected).normal
        if (count := len(normal.template.observed or ())) > 1 and "cost" not in given:
            raise InputError(
                f"There are {count} observables. Add them up, or give a cost= of them."
            )
    elif "cost" in given:
        normal = recall(as_pytket(circuit), given.get("readout"), selected).normal
        check_readout(len(normal.requested))
        if normal.requested != normal.template.readout or not normal.requested:
            raise InputError("--readout must list distinct qubits that are not post-selected.")
    else:
        raise InputError("There is nothing to minimise. Give an observable, or a cost= function.")
    if not normal.symbols:
        raise InputError("The circuit has no symbols to vary. Use qexec.expect to measure it.")
    return VariationalModel(normal.template, normal.expressions, in_natural_order(normal.symbols))


def _earlier(init: Any, symbols: tuple[str, ...]) -> Any:
    """An earlier run's result, or values, from whichever `init` is."""
    if not isinstance(init, str | os.PathLike):
        return init.model if isinstance(init, Run) else init
    if Path(init).is_dir() or Path(init).suffix == ".json":
        return load_trained(init)
    columns = read_values(init, symbols)
    if (rows := len(columns[symbols[0]])) != 1:
        raise InputError(f"{init} has {rows:,} rows of values, and --init takes one.")
    return {name: column[0] for name, column in columns.items()}
