"""Making a circuit fit a coupling graph, with pytket's router."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytket.architecture import Architecture
from pytket.circuit import Node, OpType
from pytket.passes import RoutingPass

from qexec.circuits.convert import empty_circuit
from qexec.circuits.lowering import Op
from qexec.circuits.template import Template
from qexec.support.caching import recalled

Pairs = tuple[tuple[int, ...], ...]
_Joints = tuple[tuple[bool, tuple[int, ...]], ...]
"""What spans several qubits, in order: whether it is a barrier, and its qubits."""

_USERS = "user"  # Tells a circuit's own barriers from those that only keep the router in order.
_BYTES_PER_STEP = 256


def route(form: Template, ops: Sequence[Op], edges: Pairs, size: int) -> tuple[Template, list[Op]]:
    """Swap `ops` onto a connected region of `size` qubits, where qubit `i` starts on qubit `i`.

    The template returned has no gates. It says where the measured wires end.
    """
    in_order = bool(form.dynamic_features)  # Bits order gates that share no qubit.
    joints = tuple((op.name == "Barrier", op.qubits) for op in ops if len(op.qubits) > 1)
    lanes = [0 if in_order else qubit for qubit in range(size)]
    queues: list[deque[int]] = [deque() for _ in range(size)]
    for index, op in enumerate(ops):
        for lane in {lanes[qubit] for qubit in op.qubits}:
            queues[lane].append(index)
    place, routed = list(range(size)), []

    def emit(indices: Iterable[int]) -> None:
        for op in (ops[index] for index in sorted(set(indices))):
            routed.append(op._replace(qubits=tuple(place[qubit] for qubit in op.qubits)))

    for is_swap, sites in _schedule(joints, edges, size, in_order):
        qubits = list(map(place.index, sites))
        if is_swap:
            a, b = qubits
            routed.append(Op("SWAP", sites))
            place[a], place[b] = place[b], place[a]
        else:
            joined = {lanes[qubit] for qubit in qubits}
            emit(i for lane in joined for i in _through_next_joint(queues[lane], ops))
    emit(index for queue in queues for index in queue)
    wires = place[: form.n_qubits] + list(range(size, size + form.n_bits))
    readout = tuple(wires[wire] for wire in form.readout)
    postselect = tuple((wires[wire], value) for wire, value in form.postselect)
    return replace(form, n_qubits=size, gates=(), readout=readout, postselect=postselect), routed


def _through_next_joint(queue: deque[int], ops: Sequence[Op]) -> Iterator[int]:
    while len(ops[queue[0]].qubits) == 1:
        yield queue.popleft()
    yield queue.popleft()


@recalled(8, lambda steps: _BYTES_PER_STEP * (len(steps) + 8))
def _schedule(
    joints: _Joints, edges: Pairs, size: int, in_order: bool
) -> list[tuple[bool, tuple[int, ...]]]:
    """Where pytket puts each joint and each SWAP. It sees no angle, so changes none."""
    nodes = [Node(index) for index in range(size)]
    circuit = empty_circuit(nodes)
    for is_barrier, qubits in joints:
        if is_barrier:
            circuit.add_barrier([nodes[qubit] for qubit in qubits], data=_USERS)
        else:
            circuit.CZ(nodes[qubits[0]], nodes[qubits[1]])
        if in_order:
            circuit.add_barrier(nodes)
    RoutingPass(Architecture([(a, b) for a, b in edges])).apply(circuit)
    return [
        (command.op.type == OpType.SWAP, tuple(node.index[0] for node in command.qubits))
        for command in circuit.get_commands()
        if command.op.type != OpType.Barrier or getattr(command.op, "data", None) == _USERS
    ]
