"""Exact simulation, or shots drawn from its probabilities, on either engine."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from qexec.backends.last_turns import runs_of
from qexec.backends.simulator import Simulator, Task, in_blocks, is_sparse
from qexec.circuits.angles import reduced
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.kinds import Reading
from qexec.measurements.request import Batch, Request
from qexec.measurements.samples import Samples
from qexec.measurements.tally import Tally, gather, sample
from qexec.simulation import native
from qexec.simulation.native import Simulated
from qexec.simulation.planning import NARROW_BITS_WITH_MANY_ROWS, plan_of
from qexec.simulation.rounding import LEAST_KEPT_IN_FLOAT32, settled, without_rounding_noise
from qexec.simulation.threads import thread_count
from qexec.support.arrays import (
    Floats,
    Ints,
    is_traced,
    jax_uses_float64,
    pad_to,
    round_up,
    row_blocks,
)
from qexec.support.forks import check_jax_usable
from qexec.support.imports import import_in_turn

# Blocks bound the memory and the wait for Ctrl-C, and are what Dask shares out.
_BLOCK_AMPLITUDES = 1 << 20
_MOST_BLOCK_ROWS = 1 << 13
_FEW_OUTCOMES = 8
_MOST_QUBITS_OF_A_STATE = 24


class QujaxBackend(Simulator):
    name = "qujax"

    def __init__(
        self, exact: bool = True, float64: bool | None = None, native: bool = True
    ) -> None:
        self.exact, self._asked_float64, self.native = exact, float64, native

    @property
    def float64(self) -> bool:
        return jax_uses_float64() if self._asked_float64 is None else self._asked_float64

    @property
    def signature(self) -> Hashable:
        """A subclass may hold anything, and change at will."""
        return (self._asked_float64, self.native) if type(self) is QujaxBackend else None

    @property
    def reads_phases(self) -> bool:
        return self.exact and type(self) is QujaxBackend

    @property
    def most_qubits_of_a_state(self) -> int:
        return _MOST_QUBITS_OF_A_STATE if type(self) is QujaxBackend else 0

    def check(self, templates: Sequence[Template]) -> None:
        engine, float64 = native if self.native else _qujax_engine(), self.float64
        for template in templates:
            try:
                engine.check_fits(template, float64)
            except InputError as error:
                if self.exact:
                    raise
                raise InputError(f"{error} Shallow circuits fit on --backend aer.") from None

    def run(self, request: Request) -> Reading:
        batch = request.batch
        if not is_traced(batch.shapes, batch.angles):
            return super().run(request)
        if self.float64 != jax_uses_float64():
            raise InputError(
                "Inside JAX's transformations, --precision must be JAX's own. "
                f"Call them under `with jax.enable_x64({self.float64}):`."
            )
        return self._traced(batch)

    @property
    def has_adjoint(self) -> bool:
        """Whether `simulate` gives its gradients. A subclass may change what running means."""
        return type(self) is QujaxBackend and self.exact and self.native

    def simulate(
        self, batch: Batch, cotangent: Floats | None = None, conditional: bool = False
    ) -> Simulated:
        """On the native engine, with the arguments of `native.simulate`."""
        return settled(batch, self.float64, cotangent, conditional)

    def _traced(self, batch: Batch) -> Tally:
        if not self.native:
            return Tally(without_rounding_noise(_qujax_engine().joint_probabilities(batch), batch))
        tally: Tally = import_in_turn("qexec.simulation.in_jax").traced_tally(batch)
        return tally

    def tasks(self, request: Request) -> list[Task]:
        templates, shapes, angles, _ = request.batch
        if self.native:
            bits = max(plan_of(template).bits for template in templates)
        else:
            bits = max(self.rewrite(template).template.n_qubits for template in templates)
        size = min(max(_BLOCK_AMPLITUDES >> bits, 1), _MOST_BLOCK_ROWS)
        # Only there is the layout, and so the rounding, the same for any number of rows.
        size *= thread_count() if self.native and bits > NARROW_BITS_WITH_MANY_ROWS else 1
        simulate = partial(_natively if self.native else _by_qujax, float64=self.float64)
        if is_sparse(request):
            groups = request.batch.by_template()
            return in_blocks(
                request, ((partial(_drawn, simulate, t), r, a, size) for t, r, a in groups)
            )
        shapes, angles = np.asarray(shapes), np.asarray(angles)
        blocks = (Batch(templates, shapes[at], angles[at]) for at in row_blocks(len(shapes), size))
        return [partial(simulate, block) for block in blocks]

    def joined(self, request: Request, parts: list[Any]) -> Reading:
        if isinstance(parts[0], Samples):
            return parts
        tally, (batch, shots, key, _) = Tally.join(parts), request
        if self.exact or batch.templates[0].amplitudes:
            return tally
        lossless = np.array([not template.postselect for template in batch.templates])
        counts = sample(tally.joint, shots, key.generator(), lossless[batch.shapes])
        return Tally(counts, np.full(len(counts), shots))


def tally_of(batch: Batch, found: Simulated) -> Tally:
    # NumPy is slow to sum along a short last axis.
    joint = np.asfortranarray(found.joint) if found.joint.shape[1] <= _FEW_OUTCOMES else found.joint
    return Tally(joint, log_scale=found.log_scale if batch.postselects else None)


def _drawn(
    simulate: Callable[[Batch], Tally],
    template: Template,
    rows: Ints,
    angles: Floats,
    shots: int,
    generator: np.random.Generator,
) -> Samples:
    """A block's shots, so that its probabilities need not be kept."""
    first, runs = runs_of(angles)
    joint = simulate(Batch((template,), np.zeros(len(first), np.int32), angles[first])).joint
    counts = sample(joint[runs], shots, generator, not template.postselect)
    return Samples.of_tally(template, rows, Tally(counts, np.full(len(rows), shots)))


def _natively(batch: Batch, float64: bool) -> Tally:
    return tally_of(batch, settled(batch, float64))


def _by_qujax(batch: Batch, float64: bool) -> Tally:
    """Shape by shape, and padded to few sizes, since XLA compiles for each.

    Rows whose survival leaves float32 too few digits get float64.
    """
    engine, positions, parts = _qujax_engine(), [], []
    for template, rows, angles in batch.by_template():
        own = Batch(
            (template,),
            np.zeros(len(rows), int),
            reduced(angles).astype(float if float64 else np.float32),
        )
        with engine.jax.enable_x64(float64), engine.jax.core.eval_context():
            padded = own._replace(angles=pad_to(own.angles, round_up(len(rows), 4)))
            joint = np.asarray(engine.joint_probabilities(padded))[: len(rows)]
        positions.append(rows)
        parts.append(Tally(without_rounding_noise(joint, own)))
    tally = gather(positions, parts)
    if float64 or not batch.postselects:
        return tally
    if not len(rows := np.flatnonzero(tally.kept < LEAST_KEPT_IN_FLOAT32)):
        return tally
    again = _by_qujax(batch.take(rows), True)
    kept, log_scale = np.where(again.empty, 1, again.kept), np.zeros(len(tally.counts))
    tally.counts[rows], log_scale[rows] = again.counts / kept[:, None], np.log(kept)
    return tally._replace(log_scale=log_scale)


def _qujax_engine() -> Any:
    check_jax_usable()  # A Dask worker may have been forked.
    return import_in_turn("qexec.simulation.qujax_engine")
