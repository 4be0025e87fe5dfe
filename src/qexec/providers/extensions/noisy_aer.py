"""pytket-qiskit's simulators, compiled for so that their noise acts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pytket.backends.resulthandle import ResultHandle
from pytket.circuit import Circuit, Node, Op, OpType
from pytket.extensions.qiskit.qiskit_convert import _gate_str_2_optype
from pytket.passes import AutoRebase, RebaseCustom, RoutingPass
from pytket.predicates import ConnectivityPredicate
from pytket.unit_id import UnitType

from qexec.circuits.to_qiskit import converted
from qexec.errors import InputError
from qexec.providers.extensions.rewriting import Step, rewritten
from qexec.providers.extensions.simulators import Simulator

_SYMMETRIC = {OpType.CZ, OpType.ZZPhase, OpType.XXPhase}
# Any two-qubit gate can be made of one of these.
_ENTANGLERS = {OpType.CX, OpType.ECR, *_SYMMETRIC}
# With Rz, any one-qubit gate can be made of one of these.
_TURNS = (OpType.SX, OpType.U3, OpType.PhasedX, OpType.Rx, OpType.Ry)


class IBMQEmulator(Simulator):
    """Its predicates already confine a circuit to the gates that have the device's noise."""

    noisy, state_copies = True, 0

    def _forget(self, handle: ResultHandle) -> None:
        _forget(self.backend._aer, handle)


class Aer(Simulator):
    """Aer looks an error up by a gate's name and its qubits, in order.

    pytket's compilation would change all three, so it is used only without a noise model.
    """

    state_copies = 0

    def __init__(self, backend: Any, subclassed: bool) -> None:
        model = backend._noise_model
        self.noisy = model is not None
        super().__init__(backend, subclassed)
        errors = model.to_dict()["errors"] if self.noisy else []
        self._names = {name for error in errors for name in error["operations"]}
        if any(e["type"] == "roerror" and len(e["probabilities"]) > 2 for e in errors):
            raise InputError(
                "AerBackend measures one qubit at a time, so it would drop a ReadoutError on "
                "several qubits. Give each qubit its own."
            )
        if "unitary" in self._names and backend._crosstalk_params is None:
            raise InputError(
                "AerBackend would drop the errors on 'unitary', since boxes are broken into "
                "gates. Put the errors on those gates."
            )
        noisy = _op_types(self._names)
        self._turn = next((turn for turn in _TURNS if turn in noisy), OpType.SX)
        basis = _op_types(model.basis_gates if self.noisy else ()) - {OpType.SX}
        self._one_qubit_basis = {self._turn, OpType.Rz} | noisy & {OpType.X}
        self._kept = basis | noisy | self._one_qubit_basis | {OpType.CX}
        self._pairs: dict[frozenset[int], list[tuple[OpType, list[int]]]] = defaultdict(list)
        """The two-qubit gates that have noise on each pair, and the order of their qubits."""
        for error in errors:
            for qubits in error.get("gate_qubits", ()):
                kinds = _op_types(error["operations"]) if len(qubits) == 2 else ()
                self._pairs[frozenset(qubits)] += [(kind, list(qubits)) for kind in kinds]

    def compile(self, circuit: Circuit) -> Circuit:
        if not self.noisy:
            return super().compile(circuit)
        _rebase(circuit, self._kept, self._turn)
        if self.backend._has_arch:
            layout = self.backend.backend_info.architecture
            if circuit.n_qubits > len(layout.nodes):
                raise ValueError(f"it has only the {len(layout.nodes)} that its noise model names")
            circuit.rename_units({qubit: Node(qubit.index[0]) for qubit in circuit.qubits})
            if not ConnectivityPredicate(layout).verify(circuit):
                RoutingPass(layout).apply(circuit)
                _rebase(circuit, self._kept, self._turn)
        return rewritten(circuit, self._on_noisy_gates)

    def _on_noisy_gates(self, op: Op, units: list[Any]) -> Iterator[Step]:
        qubits = [unit.index[0] for unit in units if unit.type == UnitType.qubit]
        for part, places in self._noisy_form(op, qubits):
            self._check_name(part)
            yield part, [units[at] for at in places] or units

    def _noisy_form(self, op: Op, qubits: list[int]) -> list[tuple[Op, list[int]]]:
        """`op` by way of a gate that has noise on its qubits. No places means those of `op`."""
        noisy = self._pairs.get(frozenset(qubits), [])
        usable = [(kind, order) for kind, order in noisy if kind in _ENTANGLERS]
        if (op.type, qubits) in noisy or not noisy:
            return [(op, [])]
        if op.type in _SYMMETRIC and (op.type, qubits[::-1]) in noisy:
            return [(op, [1, 0])]
        if not usable:
            return [(op, [])]
        kind, order = max(usable, key=lambda each: each[1] == qubits)
        plain, turned = Circuit(2).add_gate(op, [0, 1]), Circuit(2)
        AutoRebase({OpType.CX, OpType.TK1}, allow_swaps=False).apply(plain)
        for command in plain.get_commands():
            places = [qubit.index[0] for qubit in command.qubits]
            if [qubits[at] for at in places] == order[::-1]:
                turned.H(0).H(1).CX(places[1], places[0]).H(0).H(1)
            else:
                turned.add_gate(command.op, places)
        _rebase(turned, {kind, *self._one_qubit_basis}, self._turn)
        return [(c.op, [qubit.index[0] for qubit in c.qubits]) for c in turned.get_commands()]

    def _check_name(self, op: Op) -> None:
        """pytket has one gate where Qiskit has two names, such as `u` and `u3`."""
        names = {name for name in self._names if _gate_str_2_optype.get(name) == op.type}
        if not names or op.type in (OpType.Measure, OpType.Reset):
            return
        sent = converted(op.type.name, op.n_qubits, len(op.params)).data[0].name
        if sent not in names:
            raise InputError(
                f"pytket sends {op.type.name} to Aer as {sent!r}, which would drop the errors on "
                f"{min(names)!r}. Put them on {sent!r}."
            )

    def _forget(self, handle: ResultHandle) -> None:
        _forget(self.backend, handle)


def _rebase(circuit: Circuit, gates: set[OpType], turn: OpType) -> None:
    by_ry = turn == OpType.Ry  # pytket knows no way to make every gate of Ry and Rz.
    AutoRebase(gates | {OpType.TK1} if by_ry else gates, allow_swaps=False).apply(circuit)
    if by_ry:
        RebaseCustom(gates, Circuit(2).CX(0, 1), _rz_ry_rz).apply(circuit)


def _rz_ry_rz(last: Any, turn: Any, first: Any) -> Circuit:
    return Circuit(1).Rz(first + 0.5, 0).Ry(turn, 0).Rz(last - 0.5, 0)


def _op_types(names: Any) -> set[OpType]:
    return {_gate_str_2_optype[name] for name in names if name in _gate_str_2_optype}


def _forget(backend: Any, handle: ResultHandle) -> None:
    backend.pop_result(handle)
    # AerBackend keeps an entry here for every circuit that it has ever run.
    backend._circuit_data.pop(tuple(handle)[:2], None)
