"""Running noisy circuits on many rows, on every core."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from qexec.circuits.angles import AngleMap
from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.measurements.request import Batch
from qexec.simulation.density.assembling import program_of
from qexec.simulation.density.planning import Plan
from qexec.simulation.instructions import LANES
from qexec.simulation.native import Simulated
from qexec.simulation.threads import on_threads, own_room, thread_count
from qexec.support.arrays import Floats, row_blocks
from qexec.support.imports import import_in_turn
from qexec.support.limits import check_memory

# In vectors written: less is done before another thread could wake, and more would delay Ctrl-C.
_WORK_PER_THREAD, _WORK_PER_CALL = 100_000, 1 << 26
_MOST_BYTES_OF_ALL_THREADS = 2 << 30
# A coefficient's rounding error does not shrink with what a projection keeps of it.
_LEAST_KEPT_IN_FLOAT32, _LEAST_KEPT_IN_FLOAT64 = 1e-3, 1e-13
_REMEDY = "Use fewer qubits or layers, or take shots with --backend aer."


class NoisyCircuit(NamedTuple):
    plan: Plan
    mapping: AngleMap
    """From a row's angles to the slots of the plan's turns."""

    def check_fits(self, float64: bool, gradient: bool = False) -> int:
        """Refuse what needs more memory than there is. Gives the bytes that one thread needs."""
        each, qubits = LANES * (8 if float64 else 4), self.plan.peak.bit_length() // 2
        doing = "Differentiating" if gradient else "Simulating"
        what = f"{doing} a noisy state the size of {qubits} qubits"
        check_memory(each * self.plan.peak, what, _REMEDY)
        check_memory(size := each * program_of(self.plan, gradient, float64).vectors, what, _REMEDY)
        return size

    def simulate(
        self,
        angles: Floats,
        float64: bool,
        cotangent: Floats | None = None,
        conditional: bool = False,
    ) -> Simulated:
        """`cotangent` is slopes in `joint` or, if `conditional`, in a row's shares of its sum."""
        found = self._run(angles, float64, cotangent, conditional)
        least = _LEAST_KEPT_IN_FLOAT64 if float64 else _LEAST_KEPT_IN_FLOAT32
        if not len(rows := np.flatnonzero(found.least_kept < least)):
            return found
        if float64:
            for whole in (found.joint, found.log_scale, found.slopes):
                whole[rows if len(whole) else []] = 0
            return found
        again = None if cotangent is None else cotangent[rows]
        for whole, part in zip(
            found, self.simulate(angles[rows], True, again, conditional), strict=True
        ):
            whole[rows if len(whole) else []] = part
        return found

    def _run(
        self, angles: Floats, float64: bool, cotangent: Floats | None, conditional: bool
    ) -> Simulated:
        gradient, real = cotangent is not None, np.float64 if float64 else np.float32
        n_bytes, rows = self.check_fits(float64, gradient), len(angles)
        program, evolve = program_of(self.plan, gradient, float64), load_kernel(float64)
        joint, accounts = np.empty((rows, 1 << len(self.plan.read)), real), np.empty((rows, 2))
        given: Any = joint if cotangent is None else np.ascontiguousarray(cotangent, real)
        if given.shape != joint.shape:
            raise ValueError("The cotangent does not fit the outcomes.")
        if angles.shape[1] <= self.mapping.sources.max(initial=-1):
            raise InputError("The batch lacks angles for its circuits.")
        slopes = np.zeros(angles.shape if gradient else (0, 0))
        chunks, n_exact = -(-rows // LANES), 2 * 8 * LANES * len(self.mapping.constants)
        worth = chunks * program.cost // _WORK_PER_THREAD
        team = max(min(thread_count(), chunks, worth, _MOST_BYTES_OF_ALL_THREADS // n_bytes), 1)
        each = max(min(-(-chunks // team), _WORK_PER_CALL // program.cost), 1)
        blocks = row_blocks(rows, LANES * each)

        def work(member: int) -> None:
            room = own_room(n_exact + n_bytes)
            memories = room[n_exact:].view(real), room[:n_exact].view(float)
            for at in blocks[member::team]:
                data = angles[at], given[at], conditional, joint[at], accounts[at], slopes[at]
                evolve(*program[:3], tuple(self.mapping), *data, *memories)

        on_threads(work, team)
        return Simulated(joint, accounts[:, 0], accounts[:, 1], accounts[:, 1], slopes)


def simulate(
    circuit_of: Callable[[Template], NoisyCircuit],
    batch: Batch,
    float64: bool,
    cotangent: Floats | None = None,
    conditional: bool = False,
) -> Simulated:
    """A batch of any shapes, as `rounding.settled` runs one without noise."""

    def own_circuit(template: Template) -> NoisyCircuit:
        plan, mapping = circuit_of(template)
        if batch.columns is not None:
            mapping = mapping._replace(sources=np.array(batch.columns, np.int32)[mapping.sources])
        return NoisyCircuit(plan, mapping)

    angles = np.asarray(batch.angles, float)
    if len(batch.templates) == 1:
        return own_circuit(batch.templates[0]).simulate(angles, float64, cotangent, conditional)
    joint = np.empty((len(angles), batch.templates[0].n_outcomes), float if float64 else np.float32)
    slopes = np.empty((0, 0) if cotangent is None else angles.shape)
    accounts = np.empty((3, len(angles)))
    found = Simulated(joint, accounts[0], accounts[1], accounts[2], slopes)
    for template, rows, _ in batch.by_template():
        own = None if cotangent is None else cotangent[rows]
        parts = own_circuit(template).simulate(angles[rows], float64, own, conditional)
        for whole, part in zip(found, parts, strict=True):
            whole[rows if len(whole) else []] = part
    return found


@cache
def load_kernel(float64: bool) -> Any:
    """Numba takes a while to load, and a forecast never needs it."""
    return import_in_turn("qexec.simulation.density.kernel").kernel(float64)
