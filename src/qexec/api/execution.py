"""`qexec.run`: one circuit, for many rows of symbol values."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Unpack, overload

import numpy as np

from qexec.api.opening import backend_for
from qexec.api.symbol_values import batch_of
from qexec.budget.forecast import Forecast
from qexec.circuit_files.given import CircuitLike, as_pytket
from qexec.circuits.normalise import Normalised
from qexec.circuits.recent import recall
from qexec.measurements.request import Request, Workload
from qexec.measurements.tally import Tally, warn_of_empty_rows
from qexec.options.describing import documented
from qexec.options.keywords import RunKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.arrays import Array, is_traced, namespace
from qexec.support.facts import shown_briefly
from qexec.support.limits import check_memory, check_readout
from qexec.support.randomness import Key


@shown_briefly(lambda result: result.facts)
class Result(NamedTuple):
    """What a circuit gave, row by row."""

    probabilities: Array
    """(rows, outcomes), conditional on post-selection. The first readout is the highest bit."""
    survival: Array
    """(rows,), the share that passed post-selection."""
    counts: Array | None
    """(rows, outcomes) surviving shots; `None` when exact."""
    log_survival: Array
    """(rows,), its natural logarithm, which is right even where `survival` underflows."""

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        facts = dict(zip(("rows", "outcomes"), np.shape(self.probabilities), strict=False))
        if is_traced(self):
            return facts
        first = np.array2string(
            self.probabilities[0], precision=4, threshold=8, suppress_small=True
        )
        kept = None if self.counts is None else round(self.counts.sum())
        return facts | {
            "first_row": first,
            "survival": float(self.survival.mean()),
            "kept_shots": kept,
        }


@overload
def run(
    circuit: CircuitLike,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[RunKeywords],
) -> Result: ...
@overload
def run(
    circuit: CircuitLike,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: Literal[True],
    **keywords: Unpack[RunKeywords],
) -> Forecast: ...
@overload
def run(
    circuit: CircuitLike,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: bool,
    **keywords: Unpack[RunKeywords],
) -> Result | Forecast: ...
@documented(RunKeywords)
def run(
    circuit: CircuitLike,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: bool = False,
    **keywords: Unpack[RunKeywords],
) -> Result | Forecast:
    """Execute a circuit once for each row of values. When exact, JAX can differentiate this.

    Args:
        circuit: A pytket or Qiskit circuit, or the path of a circuit file.
        values: Maps each symbol, or its name, to one value per row, or to one number for all rows.
            A tuple of symbols, or a ParameterVector, may map to a (rows, symbols) array. Angles
            are half-turns for pytket, and radians for Qiskit and OpenQASM.
    """
    options = parse_keywords(RunKeywords, keywords)
    recalled = recall(as_pytket(circuit), options.get("readout"), options.get("postselect"))
    normal, batch = recalled.normal, batch_of(recalled, values if values is not None else {})
    check_readout(len(normal.requested))
    rows, outcomes = len(batch.shapes), 1 << len(normal.requested)
    # JAX differentiates after the call returns, so a trace must keep the precision it has.
    with backend_for(options, traced=is_traced(batch.angles)) as backend:
        backend.check(batch.templates)
        shots = backend.shots(options.get("shots"))
        if dry_run:
            workload = Workload(batch.templates, np.array([rows]), shots)
            return backend.report(backend.setup + backend.forecast(workload), workload)
        what = f"A result of {rows:,} rows and {outcomes:,} outcomes"
        check_memory(24 * rows * outcomes, what, "Read fewer qubits, or run fewer rows.")
        request = Request(batch, shots, Key(backend.seed(options.get("seed")), "run"))
        tally = _as_requested(normal, backend.measure(request).physical)
    if not is_traced(tally):
        warn_of_empty_rows(tally.empty)
    return Result(
        tally.probabilities,
        tally.survival,
        None if backend.exact else tally.counts,
        tally.log_survival,
    )


def _as_requested(normal: Normalised, tally: Tally) -> Tally:
    """Put back readout wires that were listed twice, or post-selected as well."""
    if normal.requested == normal.template.readout:
        return tally
    sources = np.full(1 << len(normal.requested), normal.template.n_outcomes)
    sources[normal.outcome_positions] = np.arange(normal.template.n_outcomes)
    counts = namespace(tally.counts).pad(tally.counts, ((0, 0), (0, 1)))[:, sources]
    return tally._replace(counts=counts)
