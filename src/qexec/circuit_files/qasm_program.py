"""What an OpenQASM file says, as a straight list of calls whose size is checked as it grows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytket.circuit import Bit, OpType

from qexec.circuit_files.angle_syntax import Angle
from qexec.circuit_files.qasm_registers import Registers
from qexec.circuits.conditions import Test, Truth, bits_of, cases
from qexec.circuits.expressions import Expression
from qexec.errors import InputError
from qexec.support.limits import MAX_GATES, check_limit


class Definition(NamedTuple):
    """A gate: one of pytket's, or else a body of calls."""

    n_angles: int | None
    n_qubits: int | None
    native: OpType | None = None
    parameters: Sequence[str] = ()
    body: Sequence["Call"] = ()
    size: int = 1
    """The calls that one use makes, known before any is expanded."""
    data: str = ""
    """A barrier's."""


class Call(NamedTuple):
    gate: Definition
    angles: Sequence[Expression]
    units: Sequence[Any]
    """Qubits and bits; or, in a gate's body, positions among the gate's qubits."""
    condition: Truth = True
    offset: int = 0


class Assignment(NamedTuple):
    bit: Bit
    value: Truth
    offset: int


MEASURE = Definition(0, 2, OpType.Measure)
RESET = Definition(0, 1, OpType.Reset)
BARRIER = Definition(0, None, OpType.Barrier)


@dataclass
class QasmProgram:
    gates: dict[str, Definition]
    registers: Registers
    constants: dict[str, Angle] = field(
        default_factory=lambda: dict.fromkeys(["pi", "π"], Angle(math.pi))
    )
    calls: list[Call | Assignment] = field(default_factory=list)
    size: int = 0

    def add(self, call: Call | Assignment) -> None:
        if isinstance(call, Call):
            copies = max(len(cases(call.condition)), 1)
            self.size += copies * max(checked(call).gate.size, len(call.units) // 5)
        else:
            self.size += call.value.size if isinstance(call.value, Test) else 1
        check_limit(self.size, MAX_GATES, "gates")
        self.calls.append(call)

    def check_unchanged(self, start: int, truth: Truth) -> None:
        """Each call tests the condition anew, so only the last one may write to its bits."""
        tested = bits_of(truth)
        for call in self.calls[start:-1]:
            if not tested.isdisjoint(call.units if isinstance(call, Call) else [call.bit]):
                raise InputError(
                    "only the last statement under `if` may write to the condition's own bits. "
                    "Measure into another bit."
                )


def checked(call: Call) -> Call:
    """The call, if it fits its gate."""
    gate, angles, qubits = call.gate, len(call.angles), len(call.units)
    if gate.n_angles not in (None, angles) or gate.n_qubits not in (None, qubits):
        raise InputError(
            f"the gate takes {gate.n_angles} angles and {gate.n_qubits} qubits, "
            f"and has {angles} and {qubits}."
        )
    if len(set(call.units)) < qubits:
        raise InputError("the gate names a qubit twice.")
    return call
