"""`qexec.expect`: the expectation values of Pauli sums, for many rows of symbol values."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Unpack, overload

import numpy as np

from qexec.api.opening import backend_for
from qexec.api.symbol_values import batch_of
from qexec.budget.forecast import Forecast
from qexec.circuit_files.given import CircuitLike
from qexec.circuit_files.pauli_sums import observed_circuit
from qexec.measurements.request import Request, Workload
from qexec.measurements.tally import warn_of_empty_rows
from qexec.options.describing import documented
from qexec.options.keywords import ExpectKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.arrays import Array, is_traced, namespace
from qexec.support.facts import shown_briefly
from qexec.support.limits import check_memory
from qexec.support.randomness import Key


@shown_briefly(lambda found: found.facts)
class ExpectationValues(NamedTuple):
    """What observables gave, row by row."""

    values: Array
    """(rows, observables), conditional on post-selection. NaN where nothing survived."""
    errors: Array
    """Their standard errors, from shots and from any extrapolation; or else zeros."""
    survival: Array
    """(rows,), the share that passed post-selection."""

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        facts = dict(zip(("rows", "observables"), np.shape(self.values), strict=False))
        if is_traced(self):
            return facts
        first = (np.array2string(part[0], precision=4, threshold=8) for part in self[:2])
        return facts | dict(zip(("first_row", "its_errors"), first, strict=True))


@overload
def expect(
    circuit: CircuitLike,
    observables: Any,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[ExpectKeywords],
) -> ExpectationValues: ...
@overload
def expect(
    circuit: CircuitLike,
    observables: Any,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: Literal[True],
    **keywords: Unpack[ExpectKeywords],
) -> Forecast: ...
@overload
def expect(
    circuit: CircuitLike,
    observables: Any,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: bool,
    **keywords: Unpack[ExpectKeywords],
) -> ExpectationValues | Forecast: ...
@documented(ExpectKeywords)
def expect(
    circuit: CircuitLike,
    observables: Any,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: bool = False,
    **keywords: Unpack[ExpectKeywords],
) -> ExpectationValues | Forecast:
    """Measure Pauli sums for each row of values. When exact, JAX can differentiate this.

    `shots` is one row's total, which its measurement settings share. All go in one job.

    Args:
        circuit: A pytket or Qiskit circuit, or the path of a circuit file.
        observables: One or a list. Each is a mapping such as `{"X0 X1": 1.0, "": -1.2}`, a
            `QubitPauliOperator`, a `SparsePauliOp`, or the path of a file of terms.
        values: As for `run`.
    """
    options = parse_keywords(ExpectKeywords, keywords)
    recalled = observed_circuit(circuit, observables, options.get("postselect"))
    batch = batch_of(recalled, values if values is not None else {})
    template, rows = recalled.normal.template, len(batch.shapes)
    assert template.observed
    with backend_for(options, traced=is_traced(batch.angles)) as backend:
        backend.check(batch.templates)
        shots = backend.shots(options.get("shots"), template)
        if dry_run:
            workload = Workload(batch.templates, np.array([rows]), shots)
            return backend.report(backend.setup + backend.forecast(workload), workload)
        what = f"A result of {rows:,} rows and {len(template.observed):,} observables"
        check_memory(48 * rows * template.n_outcomes, what, "Run fewer rows.")
        key = Key(backend.seed(options.get("seed")), "expect")
        tally = backend.measure(Request(batch, shots, key))
    if not is_traced(tally):
        warn_of_empty_rows(tally.empty, "Their values are NaN.")
    found = template.observed.values(tally.shares)
    errors = np.zeros(found.shape) if tally.variances is None else tally.variances**0.5
    if template.postselect:
        lost = namespace(tally).where(tally.empty[:, None], np.nan, 0)
        found, errors = found + lost, errors + lost
    return ExpectationValues(found, errors, tally.survival)
