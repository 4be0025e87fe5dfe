"""What can be measured: probabilities, expectation values or samples.

A backend answers in the form that comes naturally to it, and each kind is read from either form.
"""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from qexec.measurements.samples import Samples
from qexec.measurements.tally import Tally, gather

Reading: TypeAlias = Tally | list[Samples]
"""Each row's outcomes, counted or exact; or the bits of its shots, shape by shape."""


class Measurement(Protocol):
    def read(self, reading: Reading) -> Any:
        """What the caller wants of a backend's answer: a tally, unless it is single shots."""


@dataclass(frozen=True)
class Probabilities:
    """Of every outcome of the readout."""

    def read(self, reading: Reading) -> Tally:
        if isinstance(reading, Tally):
            return reading
        return gather([part.rows for part in reading], [part.tally() for part in reading])


PROBABILITIES = Probabilities()
