"""Running a circuit with its noise amplified, and its ideal effect unchanged."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from qexec.circuits.angles import Affine
from qexec.circuits.lowering import Op
from qexec.circuits.memo import memoised
from qexec.circuits.template import Template

_OWN_INVERSES = {"X", "CX", "CZ", "ECR"}


@memoised
def at_noise(template: Template, factor: int | None) -> Template:
    """The same template, marked for a backend to amplify once it has compiled it."""
    return replace(template, noise_factor=factor)


def folded(native: Iterable[Op], factor: int) -> Iterator[Op]:
    """Each of a chip's pulses and delays an odd number of times, so waits grow in step too."""
    for op in native:
        again = [op, op] if op.name in _OWN_INVERSES or op.wait else []
        if op.name == "SX":
            turn = op._replace(name="Rz", angle=Affine(1))  # Two of these invert it, for free.
            again = [turn, op, turn, op]
        yield from (op, *again * (factor // 2))
