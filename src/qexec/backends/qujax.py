"""Exact statetensor simulation in JAX, or shots drawn from its probabilities."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from qexec.backends.rounding import settled, without_rounding_noise
from qexec.backends.simulator import Simulator, Task
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.kinds import Reading
from qexec.measurements.request import Batch, Request
from qexec.measurements.tally import Tally, sample
from qexec.simulation.program import check_fits, joint_probabilities
from qexec.support.arrays import Floats, is_traced, pad_to, round_up, row_blocks
from qexec.support.forks import check_jax_usable

_BLOCK_AMPLITUDES = 1 << 19
_MOST_BLOCK_ROWS = 1 << 13


class QujaxBackend(Simulator):
    name = "qujax"

    def __init__(self, exact: bool = True, float64: bool | None = None) -> None:
        self.exact, self._asked_float64 = exact, float64

    @property
    def _float64(self) -> bool:
        return bool(jax.enable_x64.value) if self._asked_float64 is None else self._asked_float64

    @property
    def signature(self) -> Hashable:
        """A subclass may hold anything, and change at will."""
        return (self._asked_float64,) if type(self) is QujaxBackend else None

    def check(self, templates: Sequence[Template]) -> None:
        check_jax_usable()
        # With several devices, the simulator shares out each block's rows itself.
        self.threaded = jax.local_device_count() == 1
        for template in templates:
            check_fits(template, 8 if self._float64 else 4)

    def run(self, request: Request) -> Reading:
        batch = request.batch
        if not is_traced(batch.shapes, batch.angles):
            return super().run(request)
        if self._float64 != jax.enable_x64.value:
            raise InputError(
                "Inside JAX's transformations, --precision must be JAX's own. "
                f"Call them under `with jax.enable_x64({self._float64}):`."
            )
        return Tally(without_rounding_noise(joint_probabilities(*batch), batch))

    def tasks(self, request: Request) -> list[Task]:
        """Blocks bound the memory, and their few sizes bound the number of compilations."""
        templates, shapes, angles, _ = request.batch
        widest = max(self.rewrite(template).template.n_qubits for template in templates)
        most = min(max(_BLOCK_AMPLITUDES >> widest, 1), _MOST_BLOCK_ROWS)
        shapes, angles = np.asarray(shapes, np.int32), np.asarray(angles)
        simulate = partial(_block, size := min(most, round_up(len(shapes), 4)))
        blocks = (Batch(templates, shapes[at], angles[at]) for at in row_blocks(len(shapes), size))
        return [partial(settled, simulate, block, self._float64) for block in blocks]

    def joined(self, request: Request, parts: list[Any]) -> Reading:
        joint, (batch, shots, key, _) = np.concatenate(parts), request
        if self.exact:
            return Tally(joint)
        lossless = np.array([not template.postselect for template in batch.templates])
        counts = sample(joint, shots, key.generator(), lossless[batch.shapes])
        return Tally(counts, np.full(len(joint), shots))


def reduced(angles: Floats, dtype: type) -> Floats:
    """Every gate repeats after four half-turns, and what is left of an angle fits in float32."""
    return np.asarray(angles - 4 * np.rint(angles / 4), dtype)


def _block(size: int, batch: Batch, float64: bool) -> Floats:
    check_jax_usable()  # A Dask worker may have been forked.
    templates, shapes, angles, _ = batch
    angles = reduced(angles, np.float64 if float64 else np.float32)
    with jax.enable_x64(float64), jax.core.eval_context():
        joint = joint_probabilities(templates, pad_to(shapes, size), pad_to(angles, size))
    return np.asarray(joint)[: len(shapes)]
