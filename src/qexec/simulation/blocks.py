"""Grouping a wide circuit's gates into as few blocks of a few qubits as can quickly be found."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from qexec.circuits.lowering import Op

# How many gates ahead a candidate block is scored on. The bound keeps grouping linear in depth.
_HORIZON = 64
# A pass for a diagonal run pays off from this many ZZPhase gates per qubit.
_LEAST_PHASES_PER_QUBIT = 2


class Block(NamedTuple):
    qubits: list[int]
    ops: list[Op]
    """On positions in `qubits`."""
    phases: Sequence[Op] = ()
    """Diagonal gates on any qubits, which come before the block."""


def group_into_blocks(ops: Iterable[Op], n_qubits: int, width: int) -> list[Block]:
    """The last block is empty, and carries any diagonal run that ends the circuit."""
    blocks: list[Block] = []
    waiting: list[Op] = []
    for others, run in _split_at_diagonal_runs(ops, n_qubits):
        for block in _greedy_blocks(others, n_qubits, width):
            blocks.append(block._replace(phases=waiting))
            waiting = []
        waiting += run
    return [*blocks, Block([], [], waiting)]


def _split_at_diagonal_runs(
    ops: Iterable[Op], n_qubits: int
) -> Iterator[tuple[list[Op], list[Op]]]:
    """Other gates, then a long diagonal run, and so on.

    Each gate goes to the earliest stage that it can; odd stages are diagonal.
    """
    stages: dict[int, list[Op]] = defaultdict(list)
    reached = [0] * n_qubits
    for op in ops:
        stage = max(reached[qubit] for qubit in op.qubits)
        stage += stage % 2 != (op.name in ("Rz", "ZZPhase"))
        stages[stage].append(op)
        for qubit in op.qubits:
            reached[qubit] = stage
    others: list[Op] = []
    for stage in sorted(stages):
        if sum(op.name == "ZZPhase" for op in stages[stage]) >= _LEAST_PHASES_PER_QUBIT * n_qubits:
            yield others, stages[stage]
            others = []
        else:
            others += stages[stage]
    yield others, []


def _greedy_blocks(ops: Iterable[Op], n_qubits: int, width: int) -> list[Block]:
    """Repeatedly grow, from each possible start, the block that takes the most gates."""
    numbered = list(ops)
    queues: list[deque[int]] = [deque() for _ in range(n_qubits)]
    for number, op in enumerate(numbered):
        for qubit in op.qubits:
            queues[qubit].append(number)
    blocks = []
    while any(queues):
        grown = (_grow(numbered, queues, {q}, width) for q in range(n_qubits) if queues[q])
        chosen = max(grown, key=lambda qubits: _worth(numbered, _reach(numbered, queues, qubits)))
        taken = _reach(numbered, queues, chosen)
        for number in taken:
            for qubit in numbered[number].qubits:
                queues[qubit].popleft()
        spare = [qubit for qubit in range(n_qubits) if qubit not in chosen]
        qubits = sorted([*chosen, *spare[: width - len(chosen)]])
        inside = (numbered[number] for number in taken)
        local = [op._replace(qubits=tuple(map(qubits.index, op.qubits))) for op in inside]
        blocks.append(Block(qubits, local))
    return blocks


def _grow(ops: list[Op], queues: list[deque[int]], qubits: set[int], width: int) -> set[int]:
    while len(qubits) < width:
        taken = set(_reach(ops, queues, qubits))
        blocked = (next((n for n in queues[q] if n not in taken), None) for q in sorted(qubits))
        partners = {q for n in blocked if n is not None for q in ops[n].qubits} - qubits
        candidates = partners or {q for q, queue in enumerate(queues) if queue} - qubits
        if not candidates:
            break
        options = (qubits | {qubit} for qubit in sorted(candidates))
        qubits = max(options, key=lambda option: _worth(ops, _reach(ops, queues, option)))
    return qubits


def _reach(ops: list[Op], queues: list[deque[int]], qubits: set[int]) -> list[int]:
    """The gates that can run next on `qubits` alone, in order."""
    ahead = {n for qubit in qubits for n, _ in zip(queues[qubit], range(_HORIZON), strict=False)}
    depth, taken = dict.fromkeys(qubits, 0), []
    for number in sorted(ahead):
        on = ops[number].qubits
        if all(q in depth and queues[q][depth[q]] == number for q in on):
            taken.append(number)
            for qubit in on:
                depth[qubit] += 1
    return taken


def _worth(ops: list[Op], taken: list[int]) -> int:
    """One-qubit gates fit in any later block, so two-qubit gates are what count."""
    return sum(1 if len(ops[number].qubits) == 1 else 16 for number in taken)
