"""Ordering gates so that few wires are in use at once."""

import numpy as np

from qexec.circuits.lowering import Op
from qexec.simulation.unitary import Unitary

# The search is quadratic. Only resets make this many wires, and they come in a good order.
_MOST_WIRES = 4096


def finishing_early(circuit: Unitary) -> list[Op]:
    """Again and again, finish the unread wire that needs the fewest wires not yet begun."""
    ops, n = circuit.ops, circuit.n_wires
    if n > _MOST_WIRES:
        return ops
    needs, last, before = [1 << wire for wire in range(n)], [-1] * n, []
    for at, op in enumerate(ops):
        before.append([last[wire] for wire in op.qubits])
        union = 0
        for wire in op.qubits:
            union |= needs[wire]
        for wire in op.qubits:
            needs[wire], last[wire] = union, at
    packed = np.frombuffer(
        b"".join(mask.to_bytes(n // 8 + 1, "little") for mask in needs), np.uint8
    )
    cones = np.unpackbits(packed.reshape(n, -1), axis=1, count=n, bitorder="little").astype(bool)
    missing, begun = cones.sum(1, dtype=float), np.zeros(n, bool)
    missing[list(circuit.readout)] = np.inf
    # Of wires that miss as many, the one that was last brought nearer is next to those in use.
    recency, done, order = np.zeros(n), [False] * len(ops) + [True], []
    sizes = cones.sum(1)
    for turn in range(n):
        wire = int(np.argmin(missing - recency))
        if missing[wire] == np.inf:
            break
        gained = cones[:, cones[wire] & ~begun].sum(1)
        begun |= cones[wire]
        missing, recency[gained > 0] = missing - gained, (turn + 1) / (n + 1)
        # Others may now be ready too. In a tree, the branches must go before their trunk.
        for ready in sorted(np.flatnonzero(missing == 0), key=sizes.__getitem__):
            missing[ready], waiting, found = np.inf, [last[ready]], []
            while waiting:
                if not done[at := waiting.pop()]:
                    done[at] = True
                    found.append(at)
                    waiting += before[at]
            order += sorted(found)
    return [ops[at] for at in order] + [op for at, op in enumerate(ops) if not done[at]]
