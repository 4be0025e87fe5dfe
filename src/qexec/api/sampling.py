"""`qexec.sample`: the bits of every shot of one circuit, at any width."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from qexec.api.opening import backend_for
from qexec.api.symbol_values import batch_of
from qexec.backends.mitigation import Mitigated
from qexec.backends.open_backend import DEFAULT_SHOTS, OpenBackend
from qexec.budget.forecast import Forecast, expected_survival
from qexec.budget.usage import Usage
from qexec.circuit_files.given import CircuitLike, as_pytket
from qexec.circuits.recent import recall
from qexec.errors import InputError
from qexec.measurements.request import Batch, Request, Workload
from qexec.measurements.shot_bits import ShotBits
from qexec.options.describing import documented
from qexec.options.keywords import RunKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.arrays import is_traced, row_blocks
from qexec.support.facts import shown_briefly
from qexec.support.limits import MAX_READOUT_QUBITS, check_memory
from qexec.support.randomness import Key

_OUTCOMES_PER_REQUEST = 1 << 24


@shown_briefly(lambda shots: shots.facts)
class Shots(NamedTuple):
    """Every shot of a circuit, row by row. Within a row they are in random order."""

    bits: NDArray[np.uint8]
    """(rows, shots, readout qubits), each 0 or 1."""
    kept: NDArray[np.bool_]
    """(rows, shots): which passed post-selection."""

    @property
    def facts(self) -> dict[str, Any]:
        """The figures worth printing."""
        facts = dict(zip(("rows", "shots", "readout_qubits"), self.bits.shape, strict=True))
        return facts | {"kept_shots": int(self.kept.sum())}


@overload
def sample(
    circuit: CircuitLike,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[RunKeywords],
) -> Shots: ...
@overload
def sample(
    circuit: CircuitLike,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: Literal[True],
    **keywords: Unpack[RunKeywords],
) -> Forecast: ...
@overload
def sample(
    circuit: CircuitLike,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: bool,
    **keywords: Unpack[RunKeywords],
) -> Shots | Forecast: ...
@documented(RunKeywords)
def sample(
    circuit: CircuitLike,
    values: Mapping[Any, Any] | None = None,
    *,
    dry_run: bool = False,
    **keywords: Unpack[RunKeywords],
) -> Shots | Forecast:
    """Take shots of a circuit for each row of values. An exact backend draws them.

    Args:
        circuit: A pytket or Qiskit circuit, or the path of a circuit file.
        values: As for `run`.
    """
    options: dict[str, Any] = dict(parse_keywords(RunKeywords, keywords))
    recalled = recall(as_pytket(circuit), options.get("readout"), options.get("postselect"))
    normal, batch = recalled.normal, batch_of(recalled, values if values is not None else {})
    if is_traced(batch.angles):
        raise InputError("Shots cannot be drawn inside jax.jit, jax.grad or jax.vmap. Use `run`.")
    # Post-selected wires are simply read, so that a shot that fails still has its bits.
    wires, selected = normal.template.measured, dict(normal.template.postselect)
    template = replace(normal.template, readout=wires, postselect=())
    batch, rows, asked = batch._replace(templates=(template,)), len(batch.shapes), None
    if getattr(options.get("backend"), "exact", False):
        asked = options.pop("shots", None)
    elif options.get("backend", "qujax") == "qujax":
        options.setdefault("shots", DEFAULT_SHOTS)
    _refuse_mitigation(options)
    with backend_for(options) as backend:
        blocks = _checked_blocks(backend, batch)
        shots = backend.shots(options.get("shots")) or asked or DEFAULT_SHOTS
        what = f"A result of {rows * shots:,} shots of {len(wires):,} bits"
        check_memory(rows * shots * (3 * len(wires) + 32), what, "Take fewer shots or rows.")
        if dry_run:
            sizes = (Workload((template,), np.array([b.stop - b.start]), shots) for b in blocks)
            whole = Workload((template,), np.array([rows]), shots)
            survival = expected_survival([normal.template], whole.rows)
            total = sum(map(backend.forecast, sizes), Usage())
            return backend.report(total, whole, expected_survival=survival)
        seed, parts = backend.seed(options.get("seed")), list[Any]()
        for at, block in enumerate(blocks):
            key, own = Key(seed, "sample", at), batch.take(np.arange(block.start, block.stop))
            wanted = ShotBits(template, shots, key)
            parts.append(backend.measure(Request(own, backend.shots(shots), key, wanted)))
        bits = np.concatenate(parts)
        column = {wire: at for at, wire in enumerate(wires)}
        kept = (bits[..., [column[wire] for wire in selected]] == [*selected.values()]).all(2)
        return Shots(bits[..., [column[wire] for wire in normal.requested]].view(np.uint8), kept)


def _refuse_mitigation(options: Mapping[str, Any]) -> None:
    held = getattr(options.get("backend"), "backend", None)
    implied = getattr(options.get("backend"), "zne", False)  # That is refused by its own name.
    if options.get("mitigate_readout") or (isinstance(held, Mitigated) and not implied):
        raise InputError(
            "--mitigate-readout corrects averages, and cannot correct single shots. Leave it out."
        )


def _checked_blocks(backend: OpenBackend, batch: Batch) -> list[slice]:
    """The rows of each request. There is one, unless shots are drawn from all probabilities."""
    template, rows = batch.templates[0], len(batch.shapes)
    if not template.readout:
        raise InputError("The circuit measures nothing. Read at least one qubit.")
    lists_outcomes = backend.exact or backend.name == "qujax"
    if lists_outcomes and len(template.readout) > MAX_READOUT_QUBITS:
        raise InputError(
            f"{backend.name} draws shots from every outcome's probability, so it reads at most "
            f"{MAX_READOUT_QUBITS} qubits, not {len(template.readout):,}. "
            "Use --backend aer, or a device."
        )
    backend.check(batch.templates)
    if not lists_outcomes:
        return [slice(0, rows)]
    what = f"Drawing from {template.n_outcomes:,} outcomes"
    check_memory(48 * template.n_outcomes, what, "Use --backend aer, or read fewer qubits.")
    return row_blocks(rows, max(_OUTCOMES_PER_REQUEST // template.n_outcomes, 1))
