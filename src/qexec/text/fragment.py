"""The circuit of a word, or of a whole sentence, with its inputs, outputs and symbols."""

from dataclasses import dataclass
from typing import NamedTuple

from qexec.circuits.template import Gate
from qexec.support.caching import recalled

HALF_TURNS_PER_TURN = 2

CONTROLLED = {"X", "Y", "Z", "Rx", "Ry", "Rz"}
_GATE_NAMES = {"H", "S", "Sdg", "T", "Tdg"} | {
    c + name for c in ("", "C", "Cn") for name in CONTROLLED
}
_SYMMETRIC = {"H", "X", "Z", "S", "Sdg", "T", "Tdg", "Rx", "Rz", "CX", "CZ", "CRx", "CRz"}
_NEGATED_BY_TRANSPOSING = {"Ry", "CRy"}


class Slot(NamedTuple):
    """A variable angle: a multiple of one symbol."""

    symbol: int
    scale: float


@dataclass(frozen=True)
class Fragment:
    """The first qubits are its inputs, and the rest start at 0.

    A qubit ends as an output, or post-selected on 0, or else discarded.
    """

    n_inputs: int
    n_qubits: int
    gates: tuple[Gate, ...]
    slots: tuple[Slot, ...]
    outputs: tuple[int, ...]
    selected: tuple[int, ...]

    def __post_init__(self) -> None:
        """A fragment may come from a damaged model file."""
        used = {*self.outputs, *self.selected, *(q for gate in self.gates for q in gate.qubits)}
        if (
            any(not 0 <= qubit < self.n_qubits for qubit in used)
            or any(gate.name not in _GATE_NAMES for gate in self.gates)
            or len(self.slots) != sum(gate.angles.count(None) for gate in self.gates)
        ):
            raise ValueError("a word's circuit has a gate, a qubit or an angle out of place")

    @property
    def n_weights(self) -> int:
        return max((slot.symbol + 1 for slot in self.slots), default=0)

    @property
    def transposable(self) -> bool:
        pure = len(self.outputs) + len(self.selected) == self.n_qubits
        known = _SYMMETRIC | _NEGATED_BY_TRANSPOSING
        return pure and all(gate.name in known for gate in self.gates)


@recalled(mebibytes=8)
def transposed(state: Fragment) -> Fragment:
    """The effect that equals a state with a cup on each output. The outputs become its inputs."""
    position = {qubit: at for at, qubit in enumerate(state.outputs + state.selected)}
    remaining = list(state.slots)
    gates, slots = [], []
    for gate in reversed(state.gates):
        sign = -1 if gate.name in _NEGATED_BY_TRANSPOSING else 1
        angles = tuple(None if angle is None else sign * angle for angle in gate.angles)
        gates.append(Gate(gate.name, tuple(position[qubit] for qubit in gate.qubits), angles))
        if None in angles:
            symbol, scale = remaining.pop()
            slots.append(Slot(symbol, sign * scale))
    everything = tuple(range(state.n_qubits))
    return Fragment(len(state.outputs), state.n_qubits, tuple(gates), tuple(slots), (), everything)
