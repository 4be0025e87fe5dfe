"""A circuit's shape: everything about it but the values of its variable angles."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from qexec.circuits.memo import Memo, shared_memo
from qexec.circuits.observables import Observables
from qexec.errors import InputError
from qexec.support.limits import MAX_GATES, MAX_QUBITS, check_limit


class Wait(NamedTuple):
    """How long qubits idle on a device."""

    amount: float
    unit: Literal["s", "dt"]
    """Seconds, or ticks of the device's clock."""


class Gate(NamedTuple):
    name: str
    """The name of a pytket `OpType`."""
    qubits: tuple[int, ...]
    angles: tuple[float | None, ...] = ()
    """In half-turns. `None` is a variable angle, which takes the template's next slot."""
    bit: int | None = None
    """Where a mid-circuit `Measure` writes."""
    condition: tuple[tuple[int, int], ...] = ()
    """Pairs of a bit and the value that it must hold for the gate to act."""
    wait: Wait | None = None
    """Makes a `Barrier` a delay."""

    @property
    def is_two_qubit_gate(self) -> bool:
        return len(self.qubits) == 2 and self.name != "Barrier"


@dataclass(frozen=True)
class Template:
    """Flat qubits, no boxes, no implicit swaps, and one fresh slot per variable angle.

    `readout` and `postselect` name distinct wires. Wire `w < n_qubits` is qubit `w`, measured at
    the end. Wire `n_qubits + b` is bit `b`, written by a mid-circuit measurement.
    """

    n_qubits: int
    gates: tuple[Gate, ...]
    readout: tuple[int, ...]
    postselect: tuple[tuple[int, int], ...] = ()
    n_bits: int = 0
    simplified: bool = False
    barriers_hold: bool = True
    """On a device. Those of a built-in model only mark its layers, and cost nothing."""
    observed: Observables | None = None
    """Sums of Pauli products on the readout, to be measured in place of its outcomes."""
    amplitudes: bool = False
    """Asks for the real and then the imaginary parts of the state, in place of its outcomes."""
    noise_factor: int | None = None
    """Makes it one level of an extrapolation: the backend amplifies its noise this many times."""

    def __post_init__(self) -> None:
        check_limit(max(self.n_qubits, self.n_bits), MAX_QUBITS, "qubits or bits")
        check_limit(len(self.gates), MAX_GATES, "gates")
        wires, everything = self.measured, set(range(self.n_qubits + self.n_bits))
        if len(set(wires)) < len(wires) or not set(wires) <= everything:
            raise InputError(f"The measured wires {wires} are repeated or outside the circuit.")
        if any(not 0 <= qubit < self.n_qubits for gate in self.gates for qubit in gate.qubits):
            raise InputError(f"A gate lies outside the circuit's {self.n_qubits} qubits.")
        if any(gate.wait and not 0 <= gate.wait.amount < math.inf for gate in self.gates):
            raise InputError("A delay is negative or not finite. Give it a length of 0 or more.")

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type["Template"], tuple[object, ...]]:
        # String hashes differ between processes, so the cached one must not travel to a worker.
        fields = self.gates, self.readout, self.postselect, self.n_bits, self.simplified
        return Template, (
            self.n_qubits,
            *fields,
            self.barriers_hold,
            self.observed,
            self.amplitudes,
            self.noise_factor,
        )

    @cached_property
    def memo(self) -> Memo:
        return shared_memo(self, len(self.gates))

    @cached_property
    def _hash(self) -> int:
        return hash((self.n_qubits, self.gates, self.readout, self.postselect, self.observed))

    @cached_property
    def n_slots(self) -> int:
        return sum(gate.angles.count(None) for gate in self.gates)

    @property
    def n_outcomes(self) -> int:
        if self.observed:
            return 2 * len(self.observed)
        return 1 << len(self.readout) + self.amplitudes

    @property
    def coherent(self) -> bool:
        """Whether phases on the readout matter. Only qexec's own simulator is asked for such."""
        return bool(self.observed) or self.amplitudes

    @property
    def measured(self) -> tuple[int, ...]:
        """The readout wires and then the post-selected ones, most significant first."""
        return self.readout + tuple(wire for wire, _ in self.postselect)

    @property
    def accepted(self) -> int:
        """The required values of the post-selected wires, as one binary number."""
        return sum(value << place for place, (_, value) in enumerate(reversed(self.postselect)))

    @cached_property
    def fenced(self) -> frozenset[int]:
        """The qubits that meet a barrier or a delay that holds on a device."""
        barriers = (gate for gate in self.gates if gate.name == "Barrier" and self.barriers_hold)
        return frozenset(qubit for gate in barriers for qubit in gate.qubits)

    @cached_property
    def dynamic_features(self) -> tuple[str, ...]:
        """The names of what this circuit does that is not unitary."""
        found = {
            "mid-circuit Measure": any(gate.name == "Measure" for gate in self.gates),
            "Reset": any(gate.name == "Reset" for gate in self.gates),
            "Conditional": any(gate.condition for gate in self.gates),
        }
        return tuple(name for name, present in found.items() if present)
