"""Exact statetensor simulation in JAX, or shots drawn from its probabilities."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import jax
import numpy as np

from qexec.backends.contract import Backend
from qexec.backends.rounding import settled, without_rounding_noise
from qexec.backends.simulator import share_out
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.tally import Batch, Tally, sample
from qexec.options.keywords import BackendOptions
from qexec.simulation.program import check_fits, joint_probabilities
from qexec.support.arrays import Array, Floats, is_traced, pad_to, round_up, row_blocks
from qexec.support.forks import check_jax_usable
from qexec.support.randomness import Key

_BLOCK_AMPLITUDES = 1 << 19
_MOST_BLOCK_ROWS = 1 << 13


class QujaxBackend(Backend):
    name = "qujax"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__(options)
        self.exact = options.shots is None

    @property
    def _float64(self) -> bool:
        asked = self.options.precision
        return bool(jax.enable_x64.value) if asked is None else asked == "float64"

    def precision(self) -> AbstractContextManager[object]:
        return nullcontext() if self.options.precision is None else jax.enable_x64(self._float64)

    def check(self, templates: Sequence[Template]) -> None:
        check_jax_usable()
        for template in templates:
            check_fits(template, 8 if self._float64 else 4)

    def _execute(self, batch: Batch, shots: int, key: Key) -> Tally:
        if is_traced(batch.shapes, batch.angles):
            if self._float64 != jax.enable_x64.value:
                raise InputError(
                    f"Inside JAX's transformations, precision={self.options.precision!r} must be "
                    f"JAX's own. Call them under `with jax.enable_x64({self._float64}):`."
                )
            self.cluster.warn_if_bypassed()
            return Tally(without_rounding_noise(joint_probabilities(*batch), batch))
        joint = settled(self._in_blocks, batch, self._float64)
        if self.exact:
            return Tally(joint)
        lossless = np.array([not template.postselect for template in batch.templates])
        return Tally(
            sample(joint, shots, key.generator(), lossless[batch.shapes]),
            np.full(len(joint), shots),
        )

    def _in_blocks(self, batch: Batch, float64: bool) -> Floats:
        """Blocks bound the memory, and their few sizes bound the number of compilations."""
        widest = max(self.rewrite(template).template.n_qubits for template in batch.templates)
        most = min(max(_BLOCK_AMPLITUDES >> widest, 1), _MOST_BLOCK_ROWS)
        shapes, angles = np.asarray(batch.shapes, np.int32), np.asarray(batch.angles)
        size = min(most, round_up(len(shapes), 4))
        blocks = [
            (batch.templates, shapes[rows], angles[rows], size, float64)
            for rows in row_blocks(len(shapes), size)
        ]
        # With several devices, the simulator shares out each block's rows itself.
        threads = jax.local_device_count() == 1
        return np.concatenate(share_out(_block, blocks, self.cluster, threads))


def _block(
    templates: tuple[Template, ...], shapes: Array, angles: Array, size: int, float64: bool
) -> Floats:
    check_jax_usable()  # A Dask worker may have been forked.
    # Every gate repeats after four half-turns. Reducing first keeps float32 right for big angles.
    reduced = (angles - 4 * np.rint(angles / 4)).astype(np.float64 if float64 else np.float32)
    with jax.enable_x64(float64), jax.core.eval_context():
        joint = joint_probabilities(templates, pad_to(shapes, size), pad_to(reduced, size))
    return np.asarray(joint)[: len(shapes)]
