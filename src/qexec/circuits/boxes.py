"""A circuit's commands, with every box turned into gates."""

from typing import Any

from pytket.circuit import Circuit, Command, MultiplexorBox, OpType, Qubit
from pytket.passes import DecomposeBoxes

from qexec.circuits.classical import unwrap
from qexec.circuits.convert import empty_circuit
from qexec.errors import InputError, listing

_NUMERIC_ONLY = {OpType.MultiplexedU2Box, OpType.MultiplexedTensoredU2Box}
_MAY_HOLD_BOXES = {OpType.Conditional, OpType.CircBox, OpType.CustomGate}


def flatten(circuit: Circuit) -> tuple[list[Command], dict[Qubit, Qubit]]:
    """The commands, and the qubit on which each qubit's wire ends."""
    _check_conditions(circuit)
    try:
        flat = _decomposed(circuit, set())
        return flat.get_commands(), flat.implicit_qubit_permutation()
    except InputError:
        flat = _decomposed(circuit, _NUMERIC_ONLY)
    commands = [part for command in flat.get_commands() for part in _expanded(command)]
    return commands, flat.implicit_qubit_permutation()


def _check_conditions(circuit: Circuit) -> None:
    """pytket tests a box's condition anew at each of its gates, so the box must not change it."""
    if not circuit.n_bits or not any(map(circuit.n_gates_of_type, _MAY_HOLD_BOXES)):
        return
    for op, units, tests in map(unwrap, circuit.get_commands()):
        if op.type not in _MAY_HOLD_BOXES:
            continue
        _check_conditions(op.get_circuit())
        if tested := {bit for bits, _ in tests for bit in bits}.intersection(units):
            raise InputError(
                f"A box is conditional on {listing(sorted(tested))} and takes it as an argument "
                "too, so it could change its own condition. Give the box other bits."
            )


def _decomposed(circuit: Circuit, kept: set[OpType]) -> Circuit:
    flat = Circuit.copy(circuit)
    try:
        DecomposeBoxes(excluded_types=kept).apply(flat)
    except (RuntimeError, ValueError) as error:
        raise InputError(f"A box in the circuit cannot be turned into gates: {error}") from error
    return flat


def _expanded(command: Command) -> list[Command]:
    """pytket needs numbers to decompose these boxes, but not for a plain multiplexor."""
    box: Any = command.op
    if box.type not in _NUMERIC_ONLY:
        return [command]
    circuit = empty_circuit(command.qubits)
    single = box.type == OpType.MultiplexedU2Box
    if single and not box.get_impl_diag():  # Its diagonal is whatever pytket's synthesis leaves.
        return _decomposed(circuit.add_gate(box, command.qubits), set()).get_commands()
    cases = [(bits, [ops] if single else ops) for bits, ops in box.get_bitstring_op_pair_list()]
    controls = command.qubits[: len(cases[0][0])]
    for at, target in enumerate(command.qubits[len(controls) :]):
        plain = MultiplexorBox([(bits, ops[at]) for bits, ops in cases])
        circuit.add_gate(plain, [*controls, target])
    return _decomposed(circuit, set()).get_commands()
