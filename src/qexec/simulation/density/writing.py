"""Writing a template's gates as channels, with its measurements, resets and conditions."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from qexec.circuits.template import Template
from qexec.errors import InputError
from qexec.simulation.density.fusing import DISCARD, ZERO_STATE, Channels, Fixed, Step, Turn
from qexec.support.arrays import Floats

RESET = ZERO_STATE @ DISCARD
MEASURE = np.array([[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5]])
"""From a qubit's coefficients to the chances of 0 and 1."""
MOST_COEFFICIENTS_OF_A_CHANNEL = 4**5
_X = np.diag([1.0, 1, -1, -1])


def rz_matrix(half_turns: float) -> Floats:
    cos, sin = np.cos(np.pi * half_turns), np.sin(np.pi * half_turns)
    return np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]])


def measurement(qubit: int, bit_wire: int, confusion: Floats) -> Fixed:
    """`confusion` is (value recorded, true value). The qubit is left in its true value."""
    matrix = np.einsum("rm,ma,mb,c->arbc", confusion, 2 * MEASURE, MEASURE, np.ones(2))
    return Fixed((qubit, bit_wire), matrix.reshape(8, 8))


def channels_of(
    template: Template, by_gate: Iterable[Iterable[Step]], reading: Callable[[int], Floats]
) -> Channels:
    """From each gate's steps, whatever its condition, and each qubit's matrix to what is read."""
    first_bit, steps = template.n_qubits, list[Step]()
    for gate, own in zip(template.gates, by_gate, strict=True):
        wanted = [(first_bit + bit, value) for bit, value in gate.condition]
        for step in own:
            steps += _conditional(step, wanted, first_bit) if wanted else [step]
    ends = {wire: reading(wire) if wire < first_bit else np.eye(2) for wire in template.measured}
    postselect = {wire: ends.pop(wire)[[value]] for wire, value in template.postselect}
    return Channels(first_bit, steps, ends, postselect)


def _conditional(step: Step, wanted: list[tuple[int, int]], first_bit: int) -> Iterator[Step]:
    if isinstance(step, Turn):  # Its halves cancel where an X comes between them.
        half = step._replace(factor=step.factor / 2)
        flip = Fixed(step.wires, _X)
        unless = [flip, *_conditional(flip, wanted, first_bit)]
        yield from (half, *unless, half, *unless)
        return
    wires = *sorted({wire for wire, _ in wanted} - set(step.wires)), *step.wires
    sizes = [4 if wire < first_bit else 2 for wire in wires]
    if math.prod(sizes) > MOST_COEFFICIENTS_OF_A_CHANNEL:
        raise InputError(
            f"A Conditional on {len(wanted)} bits is too wide for exact noise. "
            "Take shots with --backend aer."
        )
    values = np.indices(sizes).reshape(len(wires), -1)
    holds = np.all([values[wires.index(wire)] == value for wire, value in wanted], axis=0)
    acting = np.kron(np.eye(len(holds) // len(step.matrix)), step.matrix)
    yield Fixed(wires, np.where(holds, acting, np.eye(len(holds))))
